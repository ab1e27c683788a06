"""Measures a job's costs for the physical model, and derives the paper's timesteps from them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from basestation.common.notices import notices_once
from basestation.common.text import counted
from basestation.display.notebook import tabular
from basestation.network.loader import load_network
from basestation.planning.costs.calibrated import reducer_mark
from basestation.planning.costs.samples import Sample, measuring_task, take_sample
from basestation.planning.inputs import build_model
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import override
from node_agent.costs import measure
from node_agent.errors import BadInput, RootwardError
from node_agent.model.work import WorkFailed
from node_agent.runtime import event_loop, usercode

# As `min_input`: more units than any round holds, so only the root's last reduce happens.
NEVER = 10**9
# Model time has a limit, so the timestep grows where computing dwarfs sending.
_MOST_STEPS_A_UNIT = 1000
_MIN_STEP_S, _MAX_STEP_S = 1e-9, 1e3


@tabular
class Calibration(NamedTuple):
    """`measured` is what `summarize` gives, and `parameters` are the keys set in `scenario`."""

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
    keys = scenario.network
    if (bits := keys.link_bits_s) is None:
        raise BadInput("calibration needs the links' rate; give it as --link-rate 250kbit/s")
    if scenario.jobs:
        from basestation.calibration.joint import calibrate_jobs

        return calibrate_jobs(scenario, bits)
    inputs, _, sensed_keys = sample = take_sample(scenario)
    costs, measured = measure_job(scenario, sample)
    parameters = to_parameters(measured, bits, keys.slowdown, keys.root_slowdown) | sensed_keys
    parameters |= rounded(costs) | {"calibrated_for": reducer_mark(inputs.reducer)}
    calibrated = override(scenario, **parameters)
    # A link's t_n scales with the key, but a node table's cells override it: the loader says so.
    build_model(calibrated, replace(load_network(calibrated), units=inputs.model.network.units))
    return Calibration(calibrated, measured, parameters)


def measure_job(scenario: Scenario, sample: Sample) -> tuple[dict[str, Any], dict[str, Any]]:
    """The costs, and what `summarize` makes of them."""
    inputs, reducer = sample.inputs, scenario.job.reducer
    task = measuring_task(scenario, inputs, sample.readings)
    try:
        costs = event_loop.run(
            measure(inputs.reducer, reducer if usercode.is_reference(reducer) else None, **task)
        )
    except WorkFailed as error:
        raise RootwardError(f"{error}; try it with `rootward check-reducer`") from error
    return costs, summarize(costs, task["batch"], task["in_round"])


def summarize(costs: Mapping[str, Any], batch: int, in_round: int) -> dict[str, Any]:
    """The one reduce that stands for all in the paper's model: the first that halves its input.

    `batch` is its readings, `seconds` its time for each, and `partial_bytes` its output's size.
    """
    points = zip(costs["partial_readings"], costs["partial_bytes"], costs["merge_s"], strict=True)
    for count, size, merge_s in points:  # noqa: B007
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
    keys, slowdown = calibration.parameters, calibration.scenario.network.slowdown
    counts, sizes = keys["partial_readings"], keys["partial_bytes"]
    at = counts.index(calibration.measured["batch"])
    growth = (
        f"{sizes[n]:,.0f} bytes for {counted(counts[n], 'reading')}"
        for n in sorted({0, at, len(counts) - 1})
    )
    times = {
        "Reducing a reading": keys["reading_s"],
        "Merging two partials": keys["reduce_s"] + 3 * keys["merge_s"][at],
        "Sending or receiving a message": keys["message_s"],
    }
    return "\n".join(
        [
            f"A reading is sent as {keys['reading_bytes']:,.1f} bytes.",
            f"A partial result takes {', '.join(growth)}.",
            *(
                f"{what} takes {s * 1e6:,.3f} us here, and {s * slowdown * 1e6:,.3f} us on a node."
                for what, s in times.items()
            ),
        ]
    )
