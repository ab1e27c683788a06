"""The central scheduler: pick among proposals on some jitter draws, and climb on others.

The model proposes plans for one job. Several jobs start from the plans that each would have with
every link and processor to itself, and the climb fits those to one another.
"""

from collections.abc import Iterator
from statistics import median

from basestation.network.plan import Plan
from basestation.planning.baselines import everywhere, only
from basestation.planning.draws import Stream
from basestation.planning.model import Model
from basestation.planning.objective import LATE, LATENCY, Objective
from basestation.planning.schedulers.exact import best_of_all
from basestation.planning.scoring import Scorer
from basestation.planning.search import comparison
from basestation.planning.search.climbing import Moves, climb
from basestation.planning.search.comparison import best
from basestation.planning.search.threshold import best_cut
from node_agent.model.rule import HOLD, REDUCE, RELAY

# Packets to simulate in a long climb, most changes to try, and changes tried in one step.
_CLIMB_EFFORT, _MOST_CHANGES, _STEP = 40_000_000, 4000, 8
# The last choice has this many times the draws of a ranking.
_KEEPING_FACTOR = 2


def optimize(model: Model, budget: int | None = None, objective: Objective = LATENCY) -> Plan:
    """The plan of least mean cost that the search finds, with at most `budget` reducers."""
    if budget == 0 or len(model.network) == 1:
        return everywhere(model, RELAY)
    model = model.shaken()
    scorer = model.scorer(objective)
    plan = _searched(model, scorer, None if scorer.effort.prefers_no_budget else budget)
    if not plan.within(budget):
        plan = _searched(model, scorer, budget)
    if exhaustive := best_of_all(model, scorer, budget, scorer.effort.exhaustive):
        plan = best(scorer, [exhaustive, plan])
    if scorer.effort.least_gain:
        plan = _unless_no_gain(model, scorer, plan, budget)
    return Plan(tuple(job.without_idle_triggers() for job in plan.jobs))


def _searched(model: Model, scorer: Scorer, budget: int | None) -> Plan:
    effort, jobs = scorer.effort, len(model.jobs)
    plans = scorer.proposals(budget) if jobs == 1 else list(_combined(model, scorer, budget))
    plans += (everywhere(model, role) for role in (HOLD, REDUCE, RELAY))
    start = best(scorer, plans, budget, effort.ranking)
    rounds = Stream.CLIMB.first(effort.climb_draws)
    # For one job without a budget, the proposals may leave little to find.
    work = effort.climb if budget is None and jobs == 1 else _CLIMB_EFFORT
    changes = min(work // (scorer.packets(start) * len(rounds)), _MOST_CHANGES)
    steps = min(changes // _STEP, effort.climb_steps * jobs * len(model.network))
    moves = Moves(model.network, budget, model.seed)
    nodes = moves.busy_nodes(steps, _STEP)
    end = climb(start, moves.role, nodes, lambda each: scorer.costs(each, rounds).mean(1).tolist())
    return best(scorer, [start, end], budget, effort.ranking)


def _combined(model: Model, scorer: Scorer, budget: int | None) -> Iterator[Plan]:
    """The jobs' own best plans together, and with one job or all of them planned more plainly."""
    alone = (optimize(model.alone(at), budget, scorer.objective) for at in range(len(model.jobs)))
    together = Plan(tuple(plan.jobs[0] for plan in alone))
    yield from (together, together.untuned(), best_cut(model, scorer, budget))
    for at, job in enumerate(together.jobs):
        for role in HOLD, REDUCE, RELAY:
            uniform = everywhere(model, role)
            yield together.with_job(at, uniform.jobs[at])
            yield uniform.with_job(at, job)
        # A budget counts nodes, so other jobs may reduce on this one's for nothing.
        reducers = [node for node, role in enumerate(job.roles) if node and role != RELAY]
        yield only(model, reducers, HOLD).with_job(at, job)


def _unless_no_gain(model: Model, scorer: Scorer, found: Plan, budget: int | None) -> Plan:
    """A uniform plan is kept if the gain over it is within the model's error.

    A few timeouts can decide a mean, so unless rounds are late, the typical round must gain too.
    """
    simple = best(scorer, [everywhere(model, HOLD), everywhere(model, RELAY)], budget)
    if found == simple or scorer.packets(simple) > comparison.EFFORT:
        return found
    packets, least_gain = scorer.packets(found) + scorer.packets(simple), scorer.effort.least_gain
    draws = len(comparison.final_rounds(scorer, packets))
    ours, usual = scorer.costs([found, simple], Stream.KEEPING.first(_KEEPING_FACTOR * draws))
    if usual.max() <= LATE and median(ours) > (1 - least_gain) * median(usual):
        return simple
    return found if comparison.beats(ours, usual, least_gain) else simple
