"""Follows the nodes' speeds through their reports."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from basestation.network.tree import Network
from basestation.planning.model import Model, Roles
from basestation.rounds.prediction.physical_speeds import observed_factors
from node_agent.model import rule
from node_agent.model.config import NodeParams
from node_agent.model.rule import Action
from node_agent.protocol.messages import NodeTrace

# A change counts once it exceeds this factor, in one direction, in two reports running.
CLEAR = 1.25

# A node's index, and rule.COMPUTE or rule.SEND.
Speed = tuple[int, int]


class Speeds:
    """`model` is the scenario's, with the c_n and t_n that the nodes have shown since."""

    def __init__(self, model: Model, timing: str) -> None:
        self.model = self._scenario = model
        self._real = timing == "real"
        self._factors: dict[Speed, float] = {}
        self._suspected: dict[Speed, float] = {}

    def retune(self, planned: Network) -> None:
        """Go on with the triggers and flush times of a new plan."""
        self.model, self._scenario = self.model.tuned_as(planned), self._scenario.tuned_as(planned)

    def observe(
        self, number: int, tree: Network, roles: Roles, reports: Mapping[str, NodeTrace]
    ) -> None:
        """`roles` are those of the whole network, and `tree` is the part that took the round."""
        changed = {}
        if self.model.hardware:
            seen = self._measure_on_hardware(number, tree, roles, reports)
        else:
            seen = self._measure(number, tree, reports)
        for speed, factor in seen.items():
            believed = self._factors.get(speed, 1.0)
            ratios = factor / believed, self._suspected.pop(speed, believed) / believed
            if min(ratios) > CLEAR or max(ratios) < 1 / CLEAR:
                changed[speed] = factor
            elif not 1 / CLEAR <= ratios[0] <= CLEAR:
                self._suspected[speed] = factor
        for (node, kind), factor in changed.items():
            # A slow node that was made a relay cannot show that it computes quickly again.
            if kind == rule.SEND and factor < CLEAR and (node, rule.COMPUTE) not in seen:
                self._factors.pop((node, rule.COMPUTE), None)
        if changed:
            self._factors |= changed
            network = self._scenario.network
            c_n, t_n = (
                self._scaled(network.c_n, rule.COMPUTE),
                self._scaled(network.t_n, rule.SEND),
            )
            self.model = replace(self._scenario, network=replace(network, c_n=c_n, t_n=t_n))

    def _scaled(self, column: tuple[float, ...], kind: int) -> tuple[float, ...]:
        return tuple(value * self._factors.get((i, kind), 1) for i, value in enumerate(column))

    def _measure_on_hardware(
        self, number: int, tree: Network, roles: Roles, reports: Mapping[str, NodeTrace]
    ) -> dict[Speed, float]:
        if len(tree) < len(roles):
            return {}
        index, factors = tree.index, observed_factors(self.model, roles, number, reports)
        return {
            (index[node], kind): factor * self._factors.get((index[node], kind), 1.0)
            for (node, kind), factor in factors.items()
        }

    def _measure(
        self, number: int, tree: Network, reports: Mapping[str, NodeTrace]
    ) -> dict[Speed, float]:
        factors, arrived = {}, _arrivals(tree, reports) if self._real else None
        for name, report in reports.items():
            node = self._scenario.network.index[name]
            params = self._scenario.node_params[node]
            # An adopted node's link may be slower, without the node being so.
            relinked = tree.t_n[tree.index[name]] / self._scenario.network.t_n[node]
            params = params._replace(send=max(1, round(params.send * relinked)))
            ends = None if arrived is None else arrived[name]
            for kind, factor in slowdowns(params, number, report.actions, ends).items():
                factors[node, kind] = factor
        return factors


def slowdowns(
    params: NodeParams, number: int, actions: Iterable[Action], arrivals: Iterable[int] | None
) -> dict[int, float]:
    """Time taken over the time that `params` give, for each kind of action that a node took.

    `arrivals` are for real timing, which has no jitter, and where a send ends on arrival.
    """
    taken, given = [0, 0], [0, 0]
    key, ends = rule.jitter_key(params, number), iter(arrivals or ())
    params = params if arrivals is None else params._replace(jitter=0)
    for n, (kind, start, end, units, _) in enumerate(actions):
        if arrivals is not None and kind == rule.SEND:
            end = next(ends, start)
            # A small packet's time is all overhead, and says nothing of speed.
            if end <= start or 2 * units < params.job.packet:
                continue
        taken[kind] += end - start
        given[kind] += rule.duration(params, kind, units, key, n)
    kinds = (kind for kind in (rule.COMPUTE, rule.SEND) if taken[kind] and given[kind])
    return {kind: float(f"{taken[kind] / given[kind]:.4g}") for kind in kinds}


def _arrivals(tree: Network, reports: Mapping[str, NodeTrace]) -> dict[str, list[int]]:
    """When each node's packets reached its parent, in order."""
    arrived: dict[str, list[int]] = {name: [] for name in tree.ids}
    for name, report in reports.items():
        children = tree.children[tree.index[name]]
        for rank, _, _, seen in report.arrivals:
            if rank < len(children):
                arrived[tree.ids[children[rank]]].append(seen)
    return arrived
