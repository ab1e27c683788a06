"""A node that works on several jobs, one action at a time. See docs/jobs.md.

Each job has a buffer and a role of its own, and `rule.decide` says what it would do next. A job
that would send goes before one that would reduce, and equals take turns. All jobs' packets share
the link, so one inbox orders them. Beyond those of `Node`, the invariants are:

- A link's stamps rise strictly, since even an empty packet takes a tick. A paced parent that has a
  stamp therefore has every packet up to it, of whichever job.
- Each job ends on each link with an `Account`, and the last job to end also brings the `Tally`.
- A job that has failed holds nothing, but still ends in that way, so no other job waits for it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from node_agent.model import rule
from node_agent.model.buffer import Account, Buffer, Chunk, Packet, Part
from node_agent.model.config import MAX_BYTES, JobRole
from node_agent.model.node import Node
from node_agent.model.rule import Action

# Room for the rest of the packet in which a partial travels.
_MAX_PARTIAL = MAX_BYTES // 2


class JobResult(NamedTuple):
    """What the root has of one job: a partial of so many `readings`, and its finished `result`."""

    account: Account
    readings: int
    state: bytes | None
    result: Any = None


class _Job:
    def __init__(self, given: JobRole, children: int, own: Chunk) -> None:
        self.role, self.params = given
        self.buffer = Buffer(self.params.job.packet)
        self.buffer.add(own)
        self.account = Account(own.readings, {}, {})
        self.unfinished, self.unreduced = children, own.units > 0
        self.just_reduced = self.finished = False

    def decide(self) -> int:
        return rule.decide(
            self.role,
            self.buffer.units,
            self.params.job.min_input,
            self.just_reduced,
            self.unreduced,
            not self.unfinished,
        )

    def receive(self, chunks: list[Chunk], account: Account | None) -> None:
        for chunk in () if self.account.failure else chunks:
            self.buffer.add(chunk)
            self.unreduced = True
        if account:
            self.unfinished -= 1
            self.account.lacking.update(account.lacking)
            self.account = self.account._replace(readings=self.account.readings + account.readings)
            if account.failure:
                self.fail(account.failure)

    def fail(self, failure: dict[str, str]) -> None:
        self.account = self.account._replace(failure=self.account.failure or failure)
        self.buffer, self.unreduced = Buffer(self.params.job.packet), False


class JointNode(Node):
    """`own` has each job's readings, or the reason why the node, `me`, has none for it.

    `job` is the index of the job that acted last, and so the one that `to_reduce` is of.
    """

    def __init__(
        self,
        me: str,
        jobs: Sequence[JobRole],
        children: int,
        own: Sequence[Chunk | str],
        round_number: int,
        timing: str,
    ) -> None:
        nothing = Chunk.raw([])
        super().__init__(jobs[0].params, jobs[0].role, children, nothing, round_number, timing)
        self.job, self.slowdown = -1, (1.0, 1.0)
        self._me, self._jobs = me, list[_Job]()
        for given, held in zip(jobs, own, strict=True):
            self._jobs.append(_Job(given, children, nothing if isinstance(held, str) else held))
            if isinstance(held, str):
                self._jobs[-1].account.lacking[me] = held
        self._readings = sum(job.account.readings for job in self._jobs)

    def reduced(self, state: bytes | None, now: int) -> None:
        assert self.to_reduce is not None
        if state and len(state) > _MAX_PARTIAL:
            why = f"a partial of {len(state):,} bytes is over the limit of {_MAX_PARTIAL:,}"
            return self.failed(why, now)
        job = self._jobs[self.job]
        sizes = job.params.job
        units = rule.reduced_units(self.actions[-1].units, sizes.input, sizes.output)
        job.buffer.add(Chunk(units, sum(chunk.readings for chunk in self.to_reduce), state))
        job.unreduced = False
        self._end_reduce(now)

    def failed(self, reason: str, now: int) -> None:
        """The reduce under way could not be done, which ends its job for this round."""
        self._jobs[self.job].fail({self._me: reason})
        self._end_reduce(now)

    def results(self) -> list[JobResult]:
        """What a root that has finished holds. The partials are still to be finished."""
        results = []
        for job in self._jobs:
            chunks = job.buffer.take(job.buffer.units)
            state = chunks[-1].body if chunks else None
            assert len(chunks) <= 1 and not isinstance(state, list)
            results.append(JobResult(job.account, sum(chunk.readings for chunk in chunks), state))
        return results

    def _end_reduce(self, now: int) -> None:
        self.to_reduce = None
        if self._timing != "paced" and now > self.clock:
            self.clock = now
            self.actions[-1] = self.actions[-1]._replace(end=now)

    def _act(self, now: int) -> bool:
        jobs = self._jobs
        for packet in self.inbox.take(self.clock):
            assert packet.part is not None
            jobs[packet.part.job].receive(packet.chunks, packet.part.account)
        turns = [(self.job + 1 + n) % len(jobs) for n in range(len(jobs))]
        wishes = [(at, jobs[at].decide()) for at in turns if not jobs[at].finished]
        ready = [wish for wish in wishes if wish[1] != rule.WAIT]
        if not ready:
            return self._wait(now)
        self.job, action = min(ready, key=lambda wish: wish[1] == rule.COMPUTE)
        job = jobs[self.job]
        job.just_reduced = action == rule.COMPUTE
        if action == rule.COMPUTE:
            self.to_reduce = self._begin(action, job.buffer.units)
        elif job.role == rule.ROOT:
            job.finished = True
            self.finished = all(each.finished for each in jobs)
        else:
            self._sending = self._begin(rule.SEND, min(job.buffer.units, job.params.job.packet))
        return True

    def _begin(self, kind: int, units: int) -> list[Chunk]:
        job, start = self._jobs[self.job], self.clock
        if self._timing != "real":
            ticks = rule.duration(job.params, kind, units, self._jitter_key, len(self.actions))
            if (factor := self.slowdown[kind == rule.SEND]) != 1:
                ticks = round(ticks * factor)
            self.clock += max(1, ticks) if kind == rule.SEND else ticks
        self.actions.append(Action(kind, start, self.clock, units))
        return job.buffer.take(units)

    def _send(self, chunks: list[Chunk]) -> None:
        job, self._sending = self._jobs[self.job], None
        job.finished = not job.buffer.units and not job.unfinished
        self.finished = all(each.finished for each in self._jobs)
        part = Part(self.job, job.account if job.finished else None)
        self.sent.append(Packet(self.clock, chunks, self.tally() if self.finished else None, part))
