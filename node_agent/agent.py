"""The asyncio driver of a Peer: its timer, its work and its sessions with brokers."""

import asyncio
import contextlib
import logging
import os
import zlib
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from node_agent.errors import BadInput
from node_agent.model.config import RunConfig
from node_agent.model.names import token
from node_agent.model.work import TIMED_OUT, Load, Prepare, Read, Work, WorkFailed
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import MqttSession
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.clock import BasestationClock
from node_agent.protocol.interim import Interim
from node_agent.protocol.messages import TcpCounts
from node_agent.protocol.peer import Peer
from node_agent.protocol.topics import SAMPLES, Topics
from node_agent.readings.source import LocalFiles, Source
from node_agent.reducers.executor import ReduceExecutor, ReducerWork
from node_agent.runtime import host
from node_agent.runtime.timer import Timer

if TYPE_CHECKING:
    from node_agent.sample_server import SampleServer

# Synthetic readings beyond these take long enough to make that the event loop must not wait.
_QUICK_UNITS = 50_000


def new_boot_id() -> int:
    return 1 << 62 | int.from_bytes(os.urandom(8)) >> 2


class Agent:
    """One boot of one node. Agents in a process share `clock` and `executor`.

    The root's agent runs in the basestation, which gives it its `boot` id and takes its results.
    """

    def __init__(
        self,
        node: str,
        topics: Topics,
        files: LocalFiles,
        clock: BasestationClock,
        executor: ReduceExecutor,
        boot: int | None = None,
        on_result: Callable[[RootResult], None] = lambda result: None,
    ) -> None:
        self.peer = Peer(token(node), topics, boot or new_boot_id(), clock)
        self._sessions: dict[str | None, MqttSession] = {}
        self.peer.tcp_counts = self._tcp_counts
        self._hop_urls: set[str] = set()
        self._hop_tasks: dict[str, asyncio.Task[None]] = {}
        self._tasks: asyncio.TaskGroup | None = None
        self._broker: Broker
        self._source, self._executor = Source(node, files, self._sensor_mended), executor
        self._files = files
        self._on_result, self._timer = on_result, Timer(self.step)
        self._recorder = self._source.recorder
        if self._recorder:
            self.peer.standing = self._recorder.standing
        self._node, self._samples_topic = node, topics.to(token(node), SAMPLES)
        self._sample_server: SampleServer | None = None
        self._surveying: asyncio.Task[None] | None = None
        self._log: logging.Logger | None = None
        self._noted = ""
        self._working: tuple[Work, asyncio.Task[None]] | None = None
        # An interim result must not wait for the attempt's work, which may be a sensor that hangs.
        self._interim: tuple[Interim, asyncio.Task[None]] | None = None

    async def serve(
        self,
        broker: Broker,
        log: logging.Logger | None = None,
        turns: asyncio.Semaphore | None = None,
    ) -> None:
        """Take part over a connection of its own, until cancelled."""
        peer = self.peer
        session = MqttSession(
            broker,
            self._client_id,
            peer.topics.filters(peer.token),
            self.receive,
            self.connected,
            peer.will(),
            quiet_s=lambda: peer.quiet_s(None, host.uptime()),
        )
        async with self.running(session, broker, log):
            await session.run(log=log, turns=turns)

    @contextlib.asynccontextmanager
    async def running(
        self, session: MqttSession, broker: Broker, log: logging.Logger | None = None
    ) -> AsyncIterator[None]:
        """The caller runs `session`, at the basestation's broker, and passes on what it hears."""
        self._sessions[None], self._log = session, log
        # A sensor is read by the noted timetable, even if no broker ever answers.
        recording = self._recorder.running() if self._recorder else contextlib.nullcontext()
        async with recording, asyncio.TaskGroup() as tasks:
            self._tasks, self._broker = tasks, broker
            try:
                yield
            finally:
                self._tasks = None
                self._keep_hops(set())
                self._timer.set(None)
                self._abandon_work()
                self._abandon_interim()
                if self._surveying:
                    self._surveying.cancel()

    async def has_stream(self, config: RunConfig) -> bool:
        """Loads the sensor ahead of the assignment, which will report any failure to do so."""
        return bool(self._recorder and await self._recorder.has_stream(config))

    def connected(self) -> None:
        self.peer.connected(host.uptime())
        self.step()

    def receive(self, topic: str, payload: bytes) -> None:
        if topic == self._samples_topic:
            self._serve_samples(payload)
        elif self.peer.receive(topic, payload, host.uptime()):
            # One step, in the event loop's next turn, serves a whole burst of packets.
            self._timer.set(0.0)
        else:
            self.step()

    def step(self) -> None:
        """Do all that is due, and arrange to be called when more is."""
        peer = self.peer
        while True:
            peer.advance(host.uptime())
            work = peer.work
            if self._working and self._working[0] is work:
                break
            self._abandon_work()
            if work is None:
                break
            self._begin(work)
        self._step_interim()
        outbox, peer.outbox = peer.outbox, []
        for url, topic, payload in outbox:
            self.transmit(url, topic, payload)
        if self._hop_urls is not peer.router.urls:
            self._keep_hops(peer.router.urls)
        self._timer.set(peer.wake_at)
        if peer.spool_request and self._tasks and not self._surveying:
            self._surveying = self._tasks.create_task(self._survey())

    def transmit(self, url: str | None, topic: str, payload: bytes) -> None:
        if session := self._sessions.get(url):
            session.publish(topic, payload)

    @property
    def _client_id(self) -> str:
        # Two agents with one id then both stay connected, and the basestation hears of both.
        return self.peer.topics.client_id(f"{self.peer.token}-{self.peer.boot & 0xFFFFFFFF:08x}")

    def _tcp_counts(self, url: str | None) -> TcpCounts | None:
        session = self._sessions.get(url)
        counts = session.tcp_counts() if session else None
        return TcpCounts(*counts) if counts else None

    def _keep_hops(self, urls: set[str]) -> None:
        self._hop_urls = urls
        for url in self._hop_tasks.keys() - urls:
            self._hop_tasks.pop(url).cancel()
            self._sessions.pop(url, None)
        for url in sorted(urls - self._hop_tasks.keys()):
            if self._tasks:
                self._hop_tasks[url] = self._tasks.create_task(self._serve_hop(self._broker, url))

    async def _serve_hop(self, broker: Broker, url: str) -> None:
        peer = self.peer

        def receive(topic: str, payload: bytes) -> None:
            # A parent's broker can vouch for neighbours, but not for the basestation.
            if topic in peer.hop_senders:
                self.receive(topic, payload)

        def connected() -> None:
            peer.router.connected(url)
            self.step()

        def lost() -> None:
            peer.hop_lost(url, host.uptime())
            self.step()

        try:
            session = self._sessions[url] = MqttSession(
                broker.at(url),
                f"{self._client_id}-{zlib.crc32(url.encode()):08x}",
                [peer.topics.hop(peer.token, "+")],
                receive,
                connected,
                on_down=lost,
                quiet_s=lambda: peer.quiet_s(url, host.uptime()),
            )
            await session.run(log=self._log)
        except BadInput as error:
            self._note(str(error))
            lost()

    def _begin(self, work: Work) -> None:
        source, executor = self._source, self._executor
        try:
            if isinstance(work, Prepare):
                self._note("the basestation has assigned this node its position")
                if (spec := work.config.own_scheduler) and self.peer.negotiation:
                    from node_agent.scheduler.own import load_own_copy

                    self.peer.negotiation.sweeps = load_own_copy(self._files.scheduler, spec)
                return self._await(work, lambda: self._prepare(work))
            if not isinstance(work, Read):
                if not executor.is_light(work):
                    return self._await(work, lambda: self._in_time(work))
                result = executor.at_once(work)
            elif work.config.source == "sensor":
                return self._await(work, lambda: self._sensed(work))
            elif sum(params.units for params in work.params) > _QUICK_UNITS:
                return self._await(work, lambda: asyncio.to_thread(source.stored, work))
            else:
                result = source.stored(work)
        except WorkFailed as error:
            return self._fail(error)
        self._done(work, result)

    def _step_interim(self) -> None:
        attempt = self.peer.attempt
        interim = attempt.interim if attempt else None
        if self._interim and self._interim[0] is not interim:
            self._abandon_interim()
        if attempt is None or interim is None:
            return
        if root_result := attempt.advance_interim(host.uptime()):
            self._on_result(root_result)
        if interim.work and not self._interim:
            self._interim = interim, asyncio.create_task(self._work_for(interim))

    async def _work_for(self, interim: Interim) -> None:
        while work := interim.work:
            try:
                is_light = self._executor.is_light(work)
                result = self._executor.at_once(work) if is_light else await self._in_time(work)
            except WorkFailed as error:
                interim.failed(str(error))
            else:
                interim.done(result)
        self._interim = None
        self.step()

    def _abandon_interim(self) -> None:
        if self._interim:
            self._interim[1].cancel()
            self._interim = None

    async def _prepare(self, work: Prepare) -> None:
        await self._source.prepare(work)
        if not work.config.is_removed:
            await self._load_reducers(work.config)

    async def _sensed(self, read: Read) -> Any:
        assert self._recorder is not None
        try:
            return await self._recorder.read(read)
        finally:
            if self._recorder.has_news(read):
                self.peer.send_status(host.uptime())

    async def _survey(self) -> None:
        """Answers the latest request for what the spool holds."""
        request, timetable = self.peer.spool_request, self.peer.timetable
        self.peer.spool_request = None
        if request and timetable and self._recorder:
            holdings = await self._recorder.holdings(timetable, request.first, request.until)
            if holdings:
                self.peer.report_spool(request, holdings)
        self._surveying = None
        self.step()

    def _serve_samples(self, request: bytes) -> None:
        # An agent that is never asked does not spend memory on this code.
        from node_agent.sample_server import SampleServer

        if self._recorder and self._tasks:
            if self._sample_server is None:
                send = partial(self.transmit, None, self.peer.topics.to(SAMPLES, self.peer.token))
                self._sample_server = SampleServer(self._node, self._recorder.journal, send)
            self._tasks.create_task(self._sample_server.answer(request))

    def _sensor_mended(self) -> None:
        if self._tasks:
            self.peer.prepare_again()
            self.step()

    async def _load_reducers(self, config: RunConfig) -> None:
        """A node that can load none refuses. Otherwise a job fails only where it must reduce."""
        failures = []
        for job in config.jobs:
            load = Load(job.reducer, job.limit_s)
            try:
                if self._executor.is_light(load):
                    self._executor.at_once(load)
                else:
                    await self._in_time(load)
            except WorkFailed as failure:
                failures.append(failure)
        if len(failures) == len(config.jobs):
            raise failures[0]

    async def _in_time(self, work: ReducerWork) -> Any:
        """The executor ends the process of work that has been given up."""
        try:
            async with asyncio.timeout(work.limit_s):
                return await self._executor.elsewhere(work)
        except TimeoutError:
            raise WorkFailed(
                f"{TIMED_OUT} in {work.limit_s:.3g} s; "
                "if that is normal, raise the job's reduce_timeout"
            ) from None

    def _await(self, work: Work, start: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        async def finish() -> None:
            try:
                result = await start()
                if self.peer.work is work:
                    self._done(work, result)
            except WorkFailed as error:
                if self.peer.work is work:
                    self._fail(error)
            self._working = None
            self.step()

        self._working = work, asyncio.create_task(finish())

    def _done(self, work: Work, result: Any) -> None:
        if root_result := self.peer.done(result, host.uptime()):
            self._on_result(root_result)

    def _fail(self, error: WorkFailed) -> None:
        self._note(str(error))
        if root_result := self.peer.failed(str(error), host.uptime()):
            self._on_result(root_result)

    def _note(self, text: str) -> None:
        if self._log and text != self._noted:
            self._log.info("%s", text)
            self._noted = text

    def _abandon_work(self) -> None:
        if self._working:
            self._working[1].cancel()
            self._working = None
