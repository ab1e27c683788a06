"""The asyncio driver of the Coordinator, with the root's agent beside it on one connection."""

import asyncio
import contextlib
import logging
import math
import statistics
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from basestation.network.tree import Network
from basestation.planning.prepared import PreparedRun
from basestation.protocol.coordinator import Coordinator
from basestation.protocol.epochs import Heard
from basestation.protocol.round import RoundRequest, RoundResult
from basestation.rounds.prediction.auto_step import HostCosts
from basestation.runlog.folder import RunFolder, shard_path
from basestation.runlog.kept_reducers import kept_reducers
from basestation.runlog.stages import Stages
from basestation.scenario.job_list import own_reducers
from node_agent.agent import Agent, new_boot_id
from node_agent.errors import RootwardError
from node_agent.model.buffer import Chunk
from node_agent.model.config import ReducerSpec
from node_agent.model.names import token
from node_agent.model.work import Finish, Reduce
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import MqttSession
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.clock import SameClock
from node_agent.protocol.messages import NodeTrace
from node_agent.protocol.topics import BASE, Topics
from node_agent.readings.source import LocalFiles
from node_agent.reducers.executor import ReduceExecutor
from node_agent.runtime import host
from node_agent.runtime.timer import Timer


def local_files(prepared: PreparedRun, node: str, shards: Path, run_folder: Path) -> LocalFiles:
    """For an agent on the basestation's own host."""
    readings = shard_path(shards, node) if prepared.table else None
    spool = run_folder / "spool" / f"{token(node)}.spool"
    return LocalFiles(
        readings, prepared.scenario.readings.sensor, spool, scheduler=prepared.scheduler_file
    )


def hop_brokers(network: Network, broker: Broker) -> dict[str, str | None]:
    """The URL of each node's own broker, or None where that is the basestation's."""
    named = zip(network.ids, network.brokers or (), strict=False)
    urls = {node: broker.at(url).url for node, url in named if url}
    return {node: None if url == broker.url else url for node, url in urls.items()}


def _seconds_until(deadline: float) -> float | None:
    return None if deadline == math.inf else max(0.0, deadline - host.uptime())


class Basestation:
    def __init__(
        self,
        prepared: PreparedRun,
        folder: RunFolder,
        broker: Broker,
        topics: Topics,
        shards: Path,
        executor: ReduceExecutor | None = None,
    ) -> None:
        boot, self.began = new_boot_id(), host.uptime()
        stages = Stages.from_json(folder.state.get("stages", ()))
        self.coordinator = Coordinator(
            prepared.model,
            prepared.config,
            topics,
            boot,
            hop_brokers(prepared.model.network, broker),
            stages.leavers(prepared.model.network.ids),
        )
        self.topics = topics
        root = prepared.model.network.ids[0]
        own = (*own_reducers(prepared.scenario), *kept_reducers(stages))
        self._executor = executor or ReduceExecutor(own)
        files = local_files(prepared, root, shards, folder.path)
        files = files._replace(sensor_process=folder.state["kind"] == "basestation")
        self.root = Agent(root, topics, files, SameClock(), self._executor, boot, self._finished)
        self._inbound = topics.to(BASE, "")
        filters = [*topics.filters(token(root)), topics.to(BASE, "+"), topics.watch]
        self.session = MqttSession(
            broker, topics.client_id(BASE), filters, self._receive, self._connected
        )
        self._timer = Timer(self._step)
        self._waiter: tuple[Callable[[], object], asyncio.Event] | None = None
        self._broker, self._patience = broker, prepared.config.patience
        self.watched = asyncio.Event()

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        log = logging.getLogger("rootward")
        root = self.root.running(self.session, self._broker)
        async with self._executor, root, asyncio.TaskGroup() as tasks:
            session = tasks.create_task(self.session.run(must_connect=True, log=log))
            try:
                if not await self._until(lambda: self.coordinator.detector.root.present, 30):
                    raise RootwardError(
                        f"the broker at {self._broker.url} does not carry our messages; "
                        f"let its ACL allow {self.topics.prefix}/#"
                    )
                yield
                await self.session.drain(self._patience)
            finally:
                session.cancel()
                self._timer.set(None)

    async def wait_for_agents(self, seconds: float) -> list[str]:
        """Wait until every node has spoken, or for about that long. Returns those that have not."""
        waiting = list(self.coordinator.roster.members.values())

        def everyone() -> bool:
            while waiting and (waiting[-1].health.present or waiting[-1].refusal):
                waiting.pop()
            return not waiting

        await self._until(everyone, seconds)
        # On a slow link, the answers may be on their way one behind the other.
        absent, roster = math.inf, self.coordinator.roster
        while absent > (absent := len(roster.absent())):
            await self._until(everyone, self._answers_s)
        return self.coordinator.roster.absent()

    async def wait_for_another(self, seconds: float) -> bool:
        """False if no absent node has come back in that time."""
        absent = len(self.coordinator.roster.absent())
        return await self._until(lambda: len(self.coordinator.roster.absent()) < absent, seconds)

    async def roll_call(self) -> None:
        """Ask every node for its Status, and wait a little for those that are there."""
        roster = self.coordinator.roster
        await self._time_answers(None, len(roster.members) - len(roster.absent()))

    def take_standings(self) -> list[Heard]:
        """Those that have come since the last call, oldest first."""
        standings, self.coordinator.standings = self.coordinator.standings, {}
        return sorted(standings.values(), key=lambda heard: heard.at)

    async def measure_costs(self) -> HostCosts:
        roster = self.coordinator.roster
        present = len(roster.members) - len(roster.absent())
        all_s = statistics.median([await self._time_answers(None, present) for _ in range(3)])
        there_and_back = [await self._time_answers(self.root.peer.token, 1) for _ in range(5)]
        return HostCosts(statistics.median(there_and_back) / 2, all_s / present)

    def book(self, request: RoundRequest, period: float, rounds: float, way_s: float) -> bool:
        """Whether that round is booked. A new booking has up to `rounds`, and needs `way_s`."""
        starts, now = self.coordinator.starts, host.uptime()
        if not starts.is_booked(request) and now + way_s < request.at:
            starts.book(request, period, rounds, now)
            self._step()
        return starts.is_booked(request)

    async def run_round(
        self, request: RoundRequest, on_start: Callable[[float], None]
    ) -> RoundResult:
        current = self.coordinator.begin(request, host.uptime())
        self._step()
        await self._until(lambda: current.first_start or current.result)
        if current.first_start:
            on_start(current.first_start)
        await self._until(lambda: current.result)
        assert current.result is not None
        return current.result

    async def run_until(self, request: RoundRequest, deadline: float) -> RoundResult | None:
        """None if the round has not ended by that instant, and was abandoned."""
        current = self.coordinator.begin(request, host.uptime())
        self._step()
        if await self._until(lambda: current.result, _seconds_until(deadline)):
            return current.result
        self.coordinator.abandon(host.uptime())
        return None

    async def ask_spools(self, firsts: Mapping[str, int], until: int, deadline: float) -> None:
        """Ask these nodes about their slots from that one on, and wait while answers come."""
        reports = self.coordinator.spool_reports
        for node, first in firsts.items():
            self.coordinator.request_spool(node, first, until)
        self._step()
        came = -1
        while came < (came := len(reports)):
            seconds = min(self._answers_s, max(0.0, deadline - host.uptime()) / 2)
            await self._until(lambda: reports.keys() >= firsts.keys(), seconds)

    async def merge(
        self, partials: Iterable[tuple[int, bytes | None]], reducer: ReducerSpec
    ) -> tuple[bytes | None, Any]:
        """The partial and the result of these partials, each of so many readings, together."""
        chunks = [Chunk(1, readings, state) for readings, state in partials if state is not None]
        state = await self._perform(Reduce(reducer, chunks))
        return state, await self._perform(Finish(reducer, state))

    async def _perform(self, work: Reduce | Finish) -> Any:
        executor = self._executor
        return executor.at_once(work) if executor.is_light(work) else await executor.elsewhere(work)

    async def collect(self, round_result: RoundResult, until: float) -> dict[str, NodeTrace]:
        """The agents' traces. They are asked for once, and some may not come `until` then."""
        coordinator = self.coordinator
        if round_result.root_result is None or round_result.is_cut_off:
            return {}
        coordinator.request_traces(round_result.root_result.attempt)
        self._step()
        alive = sum(not coordinator.detector.nodes[node].gone for node in round_result.network.ids)
        came = -1
        while came < (came := len(coordinator.traces)):
            seconds = min(self._answers_s, max(0.0, until - host.uptime()))
            await self._until(lambda: len(coordinator.traces) >= alive, seconds)
        return {n: r for n, r in coordinator.traces.items() if n in round_result.network.index}

    @property
    def _answers_s(self) -> float:
        return 4 * self.coordinator.detector.answer_s

    async def _time_answers(self, recipient: str | None, answers: int) -> float:
        coordinator, began = self.coordinator, host.uptime()
        wanted = coordinator.answers + answers
        coordinator.request_status(began, recipient)
        self._step()
        await self._until(lambda: coordinator.answers >= wanted, self._answers_s)
        return host.uptime() - began

    async def _until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        if not condition():
            self._waiter = condition, asyncio.Event()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._waiter[1].wait()
            self._waiter = None
        return bool(condition())

    def _connected(self) -> None:
        self.coordinator.connected(host.uptime())
        self._step()

    def _receive(self, topic: str, payload: bytes) -> None:
        if topic.startswith(self._inbound):
            self.coordinator.receive(topic, payload, host.uptime())
            self._step()
        elif topic == self.topics.watch:
            self.watched.set()
        else:
            self.root.receive(topic, payload)

    def _finished(self, root_result: RootResult) -> None:
        self.coordinator.root_finished(root_result, host.uptime())
        self._step()

    def _step(self) -> None:
        coordinator = self.coordinator
        coordinator.advance(host.uptime())
        outbox, coordinator.messenger.outbox = coordinator.messenger.outbox, []
        for topic, payload in outbox:
            self.session.publish(topic, payload)
        self._timer.set(coordinator.wake_at)
        if self._waiter and self._waiter[0]():
            self._waiter[1].set()
