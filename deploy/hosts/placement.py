"""Which host runs which node."""

import re
from collections import Counter
from dataclasses import dataclass

from basestation.common.text import listed
from basestation.network.tree import Network
from deploy.hosts.hosts_file import Cluster
from node_agent.errors import BadInput


@dataclass(frozen=True)
class Placement:
    """Hosts by name. The root runs inside the basestation, so `agents` leaves it out."""

    basestation: str
    broker: str
    agents: dict[str, str]

    def host_of(self, node: str) -> str:
        return self.agents.get(node, self.basestation)

    def agents_on(self, host: str) -> list[str]:
        return [node for node, own in self.agents.items() if own == host]


def place(cluster: Cluster, network: Network, sensed: bool = False) -> Placement:
    """A node goes to the host that lists it or has its name; the others are dealt out evenly.

    They are dealt in the order of their ids, so another tree of the same nodes moves none. A node
    reads the sensor of its host, so none is dealt out if the readings are `sensed`.
    """
    root, where = network.ids[0], _listed(cluster, network)
    base = chosen = cluster.basestation or where.get(root)
    if base is None:
        nodes = {*network.ids, *network.pruned}
        free = [host.name for host in cluster.hosts if host.name not in nodes]
        base = (free or [cluster.hosts[0].name])[0]
    if where.setdefault(root, base) != base:
        raise BadInput(
            f"{cluster.source}: the root {root!r} runs inside the basestation, on {base!r}, "
            f"but is placed on {where[root]!r}; make that host the basestation"
        )
    open_hosts = [host.name for host in cluster.hosts if host.nodes is None]
    left = sorted((node for node in network.ids if node not in where), key=_natural)
    shares_by_chance = chosen is None and list(where.values()).count(base) > 1
    if sensed and (unplaced := [root] * shares_by_chance + left):
        raise BadInput(
            f"{cluster.source}: no host is given for {listed(unplaced)}, and a node reads the "
            "sensor of the host that it runs on; list each under its own host's `nodes`, "
            "or name that host after it"
        )
    if left and not open_hosts:
        raise BadInput(
            f"{cluster.source}: no host runs {listed(left)}; add them to a host's nodes, "
            "or leave out one host's list so that it takes the rest"
        )
    load = Counter(where.values())
    for node in left:
        where[node] = min(open_hosts, key=load.__getitem__)
        load[where[node]] += 1
    agents = {node: where[node] for node in sorted(network.ids[1:], key=_natural)}
    return Placement(base, cluster.broker or base, agents)


def _listed(cluster: Cluster, network: Network) -> dict[str, str]:
    where: dict[str, str] = {}
    for host in cluster.hosts:
        for node in host.nodes or ():
            if node not in network.index and node not in network.outside:
                raise BadInput(
                    f"{cluster.source}: host {host.name!r} lists {node!r}, which is not a node of "
                    f"the scenario; those are {listed(list(network.ids))}"
                )
            if where.setdefault(node, host.name) != host.name:
                raise BadInput(
                    f"{cluster.source}: node {node!r} is on both {where[node]!r} and "
                    f"{host.name!r}; keep one"
                )
    for host in cluster.hosts:
        if host.nodes is None and host.name in network.index:
            where.setdefault(host.name, host.name)
    return where


def _natural(node: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), node), node
