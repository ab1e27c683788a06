"""Measures each job's costs for the physical model, and derives the paper's timesteps from them.

The keys in timesteps are these:

- `step_ms` is the time to send one reading. It is longer if reducing one takes over 1000 times
  that.
- `t_n` is the time to send one reading, and so normally 1. `c_n` and `c_r` are the times to reduce
  one on a node and at the root, and `c_d` is 1.
- `input` and `min_input` are the batch, doubled until a reduce at least halves its size. If no
  reduce does, `min_input` is larger than any round, and only the root reduces.
- `output` is the size of that reduce's partial in readings, rounded up.

A batch is the number of readings that a node can be expected to reduce at once: nine in ten of the
nodes with readings hold at least that many in a round.
"""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from basestation.common.notices import notices_once
from basestation.common.text import counted
from basestation.display.notebook import tabular
from basestation.network.loader import load_network
from basestation.planning.costs.calibrated import check_period, reducer_mark
from basestation.planning.costs.samples import Sample, measuring_task, sample_of
from basestation.planning.groups import grouped_partial, groups_among
from basestation.planning.inputs import build_model
from basestation.scenario.job_list import alone, check_jobs, each_job
from basestation.scenario.keys import MEASURED_KEYS, NamedJob, Scenario
from basestation.scenario.loading import override
from node_agent.costs import measure
from node_agent.errors import BadInput, RootwardError
from node_agent.model.config import MeasuredPartial
from node_agent.model.work import WorkFailed
from node_agent.runtime import event_loop

# As `min_input`: more units than any round holds, so only the root's last reduce happens.
NEVER = 10**9
# Model time has a limit, so the timestep grows where computing dwarfs sending.
_MOST_STEPS_A_UNIT = 1000
_MIN_STEP_S, _MAX_STEP_S = 1e-9, 1e3
_MEASURED = (*MEASURED_KEYS, "group_counts")
# A message costs an agent the same for any job.
_OF_ALL_JOBS = "message_s", "wake_s"


class MeasuredJob(NamedTuple):
    """`costs` are as measured, and `summary` is what `summarize` makes of them.

    `keys` are any others to set: the mark of the reducer, and the units that a sensor gave.
    """

    costs: dict[str, Any]
    summary: dict[str, Any]
    keys: dict[str, Any]


@tabular
class Calibration(NamedTuple):
    """`measured` is what `summarize` gives, and `parameters` are the keys set in `scenario`.

    Named jobs have their own of the first by name, and of the second under "jobs".
    """

    scenario: Scenario
    measured: dict[str, Any]
    parameters: dict[str, Any]

    def _parts_(self) -> dict[str, object]:
        return {"measured": self.measured, "parameters": self.parameters}


@notices_once()
def calibrate(
    scenario: Scenario,
    link_rate: str | None = None,
    slowdown: float | None = None,
    root_slowdown: float | None = None,
) -> Calibration:
    """The arguments override the scenario's keys of the same names."""
    scenario = override(
        scenario, link_rate=link_rate, slowdown=slowdown, root_slowdown=root_slowdown
    )
    bits_s = scenario.network.link_bits_s
    if bits_s is None:
        raise BadInput("calibration needs the links' rate; give it as --link-rate 250kbit/s")
    check_jobs(scenario)
    check_period(scenario)
    samples = [sample_of(scenario, job) for job in each_job(scenario)]
    each = zip(each_job(scenario), samples, strict=True)
    done = calibrated(scenario, [_measure(scenario, *both) for both in each], bits_s)
    # A link's t_n scales with the key, but a node table's cells override it: the loader says so.
    units = [sample.inputs.model.network.units for sample in samples]
    build_model(done.scenario, load_network(done.scenario), units)
    return done


def _measure(scenario: Scenario, job: NamedJob, sample: Sample) -> MeasuredJob:
    own, spec = alone(scenario, job), sample.inputs.reducer
    task = measuring_task(own, sample.inputs, sample.readings)
    try:
        costs = event_loop.run(measure(spec, own.job.reducer if spec.digest else None, **task))
    except WorkFailed as error:
        where = f"job {job.name!r}: " if job.name else ""
        raise RootwardError(f"{where}{error}; try it with `rootward check-reducer`") from error
    summary = summarize(costs, task, sample.keys.get("group_counts"))
    return MeasuredJob(costs, summary, sample.keys | {"calibrated_for": reducer_mark(spec)})


def calibrated(scenario: Scenario, jobs: Sequence[MeasuredJob], link_bits_s: float) -> Calibration:
    """The scenario with the keys that those measurements give.

    The times of a job without a name go into `c_n`, `c_r` and `t_n`. Named jobs must share those,
    which become the slowdowns and 1, and have their times in `c_d` and `t_d`.
    """
    network, measured = scenario.network, by_name(scenario, [job.summary for job in jobs])
    slowdowns = network.slowdown, network.root_slowdown
    by_job = [
        to_parameters(job.summary, link_bits_s, *slowdowns) | rounded(job.costs) | job.keys
        for job in jobs
    ]
    if not scenario.jobs:
        return Calibration(override(scenario, **by_job[0]), measured, by_job[0])
    step_ms = max(keys["step_ms"] for keys in by_job)
    shared = {"step_ms": step_ms, "t_n": 1.0, "c_n": network.slowdown, "c_r": network.root_slowdown}
    for name in _OF_ALL_JOBS:
        shared |= rounded({name: statistics.median(keys.get(name, 0.0) for keys in by_job)})
    if any("units_period" in keys for keys in by_job):
        shared["units_period"] = scenario.run.stream_period_s
    own = {}
    for named, job, keys in zip(scenario.jobs, jobs, by_job, strict=True):
        send_s = job.summary["reading_bytes"] * 8 / link_bits_s
        times = {"c_d": 1000 * job.summary["seconds"] / step_ms, "t_d": 1000 * send_s / step_ms}
        own[named.name] = {key: x for key, x in keys.items() if key not in shared} | rounded(times)
    # Every job now has these keys, so those of [job] would not be used.
    names = "c_d", "input", "output", "min_input", "calibrated_for", *_MEASURED
    scenario = replace(
        scenario,
        jobs=tuple(job.changed(**own[job.name]) for job in scenario.jobs),
        job=replace(scenario.job, **{name: getattr(Scenario.job, name) for name in names}),
        explicit=scenario.explicit.difference(names),
    )
    return Calibration(override(scenario, **shared), measured, shared | {"jobs": own})


def by_name(scenario: Scenario, by_job: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """As users are shown them: by the jobs' names, or bare for a job that has none."""
    return {job.name: each for job, each in zip(scenario.jobs, by_job, strict=False)} or by_job[0]


def summarize(
    costs: Mapping[str, Any], task: Mapping[str, Any], group_counts: Sequence[float] | None
) -> dict[str, Any]:
    """The one reduce that stands for all in the paper's model: the first that halves its input.

    `batch` is its readings, `seconds` its time for each, and `partial_bytes` its output's size.
    """
    batch, in_round, counts = task["batch"], task["in_round"], costs["partial_readings"]
    points = list(map(MeasuredPartial, counts, costs["partial_bytes"], costs["merge_s"]))
    for count in counts:
        groups = groups_among(group_counts or [1], count / batch)
        _, size, merge_s = grouped_partial(points, count, groups)
        halves = 2 * size <= count * costs["reading_bytes"]
        if count >= in_round or (count >= batch and halves):
            break
    return {
        "batch": count,
        "seconds": costs["reading_s"] + (costs["reduce_s"] + costs["lift_s"] + 2 * merge_s) / count,
        "reading_bytes": costs["reading_bytes"],
        "partial_bytes": round(size),
    }


def rounded(values: Mapping[str, Any]) -> dict[str, Any]:
    """To four digits, which is more than any measurement here is good for."""

    def short(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(short, value))
        return float(f"{value:.4g}") if isinstance(value, float) else value

    return {name: short(value) for name, value in values.items()}


def to_parameters(
    measured: Mapping[str, Any], link_bits_s: float, slowdown: float = 1, root_slowdown: float = 1
) -> dict[str, Any]:
    """The paper's keys. A unit is a reading, and a timestep normally the time to send one."""
    send = measured["reading_bytes"] * 8 / link_bits_s
    compute, at_root = measured["seconds"] * slowdown, measured["seconds"] * root_slowdown
    step = max(send, max(compute, at_root) / _MOST_STEPS_A_UNIT, _MIN_STEP_S)
    step = min(step, _MAX_STEP_S)
    batch = measured["batch"]
    output = max(math.ceil(measured["partial_bytes"] / measured["reading_bytes"]), 1)
    if output >= batch or 2 * output > batch + 1:
        batch, output = NEVER, 1
    times = {
        "step_ms": step * 1e3,
        "t_n": send / step,
        "c_n": compute / step,
        "c_r": at_root / step,
    }
    return rounded(times) | {"c_d": 1.0, "input": batch, "output": output, "min_input": batch}


def describe(calibration: Calibration) -> str:
    scenario, lines = calibration.scenario, list[str]()
    for job in each_job(scenario):
        summary = calibration.measured[job.name] if job.name else calibration.measured
        described = _describe_job(alone(scenario, job), summary["batch"])
        lines += [f"Job {job.name!r}:", *(f"  {x}" for x in described)] if job.name else described
    return "\n".join(lines)


def _describe_job(scenario: Scenario, batch: int) -> Iterator[str]:
    keys, slowdown = vars(scenario.job), scenario.network.slowdown
    counts, sizes = keys["partial_readings"], keys["partial_bytes"]
    at = counts.index(batch)
    growth = (
        f"{sizes[n]:,.0f} bytes for {counted(counts[n], 'reading')}"
        for n in sorted({0, at, len(counts) - 1})
    )
    times = {
        "Reducing a reading": keys["reading_s"],
        "Merging two partials": keys["reduce_s"] + 3 * keys["merge_s"][at],
        "Sending or receiving a message": keys["message_s"],
    }
    yield f"A reading is sent as {keys['reading_bytes']:,.1f} bytes."
    groups = keys["group_counts"] if scenario.readings.group else None
    yield f"A partial result {'of one group ' if groups else ''}takes {', '.join(growth)}."
    if groups:
        most = counted(2 ** (len(groups) - 1), "node")
        yield f"Groups: {groups[0]:g} on one node, and {groups[-1]:g} on {most}."
    for what, s in times.items():
        yield f"{what} takes {s * 1e6:,.3f} us here, and {s * slowdown * 1e6:,.3f} us on a node."
