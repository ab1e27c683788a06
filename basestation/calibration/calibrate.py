"""From seconds and bytes to the model's timesteps and units."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from basestation.calibration.samples import sizes_to_measure, take_sample
from basestation.common.notices import notices_once
from basestation.network.loader import load_network
from basestation.planning.model import build_model
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import override
from node_agent.errors import BadInput, RootwardError
from node_agent.reducers.measuring import measure
from node_agent.runtime import usercode

log = logging.getLogger("rootward")

# As `min_input`: more units than any round holds, so only the root's last reduce happens.
NEVER = 10**9
# Model time has a limit, so the timestep grows where computing dwarfs sending.
_MOST_STEPS_A_UNIT = 1000
# Roughly what our envelope, MQTT and TCP/IP add to each packet.
_HEADER_BYTES = 150
_MIN_STEP_S, _MAX_STEP_S = 1e-9, 1e3


class Calibration(NamedTuple):
    """`measured` is what `measure` returned, and `parameters` the keys set in `scenario`."""

    scenario: Scenario
    measured: dict[str, Any]
    parameters: dict[str, Any]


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
    inputs, readings, sensed_keys = take_sample(scenario)
    batch, packet = sizes_to_measure(inputs.model)
    try:
        measured = measure(inputs.reducer, readings, scenario.job.reducer, batch)
    except RootwardError:
        raise
    except usercode.FAILURES as error:
        raise RootwardError(
            f"the reducer raised {usercode.describe(error)}; try it with `rootward check-reducer`"
        ) from error
    if packet * measured["reading_bytes"] < _HEADER_BYTES:
        log.warning(
            "a typical packet holds less than its headers, which the model does not count: "
            "expect real latency to be higher, or make rounds longer with [readings] window"
        )
    parameters = to_parameters(measured, bits, keys.slowdown, keys.root_slowdown) | sensed_keys
    calibrated = override(scenario, **parameters)
    # A link's t_n scales with the key, but a node table's cells override it: the loader says so.
    build_model(calibrated, replace(load_network(calibrated), units=inputs.model.network.units))
    return Calibration(calibrated, measured, parameters)


def to_parameters(
    measured: Mapping[str, Any], link_bits_s: float, slowdown: float = 1, root_slowdown: float = 1
) -> dict[str, Any]:
    """Keys for `override`. A unit is a reading, and a timestep normally the time to send one."""
    for name, factor in (("slowdown", slowdown), ("root slowdown", root_slowdown)):
        if not 0 < factor <= 1e6:
            raise BadInput(
                f"the {name} cannot be {factor:g}; give a factor above 0, up to a million"
            )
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
    rounded = {name: float(f"{value:.4g}") for name, value in times.items()}
    return rounded | {"c_d": 1.0, "input": batch, "output": output, "min_input": batch}


def describe(calibration: Calibration) -> str:
    measured, keys = calibration.measured, calibration.parameters
    send, compute = (keys[name] * keys["step_ms"] * 1e3 for name in ("t_n", "c_n"))
    lines = [
        f"A reading is {measured['reading_bytes']:,.0f} bytes, and the partial of "
        f"{measured['batch']:,} readings is {measured['partial_bytes']:,}.",
        f"Reducing a reading takes {measured['seconds'] * 1e6:,.3f} us here and {compute:,.3f} us "
        f"on a node; sending it takes {send:,.3f} us.",
        ", ".join(f"{name} = {value:.10g}" for name, value in keys.items()),
    ]
    if keys["min_input"] == NEVER:
        lines.append("Reducing does not even halve these readings, so reduce at the root only.")
    return "\n".join(lines)
