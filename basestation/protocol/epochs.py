"""Which slot it is when a basestation takes up a log again.

The beat is taken from the monotonic clock if that still runs, and otherwise from the agents that
have kept it. The wall clock comes last, since a Pi has none after a power cut. Slots by the wall
clock or of another period may disagree with those of an agent that is cut off, so they begin a new
epoch, after every slot that is known to have been used. That agent renumbers its readings when it
hears of the epoch.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from node_agent.model.slots import KnownSlots


class Epoch(NamedTuple):
    """Slot `first` begins at `wall`, in seconds of Unix time."""

    first: int
    period: float
    wall: float


def take_up(
    before: Epoch,
    elapsed_s: float | None,
    standings: Sequence[KnownSlots],
    last_slot: int,
    period: float,
    wall: float,
) -> tuple[int, float]:
    """The first slot of the epoch to go on in, and the seconds since that slot began.

    `elapsed_s` is the age of the epoch `before` by the monotonic clock, if that is known.
    """
    used = max([last_slot, *(each.highest for each in standings)])
    first = max(used, before.first) + 1
    if not before.period:
        return first, 0.0
    # An agent's clock lags by the delay of its messages, so the one that is ahead is the best.
    beats = [each.position for each in standings if each.epoch == before.first]
    if elapsed_s is None and beats and max(beats) >= last_slot:
        elapsed_s = (max(beats) - before.first) * before.period
    if elapsed_s is not None and period == before.period:
        return before.first, elapsed_s
    elapsed_s = wall - before.wall if elapsed_s is None else elapsed_s
    position = before.first + elapsed_s / before.period
    if period != before.period:
        return max(first, math.floor(position) + 1), 0.0
    return first, (position - first) * period if position >= first - 1 else 0.0
