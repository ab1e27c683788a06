"""Plans that need no simulation: the paper's own, the same role everywhere, and cuts by load."""

import bisect
import random
from collections import Counter
from collections.abc import Iterable

from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.model import Model
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT
from node_agent.scheduler.heuristic import role_of

UNIFORM = {"root-only": RELAY, "all": REDUCE, "hold-all": HOLD}
COVERAGES = tuple(tenths / 10 for tenths in range(11))


def everywhere(model: Model, role: int) -> Plan:
    roles = [ROOT, *[role] * (len(model.network) - 1)]
    return Plan.of(*[roles] * len(model.jobs))


def only(model: Model, nodes: Iterable[int], role: int) -> Plan:
    """Those nodes have that role, and the others relay."""
    roles = [ROOT, *[RELAY] * (len(model.network) - 1)]
    for node in nodes:
        roles[node] = role
    return Plan.of(*[roles] * len(model.jobs))


def at_random(model: Model, count: int, seed: int | None = None) -> Plan:
    """By that seed, or else the model's."""
    rng = random.Random(f"roles {model.seed if seed is None else seed}")
    return only(model, rng.sample(range(1, len(model.network)), count), REDUCE)


def heuristic(model: Model) -> Plan:
    """The roles that its two sweeps give, without their cost on a very deep tree."""
    depths, by_job = model.network.depth, []
    width = Counter(depths)
    for root, *others in model.params:
        nodes = zip(others, depths[1:], strict=True)
        roles = (role_of(params, depth, width[depth], root.compute) for params, depth in nodes)
        by_job.append((ROOT, *roles))
    return Plan.of(*by_job)


def cut(network: Network, least: int) -> dict[int, int]:
    """The raw units of each node that has at least that many, and so passes none of them on."""
    raw, parent, taken = list(network.units), network.parent, {}
    for node in range(len(network) - 1, 0, -1):
        if raw[node] >= least:
            taken[node] = raw[node]
        else:
            raw[parent[node]] += raw[node]
    return taken


def lowest_cut(network: Network, budget: int) -> int:
    """The threshold at which at most `budget` nodes each take about as many raw units."""
    thresholds = range(1, sum(network.units) + 2)
    fits = bisect.bisect_left(thresholds, True, key=lambda x: len(cut(network, x)) <= budget)
    return thresholds[fits]
