"""How many readings a network can take within a deadline, and how often."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from basestation.common.notices import notices_once
from basestation.display.notebook import Rows, tabular
from basestation.planning.costs.calibrated import check_calibrated, supported_readings
from basestation.planning.costs.samples import with_sensed_units
from basestation.planning.evaluate import KernelModel
from basestation.planning.inputs import Inputs, load_inputs
from basestation.planning.joint import forecast as joint_forecast
from basestation.planning.joint import inputs as joint_inputs
from basestation.planning.joint.prepared import JointRun, prepare_jobs
from basestation.planning.joint.scheduling import schedule_jobs
from basestation.planning.joint.simulator import sharing
from basestation.planning.model import Model, Roles, Schedule, build_model
from basestation.planning.schedulers.baselines import everywhere
from basestation.planning.schedulers.registry import schedule, scheduler_name
from basestation.planning.sizing.forecast import Forecast, forecast, predict_rounds
from basestation.planning.sizing.period import overhead_s
from basestation.scenario.job_list import alone
from basestation.scenario.keys import Scenario, ScheduleKeys
from basestation.scenario.loading import override
from node_agent.errors import BadInput
from node_agent.model.rule import MAX_UNITS, RELAY

log = logging.getLogger("rootward")

# The search ends when the answer is known to this factor, and widens by at most the other.
_PRECISION, _STRIDE = 1.02, 16
_MOST_READINGS = 1_000_000
# Beyond the size at which sending all raw takes this much to simulate, the plan stays as it is.
_PLANNING_EFFORT = 500_000
# These can send everything raw, which puts no partial on a link.
_AS_GOOD_AS_RAW = ("optimized", "exact", "root-only")


class Limits(NamedTuple):
    """`readings` is the most at the fullest node, or 0; `capped` if more may fit.

    Where the limit lies beyond the partials that were measured, `readings` ends with those, and
    `extrapolated` is the limit if partials go on growing as they did.

    `period_s` is the shortest for the scenario's own readings, and None if those miss the deadline.
    """

    scheduler: str
    readings: int
    capped: bool
    period_s: float | None
    extrapolated: int | None = None


@tabular
class Capacity(NamedTuple):
    """`within_s` is the deadline or the period, whichever is less. `units` are the scenario's."""

    within_s: float
    units: int
    planned: Limits
    raw: Limits

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"planned": self.planned._asdict(), "raw": self.raw._asdict()}

    def _parts_(self) -> dict[str, object]:
        limits = Rows([self.planned, self.raw])
        return {"within_s": self.within_s, "units": self.units, "limits": limits}


@notices_once()
def capacity(scenario: Scenario, deadline: str | None = None) -> Capacity:
    """For the scenario's scheduler, and for sending everything raw."""
    scenario = override(scenario, deadline=deadline)
    limits = [each for each in (scenario.schedule.deadline_s, scenario.run.period) if each]
    if not limits:
        raise BadInput("[schedule] capacity needs a deadline; give it as --deadline 3s")
    if scenario.jobs:
        return _of_jobs(scenario, min(limits))
    scenario = with_sensed_units(scenario)
    inputs = load_inputs(scenario)
    check_calibrated(scenario, inputs, needed_by="capacity")
    if not (units := max(inputs.model.network.units)):
        raise BadInput("[network] no node has readings to scale up; set units")
    # The fastest plan has the most room, whatever the objective.
    ours = replace(scenario.schedule, deadline=None, objective="latency")
    planned, raw = (
        _limits(scenario, inputs, keys, min(limits)) for keys in (ours, ScheduleKeys("root-only"))
    )
    return Capacity(min(limits), units, _as_measured(planned, raw, units, [inputs.model]), raw)


def _as_measured(planned: Limits, raw: Limits, fullest: int, jobs: list[Model]) -> Limits:
    """The models are those in which the fullest node has `fullest` readings."""
    known = fullest * min(supported_readings(job) / (sum(job.network.units) or 1) for job in jobs)
    if planned.scheduler in _AS_GOOD_AS_RAW:
        known = max(known, raw.readings)
    if planned.readings <= max(1, known):
        return planned
    return planned._replace(readings=max(1, int(known)), capped=True, extrapolated=planned.readings)


def _pace_s(
    scenario: Scenario, within_s: float, p99_s: float, beside_s: Callable[[], float]
) -> float:
    """At most `within_s` if rounds meet the deadline, and fit the period with their overhead."""
    period = scenario.run.period
    if not period or p99_s > within_s:
        return p99_s
    return max(p99_s, (p99_s + beside_s()) * within_s / period)


def _limits(scenario: Scenario, inputs: Inputs, keys: ScheduleKeys, within_s: float) -> Limits:
    """Planning is far slower than judging a plan, so it is repeated only near the first limit."""
    model, first = inputs.model, schedule(inputs.model, keys)
    units = model.network.units
    most = min(_MOST_READINGS, (MAX_UNITS - len(units)) * max(units) // sum(units))

    def limit(plan: Schedule, start: int) -> int:
        tree = plan.model.network
        unscaled = replace(tree, units=tuple(units[model.network.index[n]] for n in tree.ids))
        planned = replace(inputs, model=model.on(unscaled))

        def seconds(readings: int) -> float:
            sized = _scaled(scenario, planned, readings)
            p99_s = _p99_s(scenario, sized, plan.roles)
            return _pace_s(scenario, within_s, p99_s, lambda: overhead_s(sized.model, plan.roles))

        return _most_in_time(seconds, within_s, start, most)

    readings = limit(first, min(max(units), most))
    raw_effort = KernelModel(model).packets(everywhere(model, RELAY))
    size = max(1, min(readings, max(units) * max(1, _PLANNING_EFFORT // raw_effort)))
    if size != max(units):
        other = schedule(_scaled(scenario, inputs, size).model, keys)
        trees = {(plan.model.network.ids, plan.model.network.parent) for plan in (first, other)}
        if other.roles != first.roles or len(trees) > 1:
            readings = max(readings, limit(other, max(1, readings)))
    own_s = _p99_s(scenario, replace(inputs, model=first.model), first.roles)
    in_time = own_s <= (scenario.schedule.deadline_s or math.inf)
    period_s = own_s + overhead_s(*first) if in_time else None
    return Limits(scheduler_name(keys, model), readings, readings == most, period_s)


def _of_jobs(scenario: Scenario, within_s: float) -> Capacity:
    """A node's readings are those of all jobs together, and each job keeps its share of them."""
    scenario = joint_inputs.with_sensed_units(scenario)
    for inputs, job in zip(joint_inputs.load_jobs(scenario).jobs, scenario.jobs, strict=True):
        check_calibrated(alone(scenario, job), inputs, needed_by="capacity")
    run = prepare_jobs(scenario, math.inf, apart=False)
    network, models = run.model.network, [job.model for job in run.jobs]
    units = sharing(network, models).network.units
    if not (fullest := max(units)):
        raise BadInput("[network] no node has readings to scale up; set units")
    most = min(_MOST_READINGS, (MAX_UNITS - len(units)) * fullest // sum(units))

    def scaled(plan: JointRun, readings: int) -> JointRun:
        jobs = []
        for job in plan.jobs:
            own = job.model.network
            held = tuple(-(-each * readings // fullest) for each in own.units)
            jobs.append(replace(job, model=job.model.on(replace(own, units=held)), table=None))
        return replace(plan, jobs=tuple(jobs), table=None)

    def p99_s(plan: JointRun) -> float:
        rounds = joint_forecast.predict_rounds(plan)
        return Forecast.of([each.latency_s for each in rounds], None, None).p99_s

    def beside_s(plan: JointRun) -> float:
        return overhead_s(*plan.on_hardware(1))

    def limit(plan: JointRun, start: int) -> int:
        def seconds(readings: int) -> float:
            sized = scaled(plan, readings)
            return _pace_s(scenario, within_s, p99_s(sized), lambda: beside_s(sized))

        return _most_in_time(seconds, within_s, start, most)

    def limits(name: str, plan: JointRun, readings: int) -> Limits:
        own_s = p99_s(plan)
        in_time = own_s <= (scenario.schedule.deadline_s or math.inf)
        return Limits(name, readings, readings == most, own_s + beside_s(plan) if in_time else None)

    relays = [everywhere(run.model, RELAY)] * len(models)
    raw, readings = run.with_roles(relays), limit(run, min(fullest, most))
    affordable = fullest * max(1, _PLANNING_EFFORT // joint_forecast.packets(run, relays))
    if (size := max(1, min(readings, affordable))) != fullest:
        there = [job.model for job in scaled(run, size).jobs]
        other = run.with_roles(schedule_jobs(scenario, network, there, apart=False)[1])
        readings = max(readings, limit(other, max(1, readings)))
    planned = limits(run.scenario.schedule.scheduler or "", run, readings)
    sent_raw = limits("root-only", raw, limit(raw, min(fullest, most)))
    return Capacity(within_s, fullest, _as_measured(planned, sent_raw, fullest, models), sent_raw)


def _p99_s(scenario: Scenario, inputs: Inputs, roles: Roles) -> float:
    return forecast(scenario, inputs, predict_rounds(inputs, roles)).p99_s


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


def _scaled(scenario: Scenario, inputs: Inputs, readings: int) -> Inputs:
    """The fullest node gets that many, and the others keep their shares."""
    network = inputs.model.network
    fullest = max(network.units)
    units = tuple(-(-each * readings // fullest) for each in network.units)
    return Inputs(build_model(scenario, replace(network, units=units)), inputs.reducer, None)
