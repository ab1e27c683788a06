"""Fits the links' delays and losses to TCP's own counts."""

import statistics

from basestation.calibration.fitting.draft import Draft, short
from basestation.calibration.goodput import transfer_s
from basestation.planning.physical import standards
from basestation.runlog.schema import TracedTcp
from basestation.runlog.traces import Trace

# Each node's, from the traces that have them.
Counts = dict[int, list[TracedTcp]]

# The quickest round trip is that of two frames with next to no payload.
_ROUND_TRIP_BYTES = 2 * standards.FRAME_HEADERS + 12
_TOO_QUICK = 0.3
# Delays that differ by less than both of these are one.
_ALIKE, _ALIKE_S = 0.1, 0.0005
# So many round trips' frames may be ahead of even the quickest, where all radios share a channel.
_QUEUED_ON_A_CHANNEL = 5
# TCP also resends a segment now and then that was only late.
_FEWEST_RESENT, _LEAST_LOSS = 4, 0.005
# Radios lose frames to each other's, which the model simulates. A poor link loses this much more.
_CLEAR_ON_A_CHANNEL = 4


def counts_by_node(traces: list[Trace]) -> Counts:
    counts: Counts = {}
    for trace in traces:
        for node, entry in enumerate(trace.nodes):
            if node and entry.tcp and entry.tcp.segments:
                counts.setdefault(node, []).append(entry.tcp)
    return counts


def _by_link(draft: Draft, by_connection: dict[int, float]) -> dict[int, float]:
    """A connection to the basestation's broker also crosses the links above its node's."""
    network, hardware = draft.network, draft.hardware
    links, to_root = dict[int, float](), {0: 0.0}
    for node, parent in enumerate(network.parent):
        above = 0.0 if node and hardware.is_direct(network, node) else to_root.get(parent)
        if node in by_connection and above is not None:
            links[node] = max(0.0, by_connection[node] - above)
            if parent in to_root:
                to_root[node] = to_root[parent] + links[node]
    return links


def _round_trips_s(draft: Draft, counts: Counts) -> dict[int, float]:
    least = {node: min(each.least_round_trip_s for each in own) for node, own in counts.items()}
    return _by_link(draft, least)


def shows_a_shaper(draft: Draft, counts: Counts) -> bool:
    """Whether frames came back sooner than their bits could have been sent at the links' rates."""
    network, hardware = draft.network, draft.hardware
    if hardware.shared or hardware.emulated or hardware.link_burst:
        return False
    shares = [
        round_trip_s * hardware.bits_s(network, node) / (8 * _ROUND_TRIP_BYTES)
        for node, round_trip_s in _round_trips_s(draft, counts).items()
    ]
    return statistics.median(shares or [1.0]) < _TOO_QUICK


def fit_delays(draft: Draft, counts: Counts) -> Draft:
    network, hardware = draft.network, draft.hardware
    delays, doubts_s = {}, {}
    for node, round_trip_s in _round_trips_s(draft, counts).items():
        bits_s = hardware.bits_s(network, node)
        frames_s = 0.0 if hardware.link_burst else 8 * _ROUND_TRIP_BYTES / bits_s
        if hardware.shared:
            frames_s = transfer_s(hardware.medium, bits_s, 1)
        frames_s *= network.lossless_t_n[node] / hardware.t_n
        # On a slow link, even the quickest frames may have waited behind others.
        doubts_s[node] = frames_s * (_QUEUED_ON_A_CHANNEL if hardware.shared else 1)
        delays[node] = max(0.0, round_trip_s - frames_s) / 2
    if not delays:
        return draft
    usual, cells = statistics.median(delays.values()), list(network.delay or [None] * len(network))
    for node, delay in delays.items():
        alike_s = max(_ALIKE * usual, _ALIKE_S)
        is_alike = -alike_s < delay - usual < alike_s + doubts_s[node]
        cells[node] = None if is_alike else round(delay, 5)
    column = tuple(cells) if any(cell is not None for cell in cells) else None
    return draft.with_keys(link_delay=f"{usual * 1000:.2f}ms").with_cells(delay=column)


def losses(draft: Draft, counts: Counts) -> dict[int, float]:
    """The share of its segments that each link has clearly lost for good."""
    latest = {node: max(own, key=lambda each: each.segments) for node, own in counts.items()}
    shares = {node: each.retransmitted / each.segments for node, each in latest.items()}
    links, least = _by_link(draft, shares), _LEAST_LOSS
    if links and draft.hardware.shared:
        least = max(least, _CLEAR_ON_A_CHANNEL * statistics.median(links.values()))
    return {
        node: min(share, 0.5)
        for node, share in links.items()
        if share >= least and share * latest[node].segments >= _FEWEST_RESENT
    }


def with_losses(draft: Draft, lost: dict[int, float]) -> Draft:
    """Gives those links the delivery ratio at which all tries of a frame fail that often."""
    network, hardware = draft.network, draft.hardware
    delivery = {(sender, receiver): share for sender, receiver, share in network.delivery}
    t_n = list(network.t_n)
    for node, share in lost.items():
        parent = network.parent[node]
        tries = standards.radio(hardware.bits_s(network, node), hardware.medium).tries
        ratio = short((1 - share ** (1 / tries)) ** 0.5)
        if parent not in network.link_pdr[node]:
            # The link's cost will no longer be taken for slowness.
            t_n[node] *= network.link_costs[node].get(parent, 1.0)
        for a, b in (node, parent), (parent, node):
            known = network.link_pdr[a].get(b, 1.0)
            delivery[network.ids[a], network.ids[b]] = min(known, ratio)
    links = tuple((*ends, share) for ends, share in delivery.items())
    return draft.with_cells(delivery=links, t_n=tuple(t_n))
