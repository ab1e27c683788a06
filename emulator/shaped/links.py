"""What joins the nodes' namespaces, and IP's routes along the tree.

To run on another channel, such as a simulator's tap devices, subclass `Links` and pass an instance
as `emulator.emulation.emulate(scenario, links=...)`. The emulator adds addresses, routes, brokers
and agents. The interface serves Rootward's own benchmarks, and may change.
"""

from abc import ABC, abstractmethod
from collections import defaultdict

from basestation.network.tree import Network
from emulator.shaped.namespaces import Namespaces, address
from node_agent.errors import BadInput


class Links(ABC):
    """One way to make the links of one run. A link goes by the index of the node at its lower end.

    Start any process through `namespaces.children`, so that it ends with the run.
    """

    @abstractmethod
    def build(self, namespaces: Namespaces, network: Network) -> None:
        """Put devices in the namespaces, so that each node has one for each neighbour's frames."""

    @abstractmethod
    def device(self, node: int, neighbour: int) -> str:
        """The device through which the node reaches that neighbour. One may serve for all."""

    @abstractmethod
    def hardware_address(self, node: int) -> str:
        """The Ethernet address that the node's devices are given."""

    def carried(self, namespaces: Namespaces, network: Network) -> list[int]:
        """The bytes so far on each link; or, where links have no devices, sent by each node."""
        return [sum(namespaces.sent_bytes(node).values()) for node in range(len(network))]

    def disturb(self, link: int, cut: bool, slowdown: float) -> None:
        raise BadInput("these links cannot be cut or slowed; remove that fault")

    def check(self) -> None:  # noqa: B027
        """Raise a RootwardError if the links have stopped working."""


def route_along_tree(namespaces: Namespaces, network: Network, links: Links) -> None:
    """Neighbours are known beforehand, so ARP adds nothing to the traffic."""
    next_hops: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for node in range(1, len(network)):
        next_hops[node]["default"], hop = network.parent[node], node
        while hop:
            next_hops[network.parent[hop]][address(node)] = hop
            hop = network.parent[hop]
    for node in range(len(network)):
        lines = ["link set lo up", f"address add {address(node)}/32 dev lo"]
        devices = {each: links.device(node, each) for each in next_hops[node].values()}
        for device in dict.fromkeys(devices.values()):
            lines.append(f"link set {device} address {links.hardware_address(node)} up")
        for neighbour, device in devices.items():
            known = f"{address(neighbour)} lladdr {links.hardware_address(neighbour)}"
            lines.append(f"neighbour add {known} dev {device}")
        # CUBIC is the default on a Pi. This host's may be BBR, which paces by its own estimate.
        lines += [
            f"route add {target} via {address(hop)} dev {devices[hop]} onlink "
            f"src {address(node)} congctl cubic"
            for target, hop in next_hops[node].items()
        ]
        namespaces.configure(node, "ip", lines)
