"""Sees to it that a live sensor is read in every period, whether or not a round asks.

One task, `run`, makes every call to the sensor and spools what it gives. Rounds only ask it for a
turn, so a round that is given up loses no reading.

The log's timetable and the jobs are in the spool's notes, so a restarted agent goes on without the
basestation. After a reboot it knows the period but not where slots begin, and reads at a beat of
its own. The readings have their times, and so get their slots when the basestation is heard again.
"""

import asyncio
import contextlib
import logging
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from node_agent.model.config import RunConfig
from node_agent.model.log_clock import LogClock
from node_agent.model.slots import Holdings, Standing, Timetable
from node_agent.model.work import Read, WorkFailed
from node_agent.readings.journal import Journal
from node_agent.runtime import host
from node_agent.runtime.timer import Timer, sleep_until
from node_agent.sensors.sensor import Sensor
from node_agent.spool.replay import EPSILON_S, Sensed
from node_agent.spool.spool import Spool
from node_agent.spool.stamps import stamps_for

# How long after a slot's instant the agent waits for a Start, if that is under half a period.
_GRACE_S = 1.0
# A stream's samples stay in memory for this long, and then for as long as the disk takes.
_FLUSH_S = 9.0
# An agent that is being replaced lets go of the spool within this time.
_HANDOVER_S, _POLL_S = 2.0, 0.02
_RELOAD_S = 5.0
# A round whose slot is over by this much may come from a basestation whose clock stood still.
_STALE_S = 1.0
_IN_USE = "another agent uses its spool; stop one of the two"

_Action = Callable[[], Awaitable[None]]


class Recorder:
    """`on_mended` is called when a sensor that could not be loaded has been loaded after all."""

    def __init__(self, sensor: Sensor, spool: Spool, on_mended: Callable[[], None]) -> None:
        self._sensor, self._journal, self._on_mended = sensor, Journal(spool), on_mended
        self._boot = self._journal.boot
        self._turns: deque[tuple[_Action, asyncio.Future[str]]] = deque()
        self._woken, self._tried_spool = asyncio.Event(), asyncio.Event()
        self._is_open = self._is_stopping = self._is_loaded = False
        # An emulated kill sets this, so that nothing is saved on the way out.
        self.is_killed = False
        # What the sensor is to run, and for which log. Without one, it is not read unasked.
        self._config: RunConfig | None = None
        self._series: int | None = None
        self._reload_at = self._beat_at = host.uptime()
        # When the last call began, or up to when a stream's samples are in the spool.
        self._read_at = -math.inf
        self._calling_since: float | None = None
        self._failure = self._logged = ""

    @property
    def is_stream(self) -> bool:
        return self._sensor.is_stream

    @property
    def journal(self) -> Journal:
        return self._journal

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On leaving, a stream's last samples are spooled."""
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(self._run())
            try:
                await self._tried_spool.wait()
                yield
            finally:
                self._is_stopping = True
                self._woken.set()
                await asyncio.wait([task])

    async def prepare(self, config: RunConfig, timetable: Timetable | None) -> None:
        """Raises WorkFailed. Without a timetable, a new log is about to begin."""
        if self._is_open:
            await self._follow(config, timetable, hands_out=False)

    async def has_stream(self, config: RunConfig) -> bool:
        """Loads the sensor, unless it runs for a log already."""
        with contextlib.suppress(WorkFailed):
            if self._is_open:
                await self._in_turn(partial(self._change_over, config, self._series))
        return self.is_stream

    async def read(self, read: Read) -> Sensed:
        """The slot's readings: the same ones however often this is called. Raises WorkFailed."""
        if not self._is_open:
            raise WorkFailed(_IN_USE)
        assert read.timetable is not None
        await self._follow(read.config, read.timetable, hands_out=True)
        if not read.replay_only:
            await self._complete(read.round, read.config.patience)
        node, jobs = self._sensor.node, read.jobs or read.config.jobs
        readings = await self._journal.replay(read.round, node, jobs, stamps_for(node, read))
        if readings is not None:
            return readings
        if read.replay_only:
            raise WorkFailed("it has no readings of this slot in its spool")
        raise WorkFailed(
            self._failure or "its agent was not running, or did not read its sensor in the period"
        )

    async def holdings(self, timetable: Timetable, first: int, until: int) -> Holdings | None:
        """Of the slots from `first` on. `until` is at most as given. None if it cannot tell."""
        if not (self._is_open and self._journal.spool.is_whole and timetable.period):
            return None
        await self._journal.follow(timetable, hands_out=True)
        clock = self._journal.clock
        # Another assignment may have come meanwhile.
        if clock is None or clock.timetable.series != timetable.series:
            return None
        return await self._journal.holdings(first, min(until, self._first_open_slot(clock)))

    def standing(self, now: float) -> Standing:
        return self._journal.standing(now)

    def has_news(self, read: Read) -> bool:
        """Whether the basestation should hear the node's standing, after asking for this."""
        clock = self._journal.clock
        if self._journal.spool.trouble:
            return True
        if read.replay_only or clock is None:
            return False
        return host.uptime() > clock.instant(self._boot, read.round + 1) + _STALE_S

    # What rounds ask for.

    async def _follow(self, config: RunConfig, heard: Timetable | None, hands_out: bool) -> None:
        series = heard.series if heard else None
        if heard:
            await self._journal.follow(heard, hands_out)
            self._woken.set()
        if not (self._is_loaded and (config, series) == (self._config, self._series)):
            await self._in_turn(partial(self._change_over, config, series))

    async def _complete(self, slot: int, patience: float) -> None:
        """Read what the slot still lacks."""
        clock = self._journal.clock
        if clock is None:
            return await self._in_turn(partial(self._read_for_round, slot, patience))
        instant = clock.instant(self._boot, slot)
        if instant > host.uptime() + patience:
            raise WorkFailed("by its clock, the round's slot has not begun")
        await sleep_until(instant)
        if self.is_stream and self._read_at < instant:
            await self._in_turn(partial(self._gather, instant))
        elif not self.is_stream and self._last_called() < slot:
            await self._in_turn(partial(self._call_in, slot))

    async def _in_turn(self, action: _Action) -> None:
        failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._turns.append((action, failure))
        self._woken.set()
        if await failure:
            raise WorkFailed(failure.result())

    # The task that has the sensor.

    async def _run(self) -> None:
        timer = Timer(self._woken.set)
        try:
            await self._open()
            while not self._is_stopping:
                self._woken.clear()
                if self._turns:
                    await self._take_turn(*self._turns.popleft())
                elif host.uptime() >= self._due_at():
                    await self._unasked()
                else:
                    timer.set(self._due_at())
                    await self._woken.wait()
            if self._is_open and not self.is_killed:
                await self._sensor.freeze()
                await self._gather(host.uptime())
                await self._journal.close()
        finally:
            timer.set(None)
            self._journal.spool.close()
            await self._sensor.close()

    async def _open(self) -> None:
        journal, began = self._journal, host.uptime()
        while not await journal.open():
            if host.uptime() > began + _HANDOVER_S:
                self._tried_spool.set()
            if self._is_stopping:
                return
            await asyncio.sleep(_POLL_S)
        self._is_open = True
        self._tried_spool.set()
        last, log = journal.spool.last, journal.spool.notes.followed
        if last and last.boot == journal.boot:
            self._read_at = self._beat_at = last.until
        if log and log.clock.timetable.period:
            self._config, self._series = log.config, log.clock.timetable.series

    async def _take_turn(self, action: _Action, failure: asyncio.Future[str]) -> None:
        reason = ""
        try:
            if not failure.cancelled():
                await action()
        except WorkFailed as error:
            reason = str(error)
        if not failure.cancelled():
            failure.set_result(reason)

    async def _unasked(self) -> None:
        """No round is there to report a failure, so it is logged."""
        clock, now = self._journal.clock, host.uptime()
        if not self._is_loaded:
            with contextlib.suppress(WorkFailed):
                await self._load()
                self._on_mended()
        elif not self.is_stream:
            await self._call()
        elif clock:
            # An entry that ends with a slot is settled by that slot's round.
            instant = clock.instant(self._boot, clock.slot_at(self._boot, now))
            await self._gather(instant if self._read_at + EPSILON_S < instant <= now else now)
        else:
            await self._gather(now)
        trouble = self._failure or self._journal.spool.trouble
        if trouble not in ("", self._logged):
            logging.getLogger("rootward").info("%s", trouble)
        self._logged = trouble

    def _due_at(self) -> float:
        clock, timetable = self._journal.clock, self._journal.timetable
        if self._config is None or timetable is None or timetable.series != self._series:
            return math.inf
        if not self._is_loaded:
            return self._reload_at
        flush_at = self._read_at + _FLUSH_S if self.is_stream else math.inf
        period = timetable.period
        if not period:
            return flush_at
        if clock is None:
            beats = math.floor((max(self._read_at, self._beat_at) - self._beat_at) / period) + 1
            return min(flush_at, self._beat_at + beats * period)
        if self.is_stream:
            slot = clock.slot_at(self._boot, self._read_at + EPSILON_S) + 1
        else:
            slot = max(self._last_called() + 1, clock.slot_at(self._boot, host.uptime()))
        return min(flush_at, clock.instant(self._boot, slot) + min(_GRACE_S, period / 2))

    async def _change_over(self, config: RunConfig, series: int | None) -> None:
        until, clock = host.uptime(), self._journal.clock
        runs_on = self._config and (self._config.dataset, self._series) == (config.dataset, series)
        if clock and runs_on:
            # A stream's samples since this instant are of the next slot, and so for the new jobs.
            until = clock.instant(self._boot, clock.slot_at(self._boot, until))
        await self._gather(until)
        self._config, self._series = config, series
        await self._load()

    async def _load(self) -> None:
        assert self._config is not None
        was_running, began = self._is_loaded and self.is_stream, host.uptime()
        self._is_loaded = False
        try:
            await self._sensor.load(self._config)
        except WorkFailed as error:
            self._failure, self._reload_at = str(error), host.uptime() + _RELOAD_S
            raise
        self._is_loaded, self._failure = True, ""
        if self.is_stream and not was_running:
            self._read_at = began
        if self._series is not None:
            await self._journal.note_sensor(self._config, self._series, self.is_stream)

    async def _call_in(self, slot: int) -> None:
        clock = self._journal.clock
        if clock and self._last_called() < slot == clock.slot_at(self._boot, host.uptime()):
            await self._call()

    async def _call(self, slot: int = 0) -> None:
        assert self._series is not None
        began = self._calling_since = host.uptime()
        try:
            batch = await self._sensor.read(began)
        except WorkFailed as error:
            self._failure = str(error)
        else:
            await self._journal.keep(batch, self._series, slot)
            began, self._failure = max(began, batch.since), ""
        self._read_at, self._calling_since = began, None

    async def _gather(self, until: float) -> None:
        """Spool a stream's samples from before that instant."""
        if self._is_loaded and self.is_stream and self._series and until > self._read_at:
            batch = await self._sensor.read(until)
            if batch.since < batch.until:
                await self._journal.keep(batch, self._series)
            self._read_at = until

    async def _read_for_round(self, slot: int, patience: float) -> None:
        """Without a period. Rounds may come faster than a stream's samples, and wait for one."""
        deadline = host.uptime() + patience
        assert self._series is not None
        if slot == self._journal.closed_slot:
            return
        if not self.is_stream:
            return await self._call(slot)
        batch = await self._sensor.read(host.uptime())
        while not (batch.times or batch.lost or self._is_stopping) and batch.until < deadline:
            await asyncio.sleep(_POLL_S)
            more = await self._sensor.read(host.uptime())
            batch = more._replace(since=batch.since, gaps=[*batch.gaps[:1], *more.gaps])
        await self._journal.keep(batch, self._series, slot)
        self._read_at = batch.until

    # Slots by this host's clock, once it is known.

    def _last_called(self) -> int:
        """The last slot in which the sensor was called, even if it failed."""
        return max(self._journal.slot_of(self._read_at), self._journal.last_slot)

    def _first_open_slot(self, clock: LogClock) -> int:
        """The first slot that may yet get readings."""
        now = host.uptime()
        if self.is_stream and self._is_loaded:
            return clock.slot_at(self._boot, min(now, self._read_at) + EPSILON_S) + 1
        if self._calling_since is not None:
            return clock.slot_at(self._boot, self._calling_since)
        return max(clock.slot_at(self._boot, now), self._last_called() + 1)
