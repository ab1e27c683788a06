"""The partials of a grouped job, whose size follows the groups that a node's subtree holds.

`calibrate` measures the partials of one group. One of several groups is as large, and takes as long
to merge, as its groups' partials together.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.hardware import Hardware
from node_agent.model.config import MeasuredPartial
from node_agent.model.partials import partial_of


class NodePartials(NamedTuple):
    """The partials that one node makes, and the groups of its largest."""

    points: list[MeasuredPartial]
    groups: float = 1.0


def partials_by_node(
    hardware: Hardware, network: Network, units: Sequence[int]
) -> list[NodePartials]:
    if not hardware.group_counts:
        return [NodePartials(hardware.partials)] * len(network)
    load, holders = list(units), [int(each > 0) for each in units]
    for i in range(len(network) - 1, 0, -1):
        load[network.parent[i]] += load[i]
        holders[network.parent[i]] += holders[i]
    if hardware.node_groups:
        groups, of_one = _known_groups(hardware, network, units)
    else:
        groups = [groups_among(hardware.group_counts, count) for count in holders]
        of_one = hardware.group_counts[0]
    subtrees = list(zip(load, holders, groups, strict=True))
    curves = {each: _curve(hardware.partials, of_one, *each) for each in set(subtrees)}
    return [curves[each] for each in subtrees]


def count_groups(by_node: Sequence[Collection[object]]) -> list[float]:
    """The key `group_counts`: the mean groups of 1, 2, 4... nodes that follow one another."""
    counts = []
    for nodes in (2**power for power in range(len(by_node).bit_length())):
        starts = range(0, len(by_node) - nodes + 1, max(1, nodes // 2))
        held = [len(set[object]().union(*by_node[at : at + nodes])) for at in starts]
        counts.append(float(f"{sum(held) / len(held):.4g}"))
    return counts


def groups_among(group_counts: Sequence[float], nodes: float) -> float:
    """Beyond the nodes that were counted, each brings as many new groups as the last ones did."""
    curve = [MeasuredPartial(2**power, groups, 0.0) for power, groups in enumerate(group_counts)]
    return partial_of(curve, nodes)[0]


def grouped_partial(
    of_a_group: Sequence[MeasuredPartial], readings: int, groups: float
) -> MeasuredPartial:
    groups = max(1.0, min(groups, readings))
    size, merge_s = partial_of(of_a_group, readings / groups)
    return MeasuredPartial(readings, groups * size, groups * merge_s)


def _known_groups(
    hardware: Hardware, network: Network, units: Sequence[int]
) -> tuple[list[float], float]:
    """The groups of each subtree, and the mean of single nodes."""
    known = dict(hardware.node_groups)
    below = [set(known.get(node, ()) if units[i] else ()) for i, node in enumerate(network.ids)]
    single = [len(groups) for groups in below if groups] or [1]
    for i in range(len(network) - 1, 0, -1):
        below[network.parent[i]] |= below[i]
    return [len(groups) for groups in below], sum(single) / len(single)


def _curve(
    of_a_group: list[MeasuredPartial], of_one: float, load: int, nodes: int, groups: float
) -> NodePartials:
    """One node's worth of readings has `of_one` groups, and more have evenly more."""
    groups = max(1.0, groups)
    usual, of_one = load / max(1, nodes), groups if nodes <= 1 else min(of_one, groups)
    counts = {1, max(1, load), max(1, round(usual)), *(2**n for n in range(load.bit_length()))}
    points = []
    for count in sorted(counts):
        share = (count - usual) / (load - usual) if usual < min(count, load) else 0.0
        points.append(grouped_partial(of_a_group, count, of_one + share * (groups - of_one)))
    return NodePartials(points, groups)
