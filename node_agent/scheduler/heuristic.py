"""The two rules of the paper's section IV, and how nodes learn what the rules ask about.

A summary counts the nodes on each level of a subtree, from its top. An advice has the root's
speed, the child's depth, and the whole tree's count for each level of the child's subtree.
"""

import itertools

from node_agent.model.config import NodeParams
from node_agent.model.rule import REDUCE, RELAY, ROOT
from node_agent.scheduler.sweeps import Choice, Sweeps, Values

# The paper gives no numbers for "much faster" and "near". Its own fast root is five times faster.
MUCH_FASTER = 5
NEAR_ROOT = 2

# No sum of the counts that come over the network can then overflow.
_MOST_NODES = 2.0**53


def role_of(params: NodeParams, depth: int, width: int, root_compute: int) -> int:
    """A node reduces if its level is as wide as a reduce is times slower than a transmission.

    It does not if it is near a root that is much faster than itself.
    """
    pays = width * params.send >= params.compute
    # Ticks are rounded, so a root that is exactly that much faster may be one tick off.
    outrun = params.compute > 0 and params.compute >= MUCH_FASTER * (root_compute - 1)
    return REDUCE if pays and not (outrun and depth <= NEAR_ROOT) else RELAY


def summarize(params: NodeParams, below: list[Values]) -> Values:
    levels = itertools.zip_longest(*below, fillvalue=0.0)
    return [1.0, *(min(sum(map(abs, counts)), _MOST_NODES) for counts in levels)]


def choose(
    params: NodeParams, above: Values | None, below: list[Values]
) -> tuple[Choice, list[Values]]:
    root_compute, depth, width, *deeper = above or (params.compute, 0, *summarize(params, below))
    role = ROOT if above is None else role_of(params, int(depth), int(width), int(root_compute))
    return Choice(role), [[root_compute, depth + 1, *deeper[: len(each)]] for each in below]


SWEEPS = Sweeps(summarize, choose, bool, lambda values: len(values) > 2)
