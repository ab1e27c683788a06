"""Tells the basestation which slots a spool holds, and accounts for what it has lost.

An entry is *settled* once it has been handed out, or has been looked at here. Each that turns out
to have no slot is counted as lost at that moment, and so exactly once. A node that is cut off goes
on handing entries to booked rounds. If its timetable had ended by then, they are unsettled again.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from node_agent.model.slots import Holdings
from node_agent.model.spans import Span, common, merged
from node_agent.spool.entries import Entry
from node_agent.spool.losses import KILLED, OTHER_LOG, POWER_CUT, SURPLUS, UNPLACED
from node_agent.spool.notes import Followed
from node_agent.spool.replay import EPSILON_S, before_slot, log_end, unplaced_s
from node_agent.spool.spool import Spool

_SPANS = 100
# A survey ends early after reading this much, so that it holds up no live round on a slow host.
_BYTES, _ENTRY_BYTES = 2 * 2**20, 1000


class Survey(NamedTuple):
    """`holdings.lost` has only what is new. `reported` is to be added to that of the log."""

    holdings: Holdings
    settled: int
    reported: list[int]


def survey(spool: Spool, log: Followed, first: int, until: int, settled: int) -> Survey:
    """Of the slots from `first` to before `until`, to which no entry will be added."""
    walk = _Walk(spool, log, first, until, settled)
    with spool.lock:
        early = min(settled, before_slot(spool, log, first))
        for entry in spool.after(early):
            if not walk.takes(entry, entry.number <= early):
                break
        else:
            walk.note_gap(None, None)
    return walk.result()


def before_time(spool: Spool, log: Followed, log_time: float) -> int:
    """The number before that of the first entry which ends after that time."""
    with spool.lock:
        for entry in spool.after(before_slot(spool, log, log.clock.timetable.slot(log_time))):
            ended = log_end(log.clock, entry)
            if ended is not None and ended > log_time + EPSILON_S:
                return entry.number - 1
    return spool.notes.number


class _Walk:
    def __init__(self, spool: Spool, log: Followed, first: int, until: int, settled: int) -> None:
        self._spool, self._log, self._timetable = spool, log, log.clock.timetable
        self._first, self._until, self._settled = first, until, settled
        self._held: list[Span] = []
        self._dropped = [(0, log.clock.forgotten, UNPLACED)]
        self._lost: dict[str, float] = defaultdict(float)
        self._reported: list[int] = []
        # The entry before, and whether it has a slot.
        self._before: Entry | None = None
        self._is_placed = False
        # The last slot that the entries so far are known to reach, and the last that had a call.
        self._reached = self._called = 0
        self._bytes = 0

    def takes(self, entry: Entry, is_early: bool) -> bool:
        """False if the survey ends before this entry."""
        spans = list(self._spans(entry))
        begins = spans[0][0] if spans else None
        if not is_early:
            self.note_gap(entry, begins)
        if entry.number > self._settled or (begins is not None and begins > self._first):
            self._bytes += _ENTRY_BYTES + len(entry.body)
            is_full = max(len(self._held), len(self._dropped)) >= _SPANS
            if is_full or self._bytes > _BYTES + len(entry.body):
                self._until = min(self._until, max(self._first, begins or self._reached))
                return False
        if begins is not None and begins >= self._until:
            return False
        if entry.number > self._settled:
            self._settle(entry, spans)
        self._hold(entry, spans)
        self._before, self._is_placed = entry, bool(spans)
        return True

    def note_gap(self, after: Entry | None, slot: int | None) -> None:
        """Of any entries that are missing at the end, or before one that begins in that slot."""
        before, number = self._before, after.number if after else self._spool.notes.number
        missing = max(self._log.first, before.number + 1 if before else 0)
        if missing >= number:
            return
        reason = self._spool.reason(missing, number - 1)
        last = self._until if slot is None else slot
        # A kill costs only the last samples. The agent did not run in the slots after those.
        if reason != KILLED:
            self._dropped.append((self._reached, last, reason))
        name = missing if before else number
        matters = number - 1 > self._settled or last >= self._first
        unsettled = number - max(missing, self._settled + 1)
        self._settled = max(self._settled, number - 1)
        if reason == KILLED and unsettled > 0:
            # Each kill has left out a number, so a gap grows while no entry follows.
            self._lost[reason] += unsettled
            self._reported.append(name)
            return
        if not matters or name in self._log.reported:
            return
        cuts_a_slot = (before and self._is_within(before, before.until)) or (
            after and self._is_within(after, after.since)
        )
        if cuts_a_slot or reason == KILLED:
            # That slot is held in part, so the span does not report it.
            self._lost[reason] += 1
            self._reported.append(name)
        elif before and not self._is_placed and reason != POWER_CUT:
            self._lost[reason] += number - missing
            self._reported.append(name)
        elif unsettled > 0 and self._may_lack_slots(last, reason):
            self._lost[reason] += 1
            self._reported.append(name)

    def _may_lack_slots(self, last: int, reason: str) -> bool:
        """Whether log time was guessed within a gap that ends in that slot, and had readings.

        A guess leaves slots only for the readings that are known of, so the span may be empty.
        """
        if reason == POWER_CUT and not (self._before and self._before.is_stream):
            return False
        began = self._timetable.epoch(max(self._reached, self._log.began))
        return began.era != self._timetable.epoch(last).era

    def _is_within(self, entry: Entry, uptime: float) -> bool:
        """Whether the entry is a stream's, and no slot is known to begin at that time of it."""
        log_time = self._log.clock.log_time(entry.boot, uptime)
        if not entry.is_stream or log_time is None:
            return entry.is_stream
        slot = self._timetable.slot
        return slot(log_time - 2 * EPSILON_S) == slot(log_time + 2 * EPSILON_S)

    def result(self) -> Survey:
        first, last = self._first, self._until - 1
        held = common(self._held, [(first, last)])
        dropped = [(max(a, first), min(b, last), reason) for a, b, reason in self._dropped]
        dropped = [span for span in dropped if span[0] <= span[1]]
        lost = {reason: math.ceil(count - EPSILON_S) for reason, count in self._lost.items()}
        holdings = Holdings(held, dropped, self._until, self._log.began, lost)
        return Survey(holdings, self._settled, self._reported)

    def _spans(self, entry: Entry) -> Iterator[Span]:
        """The slots that the entry's time falls in."""
        if entry.series != self._timetable.series:
            return
        slot = self._timetable.slot
        for since, until, stretch in self._log.clock.pieces(entry.boot, entry.since, entry.until):
            start, end = stretch.at(since), stretch.at(until)
            if not entry.is_stream:
                yield slot(start), slot(start)
            elif end - start > 2 * EPSILON_S:
                yield slot(start + EPSILON_S) + 1, slot(end - EPSILON_S) + 1

    def _hold(self, entry: Entry, spans: list[Span]) -> None:
        if not spans:
            return
        self._reached = max(self._reached, spans[-1][1])
        if not entry.is_stream:
            self._called = spans[0][0]
        elif spans[0][0] < spans[-1][1] or not entry.samples or unplaced_s(self._log.clock, entry):
            times = (self._log.clock.log_time(entry.boot, time) for time in entry.times())
            slots = {self._timetable.slot(time) + 1 for time in times if time is not None}
            spans = [(slot, slot) for slot in slots]
        self._held = merged([*self._held, *(span for span in spans if span[1] >= self._first)])

    def _settle(self, entry: Entry, spans: list[Span]) -> None:
        self._settled, clock = entry.number, self._log.clock
        periods = (entry.until - entry.since) / self._timetable.period if entry.is_stream else 1
        if entry.series != self._timetable.series:
            began = clock.log_time(entry.boot, entry.since)
            if began is not None and began >= self._timetable.instant(1):
                self._lost[OTHER_LOG] += periods
        elif entry.is_stream:
            if entry.samples and unplaced_s(self._log.clock, entry):
                self._lost[UNPLACED] += unplaced_s(self._log.clock, entry) / self._timetable.period
        elif not spans:
            self._lost[UNPLACED] += 1
        elif spans[0][0] == self._called:
            self._lost[SURPLUS] += 1
