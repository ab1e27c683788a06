"""Slots: the periods of a log, numbered from 1, whether or not a round ran in them."""

import math
from typing import NamedTuple

from node_agent.model.spans import Span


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
    """What a spool has of the slots that it was asked about.

    `held` has at most 100 spans. `dropped` has the first and last slot and the reason of each loss.
    A slot before `until` that is in neither was never read, and never will be. So `until` is
    lowered if there are more spans, or if finding them takes long.

    `began` is the first slot of this log that this spool knew of, which shows when a spool has been
    replaced. `lost` counts by reason the periods, since the log began, that were lost with no known
    slot.
    """

    held: list[Span]
    dropped: list[tuple[int, int, str]]
    until: int
    began: int
    lost: dict[str, int]


def lead_s(nodes: int) -> float:
    """How long before its instant a round is announced, since that takes time to reach everyone."""
    return 0.01 + nodes * 4e-4
