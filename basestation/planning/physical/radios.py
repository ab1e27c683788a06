"""Radios that lose frames, and whose frames collide, followed transmission by transmission.

A radio with a frame backs off, sends it, and waits for the acknowledgement. Without one it backs
off for longer and tries again, up to a limit. `standards.Radio` has the rules and their times.

Each transmission reaches each hearer with a strength of its own, which is drawn so that it is above
1 as often as the link delivers. Only then does the hearer notice it: it holds back, and begins to
receive unless it is sending or receiving already. It gets the frame if no other, noticed or not,
comes close to it in strength. So nodes are hidden from each other to the degree that their link is
weak, and acknowledgements are lost as other frames are.

The margin by which a frame must outdo others depends on the rate, and varies by 2 dB between
rounds.
"""

from typing import Any

from basestation.planning.physical.events import (
    BACKOFF_ENDS,
    FRAME_ARRIVES,
    FRAME_ENDS,
    LEFT_HOST,
    TRY_ENDS,
    free_frame,
    schedule,
    uniform,
)
from basestation.planning.physical.standards import FRAME_HEADERS
from basestation.planning.physical.state import NONE, Tables

# A survey does not tell how much a frame can bear, so that varies between rounds, by this share of
# the fading's decibels. The share was chosen to match the slowest rounds of ns-3.
_DOUBT = 0.75


def draw_conditions(t: Tables) -> None:
    drawn = uniform(t)
    t.world[0].capture *= (drawn / (1 - drawn)) ** _DOUBT


def wake(t: Tables, i: int) -> None:
    """A segment has joined the node's queue."""
    world, radio = t.world[0], t.stations[i]
    if radio.to != NONE:
        return
    _take_segment(t, i)
    if world.listens:
        radio.counts_from = max(radio.counts_from, world.now)
    elif world.now < radio.counts_from - world.gap_s:
        radio.slots = radio.slots or int(uniform(t) * world.window)
    else:
        _count_slots(t, radio, world.now + world.gap_s)
    schedule(t, _sends_at(t, radio), BACKOFF_ENDS, i)


def end_backoff(t: Tables, i: int) -> None:
    world, radio = t.world[0], t.stations[i]
    if _sends_at(t, radio) > world.now:
        schedule(t, _sends_at(t, radio), BACKOFF_ENDS, i)
    elif world.listens and _hears_another(t, radio):
        radio.listened += 1
        if radio.listened == world.listens:
            _end_frame(t, i)
        else:
            _back_off(t, i, 2 * radio.window, world.now)
    else:
        link = t.links[max(i, radio.to)]
        size = min(radio.unsent, world.fragment) + world.fragment_headers
        airtime = (world.preamble_s + size * link.byte_s) * link.transmissions
        t.links[i].sending_s += airtime
        t.links[radio.to].receiving_s += airtime
        radio.backing_off = False
        _radiate(t, i, world.turnaround_s + airtime, world.mac_ack_s)
        schedule(t, radio.sending_until, FRAME_ENDS, i)


def end_transmission(t: Tables, i: int) -> None:
    """The receiver acknowledges a frame as often as it gets it, and passes it on once."""
    world, radio = t.world[0], t.stations[i]
    radio.is_answered = _has_received(t, radio.to, i)
    if radio.is_answered:
        radio.got_through = True
        if radio.unsent <= world.fragment and radio.frame != NONE:
            schedule(t, world.now + t.links[max(i, radio.to)].delay_s, FRAME_ARRIVES, radio.frame)
            radio.frame = NONE
        _radiate(t, radio.to, world.mac_ack_s, 0.0)
        if world.listens:
            # Acknowledging breaks off the receiver's own wait for the channel, which begins anew.
            t.stations[radio.to].listened, t.stations[radio.to].window = 0, world.window
    schedule(t, world.now + world.mac_ack_s, TRY_ENDS, i)


def end_try(t: Tables, i: int) -> None:
    world, radio = t.world[0], t.stations[i]
    radio.tried += 1
    if (radio.is_answered and _has_received(t, i, radio.to)) or radio.tried == world.tries:
        _end_frame(t, i)
    elif world.listens:
        radio.listened = 0
        _back_off(t, i, world.window, world.now + world.gap_s)
    else:
        _back_off(t, i, 2 * radio.window, world.now + world.gap_s)


def _take_segment(t: Tables, i: int) -> None:
    radio, queue = t.stations[i], t.links[i]
    radio.frame = queue.first_frame
    frame = t.frames[radio.frame]
    queue.first_frame = frame.next
    radio.to, radio.unsent, radio.backing_off = frame.to, frame.payload + t.world[0].headers, True
    is_own = frame.payload > 0 and i == t.streams[frame.stream].source
    radio.own_stream = frame.stream if is_own else NONE
    if frame.to < i:
        t.links[i].up_bytes += frame.payload + FRAME_HEADERS
    else:
        t.links[frame.to].down_bytes += frame.payload + FRAME_HEADERS


def _end_frame(t: Tables, i: int) -> None:
    """A segment is lost with any of its fragments, but the others are still sent."""
    world, radio = t.world[0], t.stations[i]
    if not radio.got_through and radio.frame != NONE:
        free_frame(t, radio.frame)
        radio.frame = NONE
    radio.got_through, radio.tried, radio.listened = False, 0, 0
    radio.unsent -= world.fragment
    if radio.unsent <= 0:
        if radio.own_stream != NONE:
            schedule(t, world.now, LEFT_HOST, radio.own_stream)
        radio.to = NONE
        if t.links[i].first_frame != NONE:
            _take_segment(t, i)
    # A radio backs off after each frame, even if it has no other yet.
    _back_off(t, i, world.window, world.now + world.gap_s)


def _back_off(t: Tables, i: int, window: int, earliest: float) -> None:
    radio = t.stations[i]
    radio.window = min(window, t.world[0].most_window)
    radio.slots = int(uniform(t) * radio.window)
    radio.counts_from = max(radio.counts_from, earliest)
    radio.backing_off = radio.to != NONE
    if radio.backing_off:
        schedule(t, _sends_at(t, radio), BACKOFF_ENDS, i)


def _sends_at(t: Tables, radio: Any) -> float:
    at: float = radio.counts_from + radio.slots * t.world[0].slot_s + t.world[0].listen_s
    return at


def _count_slots(t: Tables, radio: Any, resumes_at: float) -> None:
    """Count the quiet slots until now, and no more until that time."""
    world = t.world[0]
    quiet_s = world.now + world.turnaround_s - radio.counts_from
    if quiet_s > 0:
        radio.slots -= int(min(quiet_s / world.slot_s, radio.slots))
    radio.counts_from = max(radio.counts_from, resumes_at)


def _hears_another(t: Tables, radio: Any) -> bool:
    world = t.world[0]
    began = world.now - world.listen_s
    busy: bool = radio.busy_since + world.turnaround_s <= world.now and began < radio.busy_until
    return busy or began < radio.sending_until


def _has_received(t: Tables, i: int, sender: int) -> bool:
    radio = t.stations[i]
    whole: bool = radio.receiving == sender and radio.receiving_until == t.world[0].now
    return whole and not radio.garbled


def _radiate(t: Tables, i: int, seconds: float, reserved_s: float) -> None:
    """Wi-Fi radios that notice the transmission keep quiet for `reserved_s` after it."""
    world, sender, link = t.world[0], t.stations[i], t.links[i]
    end = sender.sending_until = world.now + seconds
    sender.receiving, sender.receiving_until = NONE, world.now
    parent = t.nodes[i].parent
    for place in range(link.first_heard, link.end_heard):
        near, odds = t.heard[place], t.odds[place]
        if near == i:
            continue
        if near == parent:
            odds = link.up_odds
        elif t.nodes[near].parent == i:
            odds = t.links[near].down_odds
        drawn = uniform(t)
        strength = odds * drawn / (1 - drawn)
        radio = t.stations[near]
        _reach(t, radio, i, strength, end)
        if strength > 1:
            _hold_back(t, radio, end, reserved_s)


def _reach(t: Tables, radio: Any, sender: int, strength: float, end: float) -> None:
    world = t.world[0]
    if radio.noise_until <= world.now:
        radio.noise = 0.0
    is_receiving = radio.receiving_until > world.now
    # Of frames that begin together, a radio follows the strongest, if it stands out.
    together = is_receiving and world.now < radio.receiving_since + world.turnaround_s
    if together and radio.signal < strength * world.lock:
        _add_noise(radio, radio.signal, radio.receiving_until)
        radio.receiving, radio.receiving_until, is_receiving = NONE, world.now, False
    is_free = radio.sending_until <= world.now and not is_receiving
    if is_free and strength > max(1.0, radio.noise * world.lock):
        radio.receiving, radio.receiving_since, radio.receiving_until = sender, world.now, end
        radio.signal, radio.garbled = strength, False
    else:
        _add_noise(radio, strength, end)
    if radio.receiving_until > world.now and radio.signal < radio.noise * world.capture:
        radio.garbled = True


def _add_noise(radio: Any, strength: float, end: float) -> None:
    """Only the strongest counts."""
    if strength > radio.noise:
        radio.noise, radio.noise_until = strength, end


def _hold_back(t: Tables, radio: Any, end: float, reserved_s: float) -> None:
    world = t.world[0]
    if world.listens:
        if radio.busy_until <= world.now:
            radio.busy_since = world.now
        radio.busy_until = max(radio.busy_until, end)
    elif not radio.backing_off or _sends_at(t, radio) > world.now + world.turnaround_s:
        _count_slots(t, radio, end + reserved_s + world.gap_s)
