"""Carries messages over TCP, as Linux does. `recovery.py` has what it does about losses.

Everything that an agent publishes in one turn of its event loop is one write. Each round begins in
slow start. The first segments and all short ones are acknowledged at once, and the others in pairs
or after a delay. On Wi-Fi, a whole congestion window may wait at the radio. `standards.py` has the
numbers.
"""

from basestation.planning.physical import recovery
from basestation.planning.physical.events import ANSWER_DUE, free_frame, new_frame, schedule
from basestation.planning.physical.links import forward
from basestation.planning.physical.standards import DELAYED_ACK_S, QUICK_ACKS, SEGMENTS_IN_HOST
from basestation.planning.physical.state import NONE, Tables


def append(t: Tables, number: int, row: int) -> bool:
    """Add a message to a stream's next write. True if it is the first of that write."""
    stream, message = t.streams[number], t.messages[row]
    is_first: bool = stream.published == stream.written
    stream.published += message.size + (t.world[0].tls_bytes if is_first else 0)
    message.end, message.next = stream.published, NONE
    if stream.first == NONE:
        stream.first = row
    else:
        t.messages[stream.last].next = row
    stream.last = row
    return is_first


def send_segments(t: Tables, number: int) -> None:
    world, stream = t.world[0], t.streams[number]
    # A Wi-Fi radio has a queue of its own, which the kernel does not count.
    queues_all = world.loses and world.wifi and not world.listens
    while (
        (stream.lost or stream.sent < stream.written)
        and stream.in_flight + 1 <= stream.window
        and (queues_all or stream.in_host < SEGMENTS_IN_HOST)
        and not world.out_of_room
    ):
        stream.in_flight += 1
        if stream.lost:
            repeat(t, number, recovery.first_lost(t, number))
            continue
        payload = min(stream.written - stream.sent, world.mss)
        stream.sent += payload
        _send(t, number, payload, recovery.note_new(t, number, payload) if world.loses else NONE)


def repeat(t: Tables, number: int, segment: int) -> None:
    _send(t, number, t.segments[segment].size, segment)


def _send(t: Tables, number: int, payload: int, segment: int) -> None:
    stream = t.streams[number]
    stream.in_host += 1
    row = new_frame(t, number, payload, 0, stream.source, stream.target)
    if segment != NONE:
        recovery.note_sent(t, number, segment, t.frames[row])
    forward(t, row)


def receive_segment(t: Tables, row: int) -> None:
    world, frame = t.world[0], t.frames[row]
    number, is_full = frame.stream, frame.payload == world.mss
    stream, in_order = t.streams[number], True
    if world.loses:
        in_order = recovery.receive(t, frame)
    else:
        stream.received += frame.payload
        stream.delivered += 1
    free_frame(t, row)
    stream.unanswered += 1
    if stream.delivered <= QUICK_ACKS or stream.unanswered > 1 or not (is_full and in_order):
        answer(t, number)
    else:
        stream.answer_at = world.now + DELAYED_ACK_S
        schedule(t, stream.answer_at, ANSWER_DUE, number)


def answer(t: Tables, number: int) -> None:
    stream = t.streams[number]
    row = new_frame(t, number, 0, stream.delivered, stream.target, stream.source)
    t.frames[row].sending, t.frames[row].sent_at = stream.last_arrived, stream.echoed_at
    stream.unanswered = 0
    forward(t, row)


def receive_answer(t: Tables, row: int) -> None:
    frame = t.frames[row]
    number, stream = frame.stream, t.streams[frame.stream]
    if t.world[0].loses:
        recovery.take_answer(t, frame)
    else:
        # In slow start, the window grows by each segment that has been acknowledged.
        news, stream.answered = frame.answers - stream.answered, frame.answers
        stream.in_flight -= news
        stream.window += news
    free_frame(t, row)
    if stream.lost:
        # A segment has left the network, so a lost one takes its place, whatever the window.
        stream.in_flight += 1
        repeat(t, number, recovery.first_lost(t, number))
    send_segments(t, number)


def take_message(t: Tables, number: int) -> int:
    """The next message that has arrived whole, or NONE."""
    stream = t.streams[number]
    row: int = stream.first
    if row == NONE or t.messages[row].end > stream.received:
        return NONE
    stream.first = t.messages[row].next
    return row
