"""How many readings a network can take within a deadline, and how often.

One plan is made for the scenario's own size, and another for a size toward the limit.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from basestation.common.notices import notices_once
from basestation.display.notebook import Rows, tabular
from basestation.planning.baselines import everywhere
from basestation.planning.costs.calibrated import check_calibrated
from basestation.planning.costs.samples import with_sensed_units
from basestation.planning.inputs import Inputs, load_inputs
from basestation.planning.model import Model, Schedule, at_best, at_worst
from basestation.planning.schedulers.registry import schedule, scheduler_name
from basestation.planning.sizing.forecast import MEETS, Forecast, simulate_plans, verdict
from basestation.readings.table import ReadingsTable
from basestation.scenario.keys import Scenario, ScheduleKeys
from basestation.scenario.loading import override
from basestation.scenario.unused import note_unused
from node_agent.errors import BadInput
from node_agent.model.rule import MAX_UNITS, RELAY

# The search ends when the answer is known to this factor, and widens by at most the other.
_PRECISION, _STRIDE = 1.02, 16
_MOST_READINGS = 1_000_000
# Beyond the size at which sending all raw takes this much to simulate, the plan stays as it is.
_PLANNING_EFFORT = 500_000
# These can send everything raw, which puts no partial on a link.
_AS_GOOD_AS_RAW = ("optimized", "exact", "root-only")

# From the model's seconds and its error.
_RealTime = Callable[[float, float], float]


class Limits(NamedTuple):
    """`readings` is the most at the fullest node, or 0; `capped` if more may fit.

    Where the limit lies beyond the partials that were measured, `readings` ends with those, and
    `extrapolated` is the limit if partials go on growing as they did.

    From there up to `too_close_up_to` readings, the model's error leaves the verdict open.

    `period_s` is the shortest for the scenario's own readings, and None unless their `verdict` is
    that they meet the deadline.
    `by_job` divides `readings` among named jobs, as that of `Capacity` does its `units`.

    Where `readings` is 0, one would take a `needed_deadline_s`, a `needed_period_s` or both.
    """

    scheduler: str
    readings: int
    capped: bool
    period_s: float | None
    extrapolated: int | None = None
    by_job: dict[str, int] | None = None
    too_close_up_to: int | None = None
    verdict: str | None = None
    needed_deadline_s: float | None = None
    needed_period_s: float | None = None


@tabular
class Capacity(NamedTuple):
    """`within_s` is the deadline or the period, whichever is less. `units` are the scenario's."""

    within_s: float
    units: int
    planned: Limits
    raw: Limits
    by_job: dict[str, int] | None = None

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"planned": self.planned._asdict(), "raw": self.raw._asdict()}

    def _parts_(self) -> dict[str, object]:
        limits = Rows([self.planned, self.raw])
        return {"within_s": self.within_s, "units": self.units, "limits": limits}


@notices_once()
def capacity(scenario: Scenario, deadline: str | None = None) -> Capacity:
    """For the scenario's scheduler, and for sending everything raw.

    A node's readings are those of all jobs together, and each job keeps its share of them.
    """
    scenario = override(scenario, deadline=deadline)
    limits = [each for each in (scenario.schedule.deadline_s, scenario.run.period) if each]
    if not limits:
        raise BadInput("[schedule] capacity needs a deadline; give it as --deadline 3s")
    scenario = with_sensed_units(scenario)
    inputs = load_inputs(scenario)
    check_calibrated(scenario, inputs, needed_by="capacity")
    note_unused("capacity", [scenario], scheduler_name(scenario.schedule, inputs.model))
    if not (units := max(inputs.model.network.units)):
        raise BadInput("[network] no node has readings to scale up; set units")
    # The fastest plan has the most room, whatever the objective.
    ours = replace(scenario.schedule, deadline=None, objective="latency")
    planned, raw = (
        _limits(scenario, inputs, keys, min(limits)) for keys in (ours, ScheduleKeys("root-only"))
    )
    known = units * inputs.model.headroom
    planned, raw = (
        each._replace(by_job=_by_job(inputs.model, each.readings))
        for each in (_as_measured(planned, raw, known), raw)
    )
    return Capacity(min(limits), units, planned, raw, _by_job(inputs.model, units))


def _by_job(model: Model, readings: int) -> dict[str, int] | None:
    """Each named job's most at a node, as they were simulated."""
    return {job.name: max(job.units) for job in _scaled(model, readings).jobs if job.name} or None


def _as_measured(planned: Limits, raw: Limits, known: float) -> Limits:
    """Partials were measured for up to `known` readings at the fullest node."""
    if planned.scheduler in _AS_GOOD_AS_RAW:
        known = max(known, raw.readings)
    if planned.readings <= max(1, known):
        return planned
    return planned._replace(
        readings=max(1, int(known)),
        capped=True,
        extrapolated=planned.readings,
        too_close_up_to=None,
    )


def _limits(scenario: Scenario, inputs: Inputs, keys: ScheduleKeys, within_s: float) -> Limits:
    """Planning is far slower than judging a plan, so it is repeated only near the first limit."""
    model, first = inputs.model, schedule(inputs.model, keys)
    units, period = model.network.units, scenario.run.period
    most = min(_MOST_READINGS, (MAX_UNITS - len(units)) * max(units) // sum(units))

    def limit(made: Schedule, start: int, real_s: _RealTime = at_worst) -> int:
        def seconds(readings: int) -> float:
            """At most `within_s` if rounds meet the deadline, and fit the period with overhead."""
            sized = Schedule(_scaled(model, readings).on(made.model.network), made.plan)
            if period and not scenario.schedule.deadline_s:
                return _period_s(sized, (), real_s)
            needed_s = real_s(_needed_s(sized, ()), model.error)
            if not (period and scenario.schedule.deadline_s):
                return needed_s
            period_s = _period_s(sized, (), real_s)
            return within_s * max(needed_s / scenario.schedule.deadline_s, period_s / period)

        return _most_in_time(seconds, within_s, start, most)

    best, readings = first, limit(first, min(max(units), most))
    raw_effort = model.scorer().packets(everywhere(model, RELAY))
    size = max(1, min(readings, max(units) * max(1, _PLANNING_EFFORT // raw_effort)))
    if size != max(units):
        other = schedule(_scaled(model, size), keys)
        trees = {(made.model.network.ids, made.model.network.parent) for made in (first, other)}
        if other.plan != first.plan or len(trees) > 1:
            more = limit(other, max(1, readings))
            if more > readings:
                best, readings = other, more
    with_luck = limit(best, max(1, readings), at_best)
    own_s = _needed_s(first, inputs.tables)
    deadline_s = scenario.schedule.deadline_s
    judged = verdict(own_s, deadline_s, model.error) if deadline_s else None
    period_s = _period_s(first, inputs.tables, at_worst)
    limits = Limits(
        scheduler_name(keys, model),
        readings,
        capped=readings == most,
        period_s=period_s if judged in (MEETS, None) else None,
        too_close_up_to=with_luck if with_luck > readings else None,
        verdict=judged,
    )
    if readings:
        return limits
    least = Schedule(_scaled(model, 1).on(best.model.network), best.plan)
    return _with_needs(limits, least, scenario)


def _with_needs(limits: Limits, least: Schedule, scenario: Scenario) -> Limits:
    deadline_s = at_worst(_needed_s(least, ()), least.model.error)
    if deadline_s > (scenario.schedule.deadline_s or math.inf):
        limits = limits._replace(needed_deadline_s=deadline_s)
    period_s = _period_s(least, (), at_worst)
    if period_s > (scenario.run.period or math.inf):
        limits = limits._replace(needed_period_s=period_s)
    return limits


def _period_s(made: Schedule, tables: Sequence[ReadingsTable], real_s: _RealTime) -> float:
    """The shortest. Rounds that fill their period are announced, whatever the scenario's are."""
    model = made.model.with_booking(False)
    latency_s = real_s(_needed_s(Schedule(model, made.plan), tables), model.error)
    return latency_s + model.overhead_s(made.plan)


def _needed_s(made: Schedule, tables: Sequence[ReadingsTable]) -> float:
    _, rounds = simulate_plans(made.model.scorer(), tables, [made.plan])
    return Forecast.of([each.latency_s for each in rounds], None, None, made.model).needed_s


def _most_in_time(seconds: Callable[[int], float], within_s: float, tried: int, most: int) -> int:
    # `fits` readings are known to be in time, and `misses` to be late.
    fits, misses = 0, math.inf
    while True:
        took = seconds(tried)
        fits, misses = (tried, misses) if took <= within_s else (fits, tried)
        if fits == most or misses <= max(fits + 1, fits * _PRECISION):
            return fits
        # Until both ends are known, aim well beyond where a straight line would put the limit.
        aim = within_s / max(took, within_s / _STRIDE)
        if misses == math.inf:
            tried = min(most, math.ceil(fits * aim * 1.5))
        elif not fits:
            tried = max(1, math.floor(misses * aim / 1.5))
        else:
            tried = max(fits + 1, math.floor(math.sqrt(fits * misses)))


def _scaled(model: Model, readings: int) -> Model:
    """The fullest node gets that many, and the other nodes and all jobs keep their shares."""
    fullest = max(model.network.units)
    return model.with_units(
        [[-(-n * readings // fullest) for n in job.units] for job in model.jobs]
    )
