"""What a round takes of its period beside its latency. A service skips the slots it runs into."""

from collections.abc import Sequence
from dataclasses import replace

from basestation.network.plan import Plan
from basestation.planning.model import Model
from basestation.planning.physical.costs import node_costs
from basestation.planning.physical.prediction import trace_round
from basestation.planning.physical.sizes import LinkSizes
from node_agent.model.rule import TICKS
from node_agent.model.slots import lead_s
from node_agent.protocol.booking import BUSY_SHARE

# An allowance for the basestation to write a record and a trace to its disk.
_LOGGING_S = 0.01
# A Start also leads by the slowest node's answering delay, but by at most 1.5 real latencies, which
# may well be two predicted ones. That delay is mostly timed while nodes get their places, which
# takes about this many bytes for each.
_LONGEST_LEAD, _SET_UP_BYTES = 2, 1000


def overhead_s(model: Model, plan: Plan) -> float:
    """The time to announce a round, to log it, and to gather its traces.

    With a broker at each parent, few rounds are traced, but the period must hold those too.
    """
    hardware, network = model.hardware, model.network
    assert hardware is not None
    sizes = [LinkSizes(hardware, network, i) for i in range(len(network))]
    ticks, _, _, reports = trace_round(model, plan, 1)
    traces = [
        size.trace(len(report.actions), len(report.arrivals)) + size.trace_request
        for size, report in zip(sizes, reports, strict=True)
    ]
    latency_s = ticks / TICKS * model.scale
    return (
        announcing_s(model, answering_s(model), latency_s) + _LOGGING_S + _exchange_s(model, traces)
    )


def answering_s(model: Model) -> float:
    return _exchange_s(model, [_SET_UP_BYTES] * len(model.network))


def announcing_s(model: Model, answering: float, latency_s: float) -> float:
    """From the start of its slot until an announced round of that length begins."""
    return lead_s(len(model.network)) + min(answering, _LONGEST_LEAD * latency_s)


def booking_s(model: Model, answering: float, latency_s: float) -> float:
    """The period in which rounds of that length, once booked, are sure to get booked.

    That happens after an announced round, which is longer by the Start's way, and only if as much
    time again is left of the period.
    """
    announced_s = latency_s + min(answering / 2, latency_s)
    return announcing_s(model, answering, announced_s) + announced_s / BUSY_SHARE


def _exchange_s(model: Model, sizes: Sequence[int]) -> float:
    """From a question to all nodes until the last answer. `sizes` are each node's bytes for both.

    These messages pass through the basestation's broker, so a link carries its whole subtree's.
    """
    hardware, network = model.hardware, model.network
    assert hardware is not None
    links = node_costs(replace(hardware, hop_brokers=True), network, network.units)
    nodes, carried = [1] * len(network), list(sizes)
    for i in range(len(network) - 1, 0, -1):
        nodes[network.parent[i]] += nodes[i]
        carried[network.parent[i]] += carried[i]
    busy, way = [0.0], [0.0]
    for i, link in enumerate(links[1:], 1):
        # The agent of a node that only forwards a message does not handle it.
        frame_s = link.message_s - 2 * hardware.handling_s(i)
        busy.append(carried[i] * link.byte_s + nodes[i] * frame_s)
        way.append(way[network.parent[i]] + 2 * link.delay_s + sizes[i] * link.byte_s + frame_s)
    farthest = max(seconds + 2 * hardware.handling_s(i) for i, seconds in enumerate(way))
    queue = sum(busy) if hardware.shared else max(busy)
    return farthest + max(queue, len(network) * hardware.handling_s(0))
