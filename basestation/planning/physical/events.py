"""The queue of events, the pools of rows, and the random draws.

Where room runs out, `out_of_room` is set and the round is void. Its caller tries again with more.
"""

from basestation.planning.physical.state import NONE, Tables
from node_agent.model.rule import draw

# Events of one instant come in this order.
FLUSH, LEFT_HOST, FRAME_ENDS, TRY_ENDS, FRAME_ARRIVES, ANSWER_DUE, TIMER_DUE = range(7)
REDUCED, WAKE, CHANNEL_FREE, BACKOFF_ENDS, FLUSH_TIME = range(7, 12)
SUBJECT_BITS = 40


def schedule(t: Tables, at: float, kind: int, subject: int) -> None:
    world, due, events = t.world[0], t.due, t.events
    if world.events == len(due):
        world.out_of_room = True
        return
    event, row = kind << SUBJECT_BITS | subject, world.events
    world.events += 1
    while row:
        above = (row - 1) >> 1
        if due[above] < at or (due[above] == at and events[above] <= event):
            break
        due[row], events[row] = due[above], events[above]
        row = above
    due[row], events[row] = at, event


def next_event(t: Tables) -> tuple[int, int]:
    """Move the clock to the earliest event, and give its kind and subject."""
    world, due, events = t.world[0], t.due, t.events
    world.now, first = due[0], events[0]
    world.events -= 1
    size, row = world.events, 0
    at, event = due[size], events[size]
    while 2 * row + 1 < size:
        below = 2 * row + 1
        other = min(below + 1, size - 1)
        if due[other] < due[below] or (due[other] == due[below] and events[other] < events[below]):
            below = other
        if at < due[below] or (at == due[below] and event <= events[below]):
            break
        due[row], events[row] = due[below], events[below]
        row = below
    due[row], events[row] = at, event
    return first >> SUBJECT_BITS, first & (1 << SUBJECT_BITS) - 1


def new_message(t: Tables, kind: int, child: int, recipient: int, size: int) -> int:
    world = t.world[0]
    row: int = world.free_message
    if row != NONE:
        world.free_message = t.messages[row].next
    elif world.messages < len(t.messages):
        row = world.messages
        world.messages += 1
    else:
        row, world.out_of_room = 0, True
    message = t.messages[row]
    message.kind, message.child, message.recipient, message.size = kind, child, recipient, size
    message.next = NONE
    message.ask = message.ends = message.is_cut = False
    return row


def free_message(t: Tables, row: int) -> None:
    t.messages[row].next = t.world[0].free_message
    t.world[0].free_message = row


def new_frame(t: Tables, stream: int, payload: int, answers: int, at: int, target: int) -> int:
    world = t.world[0]
    row: int = world.free_frame
    if row != NONE:
        world.free_frame = t.frames[row].next
    elif world.frames < len(t.frames):
        row = world.frames
        world.frames += 1
    else:
        row, world.out_of_room = 0, True
    frame = t.frames[row]
    frame.stream, frame.payload, frame.answers = stream, payload, answers
    frame.next, frame.at, frame.target = NONE, at, target
    return row


def free_frame(t: Tables, row: int) -> None:
    t.frames[row].next = t.world[0].free_frame
    t.world[0].free_frame = row


def new_segment(t: Tables) -> int:
    world = t.world[0]
    row: int = world.free_segment
    if row != NONE:
        world.free_segment = t.segments[row].next
    elif world.segments < len(t.segments):
        row = world.segments
        world.segments += 1
    else:
        row, world.out_of_room = 0, True
    segment = t.segments[row]
    segment.next, segment.sending, segment.arrival = NONE, 0, 0
    segment.known = segment.lost = segment.repeated = False
    return row


def note(t: Tables, node: int, kind: int, start: float, end: float, units: int) -> None:
    world = t.world[0]
    if world.tracing and world.traced == len(t.trace):
        world.out_of_room = True
    elif world.tracing:
        entry = t.trace[world.traced]
        entry.node, entry.kind, entry.start, entry.end, entry.units = node, kind, start, end, units
        entry.job = t.nodes[node].job
        world.traced += 1


def uniform(t: Tables) -> float:
    """The round's next draw from 0 up to 1."""
    world = t.world[0]
    world.draws += 1
    return draw(world.seed, world.draws) / 2**32
