"""Carries the `local` scheduler: a summary up each link, then an advice down it."""

from node_agent.protocol.attempt import Send
from node_agent.protocol.messages import Assignment, ScheduleMessage
from node_agent.scheduler import distributed


class Negotiation:
    """`role` is None until it is settled, and settled from the start if the assignment gave one."""

    def __init__(self, assignment: Assignment, send: Send, resend: Send) -> None:
        self.role = assignment.position.role
        self._since, self._position, self._send = assignment.since, assignment.position, send
        self._resend = resend
        self._below: dict[str, list[float]] = {}
        self._above: list[float] | None = None
        self._summary: list[float] | None = None
        self._said: list[tuple[str, ScheduleMessage]] = []

    def call(self) -> None:
        """The first call sets the leaves going. A later one means that something was lost."""
        for neighbour, advice in self._said:
            self._resend(neighbour, advice)
        self._go_on()

    def receive(self, sender: str, advice: ScheduleMessage) -> None:
        if advice.since != self._since:
            return
        if sender == self._position.parent and len(advice.values) == distributed.ADVICE_SIZE:
            self._above = advice.values
        elif sender in self._position.children and len(advice.values) == distributed.SUMMARY_SIZE:
            self._below[sender] = advice.values
        self._go_on()

    def _go_on(self) -> None:
        position = self._position
        if self.role is not None or len(self._below) < len(position.children):
            return
        below = [self._below[child] for child in position.children]
        if position.parent is not None and self._summary is None:
            self._summary = distributed.summarize(position.params, below)
            self._say(position.parent, self._summary)
        if position.parent is None or self._above is not None:
            self.role, advice = distributed.choose(position.params, self._above, below)
            for child, values in zip(position.children, advice, strict=True):
                self._say(child, values)

    def _say(self, neighbour: str, values: list[float]) -> None:
        self._said.append((neighbour, ScheduleMessage(self._since, values)))
        self._send(*self._said[-1])
