"""Carries frames along the tree, link by link.

A separate link is a queue in each direction. With Wi-Fi each radio has one queue, and radios take
turns as 802.11's distributed coordination function makes them: any that waits is as likely to be
next, after the idle slots and the collisions to be expected of so many. That holds where no frame
is lost; otherwise `radios.py` empties the queues.
"""

from basestation.planning.physical import radios
from basestation.planning.physical.events import (
    CHANNEL_FREE,
    FRAME_ARRIVES,
    LEFT_HOST,
    free_frame,
    schedule,
    uniform,
)
from basestation.planning.physical.standards import DEVICE_BYTES, FRAME_HEADERS, WIFI_HEADERS
from basestation.planning.physical.state import NONE, Tables


def forward(t: Tables, row: int) -> None:
    """Queue the frame for the next link on its way, which leads straight up or straight down."""
    world, frame = t.world[0], t.frames[row]
    if frame.target < frame.at:
        frame.to = t.nodes[frame.at].parent
    else:
        frame.to = frame.target
        while t.nodes[frame.to].parent != frame.at:
            frame.to = t.nodes[frame.to].parent
    if world.wifi:
        _queue_at_radio(t, row)
        return
    link = t.links[max(frame.at, frame.to)]
    took = (frame.payload + FRAME_HEADERS) * link.byte_s * link.transmissions
    tries, arrives = _tries(t, row) if world.loses else (1, True)
    took *= tries
    if frame.to < frame.at:
        end = link.up_free_at = max(link.up_free_at, world.now) + took
    else:
        end = link.down_free_at = max(link.down_free_at, world.now) + took
    _transmit(t, row, max(world.now, end - link.burst_s), took, arrives)


def _tries(t: Tables, row: int) -> tuple[int, bool]:
    """How often a separate link sends the frame until it is acknowledged, and if it arrives."""
    frame = t.frames[row]
    link = t.links[max(frame.at, frame.to)]
    there, back = link.up_odds, link.down_odds
    if frame.to > frame.at:
        there, back = back, there
    arrives = False
    for tries in range(1, t.world[0].tries + 1):
        if uniform(t) * (1 + there) < there:
            arrives = True
            if uniform(t) * (1 + back) < back:
                return tries, True
    return t.world[0].tries, arrives


def take_turns(t: Tables) -> None:
    """Let each radio begin that waits, and finds its own surroundings and its receiver's quiet."""
    world = t.world[0]
    untried = world.contenders
    while untried and world.quiet_at <= world.now:
        place = int(uniform(t) * untried)
        untried -= 1
        node = t.contenders[place]
        t.contenders[place], t.contenders[untried] = t.contenders[untried], node
        radio = t.links[node]
        row = radio.first_frame
        if max(radio.quiet_at, t.links[t.frames[row].to].quiet_at) <= world.now:
            _take_turn(t, row)
            radio.first_frame = t.frames[row].next
            if radio.first_frame == NONE:
                world.contenders -= 1
                t.contenders[untried] = t.contenders[world.contenders]


def _queue_at_radio(t: Tables, row: int) -> None:
    world, node = t.world[0], t.frames[row].at
    radio = t.links[node]
    t.frames[row].next = NONE
    if radio.first_frame != NONE:
        t.frames[radio.last_frame].next = row
        radio.last_frame = row
        return
    radio.first_frame = radio.last_frame = row
    if world.loses:
        radios.wake(t, node)
        return
    t.contenders[world.contenders] = node
    world.contenders += 1
    if max(world.quiet_at, radio.quiet_at) <= world.now:
        schedule(t, world.now, CHANNEL_FREE, 0)


def _take_turn(t: Tables, row: int) -> None:
    world, frame = t.world[0], t.frames[row]
    rivals, rival = _rivals(t, frame.at)
    odds, airtime = t.contention[min(rivals + 1, len(t.contention) - 1)], _airtime(t, row)
    start = world.now + world.gap_s + 2 * uniform(t) * odds.slots * world.slot_s
    while rivals and uniform(t) < odds.collision:
        longer = max(airtime, _airtime(t, t.links[rival].first_frame))
        start += longer + world.mac_ack_s + world.gap_s
    tries = t.links[max(frame.at, frame.to)].transmissions
    quiet_at = world.now + tries * (start + airtime + world.mac_ack_s - world.now)
    if world.all_hear:
        world.quiet_at = quiet_at
    else:
        for node in (frame.at, frame.to):
            radio = t.links[node]
            radio.quiet_at = max(radio.quiet_at, quiet_at)
            for place in range(radio.first_heard, radio.end_heard):
                near = t.links[t.heard[place]]
                near.quiet_at = max(near.quiet_at, quiet_at)
    schedule(t, quiet_at, CHANNEL_FREE, 0)
    _transmit(t, row, max(world.now, quiet_at - world.mac_ack_s), tries * airtime, True)


def _rivals(t: Tables, node: int) -> tuple[int, int]:
    """How many other radios within hearing wait too, and one of them."""
    world, radio = t.world[0], t.links[node]
    if world.all_hear:
        rival = t.contenders[int(uniform(t) * (world.contenders - 1))]
        return world.contenders - 1, t.contenders[world.contenders - 1] if rival == node else rival
    count, rival = 0, NONE
    for place in range(radio.first_heard, radio.end_heard):
        if t.links[t.heard[place]].first_frame != NONE:
            count, rival = count + 1, t.heard[place]
    return count, rival


def _airtime(t: Tables, row: int) -> float:
    frame = t.frames[row]
    byte_s = t.links[max(frame.at, frame.to)].byte_s
    seconds: float = t.world[0].preamble_s + (frame.payload + WIFI_HEADERS) * byte_s
    return seconds


def _transmit(t: Tables, row: int, end: float, took: float, arrives: bool) -> None:
    frame = t.frames[row]
    link = t.links[max(frame.at, frame.to)]
    if frame.to < frame.at:
        link.up_bytes += frame.payload + FRAME_HEADERS
    else:
        link.down_bytes += frame.payload + FRAME_HEADERS
    t.links[frame.at].sending_s += took
    t.links[frame.to].receiving_s += took
    if frame.payload and frame.at == t.streams[frame.stream].source:
        ahead_s = 0.0 if t.world[0].wifi else DEVICE_BYTES * link.byte_s * link.transmissions
        schedule(t, max(t.world[0].now, end - ahead_s), LEFT_HOST, frame.stream)
    if arrives:
        schedule(t, end + link.delay_s, FRAME_ARRIVES, row)
    else:
        free_frame(t, row)
