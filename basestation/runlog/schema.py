"""The fields of a run's logs, in the order in which they are written. See docs/logs.md.

A field added here is written, published and read. A default is what a reader takes when a line
lacks the field. A deployed basestation has no msgspec, so this module must not import it.
"""

import functools
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ForwardRef, Literal, NamedTuple, Self

from basestation.runlog.folder import FORMAT
from basestation.runlog.logfile import Record
from node_agent.model import rule

if TYPE_CHECKING:
    Count = int
    Positive = float
    Span = float
else:
    # Numbers with limits, which only the reader looks up and checks.
    Count, Positive, Span = (
        ForwardRef(f"Checked{name}", module="basestation.runlog.reader")
        for name in ("Count", "Positive", "Span")
    )

Label = int | float | str
RoundStatus = Literal["complete", "partial", "failed"]
RoleName = Literal["relay", "reduce", "hold"]
Timing = Literal["paced", "free", "real"]
SECONDS, STEPS = "s", "steps"
# How the hint begins in the record of a round that the emulator's host held up.
HOST_LIMIT = "the host was the limit"

# Marks a field that is left out of the line while it has its default.
_OPTIONAL = {"optional": True}


@dataclass(frozen=True)
class Replanned:
    reason: str
    roles_changed: int = 0
    before_steps: float | None = None
    after_steps: float | None = None


@dataclass(frozen=True)
class JobStatus:
    """How one of several jobs did in a round."""

    status: RoundStatus
    missing: tuple[str, ...] = ()
    error: str = ""
    version: int = 1

    def as_json(self) -> Record:
        error = {"error": self.error} if self.error else {}
        version = {"version": self.version} if self.version > 1 else {}
        return {"status": self.status, "missing": list(self.missing), **error, **version}


@dataclass(kw_only=True)
class Round:
    """A line of latency.jsonl or late.jsonl."""

    format: int = FORMAT
    round: Label
    number: int = 0
    slot: int = 0
    slot_at: str = ""
    status: RoundStatus
    latency_s: Span | None = None
    latency_steps: Span | None = None
    predicted_s: Span | None = None
    predicted_steps: Span | None = None
    step_ms: float | None = None
    result: Any = None
    missing: tuple[str, ...] = ()
    attempts: int = 1
    messages: int = 0
    bytes: int = 0
    started_at: str = ""
    incomplete: tuple[str, ...] = field(default=(), metadata=_OPTIONAL)
    jobs: dict[str, JobStatus] | None = field(default=None, metadata=_OPTIONAL)
    version: int = field(default=1, metadata=_OPTIONAL)
    changes: tuple[str, ...] = field(default=(), metadata=_OPTIONAL)
    predicted_range_s: tuple[Span, Span] | None = field(default=None, metadata=_OPTIONAL)
    on_time: bool | None = field(default=None, metadata=_OPTIONAL)
    after_s: Span | None = field(default=None, metadata=_OPTIONAL)
    link_bytes: int | None = field(default=None, metadata=_OPTIONAL)
    busiest_link: str | None = field(default=None, metadata=_OPTIONAL)
    busiest_link_bytes: int | None = field(default=None, metadata=_OPTIONAL)
    energy_j: float | None = field(default=None, metadata=_OPTIONAL)
    energy_period_s: float | None = field(default=None, metadata=_OPTIONAL)
    worst_node: str | None = field(default=None, metadata=_OPTIONAL)
    worst_node_j: float | None = field(default=None, metadata=_OPTIONAL)
    battery_days: float | None = field(default=None, metadata=_OPTIONAL)
    skipped_readings: int = field(default=0, metadata=_OPTIONAL)
    unknown_rows: int = field(default=0, metadata=_OPTIONAL)
    unknown_nodes: tuple[str, ...] = field(default=(), metadata=_OPTIONAL)
    recovered: int = field(default=0, metadata=_OPTIONAL)
    error: str = field(default="", metadata=_OPTIONAL)
    late: bool = field(default=False, metadata=_OPTIONAL)
    resumed: bool = field(default=False, metadata=_OPTIONAL)
    hints: tuple[str, ...] = field(default=(), metadata=_OPTIONAL)
    replanned: Replanned | None = field(default=None, metadata=_OPTIONAL)
    skipped: int = field(default=0, metadata=_OPTIONAL)
    faults: tuple[dict[str, Any], ...] = field(default=(), metadata=_OPTIONAL)

    @property
    def disturbed(self) -> bool:
        return bool(self.faults) or self.attempts > 1 or self.status != "complete"

    def as_json(self) -> Record:
        line = _written(self) | ({"replanned": asdict(self.replanned)} if self.replanned else {})
        if self.jobs:
            line["jobs"] = {name: job.as_json() for name, job in self.jobs.items()}
        return line


@dataclass
class Dropped:
    """A line of dropped.jsonl: a node's readings of so many periods will never be counted.

    `slots` are the first and the last of each span of them, where they are known. Otherwise,
    `spool_began` tells which of the node's spools counted them. `jobs` lack them, if not all do.
    """

    node: str
    periods: Count
    slots: list[tuple[int, int]]
    reason: str
    logged_at: str
    format: int = FORMAT
    jobs: list[str] | None = None
    spool_began: int | None = None

    def as_json(self) -> Record:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return {"format": FORMAT} | given | {"slots": list(map(list, self.slots))}


class TracedAction(NamedTuple):
    """The model's action as it is logged: its kind is a word, and its times are timesteps.

    `job` is a place among the node's `roles`, and is written only where there are those. Earlier
    releases did not write it.
    """

    kind: Literal["compute", "send"]
    start: Span
    end: Span
    units: int
    job: Count | None = None

    @classmethod
    def of(cls, action: rule.Action) -> Self:
        kind, start, end, units, job = action
        return cls(
            "compute" if kind == rule.COMPUTE else "send", steps(start), steps(end), units, job
        )

    def in_ticks(self) -> rule.Action:
        kind = rule.COMPUTE if self.kind == "compute" else rule.SEND
        return rule.Action(kind, ticks(self.start), ticks(self.end), self.units, self.job or 0)


class TracedArrival(NamedTuple):
    child: str
    seq: Count
    at: Span
    seen: Span


class TracedJob(NamedTuple):
    """A node's own readings of one named job, and its trigger and flush time for it."""

    units: Count
    trigger: Count | None = None
    flush: Span | None = None


class TracedSizes(NamedTuple):
    """The bytes of one of a node's own readings, and of its last partial. 0 if it had none."""

    reading: Span
    partial: Count


class TracedTcp(NamedTuple):
    """Of the connection that carries a node's packets, since it was opened."""

    least_round_trip_s: Span
    segments: Count
    retransmitted: Count


@dataclass
class TracedNode:
    """`actions` is None if the node's report was lost. Named jobs have `roles` and `jobs`."""

    parent: str | None
    role: RoleName
    c_n: Span
    t_n: Span
    units: Count
    actions: list[TracedAction] | None = None
    arrivals: list[TracedArrival] = field(default_factory=list)
    link_bytes: int | None = None
    trigger: Count | None = None
    flush: Span | None = None
    roles: dict[str, RoleName] | None = None
    jobs: dict[str, TracedJob] | None = None
    sizes: list[TracedSizes] | None = None
    tcp: TracedTcp | None = None

    @property
    def role_text(self) -> str:
        if not self.roles or {*self.roles.values()} == {self.role}:
            return self.role
        return ", ".join(f"{role} for {job}" for job, role in self.roles.items())

    def job_of(self, action: TracedAction) -> str | None:
        """The name of the job that an action served, if it has one and the trace says it."""
        names = list(self.roles or ())
        return names[action.job] if action.job is not None and action.job < len(names) else None

    def as_json(self) -> Record:
        line = dict(vars(self))
        for name in "link_bytes", "trigger", "flush", "roles", "jobs", "sizes", "tcp":
            if line[name] is None:
                del line[name]
        if self.actions is None:
            del line["actions"], line["arrivals"]
        if self.actions and not self.roles:
            line["actions"] = [action[:-1] for action in self.actions]
        return line


@dataclass(kw_only=True)
class RoundTrace:
    """A line of traces.jsonl."""

    format: int = FORMAT
    round: Label
    number: int
    latency_s: Span | None
    timing: Timing
    step_ms: Positive | None
    nodes: dict[str, TracedNode]
    dropped: int | None = field(default=None, metadata=_OPTIONAL)
    booked: bool = field(default=False, metadata=_OPTIONAL)

    def as_json(self) -> Record:
        return _written(self) | {"nodes": {id_: node.as_json() for id_, node in self.nodes.items()}}


@functools.lru_cache(maxsize=4096)
def steps(ticks: int) -> float:
    """Rounding is slow, and most instants of a trace stand in it several times."""
    return round(ticks / rule.TICKS, 6)


def ticks(steps: float) -> int:
    return round(steps * rule.TICKS)


def _written(line: Round | RoundTrace) -> Record:
    values = ((each, getattr(line, each.name)) for each in fields(line))
    return {
        each.name: list(value) if isinstance(value, tuple) else value
        for each, value in values
        if each.metadata != _OPTIONAL or value != each.default
    }
