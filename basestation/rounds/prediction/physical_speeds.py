"""Speeds in a physical scenario: what the nodes' traces show, over what the model's own would."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from basestation.network.tree import Network
from basestation.planning.model import Model, Roles
from basestation.planning.physical.prediction import trace_round
from node_agent.model import rule
from node_agent.protocol.messages import NodeTrace

# A difference below this share of the round, or below these seconds, is a busy host's noise.
_LEAST_SHARE, _LEAST_S = 0.1, 0.02

Span = tuple[int, int]


def observed_factors(
    model: Model, roles: Roles, number: int, reports: Mapping[str, NodeTrace]
) -> dict[tuple[str, int], float]:
    """Time taken over time predicted, by node and by rule.COMPUTE or rule.SEND.

    Where links are shared, one packet's time is mostly its place in a queue, which is chance. They
    get one factor in common, from the time in which any packet was on its way.
    """
    hardware, network = model.hardware, model.network
    assert hardware is not None
    if any(node not in reports for node in network.ids):
        return {}
    seen = [reports[node] for node in network.ids]
    network = replace(network, units=tuple(report.units for report in seen))
    latency, _, expected = trace_round(replace(model, network=network), roles, number)
    least = max(_LEAST_SHARE * latency, _LEAST_S * rule.TICKS / hardware.step_s)

    def factor(taken: float, given: float) -> float:
        return taken / given if abs(taken - given) > least and min(taken, given) > 0 else 1.0

    factors = {
        (node, rule.COMPUTE): factor(_computing(real), given)
        for node, real, predicted in zip(network.ids, seen, expected, strict=True)
        if (given := _computing(predicted))
    }
    c_n = tuple(
        c * factors.get((node, rule.COMPUTE), 1)
        for node, c in zip(network.ids, network.c_n, strict=True)
    )
    if c_n != network.c_n:
        # Nodes that finish at other times meet other queues, with no change in the links.
        retimed = replace(model, network=replace(network, c_n=c_n))
        expected = trace_round(retimed, roles, number)[2]
    taken, given_on = _journeys(network, seen), _journeys(network, expected)
    links = range(1, len(network))
    if shares_links(model):
        common = factor(_covered(chain(*taken)), _covered(chain(*given_on)))
        return factors | {(network.ids[i], rule.SEND): common for i in links}
    return factors | {
        (network.ids[i], rule.SEND): factor(_covered(taken[i]), _covered(given_on[i]))
        for i in links
    }


def shares_links(model: Model) -> bool:
    """Whether packets of different nodes meet on a channel, or on their way through one broker."""
    hardware, network = model.hardware, model.network
    return hardware is not None and (
        hardware.wifi
        or any(up > 0 and not hardware.is_direct(network, i) for i, up in enumerate(network.parent))
    )


def _computing(report: NodeTrace) -> int:
    return sum(end - start for kind, start, end, *_ in report.actions if kind == rule.COMPUTE)


def _journeys(network: Network, reports: Sequence[NodeTrace]) -> list[list[Span]]:
    """When each of a node's packets was sent, and when it reached the parent."""
    spans: list[list[Span]] = [[] for _ in reports]
    for report, children in zip(reports, network.children, strict=True):
        arrivals: dict[int, list[int]] = {}
        for rank, _, _, seen in report.arrivals:
            arrivals.setdefault(rank, []).append(seen)
        for rank, child in enumerate(children):
            sends = [action.start for action in reports[child].actions if action.kind == rule.SEND]
            spans[child] = list(zip(sends, arrivals.get(rank, ()), strict=False))
    return spans


def _covered(spans: Iterable[Span]) -> int:
    """The ticks that lie in at least one of the spans."""
    total = until = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, until))
        until = max(until, end)
    return total
