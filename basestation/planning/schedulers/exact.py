"""The `exact` scheduler: every choice of roles, for trees so small that all can be tried."""

import itertools
import math

import numpy as np

from basestation.network.plan import Plan
from basestation.planning.baselines import everywhere
from basestation.planning.draws import Stream
from basestation.planning.model import Model
from basestation.planning.objective import Objective
from basestation.planning.scoring import Scorer
from basestation.planning.search.comparison import best
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.scheduler.pareto import useful_roles

# Draws in each heat, and plans that go on from it.
_HEATS = ((8, 2000), (48, 300), (256, 40))
_FEWEST_DRAWS = _HEATS[0][0]
# Packets to simulate in the first heat, which take about half a minute.
_EFFORT = 600_000_000
_MOST_PLANS = 3**12


def exact(model: Model, budget: int | None, objective: Objective) -> Plan:
    scorer = model.shaken().scorer(objective)
    found = best_of_all(model, scorer, budget, _EFFORT)
    if found is None:
        raise BadInput(
            f"[schedule] these {len(model.network):,} nodes have more plans than the "
            f"{_affordable(model, scorer, _EFFORT):,} that `exact` can try with this much data; "
            "use fewer nodes, or `optimized`"
        )
    return found


def best_of_all(model: Model, scorer: Scorer, budget: int | None, effort: int) -> Plan | None:
    """None if the plans are too many to try."""
    choices = [roles for at in range(len(model.jobs)) for roles in _choices(model.alone(at))]
    affordable = _affordable(model, scorer, effort)
    if sum(math.log(len(roles)) for roles in choices) > math.log(affordable + 0.5):
        return None
    plans = np.array(list(itertools.product(*choices)), np.int8)
    plans = plans.reshape(len(plans), len(model.jobs), -1)
    reducers = plans[..., 1:].any(axis=1).sum(axis=1)
    left = np.flatnonzero(reducers <= (math.inf if budget is None else budget))
    raw = everywhere(model, rule.RELAY)
    for most_draws, kept in _HEATS:
        draws = min(most_draws, max(_FEWEST_DRAWS, effort // (len(left) * scorer.packets(raw))))
        costs = scorer.score_roles(plans[left], Stream.SEARCH.first(draws), raw).costs
        left = left[np.lexsort((reducers[left], costs.mean(axis=1)))[:kept]]
    return best(scorer, (Plan.of(*roles) for roles in plans[left].tolist()))


def _choices(job: Model) -> list[tuple[int, ...]]:
    nodes = zip(job.params[0], job.network.load, job.network.children, strict=True)
    useful = [useful_roles(params, load, not children) for params, load, children in nodes]
    return [(rule.ROOT,), *useful[1:]]


def _affordable(model: Model, scorer: Scorer, effort: int) -> int:
    each = _FEWEST_DRAWS * scorer.packets(everywhere(model, rule.RELAY))
    return min(effort // each, _MOST_PLANS)
