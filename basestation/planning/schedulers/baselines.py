"""The schedulers that need no search: the paper's own, and the same role everywhere."""

import random
from collections import Counter

from basestation.planning.model import Model, Roles
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT

UNIFORM = {"root-only": RELAY, "all": REDUCE, "hold-all": HOLD}
COVERAGES = tuple(tenths / 10 for tenths in range(11))

# The paper gives no numbers for "much faster" and "near". Its own fast root is five times faster.
MUCH_FASTER = 5
NEAR_ROOT = 2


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
    """The two rules of the paper's section IV.

    A node reduces if its level has at least as many nodes as a reduce is times slower than a
    transmission, unless it is near a root that is much faster than itself.
    """
    depths, (root, *others) = model.network.depth, model.node_params
    width = Counter(depths)
    roles = [ROOT]
    for params, depth in zip(others, depths[1:], strict=True):
        pays = width[depth] * params.send >= params.compute
        # Ticks are rounded, so a root that is exactly that much faster may be one tick off.
        outrun = params.compute > 0 and params.compute >= MUCH_FASTER * (root.compute - 1)
        roles.append(REDUCE if pays and not (outrun and depth <= NEAR_ROOT) else RELAY)
    return tuple(roles)
