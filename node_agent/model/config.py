"""What a node is told about a run."""

from typing import Any, Literal, NamedTuple

Timing = Literal["paced", "free", "real"]
SourceKind = Literal["synthetic", "table", "sensor"]

# AWS IoT takes 128 KiB, which is the lowest limit among the usual brokers.
DEFAULT_MAX_MESSAGE = 128_000
# The most that a packet or a message may hold, before it is cut into parts.
MAX_BYTES = 16 * 2**20
MAX_JOBS = 16
# A flush time that no round reaches.
NO_FLUSH = 2**63 - 1


class ReducerSpec(NamedTuple):
    """A built-in reducer by its name; or a user's by its class name and the hash of its file."""

    name: str
    options: dict[str, Any]
    digest: str = ""


class SchedulerSpec(NamedTuple):
    """A user's distributed scheduler, by its class name and the hash of its file."""

    name: str
    parameters: dict[str, Any]
    digest: str


class Job(NamedTuple):
    """A reduce turns `input` units into `output`. The work per unit, c_d, is part of its time."""

    input: int
    output: int
    min_input: int
    packet: int


class MeasuredPartial(NamedTuple):
    """A partial of so many readings has `size` bytes, and takes `merge_s` to merge."""

    readings: int
    size: float
    merge_s: float


class Costs(NamedTuple):
    """What a node of a physical scenario knows of itself, and of the way to its parent.

    That way takes `byte_s` a byte and `message_s` a message, and may be `shared` with other nodes.
    A reduce takes `lift_s` more if it has raw readings, and `fan_in_s` for each input beyond two.
    """

    reading_s: float
    reading_bytes: float
    partials: list[MeasuredPartial]
    byte_s: float
    message_s: float
    delay_s: float
    shared: bool
    lift_s: float = 0.0
    fan_in_s: float = 0.0


class NodeParams(NamedTuple):
    """A node's parameters in the rule's integers: `compute` and `send` are ticks a unit.

    `job.min_input` is the node's own trigger, and `flush` is its flush time as a tick.
    """

    job: Job
    compute: int
    send: int
    units: int
    jitter: int
    seed: int
    key: int
    # Ticks that a scheduler charges for each message.
    message: int = 0
    # For the `local` scheduler, in a physical scenario.
    costs: Costs | None = None
    flush: int = NO_FLUSH


class JobSpec(NamedTuple):
    """A job. `name` is empty in a scenario without `[[jobs]]`.

    `channel` is the key of its readings in the dicts that a live sensor gives. If it is empty, the
    job takes all that the sensor gives. `missing_values`, with its words in lower case, and
    `valid_range` are for a live sensor too. A call of its reducer that takes over `limit_s` is
    ended, and fails the job for that round. `node_groups` has each node's group, if groups go by
    node. A node is told only its own.
    """

    name: str
    reducer: ReducerSpec
    channel: str
    missing_values: list[Any] | None = None
    valid_range: tuple[float, float] | None = None
    limit_s: float | None = None
    node_groups: dict[str, str] | None = None

    def group_of(self, node: str) -> str | None:
        return self.node_groups.get(node) if self.node_groups else None

    def for_nodes(self, nodes: list[str]) -> "JobSpec":
        """Without the other nodes' groups."""
        groups = self.node_groups or {}
        return self._replace(node_groups={n: groups[n] for n in nodes if n in groups} or None)

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "JobSpec":
        """From `_asdict`, after that has been stored as plain data."""
        limits = stored["valid_range"] and tuple(stored["valid_range"])
        return cls(**stored)._replace(reducer=ReducerSpec(*stored["reducer"]), valid_range=limits)


class JobRole(NamedTuple):
    """A node's part in one job."""

    role: int
    params: NodeParams


class RunConfig(NamedTuple):
    """What all nodes of a run have in common.

    `dataset` is the hash of the table of readings, or of the live sensor's code and name. No MQTT
    packet is to be longer than `max_message` bytes. Nodes without a role settle one by `scheduler`.
    A node that `is_removed` from the network only hands out its spool, and needs no reducer.
    """

    timing: Timing
    jobs: list[JobSpec]
    source: SourceKind
    dataset: str
    patience: float
    max_message: int = DEFAULT_MAX_MESSAGE
    scheduler: str = ""
    own_scheduler: SchedulerSpec | None = None
    is_removed: bool = False

    @property
    def progress_s(self) -> float:
        """How often a node says that data still arrives, once the round is late."""
        return min(1.0, self.patience / 4)

    def for_node(self, node: str) -> "RunConfig":
        return self._replace(jobs=[job.for_nodes([node]) for job in self.jobs])
