"""`optimized` with a choice of parents. See docs/restructuring.md.

Annealing is quick only for one job in the paper's model. For any other model, it proposes trees on
likenesses of that kind. The model itself then picks among them, and a climb refines the best.
"""

from dataclasses import replace

from basestation.network.plan import JobPlan, Plan
from basestation.planning.draws import Stream
from basestation.planning.model import Model, Schedule
from basestation.planning.objective import Objective
from basestation.planning.schedulers.optimized import optimize
from basestation.planning.schedulers.restructuring.annealing import anneal
from basestation.planning.search.climbing import Moves, climb
from basestation.planning.search.comparison import beats, judge
from node_agent.errors import BadInput

MAX_NODES = 2000
# The share of the cost that another tree must save. A smaller gain is within the models' error.
_LEAST_GAIN = 0.02
# Packets to simulate in the climb, and what it is worth to lay out one node of a trial.
_EFFORT, _LAYOUT_EFFORT, _TRIALS_A_NODE = 400_000_000, 10_000, 20
# Of the annealer's usual effort, for all likenesses together.
_SHARE = 0.3


def restructure(model: Model, budget: int | None, objective: Objective) -> Schedule:
    """The routing tree stays unless another clearly beats it."""
    _check(model)
    routed = optimize(model, budget, objective)._replace(parents=model.network.parent)
    stays = _pruned(model, routed)
    if len(stays.model.network) == 1:
        return stays
    found = _pruned(model, _rewired(model.shaken(), routed, budget, objective))
    if crowded := found.model.crowded:
        raise BadInput(
            f"[schedule] found no tree within max_children = {model.max_children}: node "
            f"{crowded[0]!r} is left with more; raise it"
        )
    plans = [found, found.model.follow(optimize(found.model, budget, objective))]
    costs = judge([*plans, stays], objective, Stream.TREES).costs
    winner = int(costs[:-1].mean(axis=1).argmin())
    if stays.model.crowded or beats(costs[winner], costs[-1], _LEAST_GAIN):
        return plans[winner]
    return stays


def _rewired(model: Model, start: Plan, budget: int | None, objective: Objective) -> Plan:
    likenesses = model.likenesses()
    if likenesses == [model]:
        return anneal(model, start.jobs[0], budget)

    def rank(plan: Plan) -> tuple[int, float]:
        there, placed = _pruned(model, plan)
        costs = there.scorer(objective).costs([placed], Stream.REWIRING.value)
        return len(there.crowded), float(costs.mean())

    proposed, share = [start], _SHARE / len(likenesses)
    for likeness in likenesses:
        (job,), parents = anneal(likeness, JobPlan(start.roles), budget, share, tune=False)
        proposed.append(Plan((job,) * len(model.jobs), parents))
    start = min(proposed, key=rank)
    there, placed = _pruned(model, start)
    size = len(there.network)
    each = 2 * len(Stream.REWIRING.value) * there.scorer().packets(placed) + _LAYOUT_EFFORT * size
    moves = Moves(model.network, budget, model.seed)
    nodes = moves.any_nodes(min(_EFFORT // each, _TRIALS_A_NODE * size))
    return climb(start, moves.parent, nodes, lambda plans: list(map(rank, plans)))


def _pruned(model: Model, plan: Plan) -> Schedule:
    """On the plan's tree, without the nodes that have no units and none below them."""
    network, kept = model.network, dict[int, int]()
    for holder in (node for node, units in enumerate(network.units) if units):
        node = holder
        while node and node not in kept:
            kept[node] = plan.parents[node]
            node = kept[node]
    tree = network.rewired(kept)
    idle = (node for node in network.ids if node not in tree.index)
    there, placed = Schedule(model, plan).on(replace(tree, pruned=(*network.pruned, *idle)))
    return there.follow(placed)


def _check(model: Model) -> None:
    network = model.network
    if len(network) > MAX_NODES:
        raise BadInput(
            f"[schedule] restructure takes at most {MAX_NODES:,} nodes, not {len(network):,}"
        )
    if len(network) > 1 and not network.mesh:
        raise BadInput(
            "[schedule] restructure needs to know the links beside the tree; give a link table, a "
            "position table, a graph file or a `link_costs` column, or use --shape mesh"
        )
