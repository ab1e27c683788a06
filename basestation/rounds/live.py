"""Runs one live round: predicts it, makes its record, and learns from its traces."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from basestation.common.text import counted
from basestation.planning.prepared import PreparedRun
from basestation.protocol.deadline import Cutoff
from basestation.protocol.deadline_policy import DeadlinePolicy
from basestation.protocol.round import RoundRequest, RoundResult
from basestation.rounds.basestation import Basestation
from basestation.rounds.observer import Observer
from basestation.rounds.prediction.drift import Drift
from basestation.rounds.prediction.predictor import Predictor
from basestation.rounds.publishing import Publisher
from basestation.rounds.sampling import TraceSampler
from basestation.runlog.folder import RunFolder
from basestation.runlog.records import make_record, make_trace, timestamp
from basestation.runlog.schema import Replanned, Round
from node_agent.model.slots import Timetable, lead_s
from node_agent.protocol.messages import NodeTrace
from node_agent.runtime import host

log = logging.getLogger("rootward")

# The factor by which live readings may differ from the planned units without a warning.
_FAR_OFF = 2


class Occasion(NamedTuple):
    """When a round is run, and what went before it.

    The round before it overran `skipped` slots, and late rounds have put off its start by `held_s`.
    With `read_s`, it holds only the readings that were spooled that long ago. With a period, its
    slot begins `at` that instant.
    """

    number: int
    slot: int
    replanned: Replanned | None = None
    skipped: int = 0
    held_s: float = 0.0
    read_s: float | None = None
    at: float = -math.inf


class Outcome(NamedTuple):
    """`request` has the cut-off of the rounds that follow."""

    request: RoundRequest
    result: RoundResult
    record: Round

    @property
    def whole_s(self) -> float:
        """How long a whole round takes, which one that was cut off does not show."""
        cutoff = self.request.cutoff
        return cutoff.usual_s if cutoff and self.result.is_cut_off else self.result.latency_s


class LiveRounds:
    def __init__(
        self,
        prepared: PreparedRun,
        folder: RunFolder,
        basestation: Basestation,
        predictor: Predictor,
        publisher: Publisher,
        observers: list[Observer],
        step_ms: float | None,
    ) -> None:
        self._prepared, self._folder, self._basestation = prepared, folder, basestation
        self._predictor, self._publisher, self._observers = predictor, publisher, observers
        self._step_ms = step_ms
        self._service = folder.state["kind"] == "basestation"
        self._predicts = prepared.model.describes_agents(prepared.scenario)
        sparse = basestation.coordinator.starts.follows_tree and prepared.config.timing == "real"
        self._sampler = TraceSampler(prepared.model.network, sparse, self._service)
        self._reported_strangers: set[str] = set()
        self._units_unchecked = prepared.config.source == "sensor"
        self._preparing_s = 0.0
        self._booked_round = 0
        self._policy: DeadlinePolicy | None = None
        is_watched = self._service and prepared.config.timing == "real"
        self._drift = Drift(folder.path, prepared.scenario.is_measured) if is_watched else None

    def keep_deadline(self, period: float) -> None:
        """Late rounds will complete any slot whose round is cut off."""
        if deadline_s := self._prepared.scenario.schedule.deadline_s:
            self._policy = DeadlinePolicy(deadline_s, period)

    async def book(self, last: Outcome, slot: int, timetable: Timetable) -> float:
        """Let the nodes begin the rounds from that slot on by themselves, if the last was steady.

        Returns how long before the slot's instant `run` should be called.
        """
        prepared, (request, result, _) = self._prepared, last
        at, period = timetable.instant(slot), timetable.period
        if not (prepared.config.timing == "real" and result.is_steady(period)):
            return 0.0
        following = request._replace(number=request.number + 1, slot=slot, at=at)
        left = prepared.rounds(self._service) - request.number
        if not self._basestation.book(following, period, left, result.latency_s):
            return 0.0
        self._booked_round, self._predictor.is_booked = following.number, True
        if prepared.model.timing == "real":
            # That model keeps its prediction, which might otherwise hold up the root.
            absent = self._basestation.coordinator.roster.absent()
            await asyncio.to_thread(self._predictor.predict, following.number, absent)
        return 2 * self._preparing_s + lead_s(1)

    async def run(self, occasion: Occasion) -> Outcome:
        """The caller logs the record, and then calls `review`."""
        basestation, predictor, step_ms = self._basestation, self._predictor, self._step_ms
        number, absent = occasion.number, basestation.coordinator.roster.absent()
        predictor.is_booked, began = number == self._booked_round, host.uptime()
        predicted = await asyncio.to_thread(predictor.predict, number, absent)
        self._preparing_s = host.uptime() - began
        predicted_s = step_ms and predicted * step_ms / 1000 if self._predicts else None
        self._publisher.current = {
            "round": self._prepared.label(number),
            "predicted_s": predicted_s,
        }

        def on_start(at: float) -> None:
            for observer in self._observers:
                observer.started(number, at, predicted_s)

        request = predictor.request(number, predicted, step_ms or 1.0)
        request = request._replace(slot=occasion.slot, at=occasion.at, cutoff=self._cutoff())
        read_at = None
        if occasion.read_s is not None:
            request = request._replace(replay=frozenset(self._prepared.model.network.ids))
            read_at = timestamp(time.time() - occasion.read_s)
        result = await basestation.run_round(request, on_start)
        still_absent = [node for node in absent if node not in result.network.index]
        if result.root_result and still_absent != absent:
            # Nodes have come back in time to take part, as after a broker's outage.
            absent = still_absent
            predicted = await asyncio.to_thread(predictor.predict, number, absent)
        record = self._record(occasion, result, predicted, read_at)
        record.predicted_range_s = predictor.predicted_range_s(number, absent)
        if self._policy:
            now = host.uptime()
            busy_s = now - max(began, occasion.at)
            record.hints += self._policy.note(result, now - occasion.at, busy_s)
            request = request._replace(cutoff=self._cutoff())
        return Outcome(request, result, record)

    async def review(self, outcome: Outcome, next_at: float) -> None:
        """The next slot begins at that instant."""
        request, result, record = outcome
        if self._drift and (notice := self._drift.notice(record, self._predictor.follows_speeds)):
            log.warning(notice)
            self._sampler.ask_for_more()
        # What the last round's traces cost falls after the last record.
        is_last = record.number == self._prepared.rounds(self._service)
        wanted = self._sampler.wants(record) or is_last
        until = next_at if request.cutoff else math.inf
        reports = await self._basestation.collect(result, until) if wanted else {}
        distorted = any(observer.distorted() for observer in self._observers)
        sound = {} if distorted else reports
        await asyncio.to_thread(self._predictor.learn, record.number, result, sound)
        self._trace(record, result, reports)
        self._warn_of_strangers()
        self._check_units(record, result)

    def _cutoff(self) -> Cutoff | None:
        if self._policy is None:
            return None
        return self._policy.cutoff(self._basestation.coordinator.roster.absent())

    def _record(
        self, occasion: Occasion, result: RoundResult, predicted: float, read_at: str | None
    ) -> Round:
        record = make_record(self._prepared, occasion.number, result, predicted, self._step_ms)
        hints = [*record.hints, *self._predictor.take_hints()]
        if occasion.held_s:
            hints.append(
                f"it began {occasion.held_s:.3g} s late, since late rounds do not fit between the "
                "live ones; a longer period avoids that"
            )
        record = replace(
            record,
            predicted_s=record.predicted_s if self._predicts else None,
            hints=tuple(hints),
            replanned=occasion.replanned,
            skipped=occasion.skipped + max(0, result.slot - occasion.slot),
            faults=tuple(fault for each in self._observers for fault in each.faults_met()),
        )
        for observer in self._observers:
            record = observer.amended(record)
        if read_at:
            record = replace(record, resumed=True, started_at=read_at, slot_at=read_at)
        return record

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
        if reports and self._sampler.keeps(record, host.uptime()):
            believed = self._predictor.believed(tree)
            jobs = len(self._prepared.config.jobs)
            roles = {node: coordinator.roster[node].roles or [0] * jobs for node in tree.ids}
            trace = make_trace(record, self._prepared.config.timing, believed, roles, reports)
            trace.step_ms, trace.dropped = self._step_ms or 1.0, dropped
            trace.booked = record.number == self._booked_round and record.attempts == 1
            for observer in self._observers:
                observer.amend_trace(trace)
            self._folder.traces.append(trace.as_json())

    def _check_units(self, record: Round, round_result: RoundResult) -> None:
        """Once. No result depends on `units`, but the plan and the prediction do."""
        root, prepared = round_result.root_result, self._prepared
        if self._units_unchecked and record.status == "complete" and root and root.readings:
            self._units_unchecked = False
            planned = sum(prepared.model.network.units)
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
