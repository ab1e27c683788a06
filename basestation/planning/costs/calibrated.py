"""Whether a scenario's measured costs can be trusted for what it is about to predict."""

import json
import logging
import zlib

from basestation.common.text import shown
from basestation.planning.inputs import Inputs
from basestation.planning.model import Model
from basestation.scenario.keys import EnergyKeys, NetworkKeys, Scenario
from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec
from node_agent.reducers.catalog import options_of

log = logging.getLogger("rootward")

_PHYSICAL = ("link_rate", "link_delay", "medium", "slowdown", "root_slowdown")
# These change a result, but neither a partial's size nor the time to make one.
_FREE_OPTIONS = ("quantiles", "sample_rate", "low", "high", "requires")
_STILL_GROWING, _FAR_BEYOND = 1.1, 4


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
    job, keys, network = scenario.job, scenario.network, inputs.model.network
    if job.calibrated_for not in (None, reducer_mark(inputs.reducer)):
        was, now = (job.calibrated_for or "").partition("/")[0], inputs.reducer.name
        other = f"{shown(was)}, not" if was != now else "other options or code of"
        raise BadInput(
            f"[job] the costs were measured for {other} {shown(now)}; "
            "run `rootward calibrate` again"
        )
    given = [name for name in _PHYSICAL if getattr(keys, name) != getattr(NetworkKeys, name)]
    given += [f"the {name} column" for name in ("rate", "delay") if getattr(network, name)]
    if inputs.model.hardware:
        note_extrapolation(inputs.model)
        return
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
    if not measuring and given[0] in _PHYSICAL:
        raise BadInput(f"{problem}; run `rootward calibrate`, and use the scenario that it writes")
    log.warning(f"{problem}, so this one does not follow it; `rootward calibrate` measures them")


def note_extrapolation(model: Model) -> None:
    """Partials that had stopped growing are safe to predict for any round."""
    assert model.hardware is not None
    measured, sizes = model.hardware.partial_readings[-1], model.hardware.partial_bytes
    growing = len(sizes) == 1 or sizes[-1] > _STILL_GROWING * sizes[-2]
    if growing and (readings := sum(model.network.units)) > _FAR_BEYOND * measured:
        log.warning(
            f"[job] partials were still growing at {measured:,} readings, where measuring ended; "
            f"their sizes in a round of {readings:,} are extrapolated"
        )
