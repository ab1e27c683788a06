"""An agent with `real` timing: `model/node.py` on one event loop, in sizes and seconds.

It decides by the same `rule.decide`. A send only hands the packet to the transport, so the node
goes on computing while its links are busy. Messages are still answered during a reduce. A node's
`clock` runs ahead of the world's by the work of the turn of its loop that is under way.
Several jobs take turns as there.
"""

import math
from typing import Any

from basestation.planning.physical import tcp, transport
from basestation.planning.physical.events import (
    FLUSH,
    REDUCED,
    WAKE,
    free_message,
    new_message,
    note,
    schedule,
)
from basestation.planning.physical.state import ARRIVAL, DATA, NONE, STREAMS, TO_BASE, Tables
from node_agent.model import rule
from node_agent.model.partials import partial_of


def deliver(t: Tables, row: int) -> None:
    message = t.messages[row]
    node = t.nodes[message.recipient]
    message.next, message.due = NONE, t.world[0].now + node.wake_s
    if node.first_in == NONE:
        node.first_in = row
    else:
        t.messages[node.last_in].next = row
    node.last_in = row
    wake(t, message.recipient, message.due)


def wake(t: Tables, i: int, at: float) -> None:
    node = t.nodes[i]
    if not node.waking:
        node.waking = True
        schedule(t, max(at, node.clock), WAKE, i)


def take_turn(t: Tables, i: int) -> None:
    """The agent takes in all the messages that are there before it acts on any."""
    node = t.nodes[i]
    node.clock, node.waking = t.world[0].now, False
    _read_messages(t, i)
    _advance(t, i)
    transport.fill_window(t, i)
    if node.first_in != NONE:
        wake(t, i, t.messages[node.first_in].due)


def _read_messages(t: Tables, i: int) -> None:
    world, node = t.world[0], t.nodes[i]
    while node.first_in != NONE and not world.out_of_room:
        row = node.first_in
        if t.messages[row].due > node.clock:
            return
        node.first_in = t.messages[row].next
        node.clock += node.message_s
        node.computing_s += node.message_s
        if not world.bare:
            transport.receive(t, i, row)
        if t.messages[row].ends:
            _take_in(t, i, row)
        free_message(t, row)


def reduced(t: Tables, i: int) -> None:
    node = t.nodes[i]
    job = _job(t, i, node.job)
    size, merge_s = _partial(t, job, node.reducing)
    job.partials += 1
    job.folded += node.reducing
    job.partial_bytes += size
    job.merge_s += merge_s
    node.reducing = 0
    wake(t, i, t.world[0].now)


def _partial(t: Tables, job: Any, readings: int) -> tuple[float, float]:
    return partial_of(t.points[job.first_point : job.last_point + 1], readings)


def _job(t: Tables, i: int, at: int) -> Any:
    return t.shares[at * len(t.nodes) + i]


def _take_in(t: Tables, i: int, row: int) -> None:
    node, packet = t.nodes[i], t.messages[row]
    job = _job(t, i, packet.job)
    job.raw += packet.raw
    job.partials += packet.partials
    job.folded += packet.folded
    job.partial_bytes += packet.partial_bytes
    job.merge_s += packet.merge_s
    job.unfinished -= int(packet.is_last)
    if packet.raw + packet.partials:
        job.unreduced = True
    note(t, i, ARRIVAL, node.clock, node.clock, packet.child)


def _advance(t: Tables, i: int) -> None:
    world, node = t.world[0], t.nodes[i]
    while node.open_jobs and not (node.reducing or world.out_of_room):
        action = _choose_job(t, i)
        if action == rule.WAIT:
            return
        job = _job(t, i, node.job)
        if action == rule.COMPUTE:
            transport.fill_window(t, i)
            _reduce(t, i, job)
        elif i:
            _send(t, i, job)
        else:
            # Finishing the aggregate decodes the last partial once more.
            took = (job.reduce_s + job.merge_s + job.finish_s) * node.slowdown + job.handover_s
            node.computing_s += took
            node.finishing_s += took
            node.open_jobs -= 1
            job.finished, world.latency_s = True, node.clock + node.finishing_s


def _wish(job: Any, clock: float) -> int:
    role, buffered = rule.role_at(job.role, clock >= job.flush_s), job.raw + job.partials
    return rule.decide(
        role, buffered, job.trigger, job.just_reduced, job.unreduced, job.unfinished == 0
    )


def _choose_job(t: Tables, i: int) -> int:
    """Make it the turn of the next job that would send, or else reduce, and give its action."""
    node, jobs = t.nodes[i], t.world[0].jobs
    last, action = node.job, rule.WAIT
    for turn in range(jobs):
        at = (last + 1 + turn) % jobs
        job = _job(t, i, at)
        wish = rule.WAIT if job.finished else _wish(job, node.clock)
        if wish in (rule.SEND, rule.FINISH):
            node.job = at
            return wish
        if wish == rule.COMPUTE and action == rule.WAIT:
            node.job, action = at, wish
    return action


def _reduce(t: Tables, i: int, job: Any) -> None:
    world, node = t.world[0], t.nodes[i]
    node.reducing = job.raw + job.folded
    work_s = job.reduce_s + job.raw * job.reading_s + job.merge_s
    work_s += _partial(t, job, node.reducing)[1]
    # The raw readings make one more partial, and all are merged two at a time.
    lifts = min(job.raw, 1)
    work_s += job.lift_s * lifts + job.fan_in_s * max(job.partials + lifts - 2, 0)
    drawn = rule.draw(rule.draw(world.seed, node.key), node.actions) / 2**31 - 1
    took = work_s * node.slowdown * (1 + world.jitter * drawn)
    took += job.handover_s
    note(t, i, rule.COMPUTE, node.clock, node.clock + took, job.raw + job.partials)
    job.raw = job.partials = job.folded = 0
    job.partial_bytes = job.merge_s = 0.0
    job.just_reduced, job.unreduced = True, False
    node.actions += 1
    node.computing_s += took
    schedule(t, node.clock + took, REDUCED, i)


def _send(t: Tables, i: int, job: Any) -> None:
    world, node = t.world[0], t.nodes[i]
    units = min(job.raw + job.partials, job.packet)
    row = new_message(t, DATA, i, node.parent, 0)
    packet = t.messages[row]
    packet.job, packet.partials = node.job, min(job.partials, units)
    packet.raw = units - packet.partials
    share = packet.partials / max(job.partials, 1)
    packet.folded = job.folded * packet.partials // max(job.partials, 1)
    packet.partial_bytes, packet.merge_s = job.partial_bytes * share, job.merge_s * share
    job.raw -= packet.raw
    job.partials -= packet.partials
    job.folded -= packet.folded
    job.partial_bytes -= packet.partial_bytes
    job.merge_s -= packet.merge_s
    packet.is_last = job.finished = job.raw + job.partials + job.unfinished == 0
    node.open_jobs -= int(job.finished)
    packet.size = (
        math.ceil(packet.raw * job.reading_bytes + packet.partial_bytes)
        + world.packet_bytes
        + world.chunk_bytes * (packet.partials + min(packet.raw, 1))
        + (world.account_bytes if job.finished else 0)
        + (0 if node.open_jobs else world.tally_bytes)
    )
    node.packets += 1
    node.body_bytes += packet.size
    # With several jobs, an empty packet may be followed by others, and so counts as an action.
    if units or world.jobs > 1:
        note(t, i, rule.SEND, node.clock, node.clock, units)
        job.just_reduced = False
        node.actions += 1
    if world.bare:
        _publish_bare(t, i, row)
    else:
        transport.send_packet(t, i, row)


def _publish_bare(t: Tables, i: int, row: int) -> None:
    """A summary goes to the root in one message."""
    node, message = t.nodes[i], t.messages[row]
    message.recipient, message.ends = 0, True
    message.size = math.ceil(message.partial_bytes) + node.data_bytes
    node.clock += node.message_s
    node.computing_s += node.message_s
    stream = i * STREAMS + TO_BASE
    if tcp.append(t, stream, row):
        schedule(t, node.clock, FLUSH, stream)
