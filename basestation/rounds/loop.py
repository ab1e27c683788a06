"""Runs round after round on a basestation, and logs and publishes each."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from basestation.common.text import counted
from basestation.network.tree import Network
from basestation.planning.costs.calibrated import predicts_seconds
from basestation.planning.joint.prepared import JointRun
from basestation.planning.prepared import PreparedRun
from basestation.protocol.round import RoundRequest, RoundResult
from basestation.rounds.basestation import Basestation
from basestation.rounds.joint import JointPredictor
from basestation.rounds.late import LateRounds
from basestation.rounds.prediction.auto_step import choose_step_ms
from basestation.rounds.prediction.background import BackgroundPlanner
from basestation.rounds.prediction.predictor import Predictor
from basestation.rounds.publishing import Publisher
from basestation.rounds.sampling import TraceSampler
from basestation.rounds.slots import SlotClock
from basestation.runlog.backlog import Backlog
from basestation.runlog.folder import BACKLOG, DROPPED, LATE, LATENCY, RunFolder
from basestation.runlog.logfile import LogFile, Record, last_record
from basestation.runlog.records import is_on_time, make_record, make_trace, timestamp
from basestation.runlog.schema import Replanned, Round, RoundTrace
from basestation.scenario.keys import SERVICE_PERIOD_S
from node_agent.model.slots import KnownSlots
from node_agent.protocol.messages import NodeTrace

log = logging.getLogger("rootward")

# The factor by which live readings may differ from the planned units without a warning.
_FAR_OFF = 2


def _late_start_hints(seconds: float) -> list[str]:
    hint = f"it began {seconds:.3g} s late, since late rounds do not fit between the live ones"
    return [f"{hint}; a longer period avoids that"] if seconds else []


class Observer:
    """Hears of a run's events. They come on the basestation's loop, so they must be quick."""

    def began(self, prepared: PreparedRun, folder: RunFolder) -> None:
        """The folder is open, and the agents are still to connect."""

    def agents_ready(self, step_ms: float | None) -> None:
        """The agents have connected, and the step is known."""

    def started(self, number: int, at: float, predicted_s: float | None) -> None:
        """A round's first attempt starts at that instant of the monotonic clock."""

    def faults_met(self) -> list[dict[str, Any]]:
        """The faults to note in the record of the round that has just ended. Asked once a round."""
        return []

    def amended(self, record: Round) -> Round:
        """The record to log, with what this observer has measured. Asked once a round."""
        return record

    def distorted(self) -> bool:
        """Whether the times of the round that was last logged are not the network's own."""
        return False

    def amend_trace(self, trace: RoundTrace) -> None:
        """Add to the trace of the round that was last logged."""

    def logged(self, record: Record) -> None:
        """The record is on disk, as this JSON object."""

    def logged_late(self, record: Record) -> None:
        """The record is in late.jsonl. It replaces every earlier record of its `slot`."""

    def traced(
        self, record: Round, tree: Network, reports: Mapping[str, NodeTrace], dropped: int
    ) -> None:
        """The nodes of `tree` have reported on the round. `dropped` counts malformed messages."""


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
        self._predictor = (
            JointPredictor(prepared) if isinstance(prepared, JointRun) else Predictor(prepared)
        )
        self._step_ms: float | None = prepared.scenario.run.step_ms or folder.state.get("step_ms")
        self._predicts = predicts_seconds(prepared.scenario, prepared.model)
        self._publisher = Publisher(
            basestation,
            prepared.config.max_message,
            folder.rounds_logged,
            prepared.rounds(self._service),
        )
        sparse = basestation.coordinator.follows_tree and prepared.config.timing == "real"
        self._sampler = TraceSampler(prepared.model.network, sparse, self._service)
        self._reported_strangers: set[str] = set()
        period = prepared.scenario.run.period
        self._period = SERVICE_PERIOD_S * self._service if period is None else period
        self._is_sensed = prepared.config.source == "sensor"
        self._units_unchecked = self._is_sensed
        self._logs: dict[str, LogFile] = {LATENCY: folder.latency}
        self._clock: SlotClock
        self._late: LateRounds | None = None

    async def run(self, wait_for_agents: Callable[[], Awaitable[None]] | None = None) -> None:
        """Watchers are answered throughout, which is also how a second basestation sees us."""
        async with self._publisher.answering():
            if wait_for_agents:
                self._publisher.current = {"waiting": True}
                await wait_for_agents()
                self._publisher.current = {}
            await self._choose_step()
            for observer in self._observers:
                observer.agents_ready(self._step_ms)
            if self._is_sensed and self._period:
                with contextlib.closing(Backlog(self._folder.path / BACKLOG)) as backlog:
                    self._recover(backlog)
                    await self._rounds(backlog)
            else:
                await self._rounds(None)

    async def _choose_step(self) -> None:
        prepared, timing = self._prepared, self._prepared.config.timing
        if self._step_ms is None and timing != "real":
            costs = await self._basestation.measure_costs()
            simulated = await asyncio.to_thread(prepared.simulated)
            self._step_ms = choose_step_ms(prepared.model, simulated, timing, costs)
            log.info(
                "step_ms = %g, chosen for a measured %.2g ms a hop and %.2g ms a message",
                *(self._step_ms, 1000 * costs.hop_s, 1000 * costs.message_s),
            )
            self._folder.note(step_ms=self._step_ms)
        self._folder.write_scenario(self._step_ms)

    def _recover(self, backlog: Backlog) -> None:
        """Write what a killed basestation had committed, but had not logged."""
        folder = self._folder
        self._logs |= folder.late_logs()
        for name, line in backlog.last_lines().items():
            if name != LATENCY and line != last_record(self._logs[name].path):
                self._write(name, line)
            elif name == LATENCY and line["number"] > folder.rounds_logged:
                self._write(name, line)
                folder.last_record, folder.rounds_logged = line, line["number"]

    async def _rounds(self, backlog: Backlog | None) -> None:
        coordinator, rounds = self._basestation.coordinator, self._prepared.rounds(self._service)
        statuses = (member.status for member in coordinator.roster.members.values())
        standings = [status.standing for status in statuses if status and status.standing]
        await self._start_streams()
        clock = self._clock = SlotClock(self._folder, self._period, standings)
        if self._is_sensed:
            coordinator.follow(clock.timetable)
        if backlog:
            self._late = LateRounds(self._prepared, self._basestation, backlog, clock, self._write)
        number, slot, skipped = self._folder.rounds_logged, clock.first, 0
        if not self._period and (begun := self._interrupted(standings)) and number < rounds:
            number += 1
            await self._round(number, begun.highest, read_s=begun.age_s)
        done: tuple[RoundRequest, RoundResult] | None = None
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
                done = await self._round(number, slot, replanned, skipped, held_s)
                if self._sets_the_clock(number) and done[1].latency_s < self._period:
                    # Gathering the first traces is part of starting up, too.
                    clock.postpone(slot + 1, time.monotonic())
                slot = clock.after(done[1].slot, held_up)
                skipped = slot - done[1].slot - 1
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

    async def _catch_up(self, done: tuple[RoundRequest, RoundResult] | None, until: float) -> bool:
        """True if late rounds have held up the live one that was due at that instant."""
        if not (self._late and done):
            return False
        return await self._late.catch_up(done[0], done[1].latency_s, until)

    async def _round(
        self,
        number: int,
        slot: int,
        replanned: Replanned | None = None,
        skipped: int = 0,
        held_s: float = 0.0,
        read_s: float | None = None,
    ) -> tuple[RoundRequest, RoundResult]:
        """With `read_s`, it holds only the readings that were spooled that long ago.

        Late rounds have put off its start by `held_s`.
        """
        basestation, predictor, step_ms = self._basestation, self._predictor, self._step_ms
        absent = basestation.coordinator.roster.absent()
        predicted = await asyncio.to_thread(predictor.predict, number, absent)
        predicted_s = step_ms and predicted * step_ms / 1000 if self._predicts else None
        self._publisher.current = {
            "round": self._prepared.label(number),
            "predicted_s": predicted_s,
        }

        def on_start(at: float) -> None:
            for observer in self._observers:
                observer.started(number, at, predicted_s)

        request = predictor.request(number, predicted, step_ms or 1.0)._replace(slot=slot)
        if read_s is not None:
            request = request._replace(replay=frozenset(self._prepared.model.network.ids))
        read_at = None if read_s is None else timestamp(time.time() - read_s)
        round_result = await basestation.run_round(request, on_start)
        if self._sets_the_clock(number):
            self._clock.postpone(slot, time.monotonic() - round_result.latency_s)
        still_absent = [node for node in absent if node not in round_result.network.index]
        if round_result.root_result and still_absent != absent:
            # Nodes have come back in time to take part, as after a broker's outage.
            predicted = await asyncio.to_thread(predictor.predict, number, still_absent)
        record = make_record(self._prepared, number, round_result, predicted, step_ms)
        record = replace(
            record,
            predicted_s=record.predicted_s if self._predicts else None,
            hints=(*record.hints, *predictor.take_hints(), *_late_start_hints(held_s)),
            replanned=replanned,
            skipped=skipped,
            faults=tuple(fault for each in self._observers for fault in each.faults_met()),
        )
        if read_at is None:
            record.on_time = is_on_time(self._prepared, record, held_s)
        for observer in self._observers:
            record = observer.amended(record)
        if read_at:
            record = replace(record, resumed=True, started_at=read_at, slot_at=read_at)
        elif self._period:
            record.slot_at = self._clock.began_at(record.slot)
        if self._late:
            self._late.log_live(record.as_json(), round_result)
        else:
            self._write(LATENCY, record.as_json())
        # What the last round's traces cost falls after the last record.
        wanted = self._sampler.wants(record) or number == self._prepared.rounds(self._service)
        reports = await basestation.collect(round_result) if wanted else {}
        distorted = any(observer.distorted() for observer in self._observers)
        predictor.learn(number, round_result, {} if distorted else reports)
        self._trace(record, round_result, reports)
        self._warn_of_strangers()
        self._check_units(record, round_result)
        return request, round_result

    def _write(self, name: str, line: Record) -> None:
        self._logs[name].append(line)
        if name == LATENCY:
            self._publisher.publish(line)
            for observer in self._observers:
                observer.logged(line)
        elif name == LATE:
            self._publisher.publish_late(line)
            for observer in self._observers:
                observer.logged_late(line)
        elif name == DROPPED:
            periods = counted(line["periods"], "period")
            log.warning(
                "node %r lost the readings of %s: %s", line["node"], periods, line["reason"]
            )

    def _trace(
        self, record: Round, round_result: RoundResult, reports: Mapping[str, NodeTrace]
    ) -> None:
        coordinator, tree = self._basestation.coordinator, round_result.network
        dropped = coordinator.messenger.dropped + sum(report.dropped for report in reports.values())
        coordinator.messenger.dropped = 0
        if dropped and self._service:
            log.warning("malformed or oversized messages dropped: %d", dropped)
        for observer in self._observers:
            observer.traced(record, tree, reports, dropped)
        if reports and self._sampler.keeps(record, time.monotonic()):
            known = self._predictor.model.network
            believed = known.without(known.index.keys() - tree.index.keys())
            jobs = len(self._prepared.config.jobs)
            roles = {node: coordinator.roster[node].roles or [0] * jobs for node in tree.ids}
            trace = make_trace(
                self._prepared, record, self._prepared.config.timing, believed, roles, reports
            )
            trace.step_ms, trace.dropped = self._step_ms or 1.0, dropped
            for observer in self._observers:
                observer.amend_trace(trace)
            self._folder.traces.append(trace.as_json())

    def _check_units(self, record: Round, round_result: RoundResult) -> None:
        """Once. No result depends on `units`, but the plan and the prediction do."""
        root, prepared = round_result.root_result, self._prepared
        if self._units_unchecked and record.status == "complete" and root and root.readings:
            self._units_unchecked = False
            jobs = prepared.jobs if isinstance(prepared, JointRun) else [prepared]
            planned = sum(sum(job.model.network.units) for job in jobs)
            if not planned / _FAR_OFF <= root.readings <= planned * _FAR_OFF:
                log.warning(
                    f"the sensors gave {counted(root.readings, 'reading')} in a round, but the "
                    f"plan and the prediction assume {planned:,}; "
                    "set units, or run `rootward calibrate`"
                )

    def _warn_of_strangers(self) -> None:
        for name in self._basestation.coordinator.messenger.strangers - self._reported_strangers:
            log.warning(
                "an agent with an id like %r is not in this network; check its --node",
                name[1:].rpartition("-")[0],
            )
            self._reported_strangers.add(name)
