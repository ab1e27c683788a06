"""Whether one plan is better than another, by the objective and on common draws."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from basestation.network.plan import Plan
from basestation.planning.draws import Stream
from basestation.planning.model import Schedule
from basestation.planning.objective import LATE, Objective
from basestation.planning.scoring import Floats, Scorer, Scores

# Packets to simulate in a ranking, and for each node of a small tree.
EFFORT, _NODE_EFFORT = 15_000_000, 200_000


def beats(new: Floats, old: Floats, least_gain: float, errors: float = 2) -> bool:
    """Given their costs on the same draws. The plan that misses fewer deadlines always wins.

    Otherwise the new one must save that share, and more than so many standard errors.
    """
    late_now, late_before = (np.count_nonzero(costs > LATE) for costs in (new, old))
    if late_now != late_before:
        return bool(late_now < late_before)
    saved = old - new
    luck = errors * saved.std(ddof=1) / math.sqrt(len(saved))
    return bool(saved.mean() > max(luck, least_gain * old.mean()))


def judge(
    rivals: Sequence[Schedule], objective: Objective, stream: Stream, effort: int = EFFORT
) -> Scores:
    """A row for each of plans that may differ in their trees. `effort` is for the costliest."""
    scored = [(model.shaken().scorer(objective), plan) for model, plan in rivals]
    draws = max(4, effort // max(scorer.packets(plan) for scorer, plan in scored))
    rows = [scorer.scores([plan], stream.first(draws)) for scorer, plan in scored]
    return Scores(*map(np.concatenate, zip(*rows, strict=True)))


def best(
    scorer: Scorer, plans: Iterable[Plan], budget: int | None = None, effort: int = EFFORT
) -> Plan:
    """Of those within the budget, on fresh draws. A plan far too costly to simulate drops out."""
    work = {plan: scorer.packets(plan) for plan in plans if plan.within(budget)}
    limit = max(effort, 2 * min(work.values()))
    finalists = [plan for plan in work if work[plan] <= limit]
    if len(finalists) == 1:
        return finalists[0]
    rounds = final_rounds(scorer, sum(work[plan] for plan in finalists), effort)
    costs = dict(zip(finalists, scorer.costs(finalists, rounds).mean(axis=1), strict=True))
    return min(finalists, key=lambda plan: (costs[plan], plan.reducers, plan.roles))


def final_rounds(scorer: Scorer, packets: int, effort: int = EFFORT) -> range:
    """As many draws as the effort allows, if each takes that many packets."""
    draws = max(2, min(effort, _NODE_EFFORT * len(scorer.network)) // packets)
    return Stream.FINAL.first(min(draws, scorer.effort.ranking_draws))
