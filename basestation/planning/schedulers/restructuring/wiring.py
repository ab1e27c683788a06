"""A plan that may give nodes other parents, by the indices of the network that it was made for."""

from dataclasses import replace
from typing import NamedTuple

from basestation.planning.model import Model, Roles, Schedule


class Wiring(NamedTuple):
    """The root's parent is -1."""

    parents: tuple[int, ...]
    roles: Roles
    trigger: tuple[int | None, ...] | None = None
    flush: tuple[float | None, ...] | None = None

    @classmethod
    def of(cls, plan: Schedule) -> "Wiring":
        network = plan.model.network
        return cls(network.parent, plan.roles, network.trigger, network.flush)

    def applied(self, model: Model) -> Schedule:
        """Nodes that have no units, and none below them, are pruned."""
        network, kept = model.network.tuned(self.trigger, self.flush), dict[int, int]()
        for holder in (node for node, units in enumerate(network.units) if units):
            node = holder
            while node and node not in kept:
                kept[node] = self.parents[node]
                node = kept[node]
        tree = network.rewired(kept)
        idle = (node for node in network.ids if node not in tree.index)
        roles = tuple(self.roles[network.index[node]] for node in tree.ids)
        return Schedule(model.on(replace(tree, pruned=(*network.pruned, *idle))), roles)
