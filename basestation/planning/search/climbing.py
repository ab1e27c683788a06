"""Hill climbing: try small changes to a plan, and keep those that help."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from basestation.network.plan import Plan
from basestation.network.tree import Network
from node_agent.model import rule

# Changes a plan at that node.
Move = Callable[[Plan, int], Plan]


def climb(
    start: Plan,
    move: Move,
    steps: Sequence[Sequence[int]],
    judge: Callable[[list[Plan]], Sequence[Any]],
) -> Plan:
    """Each step tries a move at each of its nodes. `judge` ranks plans, the lower the better."""
    if not steps:
        return start
    best, (least,), tried = start, judge([start]), {start}
    for nodes in steps:
        # A plan that has been tried is no better than the best.
        moved = dict.fromkeys(move(best, node) for node in nodes)
        trials = [plan for plan in moved if plan not in tried]
        tried.update(trials)
        for trial, cost in zip(trials, judge(trials), strict=True):
            if cost < least:
                best, least = trial, cost
    return best


class Moves:
    """Random changes that keep a plan within the budget."""

    def __init__(self, network: Network, budget: int | None, seed: int) -> None:
        self._network, self._budget, self._rng = network, budget, np.random.default_rng(seed)

    def busy_nodes(self, steps: int, each: int) -> list[list[int]]:
        """Nodes for so many steps, most of them where much data passes."""
        weights = np.sqrt(np.array(self._network.load[1:]) + 1)
        drawn = self._rng.choice(len(weights), (steps, each), p=weights / weights.sum())
        nodes: list[list[int]] = (1 + drawn).tolist()
        return nodes

    def any_nodes(self, steps: int) -> list[list[int]]:
        nodes: list[list[int]] = self._rng.integers(1, len(self._network), (steps, 1)).tolist()
        return nodes

    def role(self, plan: Plan, node: int) -> Plan:
        """The node gets another role in one job, and a neighbour may give up its own."""
        network, rng = self._network, self._rng
        at = int(rng.integers(len(plan.jobs)))
        roles = plan.jobs[at].roles
        step = 2 if rng.random() < 0.5 else 1
        plan = plan.with_role(at, node, (roles[node] + step) % rule.ROOT)
        near = [n for n in (network.parent[node], *network.children[node][:8]) if n and roles[n]]
        if near and rng.random() < 0.5:
            plan = plan.with_role(at, near[rng.integers(len(near))], rule.RELAY)
        return self._within_budget(plan)

    def parent(self, plan: Plan, node: int) -> Plan:
        """The node takes another parent, or switches between relay and hold, or both."""
        rng, parents = self._rng, list(plan.parents)
        kind = rng.random()
        if kind < 0.85:
            above = new = int(rng.choice(list(self._network.uplinks[node])))
            while above not in (0, node):
                above = parents[above]
            if above != node:
                parents[node] = new
        if kind > 0.7:
            at = int(rng.integers(len(plan.jobs)))
            relays = plan.jobs[at].roles[node] == rule.RELAY
            plan = plan.with_role(at, node, rule.HOLD if relays else rule.RELAY)
        return self._within_budget(plan._replace(parents=tuple(parents)))

    def _within_budget(self, plan: Plan) -> Plan:
        """A move adds at most one reducer, so it is enough that one stops."""
        if plan.within(self._budget):
            return plan
        reducers = [node for node, role in enumerate(plan.roles) if node and role != rule.RELAY]
        node = reducers[self._rng.integers(len(reducers))]
        for at in range(len(plan.jobs)):
            plan = plan.with_role(at, node, rule.RELAY)
        return plan
