"""A slot's readings with their times, for a user who wants to see them. Nothing is changed.

They are found as a round finds them, so they are the ones that the log has counted or will count.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from node_agent.model.config import JobSpec
from node_agent.model.work import Incomplete, WorkFailed
from node_agent.sensors.batch import Batch, ByJob
from node_agent.spool import replay
from node_agent.spool.entries import Entry
from node_agent.spool.losses import FULL
from node_agent.spool.notes import Followed
from node_agent.spool.redealing import batch_for
from node_agent.spool.spool import Spool
from node_agent.spool.stamps import Stamps
from node_agent.spool.survey import survey

GONE = "they are gone, since its spool has made room for newer readings; raise --spool-files"
NOT_OF_THE_LOG = "its spool has nothing of this log"
NOT_READ = "its spool has no readings of that slot"


class Wanted(NamedTuple):
    """`date` is the slot's Unix time. Without `jobs`, the readings come as they were spooled."""

    series: int
    slot: int
    date: float
    jobs: Sequence[JobSpec] | None


class Held(NamedTuple):
    """Each reading is [Unix milliseconds, reading]. `problem` says why any or all are lacking."""

    by_job: ByJob
    problem: str = ""
    is_stream: bool = False


class _Dates(Stamps):
    def applied(self, batch: Batch, offsets: Sequence[float]) -> Batch:
        by_job = list(batch.readings)
        for number, readings in enumerate(by_job):
            if isinstance(readings, list):
                times = self.milliseconds(batch, number, offsets)
                by_job[number] = list(map(list, zip(times, readings, strict=True)))
        return batch._replace(readings=by_job)


def held_samples(spool: Spool, log: Followed | None, node: str, wanted: Wanted) -> Held:
    """Waits for the disk."""
    if log is None:
        return Held([], NOT_OF_THE_LOG)
    unpack: replay.Unpack = Entry.batch
    if wanted.jobs is not None:
        unpack = partial(batch_for, node, wanted.jobs, log)
    dates, slot = _Dates(node, wanted.date, ()), wanted.slot
    sensed: Any
    try:
        if log.clock.timetable.epoch(slot).period:
            shares = replay.shares(spool, log, slot)
            if not shares:
                return Held([], _why_none(spool, log, slot))
            sensed = replay.replayed(spool, log.clock, slot, shares, unpack, dates)
            is_stream = shares[0].entry.is_stream
        else:
            closing = _closing(spool, log, slot)
            sensed = replay.replayed_round(spool, closing, unpack, dates)
            is_stream = closing.is_stream
    except WorkFailed as error:
        return Held([], GONE if str(error) == FULL else str(error))
    by_job, problem = sensed if isinstance(sensed, Incomplete) else (sensed, "")
    return Held(by_job, problem, is_stream)


def _why_none(spool: Spool, log: Followed, slot: int) -> str:
    if slot < log.began:
        return f"its spool begins with slot {log.began}"
    dropped = survey(spool, log, slot, slot + 1, spool.notes.number).holdings.dropped
    reason = dropped[0][2] if dropped else NOT_READ
    return GONE if reason == FULL else reason


def _closing(spool: Spool, log: Followed, slot: int) -> Entry:
    """The entry that a round without a period ended with. Raises WorkFailed."""
    series = log.clock.timetable.series

    def is_early(entry: Entry) -> bool:
        return entry.number < log.first or (entry.series == series and 0 < entry.slot < slot)

    first = 0
    with spool.lock:
        for entry in spool.entries(is_early):
            first = first or (0 if is_early(entry) else entry.number)
            if entry.series == series and entry.slot == slot:
                return entry
            if entry.series == series and entry.slot > slot:
                break
    is_gone = first > log.first and spool.reason(first - 1, first - 1) == FULL
    raise WorkFailed(GONE if is_gone else NOT_READ)
