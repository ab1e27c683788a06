"""The tables on which a round is simulated. Times are seconds since the round's start.

In plain Python a table is a list of one of these classes. For Numba it is a NumPy array of records
with the same fields, and `table[row].field` means the same in both. So a field is an int, a float
or a bool, one row names another by its index, and nothing is allocated while a round runs.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from basestation.planning.physical.standards import FIRST_CONGESTION_WINDOW, LEAST_TIMEOUT_S

NONE = -1

# Each node has four one-way streams of bytes: to and from the basestation's broker, which is at
# the root, and to and from its parent's. Stream `k` of node `n` is row `n * STREAMS + k`.
TO_BASE, FROM_BASE, TO_PARENT, FROM_PARENT = range(4)
STREAMS = 4

DATA, POLL, ACK, PROGRESS = range(4)
# The kind of an entry in the trace that is no action of the rule.
ARRIVAL = -1


@dataclass(slots=True)
class World:
    """The one row of what all nodes share."""

    jobs: int = 1
    max_body: int = 0
    packet_bytes: int = 0
    chunk_bytes: int = 0
    tally_bytes: int = 0
    account_bytes: int = 0
    tls_bytes: int = 0
    jitter: float = 0.0
    # Whether links are radios on one channel, and whether they can lose a frame.
    wifi: bool = False
    loses: bool = False
    all_hear: bool = True
    tracing: bool = False
    # As in `standards.Radio`. `capture` and `lock` are ratios of strengths.
    preamble_s: float = 0.0
    slot_s: float = 0.0
    gap_s: float = 0.0
    mac_ack_s: float = 0.0
    turnaround_s: float = 0.0
    listen_s: float = 0.0
    capture: float = 1.0
    lock: float = 1.0
    window: int = 0
    most_window: int = 0
    tries: int = 0
    listens: int = 0
    mss: int = 0
    headers: int = 0
    fragment: int = 0
    fragment_headers: int = 0
    # Whether the nodes are the bare clients of `direct.py`.
    bare: bool = False

    seed: int = 0
    draws: int = 0
    now: float = 0.0
    latency_s: float = 0.0
    events: int = 0
    traced: int = 0
    # Rows of a pool that have ever been used, and the first of those that are free again.
    messages: int = 0
    free_message: int = NONE
    frames: int = 0
    free_frame: int = NONE
    segments: int = 0
    free_segment: int = NONE
    contenders: int = 0
    quiet_at: float = 0.0
    out_of_room: bool = False
    window_changed: bool = False


@dataclass(slots=True)
class NodeState:
    """An agent, with its end of the transport. Its messages' sizes are those of `LinkSizes`."""

    parent: int = NONE
    key: int = 0
    direct: bool = False
    slowdown: float = 1.0
    message_s: float = 0.0
    wake_s: float = 0.0
    data_bytes: int = 0
    ack_bytes: int = 0
    progress_bytes: int = 0

    # The event loop, and the messages that wait for it.
    clock: float = 0.0
    waking: bool = False
    first_in: int = NONE
    last_in: int = NONE
    computing_s: float = 0.0
    # The job that acted last, those that have not finished, and the root's time to finish the rest.
    job: int = NONE
    open_jobs: int = 1
    finishing_s: float = 0.0
    # The readings that the reduce under way stands for.
    reducing: int = 0
    actions: int = 0
    packets: int = 0
    body_bytes: int = 0

    # As `transport.Window` and `transport.Sender`. `charged` counts what the window has let out.
    window: int = 0
    window_rate: float = 0.0
    first_out: int = NONE
    last_out: int = NONE
    charged: int = 0
    acknowledged: int = 0
    asked: int = 0
    unreported: int = 0
    unasked_since: float = 0.0


@dataclass(slots=True)
class Share:
    """A node's part in a job: its plan, its costs and its buffer. Rows go job after job."""

    role: int = 0
    trigger: int = 1
    flush_s: float = math.inf
    reading_s: float = 0.0
    reduce_s: float = 0.0
    lift_s: float = 0.0
    fan_in_s: float = 0.0
    finish_s: float = 0.0
    handover_s: float = 0.0
    reading_bytes: float = 0.0
    packet: int = 0
    first_point: int = 0
    last_point: int = 0

    # The buffer holds `raw` readings, and `partials` that stand for `folded` more.
    unfinished: int = 0
    raw: int = 0
    partials: int = 0
    folded: int = 0
    partial_bytes: float = 0.0
    merge_s: float = 0.0
    unreduced: bool = False
    just_reduced: bool = False
    finished: bool = False


@dataclass(slots=True)
class Link:
    """The link from a node to its parent, and the node's radio."""

    byte_s: float = 0.0
    transmissions: float = 1.0
    delay_s: float = 0.0
    # Where the nodes that it hears are listed in `Tables.heard`.
    first_heard: int = 0
    end_heard: int = 0
    # Frames delivered for each one lost, toward the parent and from it.
    up_odds: float = 0.0
    down_odds: float = 0.0
    # A token bucket lets the link run this far ahead of its rate.
    burst_s: float = 0.0

    up_free_at: float = 0.0
    down_free_at: float = 0.0
    first_frame: int = NONE
    last_frame: int = NONE
    quiet_at: float = 0.0
    up_bytes: float = 0.0
    down_bytes: float = 0.0
    sending_s: float = 0.0
    receiving_s: float = 0.0


@dataclass(slots=True)
class Station:
    """A node's radio, where frames can be lost."""

    # The segment that it is sending: its frame, until that has arrived or is lost; its receiver, or
    # NONE if the radio has nothing to send; its stream, if it began here; and its bytes to go.
    frame: int = NONE
    to: int = NONE
    own_stream: int = NONE
    unsent: int = 0
    # Of the current fragment: whether any try has got through, and whether the last one has.
    got_through: bool = False
    is_answered: bool = False
    tried: int = 0
    listened: int = 0

    backing_off: bool = False
    window: int = 0
    slots: int = 0
    counts_from: float = 0.0
    sending_until: float = 0.0
    busy_since: float = 0.0
    busy_until: float = 0.0

    # The node whose frame it follows, and the strengths of that frame and of the strongest other.
    receiving: int = NONE
    receiving_since: float = 0.0
    receiving_until: float = 0.0
    garbled: bool = False
    signal: float = 0.0
    noise: float = 0.0
    noise_until: float = 0.0


@dataclass(slots=True)
class TcpStream:
    """One direction of a TCP connection. The first four counts are of bytes since the start."""

    source: int = 0
    target: int = 0
    published: int = 0
    written: int = 0
    sent: int = 0
    received: int = 0
    first: int = NONE
    last: int = NONE
    in_flight: int = 0
    in_host: int = 0
    delivered: int = 0
    answered: int = 0
    unanswered: int = 0
    answer_at: float = 0.0
    window: float = FIRST_CONGESTION_WINDOW

    # The rest serves `recovery.py`. These are rows of segments: the first and the last that the
    # sender keeps, and the first that the receiver lacks.
    oldest: int = NONE
    newest: int = NONE
    awaited: int = NONE
    # Segments are numbered each time they are sent.
    sendings: int = 0
    last_arrived: int = 0
    echoed_at: float = 0.0
    lost: int = 0
    threshold: float = math.inf
    recovers_at: int = 0
    round_trip_s: float = 0.0
    deviation_s: float = 0.0
    # What a timeout adds to the round trip, and the most that this flight has asked for.
    margin_s: float = LEAST_TIMEOUT_S
    peak_s: float = LEAST_TIMEOUT_S
    flight_ends: int = 0
    timer_at: float = math.inf
    wakes_at: float = math.inf
    probed: bool = False
    # Timeouts in a row, and the sending that the last one caused.
    timeouts: int = 0
    timed_out: int = 0


@dataclass(slots=True)
class Segment:
    """The bytes of a stream up to `end`. It was the `arrival`th to arrive, if that is not 0.

    Its sender has `known` that, or holds it to be `lost`, or neither. `sending` is its last.
    """

    next: int = NONE
    size: int = 0
    end: int = 0
    sending: int = 0
    arrival: int = 0
    known: bool = False
    lost: bool = False
    repeated: bool = False


@dataclass(slots=True)
class Message:
    """An MQTT message on the link of `child`, or a packet that waits to be cut into such.

    `size` is a message's bytes, or those of a packet that are still to go. The segment that `ends`
    a packet has its content. An Ack repeats `charged`, `since` and `sent_at` of what asked for it.
    Once it has arrived, it is `due` when it has woken its agent.
    """

    next: int = NONE
    kind: int = DATA
    child: int = 0
    recipient: int = 0
    size: int = 0
    end: int = 0
    due: float = 0.0
    ask: bool = False
    charged: int = 0
    since: float = 0.0
    sent_at: float = 0.0
    ends: bool = False
    is_cut: bool = False
    is_last: bool = False
    job: int = 0
    raw: int = 0
    partials: int = 0
    folded: int = 0
    partial_bytes: float = 0.0
    merge_s: float = 0.0


@dataclass(slots=True)
class Frame:
    """A TCP segment on its way from `at` by `to` to `target`.

    An empty one `answers` all that have arrived so far, and repeats what the last of them carried.
    """

    next: int = NONE
    stream: int = 0
    payload: int = 0
    answers: int = 0
    at: int = 0
    to: int = 0
    target: int = 0
    end: int = 0
    sending: int = 0
    sent_at: float = 0.0


@dataclass(slots=True)
class Entry:
    """An action of `node`; or the ARRIVAL there of a packet of the child that `units` names."""

    node: int = 0
    kind: int = 0
    start: float = 0.0
    end: float = 0.0
    units: int = 0
    job: int = 0


class Tables(NamedTuple):
    """The last five are columns of numbers. `odds` go with `heard`. `due` and `events` are a heap.

    `lay_out` fills those of the model, and a `Simulation` adds the room that a round needs.
    """

    world: Any
    nodes: Any
    links: Any
    streams: Any
    shares: Any
    points: Any
    contention: Any
    stations: Any
    messages: Any = None
    frames: Any = None
    segments: Any = None
    trace: Any = None
    heard: Any = None
    odds: Any = None
    contenders: Any = None
    due: Any = None
    events: Any = None
