"""Measures each of several jobs, for the physical model and in timesteps of one length."""

import statistics
from dataclasses import replace
from typing import Any

from basestation.calibration.calibrate import Calibration, measure_job, rounded, to_parameters
from basestation.planning.costs.calibrated import reducer_mark
from basestation.planning.costs.samples import sample_of
from basestation.planning.inputs import load_inputs
from basestation.scenario.job_list import alone
from basestation.scenario.keys import MEASURED_KEYS, Scenario
from basestation.scenario.loading import override
from node_agent.errors import RootwardError


def calibrate_jobs(scenario: Scenario, link_bits_s: float) -> Calibration:
    """`c_n` and `c_r` become the slowdowns and `t_n` 1, and a job's `c_d` and `t_d` its times."""
    keys = scenario.network
    load_inputs(scenario)
    measured, own = dict[str, Any](), dict[str, dict[str, Any]]()
    for job in scenario.jobs:
        sample = sample_of(scenario, job)
        try:
            costs, measured[job.name] = measure_job(alone(scenario, job), sample)
        except RootwardError as error:
            raise type(error)(f"job {job.name!r}: {error}") from error
        steps = to_parameters(measured[job.name], link_bits_s, keys.slowdown, keys.root_slowdown)
        mark = reducer_mark(sample.inputs.reducer)
        own[job.name] = steps | rounded(costs) | sample.keys | {"calibrated_for": mark}
    step_ms = max(each["step_ms"] for each in own.values())
    shared = {"step_ms": step_ms, "t_n": 1.0, "c_n": keys.slowdown, "c_r": keys.root_slowdown}
    # A message costs an agent the same for any job.
    for name in ("message_s", "wake_s"):
        shared |= rounded({name: statistics.median(each[name] for each in own.values())})
    for name, each in measured.items():
        seconds = {"c_d": each["seconds"], "t_d": each["reading_bytes"] * 8 / link_bits_s}
        times = rounded({key: 1000 * s / step_ms for key, s in seconds.items()})
        own[name] = {key: x for key, x in own[name].items() if key not in shared} | times
    # Every job now has these keys, so those of [job] would not be used.
    names = "c_d", "input", "output", "min_input", "calibrated_for", *MEASURED_KEYS
    unused = {name: getattr(Scenario.job, name) for name in names}
    jobs = tuple(job.changed(**own[job.name]) for job in scenario.jobs)
    job_keys, explicit = replace(scenario.job, **unused), scenario.explicit - unused.keys()
    calibrated = override(replace(scenario, jobs=jobs, job=job_keys, explicit=explicit), **shared)
    load_inputs(calibrated)
    return Calibration(calibrated, measured, shared | {"jobs": own})


def describe_jobs(calibration: Calibration) -> str:
    slowdown = calibration.scenario.network.slowdown
    return "\n".join(
        f"Job {name!r}: a reading is sent as {each['reading_bytes']:,.1f} bytes, and takes "
        f"{each['seconds'] * slowdown * 1e6:,.3f} us to reduce on a node. A partial of "
        f"{each['batch']:,} readings has {each['partial_bytes']:,} bytes."
        for name, each in calibration.measured.items()
    )
