"""Carries a distributed scheduler: for each job a summary up each link, then an advice down it."""

from dataclasses import dataclass, field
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


@dataclass
class _Job:
    """What has been heard and settled for one job."""

    choice: Choice | None = None
    below: dict[str, Any] = field(default_factory=dict)
    above: Any = None
    summarized: bool = False


class Negotiation:
    """`choices` is None until every job is settled. Assigned roles are settled from the start.

    A user's scheduler is put into `sweeps` once it is loaded. If it fails, `error` says how.
    """

    def __init__(self, assignment: Assignment, send: Send, resend: Send) -> None:
        roles = assignment.position.roles
        self.choices = None if roles is None else list(map(Choice, roles))
        self.sweeps: Sweeps[Any] | None = DISTRIBUTED.get(assignment.config.scheduler)
        self.error: str | None = None
        self._is_own = assignment.config.own_scheduler is not None
        self._since, self._position, self._send = assignment.since, assignment.position, send
        self._resend = resend
        self._jobs = [_Job() for _ in assignment.config.jobs]
        self._said: list[tuple[str, ScheduleMessage]] = []

    @property
    def roles(self) -> list[int] | None:
        return [choice.role for choice in self.choices] if self.choices else None

    def call(self) -> None:
        """The first call sets the leaves going. A later one means that something was lost."""
        for neighbour, advice in self._said:
            self._resend(neighbour, advice)
        self._go_on()

    def receive(self, sender: str, message: ScheduleMessage) -> None:
        if message.since != self._since or message.job >= len(self._jobs) or self.sweeps is None:
            return
        job, said = self._jobs[message.job], message.data if self._is_own else message.values
        if sender == self._position.parent and self.sweeps.is_advice(said):
            job.above = said
        elif sender in self._position.children and self.sweeps.is_summary(said):
            job.below[sender] = said
        self._go_on()

    def _go_on(self) -> None:
        if self.error or self.choices or self.sweeps is None:
            return
        try:
            for index in range(len(self._jobs)):
                self._sweep(self.sweeps, index)
        except WorkFailed as failure:
            self.error = str(failure)
        choices = [job.choice for job in self._jobs if job.choice]
        if len(choices) == len(self._jobs):
            self.choices = choices

    def _sweep(self, sweeps: Sweeps[Any], index: int) -> None:
        position, job = self._position, self._jobs[index]
        if job.choice or len(job.below) < len(position.children):
            return
        params, below = position.params[index], [job.below[child] for child in position.children]
        if position.parent is not None and not job.summarized:
            job.summarized = True
            self._say(position.parent, index, sweeps.summarize(params, below))
        if position.parent is None or job.above is not None:
            job.choice, advice = sweeps.choose(params, job.above, below)
            for child, values in zip(position.children, advice, strict=True):
                self._say(child, index, values)

    def _say(self, neighbour: str, job: int, said: Any) -> None:
        values, data = ([], said) if self._is_own else (said, b"")
        message = ScheduleMessage(self._since, values, data, job)
        self._said.append((neighbour, message))
        size = len(wire.encode(message))
        if size > _SHORT_BYTES:
            self._send(BASE, Progress(0, size * _MS_A_BYTE))
        self._send(neighbour, message)
