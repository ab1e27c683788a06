"""What the physical model lets one link carry, and from that the rate of a link that was measured.

A scenario gives a link's rate with all overhead, so a measured goodput must not be written there.
"""

import functools
import statistics

from basestation.network.loader import load_network
from basestation.planning.baselines import everywhere
from basestation.planning.inputs import build_model
from basestation.planning.physical.standards import LOW_POWER, SEPARATE, WIFI
from basestation.scenario.loading import load_scenario
from node_agent.model import rule

RADIO_RATES = {
    WIFI: [mbit * 1e6 for mbit in (1, 2, 5.5, 6, 9, 11, 12, 18, 24, 36, 48, 54)],
    LOW_POWER: [250e3],
}
# The difference of two transfers leaves out what any transfer takes.
_SHORT_BYTES, _LONG_BYTES, _DRAWS = 30_000, 130_000, 100
# A radio is taken to have a rate that would carry this much less than was measured.
_CLOSE = 1.05
_FREE_JOB = {
    "reading_s": 0,
    "merge_s": 0,
    "message_s": 0,
    "partial_readings": 1,
    "partial_bytes": 1,
}


@functools.cache
def transfer_s(medium: str, bits_s: float, size: int, slowness: float = 1.0) -> float:
    """From a Start to the arrival of so many bytes, on a link without delay, loss or rivals.

    `slowness` is the link's t_n, relative to the key.
    """
    keys = {"nodes": 2, "units": 1, "medium": medium, "link_rate": f"{bits_s:f}bit/s"}
    scenario = load_scenario(None, reading_bytes=size, **keys, **_FREE_JOB)
    model = build_model(scenario, load_network(scenario)).slowed({(1, rule.SEND): slowness})
    plan = everywhere(model, rule.RELAY)
    steps, _ = model.scorer().predict(plan, range(1, _DRAWS + 1))
    return statistics.fmean(steps) * model.scale


def goodput(medium: str, bits_s: float, slowness: float = 1.0) -> float:
    """The payload's bits a second."""
    short_s, long_s = (transfer_s(medium, bits_s, n, slowness) for n in (_SHORT_BYTES, _LONG_BYTES))
    return 8 * (_LONG_BYTES - _SHORT_BYTES) / (long_s - short_s)


def slowness_for(medium: str, bits_s: float, carried: float) -> float:
    """The relative t_n at which a link of that rate has that goodput.

    A byte's time is taken to lie on a line, since t_n does not stretch all of a radio's waits.
    """
    guess = goodput(medium, bits_s) / carried
    if medium == SEPARATE or guess < _CLOSE**2:
        return guess
    at_one, at_guess = 1 / goodput(medium, bits_s), 1 / goodput(medium, bits_s, guess)
    return 1 + (guess - 1) * (1 / carried - at_one) / (at_guess - at_one)


def rate_for(medium: str, carried: float) -> float:
    """The rate of a link with that goodput. A radio gets the lowest of its own that would do."""
    if medium == SEPARATE:
        return round(carried * carried / goodput(medium, carried))
    rates = RADIO_RATES[medium]
    enough = (rate for rate in rates if rate > carried and _CLOSE * goodput(medium, rate) > carried)
    return next(enough, rates[-1])
