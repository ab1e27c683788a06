"""All that `plan` says to improve, for one plan."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from basestation.display.notebook import Rows, tabular
from basestation.planning.advice.bound import LOWEST_TRIGGER, lower_bound
from basestation.planning.advice.weak_points import WeakPoint, try_deaths
from basestation.planning.advice.whatif import UPGRADES, Gain, objective_of, try_changes
from basestation.planning.energy import battery_seconds
from basestation.planning.model import Model, Schedule
from basestation.planning.objective import LATENCY
from basestation.planning.sizing.forecast import Forecast, representative_rounds
from basestation.planning.usage import DAY_S
from basestation.readings.table import ReadingsTable
from basestation.scenario.keys import Scenario

# A rival is as good as the plan unless the plan gains more than the model's error.
_AS_GOOD = 1.02


class LowerBound(NamedTuple):
    """Timesteps that no round beats: of any plan, and of any with no trigger below `min_input`."""

    any_plan: float
    with_min_input: float


class Idling(NamedTuple):
    """Its `share` of the energy, and the days that the smallest battery would last on it alone."""

    share: float
    battery_days: float | None


@tabular
class Advice(NamedTuple):
    """`gains` has the best upgrade of each kind, best first, with latencies in timesteps.

    `objective` is the scenario's, or latency while the plan misses its deadline.
    Upgrades were tried on `nodes_tried`. Of the `adoptions` that single deaths lead to,
    `adoptions_tried` were held against the deadline: none, unless the plan itself meets one.
    The last three are None in a model that cannot tell them.
    """

    objective: str
    weak_points: list[WeakPoint]
    adoptions: int
    adoptions_tried: int
    gains: list[Gain]
    nodes_tried: int
    direct_is_as_good: bool | None
    idling: Idling | None
    lower_bound: LowerBound | None

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "weak_points": [point._asdict() for point in self.weak_points],
            "gains": [vars(gain) for gain in self.gains],
            "idling": self.idling and self.idling._asdict(),
            "lower_bound": self.lower_bound and self.lower_bound._asdict(),
        }


def advise(
    scenario: Scenario,
    made: Schedule,
    tables: Sequence[ReadingsTable],
    planned: Forecast | None,
    direct: Forecast | None,
) -> Advice:
    """`planned` and `direct` are the forecasts of the plan and of that rival."""
    model, keys = made.model, scenario.schedule
    deadline_s = keys.deadline_s and model.surely_within(keys.deadline_s)
    is_late = bool(planned and deadline_s and planned.needed_s > deadline_s)
    objective = LATENCY if is_late else objective_of(model, keys)
    deaths = try_deaths(_in_a_large_round(made, tables), None if is_late else deadline_s)
    trial = try_changes(made, objective, _suspects(model, planned), UPGRADES)
    as_good = None
    if planned and direct:
        as_good = _cost(direct, objective.name) <= _AS_GOOD * _cost(planned, objective.name)
        if deadline_s and not is_late and direct.p99_s > deadline_s:
            as_good = False
        if keys.budget is not None and keys.budget < sum(map(bool, model.network.units[1:])):
            # The rival has every node reduce.
            as_good = False
    return Advice(
        objective=objective.name,
        weak_points=Rows(deaths.weak_points),
        adoptions=deaths.adoptions,
        adoptions_tried=deaths.simulated,
        gains=Rows(trial.gains if trial else ()),
        nodes_tried=trial.nodes_tried if trial else 0,
        direct_is_as_good=as_good,
        idling=_idling(model, planned),
        lower_bound=None if model.hardware else _lower_bound(model),
    )


def _in_a_large_round(made: Schedule, tables: Sequence[ReadingsTable]) -> Schedule:
    """The round of a table that decides a deadline."""
    if not tables:
        return made
    (number,) = representative_rounds(tables, 1)
    units = [table.counts(made.model.network.ids, number) for table in tables]
    return Schedule(made.model.with_units(units), made.plan)


def _suspects(model: Model, planned: Forecast | None) -> list[int]:
    """The node whose battery ends first, and then the slowest links and nodes in turn."""
    network, worst = model.network, list[int]()
    if planned and planned.usage and planned.usage.worst_node is not None:
        node = network.index[planned.usage.worst_node]
        worst = [node, *network.children[node][:2]]
    params = model.params[0]
    # Among equals, a node that carries more comes first.
    nodes = sorted(range(1, len(network)), key=lambda node: -network.load[node])
    links = sorted(nodes, key=lambda node: -params[node].send)
    computers = sorted(nodes, key=lambda node: -params[node].compute * network.units[node])
    in_turn = chain.from_iterable(zip(links, computers, strict=True))
    return [*worst, *in_turn]


def _cost(forecast: Forecast, objective: str) -> float:
    """Energy is counted by the second, since the two may overrun the period differently."""
    usage = forecast.usage
    assert usage is not None
    if objective == "traffic":
        return usage.link_bytes
    if objective == "energy" and usage.energy_j and usage.energy_period_s:
        return usage.energy_j / usage.energy_period_s
    if objective == "lifetime" and usage.battery_days:
        return 1 / usage.battery_days
    return forecast.p50_s


def _idling(model: Model, planned: Forecast | None) -> Idling | None:
    hardware, usage = model.hardware, planned and planned.usage
    if not (hardware and hardware.power and usage and usage.energy_j and usage.energy_period_s):
        return None
    watts = hardware.power.idle
    share = watts * usage.energy_period_s * (len(model.network) - 1) / usage.energy_j
    batteries = model.network.batteries(hardware.battery_wh).values()
    life_s = battery_seconds(min(batteries), watts, 1.0) if batteries else None
    return Idling(share, life_s and life_s / DAY_S)


def _lower_bound(model: Model) -> LowerBound:
    lowest = lower_bound(model, [LOWEST_TRIGGER] * len(model.jobs))
    usual = lower_bound(model, [job.sizes.min_input for job in model.jobs])
    return LowerBound(lowest, max(lowest, usual))
