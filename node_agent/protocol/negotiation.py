"""Carries a distributed scheduler: a summary up each link, then an advice down it."""

from node_agent.protocol.attempt import Send
from node_agent.protocol.messages import Assignment, ScheduleMessage
from node_agent.scheduler.catalog import DISTRIBUTED
from node_agent.scheduler.sweeps import Choice


class Negotiation:
    """`choice` is None until it is settled, and settled from the start if the role was assigned."""

    def __init__(self, assignment: Assignment, send: Send, resend: Send) -> None:
        role = assignment.position.role
        self.choice = None if role is None else Choice(role)
        self._sweeps = DISTRIBUTED.get(assignment.config.scheduler)
        self._since, self._position, self._send = assignment.since, assignment.position, send
        self._resend = resend
        self._below: dict[str, list[float]] = {}
        self._above: list[float] | None = None
        self._summary: list[float] | None = None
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
        if advice.since != self._since or self._sweeps is None:
            return
        if sender == self._position.parent and self._sweeps.is_advice(advice.values):
            self._above = advice.values
        elif sender in self._position.children and self._sweeps.is_summary(advice.values):
            self._below[sender] = advice.values
        self._go_on()

    def _go_on(self) -> None:
        position, sweeps = self._position, self._sweeps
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

    def _say(self, neighbour: str, values: list[float]) -> None:
        self._said.append((neighbour, ScheduleMessage(self._since, values)))
        self._send(*self._said[-1])
