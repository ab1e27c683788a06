"""The schedulers that need no search: the paper's own, and the same role everywhere."""

import random
from collections import Counter

from basestation.planning.model import Model, Roles
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT
from node_agent.scheduler.heuristic import role_of

UNIFORM = {"root-only": RELAY, "all": REDUCE, "hold-all": HOLD}
COVERAGES = tuple(tenths / 10 for tenths in range(11))


def count_reducers(roles: Roles) -> int:
    """Nodes besides the root that are not relays."""
    return len(roles) - 1 - roles.count(RELAY)


def everywhere(model: Model, role: int) -> Roles:
    return (ROOT, *[role] * (len(model.network) - 1))


def at_random(model: Model, count: int) -> Roles:
    roles = list(everywhere(model, RELAY))
    for node in random.Random(f"roles {model.seed}").sample(range(1, len(roles)), count):
        roles[node] = REDUCE
    return tuple(roles)


def heuristic(model: Model) -> Roles:
    """The roles that its two sweeps give, without their cost on a very deep tree."""
    depths, (root, *others) = model.network.depth, model.node_params
    width = Counter(depths)
    nodes = zip(others, depths[1:], strict=True)
    return (ROOT, *(role_of(params, depth, width[depth], root.compute) for params, depth in nodes))
