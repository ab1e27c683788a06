"""Plans that complement the search, which sees a subtree only through a few figures."""

import bisect

import numpy as np

from basestation.planning.evaluate import KernelModel, Plan
from basestation.planning.model import Roles
from basestation.planning.schedulers.baselines import count_reducers
from node_agent.model import rule

# Packets to simulate in a climb, and most changes to try.
_EFFORT, _MOST_CHANGES = 40_000_000, 4000
_BATCH = 8


def even_shares(tree: KernelModel, role: int, budget: int) -> Roles:
    """Cut the tree so that at most `budget` nodes each take about as many raw units."""
    thresholds = range(1, int(tree.load[0]) + 2)
    fits = bisect.bisect_left(
        thresholds, True, key=lambda units: count_reducers(_cut(tree, role, units)) <= budget
    )
    return _cut(tree, role, thresholds[fits])


def _cut(tree: KernelModel, role: int, threshold: int) -> Roles:
    network = tree.model.network
    raw, roles = list(network.units), [rule.RELAY] * len(network)
    for node in range(len(network) - 1, 0, -1):
        if raw[node] >= threshold:
            roles[node] = role
        else:
            raw[network.parent[node]] += raw[node]
    return (rule.ROOT, *roles[1:])


def climb(tree: KernelModel, start: Roles, rounds: range, budget: int | None) -> Roles:
    """Try small changes, most of them where much data passes, and keep those that help."""
    batches = min(_EFFORT // (tree.packets(start) * len(rounds)), _MOST_CHANGES) // _BATCH
    rng = np.random.default_rng(tree.model.seed)
    weights = np.sqrt(tree.load[1:] + 1)
    nodes = 1 + rng.choice(len(weights), (batches, _BATCH), p=weights / weights.sum())
    best = np.array(start, np.int8)
    least = tree.costs([best], rounds).mean() if batches else 0
    for batch in nodes.tolist():
        plans = [_changed(tree, best, node, budget, rng) for node in batch]
        means = tree.costs(plans, rounds).mean(axis=1)
        if means.min() < least:
            best, least = plans[means.argmin()], means.min()
    return tuple(best.tolist())


def _changed(
    tree: KernelModel, plan: Plan, node: int, budget: int | None, rng: np.random.Generator
) -> Plan:
    """The node gets another role. A neighbour may give up its own; over budget, someone must."""
    network, plan = tree.model.network, plan.copy()
    plan[node] = (plan[node] + 1 + (rng.random() < 0.5)) % rule.ROOT
    near = [n for n in (network.parent[node], *network.children[node][:8]) if n and plan[n]]
    if near and rng.random() < 0.5:
        plan[near[rng.integers(len(near))]] = rule.RELAY
    if budget is not None and len(reducers := np.flatnonzero(plan)[1:]) > budget:
        plan[reducers[rng.integers(len(reducers))]] = rule.RELAY
    return plan
