"""A plan with the latency to expect of it, beside the baselines'."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from basestation.common.files import check_output
from basestation.common.notices import notices_once
from basestation.display.notebook import Rows, tabular
from basestation.network.overview import check_picture, write_picture
from basestation.network.plan import JobPlan, Plan
from basestation.network.tree import Network
from basestation.planning.advice.advice import Advice, advise
from basestation.planning.advice.marks import marks_of
from basestation.planning.baselines import COVERAGES, UNIFORM, at_random, everywhere
from basestation.planning.costs.calibrated import check_calibrated
from basestation.planning.costs.samples import with_sensed_units
from basestation.planning.inputs import Inputs, input_files, load_inputs
from basestation.planning.model import Model, Schedule, at_worst
from basestation.planning.prepared import write_plan
from basestation.planning.schedulers.registry import schedule, scheduler_name
from basestation.planning.search.threshold import threshold
from basestation.planning.sizing.forecast import (
    MEETS,
    Forecast,
    forecast,
    rounded_up,
    simulate_plans,
)
from basestation.readings.table import ReadingsTable
from basestation.scenario import planned
from basestation.scenario.keys import BEST_ROOT, Scenario
from basestation.scenario.loading import as_service, override
from basestation.scenario.unused import FOLLOW_OBJECTIVE, note_unused
from node_agent.errors import BadInput
from node_agent.model.rule import HOLD, ROLE_NAMES

if TYPE_CHECKING:
    from basestation.planning.sizing.roots import Place

# The most packets in one round of a baseline.
_MOST_PACKETS = 100_000_000
_MOST_DEADLINES = 5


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
class Outlook:
    """`model` is on the planned tree, and `roles` is the plan.

    `baselines` lacks any that is too large to simulate. `forecast` is this plan's, and `raw` that
    of sending everything raw. They are in seconds, so a scenario in timesteps has them only with
    `step_ms`.

    `roots` ranks the places that `root = "best"` tried. `moved` nodes have another parent than in
    the network as given, on which the baselines stay. `direct` and `advice` are worked out when
    they are first asked for.
    """

    model: Model
    roles: Plan
    expected: Estimate
    baselines: list[Estimate]
    forecast: Forecast | None
    raw: Forecast | None
    roots: tuple["Place", ...] = ()
    moved: int = 0
    scenario: Scenario = field(kw_only=True, compare=False)
    inputs: Inputs = field(kw_only=True, compare=False)

    @cached_property
    def direct(self) -> Forecast | None:
        """If each node published its own summary straight to one broker at the root."""
        model = self.inputs.model.direct()
        if model is None or model.scorer().packets(everywhere(model, HOLD)) > _MOST_PACKETS:
            return None
        estimator = _Estimator(self.scenario, model, self.inputs.tables)
        return estimator.of("direct", [everywhere(model, HOLD)])[1]

    @cached_property
    def advice(self) -> Advice:
        made = Schedule(self.model, self.roles)
        return advise(self.scenario, made, self.inputs.tables, self.forecast, self.direct)

    @property
    def forecasts(self) -> dict[str, Forecast]:
        """Those that there are, by their titles."""
        titled = {"this plan": self.forecast, "everything raw": self.raw, "direct": self.direct}
        return {title: each for title, each in titled.items() if each}

    def draw(self, path: Path) -> None:
        """The planned tree, with its roles and the advice."""
        given = tuple(zip(self.by_job, self.roles.jobs, strict=True))
        marks = marks_of(self.advice, self.forecast.usage if self.forecast else None)
        write_picture(path, replace(self.model.network, given=given), marks)

    @property
    def by_node(self) -> dict[str, str]:
        """A node holds if it does for any job, and relays only if it does for all."""
        return self._by_id(ROLE_NAMES[role] for role in self.roles.roles)

    @property
    def parents(self) -> dict[str, str]:
        network = self.model.network
        return {network.ids[i]: network.ids[network.parent[i]] for i in range(1, len(network))}

    @property
    def by_job(self) -> dict[str, dict[str, str]]:
        """The job of a scenario with one `[job]` has an empty name."""
        return self._by_job(lambda job: (ROLE_NAMES[role] for role in job.roles))

    @property
    def triggers(self) -> dict[str, Any]:
        """Of the nodes that have one of their own; by job, where jobs have names."""
        return _flattened(self._by_job(lambda job: job.triggers))

    @property
    def flush_times(self) -> dict[str, Any]:
        """Likewise, in timesteps."""
        return _flattened(self._by_job(lambda job: job.flushes))

    def _by_job(self, column: Callable[[JobPlan], Iterable[Any]]) -> dict[str, dict[str, Any]]:
        jobs = zip(self.model.jobs, self.roles.jobs, strict=True)
        return {job.name: self._by_id(column(own)) for job, own in jobs}

    def _by_id(self, column: Iterable[Any]) -> dict[str, Any]:
        cells = zip(self.model.network.ids, column, strict=False)
        return {node: cell for node, cell in cells if cell is not None}

    @property
    def verdict(self) -> str | None:
        """On the deadline, if there is one: "meets", "too close to call" or "misses"."""
        return self.forecast.verdict if self.forecast else None

    @property
    def meets_deadline(self) -> bool | None:
        return self.verdict == MEETS if self.verdict else None

    @cached_property
    def safe_deadline_s(self) -> float | None:
        """The shortest deadline that this plan meets, or more if the plan for that one does not.

        None without a deadline, or if none was found.
        """
        expected = self.forecast
        if not (expected and expected.verdict):
            return None
        for _ in range(_MOST_DEADLINES):
            deadline_s = rounded_up(at_worst(expected.needed_s, expected.model_error))
            if not self._depends_on_deadline():
                return deadline_s
            expected = _forecast_for(override(self.scenario, deadline=f"{deadline_s:f}s"))
            if expected.verdict == MEETS:
                return deadline_s
        return None

    def _depends_on_deadline(self) -> bool:
        hardware = self.model.hardware
        if not (hardware and self.expected.scheduler in FOLLOW_OBJECTIVE):
            return False
        may_lose_frames = hardware.shared or not self.model.network.is_lossless
        return may_lose_frames or self.scenario.schedule.objective != "latency"

    def as_json(self) -> dict[str, Any]:
        return {
            **self.expected._asdict(),
            "step_ms": self.model.step_ms,
            "baselines": [each._asdict() for each in self.baselines],
            "forecast": self.forecast and self.forecast.as_json(),
            "raw": self.raw and self.raw.as_json(),
            "direct": self.direct and self.direct.as_json(),
            "advice": self.advice.as_json(),
            "meets_deadline": self.meets_deadline,
            "verdict": self.verdict,
            "roles": _flattened(self.by_job),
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
        return {
            "nodes": len(self.model.network),
            "below_root": _flattened(roles),
            "verdict": self.verdict,
            "timesteps": Rows([ours, *self.baselines]),
            "forecasts": Rows({"of": of, **each.as_json()} for of, each in self.forecasts.items()),
            "roots": Rows(self.roots),
        }


def _flattened(by_job: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return by_job.get("", {name: cells for name, cells in by_job.items() if cells})


@notices_once()
def plan(
    scenario: Scenario,
    out: Path | str | None = None,
    force: bool = False,
    *,
    deadline: str | None = None,
    objective: str | None = None,
    picture: Path | str | None = None,
) -> Outlook:
    """Choose the roles, and write them as a node table if `out` names a file.

    A live sensor is planned for as its service would run it.
    """
    for path in filter(None, (out, picture)):
        check_output(Path(path), input_files(scenario), force)
    if out and picture and Path(out).resolve() == Path(picture).resolve():
        raise BadInput("--out and --picture name the same file; give each its own")
    scenario = override(scenario, deadline=deadline, objective=objective)
    places = []
    if scenario.network.root == BEST_ROOT:
        # NetworkX and SciPy load only here.
        from basestation.planning.sizing.roots import rank_roots

        places = rank_roots(scenario)
    if places:
        scenario = override(scenario, root=places[0].root)
    unsensed, scenario = scenario, as_service(with_sensed_units(scenario))
    inputs, keys = load_inputs(scenario), scenario.schedule
    model = inputs.model
    if picture:
        check_picture(Path(picture), model.network)
    cheapest = None if keys.objective == "latency" else f"the objective {keys.objective!r}"
    timeless = None
    if keys.deadline and not scenario.run.step_ms:
        timeless = "without [run] step_ms, the length of a timestep, a deadline"
    check_calibrated(scenario, inputs, needed_by=cheapest or timeless)
    note_unused("plan", [scenario], scheduler_name(keys, model))
    made = schedule(model, keys)
    if out is not None:
        write_plan(Path(out), unsensed, made, planned.of_scenario(scenario))
    ours = _Estimator(scenario, made.model, inputs.tables)
    expected, expected_s = ours.of(scheduler_name(keys, model), [made.plan])
    estimator = _Estimator(scenario, model, inputs.tables)
    uniform = estimator.uniform()
    others = [estimate for estimate, _ in uniform.values()]
    others += estimator.best_random(), estimator.of("threshold", [threshold(model)])[0]
    raw = uniform["root-only"][1] if "root-only" in uniform else None
    moved = _moved(model.network, made.model.network)
    answers = expected, Rows(others), expected_s, raw, tuple(places), moved
    outlook = Outlook(made.model, made.plan, *answers, scenario=scenario, inputs=inputs)
    if picture:
        outlook.draw(Path(picture))
    return outlook


def _forecast_for(scenario: Scenario) -> Forecast:
    with notices_once(logging.CRITICAL):
        inputs = load_inputs(scenario)
        made = schedule(inputs.model, scenario.schedule)
    _, expected = _Estimator(scenario, made.model, inputs.tables).of("", [made.plan])
    assert expected
    return expected


def latencies(model: Model, roles: Plan, rounds: Iterable[int] = (1,)) -> list[float]:
    """The latency in timesteps of each of those rounds: what a paced run of them takes."""
    return [float(steps) for steps in model.scorer().latencies([roles], rounds)[0]]


def _moved(before: Network, after: Network) -> int:
    rows = map(after.row, range(len(after))) if after.parent is not before.parent else ()
    return sum(row.parent != before.row(before.index[row.id]).parent for row in rows)


class _Estimator:
    def __init__(self, scenario: Scenario, model: Model, tables: list[ReadingsTable]) -> None:
        self._scenario, self._model, self._tables = scenario, model, tables
        self._scorer = model.scorer()

    def of(
        self, name: str, plans: list[Plan], most: int | None = None
    ) -> tuple[Estimate, Forecast | None]:
        steps, rounds = simulate_plans(self._scorer, self._tables, plans, most)
        low, high = np.quantile(steps, [0.05, 0.95]).tolist()
        estimate = Estimate(name, plans[0].reducers, float(np.mean(steps)), low, high, len(steps))
        return estimate, forecast(self._scenario, self._model, steps, rounds)

    def uniform(self) -> dict[str, tuple[Estimate, Forecast | None]]:
        plans = {name: everywhere(self._model, role) for name, role in UNIFORM.items()}
        small = (name for name in plans if self._scorer.packets(plans[name]) <= _MOST_PACKETS)
        return {name: self.of(name, [plans[name]]) for name in small}

    def best_random(self) -> Estimate:
        model, effort = self._model, self._scorer.effort
        count = max(1, min(effort.random_plans, 100_000 // len(model.network)))
        randoms = []
        for coverage in COVERAGES[1:-1]:
            reducers = round(coverage * (len(model.network) - 1))
            drawn = [at_random(model, reducers, model.seed + n) for n in range(count)]
            randoms.append(self.of(f"random:{coverage:g}", drawn, effort.random_rounds)[0])
        return min(randoms, key=lambda estimate: estimate.mean)
