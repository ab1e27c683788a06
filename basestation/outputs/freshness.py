"""Until when a live round's result may be shown as the present.

That is for three periods from the start of its slot. No wall clock is asked, since it may be wrong
or be set: a record's age follows from its latency, and from its slot and the one before.

Where most rounds overrun, or with `period = 0`, the median spacing of the last five rounds stands
for the period. The limit is at least 1 s.
"""

import math
from collections import deque
from statistics import median_low
from typing import NamedTuple

from basestation.runlog.logfile import Record
from node_agent.runtime import host

_PERIODS = 3
_SHORTEST_LIFETIME_S = 1.0
_ROUNDS_REMEMBERED = 5


class Expiry(NamedTuple):
    """A result is stale from the instant `at` of `host.uptime`. A new one lasts `lifetime_s`."""

    at: float
    lifetime_s: float

    @property
    def left_s(self) -> float:
        return self.at - host.uptime()


EXPIRED = Expiry(-math.inf, _SHORTEST_LIFETIME_S)


class Freshness:
    """Where most rounds overrun, or there is no period, their usual spacing stands for it.

    One round that hangs does not change what is usual, so its result is stale when it comes.
    """

    def __init__(self, period: float) -> None:
        self._period = period
        self._spacings = deque([period] if period else [], maxlen=_ROUNDS_REMEMBERED)
        # The slot of the last round with a result, and when that round began.
        self._before: tuple[int, float] | None = None

    def expiry(self, record: Record, logged_at: float) -> Expiry:
        """Of a round that has just ended. Rounds come in their order."""
        if record["status"] == "failed":
            # That it has failed is news, however long it took.
            return self._from(logged_at)
        slot, latency_s = record["slot"], record["latency_s"]
        began = slot_began = logged_at - latency_s
        spacing = latency_s
        if self._before and self._period:
            spacing = (slot - self._before[0]) * self._period
            slot_began = min(began, self._before[1] + spacing)
        elif self._before:
            spacing = began - self._before[1]
        self._spacings.append(spacing)
        self._before = slot, began
        return self._from(slot_began)

    def _from(self, instant: float) -> Expiry:
        spacing = max(self._period, median_low(self._spacings or [0.0]))
        lifetime_s = max(_PERIODS * spacing, _SHORTEST_LIFETIME_S)
        return Expiry(instant + lifetime_s, lifetime_s)
