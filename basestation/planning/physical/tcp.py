"""Carries messages over TCP, as Linux does where nothing is lost."""

from basestation.planning.physical.events import ANSWER_DUE, new_frame, schedule
from basestation.planning.physical.links import forward
from basestation.planning.physical.standards import (
    DELAYED_ACK_S,
    FIRST_CONGESTION_WINDOW,
    MSS,
    QUICK_ACKS,
    SEGMENTS_IN_HOST,
)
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
    stream = t.streams[number]
    # In slow start, the window grows by each segment that has been acknowledged.
    window = FIRST_CONGESTION_WINDOW + stream.answered
    while (
        stream.sent < stream.written
        and stream.in_flight < window
        and stream.in_host < SEGMENTS_IN_HOST
    ):
        payload = min(stream.written - stream.sent, MSS)
        stream.sent += payload
        stream.in_flight += 1
        stream.in_host += 1
        forward(t, new_frame(t, number, payload, 0, stream.source, stream.target))


def receive_segment(t: Tables, number: int, payload: int) -> None:
    stream = t.streams[number]
    stream.received += payload
    stream.delivered += 1
    stream.unanswered += 1
    if stream.delivered <= QUICK_ACKS or stream.unanswered > 1 or payload < MSS:
        answer(t, number)
    else:
        stream.answer_at = t.world[0].now + DELAYED_ACK_S
        schedule(t, stream.answer_at, ANSWER_DUE, number)


def answer(t: Tables, number: int) -> None:
    stream = t.streams[number]
    forward(t, new_frame(t, number, 0, stream.unanswered, stream.target, stream.source))
    stream.unanswered = 0


def take_message(t: Tables, number: int) -> int:
    """The next message that has arrived whole, or NONE."""
    stream = t.streams[number]
    row: int = stream.first
    if row == NONE or t.messages[row].end > stream.received:
        return NONE
    stream.first = t.messages[row].next
    return row
