"""Runs a Node for one attempt: in seconds, among named neighbours, and over a link that loses.

Its work is a `Read`, then a trial `Reduce` for each job that the Start asks to check, then the
node's reduces, and at the root a `Finish` for each job.

With real timing, a child stamps its last packet with the time for which its subtree has been at
work, and the parent counts that into its own stamp. If it is longer than the round has lasted when
it reaches the root, some node began early by at least the difference.
"""

import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from node_agent.model.buffer import Chunk, Packet, Tally
from node_agent.model.config import JobRole, JobSpec
from node_agent.model.node import JobResult, Node, too_large
from node_agent.model.rule import RELAY, ROOT, TICKS
from node_agent.model.slots import Timetable
from node_agent.model.work import INCOMPLETE, Finish, Incomplete, Read, Reduce, Work
from node_agent.protocol import wire
from node_agent.protocol.interim import Interim
from node_agent.protocol.messages import (
    SIZED_READINGS,
    Ack,
    Assignment,
    Data,
    InterimTimes,
    JobTrace,
    Message,
    NodeTrace,
    Poll,
    Progress,
    Start,
)
from node_agent.protocol.packing import pack_readings
from node_agent.protocol.routing import Router
from node_agent.protocol.topics import BASE
from node_agent.protocol.transport import Receiver, Sender, Window, tag_of
from node_agent.scheduler.sweeps import Choice

Send = Callable[[str, Message], None]
# The unit of a last packet's stamp with real timing. A stamp of up to 6.5 s then takes three bytes.
STAMP_S = 1e-4


class RootResult(NamedTuple):
    """What the root hands to the basestation. Some node began `early_s` before the start.

    After a result that `is_interim`, the attempt goes on.
    """

    attempt: int
    jobs: list[JobResult]
    tally: Tally
    ticks: int
    early_s: float = 0.0
    is_interim: bool = False

    @property
    def readings(self) -> int:
        return sum(job.readings for job in self.jobs)


def _progress(attempt: int, next_s: float) -> Progress:
    return Progress(attempt, math.ceil(1000 * next_s))


def _report_nothing() -> None:
    pass


def _part_in(earlier: JobSpec, specs: list[JobSpec], parts: list[JobRole]) -> JobRole:
    """Only the root is sure to have a reducer that no job has any more."""
    for spec, part in zip(specs, parts, strict=True):
        if spec.reducer == earlier.reducer:
            return part
    return parts[0]._replace(role=ROOT if parts[0].role == ROOT else RELAY)


class Attempt:
    """`origin` is the attempt's start. It and `timetable` are on this node's clock."""

    def __init__(
        self,
        me: str,
        start: Start,
        origin: float,
        assignment: Assignment,
        choices: list[Choice],
        window: Window,
        router: Router,
        send: Send,
        timetable: Timetable | None = None,
    ) -> None:
        self.number = start.attempt
        self.position, self._config = position, config = assignment.position, assignment.config
        self._jobs = [
            JobRole(choice.role, choice.applied_to(params))
            for choice, params in zip(choices, position.params, strict=True)
        ]
        self._specs = config.jobs
        if start.replay and start.replay.specs:
            self._specs = start.replay.specs
            self._jobs = [_part_in(spec, config.jobs, self._jobs) for spec in self._specs]
            choices = [Choice(job.role) for job in self._jobs]
        number, is_late = start.slot if timetable else start.round, start.replay is not None
        self.work: Work | None = Read(
            config, position.params, number, is_late, timetable, start.date, self._specs
        )
        self.wake_at: float | None = None
        self.error: str | None = None
        self._me, self._choices, self._send, self._start = me, choices, send, start
        self._origin, self._tick_s = origin, start.step_s / TICKS
        self._children = {
            child: (rank, Receiver(tag_of(self.number, boot), partial(send, child)))
            for rank, (child, boot) in enumerate(position.children.items())
        }
        # When the first node of the subtree began, at the latest.
        self._began = math.inf

        # With a reference to `self`, old attempts would pile up until a long garbage collection.
        def report_sending() -> None:
            # On a direct link, the parent sees all that moves, and its own way up is free.
            if not router.via(position.parent):
                send(BASE, _progress(start.attempt, 2 * window.between_reports_s))

        self._sender = Sender(
            tag_of(self.number, position.boot),
            window,
            wire.max_body(config.max_message),
            partial(send, position.parent or ""),
            report_sending,
        )
        self._progress_at = origin + max(config.progress_s, start.due_s - config.progress_s)
        self.interim: Interim | None = None
        if start.interim:
            self._prepare_interim(start.interim, window)
        self._node: Node | None = None
        self._waiting: list[tuple[int, Packet, int, bool]] = []
        # Each job's readings or the reason why it has none, until the node has them.
        self._own: list[Chunk | str] = []
        self._units = [0] * len(choices)
        # For the trace: each job's first readings, and the size of its last partial.
        self._samples: list[list[Any]] = [[] for _ in choices]
        self._partial_bytes = [0] * len(choices)
        self._skipped = 0
        self._gap: dict[str, str] = {}
        self._unchecked = [job for job in start.check if job < len(choices)]
        # The root finishes its jobs one after the other.
        self._unfinished: list[JobResult] = []
        self._results: list[JobResult] = []
        if start.replay is not None and not int.from_bytes(start.replay.rows) >> position.row & 1:
            self.done([[] for _ in choices], origin)

    @property
    def sent(self) -> int:
        return self._sender.sent

    @property
    def is_finished(self) -> bool:
        """Whether the node has sent all. Its parent may still lack some of it."""
        return bool(self._node and self._node.finished) and not self._sender.is_backed_up

    def receive(self, child: str, message: Data | Poll, now: float) -> bool:
        """False if the message is not of this attempt, or not from the child's assigned boot."""
        rank, receiver = self._children.get(child, (0, None))
        if receiver is None:
            return False
        if receiver.tag != message.tag:
            return self._receive_interim(child, message)
        awaited = receiver.awaited
        try:
            for packet, size, again in receiver.receive(message):
                if packet.job >= len(self._jobs):
                    raise wire.Malformed("it is of no known job")
                self._waiting.append((rank, packet, size, again))
                if self.interim:
                    self.interim.add_packet(child, packet, size, again)
                if packet.tally is not None and self._config.timing == "real":
                    self._began = min(self._began, now - packet.stamp * STAMP_S)
        except wire.Malformed as error:
            self._fail(f"a child sent a malformed packet: {error}")
        self._deliver(now)
        # The way down from a broker can be the slow one, and only the receiver sees that move.
        if receiver.awaited > awaited and now >= self._progress_at:
            usual_s = self._config.progress_s
            pause_s = min(max(usual_s, (now - self._origin) / 4), 4 * usual_s)
            self._progress_at = now + pause_s
            self._send(BASE, _progress(self.number, 2 * pause_s))
        return True

    def acknowledge(self, ack: Ack, now: float) -> None:
        if self.interim and ack.tag == self._interim_sender.tag:
            with contextlib.suppress(wire.TooLarge):
                self._interim_sender.acknowledge(ack, now)
        if ack.tag != self._sender.tag:
            return
        try:
            self._sender.acknowledge(ack, now)
        except wire.TooLarge as error:
            self._fail(str(error))

    @property
    def awaits_ack(self) -> bool:
        return self._sender.awaits_ack

    def poll(self) -> None:
        self._sender.poll()
        if self.interim:
            self._interim_sender.poll()

    def advance_interim(self, now: float) -> RootResult | None:
        """Send the interim result that has been made, or at the root return it."""
        interim = self.interim
        if interim is None:
            return None
        interim.advance(now)
        packets, interim.packets = interim.packets, []
        if packets:
            # The parent then has an earlier result or none, and says so.
            with contextlib.suppress(wire.TooLarge):
                self._interim_sender.add(packets, now)
        result, interim.result = interim.result, None
        return result and RootResult(self.number, *result, self._ticks(now), is_interim=True)

    def awaited(self) -> dict[str, int]:
        """The segment that is due from each child whose last packet is still to come."""
        unfinished = self._node.inbox.awaited if self._node else {}
        children = self._children.items()
        return {child: each.awaited for child, (rank, each) in children if rank in unfinished}

    def done(self, result: Any, now: float) -> RootResult | None:
        """`work` has given this result. The root's last work gives that of the attempt."""
        work, self.work = self.work, None
        if isinstance(work, Read):
            self._take_readings(result)
            self._check_or_begin(now)
        elif self._node is None:
            self._checked(too_large(result), now)
        elif isinstance(work, Reduce):
            self._partial_bytes[self._node.job] = len(result or b"")
            self._node.reduced(result, self._ticks(now))
        else:
            return self._finished(self._unfinished.pop(0)._replace(result=result))
        return None

    def failed(self, reason: str, now: float) -> RootResult | None:
        """A node without usable readings of its own still carries its children's packets."""
        work, self.work = self.work, None
        if isinstance(work, Read):
            self._begin([reason] * len(self._jobs), now)
        elif self._node is None:
            self._checked(reason, now)
        elif isinstance(work, Reduce):
            self._node.failed(reason, self._ticks(now))
        else:
            return self._finished(self._unfinished.pop(0).failed({self._me: reason}))
        return None

    def advance(self, now: float, slowdown: tuple[float, float]) -> None:
        node, self.wake_at = self._node, None
        self._began = min(self._began, max(self._origin, now))
        if node is None or self.work or self.error or self._results:
            return
        node.slowdown = slowdown
        node.advance(self._ticks(now))
        if node.to_reduce is not None:
            self.work = self._reduce(node.job, node.to_reduce)
        elif node.wake_at is not None:
            self.wake_at = self._origin + node.wake_at * self._tick_s + 1e-7
        if node.sent:
            packets, node.sent = node.sent, []
            if node.finished and self._config.timing == "real":
                at_work_s = max(0.0, now - self._began)
                packets[-1] = packets[-1]._replace(stamp=math.floor(at_work_s / STAMP_S))
            try:
                self._sender.add(packets, now)
            except wire.TooLarge as error:
                self._fail(str(error))
        elif node.finished and self.position.parent is None:
            self._unfinished = node.results()
            self._finish_next()

    def trace(self, dropped: int) -> NodeTrace:
        node = self._node
        actions, arrivals = (node.actions, node.inbox.arrivals) if node else ([], [])
        jobs = [
            JobTrace(self._units[job], choice.trigger, choice.flush, *self._sizes(job))
            for job, choice in enumerate(self._choices)
        ]
        boot, units = self.position.boot, sum(self._units)
        return NodeTrace(boot, self.number, units, actions, list(arrivals), dropped, jobs)

    def _prepare_interim(self, times: InterimTimes, window: Window) -> None:
        """Its transports have the attempt's tags with the last bit turned."""
        position, is_root = self.position, self.position.parent is None
        after_ms = times.root_ms - (0 if is_root else position.depth * times.step_ms)
        at = self._origin + after_ms / 1000
        self.interim = Interim(self._me, list(position.children), self._specs, is_root, at)
        self._interim_receivers = {
            child: Receiver(receiver.tag ^ 1, partial(self._send, child))
            for child, (_, receiver) in self._children.items()
        }
        send, max_body = partial(self._send, position.parent or ""), self._config.max_message
        self._interim_sender = Sender(
            self._sender.tag ^ 1, window, wire.max_body(max_body), send, _report_nothing
        )

    def _receive_interim(self, child: str, message: Data | Poll) -> bool:
        if self.interim is None or self._interim_receivers[child].tag != message.tag:
            return False
        try:
            for packet, _, _ in self._interim_receivers[child].receive(message):
                if packet.job >= len(self._jobs):
                    raise wire.Malformed("it is of no known job")
                self.interim.add_interim(child, packet)
        except wire.Malformed as error:
            self._fail(f"a child sent a malformed packet: {error}")
        return True

    def _sizes(self, job: int) -> tuple[int, int]:
        if self._config.timing != "real":
            return 0, 0
        sample = self._samples[job]
        return len(pack_readings(sample)) if sample else 0, self._partial_bytes[job]

    def _take_readings(self, by_job: list[list[Any] | str] | Incomplete) -> None:
        if isinstance(by_job, Incomplete):
            self._gap = {self._me: INCOMPLETE + by_job.reason}
            by_job = by_job.readings
        for given in by_job:
            if isinstance(given, str):
                self._own.append(given)
            elif self._config.source == "sensor":
                readings = [each for each in given if each is not None]
                self._skipped += len(given) - len(readings)
                self._own.append(Chunk.raw(readings))
            else:
                self._own.append(Chunk.raw(given))
        replay = self._start.replay
        for job in range(len(self._own)):
            if replay and job not in replay.jobs:
                self._own[job] = Chunk.raw([])

    def _check_or_begin(self, now: float) -> None:
        while self._unchecked:
            own = self._own[self._unchecked[0]]
            if isinstance(own, Chunk) and own.units:
                self.work = self._reduce(self._unchecked[0], [own])
                return
            self._unchecked.pop(0)
        own_by_job, self._own = self._own, []
        self._begin(own_by_job, now)

    def _checked(self, refusal: str | None, now: float) -> None:
        job = self._unchecked.pop(0)
        if refusal:
            self._own[job] = refusal
        self._check_or_begin(now)

    def _reduce(self, index: int, chunks: list[Chunk]) -> Reduce:
        job = self._specs[index]
        return Reduce(job.reducer, chunks, job.limit_s)

    def _finish_next(self) -> None:
        job = self._specs[len(self._results)]
        self.work = Finish(job.reducer, self._unfinished[0].state, job.limit_s)

    def _finished(self, result: JobResult) -> RootResult | None:
        assert self._node is not None
        self._results.append(result)
        if self._unfinished:
            self._finish_next()
            return None
        node, early_s = self._node, max(0.0, self._origin - self._began)
        return RootResult(self.number, self._results, node.tally(), node.clock, early_s)

    def _begin(self, own: list[Chunk | str], now: float) -> None:
        timing, number = self._config.timing, self._start.round
        self._node = Node(self._me, self._jobs, len(self._children), own, number, timing)
        self._node.lacking = self._gap | self._node.lacking
        self._node.skipped = self._skipped
        if self.interim:
            self.interim.add_own(own, self._node.lacking, self._skipped)
        self._units = [each.units if isinstance(each, Chunk) else 0 for each in own]
        for job, chunk in enumerate(own):
            if timing == "real" and isinstance(chunk, Chunk) and isinstance(chunk.body, list):
                self._samples[job] = chunk.body[:SIZED_READINGS]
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
