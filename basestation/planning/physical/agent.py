"""An agent with `real` timing: `model/node.py` on one event loop, in sizes and seconds.

It decides by the same `rule.decide`. A send only hands the packet to the transport, so the node
goes on computing while its links are busy. Messages are still answered during a reduce. A node's
`clock` runs ahead of the world's by the work of the turn of its loop that is under way.
"""

import math

from basestation.planning.physical import transport
from basestation.planning.physical.events import (
    REDUCED,
    WAKE,
    free_message,
    new_message,
    note,
    schedule,
)
from basestation.planning.physical.state import ARRIVAL, DATA, NONE, Tables
from node_agent.model import rule


def deliver(t: Tables, row: int) -> None:
    message = t.messages[row]
    node = t.nodes[message.recipient]
    message.next = NONE
    if node.first_in == NONE:
        node.first_in = row
    else:
        t.messages[node.last_in].next = row
    node.last_in = row
    wake(t, message.recipient)


def wake(t: Tables, i: int) -> None:
    node = t.nodes[i]
    if not node.waking:
        node.waking = True
        schedule(t, max(t.world[0].now, node.clock), WAKE, i)


def take_turn(t: Tables, i: int) -> None:
    world, node = t.world[0], t.nodes[i]
    node.clock, node.waking = world.now, False
    while not world.out_of_room:
        _advance(t, i)
        row = node.first_in
        if row == NONE:
            return
        node.first_in = t.messages[row].next
        node.clock += node.message_s
        node.computing_s += node.message_s
        transport.receive(t, i, row)
        if t.messages[row].ends:
            _take_in(t, i, row)
        free_message(t, row)


def reduced(t: Tables, i: int) -> None:
    node = t.nodes[i]
    size, merge_s = partial_of(t, node.reducing)
    node.partials += 1
    node.folded += node.reducing
    node.partial_bytes += size
    node.merge_s += merge_s
    node.reducing = 0
    wake(t, i)


def partial_of(t: Tables, readings: int) -> tuple[float, float]:
    """The bytes and the `merge_s` of a partial: on the line through the nearest measured two."""
    place = 0
    while place < len(t.points) - 1 and t.points[place].readings < readings:
        place += 1
    high = t.points[place]
    if place == 0:
        return high.size, high.merge_s
    low = t.points[place - 1]
    share = (readings - low.readings) / (high.readings - low.readings)
    size = low.size + share * (high.size - low.size)
    if share <= 1:
        return size, low.merge_s + share * (high.merge_s - low.merge_s)
    # Measured times are too noisy for a slope, and a partial does not shrink.
    size = max(size, high.size)
    return size, high.merge_s * size / high.size


def _take_in(t: Tables, i: int, row: int) -> None:
    node, packet = t.nodes[i], t.messages[row]
    node.raw += packet.raw
    node.partials += packet.partials
    node.folded += packet.folded
    node.partial_bytes += packet.partial_bytes
    node.merge_s += packet.merge_s
    node.unfinished -= int(packet.is_last)
    if packet.raw + packet.partials:
        node.unreduced = True
    note(t, i, ARRIVAL, node.clock, node.clock, packet.child)


def _advance(t: Tables, i: int) -> None:
    world, node = t.world[0], t.nodes[i]
    while not (node.reducing or node.finished or world.out_of_room):
        buffered = node.raw + node.partials
        role = rule.role_at(node.role, node.clock >= node.flush_s)
        action = rule.decide(
            role, buffered, node.trigger, node.just_reduced, node.unreduced, node.unfinished == 0
        )
        if action == rule.WAIT:
            return
        if action == rule.COMPUTE:
            _reduce(t, i)
        elif i:
            _send(t, i, min(buffered, world.packet))
        else:
            # Finishing the aggregate decodes the last partial once more.
            took = node.merge_s * node.slowdown + node.handover_s
            node.computing_s += took
            node.finished, world.latency_s = True, node.clock + took


def _reduce(t: Tables, i: int) -> None:
    world, node = t.world[0], t.nodes[i]
    node.reducing = node.raw + node.folded
    merges_s = node.merge_s + partial_of(t, node.reducing)[1]
    drawn = rule.draw(rule.draw(world.seed, node.key), node.actions) / 2**31 - 1
    took = (node.raw * node.reading_s + merges_s) * node.slowdown * (1 + world.jitter * drawn)
    took += node.handover_s
    note(t, i, rule.COMPUTE, node.clock, node.clock + took, node.raw + node.partials)
    node.raw = node.partials = node.folded = 0
    node.partial_bytes = node.merge_s = 0.0
    node.just_reduced, node.unreduced = True, False
    node.actions += 1
    node.computing_s += took
    schedule(t, node.clock + took, REDUCED, i)


def _send(t: Tables, i: int, units: int) -> None:
    world, node = t.world[0], t.nodes[i]
    row = new_message(t, DATA, i, node.parent, 0)
    packet = t.messages[row]
    packet.partials = min(node.partials, units)
    packet.raw = units - packet.partials
    share = packet.partials / max(node.partials, 1)
    packet.folded = node.folded * packet.partials // max(node.partials, 1)
    packet.partial_bytes, packet.merge_s = node.partial_bytes * share, node.merge_s * share
    node.raw -= packet.raw
    node.partials -= packet.partials
    node.folded -= packet.folded
    node.partial_bytes -= packet.partial_bytes
    node.merge_s -= packet.merge_s
    packet.is_last = node.finished = node.raw + node.partials + node.unfinished == 0
    packet.size = (
        math.ceil(packet.raw * world.reading_bytes + packet.partial_bytes)
        + world.packet_bytes
        + world.chunk_bytes * (packet.partials + min(packet.raw, 1))
        + (world.tally_bytes if node.finished else 0)
    )
    node.packets += 1
    node.body_bytes += packet.size
    if units:
        note(t, i, rule.SEND, node.clock, node.clock, units)
        node.just_reduced = False
        node.actions += 1
    transport.send_packet(t, i, row)
