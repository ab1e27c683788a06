"""Speeds in a physical scenario: what the nodes' traces show, over what the model's own would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from basestation.network.tree import Network
from basestation.planning.model import Model, Roles
from basestation.planning.physical.prediction import trace_round
from node_agent.model import rule
from node_agent.protocol.messages import NodeTrace

# A difference below this share of the round, or below these seconds, is a busy host's noise.
_LEAST_SHARE, _LEAST_S = 0.1, 0.02


def observed_factors(
    model: Model, roles: Roles, number: int, reports: Mapping[str, NodeTrace]
) -> dict[tuple[str, int], float]:
    """Time taken over time predicted, by node and by rule.COMPUTE or rule.SEND.

    Links that packets share, on a channel or on their way through one broker, hold up one another's
    packets. They get one factor in common.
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
    taken_on, given_on = _carrying(network, seen), _carrying(network, expected)
    links = range(1, len(network))
    if hardware.wifi or any(
        network.parent[i] and not hardware.is_direct(network, i) for i in links
    ):
        taken_on, given_on = ([max(each)] * len(each) for each in (taken_on, given_on))
    return factors | {(network.ids[i], rule.SEND): factor(taken_on[i], given_on[i]) for i in links}


def _computing(report: NodeTrace) -> int:
    return sum(end - start for kind, start, end, _ in report.actions if kind == rule.COMPUTE)


def _carrying(network: Network, reports: Sequence[NodeTrace]) -> list[int]:
    """The ticks for which each node had a packet on its way to its parent."""
    busy = [0] * len(network)
    for report, children in zip(reports, network.children, strict=True):
        arrivals: dict[int, list[int]] = {}
        for rank, _, _, seen in report.arrivals:
            arrivals.setdefault(rank, []).append(seen)
        for rank, child in enumerate(children):
            sends = [action.start for action in reports[child].actions if action.kind == rule.SEND]
            free_at = 0
            for sent, arrived in zip(sends, arrivals.get(rank, ()), strict=False):
                busy[child] += max(0, arrived - max(sent, free_at))
                free_at = arrived
    return busy
