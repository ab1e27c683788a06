"""When each link was busy, where links take real time.

There, a traced send ends as soon as the packet is handed to the socket. The link is then busy until
the parent has the packet, while the node goes on with other work. Packets cross a link in order, so
one that is handed over early waits for the one before it.
"""

from dataclasses import replace
from typing import NamedTuple

from basestation.runlog.schema import TracedAction, TracedNode
from basestation.runlog.traces import Trace


class Crossing(NamedTuple):
    """One packet's turn on a link. It was `queued` if the packet before it held it up."""

    start: float
    end: float
    queued: bool


def has_real_links(trace: Trace) -> bool:
    """Shaped, simulated by ns-3 or physically modelled: those links count their bytes."""
    return trace.timing == "real" and trace.record.link_bytes is not None


def crossings(trace: Trace) -> list[dict[int, Crossing]]:
    """For each node, by the numbers of its packets. Empty unless the links are real."""
    found: list[dict[int, Crossing]] = [{} for _ in trace.nodes]
    if not has_real_links(trace):
        return found
    sends = list(map(_sends, trace.nodes))
    for parent in trace.nodes:
        for child, seq, at, _ in sorted(parent.arrivals):
            node = trace.tree.index[child]
            own, tcp = sends[node], trace.nodes[node].tcp
            # A last packet without readings has no action.
            handed = own[seq].start if seq < len(own) else trace.finish(node)
            free = found[node][seq - 1].end if seq - 1 in found[node] else 0.0
            # On a long link, packets are under way together without holding one another up.
            delay = tcp.least_round_trip_s / 2 / trace.scale if tcp else 0.0
            start = max(handed, free)
            found[node][seq] = Crossing(start, max(start, at), handed + delay < free)
    return found


def with_link_times(trace: Trace) -> Trace:
    """Each send lasts for its turn on the link, so it may overlap the node's computing."""
    if not has_real_links(trace):
        return trace
    return replace(trace, nodes=list(map(_on_its_link, trace.nodes, crossings(trace))))


def busy_times(trace: Trace) -> dict[str, float] | None:
    """Seconds by the node that sends, most first. None unless the links are real."""
    if not has_real_links(trace):
        return None
    times = {
        node: trace.scale * sum(each.end - each.start for each in own.values())
        for node, entry, own in zip(trace.tree.ids, trace.nodes, crossings(trace), strict=True)
        if own and entry.actions is not None
    }
    return dict(sorted(times.items(), key=lambda each: -each[1]))


def _sends(entry: TracedNode) -> list[TracedAction]:
    return [action for action in entry.actions or () if action.kind == "send"]


def _on_its_link(entry: TracedNode, turns: dict[int, Crossing]) -> TracedNode:
    if entry.actions is None:
        return entry
    actions = [action for action in entry.actions if action.kind != "send"]
    for seq, send in enumerate(_sends(entry)):
        turn = turns.get(seq, send)
        actions.append(send._replace(start=turn.start, end=turn.end))
    return replace(entry, actions=sorted(actions, key=lambda action: action.start))
