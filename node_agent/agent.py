"""The asyncio driver of a Peer: its timer, its work and its session with the broker."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Coroutine
from typing import Any

from node_agent.model.names import token
from node_agent.model.work import Prepare, Read, Work, WorkFailed
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import MqttSession
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.clock import BasestationClock
from node_agent.protocol.peer import Peer
from node_agent.protocol.topics import Topics
from node_agent.readings.source import LocalFiles, Source
from node_agent.reducers.executor import ReduceExecutor
from node_agent.runtime.timer import Timer

# Synthetic readings beyond these take long enough to make that the event loop must not wait.
_QUICK_UNITS = 50_000


def new_boot_id() -> int:
    return 1 << 62 | secrets.randbits(62)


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
        self.publish: Callable[[str, bytes], None] = lambda topic, payload: None
        self._source, self._executor = Source(node, files), executor
        self._on_result, self._timer = on_result, Timer(self.step)
        self._log: logging.Logger | None = None
        self._noted = ""
        self._working: tuple[Work, asyncio.Task[None]] | None = None

    async def serve(
        self,
        broker: Broker,
        log: logging.Logger | None = None,
        turns: asyncio.Semaphore | None = None,
    ) -> None:
        """Take part over a connection of its own, until cancelled."""
        peer, topics = self.peer, self.peer.topics
        # Two agents with one id then both stay connected, and the basestation hears of both.
        client_id = topics.client_id(f"{peer.token}-{peer.boot & 0xFFFFFFFF:08x}")
        filters = topics.filters(peer.token)
        session = MqttSession(broker, client_id, filters, self.receive, self.connected, peer.will())
        self.publish, self._log = session.publish, log
        try:
            await session.run(log=log, turns=turns)
        finally:
            self.stop()

    def stop(self) -> None:
        self._timer.set(None)
        self._abandon_work()

    def connected(self) -> None:
        self.peer.connected(time.monotonic())
        self.step()

    def receive(self, topic: str, payload: bytes) -> None:
        self.peer.receive(topic, payload, time.monotonic())
        self.step()

    def step(self) -> None:
        """Do all that is due, and arrange to be called when more is."""
        peer = self.peer
        while True:
            peer.advance(time.monotonic())
            work = peer.work
            if self._working and self._working[0] is work:
                break
            self._abandon_work()
            if work is None:
                break
            self._begin(work)
        outbox, peer.outbox = peer.outbox, []
        for topic, payload in outbox:
            self.transmit(topic, payload)
        self._timer.set(peer.wake_at)

    def transmit(self, topic: str, payload: bytes) -> None:
        self.publish(topic, payload)

    def _begin(self, work: Work) -> None:
        source, executor = self._source, self._executor
        try:
            if isinstance(work, Prepare):
                self._note("the basestation has given this node its place")
                source.prepare(work.config)
            if not isinstance(work, Read):
                if not executor.is_light(work):
                    return self._await(work, lambda: executor.elsewhere(work))
                result = executor.at_once(work)
            elif work.config.source == "sensor":
                return self._await(work, lambda: source.sensed(work))
            elif work.params.units > _QUICK_UNITS:
                return self._await(work, lambda: asyncio.to_thread(source.stored, work))
            else:
                result = source.stored(work)
        except WorkFailed as error:
            return self._fail(error)
        self._done(work, result)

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
        answer = self._source.spooled() if isinstance(work, Prepare) else result
        if root_result := self.peer.done(answer, time.monotonic()):
            self._on_result(root_result)

    def _fail(self, error: WorkFailed) -> None:
        self._note(str(error))
        self.peer.failed(str(error), time.monotonic())

    def _note(self, text: str) -> None:
        if self._log and text != self._noted:
            self._log.info("%s", text)
            self._noted = text

    def _abandon_work(self) -> None:
        if self._working:
            self._working[1].cancel()
            self._working = None
