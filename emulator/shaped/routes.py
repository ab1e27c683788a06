"""IP's routes, as a routing daemon would have them once it has settled.

Packets follow the agents' tree. Where a link or a host of that tree has failed, they follow the
tree that adoption would make of the remaining links. A child and its parent that this separates
reach each other by the path of the fewest expected transmissions.
"""

import itertools
from collections.abc import Iterator, Sequence

from basestation.network.adoption import adopt
from basestation.network.tree import Network
from emulator.shaped.links import Links
from emulator.shaped.medium import Disturbance, Pair, link_between
from emulator.shaped.namespaces import Namespaces, address

# A node's next hop toward each destination. The root's entry is the default route.
Table = dict[int, int]
_ROOT, _NO_PARENT = 0, -1


def next_hops(network: Network, tree: Network, failed: Disturbance) -> list[Table]:
    """For each node of the planned `network`. `tree` is the one that the agents now form."""
    wanted = list(network.parent)
    for child, parent in _family(network, tree):
        if parent in network.uplinks[child]:
            wanted[child] = parent
    parents = _around_failures(network, wanted, failed)
    tables: list[Table] = [{} for _ in network.ids]
    for node in range(1, len(network)):
        tables[node][_ROOT], hop = parents[node], node
        while hop:
            tables[parents[hop]][node] = hop
            hop = parents[hop]
    apart = [
        (child, parent) for child, parent in _family(network, tree) if parents[child] != parent
    ]
    for path in _paths(network, apart, failed) if apart and network.mesh else ():
        for near, far in itertools.pairwise(path):
            tables[near][path[-1]], tables[far][path[0]] = far, near
    return tables


def _family(network: Network, tree: Network) -> Iterator[Pair]:
    """Each child of the tree and its parent, by their indices in the network."""
    rows = network.rows_of(tree)
    for i in range(1, len(tree)):
        yield rows[i], rows[tree.parent[i]]


def _around_failures(network: Network, wanted: list[int], failed: Disturbance) -> list[int]:
    """A node with no way left keeps its parent, and so is back as soon as the failure ends."""
    working = [
        {to: cost for to, cost in costs.items() if not failed.parts(node, to)}
        for node, costs in enumerate(network.uplinks)
    ]
    kept = [parent if parent in working[node] else _NO_PARENT for node, parent in enumerate(wanted)]
    found = adopt(kept, working, {_NO_PARENT, *failed.off}, max_children=None)
    return [found.get(node, parent) for node, parent in enumerate(wanted)]


def _paths(network: Network, ends: list[Pair], failed: Disturbance) -> Iterator[list[int]]:
    # Only a run that meets such a failure pays for the import.
    import networkx as nx

    graph = nx.Graph()
    graph.add_nodes_from(range(len(network)))
    for node, costs in enumerate(network.uplinks):
        working = ((node, to, cost) for to, cost in costs.items() if not failed.parts(node, to))
        graph.add_weighted_edges_from(working)
    for child, parent in ends:
        if graph.has_edge(child, parent):
            yield [child, parent]
        elif nx.has_path(graph, child, parent):
            yield nx.dijkstra_path(graph, child, parent)


class Router:
    """Puts routes in the namespaces. Neighbours are known beforehand, so ARP adds no traffic."""

    def __init__(self, namespaces: Namespaces, nodes: int, links: Links) -> None:
        self._namespaces, self._links = namespaces, links
        self.tables: Sequence[Table] = [{} for _ in range(nodes)]
        self._neighbours = [set[int]() for _ in range(nodes)]
        self._is_new = True

    def install(self, tables: Sequence[Table]) -> None:
        """Only the nodes whose routes change are touched."""
        met = [set(now.values()) - old for now, old in zip(tables, self._neighbours, strict=True)]
        new_links = {link_between(node, to) for node, others in enumerate(met) for to in others}
        pairs = [
            (low, high) if tables[low].get(_ROOT) == high else (high, low)
            for low, high in sorted(new_links)
        ]
        self._links.join(self._namespaces, pairs)
        for node, table in enumerate(tables):
            own = ["link set lo up", f"address add {address(node)}/32 dev lo"]
            lines = [
                *(own if self._is_new else ()),
                *self._meeting(node, met[node]),
                *self._changes(node, table),
            ]
            if lines:
                self._namespaces.configure(node, "ip", lines)
            self._neighbours[node] |= met[node]
        self.tables, self._is_new = tables, False

    def _meeting(self, node: int, neighbours: set[int]) -> Iterator[str]:
        links = self._links
        in_use = {links.device(node, each) for each in self._neighbours[node]}
        for device in {links.device(node, each) for each in neighbours} - in_use:
            yield f"link set {device} address {links.hardware_address(node)} up"
        for each in neighbours:
            known = f"{address(each)} lladdr {links.hardware_address(each)}"
            yield f"neighbour add {known} dev {links.device(node, each)}"

    def _changes(self, node: int, table: Table) -> Iterator[str]:
        before = self.tables[node]
        for target, hop in table.items():
            if before.get(target) != hop:
                # CUBIC is the default on a Pi. This host's may be BBR, which paces itself.
                yield (
                    f"route replace {address(target) if target else 'default'} via {address(hop)} "
                    f"dev {self._links.device(node, hop)} onlink src {address(node)} congctl cubic"
                )
        for target in before.keys() - table.keys():
            yield f"route delete {address(target)}"
