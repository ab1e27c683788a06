"""A plan with the latency to expect of it, beside the baselines'."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from basestation.common.files import check_output
from basestation.common.notices import notices_once
from basestation.display.notebook import Rows, tabular
from basestation.network.node_table import write_node_table
from basestation.network.tree import Network
from basestation.planning.costs.calibrated import check_calibrated
from basestation.planning.costs.samples import with_sensed_units
from basestation.planning.evaluate import KernelModel
from basestation.planning.inputs import Inputs, input_files, load_inputs
from basestation.planning.model import Model, Roles
from basestation.planning.schedulers import baselines
from basestation.planning.schedulers.registry import schedule, scheduler_name
from basestation.planning.schedulers.threshold import threshold
from basestation.planning.sizing import period
from basestation.planning.sizing.forecast import (
    ON_TIME,
    Forecast,
    forecast,
    latencies_of_plans,
    predict_plans,
)
from basestation.scenario import planned
from basestation.scenario.keys import BEST_ROOT, Scenario
from basestation.scenario.loading import as_service, override
from node_agent.model.rule import ROLE_NAMES

if TYPE_CHECKING:
    from basestation.planning.sizing.roots import Place

log = logging.getLogger("rootward")

_ROUNDS, _RANDOM_PLANS, _RANDOM_PHYSICAL_PLANS = 200, 40, 5
# Packets to simulate for one estimate, and the most in one round of a baseline.
_EFFORT, _MOST_PACKETS = 5_000_000, 100_000_000


@tabular
class Estimate(NamedTuple):
    """Timesteps. Nine rounds in ten lie between `low` and `high`."""

    scheduler: str
    reducers: int
    mean: float
    low: float
    high: float
    rounds: int


@tabular
@dataclass(frozen=True)
class Plan:
    """`model` is on the planned network. `baselines` lacks any that is too large to simulate.

    `forecast` is this plan's, and `raw` that of sending everything raw. They are in seconds, so a
    scenario in timesteps has them only with `step_ms`.

    `roots` ranks the places that `root = "best"` tried. `moved` nodes have another parent than in
    the network as given, on which the baselines stay.
    """

    model: Model
    roles: Roles
    expected: Estimate
    baselines: list[Estimate]
    forecast: Forecast | None
    raw: Forecast | None
    roots: tuple["Place", ...] = ()
    moved: int = 0

    @property
    def overhead_s(self) -> float:
        """What a round takes of its period beside its latency. The paper's model counts none."""
        return period.overhead_s(*self._whole_round) if self.model.hardware else 0.0

    @property
    def _whole_round(self) -> tuple[Model, Roles]:
        return self.model, self.roles

    @property
    def by_node(self) -> dict[str, str]:
        names = (ROLE_NAMES[role] for role in self.roles)
        return dict(zip(self.model.network.ids, names, strict=True))

    @property
    def parents(self) -> dict[str, str]:
        network = self.model.network
        return {network.ids[i]: network.ids[network.parent[i]] for i in range(1, len(network))}

    @property
    def by_job(self) -> dict[str, dict[str, str]]:
        """The job of a scenario with one `[job]` has an empty name."""
        return {"": self.by_node}

    @property
    def triggers(self) -> dict[str, int]:
        """Of the nodes that have one of their own."""
        network = self.model.network
        return {network.ids[i]: x for i, x in enumerate(network.trigger or ()) if x is not None}

    @property
    def flush_times(self) -> dict[str, float]:
        """In timesteps, of the nodes that have one."""
        network = self.model.network
        return {network.ids[i]: x for i, x in enumerate(network.flush or ()) if x is not None}

    @property
    def meets_deadline(self) -> bool | None:
        on_time = self.forecast.on_time if self.forecast else None
        return None if on_time is None else on_time >= ON_TIME

    def as_json(self, step_ms: float | None) -> dict[str, Any]:
        return {
            **self.expected._asdict(),
            "step_ms": step_ms,
            "baselines": [each._asdict() for each in self.baselines],
            "forecast": self.forecast and self.forecast.as_json(),
            "raw": self.raw and self.raw.as_json(),
            "meets_deadline": self.meets_deadline,
            "roles": self.by_node,
            "parents": self.parents,
            "pruned": self.model.network.pruned,
            "roots": [place._asdict() for place in self.roots],
            "triggers": self.triggers,
            "flush_times": self.flush_times,
        }

    def _parts_(self) -> dict[str, object]:
        roles = {
            job: dict(Counter([*by_node.values()][1:])) for job, by_node in self.by_job.items()
        }
        ours = self.expected._replace(scheduler=f"{self.expected.scheduler} (this plan)")
        forecasts = {"this plan": self.forecast, "everything raw": self.raw}
        return {
            "nodes": len(self.model.network),
            "below_root": roles.get("", roles),
            "meets_deadline": self.meets_deadline,
            "timesteps": Rows([ours, *self.baselines]),
            "forecasts": Rows(
                {"of": of, **each.as_json()} for of, each in forecasts.items() if each
            ),
            "roots": Rows(self.roots),
        }


@notices_once()
def plan(
    scenario: Scenario,
    out: Path | str | None = None,
    force: bool = False,
    *,
    deadline: str | None = None,
    objective: str | None = None,
) -> Plan:
    """Choose the roles, and write them as a node table if `out` names a file.

    A live sensor is planned for as its service would run it.
    """
    if out is not None:
        check_output(Path(out), input_files(scenario), force)
    scenario = override(scenario, deadline=deadline, objective=objective)
    if scenario.jobs:
        from basestation.planning.joint.plan import plan_jobs

        return plan_jobs(scenario, None if out is None else Path(out))
    places = []
    if scenario.network.root == BEST_ROOT and (places := _ranked_roots(scenario)):
        scenario = override(scenario, root=places[0].root)
    scenario = as_service(with_sensed_units(scenario))
    inputs, keys = load_inputs(scenario), scenario.schedule
    model, name = inputs.model, scheduler_name(keys, inputs.model)
    cheapest = None if keys.objective == "latency" else f"the objective {keys.objective!r}"
    timeless = "a deadline" if keys.deadline and not scenario.run.step_ms else None
    check_calibrated(scenario, inputs, needed_by=cheapest or timeless)
    if cheapest and name not in ("optimized", "exact"):
        log.warning(f"[schedule] only `optimized` follows the objective; the scheduler is {name}")
    made, chosen = schedule(model, keys)
    if out is not None:
        write_node_table(Path(out), made.network, chosen, (), planned.of_scenario(scenario))
    expected, expected_s = _Estimator(scenario, replace(inputs, model=made)).of(name, [chosen])
    estimator = _Estimator(scenario, replace(inputs, model=model.tuned_as(None)))
    uniform = {
        name: estimator.of(name, [roles])
        for name, role in baselines.UNIFORM.items()
        if estimator.can_simulate(roles := baselines.everywhere(model, role))
    }
    others, simple = (estimate for estimate, _ in uniform.values()), threshold(model.tuned_as(None))
    return Plan(
        made,
        chosen,
        expected,
        Rows([*others, _best_random(model, estimator), estimator.of("threshold", [simple])[0]]),
        expected_s,
        uniform["root-only"][1] if "root-only" in uniform else None,
        tuple(places),
        _moved(model.network, made.network),
    )


def _ranked_roots(scenario: Scenario) -> list["Place"]:
    # NetworkX and SciPy load only here.
    from basestation.planning.sizing.roots import rank_roots

    return rank_roots(scenario)


def _moved(before: Network, after: Network) -> int:
    rows = map(after.row, range(len(after))) if after.parent is not before.parent else ()
    return sum(row.parent != before.row(before.index[row.id]).parent for row in rows)


class _Estimator:
    """On the draws of a run's first rounds, which no scheduler is tuned on."""

    def __init__(self, scenario: Scenario, inputs: Inputs) -> None:
        self._scenario, self._inputs = scenario, inputs
        self._arrays = KernelModel(inputs.model)

    def can_simulate(self, roles: Roles) -> bool:
        return self._arrays.packets(roles) <= _MOST_PACKETS

    def of(self, name: str, plans: list[Roles]) -> tuple[Estimate, Forecast | None]:
        scenario, inputs, in_seconds = self._scenario, self._inputs, None
        if hardware := inputs.model.hardware:
            most = _ROUNDS if len(plans) == 1 else 2
            rounds = predict_plans(inputs, plans, most)
            steps = np.array([each.latency_s for each in rounds]) / hardware.step_s
            in_seconds = forecast(scenario, inputs, rounds)
        else:
            count = max(2, min(_ROUNDS, _EFFORT // self._arrays.packets(plans[0])) // len(plans))
            steps = np.array(latencies_of_plans(self._arrays, inputs.table, plans, count))
            if step_ms := scenario.run.step_ms:
                seconds = (steps * step_ms / 1000).tolist()
                in_seconds = Forecast.of(seconds, scenario.schedule.deadline_s, None)
        low, high = np.quantile(steps, [0.05, 0.95]).tolist()
        reducers = baselines.count_reducers(plans[0])
        return Estimate(name, reducers, float(steps.mean()), low, high, steps.size), in_seconds


def _best_random(model: Model, estimator: _Estimator) -> Estimate:
    others = len(model.network) - 1
    most = _RANDOM_PHYSICAL_PLANS if model.hardware else _RANDOM_PLANS
    seeds = range(model.seed, model.seed + max(1, min(most, 100_000 // (others + 1))))
    randoms = []
    for coverage in baselines.COVERAGES[1:-1]:
        count = round(coverage * others)
        drawn = [baselines.at_random(replace(model, seed=seed), count) for seed in seeds]
        randoms.append(estimator.of(f"random:{coverage:g}", drawn)[0])
    return min(randoms, key=lambda estimate: estimate.mean)
