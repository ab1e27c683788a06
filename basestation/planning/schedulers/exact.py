"""The `exact` scheduler: every choice of roles, for trees so small that all can be tried."""

import itertools
import math

from basestation.planning.evaluate import KernelModel
from basestation.planning.model import Model, Roles
from basestation.planning.schedulers import ranking
from basestation.planning.schedulers.baselines import everywhere
from basestation.planning.schedulers.ranking import Candidate
from basestation.planning.sizing.objective import Objective
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.scheduler.pareto import useful_roles

# Draws in each heat, and plans that go on from it.
_HEATS = ((8, 2000), (48, 300), (256, 40))
# Packets to simulate in the first heat, which take about half a minute.
_EFFORT = 600_000_000
_MOST_PLANS = 3**12


def exact(model: Model, budget: int | None, objective: Objective) -> Roles:
    arrays = KernelModel(ranking.with_least_jitter(model), objective)
    if (found := best_of_all(arrays, budget, _EFFORT)) is None:
        raise BadInput(
            f"[schedule] these {len(model.network):,} nodes have more plans than the "
            f"{_affordable(arrays, _EFFORT):,} that `exact` can try with this much data; "
            "use fewer nodes, or `optimized`"
        )
    return found.roles


def best_of_all(arrays: KernelModel, budget: int | None, effort: int) -> Candidate | None:
    """None if the plans are too many to try."""
    model = arrays.model
    nodes = zip(model.node_params, arrays.load.tolist(), model.network.children, strict=True)
    roles = [useful_roles(params, load, not children) for params, load, children in nodes][1:]
    if sum(math.log(len(useful)) for useful in roles) > math.log(_affordable(arrays, effort) + 0.5):
        return None
    plans = ranking.within(map(Candidate, itertools.product([rule.ROOT], *roles)), budget)
    each = arrays.packets(everywhere(model, rule.RELAY))
    for heat, (draws, kept) in enumerate(_HEATS):
        if heat and len(plans) * draws * each > effort:
            draws = max(_HEATS[0][0], effort // (len(plans) * each))
        plans = ranking.ranked(arrays, plans, ranking.SEARCH_ROUNDS[:draws])[:kept]
    return ranking.best(arrays, plans)


def _affordable(arrays: KernelModel, effort: int) -> int:
    each = _HEATS[0][0] * arrays.packets(everywhere(arrays.model, rule.RELAY))
    return min(effort // each, _MOST_PLANS)
