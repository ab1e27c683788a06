"""The `threshold` scheduler: a node reduces if enough raw units would pass it."""

import bisect

from basestation.network.tree import Network
from basestation.planning.evaluate import KernelModel
from basestation.planning.model import Model, Roles
from basestation.planning.schedulers import ranking
from basestation.planning.schedulers.baselines import count_reducers, everywhere
from basestation.planning.schedulers.ranking import Candidate
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT

# Each threshold that is tried is at least this factor above the one before. Each takes a pass over
# the tree, so a tree of more than `LARGE` nodes gets the coarse step.
_STEP, _COARSE_STEP, LARGE = 1.15, 2, 5000
_EFFORT = 4_000_000


def threshold(model: Model, budget: int | None = None) -> Roles:
    return best_cut(KernelModel(ranking.with_least_jitter(model)), budget).roles


def best_cut(arrays: KernelModel, budget: int | None) -> Candidate:
    """Of all thresholds, with either role. The highest leaves only the root to reduce."""
    network, plans, least = arrays.model.network, [everywhere(arrays.model, RELAY)], 1
    step = _STEP if len(network) <= LARGE else _COARSE_STEP
    if budget is not None:
        least = lowest_within(network, budget)
    while taken := _taken(network, least):
        plans += (_roles(network, taken, role) for role in (HOLD, REDUCE))
        # No threshold up to the least that a node took gives another plan.
        least = max(min(taken.values()) + 1, int(least * step))
    return ranking.best(arrays, ranking.within(map(Candidate, plans), budget), _EFFORT)


def cut(network: Network, role: int, least: int) -> Roles:
    return _roles(network, _taken(network, least), role)


def lowest_within(network: Network, budget: int) -> int:
    """The threshold at which at most `budget` nodes each take about as many raw units."""
    thresholds = range(1, sum(network.units) + 2)
    fits = bisect.bisect_left(
        thresholds, True, key=lambda least: count_reducers(cut(network, HOLD, least)) <= budget
    )
    return thresholds[fits]


def _taken(network: Network, least: int) -> dict[int, int]:
    """The raw units of each node that has at least that many, and so passes none of them on."""
    raw, parent, taken = list(network.units), network.parent, {}
    for node in range(len(network) - 1, 0, -1):
        if raw[node] >= least:
            taken[node] = raw[node]
        else:
            raw[parent[node]] += raw[node]
    return taken


def _roles(network: Network, taken: dict[int, int], role: int) -> Roles:
    roles = [ROOT, *[RELAY] * (len(network) - 1)]
    for node in taken:
        roles[node] = role
    return tuple(roles)
