"""Runs round after round on a Station, and logs and publishes each."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping

from basestation.planning.simulator import simulate_round
from basestation.rounds.coordinator import Verdict
from basestation.rounds.folder import RunFolder
from basestation.rounds.forecast import Forecast
from basestation.rounds.logfile import Record
from basestation.rounds.pace import choose_step_ms
from basestation.rounds.publishing import Publisher
from basestation.rounds.records import make_record, make_trace
from basestation.rounds.setup import Setup
from basestation.rounds.station import Station
from basestation.scenario.network import Network
from node_agent.messages import Report

log = logging.getLogger("rootward")

_SERVICE_PERIOD_S = 10.0
# A service spares its disk: after its first rounds, it keeps an ordinary trace now and then.
_TRACED_ROUNDS, _TRACE_PERIOD_S = 100, 60.0


class Observer:
    """Hears of a run's events. They come on the basestation's loop, so they must be quick."""

    def began(self, setup: Setup, folder: RunFolder) -> None:
        """The folder is open, and the agents are still to connect."""

    def mustered(self, step_ms: float | None) -> None:
        """The agents have connected, and the step is known."""

    def started(self, number: int, at: float, predicted_s: float | None) -> None:
        """A round's first attempt starts at that instant of the monotonic clock."""

    def amend(self, record: Record) -> None:
        """The last chance to add to a record."""

    def logged(self, record: Record) -> None:
        """The record is on disk."""

    def traced(
        self, record: Record, tree: Network, reports: Mapping[str, Report], dropped: int
    ) -> None:
        """The nodes of `tree` have reported on the round. `dropped` counts malformed messages."""


class Series:
    def __init__(
        self, setup: Setup, folder: RunFolder, station: Station, observers: list[Observer]
    ) -> None:
        self._setup, self._folder, self._station = setup, folder, station
        self._observers = observers
        self._service = folder.state["kind"] == "basestation"
        self._forecast = Forecast(setup)
        self._step_ms: float | None = setup.scenario.run.step_ms or folder.state.get("step_ms")
        self._publisher = Publisher(station, setup.terms.max_message)
        self._traced_at = self._slowest = 0.0
        self._reported_strangers: set[str] = set()

    async def run(self) -> None:
        await self._choose_step()
        for observer in self._observers:
            observer.mustered(self._step_ms)
        async with asyncio.TaskGroup() as tasks:
            beacon = tasks.create_task(self._publisher.answer_watchers())
            await self._rounds()
            beacon.cancel()

    async def _choose_step(self) -> None:
        setup, timing = self._setup, self._setup.terms.timing
        if self._step_ms is None and timing != "real":
            costs = await self._station.measure_costs()
            rehearsal = await asyncio.to_thread(simulate_round, setup.model, setup.roles)
            self._step_ms = choose_step_ms(setup.model, rehearsal, timing, costs)
            log.info(
                "step_ms = %g, chosen for a measured %.2g ms a hop and %.2g ms a message",
                *(self._step_ms, 1000 * costs.hop_s, 1000 * costs.message_s),
            )
            self._folder.note(step_ms=self._step_ms)
        self._folder.write_scenario(self._step_ms)

    async def _rounds(self) -> None:
        period = self._setup.scenario.run.period
        if period is None:
            period = _SERVICE_PERIOD_S if self._service else 0.0
        number, slot, skipped = self._folder.rounds_logged, time.monotonic(), 0
        while number < self._setup.rounds(self._service):
            number += 1
            notes = {
                "replanned": await asyncio.to_thread(self._forecast.replan),
                "skipped": skipped,
            }
            await asyncio.sleep(max(0.0, slot - time.monotonic()))
            await self._round(number, {name: note for name, note in notes.items() if note})
            # Rounds never overlap and never bunch up: one that overruns costs the next slots.
            skipped = max(0, math.floor((time.monotonic() - slot) / period)) if period else 0
            slot += (1 + skipped) * period

    async def _round(self, number: int, notes: Record) -> None:
        station, forecast, step_ms = self._station, self._forecast, self._step_ms
        absent = station.coordinator.roster.absent()
        predicted = (await asyncio.to_thread(forecast.rehearse, number, absent)).steps
        predicted_s = step_ms and predicted * step_ms / 1000
        self._publisher.current = {"round": self._setup.label(number), "predicted_s": predicted_s}

        def on_start(at: float) -> None:
            for observer in self._observers:
                observer.started(number, at, predicted_s)

        verdict = await station.run_round(
            forecast.order(number, predicted, step_ms or 1.0), on_start
        )
        record = make_record(self._setup, number, verdict, predicted, step_ms) | notes
        for observer in self._observers:
            observer.amend(record)
        self._folder.latency.append(record)
        self._publisher.publish(record)
        for observer in self._observers:
            observer.logged(record)
        reports = await station.collect(verdict)
        forecast.learn(number, verdict, reports)
        self._trace(record, verdict, reports)
        self._warn_of_strangers()

    def _trace(self, record: Record, verdict: Verdict, reports: Mapping[str, Report]) -> None:
        coordinator, tree = self._station.coordinator, verdict.network
        dropped = coordinator.dropped + sum(report.dropped for report in reports.values())
        coordinator.dropped = 0
        if dropped and self._service:
            log.warning("malformed or oversized messages dropped: %d", dropped)
        for observer in self._observers:
            observer.traced(record, tree, reports, dropped)
        if reports and self._keeps_trace(record):
            known = self._forecast.model.network
            believed = known.without(known.index.keys() - tree.index.keys())
            roles = {node: coordinator.roster[node].role or 0 for node in tree.ids}
            trace = make_trace(record, self._setup.terms.timing, believed, roles, reports)
            self._folder.traces.append(
                trace | {"step_ms": self._step_ms or 1.0, "dropped": dropped}
            )

    def _keeps_trace(self, record: Record) -> bool:
        now, slowest = time.monotonic(), self._slowest
        self._slowest = max(slowest, record["latency_s"])
        early = record["number"] <= self._folder.rounds_logged + _TRACED_ROUNDS
        notable = record["latency_s"] > slowest or record["attempts"] > 1 or "replanned" in record
        if self._service and not (early or notable or now - self._traced_at > _TRACE_PERIOD_S):
            return False
        self._traced_at = now
        return True

    def _warn_of_strangers(self) -> None:
        for name in self._station.coordinator.strangers - self._reported_strangers:
            log.warning(
                "an agent with an id like %r is not in this network; check its --node",
                name[1:].rpartition("-")[0],
            )
            self._reported_strangers.add(name)
