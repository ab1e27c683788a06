"""What each reduce and each packet of a trace held. A trace gives only their units.

A node's buffer is first in, first out, and a partial is one unit. So the counts of readings follow
from the order of its arrivals and actions, without any clock.
"""

from collections import deque
from typing import NamedTuple

from basestation.reports.explain.replay import traced_units
from basestation.runlog.traces import Trace


class Held(NamedTuple):
    """Raw readings, and the readings of each partial."""

    job: int
    raw: int
    partials: tuple[int, ...]

    @property
    def readings(self) -> int:
        return self.raw + sum(self.partials)


class Reduce(NamedTuple):
    node: int
    held: Held
    seconds: float


class Contents(NamedTuple):
    """`packets` go by sender, and are None where the trace of a node at or below it was lost."""

    reduces: list[Reduce]
    packets: list[list[Held] | None]


class _Run(NamedTuple):
    """Neighbours in a buffer: so many raw readings, or one partial of so many."""

    readings: int
    is_partial: bool


def contents_of(trace: Trace) -> Contents:
    tree, units = trace.tree, traced_units(trace)
    contents = Contents([], [None] * len(tree))
    for node in reversed(range(len(tree))):
        entry = trace.nodes[node]
        sent = {tree.ids[child]: contents.packets[child] for child in tree.children[node]}
        if entry.actions is None or None in sent.values():
            continue
        buffers = [deque([_Run(job[node], False)]) for job in units]
        for arrival in entry.arrivals:
            # An empty last packet has no action.
            for held in (sent[arrival.child] or [])[arrival.seq : arrival.seq + 1]:
                buffers[held.job] += (_Run(readings, True) for readings in held.partials)
                buffers[held.job].append(_Run(held.raw, False))
        packets = []
        for action in entry.actions:
            job = min(action.job or 0, len(buffers) - 1)
            held = _take(buffers[job], job, action.units)
            if action.kind == "send":
                packets.append(held)
            else:
                buffers[job].appendleft(_Run(held.readings, True))
                seconds = (action.end - action.start) * trace.scale
                contents.reduces.append(Reduce(node, held, seconds))
        contents.packets[node] = packets
    return contents


def _take(buffer: deque[_Run], job: int, units: int) -> Held:
    raw, partials = 0, list[int]()
    while buffer and (wanted := units - raw - len(partials)) > 0:
        readings, is_partial = buffer.popleft()
        if is_partial:
            partials.append(readings)
        else:
            raw += min(readings, wanted)
            if readings > wanted:
                buffer.appendleft(_Run(readings - wanted, False))
    return Held(job, raw, tuple(partials))
