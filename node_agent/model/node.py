"""One node's part in one attempt at a round: the rule, applied to real content, free of I/O.

Time is ticks since the attempt's start. The owner feeds `inbox`, calls `advance`, sends what
appears in `sent`, and answers `to_reduce` with `reduced` or `failed`. The node is in one of five
states:

    idle       It takes in what has arrived by `clock`, and `rule.decide` picks the next state.
    reducing   `to_reduce` is set. It is idle again once that is answered and `clock` has come.
    sending    When `clock` has come, the packet goes to `sent`, and the node is idle or finished.
    waiting    It needs a packet or a flush time, and with paced timing the proof that no
               earlier packet can come.
    finished   Its children have finished, and it has sent all or, as the root, reduced all.

Each job has a buffer and a role of its own, and the node does one action at a time. A job that
would send goes before one that would reduce, and equals take turns. All jobs' packets share the
link, so one inbox orders them.

An action moves `clock` to its end as it begins, so a late wake-up delays no later action. With
real timing, `clock` follows the owner's time instead. Since the owner has the clock, the network
and the reducers, agents and the simulator run this same class. `stream.py` does the same for one
job's units alone, much faster, and a property test holds the two equal. Invariants:

- The node never acts ahead of the time that it is given, and its clock never goes back.
- With paced timing, what it does depends on the packets' stamps alone, not on when they came.
- Each reading is in one place: the inbox, its job's buffer, the action under way, or `sent`.
- Each job ends on each link with an `Account`, and the last job to end also brings the `Tally`.
- A job that has failed holds nothing, but still ends in that way, so no other job waits for it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from node_agent.model import rule
from node_agent.model.buffer import Account, Buffer, Chunk, Packet, Tally
from node_agent.model.config import MAX_BYTES, NO_FLUSH, JobRole, NodeParams
from node_agent.model.inbox import Inbox
from node_agent.model.rule import Action

# This leaves room for the rest of the packet in which a partial travels.
_MAX_PARTIAL = MAX_BYTES - 2**16
_NOTHING = Chunk(0, 0, None)
FULL_SPEED = 1.0, 1.0


class JobResult(NamedTuple):
    """What the root has of one job: a partial of so many `readings`, and its finished `result`."""

    account: Account
    readings: int
    state: bytes | None
    result: Any = None

    def failed(self, failure: dict[str, str]) -> "JobResult":
        return JobResult(self.account._replace(failure=self.account.failure or failure), 0, None)


def too_large(state: bytes | None) -> str | None:
    """Why no packet could carry this partial."""
    if state is None or len(state) <= _MAX_PARTIAL:
        return None
    return (
        f"a partial of {len(state):,} bytes is over the limit of {_MAX_PARTIAL:,}; "
        "keep less in the reducer's state"
    )


class _Job:
    """`unfinished` counts the children that are still to end this job."""

    def __init__(self, index: int, given: JobRole, children: int, own: Chunk) -> None:
        self.index = index
        self.role, self.params = given
        self.trigger, self.flush = self.params.job.min_input, self.params.flush
        self.buffer = Buffer(self.params.job.packet)
        self.buffer.add(own)
        self.readings = own.readings
        self.lacking: dict[str, str] = {}
        self.failure: dict[str, str] = {}
        self.unfinished = children
        self.unreduced = own.units > 0
        self.just_reduced = False

    def account(self) -> Account:
        return Account(self.readings, self.lacking, self.failure)

    def receive(self, packet: Packet) -> None:
        if not self.failure:
            for chunk in packet.chunks:
                self.buffer.add(chunk)
                self.unreduced = True
        if packet.account is not None:
            self.unfinished -= 1
            self.readings += packet.account.readings
            self.lacking |= packet.account.lacking
            if packet.account.failure:
                self.fail(packet.account.failure)

    def fail(self, failure: dict[str, str]) -> None:
        self.failure = self.failure or failure
        self.buffer = Buffer(self.params.job.packet)
        self.unreduced = False


class Node:
    """`own` has each job's readings, or the reason why the node, `me`, has none for it.

    `job` is the index of the job that acted last, and so the one that `to_reduce` is of.
    `slowdown` has factors on the compute and the send time.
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
        self.inbox = Inbox(children, timing == "paced")
        self.lacking: dict[str, str] = {}
        self.skipped = 0
        self.clock = 0
        self.finished = False
        self.sent: list[Packet] = []
        self.actions: list[Action] = []
        self.job = 0
        self.to_reduce: list[Chunk] | None = None
        self.wake_at: int | None = 0
        self.slowdown = FULL_SPEED
        self._me = me
        self._timing = timing
        self._jitter_key = rule.jitter_key(jobs[0].params, round_number)
        self._sending: list[Chunk] | None = None
        self._jobs: list[_Job] = []
        for index, held in enumerate(own):
            job = _Job(index, jobs[index], children, held if isinstance(held, Chunk) else _NOTHING)
            if isinstance(held, str):
                # A reason that all jobs share is the node's own.
                lacking = self.lacking if own.count(held) == len(own) else job.lacking
                lacking[me] = held
            self._jobs.append(job)
        # The jobs that have not ended, and the place among them of the one whose turn is next.
        self._open = list(self._jobs)
        self._turn = 0

    def advance(self, now: int) -> None:
        """Do all that is due. Afterwards `wake_at` is None unless time alone can bring more."""
        self.wake_at = None
        while not self.finished and self.to_reduce is None:
            if now < self.clock:
                self.wake_at = self.clock
                return
            if self._timing == "real":
                self.clock = now
            if self._sending is not None:
                self._send(self._sending)
            elif self.inbox.horizon() < self.clock or not self._act(now):
                return

    def reduced(self, state: bytes | None, now: int) -> None:
        """Take the partial aggregate of `to_reduce`, as the output of the reduce under way."""
        assert self.to_reduce is not None
        job = self._jobs[self.job]
        if job.role != rule.ROOT and (reason := too_large(state)):
            return self.failed(reason, now)
        sizes = job.params.job
        units = rule.reduced_units(self.actions[-1].units, sizes.input, sizes.output)
        job.buffer.add(Chunk(units, sum(chunk.readings for chunk in self.to_reduce), state))
        job.unreduced = False
        self._end_reduce(now)

    def failed(self, reason: str, now: int) -> None:
        """The reduce under way could not be done, which ends its job for this attempt."""
        self._jobs[self.job].fail({self._me: reason})
        self._end_reduce(now)

    def tally(self) -> Tally:
        return self.inbox.tally(self.lacking, self.skipped)

    def results(self) -> list[JobResult]:
        """What a root that has finished holds. The partials are still to be finished."""
        results = []
        for job in self._jobs:
            chunks = job.buffer.take(job.buffer.units)
            state = chunks[-1].body if chunks else None
            assert len(chunks) <= 1 and (state is None or isinstance(state, bytes))
            results.append(JobResult(job.account(), sum(chunk.readings for chunk in chunks), state))
        return results

    def _end_reduce(self, now: int) -> None:
        self.to_reduce = None
        if self._timing != "paced" and now > self.clock:
            self.clock = now
            self.actions[-1] = self.actions[-1]._replace(end=now)

    def _act(self, now: int) -> bool:
        """Apply the rule once. False if the node cannot go on yet."""
        clock, jobs = self.clock, self._open
        for packet in self.inbox.take(clock):
            self._jobs[packet.job].receive(packet)
        chosen, action = 0, rule.WAIT
        for at in range(self._turn - len(jobs), self._turn):
            job = jobs[at]
            wish = rule.decide(
                job.role if clock < job.flush else rule.role_at(job.role, True),
                job.buffer.units,
                job.trigger,
                job.just_reduced,
                job.unreduced,
                not job.unfinished,
            )
            if wish == rule.SEND or wish == rule.FINISH:
                chosen, action = at, wish
                break
            if wish == rule.COMPUTE and action == rule.WAIT:
                chosen, action = at, wish
        if action == rule.WAIT:
            return self._wait(now)
        job = jobs[chosen]
        self.job, self._turn = job.index, chosen % len(jobs) + 1
        job.just_reduced = action == rule.COMPUTE
        if action == rule.COMPUTE:
            chunks = self._begin(job, action, job.buffer.units)
            self.to_reduce = [chunk.unpacked() for chunk in chunks]
        elif action == rule.SEND:
            self._sending = self._begin(job, action, min(job.buffer.units, job.params.job.packet))
        elif job.role == rule.ROOT:
            self._end(job)
        elif len(self._jobs) > 1:
            # The end of one job changes the parent's turns. It takes a tick, so that a paced parent
            # that has a stamp has every packet up to it.
            self._sending = self._begin(job, rule.SEND, 0)
        else:
            self._send([])
        return True

    def _wait(self, now: int) -> bool:
        """Move the clock to the next arrival or flush time, if it is known which is first."""
        until, flush = self.inbox.next_at(), NO_FLUSH
        for job in self._open:
            if self.clock < job.flush < flush:
                flush = job.flush
        if flush < NO_FLUSH and (until is None or flush < until):
            if now < flush:
                self.wake_at = flush
                return False
            until = flush
        if until is None or until > self.inbox.horizon():
            return False
        self.clock = until
        return True

    def _begin(self, job: _Job, kind: int, units: int) -> list[Chunk]:
        start = self.clock
        if self._timing != "real":
            params = job.params if self.slowdown == FULL_SPEED else self._slowed(job.params)
            ticks = rule.duration(params, kind, units, self._jitter_key, len(self.actions))
            self.clock += ticks if units else 1
        self.actions.append(Action(kind, start, self.clock, units, job.index))
        return job.buffer.take(units)

    def _slowed(self, params: NodeParams) -> NodeParams:
        compute, send = self.slowdown
        return params._replace(
            compute=round(params.compute * compute), send=max(1, round(params.send * send))
        )

    def _send(self, chunks: list[Chunk]) -> None:
        job, self._sending = self._jobs[self.job], None
        stamp = 0 if self._timing == "real" else self.clock
        if job.buffer.units or job.unfinished:
            self.sent.append(Packet(stamp, chunks, None, None, job.index))
            return
        # The last packet also says "finished", which saves a message a node.
        self._end(job)
        tally = self.tally() if self.finished else None
        self.sent.append(Packet(stamp, chunks, job.account(), tally, job.index))

    def _end(self, job: _Job) -> None:
        self._open.remove(job)
        self._turn -= 1
        self.finished = not self._open
