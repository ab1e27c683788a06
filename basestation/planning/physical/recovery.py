"""How Linux's TCP gets over lost segments: RACK and tail loss probes (RFC 8985), and timeouts.

A sender keeps a row for each segment that it does not know to have arrived in order. An
acknowledgement carries the count of segments that have arrived, which stands for its selective
acknowledgements. Paths keep frames in order, so a segment is lost if one that was sent after it has
arrived. The last ones have none after them, and wait for a timer.
"""

import math
from typing import Any

from basestation.planning.physical.events import TIMER_DUE, new_segment, schedule, uniform
from basestation.planning.physical.standards import (
    KEPT_WINDOW,
    LEAST_PROBE_S,
    LEAST_TIMEOUT_S,
    MOST_TIMEOUT_S,
    TIMER_SLACK,
)
from basestation.planning.physical.state import NONE, Tables


def note_new(t: Tables, number: int, payload: int) -> int:
    """Give a row to the segment that the stream has just cut."""
    stream, row = t.streams[number], new_segment(t)
    segment = t.segments[row]
    segment.size, segment.end = payload, stream.sent
    if stream.oldest == NONE:
        stream.oldest = row
    else:
        t.segments[stream.newest].next = row
    stream.newest = row
    if stream.awaited == NONE:
        stream.awaited = row
    return row


def note_sent(t: Tables, number: int, row: int, frame: Any) -> None:
    stream, segment = t.streams[number], t.segments[row]
    stream.sendings += 1
    frame.end, frame.sending, frame.sent_at = segment.end, stream.sendings, t.world[0].now
    is_new = segment.sending == 0
    if segment.lost:
        segment.lost = False
        stream.lost -= 1
    segment.sending = stream.sendings
    if row == stream.oldest or (is_new and _may_probe(t, stream)):
        _set_timer(t, number)


def first_lost(t: Tables, number: int) -> int:
    row: int = t.streams[number].oldest
    while not t.segments[row].lost:
        row = t.segments[row].next
    return row


def receive(t: Tables, frame: Any) -> bool:
    """False if the segment is a repeat, or there is or was a gap before it."""
    stream = t.streams[frame.stream]
    if stream.unanswered == 0:
        stream.echoed_at = frame.sent_at
    stream.last_arrived = frame.sending
    if frame.end <= stream.received:
        return False
    row = stream.awaited
    while t.segments[row].end != frame.end:
        row = t.segments[row].next
    if t.segments[row].arrival:
        return False
    stream.delivered += 1
    t.segments[row].arrival = stream.delivered
    while stream.awaited != NONE and t.segments[stream.awaited].arrival:
        stream.received = t.segments[stream.awaited].end
        stream.awaited = t.segments[stream.awaited].next
    in_order: bool = stream.received == frame.end
    return in_order


def take_answer(t: Tables, frame: Any) -> None:
    world, stream = t.world[0], t.streams[frame.stream]
    news, stream.answered = frame.answers - stream.answered, frame.answers
    if news:
        _measure(stream, world.now - frame.sent_at)
        _widen(t, stream, news)
    if stream.timeouts and frame.sending >= stream.timed_out:
        # This answers the repeat, so the timeout was no false alarm.
        _narrow(stream, stream.sent)
        stream.window = 2.0
    if _settle(t, stream, frame.sending):
        stream.timeouts, stream.probed = 0, False
        _set_timer(t, frame.stream)


def _settle(t: Tables, stream: Any, last_arrived: int) -> bool:
    """Mark what has arrived and what is lost. True if the oldest segment has arrived."""
    row, advanced = stream.oldest, False
    while row != NONE:
        segment = t.segments[row]
        if segment.arrival and segment.arrival <= stream.answered:
            _leave_flight(stream, segment)
            segment.known = True
        elif segment.sending < last_arrived and not segment.lost:
            _give_up(stream, segment)
        elif not (segment.lost or segment.repeated):
            # Those that follow were sent later still.
            break
        following = segment.next
        if segment.known and row == stream.oldest:
            stream.oldest, advanced = following, True
            segment.next, t.world[0].free_segment = t.world[0].free_segment, row
        row = following
    return advanced


def _leave_flight(stream: Any, segment: Any) -> None:
    if segment.lost:
        segment.lost = False
        stream.lost -= 1
    elif not segment.known:
        stream.in_flight -= 1


def _give_up(stream: Any, segment: Any) -> None:
    segment.lost = segment.repeated = True
    stream.lost += 1
    stream.in_flight -= 1
    _narrow(stream, segment.end)


def _widen(t: Tables, stream: Any, arrived: int) -> None:
    if stream.window < stream.threshold:
        stream.window += arrived
    elif not _is_recovering(t, stream):
        stream.window += arrived / stream.window


def _narrow(stream: Any, lost_end: int) -> None:
    """The window shrinks once for all that was in flight together."""
    if lost_end > stream.recovers_at:
        stream.recovers_at = stream.sent
        stream.window = stream.threshold = max(2.0, KEPT_WINDOW * stream.window)


def time_out(t: Tables, number: int) -> int:
    """The segment to repeat now, whatever the window allows, or NONE."""
    world, stream = t.world[0], t.streams[number]
    if world.now != stream.wakes_at:
        return NONE
    stream.wakes_at = math.inf
    if stream.timer_at > world.now:
        _wake_for_timer(t, number)
        return NONE
    row: int = stream.oldest
    if _may_probe(t, stream):
        row = stream.newest
    else:
        stream.timeouts, stream.timed_out = stream.timeouts + 1, stream.sendings + 1
    stream.probed = t.segments[row].repeated = True
    stream.in_flight += int(t.segments[row].lost)
    _set_timer(t, number)
    return row


def _may_probe(t: Tables, stream: Any) -> bool:
    return not (stream.probed or _is_recovering(t, stream))


def _is_recovering(t: Tables, stream: Any) -> bool:
    recovering: bool = t.segments[stream.oldest].end <= stream.recovers_at
    return recovering


def _set_timer(t: Tables, number: int) -> None:
    stream = t.streams[number]
    if stream.oldest == NONE:
        stream.timer_at = math.inf
        return
    wait_s = stream.round_trip_s + stream.margin_s
    if _may_probe(t, stream):
        # The acknowledgement of a lone segment may have been delayed.
        slack_s = LEAST_TIMEOUT_S if stream.oldest == stream.newest else LEAST_PROBE_S
        if stream.round_trip_s:
            wait_s = min(wait_s, 2 * stream.round_trip_s + slack_s)
    wait_s = min(wait_s * 2.0**stream.timeouts, MOST_TIMEOUT_S)
    stream.timer_at = t.world[0].now + wait_s * (1 + TIMER_SLACK * uniform(t))
    _wake_for_timer(t, number)


def _wake_for_timer(t: Tables, number: int) -> None:
    """A timer is put off far more often than it goes off, so it keeps its event until then."""
    stream = t.streams[number]
    if stream.timer_at < stream.wakes_at:
        stream.wakes_at = stream.timer_at
        schedule(t, stream.wakes_at, TIMER_DUE, number)


def _measure(stream: Any, took_s: float) -> None:
    """As RFC 6298, but the margin follows the deviation up at once, and down once a flight."""
    if stream.round_trip_s == 0:
        stream.round_trip_s, stream.deviation_s = took_s, took_s / 2
    else:
        error_s = took_s - stream.round_trip_s
        stream.round_trip_s += error_s / 8
        # A sudden fall hardly counts as a deviation.
        gain = 1 / 32 if -error_s > stream.deviation_s else 1 / 4
        stream.deviation_s += (abs(error_s) - stream.deviation_s) * gain
    stream.peak_s = max(stream.peak_s, 4 * stream.deviation_s)
    stream.margin_s = max(stream.margin_s, stream.peak_s)
    if stream.answered > stream.flight_ends:
        stream.margin_s -= (stream.margin_s - stream.peak_s) / 4
        stream.flight_ends, stream.peak_s = stream.answered + stream.in_flight, LEAST_TIMEOUT_S
