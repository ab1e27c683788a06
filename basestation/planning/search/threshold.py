"""The `threshold` scheduler: a node reduces if enough raw units would pass it.

It tries thresholds about 15% apart, or a factor of 2 apart beyond 5000 nodes.
"""

from basestation.network.plan import Plan
from basestation.planning import baselines
from basestation.planning.model import Model
from basestation.planning.scoring import Scorer
from basestation.planning.search.comparison import best
from node_agent.model.rule import HOLD, REDUCE, RELAY

# Each threshold that is tried is at least this factor above the one before. Each takes a pass over
# the tree, so a tree of more than `LARGE` nodes gets the coarse step.
_STEP, _COARSE_STEP, LARGE = 1.15, 2, 5000
_EFFORT = 4_000_000


def threshold(model: Model, budget: int | None = None) -> Plan:
    """Jobs get one threshold for their units together, or one each if that is quicker."""
    scorer = model.shaken().scorer()
    plans = [best_cut(model, scorer, budget)]
    if len(model.jobs) > 1:
        alone = (threshold(model.alone(at), budget) for at in range(len(model.jobs)))
        plans.append(Plan(tuple(plan.jobs[0] for plan in alone)))
    return best(scorer, plans, budget, _EFFORT)


def best_cut(model: Model, scorer: Scorer, budget: int | None) -> Plan:
    """Of all thresholds, with either role. The highest leaves only the root to reduce."""
    network, plans = model.network, [baselines.everywhere(model, RELAY)]
    step = _STEP if len(network) <= LARGE else _COARSE_STEP
    least = 1 if budget is None else baselines.lowest_cut(network, budget)
    while taken := baselines.cut(network, least):
        plans += (baselines.only(model, taken, role) for role in (HOLD, REDUCE))
        # No threshold up to the least that a node took gives another plan.
        least = max(min(taken.values()) + 1, int(least * step))
    return best(scorer, plans, budget, _EFFORT)
