"""Interim results: what a subtree has so far, in case the round is not over by its deadline.

The attempt itself is never cut off. It mixes the children's packets as they come, so nothing of it
could be said to hold a node's readings whole. An interim result is made beside it, from whole
parts only: the node's own readings, all packets of each child that has finished, and the latest
interim result of each child that has not. It names the children of which it has neither. So a node
is in it whole or not at all, and a round that ends in time is as if there had been none.

A node that still waits makes its first one at the time that the Start gives, which is earlier the
deeper it is, or as soon as it has one from every child that it waits for. It makes another
whenever it has learned more. So the times only save messages, and a late one loses no subtree.

An interim result is one packet for each job. It has a transport of its own to the parent, where it
replaces the one before.
"""

import math
from collections.abc import Generator, Sequence
from typing import Any

from node_agent.model.buffer import Account, Chunk, Packet, Tally
from node_agent.model.config import JobSpec
from node_agent.model.node import JobResult
from node_agent.model.work import Finish, Reduce, WorkFailed

# The reason of a child in a tally's `lacking`. It stands for the child's whole subtree.
OVERDUE = "its readings had not come by the deadline"
SLOW_SENSOR = "its sensor had not answered by the deadline"

_Steps = Generator[Reduce | Finish, Any, None]


class _Sum:
    """Whole parts added up: by job their chunks and their account, and their tally."""

    def __init__(self, jobs: int) -> None:
        self.chunks: list[list[Chunk]] = [[] for _ in range(jobs)]
        self.accounts = [Account(0, {}, {})] * jobs
        self.tally = Tally(0, 0, 0, {})

    def add(self, packets: Sequence[Packet]) -> None:
        for packet in packets:
            self.chunks[packet.job] += (chunk for chunk in packet.chunks if chunk.readings)
            if new := packet.account:
                old = self.accounts[packet.job]
                self.accounts[packet.job] = Account(
                    old.readings + new.readings,
                    old.lacking | new.lacking,
                    old.failure or new.failure,
                )
            if packet.tally:
                self.count(packet.tally)

    def count(self, new: Tally) -> None:
        old = self.tally
        self.tally = Tally(
            old.messages + new.messages,
            old.size + new.size,
            old.recovered + new.recovered,
            old.lacking | new.lacking,
            old.skipped + new.skipped,
        )

    def packets(self) -> list[Packet]:
        last = len(self.chunks) - 1
        return [
            Packet(0, chunks, self.accounts[job], self.tally if job == last else None, job)
            for job, chunks in enumerate(self.chunks)
        ]


class Interim:
    """For one attempt. The first result is due `at` that instant.

    The owner calls `advance`, answers `work` with `done` or `failed`, and takes what appears in
    `packets` or, at the root, in `result`.
    """

    def __init__(
        self, me: str, children: Sequence[str], specs: list[JobSpec], is_root: bool, at: float
    ) -> None:
        self.work: Reduce | Finish | None = None
        self.packets: list[Packet] = []
        self.result: tuple[list[JobResult], Tally] | None = None
        self._me, self._specs, self._is_root, self._at = me, specs, is_root, at
        self._has_own, self._has_news = False, True
        # By child that has not finished: its packets so far, its latest interim result, and the
        # beginning of its next one.
        self._unfinished: dict[str, list[Packet]] = {child: [] for child in children}
        self._latest: dict[str, list[Packet]] = {}
        self._coming: dict[str, list[Packet]] = {}
        # What no later result can replace is reduced only once. `_final` is still to be added.
        self._settled = _Sum(len(specs))
        self._final: list[Packet] = []
        self._steps: _Steps | None = None

    @property
    def wake_at(self) -> float:
        return self._at if self._is_wanted else math.inf

    def add_own(self, own: Sequence[Chunk | str], lacking: dict[str, str], skipped: int) -> None:
        """`lacking` is the node's own entry in the tally, which holds for all jobs."""
        for job, held in enumerate(own):
            if isinstance(held, Chunk):
                self._final.append(Packet(0, [held], Account(held.readings, {}, {}), None, job))
            elif lacking.get(self._me) != held:
                self._final.append(Packet(0, [], Account(0, {self._me: held}, {}), None, job))
        self._settled.count(Tally(0, 0, 0, dict(lacking), skipped))
        self._has_own = self._has_news = True

    def add_packet(self, child: str, packet: Packet, size: int, again: bool) -> None:
        """Of the attempt itself."""
        if child not in self._unfinished:
            return
        self._settled.count(Tally(1, size, int(again), {}))
        self._unfinished[child].append(packet)
        if packet.tally is not None:
            self._final += self._unfinished.pop(child)
            self._has_news = True

    def add_interim(self, child: str, packet: Packet) -> None:
        self._coming.setdefault(child, []).append(packet)
        if packet.tally is None:
            return
        self._latest[child] = self._coming.pop(child)
        self._has_news |= child in self._unfinished
        if self._has_own and self._latest.keys() >= self._unfinished.keys():
            self._at = -math.inf

    def advance(self, now: float) -> None:
        if now >= self.wake_at:
            self._has_news, self._steps = False, self._make()
            self.done(None)

    def done(self, result: Any) -> None:
        assert self._steps is not None
        try:
            self.work = self._steps.send(result)
        except StopIteration:
            self.work = self._steps = None

    def failed(self, reason: str) -> None:
        assert self._steps is not None
        try:
            self.work = self._steps.throw(WorkFailed(reason))
        except StopIteration:
            self.work = self._steps = None

    @property
    def _is_wanted(self) -> bool:
        """A node that has all it needs is no slower to finish the attempt itself."""
        is_waiting = bool(self._unfinished) or not self._has_own
        return is_waiting and self._has_news and self._steps is None

    def _make(self) -> _Steps:
        # Packets go on coming while the reduces run, so what is in this result is fixed first.
        settled, whole = self._settled, _Sum(len(self._specs))
        settled.add(self._final)
        self._final = []
        lacking = {} if self._has_own else {self._me: SLOW_SENSOR}
        for child in self._unfinished:
            if child in self._latest:
                whole.add(self._latest[child])
            else:
                lacking[child] = OVERDUE
        whole.count(Tally(0, 0, 0, lacking))
        settled_tally = settled.tally
        yield from self._reduce(settled)
        whole.add([packet._replace(tally=None) for packet in settled.packets()])
        whole.count(settled_tally)
        yield from self._reduce(whole)
        if self._is_root:
            yield from self._finish(whole)
        else:
            self.packets += whole.packets()

    def _reduce(self, parts: _Sum) -> _Steps:
        for job, spec in enumerate(self._specs):
            chunks, account = parts.chunks[job], parts.accounts[job]
            if account.failure:
                parts.chunks[job] = []
            elif len(chunks) > 1 or (chunks and not isinstance(chunks[0].body, bytes)):
                try:
                    unpacked = [chunk.unpacked() for chunk in chunks]
                    state = yield Reduce(spec.reducer, unpacked, spec.limit_s)
                    parts.chunks[job] = [Chunk(1, sum(each.readings for each in chunks), state)]
                except WorkFailed as error:
                    # A relay need not have the reducer, so only the root's failure is the job's.
                    if self._is_root:
                        parts.accounts[job] = account._replace(failure={self._me: str(error)})
                        parts.chunks[job] = []

    def _finish(self, whole: _Sum) -> _Steps:
        results = []
        for spec, chunks, account in zip(self._specs, whole.chunks, whole.accounts, strict=True):
            _, readings, state = chunks[0] if chunks else Chunk(0, 0, None)
            assert state is None or isinstance(state, bytes)
            result = JobResult(account, readings, state)
            try:
                result = result._replace(result=(yield Finish(spec.reducer, state, spec.limit_s)))
            except WorkFailed as error:
                result = result.failed({self._me: str(error)})
            results.append(result)
        self.result = results, whole.tally
