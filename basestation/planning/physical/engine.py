"""One round, event by event. Links are shared in both directions, so no single pass would do.

This file and those that it calls are plain Python that Numba also compiles.
"""

import math

from basestation.planning.physical import agent, events, links, radios, recovery, tcp
from basestation.planning.physical.standards import MOST_TIMEOUTS, TIMER_S
from basestation.planning.physical.state import FROM_BASE, NONE, STREAMS, Tables


def run_events(t: Tables, quota: int) -> bool:
    """Handle at most `quota` events. False if some are left, so that it is to be called again."""
    world = t.world[0]
    if world.events == 0:
        _begin(t)
    for _ in range(quota):
        kind, subject = events.next_event(t)
        _handle(t, kind, subject)
        if world.events == 0 or world.out_of_room:
            return True
        if world.loses and _is_hopeless(t, kind, subject):
            if t.nodes[0].open_jobs:
                world.latency_s = world.now
            return True
    return False


def _begin(t: Tables) -> None:
    world = t.world[0]
    can_collide = world.loses and world.wifi
    if can_collide:
        radios.draw_conditions(t)
    for i in range(len(t.nodes)):
        # If timers went off at one instant, first frames would all collide, and the packets of
        # equal subtrees would always be in time to share a message.
        if can_collide or world.jitter:
            t.nodes[i].clock += (events.uniform(t) - 0.5) * TIMER_S
        agent.wake(t, i, world.now)
    for row in range(len(t.shares)):
        if t.shares[row].flush_s < math.inf:
            events.schedule(t, t.shares[row].flush_s, events.FLUSH_TIME, row % len(t.nodes))


def _is_hopeless(t: Tables, kind: int, subject: int) -> bool:
    """Linux closes a connection that has timed out so often, and the round is taken to end then."""
    return kind == events.TIMER_DUE and t.streams[subject].timeouts > MOST_TIMEOUTS


def _handle(t: Tables, kind: int, subject: int) -> None:
    now = t.world[0].now
    if kind == events.FRAME_ARRIVES:
        _arrive(t, subject)
    elif kind == events.CHANNEL_FREE:
        links.take_turns(t)
    elif kind == events.BACKOFF_ENDS:
        radios.end_backoff(t, subject)
    elif kind == events.FRAME_ENDS:
        radios.end_transmission(t, subject)
    elif kind == events.TRY_ENDS:
        radios.end_try(t, subject)
    elif kind == events.TIMER_DUE:
        segment = recovery.time_out(t, subject)
        if segment != NONE:
            tcp.repeat(t, subject, segment)
    elif kind == events.WAKE:
        agent.take_turn(t, subject)
    elif kind == events.FLUSH_TIME:
        agent.wake(t, subject, now)
    elif kind == events.REDUCED:
        agent.reduced(t, subject)
    elif kind == events.LEFT_HOST:
        t.streams[subject].in_host -= 1
        tcp.send_segments(t, subject)
    elif kind == events.ANSWER_DUE:
        if t.streams[subject].unanswered and t.streams[subject].answer_at == now:
            tcp.answer(t, subject)
    elif t.nodes[t.streams[subject].source].clock > now:
        # All that is published in one turn of the event loop is written at its end.
        events.schedule(t, t.nodes[t.streams[subject].source].clock, events.FLUSH, subject)
    else:
        _write(t, subject)


def _write(t: Tables, number: int) -> None:
    t.streams[number].written = t.streams[number].published
    tcp.send_segments(t, number)


def _arrive(t: Tables, row: int) -> None:
    frame = t.frames[row]
    frame.at = frame.to
    if frame.at != frame.target:
        links.forward(t, row)
        return
    if frame.payload == 0:
        tcp.receive_answer(t, row)
        return
    number, stream = frame.stream, t.streams[frame.stream]
    tcp.receive_segment(t, row)
    while not t.world[0].out_of_room:
        message = tcp.take_message(t, number)
        if message == NONE:
            return
        recipient = t.messages[message].recipient
        if recipient == stream.target:
            agent.deliver(t, message)
        else:
            # The basestation's broker passes it on, back down the tree.
            tcp.append(t, recipient * STREAMS + FROM_BASE, message)
            _write(t, recipient * STREAMS + FROM_BASE)
