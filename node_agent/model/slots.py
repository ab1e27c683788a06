"""Slots: the periods of a log, numbered from 1, whether or not a round ran in them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

# The first and the last of some consecutive slots.
Span = tuple[int, int]


class Timetable(NamedTuple):
    """When the slots of the log `series` begin, on the monotonic clock of whoever holds this.

    An epoch is a stretch of slots that keep one beat. Another begins when the period changes, or
    when the basestation has lost the beat. `epochs` are the first slots of the latest ones, and the
    last of those begins `at` that instant. With a period of 0, slots have no instants.
    """

    series: int
    epochs: list[int]
    period: float
    at: float

    @property
    def epoch(self) -> int:
        return self.epochs[-1]

    def instant(self, slot: int) -> float:
        return self.at + (slot - self.epoch) * self.period

    def position(self, now: float) -> float:
        return self.epoch + (now - self.at) / self.period

    def slot(self, now: float) -> int:
        return math.floor(self.position(now))


class KnownSlots(NamedTuple):
    """What an agent knows of a log's slots, for a basestation that has restarted.

    `highest` is the last slot in its spool, which was written `age_s` ago. If it has kept the beat
    of an `epoch`, it is now at `position`, in slots.
    """

    series: int
    highest: int
    age_s: float
    epoch: int | None
    position: float


class Holdings(NamedTuple):
    """The slots that a spool holds, and those that it had to drop.

    A slot before `until` that is in neither was never read, and never will be. `unplaced` counts
    the periods, since the log began, whose readings could not be given a slot. `interrupted`
    counts the times since then that an agent died with a stream's samples in memory.
    """

    held: list[Span]
    dropped: list[Span]
    until: int
    unplaced: int
    interrupted: int


def merged(spans: Iterable[Span]) -> list[Span]:
    """The same slots, in order, in as few spans as possible."""
    result: list[Span] = []
    for first, last in sorted(spans):
        if result and first <= result[-1][1] + 1:
            result[-1] = result[-1][0], max(last, result[-1][1])
        elif first <= last:
            result.append((first, last))
    return result


def common(these: list[Span], those: list[Span]) -> list[Span]:
    return merged((max(a, c), min(b, d)) for a, b in these for c, d in those if a <= d and c <= b)


def without(these: list[Span], those: list[Span]) -> list[Span]:
    for start, end in those:
        parts = (((a, min(b, start - 1)), (max(a, end + 1), b)) for a, b in these)
        these = [(a, b) for pair in parts for a, b in pair if a <= b]
    return these


def lead_s(nodes: int) -> float:
    """How long before its instant a round is announced, since that takes time to reach everyone."""
    return 0.01 + nodes * 4e-4
