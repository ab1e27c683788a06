"""Slots: the periods of a log, numbered from 1, whether or not a round ran in them.

A log has a time of its own, *log time*, which runs on through restarts and which no wall clock
can move. Slots follow from it by the log's `Timetable`.
"""

import math
from typing import NamedTuple

from node_agent.model.spans import Span

# Two hosts' clocks may run at rates that differ by this much.
DRIFT = 2e-4


class Epoch(NamedTuple):
    """Slots that keep one period. Slot `first` begins at `start`, in log time.

    A basestation that has lost log time guesses it, and so begins a new `era`. What a host knew of
    log time in one era says nothing of the next. With a period of 0, slots have no instants.
    """

    first: int
    period: float
    start: float
    era: int = 0


class Timetable(NamedTuple):
    """The latest epochs of the log `series`. Log time is 0 at `origin`, on the holder's clock."""

    series: int
    epochs: list[Epoch]
    origin: float = 0.0

    @property
    def period(self) -> float:
        return self.epochs[-1].period

    @property
    def era(self) -> int:
        return self.epochs[-1].era

    def epoch(self, slot: int) -> Epoch:
        begun = (epoch for epoch in reversed(self.epochs) if epoch.first <= slot)
        return next(begun, self.epochs[0])

    def instant(self, slot: int) -> float:
        epoch = self.epoch(slot)
        return self.origin + epoch.start + (slot - epoch.first) * epoch.period

    def slot(self, now: float) -> int:
        """The last slot to have begun. An epoch without a period counts as its first slot."""
        index = len(self.epochs) - 1
        while index and now < self.origin + self.epochs[index].start:
            index -= 1
        epoch = self.epochs[index]
        if not epoch.period:
            return epoch.first
        slot = epoch.first + math.floor((now - self.origin - epoch.start) / epoch.period)
        # The division may round the other way than `instant` does.
        if now >= self.instant(slot + 1):
            slot += 1
        elif now < self.instant(slot):
            slot -= 1
        if index + 1 < len(self.epochs):
            slot = min(slot, self.epochs[index + 1].first - 1)
        return slot


class Standing(NamedTuple):
    """What an agent with a live sensor can tell a basestation of the time, and of its spool.

    `wall` is its wall clock. `trouble` says why it cannot keep readings, if so. The rest is of the
    log that it last followed, of which `timetable` has the last few epochs. `highest` is the last
    slot in which it read, and it last read `age_s` ago. If its host has run since it last heard a
    basestation, `unheard_s` ago, it knows the `log_time`. If not, it has been reading for that
    long.
    """

    wall: float
    trouble: str = ""
    timetable: Timetable | None = None
    highest: int = 0
    age_s: float = 0.0
    log_time: float | None = None
    unheard_s: float = 0.0


class Holdings(NamedTuple):
    """The slots that a spool holds, and the spans in which it has `dropped` any others, and why.

    A slot before `until` that is in neither was never read, and never will be. The spool knows
    nothing of this log's slots before `began`. `lost` counts by reason the periods, since then,
    that were lost with no known slot.
    """

    held: list[Span]
    dropped: list[tuple[int, int, str]]
    until: int
    began: int
    lost: dict[str, int]


def lead_s(nodes: int) -> float:
    """How long before its instant a round is announced, since that takes time to reach everyone."""
    return 0.01 + nodes * 4e-4
