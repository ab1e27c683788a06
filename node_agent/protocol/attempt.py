"""Runs a Node for one attempt: in seconds, among named neighbours, and over a link that loses."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from node_agent.model.buffer import Chunk, Packet, Tally
from node_agent.model.config import MAX_BYTES
from node_agent.model.node import Node
from node_agent.model.rule import TICKS
from node_agent.model.slots import Timetable
from node_agent.model.work import INCOMPLETE, Finish, Incomplete, Read, Reduce, Work
from node_agent.protocol import wire
from node_agent.protocol.messages import (
    Ack,
    Assignment,
    Data,
    Message,
    NodeTrace,
    Poll,
    Progress,
    Start,
)
from node_agent.protocol.routing import Router
from node_agent.protocol.topics import BASE
from node_agent.protocol.transport import Receiver, Sender, Window
from node_agent.scheduler.sweeps import Choice

Send = Callable[[str, Message], None]


class RootResult(NamedTuple):
    """What the root hands to the basestation. `readings` is how many went into `result`.

    `state` is the partial aggregate that `result` was finished from.
    """

    attempt: int
    result: Any
    readings: int
    tally: Tally
    ticks: int
    state: bytes | None = None


def _progress(attempt: int, next_s: float) -> Progress:
    return Progress(attempt, math.ceil(1000 * next_s))


class Attempt:
    """`origin` is the attempt's start. It and `timetable` are on this node's clock."""

    def __init__(
        self,
        me: str,
        start: Start,
        origin: float,
        assignment: Assignment,
        choice: Choice,
        window: Window,
        router: Router,
        send: Send,
        timetable: Timetable | None = None,
    ) -> None:
        self.number = start.attempt
        self.position, self._config = position, config = assignment.position, assignment.config
        # `params` may be slowed for a while, and `planned` stay.
        self.params = self.planned = choice.applied_to(position.params)
        number, is_late = start.slot if timetable else start.round, start.replay is not None
        self.slowdown = (1.0, 1.0)
        self.work: Work | None = Read(
            config, self.params, start.series, number, is_late, timetable, position.jobs
        )
        self.wake_at: float | None = None
        self.error: str | None = None
        self._me, self._choice, self._send, self._start = me, choice, send, start
        self._origin, self._tick_s = origin, start.step_s / TICKS
        self._children = {
            child: (rank, Receiver(self.number, partial(send, child)))
            for rank, child in enumerate(position.children)
        }

        # With a reference to `self`, old attempts would pile up until a long garbage collection.
        def report_sending() -> None:
            # On a direct link, the parent sees all that moves, and its own way up is free.
            if not router.via(position.parent):
                send(BASE, _progress(start.attempt, 2 * window.segment_s))

        self._sender = Sender(
            self.number,
            position.boot,
            window,
            wire.max_body(config.max_message),
            partial(send, position.parent or ""),
            report_sending,
        )
        self._progress_at = origin + max(config.progress_s, start.due_s - config.progress_s)
        self._node: Node | None = None
        self._waiting: list[tuple[int, Packet, int, bool]] = []
        self._units = self._readings = 0
        self._ended = False
        self._gap: dict[str, str] = {}
        if start.replay is not None and not int.from_bytes(start.replay) >> position.row & 1:
            self.done([], origin)

    @property
    def sent(self) -> int:
        return self._sender.sent

    def receive(self, child: str, message: Data | Poll, now: float) -> None:
        if self.position.children.get(child) != message.boot:
            return
        rank, receiver = self._children[child]
        awaited = receiver.awaited
        try:
            for packet, size, again in receiver.receive(message):
                self._waiting.append((rank, packet, size, again))
        except wire.Malformed as error:
            self._fail(f"a child sent a malformed packet: {error}")
        self._deliver(now)
        # The way down from a broker can be the slow one, and only the receiver sees that move.
        if receiver.awaited > awaited and now >= self._progress_at:
            usual_s = self._config.progress_s
            pause_s = min(max(usual_s, (now - self._origin) / 4), 4 * usual_s)
            self._progress_at = now + pause_s
            self._send(BASE, _progress(self.number, 2 * pause_s))

    def acknowledge(self, ack: Ack, now: float) -> None:
        try:
            self._sender.acknowledge(ack, now)
        except wire.TooLarge as error:
            self._fail(str(error))

    @property
    def awaits_ack(self) -> bool:
        return self._sender.awaits_ack

    def poll(self) -> None:
        self._sender.poll()

    def awaited(self) -> dict[str, int]:
        """The segment that is due from each child whose last packet is still to come."""
        unfinished = self._node.inbox.awaited if self._node else {}
        children = self._children.items()
        return {child: each.awaited for child, (rank, each) in children if rank in unfinished}

    def done(self, result: Any, now: float) -> RootResult | None:
        """`work` has given this result. The root's last work gives that of the attempt."""
        work, self.work = self.work, None
        if isinstance(work, Read):
            result = self._own_readings(result)
            if self._start.check and result:
                self.work = Reduce(self._config.reducer, [Chunk.raw(result)])
            else:
                self._begin(result, self._gap, now)
        elif self._node is None:
            assert isinstance(work, Reduce) and isinstance(work.chunks[0].body, list)
            if len(result) < MAX_BYTES:
                self._begin(work.chunks[0].body, self._gap, now)
            else:
                self.failed(str(wire.TooLarge(len(result))), now)
        elif isinstance(work, Reduce):
            self._node.reduced(result, self._ticks(now))
        else:
            assert isinstance(work, Finish)
            tally, ticks = self._node.tally(), self._node.clock
            self._ended = True
            return RootResult(self.number, result, self._readings, tally, ticks, work.state)
        return None

    def failed(self, reason: str, now: float) -> RootResult | None:
        """A node without usable readings of its own still carries its children's packets."""
        self.work = None
        if self._node is None:
            self._begin([], {self._me: reason}, now)
        else:
            self._fail(reason)
        return None

    def advance(self, now: float) -> None:
        node, self.wake_at = self._node, None
        if node is None or self.work or self.error or self._ended:
            return
        node.params = self.params
        node.advance(self._ticks(now))
        if node.to_reduce is not None:
            self.work = self._reduce(node.to_reduce)
        elif node.wake_at is not None:
            self.wake_at = self._origin + node.wake_at * self._tick_s + 1e-7
        if node.sent:
            packets, node.sent = node.sent, []
            try:
                self._sender.add(packets, now)
            except wire.TooLarge as error:
                self._fail(str(error))
        elif node.finished and self.position.parent is None:
            self.work = self._conclude()

    def trace(self, dropped: int) -> NodeTrace:
        node = self._node
        actions, arrivals = (node.actions, node.inbox.arrivals) if node else ([], [])
        boot, (_, *tuning) = self.position.boot, self._choice
        return NodeTrace(boot, self.number, self._units, actions, list(arrivals), dropped, *tuning)

    def _own_readings(self, read: list[Any] | Incomplete) -> list[Any]:
        if not isinstance(read, Incomplete):
            return read
        self._gap = {self._me: INCOMPLETE + read.reason}
        return read.readings

    def _reduce(self, chunks: list[Chunk]) -> Reduce:
        return Reduce(self._config.reducer, chunks)

    def _conclude(self) -> Finish:
        assert self._node is not None
        self._readings, state = self._node.aggregate()
        return Finish(self._config.reducer, state)

    def _begin(self, readings: list[Any], lacking: dict[str, str], now: float) -> None:
        given = len(readings)
        if self._config.source == "sensor":
            readings = [each for each in readings if each is not None]
        own, timing, number = Chunk.raw(readings), self._config.timing, self._start.round
        self._node = Node(self.params, self._choice.role, len(self._children), own, number, timing)
        self._node.lacking, self._units = lacking, own.units
        self._node.skipped = given - len(readings)
        if timing != "paced":
            self._node.clock = max(0, self._ticks(now))
        self._deliver(now)

    def _deliver(self, now: float) -> None:
        if self._node:
            for rank, packet, size, again in self._waiting:
                self._node.inbox.add(rank, packet, max(0, self._ticks(now)), size, again)
            self._waiting.clear()

    def _fail(self, reason: str) -> None:
        self.error = self.error or reason

    def _ticks(self, now: float) -> int:
        return min(math.floor((now - self._origin) / self._tick_s), (1 << 63) - 1)
