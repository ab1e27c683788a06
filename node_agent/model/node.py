"""One node's part in one attempt at a round: the rule, applied to real content, free of I/O.

Time is ticks since the attempt's start. The owner feeds `inbox`, calls `advance`, sends what
appears in `sent`, and answers `to_reduce` with `reduced`. The node is in one of five states:

    idle       It takes in what has arrived by `clock`, and `rule.decide` picks the next state.
    reducing   `to_reduce` is set. It is idle again once `reduced` is called and `clock` has come.
    sending    When `clock` has come, the packet goes to `sent`, and the node is idle or finished.
    waiting    It needs a packet or its flush time, and with paced timing the proof that no
               earlier packet can come.
    finished   Its children have finished, and it has sent all or, as the root, reduced all.

An action moves `clock` to its end as it begins, so a late wake-up delays no later action. With
real timing, `clock` follows the owner's time instead. Since the owner has the clock, the network
and the reducer, agents and the simulator run this same class. `stream.py` does the same for units
alone, much faster, and a property test holds the two equal. Invariants:

- The node never acts ahead of the time that it is given, and its clock never goes back.
- With paced timing, what it does depends on the packets' stamps alone, not on when they came.
- Each reading is in one place: the inbox, the buffer, the action under way, or `sent`.
"""

from typing import NamedTuple

from node_agent.model import rule
from node_agent.model.buffer import Buffer, Chunk, Packet, Tally
from node_agent.model.config import NO_FLUSH, NodeParams
from node_agent.model.inbox import Inbox
from node_agent.model.rule import Action


class Aggregate(NamedTuple):
    readings: int
    state: bytes | None


class Node:
    def __init__(
        self,
        params: NodeParams,
        role: int,
        children: int,
        own: Chunk,
        round_number: int,
        timing: str,
    ) -> None:
        self.inbox = Inbox(children, timing == "paced")
        self.buffer = Buffer(params.job.packet)
        self.buffer.add(own)
        self.lacking: dict[str, str] = {}
        self.skipped = 0
        self.clock = 0
        self.finished = False
        self.sent: list[Packet] = []
        self.actions: list[Action] = []
        self.to_reduce: list[Chunk] | None = None
        self.wake_at: int | None = 0
        self.params = params
        self._role = role
        self._readings = own.readings
        self._timing = timing
        self._jitter_key = rule.jitter_key(params, round_number)
        self._unreduced = own.units > 0
        self._sending: list[Chunk] | None = None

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
        action, job = self.actions[-1], self.params.job
        units = rule.reduced_units(action.units, job.input, job.output)
        self.buffer.add(Chunk(units, sum(chunk.readings for chunk in self.to_reduce), state))
        self.to_reduce = None
        self._unreduced = False
        if self._timing != "paced" and now > self.clock:
            self.clock = now
            self.actions[-1] = action._replace(end=now)

    def tally(self) -> Tally:
        return self.inbox.tally(self._readings, self.lacking, self.skipped)

    def aggregate(self) -> Aggregate:
        """What a root that has finished holds: the output of its last reduce."""
        chunks = self.buffer.take(self.buffer.units)
        state = chunks[-1].body if chunks else None
        assert len(chunks) <= 1 and not isinstance(state, list)
        return Aggregate(sum(chunk.readings for chunk in chunks), state)

    def _act(self, now: int) -> bool:
        """Apply the rule once. False if the node cannot go on yet."""
        for packet in self.inbox.take(self.clock):
            for chunk in packet.chunks:
                self.buffer.add(chunk)
                self._unreduced = True
        params, buffered = self.params, self.buffer.units
        just_reduced = bool(self.actions) and self.actions[-1].kind == rule.COMPUTE
        action = rule.decide(
            rule.role_at(self._role, self.clock >= params.flush),
            buffered,
            params.job.min_input,
            just_reduced,
            self._unreduced,
            not self.inbox.unfinished,
        )
        if action == rule.COMPUTE:
            self.to_reduce = self._begin(action, buffered)
        elif action == rule.SEND:
            self._sending = self._begin(action, min(buffered, params.job.packet))
        elif action == rule.WAIT:
            return self._wait(now)
        elif self._role == rule.ROOT:
            self.finished = True
        else:
            self._send([])
        return True

    def _wait(self, now: int) -> bool:
        """Move the clock to the next arrival or the flush time, if it is known which is first."""
        until, flush = self.inbox.next_at(), self.params.flush
        if self.clock < flush < NO_FLUSH and (until is None or flush < until):
            if now < flush:
                self.wake_at = flush
                return False
            until = flush
        if until is None or until > self.inbox.horizon():
            return False
        self.clock = until
        return True

    def _begin(self, kind: int, units: int) -> list[Chunk]:
        start = self.clock
        if self._timing != "real":
            number = len(self.actions)
            self.clock += rule.duration(self.params, kind, units, self._jitter_key, number)
        self.actions.append(Action(kind, start, self.clock, units))
        return self.buffer.take(units)

    def _send(self, chunks: list[Chunk]) -> None:
        # The last packet also says "finished", which saves a message a node.
        self._sending = None
        self.finished = not self.buffer.units and not self.inbox.unfinished
        tally = self.tally() if self.finished else None
        self.sent.append(Packet(self.clock, chunks, tally))
