"""A slot's readings, found in the spool by the times at which they were taken.

A call of a sensor belongs to the slot in which it began, and a slot takes only its first call. A
stream's samples belong to the next slot to begin, so a slot holds the period before it.
"""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from node_agent.model.log_clock import LogClock
from node_agent.model.work import Incomplete, WorkFailed
from node_agent.sensors.batch import Batch, ByJob, Gap
from node_agent.spool.entries import Entry
from node_agent.spool.notes import Followed
from node_agent.spool.spool import Spool
from node_agent.spool.stamps import Stamps

Sensed = ByJob | Incomplete
# Gives an entry's readings, for the jobs of the round.
Unpack = Callable[[Entry], Batch]
# Times that are closer than this are one, computed in two ways.
EPSILON_S = 1e-6
# Entries of two boots may be out of order by as much as their clocks were off.
DISORDER_S = 1.0
_BEGAN_LATE = "its stream began after the period did"
_STOPPED = "its agent stopped during the period"
_SILENT = "its stream gave nothing in the period"


class Share(NamedTuple):
    """The part of an entry between two uptimes. In log time, those are `start` and `end`."""

    entry: Entry
    since: float
    until: float
    start: float
    end: float

    def log_time(self, uptime: float) -> float:
        if self.until == self.since:
            return self.start
        return self.start + (uptime - self.since) * (self.end - self.start) / (
            self.until - self.since
        )


def log_end(clock: LogClock, entry: Entry) -> float | None:
    """The log time of the entry's end, if it is of this log and that is known."""
    if entry.series != clock.timetable.series:
        return None
    return clock.log_time(entry.boot, entry.until)


def unplaced_s(clock: LogClock, entry: Entry) -> float:
    """How much of a stream's entry has no log time."""
    pieces = clock.pieces(entry.boot, entry.since, entry.until)
    seconds = entry.until - entry.since - sum(until - since for since, until, _ in pieces)
    return seconds if seconds > EPSILON_S else 0.0


def before_slot(spool: Spool, log: Followed, slot: int) -> int:
    """A number up to which no entry has readings of that slot or a later one, and not far short."""
    start = log.clock.timetable.instant(slot - 1) - DISORDER_S

    def may_be_early(entry: Entry) -> bool:
        ended = log_end(log.clock, entry)
        return ended is None or ended < start

    entry, step = next(spool.entries(may_be_early), None), 1
    while entry and entry.number >= log.first:
        if may_be_early(entry) and log_end(log.clock, entry) is not None:
            return entry.number
        # An entry with no log time does not say on which side the slot lies.
        earlier = next(spool.after(entry.number - step), entry)
        entry, step = earlier if earlier.number < entry.number else None, 2 * step
    return entry.number if entry else 0


def shares(spool: Spool, log: Followed, slot: int) -> list[Share]:
    clock, timetable = log.clock, log.clock.timetable
    start, instant, end = (timetable.instant(slot + step) for step in (-1, 0, 1))
    found, called = list[Share](), False
    with spool.lock:
        for entry in spool.after(before_slot(spool, log, slot)):
            if entry.series != timetable.series:
                continue
            ended = log_end(clock, entry)
            if entry.is_stream:
                found += _streamed(clock, entry, start, instant)
            elif ended is not None and not called and timetable.slot(ended) == slot:
                found.append(Share(entry, entry.since, entry.until, ended, ended))
                called = True
            if ended is not None and ended > end + DISORDER_S:
                break
    return found


def replayed(
    spool: Spool,
    clock: LogClock,
    slot: int,
    found: list[Share],
    unpack: Unpack,
    stamps: Stamps | None = None,
) -> Sensed:
    """Raises WorkFailed if the stream gave nothing."""
    streamed = [share for share in found if share.entry.is_stream]
    timetable = clock.timetable
    start, end = timetable.instant(slot - 1), timetable.instant(slot)
    reason = _uncovered(spool, streamed, start, end) if streamed else ""
    return _joined(found, reason, end, unpack, stamps)


def last_closing(spool: Spool) -> Entry | None:
    """The entry that the last round without a period ended with."""
    last = spool.last
    if last is None or last.slot:
        return last
    with spool.lock:
        entries = spool.after(last.settled)
        found = next((entry for entry in entries if entry.number >= last.settled), None)
    return found if found and found.slot else None


def replayed_round(
    spool: Spool, closing: Entry, unpack: Unpack, stamps: Stamps | None = None
) -> Sensed:
    """Without a period, a slot holds the entries since the round before. Raises WorkFailed."""
    with spool.lock:
        entries = spool.after(closing.settled)
        entries = itertools.takewhile(lambda entry: entry.number <= closing.number, entries)
        found, size = [], 0
        for entry in entries:
            if entry.number > closing.settled and entry.series == closing.series:
                found.append(Share(entry, entry.since, entry.until, entry.since, entry.until))
                size += len(entry.body)
            if size > 2 * spool.max_bytes:
                raise WorkFailed(
                    "its stream gave more since the last round than a file of its spool holds; "
                    "set a period, or raise --spool-mb"
                )
    if not found or found[-1].entry.number != closing.number:
        raise WorkFailed(spool.reason(closing.number, closing.number))
    if not closing.is_stream:
        return _joined(found[-1:], "", closing.until, unpack, stamps)
    return _joined(
        found,
        _uncovered(spool, found, found[0].start, found[-1].end),
        closing.until,
        unpack,
        stamps,
    )


def _streamed(clock: LogClock, entry: Entry, start: float, end: float) -> Iterator[Share]:
    for since, until, stretch in clock.pieces(entry.boot, entry.since, entry.until):
        since, until = max(since, stretch.when(start)), min(until, stretch.when(end))
        if since < until:
            yield Share(entry, since, until, stretch.at(since), stretch.at(until))


def _uncovered(spool: Spool, streamed: list[Share], start: float, end: float) -> str:
    """Why the stream has not run from `start` to `end`, if so."""
    for before, after in itertools.pairwise(streamed):
        if after.entry.number > before.entry.number + 1:
            return spool.reason(before.entry.number + 1, after.entry.number - 1)
        if after.entry.boot != before.entry.boot or after.since > before.until + EPSILON_S:
            return _STOPPED
        if after.start > before.end + EPSILON_S:
            return "its clock was corrected during the period"
    if streamed[0].start > start + EPSILON_S:
        return _BEGAN_LATE
    return _STOPPED if streamed[-1].end < end - EPSILON_S else ""


def _joined(
    found: list[Share], reason: str, instant: float, unpack: Unpack, stamps: Stamps | None
) -> Sensed:
    """`instant` is the slot's, in the shares' log time."""
    parts, gaps = [], list[Gap]()
    for share in found:
        batch = unpack(share.entry)
        if stamps:
            batch = stamps.applied(batch, _offsets(share, batch, instant))
        if batch.times is None:
            parts.append(batch.readings)
            gaps += batch.gaps
        else:
            first = bisect.bisect_left(batch.times, share.since)
            end = bisect.bisect_left(batch.times, share.until)
            if first < end:
                parts.append(_between(batch, first, end))
            since, until = share.since + EPSILON_S, share.until - EPSILON_S
            gaps += (gap for gap in batch.gaps if gap.since < until and since < gap.until)
    reasons = [gap.reason for gap in gaps if gap.job is None]
    if not parts:
        raise WorkFailed(reasons[0] if reasons else _SILENT)
    readings = [_one_job(each) for each in zip(*parts, strict=True)]
    for gap in gaps:
        if gap.job is not None and not readings[gap.job]:
            # Only that job lacks the node, and the others may be complete.
            readings[gap.job] = gap.reason
        elif gap.job is not None and isinstance(readings[gap.job], list):
            reasons.append(gap.reason)
    reason = reasons[0] if reasons else reason
    return Incomplete(readings, reason) if reason else readings


def _offsets(share: Share, batch: Batch, instant: float) -> Sequence[float]:
    """The seconds from that instant to each sample of a stream, or to the call of a sensor."""
    uptimes = [batch.since] if batch.times is None else batch.times
    return [share.log_time(uptime) - instant for uptime in uptimes]


def _between(batch: Batch, first: int, end: int) -> ByJob:
    """The readings of the samples with these indexes."""
    by_job: ByJob = []
    for readings, sources in zip(batch.readings, batch.sources, strict=True):
        if isinstance(readings, str):
            by_job.append(readings)
        elif sources is None:
            by_job.append(readings[first:end])
        else:
            each = zip(readings, sources, strict=True)
            by_job.append([reading for reading, source in each if first <= source < end])
    return by_job


def _one_job(parts: Iterable[list[Any] | str]) -> list[Any] | str:
    """A job that was refused any of its readings lacks the node."""
    readings: list[Any] = []
    for part in parts:
        if isinstance(part, str):
            return part
        readings += part
    return readings
