"""A network as its trace has it in one round."""

import logging
from dataclasses import replace

from basestation.common.text import listed
from basestation.network.tree import Network

# A link that takes more transmissions than this for a frame is down.
_MOST_COST = 1000


class Moment:
    """`down` has both directions of each link that carries nothing in one of them."""

    def __init__(self, network: Network, number: int, period_s: float | None) -> None:
        assert network.trace
        costs = network.trace.costs(number, period_s)
        self._costs = {(sender, to): costs[sender, to] for sender, to, _ in network.mesh}
        dead = {link for link, cost in self._costs.items() if cost > _MOST_COST}
        self.down = dead | {(to, sender) for sender, to in dead}
        self._power = -0.5 if network.trace.round_trip else -1.0

    def cut_off(self, tree: Network, absent: set[str], max_children: int | None) -> set[str]:
        """The absent nodes, and those whose link to their parent or adopter is down."""
        while True:
            more = self._below_dead_links(tree.without(absent, max_children))
            if not more:
                return absent
            absent = absent.union(more)

    def hints(self, tree: Network) -> tuple[str, ...]:
        """For the record of a round in which a link of that tree is down."""
        if nodes := self._below_dead_links(tree):
            return (f"in the trace, the link to the parent is down for {listed(nodes)}",)
        return ()

    def _below_dead_links(self, tree: Network) -> list[str]:
        uplinks = zip(tree.ids[1:], (tree.ids[up] for up in tree.parent[1:]), strict=True)
        return [child for child, parent in uplinks if (child, parent) in self.down]

    def of(self, tree: Network) -> Network:
        """The same tree, with the links as they are now. One that is down keeps its t_n."""
        up = {link: cost for link, cost in self._costs.items() if link not in self.down}
        t_n = list(tree.t_n)
        for node, parent in enumerate(tree.parent[1:], 1):
            usual = tree.uplinks[node][parent]
            t_n[node] *= up.get((tree.ids[node], tree.ids[parent]), usual) / usual
        mesh = tuple((*link, cost) for link, cost in up.items())
        delivery = tuple((*link, min(1.0, cost**self._power)) for link, cost in up.items())
        return replace(tree, t_n=tuple(t_n), mesh=mesh, delivery=delivery)


def note_coverage(network: Network, rounds: float, period_s: float | None) -> None:
    if network.trace and rounds < (whole := network.trace.rounds(period_s)):
        logging.getLogger("rootward").warning(
            f"this run replays only the start of the links' trace; all of it takes --rounds {whole}"
        )
