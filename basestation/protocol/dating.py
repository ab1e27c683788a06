"""Gives slots their dates, from wall clocks that may be wrong. A date never goes back.

A wall clock is known here by its *offset*: what it reads when log time is 0. The offset of a right
clock never changes. A clock that is wrong is nearly always behind, since a host with no battery
wakes in the past. So the log takes the latest time that the basestation's clock, most agents'
clocks or a witness of an earlier era can show.

It follows no clock against most agents, unless its own dates are a guess. It follows one backwards
only if that was set while it ran, or a witness bears it out. Dates then stand all but still until
the clock has caught up with them.

Most agents' clocks means at least two that agree. After a guess, the log follows a first jump
forward even against them. While dates stand all but still, they advance by 2 ms a slot.
"""

import bisect
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from node_agent.model.slots import Timetable

# Offsets that differ by less are of clocks that agree, or of one that was not set.
AGREE_S = 0.5
# The step from date to date while they wait for the clock. Records give milliseconds.
_TICK_S = 0.002
_MARKS_KEPT = 200
_OWN, _AGENTS = "the basestation's wall clock", "most agents' wall clocks"
_WITNESS = "a node that kept the time through the basestation's reboot"


class Mark(NamedTuple):
    """The slots from `first` on are dated by this offset, but after the date `floor`."""

    first: int
    offset: float
    floor: float


class Checked(NamedTuple):
    """Hints: `news` for the next record, and `distrust` for each until the next check."""

    news: list[str]
    distrust: list[str]


@dataclass
class Calendar:
    """`own` is the last offset of the basestation's clock, if its host has not rebooted since.

    The dates are `unproven` from a guess of log time until a clock has corrected them.
    """

    marks: list[Mark]
    own: float | None = None
    unproven: bool = False

    def date(self, timetable: Timetable, slot: int) -> float:
        mark = self._mark(slot)
        by_clock = timetable.instant(slot) - timetable.origin + mark.offset
        return max(by_clock, mark.floor + _TICK_S * (slot - mark.first + 1))

    def offset(self, slot: int) -> float:
        return self._mark(slot).offset

    def mark(self, timetable: Timetable, first: int, offset: float) -> None:
        """No slot from `first` on has been logged."""
        earlier = [mark for mark in self.marks if mark.first < first]
        floor = self.date(timetable, first - 1) if earlier else 0.0
        self.marks = [*earlier, Mark(first, offset, floor)][-_MARKS_KEPT:]

    def check(
        self,
        timetable: Timetable,
        first: int,
        own: float,
        agents: Sequence[float],
        witness: float | None,
    ) -> Checked:
        """Date the slots from `first` on by these offsets."""
        first, current = max(first, self.marks[-1].first), self.marks[-1].offset
        was_set = self.own is not None and abs(own - self.own) > AGREE_S
        if was_set or self.own is None:
            self.own = own
        offsets = {_OWN: own}
        if len(agents) > 1 and _most(agents, statistics.median_low(agents), least=2):
            offsets[_AGENTS] = statistics.median_low(agents)
        if witness is not None:
            offsets[_WITNESS] = witness
        source = max(offsets, key=offsets.__getitem__)
        if offsets[source] <= own + AGREE_S:
            source = _OWN
        step_s = offsets[source] - current
        # Hosts that lost power together wake equally far in the past, and so prove nothing.
        is_borne_out = was_set or witness is not None
        is_disputed = _most(agents, current) and not self.unproven
        if was_set or witness is not None:
            self.unproven = False
        checked = Checked([], [])
        if not is_disputed and (step_s > AGREE_S or (step_s < -AGREE_S and is_borne_out)):
            self.mark(timetable, first, offsets[source])
            self.unproven = False
            if len(self.marks) > 1:
                wrong = "early" if step_s > 0 else "late"
                checked.news.append(
                    f"by {source}, the slots before {first} are dated {abs(step_s):,.1f} s too "
                    f"{wrong}; slot_at follows that clock from here on"
                )
        behind_s = self.marks[-1].offset - own
        if abs(behind_s) > AGREE_S:
            side = "behind" if behind_s > 0 else "ahead of"
            checked.distrust.append(
                f"{_OWN} is {abs(behind_s):,.1f} s {side} what the agents or the log show, and "
                "is not used for slot_at; set it, or start a new log if it is right"
            )
        return checked

    def held_hints(self, timetable: Timetable, slot: int) -> list[str]:
        by_clock = timetable.instant(slot) - timetable.origin + self.offset(slot)
        ahead_s = self.date(timetable, slot) - by_clock
        if ahead_s <= AGREE_S:
            return []
        return [f"slot_at never goes back, and so is {ahead_s:,.1f} s ahead of the wall clock"]

    def _mark(self, slot: int) -> Mark:
        index = bisect.bisect_right(self.marks, slot, key=lambda mark: mark.first)
        return self.marks[max(0, index - 1)]


def _most(offsets: Sequence[float], offset: float, least: int = 1) -> bool:
    """Whether over half of these clocks, and at least so many, agree with that one."""
    agreeing = sum(abs(each - offset) <= 2 * AGREE_S for each in offsets)
    return agreeing >= least and 2 * agreeing > len(offsets)
