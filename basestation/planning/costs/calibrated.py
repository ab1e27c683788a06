"""Whether a scenario's measured costs can be trusted for what it is about to predict."""

import json
import logging
import math
import zlib

from basestation.common.text import shown
from basestation.planning.inputs import Inputs
from basestation.planning.model import Model
from basestation.planning.physical.brokers import assumed_brokers
from basestation.scenario.keys import HARDWARE_KEYS, EnergyKeys, NetworkKeys, Scenario
from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec
from node_agent.reducers.catalog import options_of

log = logging.getLogger("rootward")

# These change a result, but neither a partial's size nor the time to make one.
_FREE_OPTIONS = ("quantiles", "sample_rate", "low", "high", "requires")
_STILL_GROWING, _FAR_BEYOND = 1.1, 4
_CALIBRATE = "run `rootward calibrate`, and use the scenario that it writes"


def reducer_mark(spec: ReducerSpec) -> str:
    """The value of `calibrated_for`: equal for reducers that cost the same."""
    options = {name: each for name, each in options_of(spec).items() if name not in _FREE_OPTIONS}
    text = json.dumps([spec.digest, options], sort_keys=True)
    return f"{spec.name}/{zlib.crc32(text.encode()):08x}"


def check_calibrated(
    scenario: Scenario, inputs: Inputs, *, measuring: bool = False, needed_by: str | None = None
) -> None:
    """A run that is `measuring` is of use without a prediction, so it may be uncalibrated.

    What the physical model is `needed_by` cannot do with the paper's.
    """
    job = scenario.job
    if job.calibrated_for not in (None, reducer_mark(inputs.reducer)):
        was, now = (job.calibrated_for or "").partition("/")[0], inputs.reducer.name
        other = f"{shown(was)}, not" if was != now else "other options or code of"
        raise BadInput(
            f"[job] the costs were measured for {other} {shown(now)}; "
            "run `rootward calibrate` again"
        )
    given = _physical_keys(scenario, inputs.model)
    if inputs.model.hardware:
        if not measuring:
            log.info(assumed_brokers(scenario, inputs.model.network))
        note_extrapolation(inputs.model)
        return
    if needed_by and given and job.reading_s is None:
        raise BadInput(f"{needed_by} needs the reducer's measured costs; {_CALIBRATE}")
    if needed_by:
        raise BadInput(
            f"{needed_by} needs a scenario in seconds and bytes, with real timing; "
            "`rootward calibrate --link-rate RATE` writes one"
        )
    if scenario.energy != EnergyKeys() and not measuring:
        log.warning("[energy] is not used; it needs a calibrated scenario, with real timing")
    if not given:
        return
    if job.reading_s is not None:
        log.warning(
            f"[run] {scenario.run.timing} timing follows the paper's model, in the timesteps that "
            f"`calibrate` wrote; it leaves out headers, and any later change to {given[0]}. "
            "For the calibrated model on real links, use `emulate --links shaped`"
        )
        return
    problem = f"[network] a prediction from {given[0]} needs the reducer's costs"
    # The columns may be another program's, in a table that has always been planned in timesteps.
    # A deadline shows that the question is about real time.
    if not measuring and (given[0] in HARDWARE_KEYS or scenario.schedule.deadline):
        raise BadInput(f"{problem}; {_CALIBRATE}")
    log.warning(f"{problem}, so this one does not follow it; `rootward calibrate` measures them")


def predicts_seconds(scenario: Scenario, model: Model) -> bool:
    """Whether the model describes a run of agents. Timesteps say nothing of real links."""
    if model.hardware or scenario.run.timing != "real":
        return True
    return scenario.run.links != "shaped" and not _physical_keys(scenario, model)


def _physical_keys(scenario: Scenario, model: Model) -> list[str]:
    keys, network = scenario.network, model.network
    given = [name for name in HARDWARE_KEYS if getattr(keys, name) != getattr(NetworkKeys, name)]
    return given + [f"the {name} column" for name in ("rate", "delay") if getattr(network, name)]


def supported_readings(model: Model) -> float:
    """The largest round that the measured sizes stand for. Any, if partials had stopped growing."""
    assert model.hardware is not None
    measured, sizes = model.hardware.partial_readings[-1], model.hardware.partial_bytes
    growing = len(sizes) == 1 or sizes[-1] > _STILL_GROWING * sizes[-2]
    return _FAR_BEYOND * measured if growing else math.inf


def note_extrapolation(model: Model) -> None:
    assert model.hardware is not None
    if (readings := sum(model.network.units)) > supported_readings(model):
        log.warning(
            f"[job] partials were still growing at {model.hardware.partial_readings[-1]:,} "
            f"readings, where measuring ended; their sizes in a round of {readings:,} are "
            "extrapolated"
        )
