"""All that the judge knows of a site. Every time in it is true, except within the logs' lines."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

PATIENCE = 1.0


class Design(NamedTuple):
    """A site begins with the first of its `periods`. `sensor` is a function of sensor.py."""

    name: str
    sensor: str
    nodes: int
    periods: tuple[float, ...]

    @property
    def is_stream(self):
        return self.sensor == "stream"


class Scenario(NamedTuple):
    """What changes of a site. Without `has_all`, its last node is removed, though that runs on."""

    has_all: bool = True
    shape: str = "balanced"
    scheduler: str = "all"
    reducer: str = "Collect"


class Reading(NamedTuple):
    """A line of the ledger. The sensor was called `at` one time, and `answered` at another."""

    at: float
    answered: float
    node: str
    text: str

    @classmethod
    def of(cls, line):
        text, answered = line.split()
        node, at = text.split("/")
        return cls(float(at), float(answered), node, text)


class Seen(NamedTuple):
    """A log's line, and when it was first there."""

    at: float
    line: dict


class Fault(NamedTuple):
    at: float
    kind: str
    node: str
    detail: str


class Start(NamedTuple):
    """Of a host's program."""

    at: float
    booted_at: float


@dataclass
class Interval:
    since: float
    until: float = math.inf

    def __contains__(self, time):
        return self.since <= time <= self.until


@dataclass
class History:
    """Readings are `judged` from the first complete round until the last catching up began.

    `calms` each last from the end of a storm until nothing was owed. In `doubts`, no clock could
    know the time. `periods` has each period with the time in which slots may have had it. `kills`,
    `starts` and `read_only` are by node. `mishaps` are programs that ended or stalled unasked.
    `stages` are the lines of changes.jsonl.
    """

    design: Design
    judged: Interval = field(default_factory=lambda: Interval(math.inf))
    ledger: list[Reading] = field(default_factory=list)
    live: list[Seen] = field(default_factory=list)
    late: list[Seen] = field(default_factory=list)
    dropped: list[Seen] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    kills: list[tuple[str, float]] = field(default_factory=list)
    starts: dict[str, list[Start]] = field(default_factory=dict)
    read_only: list[tuple[str, Interval]] = field(default_factory=list)
    calms: list[Interval] = field(default_factory=list)
    doubts: list[Interval] = field(default_factory=list)
    periods: list[tuple[float, Interval]] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)
    stages: list[dict] = field(default_factory=list)
    said: str = ""

    def stage_at(self, slot):
        """None if the scenario never changed."""
        return next((stage for stage in reversed(self.stages) if stage["slot"] <= slot), None)

    def is_member(self, node, slot):
        stage = self.stage_at(slot)
        return stage is None or node in stage["nodes"]

    def periods_at(self, time):
        return [period for period, interval in self.periods if time in interval]
