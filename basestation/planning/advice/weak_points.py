"""The nodes whose death, with their host, cuts off others or breaks the deadline."""

from collections.abc import Sequence
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.model import Model, Schedule
from basestation.planning.sizing.forecast import Forecast

# In simulated packets: about two seconds. Adopting a node's orphans takes the other for each link.
_EFFORT, _ADOPTION_EFFORT = 100_000_000, 100
_FEWEST_DRAWS = 4


class WeakPoint(NamedTuple):
    """Without this node, `cut_off` others have no way to the root.

    `late_p99_s` is the latency of the rest after adoption, if that breaks the deadline.
    """

    node: str
    cut_off: int
    late_p99_s: float | None


class Deaths(NamedTuple):
    """Of the `adoptions` that single deaths lead to, `simulated` were held against the deadline."""

    weak_points: list[WeakPoint]
    adoptions: int
    simulated: int


def try_deaths(made: Schedule, deadline_s: float | None) -> Deaths:
    """The worst first. Only adoption is simulated, since a smaller tree alone is no slower."""
    network = made.model.network
    needed = needed_nodes(made.model)
    cut_off = _descendants(needed)
    below = _descendants(network.parent)
    adopting = [node for node in range(1, len(network)) if below[node] > cut_off[node]]
    adopting.sort(key=lambda node: -network.load[node])
    p99_s = _after_adoption(made, adopting) if deadline_s and adopting else {}
    late = {node: seconds for node, seconds in p99_s.items() if deadline_s and seconds > deadline_s}
    weak = [node for node in range(1, len(network)) if cut_off[node] or node in late]
    weak.sort(key=lambda node: (-cut_off[node], -late.get(node, 0)))
    points = [WeakPoint(network.ids[node], cut_off[node], late.get(node)) for node in weak]
    return Deaths(points, len(adopting), len(p99_s))


def needed_nodes(model: Model) -> Sequence[int]:
    """For each node, the nearest one that lies on all its ways to the root: its dominator.

    Where only the tree is known, real links end with their host. In the paper's model, an orphan
    then reaches any ancestor, as it does in a run.
    """
    network = model.network
    if network.mesh:
        return _dominators(network)
    return network.parent if model.hardware else [0] * len(network)


def _dominators(network: Network) -> list[int]:
    """Each starts as the parent, and rises until the node's neighbours all need it too."""
    needed, changed = list(network.parent), True
    while changed:
        changed = False
        for node in range(1, len(network)):
            ours = needed[node]
            for theirs in network.uplinks[node]:
                # A dominator comes before its node, so the later of the two is the one to rise.
                while ours and ours != theirs:
                    if ours > theirs:
                        ours = needed[ours]
                    else:
                        theirs = needed[theirs]
            changed |= ours != needed[node]
            needed[node] = ours
    return needed


def _descendants(parent: Sequence[int]) -> list[int]:
    counts = [0] * len(parent)
    for node in range(len(parent) - 1, 0, -1):
        counts[parent[node]] += counts[node] + 1
    return counts


def _after_adoption(made: Schedule, nodes: list[int]) -> dict[int, float]:
    """The p99 in seconds without each of the first of those nodes, as far as the effort goes."""
    network, scorer = made.model.network, made.model.scorer()
    assert made.model.step_ms
    a_round = scorer.packets(made.plan)
    set_up = scorer.set_up(made.plan) + _ADOPTION_EFFORT * (5 * len(network) + len(network.mesh))
    tried = nodes[: _EFFORT // (set_up + _FEWEST_DRAWS * a_round)]
    p99_s = {}
    for node in tried:
        draws = min((_EFFORT // len(tried) - set_up) // a_round, scorer.forecast_rounds)
        model, plan = made.without([network.ids[node]])
        steps = model.scorer().latencies([plan], range(1, draws + 1))[0]
        seconds = (steps * made.model.step_ms / 1000).tolist()
        p99_s[node] = Forecast.of(seconds, None, None, model).needed_s
    return p99_s
