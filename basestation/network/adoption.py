"""Finds new parents for the children of absent nodes, among the neighbours that they can reach."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

STRANDED = "it is alive, but no live neighbour leads it to the root"


def adopt(
    parent: Sequence[int],
    links: Sequence[Mapping[int, float]],
    absent: Collection[int],
    max_children: int | None,
) -> dict[int, int]:
    """The parent of each present node that has a way to the root, which is node 0.

    An orphan takes its subtree to the neighbour with the fewest expected transmissions to the
    root. Where no orphan can, a node further down moves, and may then adopt its former parent.
    A parent takes more than `max_children` only if readings would otherwise be lost.
    """
    children, senders = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for node in range(1, len(parent)):
        if node not in absent:
            children[parent[node]].append(node)
            for to in links[node]:
                senders[to].append(node)
    family = Counter({node: len(below) for node, below in children.items()})
    found, distance = dict[int, int](), {0: 0.0}
    offers: list[tuple[bool, bool, float, int, int]] = []

    def attach(top: int) -> None:
        subtree = [top]
        for node in subtree:
            for child in children[node]:
                if child not in distance:
                    found[child], distance[child] = node, distance[node] + links[child][node]
                    subtree.append(child)
        for to in subtree:
            for node in senders[to]:
                if node not in distance:
                    way = distance[to] + links[node][to]
                    heapq.heappush(offers, (False, parent[node] not in absent, way, node, to))

    attach(0)
    while offers:
        crowded, has_parent, way, node, to = heapq.heappop(offers)
        if node in distance:
            continue
        if not crowded and family[to] >= (max_children or math.inf):
            heapq.heappush(offers, (True, has_parent, way, node, to))
            continue
        found[node], distance[node] = to, way
        family.update({to: 1, parent[node]: -1})
        attach(node)
    return found
