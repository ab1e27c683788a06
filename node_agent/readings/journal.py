"""A node's readings by slot: what it keeps, which log it follows, and what it hands out.

This joins the spool to the log's clock. It lives on the event loop, and leaves the disk to threads.
"""

import asyncio
import math
import time
from dataclasses import replace
from functools import partial

from node_agent.model.config import JobSpec, RunConfig
from node_agent.model.log_clock import LogClock
from node_agent.model.slots import DRIFT, Holdings, Standing, Timetable
from node_agent.model.spans import merged
from node_agent.runtime import host
from node_agent.sensors.batch import Batch
from node_agent.spool import replay
from node_agent.spool.entries import Entry, boot_number, entry_of
from node_agent.spool.format1 import place_numbered
from node_agent.spool.notes import Followed, packed_notes
from node_agent.spool.redealing import batch_for
from node_agent.spool.spool import Spool
from node_agent.spool.stamps import Stamps
from node_agent.spool.survey import before_time, survey

_LOGS_KEPT, _GAPS_KEPT, _EPOCHS_TOLD = 4, 100, 4
# The stored `fixed` is at most this many periods old, since each entry has it.
_FIXED_LAG = 3
# Messages are not all slow for this long.
_SURE_S = 300.0


class Journal:
    """`closing` is the entry that the last round without a period ended with."""

    def __init__(self, spool: Spool) -> None:
        self.spool, self.boot = spool, boot_number(host.clock_id())
        self.closing: Entry | None = None
        # Up to when readings of this boot have been handed out, if any have.
        self._fixed: float | None = None
        # When the clock was last right or corrected, and since when it has seemed wrong.
        self._checked_at, self._off_since = host.uptime(), math.inf

    @property
    def timetable(self) -> Timetable | None:
        """In log time."""
        log = self.spool.notes.followed
        return log.clock.timetable if log else None

    @property
    def clock(self) -> LogClock | None:
        """If the log has a period, and this host has heard its time since its boot."""
        log = self.spool.notes.followed
        is_known = log and log.clock.timetable.period and log.clock.latest(self.boot)
        return log.clock if log and is_known else None

    @property
    def closed_slot(self) -> int:
        """That of the last round of this log that had no period, or 0."""
        closing, timetable = self.closing, self.timetable
        return closing.slot if closing and timetable and closing.series == timetable.series else 0

    @property
    def last_slot(self) -> int:
        """The slot in which the last entry ends, or 0 if that is not known."""
        log, last = self.spool.notes.followed, self.spool.last
        if not (log and last and last.series == log.clock.timetable.series):
            return 0
        if not log.clock.timetable.period:
            return self.closed_slot
        return self.slot_of(last.until, last.boot)

    @property
    def highest(self) -> int:
        """The last slot in which the sensor is known to have been read."""
        return max(self.spool.notes.highest, self.last_slot)

    def slot_of(self, uptime: float, boot: int | None = None) -> int:
        """0 if that is not known. The boot is this one, unless another is given."""
        log = self.spool.notes.followed
        assert log is not None
        log_time = log.clock.log_time(boot or self.boot, uptime)
        return 0 if log_time is None else log.clock.timetable.slot(log_time)

    async def open(self) -> bool:
        """False while another agent has the spool."""
        if not await asyncio.to_thread(self.spool.open, self.boot):
            return False
        notes, timetable = self.spool.notes, self.timetable
        stretch = self.clock and self.clock.latest(self.boot)
        if timetable and not timetable.period:
            self.closing = await asyncio.to_thread(replay.last_closing, self.spool)
        if stretch and timetable:
            stored = notes.fixed if notes.fixed_boot == self.boot else stretch.since
            self._checked_at = stored
            self._fixed = min(host.uptime(), stored + _FIXED_LAG * timetable.period)
        await self.save()
        return True

    async def close(self) -> None:
        """The agent has kept all that it read."""
        self.spool.notes.running = 0
        await self.save()

    async def note_sensor(self, config: RunConfig, series: int, is_stream: bool) -> None:
        notes = self.spool.notes
        log = notes.logs.get(series)
        if log and (log.config, notes.streaming) != (config, is_stream):
            before = log.config.jobs if log.config else config.jobs
            if before != config.jobs:
                log.earlier = [*log.earlier, (notes.number, before)]
            log.config, notes.streaming = config, is_stream
            await self.save(leads=before != config.jobs)

    async def save(self, leads: bool = False) -> None:
        notes = self.spool.notes
        notes.highest = self.highest
        notes.fixed, notes.fixed_boot = self._checked_at, self.boot
        if self._fixed is not None:
            notes.fixed = self._fixed
        packed = packed_notes(notes)
        await asyncio.to_thread(self.spool.save, notes.serial, packed, leads)

    async def keep(self, batch: Batch, series: int, slot: int = 0) -> None:
        """Only a round without a period names its `slot`."""
        spool, notes = self.spool, self.spool.notes
        wall = time.time() - (host.uptime() - batch.until)
        entry = entry_of(batch, self.boot, series, wall)
        entry = entry._replace(slot=slot, settled=notes.settled, fixed=self._fixed or 0.0)
        gone = notes.gone
        await asyncio.to_thread(spool.keep, entry)
        if slot and spool.last:
            self.closing, notes.settled = spool.last, spool.last.number
        if batch.lost:
            await asyncio.to_thread(spool.skip, batch.lost)
        if notes.gone is not gone:
            await self.save()

    async def follow(self, heard: Timetable, hands_out: bool) -> None:
        """`heard` is on this host's clock. A correction is on the disk before anything goes out."""
        await self._unsettle(heard)
        notes, now, before = self.spool.notes, host.uptime(), self.timetable
        is_new = before is None or before.series != heard.series
        log = self._take_up(heard, now) if is_new else notes.logs[heard.series]
        clock = log.clock
        if log.numbered_in is not None:
            place_numbered(log, heard, notes.highest)
        if heard.period:
            most_back_s = self._most_back_s(log.clock, heard, now)
            log.clock = log.clock.following(heard, self.boot, now, self._fixed, most_back_s)
        elif heard.epochs != clock.timetable.epochs:
            log.clock = LogClock(heard, log.clock.stretches)
        if not heard.period and (is_new or clock.timetable.period):
            notes.settled = notes.number - 1
        if heard.era != clock.timetable.era:
            notes.highest = 0
        if log.clock is not clock or log.clock.is_right(heard, self.boot, now):
            self._checked_at = now
        must_save = is_new or log.clock is not clock
        if hands_out and heard.period:
            must_save |= self._fixed is None or now - self._fixed > _FIXED_LAG * heard.period
            self._fixed = now
        if must_save:
            await self.save()

    async def replay(
        self, slot: int, node: str, jobs: list[JobSpec], stamps: Stamps | None = None
    ) -> replay.Sensed | None:
        """None if the spool has nothing of that slot. Raises WorkFailed if a stream was silent."""
        notes = self.spool.notes
        assert notes.followed is not None
        log = replace(notes.followed)
        clock, unpack = log.clock, partial(batch_for, node, jobs, log)
        if self.closing and slot == self.closed_slot:
            return await asyncio.to_thread(
                replay.replayed_round, self.spool, self.closing, unpack, stamps
            )
        if not clock.timetable.period:
            return None
        # A call may have begun since the request came.
        self._fixed = host.uptime()
        shares = await asyncio.to_thread(replay.shares, self.spool, log, slot)
        if not shares:
            return None
        for entry, _, until, *_ in shares:
            is_done = until >= entry.until - replay.EPSILON_S and not replay.unplaced_s(
                clock, entry
            )
            if is_done and entry.number == notes.settled + 1:
                notes.settled = entry.number
        return await asyncio.to_thread(
            replay.replayed, self.spool, clock, slot, shares, unpack, stamps
        )

    async def holdings(self, first: int, until: int) -> Holdings:
        """One at a time. Nothing more will be read for the slots before `until`."""
        notes, log = self.spool.notes, self.spool.notes.followed
        assert log is not None
        found = await asyncio.to_thread(
            survey, self.spool, replace(log), first, until, notes.settled
        )
        notes.settled = max(notes.settled, found.settled)
        log.reported = [*log.reported, *found.reported][-_GAPS_KEPT:]
        for reason, periods in found.holdings.lost.items():
            log.lost[reason] = log.lost.get(reason, 0) + periods
        if found.holdings.lost:
            await self.save()
        held = found.holdings.held
        if first <= self.closed_slot < found.holdings.until:
            held = merged([*held, (self.closed_slot, self.closed_slot)])
        return found.holdings._replace(held=held, lost=dict(log.lost))

    def standing(self, now: float) -> Standing:
        standing = Standing(time.time(), self.spool.trouble)
        timetable, last = self.timetable, self.spool.last
        stretch = self.clock and self.clock.latest(self.boot)
        if timetable is None:
            return standing
        told = timetable._replace(epochs=timetable.epochs[-_EPOCHS_TOLD:])
        standing = standing._replace(
            timetable=told, highest=self.highest, unheard_s=now - self._checked_at
        )
        if last and last.boot == self.boot:
            standing = standing._replace(age_s=max(0.0, now - last.until))
        elif last and last.wall:
            standing = standing._replace(age_s=max(0.0, standing.wall - last.wall))
        if stretch and stretch.era == timetable.era:
            standing = standing._replace(log_time=stretch.at(now))
        return standing

    async def _unsettle(self, heard: Timetable) -> None:
        """No round has counted what went out by a timetable that had ended."""
        notes, log = self.spool.notes, self.spool.notes.followed
        if not (log and log.clock.timetable.period):
            return
        before = log.clock.timetable
        if heard.series == before.series:
            ended = next((each.start for each in heard.epochs if each not in before.epochs), None)
        else:
            ended = log.clock.log_time(self.boot, heard.instant(1))
        if ended is not None:
            last = await asyncio.to_thread(before_time, self.spool, replace(log), ended)
            notes.settled = min(notes.settled, last)

    def _most_back_s(self, clock: LogClock, heard: Timetable, now: float) -> float:
        """Drift explains a little. A clock that seems ahead for long was run fast, as by NTP."""
        if clock.is_right(heard, self.boot, now):
            self._off_since = math.inf
        self._off_since = min(self._off_since, now)
        return math.inf if now - self._off_since > _SURE_S else DRIFT * (now - self._checked_at)

    def _take_up(self, heard: Timetable, now: float) -> Followed:
        """Another log than the last. The agent may have followed it before."""
        notes = self.spool.notes
        log = notes.logs.pop(heard.series, None)
        if log is None:
            log = Followed(LogClock(heard), notes.number, max(1, heard.slot(now)))
        notes.logs = dict([*notes.logs.items(), (heard.series, log)][-_LOGS_KEPT:])
        notes.highest = 0
        self._fixed = now if log.clock.latest(self.boot) else None
        return log
