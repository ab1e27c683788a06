"""Runs round after round on a basestation: each live one in its slot, and late ones between."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from basestation.planning.prepared import PreparedRun
from basestation.protocol.epochs import Heard
from basestation.rounds.basestation import Basestation
from basestation.rounds.changing import Change
from basestation.rounds.late import LateRounds
from basestation.rounds.live import LiveRounds, Occasion, Outcome
from basestation.rounds.logbook import Logbook
from basestation.rounds.observer import Observer
from basestation.rounds.prediction.auto_step import choose_step_ms
from basestation.rounds.prediction.background import BackgroundPlanner
from basestation.rounds.prediction.predictor import Predictor
from basestation.rounds.publishing import Publisher
from basestation.rounds.slots import SlotClock, is_new
from basestation.rounds.timekeeper import Timekeeper
from basestation.runlog.books import Books
from basestation.runlog.folder import LATENCY, RunFolder
from basestation.runlog.records import is_on_time, note_versions, timestamp
from basestation.scenario.keys import SERVICE_PERIOD_S
from node_agent.model.slots import Standing
from node_agent.reducers.catalog import keeps_origin
from node_agent.runtime import host
from node_agent.runtime.timer import sleep_until

log = logging.getLogger("rootward")


class RoundLoop:
    def __init__(
        self,
        prepared: PreparedRun,
        folder: RunFolder,
        basestation: Basestation,
        observers: list[Observer],
        ends_log: bool = False,
    ) -> None:
        """With `ends_log`, it runs one round, collects what is owed and lets the nodes go."""
        self._prepared, self._folder, self._basestation = prepared, folder, basestation
        self._observers, self._ends_log = observers, ends_log
        self._service = folder.state["kind"] == "basestation"
        self._predictor = Predictor(prepared)
        self._change = Change(prepared, folder)
        # The step that suited the last stage may be too short for this one.
        chosen = None if self._change.coming else folder.state.get("step_ms")
        self._step_ms: float | None = prepared.scenario.run.step_ms or chosen
        self._publisher = Publisher(
            basestation,
            prepared.config.max_message,
            folder.rounds_logged,
            prepared.rounds(self._service),
        )
        self._logbook = Logbook(folder, self._publisher, observers)
        period = prepared.scenario.run.period
        self._period = SERVICE_PERIOD_S * self._service if period is None else period
        self._is_sensed = prepared.config.source == "sensor"
        specs = (spec for stage in self._change.stages for spec in stage.specs)
        reducers = [job.reducer for job in (*prepared.config.jobs, *specs)]
        self._dates_readings = self._is_sensed and any(map(keeps_origin, reducers))
        self._is_stream = False
        self._clock: SlotClock
        self._timekeeper = Timekeeper(basestation, folder, prepared.config, self._period)
        self._live: LiveRounds
        self._late: LateRounds | None = None

    async def run(self, wait_for_agents: Callable[[], Awaitable[None]] | None = None) -> None:
        """Watchers are answered throughout, which is also how a second basestation sees us."""
        async with self._publisher.answering():
            if wait_for_agents:
                self._publisher.current = {"waiting": True}
                await wait_for_agents()
                self._publisher.current = {}
            await self._choose_step()
            self._live = LiveRounds(
                self._prepared,
                self._folder,
                self._basestation,
                self._predictor,
                self._publisher,
                self._observers,
                self._step_ms,
            )
            for observer in self._observers:
                observer.agents_ready(self._step_ms)
            if self._is_sensed and self._period:
                with contextlib.closing(self._logbook.open_books(self._change.stages)) as books:
                    await self._rounds(books)
            else:
                await self._rounds(None)

    async def _choose_step(self) -> None:
        prepared, timing = self._prepared, self._prepared.config.timing
        if self._step_ms is None and timing != "real":
            costs = await self._basestation.measure_costs()
            simulated = await asyncio.to_thread(prepared.schedule.trace)
            self._step_ms = choose_step_ms(prepared.model, simulated, timing, costs)
            log.info(
                "step_ms = %g, chosen for a measured %.2g ms a hop and %.2g ms a message",
                *(self._step_ms, 1000 * costs.hop_s, 1000 * costs.message_s),
            )
            self._folder.note(step_ms=self._step_ms)
        if not self._change.coming:
            self._folder.write_scenario(self._step_ms)

    async def _rounds(self, books: Books | None) -> None:
        rounds = self._prepared.rounds(self._service)
        standings = await self._set_the_clock()
        clock = self._clock
        if self._change.coming:
            await self._begin_stage(books)
        if books:
            self._late = LateRounds(self._prepared, self._basestation, books, clock)
            self._live.keep_deadline(self._period)
        number, slot, skipped = self._folder.rounds_logged, clock.first, 0
        if books:
            slot = max(slot, self._change.stages[-1].slot)
        if not self._period and (begun := self._interrupted(standings)) and number < rounds:
            number += 1
            await self._round(Occasion(number, begun.highest, read_s=begun.age_s))
        done: Outcome | None = None
        with BackgroundPlanner(self._predictor) as planner:
            while number < rounds:
                number += 1
                planner.begin()
                instant = clock.timetable.instant(slot)
                held_up = await self._catch_up(done, instant)
                ahead_s = await self._live.book(done, slot, clock.timetable) if done else 0.0
                await sleep_until(instant - ahead_s)
                await self._timekeeper.check()
                # Without a period no round is due, and waiting keeps an experiment repeatable.
                replanned = await planner.adopt(wait=not self._period)
                held_s = max(0.0, host.uptime() - instant) * held_up
                at = clock.timetable.instant(slot) if self._period else -math.inf
                done = await self._round(Occasion(number, slot, replanned, skipped, held_s, at=at))
                if self._late and self._ends_log:
                    return await self._late.close(done.request, done.result.latency_s)
                if self._sets_the_clock(number) and done.result.latency_s < self._period:
                    # Gathering the first traces is part of starting up, too.
                    clock.postpone(slot + 1, host.uptime())
                slot = clock.after(done.result.slot, held_up or bool(done.request.cutoff))
                skipped = slot - done.result.slot - 1
        await self._catch_up(done, math.inf)

    async def _set_the_clock(self) -> list[Heard]:
        """Returns the standings with which the nodes were found."""
        is_stream = False
        if self._is_sensed:
            await self._timekeeper.wait_for_witness()
            is_stream = await self._basestation.root.has_stream(self._change.config_until_then())
            if self._period and is_new(self._folder):
                await self._load_sensors(is_stream)
        self._is_stream = is_stream
        standings = self._basestation.take_standings()
        self._clock = self._timekeeper.start(standings, is_stream)
        return standings

    async def _begin_stage(self, books: Books | None) -> None:
        """Agents change over as a slot begins, so that all they read for a slot is of its stage."""
        change, clock = self._change, self._clock
        if books is None:
            return change.begin(clock.last + 1, self._step_ms)
        slot = max(clock.first, books.through + 1, change.stages[-1].slot)
        if not change.alters_readings:
            return change.begin(slot, self._step_ms)
        slot = max(slot, clock.timetable.slot(host.uptime()) + 1)
        await sleep_until(clock.timetable.instant(slot))
        if self._is_stream:
            # The samples of that slot have been taken by now.
            change.begin(slot + 1, self._step_ms)
            await self._load_sensors(is_stream=True)
        else:
            change.begin(slot, self._step_ms)

    async def _load_sensors(self, is_stream: bool) -> None:
        """Before a log's or a stage's first period, by a round to which no node gives anything."""
        predicted = await asyncio.to_thread(self._predictor.predict, 1, [])
        request = self._predictor.request(1, predicted, self._step_ms or 1.0)
        await self._basestation.run_until(request._replace(replay=frozenset()), math.inf)
        if is_stream:
            log.info("the sensors' streams have begun; the first round is in %g s", self._period)

    def _sets_the_clock(self, number: int) -> bool:
        """Slots count from the first round's start, unless sensors are already read by them."""
        return number == 1 and bool(self._period) and not self._is_sensed

    def _interrupted(self, standings: list[Heard]) -> Standing | None:
        """Without a period there are no late rounds, so a slot that was begun gets a live one."""
        series, last = self._clock.timetable.series, self._clock.last
        ours = (heard.standing for heard in standings if heard.follows(series))
        begun = (each for each in ours if each.timetable and not each.timetable.period)
        latest = max(begun, key=lambda each: (each.highest, each.age_s), default=None)
        return latest if latest and latest.highest > last else None

    async def _catch_up(self, done: Outcome | None, until: float) -> bool:
        """True if late rounds have held up the live one that was due at that instant."""
        if not (self._late and done):
            return False
        held_up = await self._late.catch_up(done.request, done.whole_s, until)
        self._change.note_owing(self._late.owing_leavers)
        return held_up

    def _date(self, read_at: float, slot: int) -> float:
        """Without a period, a slot is dated by when it was read."""
        return self._clock.date(slot) if self._period else read_at

    async def _round(self, occasion: Occasion) -> Outcome:
        read_at = round(time.time() - (occasion.read_s or 0.0), 3)
        if self._dates_readings:
            self._basestation.coordinator.starts.date_of = partial(self._date, read_at)
        outcome = await self._live.run(occasion)
        _, result, record = outcome
        if self._sets_the_clock(occasion.number):
            self._clock.postpone(occasion.slot, host.uptime() - result.latency_s)
        if self._period:
            record.slot_at = self._clock.began_at(record.slot)
        elif self._dates_readings:
            record.slot_at = timestamp(read_at)
        record.hints += tuple(self._timekeeper.hints(record.slot))
        record.changes = self._change.news_of(occasion.number)
        note_versions(record, self._change.stages[-1])
        if self._period and self._prepared.scenario.schedule.deadline_s:
            after_s = host.uptime() - self._clock.timetable.instant(record.slot)
            record.after_s = round(max(after_s, result.latency_s), 6)
        if not record.resumed:
            record.on_time = is_on_time(self._prepared, record)
        if self._late:
            self._late.log_live(record.as_json(), result)
        else:
            self._logbook.write(LATENCY, record.as_json())
        if not self._ends_log:
            # The agents of the next log would be taken for strangers.
            await self._live.review(outcome, self._clock.timetable.instant(record.slot + 1))
        return outcome
