"""Carries a distributed scheduler: a summary up each link, then an advice down it."""

from typing import Any

from node_agent.model.work import WorkFailed
from node_agent.protocol import wire
from node_agent.protocol.attempt import Send
from node_agent.protocol.messages import Assignment, Progress, ScheduleMessage
from node_agent.protocol.topics import BASE
from node_agent.scheduler.catalog import DISTRIBUTED
from node_agent.scheduler.sweeps import Choice, Sweeps

# A longer message is announced, so that its time on a slow link is not taken for a loss. At
# 20 kbit/s, this allows for its way to a broker and back, and for a few others ahead of it.
_SHORT_BYTES, _MS_A_BYTE = 500, 3


class Negotiation:
    """`choice` is None until it is settled, and settled from the start if the role was assigned.

    A user's scheduler is put into `sweeps` once it is loaded. If it fails, `error` says how.
    """

    def __init__(self, assignment: Assignment, send: Send, resend: Send) -> None:
        role = assignment.position.role
        self.choice = None if role is None else Choice(role)
        self.sweeps: Sweeps[Any] | None = DISTRIBUTED.get(assignment.config.scheduler)
        self.error: str | None = None
        self._is_own = assignment.config.own_scheduler is not None
        self._since, self._position, self._send = assignment.since, assignment.position, send
        self._resend = resend
        self._below: dict[str, Any] = {}
        self._above: Any = None
        self._summary: Any = None
        self._said: list[tuple[str, ScheduleMessage]] = []

    @property
    def role(self) -> int | None:
        return self.choice.role if self.choice else None

    def call(self) -> None:
        """The first call sets the leaves going. A later one means that something was lost."""
        for neighbour, advice in self._said:
            self._resend(neighbour, advice)
        self._go_on()

    def receive(self, sender: str, advice: ScheduleMessage) -> None:
        if advice.since != self._since or self.sweeps is None:
            return
        said = advice.data if self._is_own else advice.values
        if sender == self._position.parent and self.sweeps.is_advice(said):
            self._above = said
        elif sender in self._position.children and self.sweeps.is_summary(said):
            self._below[sender] = said
        self._go_on()

    def _go_on(self) -> None:
        if self.error is None:
            try:
                self._sweep()
            except WorkFailed as failure:
                self.error = str(failure)

    def _sweep(self) -> None:
        position, sweeps = self._position, self.sweeps
        if self.choice or sweeps is None or len(self._below) < len(position.children):
            return
        below = [self._below[child] for child in position.children]
        if position.parent is not None and self._summary is None:
            self._summary = sweeps.summarize(position.params, below)
            self._say(position.parent, self._summary)
        if position.parent is None or self._above is not None:
            self.choice, advice = sweeps.choose(position.params, self._above, below)
            for child, values in zip(position.children, advice, strict=True):
                self._say(child, values)

    def _say(self, neighbour: str, said: Any) -> None:
        fields = ([], said) if self._is_own else (said, b"")
        self._said.append((neighbour, ScheduleMessage(self._since, *fields)))
        if (size := len(wire.encode(self._said[-1][1]))) > _SHORT_BYTES:
            self._send(BASE, Progress(0, size * _MS_A_BYTE))
        self._send(*self._said[-1])
