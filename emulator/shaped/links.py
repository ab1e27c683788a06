"""What joins the nodes' namespaces.

To run on another channel, such as a simulator's tap devices, subclass `Links` and pass an instance
as `emulator.emulation.emulate(scenario, links=...)`. The emulator adds addresses, routes, brokers
and agents. The interface serves Rootward's own benchmarks, and may change.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from basestation.network.tree import Network
from emulator.shaped.medium import Disturbance, Pair
from emulator.shaped.namespaces import Namespaces
from node_agent.errors import BadInput


class Links(ABC):
    """One way to make the links of one run. Nodes go by their index.

    Start any process through `namespaces.children`, so that it ends with the run.
    """

    @abstractmethod
    def build(self, namespaces: Namespaces, network: Network) -> None:
        """Start the medium, and put in the namespaces any devices that `join` does not."""

    def join(self, namespaces: Namespaces, pairs: Iterable[Pair]) -> None:  # noqa: B027
        """Routes are about to use these links for the first time. Each is a child and a parent."""

    @abstractmethod
    def device(self, node: int, neighbour: int) -> str:
        """The device through which the node reaches that neighbour. One may serve for all."""

    @abstractmethod
    def hardware_address(self, node: int) -> str:
        """The Ethernet address that the node's devices are given."""

    def carried(self, namespaces: Namespaces, network: Network) -> list[int]:
        """The bytes so far on each node's links to parents; or, failing that, sent by each node."""
        return [sum(namespaces.sent_bytes(node).values()) for node in range(len(network))]

    def disturb(self, state: Disturbance) -> None:
        raise BadInput("these links cannot be cut or slowed; remove that fault")

    def set_delivery(self, ratios: Mapping[Pair, float]) -> None:
        """By sender and receiver. Links that are not named stay as they are."""
        raise BadInput("these links cannot replay a trace; remove the table's time column")

    def check(self) -> None:  # noqa: B027
        """Raise a RootwardError if the links have stopped working."""
