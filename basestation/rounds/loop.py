"""Runs round after round on a basestation: each live one in its slot, and late ones between."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable

from basestation.planning.prepared import PreparedRun
from basestation.rounds.basestation import Basestation
from basestation.rounds.late import LateRounds
from basestation.rounds.live import LiveRounds, Occasion, Outcome
from basestation.rounds.logbook import Logbook
from basestation.rounds.observer import Observer as Observer
from basestation.rounds.prediction.auto_step import choose_step_ms
from basestation.rounds.prediction.background import BackgroundPlanner
from basestation.rounds.prediction.predictor import Predictor
from basestation.rounds.publishing import Publisher
from basestation.rounds.slots import SlotClock
from basestation.runlog.books import Books
from basestation.runlog.folder import LATENCY, RunFolder
from basestation.scenario.keys import SERVICE_PERIOD_S
from node_agent.model.slots import KnownSlots

log = logging.getLogger("rootward")


class RoundLoop:
    def __init__(
        self,
        prepared: PreparedRun,
        folder: RunFolder,
        basestation: Basestation,
        observers: list[Observer],
    ) -> None:
        self._prepared, self._folder, self._basestation = prepared, folder, basestation
        self._observers = observers
        self._service = folder.state["kind"] == "basestation"
        self._predictor = Predictor(prepared)
        self._step_ms: float | None = prepared.scenario.run.step_ms or folder.state.get("step_ms")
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
        self._clock: SlotClock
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
                with contextlib.closing(self._logbook.open_books(self._prepared)) as books:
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
        self._folder.write_scenario(self._step_ms)

    async def _rounds(self, books: Books | None) -> None:
        coordinator, rounds = self._basestation.coordinator, self._prepared.rounds(self._service)
        statuses = (member.status for member in coordinator.roster.members.values())
        standings = [status.standing for status in statuses if status and status.standing]
        await self._start_streams()
        clock = self._clock = SlotClock(self._folder, self._period, standings)
        if self._is_sensed:
            coordinator.follow(clock.timetable)
        if books:
            self._late = LateRounds(self._prepared, self._basestation, books, clock)
        number, slot, skipped = self._folder.rounds_logged, clock.first, 0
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
                await asyncio.sleep(max(0.0, instant - time.monotonic()))
                # Without a period no round is due, and waiting keeps an experiment repeatable.
                replanned = await planner.adopt(wait=not self._period)
                held_s = max(0.0, time.monotonic() - instant) * held_up
                done = await self._round(Occasion(number, slot, replanned, skipped, held_s))
                if self._sets_the_clock(number) and done.result.latency_s < self._period:
                    # Gathering the first traces is part of starting up, too.
                    clock.postpone(slot + 1, time.monotonic())
                slot = clock.after(done.result.slot, held_up)
                skipped = slot - done.result.slot - 1
        await self._catch_up(done, math.inf)

    async def _start_streams(self) -> None:
        """A slot holds the period before it, so a new log's streams must run for one first.

        A round to which no node gives anything assigns the nodes, and so starts their streams.
        """
        is_new = self._period and "slots" not in self._folder.state and not self._folder.last_record
        if is_new and self._is_sensed and self._basestation.root.has_stream(self._prepared.config):
            predicted = await asyncio.to_thread(self._predictor.predict, 1, [])
            request = self._predictor.request(1, predicted, self._step_ms or 1.0)
            await self._basestation.run_until(request._replace(replay=frozenset()), math.inf)
            log.info("the sensors' streams have begun; the first round is in %g s", self._period)
            await asyncio.sleep(self._period)

    def _sets_the_clock(self, number: int) -> bool:
        """Slots count from the first round's start, unless sensors are already read by them."""
        return number == 1 and bool(self._period) and not self._is_sensed

    def _interrupted(self, standings: list[KnownSlots]) -> KnownSlots | None:
        """Without a period there are no late rounds, so a slot that was begun gets a live one."""
        series, last = self._clock.timetable.series, self._clock.last
        begun = (each for each in standings if each.series == series and each.highest > last)
        return max(begun, key=lambda each: (each.highest, each.age_s), default=None)

    async def _catch_up(self, done: Outcome | None, until: float) -> bool:
        """True if late rounds have held up the live one that was due at that instant."""
        if not (self._late and done):
            return False
        return await self._late.catch_up(done.request, done.result.latency_s, until)

    async def _round(self, occasion: Occasion) -> Outcome:
        outcome = await self._live.run(occasion)
        _, result, record = outcome
        if self._sets_the_clock(occasion.number):
            self._clock.postpone(occasion.slot, time.monotonic() - result.latency_s)
        if self._period:
            record.slot_at = self._clock.began_at(record.slot)
        if self._late:
            self._late.log_live(record.as_json(), result)
        else:
            self._logbook.write(LATENCY, record.as_json())
        await self._live.review(outcome)
        return outcome
