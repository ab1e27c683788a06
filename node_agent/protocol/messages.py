"""Everything that agents and the basestation say to each other. See docs/protocol.md.

Attempts and assignments are numbered from one counter that only grows, so the larger number is
always the newer one. Nodes are named by their tokens.

A message's kind is its place in `Message`, from 0. Besides its data, an announced round costs each
node one `Start`, `TraceRequest` and `NodeTrace`. An `Assignment` goes out only when a node's
position changes, and is repeated only when a later `Status` shows that it was lost. No message
lists the whole tree.
"""

from collections.abc import Sequence
from typing import NamedTuple

from node_agent.model.config import JobSpec, NodeParams, RunConfig
from node_agent.model.rule import Action
from node_agent.model.slots import Holdings, Standing, Timetable

SIZED_READINGS = 100


class Clock(NamedTuple):
    """A reading of the clock of the basestation with that boot id."""

    boot: int
    now: float


# Between neighbours in the tree.


class Data(NamedTuple):
    """Segment `seq` of a child's encoded packets. See transport.py.

    The `tag` stands for the attempt and the child's boot. `more` of the same packet follows; the
    child may `ask` for an Ack; it may be sent `again`.
    """

    tag: int
    serial: int
    seq: int
    body: bytes
    more: bool = False
    ask: bool = False
    again: bool = False


class Poll(NamedTuple):
    """Asks the parent for an Ack."""

    tag: int
    serial: int


class Ack(NamedTuple):
    """After transmission `serial`, the parent has the segments below `end` but for `missing`."""

    tag: int
    serial: int
    end: int
    missing: list[int]


class Hello(NamedTuple):
    """Tries the way through a hop broker. See routing.py."""

    is_answer: bool


class ClockCheck(NamedTuple):
    """A child asks for the time at `asked_at` on its own clock, and its parent answers.

    The basestation's clock showed at most `latest` when the question came, and at least `earliest`
    when the answer left. Unless it `is_final`, the parent may yet learn closer bounds. A question
    has the same fields, so that both take equally long.
    """

    asked_at: float
    latest: float = 0.0
    earliest: float = 0.0
    is_final: bool = False


class Cancel(NamedTuple):
    """The parent no longer follows the Booking with that number."""

    number: int


class ScheduleMessage(NamedTuple):
    """What a distributed scheduler tells a parent or a child, under the assignments of `since`.

    A built-in one says it in `values`, and a user's in the msgpack of `data`. It is about the job
    with that index.
    """

    since: int
    values: list[float]
    data: bytes = b""
    job: int = 0


# From the basestation.


class TreePosition(NamedTuple):
    """One boot of a node in the tree. `roles` and `params` are by job.

    `broker` is the URL at which its children publish to it, and `parent_broker` the one at which it
    publishes to its parent. None stands for the basestation's, which is `depth` links away.
    `row` is the node's place in the whole network, whoever is absent. Without roles, it settles
    them with its neighbours.
    """

    boot: int
    parent: str | None
    children: dict[str, int]
    roles: list[int] | None
    params: list[NodeParams]
    broker: str | None = None
    parent_broker: str | None = None
    depth: int = 1
    row: int = 0


class Assignment(NamedTuple):
    """Puts one boot of a node on the roster of all attempts after `since`.

    With a live sensor, it has the `timetable` by which the node reads when no Start comes.
    If it `is_urgent`, the node accepts without waiting to get through to its parent's broker.
    """

    clock: Clock
    since: int
    position: TreePosition
    config: RunConfig
    timetable: Timetable | None = None
    is_urgent: bool = False


class StatusRequest(NamedTuple):
    """Asks for a Status; with `negotiate`, also for the advice that the node can give so far."""

    clock: Clock
    negotiate: bool


class Replay(NamedTuple):
    """The nodes whose `rows` have their bit set give what they spooled for these `jobs`.

    Those are indices of `specs`, if the slot had other jobs than the assignment has.
    """

    rows: bytes
    jobs: Sequence[int]
    specs: list[JobSpec] | None = None


class InterimTimes(NamedTuple):
    """The root's first interim result is due `root_ms` after the start. See interim.py.

    Each level below is `step_ms` earlier.
    """

    root_ms: int
    step_ms: int


class Start(NamedTuple):
    """Announces an attempt for the instant `at`. It is repeated as a probe while that is late.

    The basestation broadcasts it, or sends it to the root, and each node passes it on. A probe is
    always broadcast, and is `idle` if no data has moved for a while. The Start of a round that is
    `booked` goes to the root alone.

    The round is late `due_s` after its start. A live sensor's readings are those of `slot`. A late
    round has no readings but those that `replay` asks for. For each job in `check`, a node first
    tries the reducer on its own readings, and withholds them if that fails. `date` is the
    slot's Unix time, which is sent only if a job keeps the times of live readings.
    """

    clock: Clock
    attempt: int
    round: int
    at: float
    step_s: float
    due_s: float
    probe: bool = False
    idle: bool = False
    replay: Replay | None = None
    check: Sequence[int] = ()
    slot: int = 0
    booked: bool = False
    date: float | None = None
    interim: InterimTimes | None = None


class Booking(NamedTuple):
    """Announces so many `rounds` at once: the `first`, and then one every `period`.

    Their attempts have the numbers that follow `number`. It goes down the tree. See booking.py.
    """

    number: int
    first: Start
    period: float
    rounds: int


class TraceRequest(NamedTuple):
    attempt: int


class SpoolRequest(NamedTuple):
    """Asks the node that has assignment `since` what it has of the slots from `first` on.

    The basestation will start no live round for a slot before `until`.
    """

    since: int
    first: int
    until: int


# To the basestation.


class Status(NamedTuple):
    """Greeting, acknowledgement and sign of life in one.

    `seen` is the largest number that the node has met, and `since` that of its assignment. In
    `attempt` it has sent `sent` segments, and awaits these sequence numbers from its children.
    `refusal` says why it cannot take its assignment, and `error` why it cannot end the attempt.

    `echo` is the clock of the last message from a basestation, which came `held_s` ago. `standing`
    is what it knows of the time and its spool, if it has a live sensor.
    It is `on_detour` while it cannot use its parent's broker. `booking` is the number of the one
    that it follows.
    """

    boot: int
    seen: int
    since: int
    roles: list[int] | None
    attempt: int
    sent: int
    awaited: dict[str, int]
    refusal: str | None
    error: str | None
    echo: Clock | None
    held_s: float
    standing: Standing | None
    on_detour: bool = False
    booking: int = 0


class SpoolReport(NamedTuple):
    """Answers the SpoolRequest with this `since` and `first`."""

    since: int
    first: int
    holdings: Holdings


class Progress(NamedTuple):
    """Data is moving, and more should have moved within `next_ms`."""

    attempt: int
    next_ms: int


class LastWill(NamedTuple):
    """A node's last will, which the broker publishes when the connection breaks."""

    boot: int


class JobTrace(NamedTuple):
    """A node's own units of one job, and the `trigger` and `flush` that it chose for itself.

    With real timing, `sample_bytes` is the size of its first `SIZED_READINGS` readings as they
    would be sent, and `partial_bytes` that of the last partial that it made.
    """

    units: int
    trigger: int | None = None
    flush: int | None = None
    sample_bytes: int = 0
    partial_bytes: int = 0


class TcpCounts(NamedTuple):
    """The kernel's counts for the connection that carries a node's packets, since it was opened."""

    least_round_trip_us: int
    segments: int
    retransmitted: int


class NodeTrace(NamedTuple):
    """A node's trace of an attempt, sent after the round.

    An arrival is (child, seq, at, seen). `dropped` counts the malformed messages since the
    node's last report. `units` are those of all `jobs` together.
    """

    boot: int
    attempt: int
    units: int
    actions: list[Action]
    arrivals: list[tuple[int, int, int, int]]
    dropped: int
    jobs: Sequence[JobTrace] = ()
    tcp: TcpCounts | None = None


# In any direction.


class Fragment(NamedTuple):
    """Part `part` of `parts` of an encoded message that is over the broker's packet limit.

    `checksum` is that of the whole message.
    """

    checksum: int
    part: int
    parts: int
    body: bytes


Message = (
    Data
    | Ack
    | ScheduleMessage
    | Assignment
    | StatusRequest
    | Start
    | TraceRequest
    | Status
    | LastWill
    | NodeTrace
    | Poll
    | Progress
    | Fragment
    | Hello
    | SpoolRequest
    | SpoolReport
    | Booking
    | Cancel
    | ClockCheck
)
