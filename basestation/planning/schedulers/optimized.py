"""The central scheduler: search on some jitter draws, then pick among finalists on others."""

from collections.abc import Iterator

import numpy as np

from basestation.planning.evaluate import KernelModel, RoleArray
from basestation.planning.model import Model, Roles, Schedule
from basestation.planning.schedulers import ranking, threshold
from basestation.planning.schedulers.baselines import everywhere
from basestation.planning.schedulers.distributed import negotiate
from basestation.planning.schedulers.exact import best_of_all
from basestation.planning.schedulers.ranking import Candidate, best, within
from basestation.planning.schedulers.search import Search
from basestation.planning.sizing.objective import LATENCY, Objective
from node_agent.model import rule
from node_agent.scheduler import local

_CLIMB_ROUNDS = range(-301, -313, -1)

# Packets to simulate in trying every choice of roles, and in one ranking.
_EXHAUSTIVE_EFFORT, _RANKING_EFFORT = 30_000_000, 5_000_000
# Packets to simulate in a climb, most changes to try, and changes tried at once.
_CLIMB_EFFORT, _MOST_CHANGES, _BATCH = 40_000_000, 4000, 8
# In the physical model: draws of a climb, and the share of the cost that a plan must save to be
# taken over a uniform one. A smaller gain is within the model's error.
_PHYSICAL_CLIMB, _LEAST_GAIN = 4, 0.02


def optimize(model: Model, budget: int | None = None, objective: Objective = LATENCY) -> Schedule:
    """The plan of least mean cost that the search finds, with at most `budget` reducers."""
    if budget == 0 or len(model.network) == 1:
        return Schedule(model, everywhere(model, rule.RELAY))
    arrays = KernelModel(ranking.with_least_jitter(model), objective)
    if model.hardware:
        return Schedule(model, _on_hardware(arrays, budget))
    plan = _searched(arrays, None)
    if not within([plan], budget):
        plan = _searched(arrays, budget)
    if exhaustive := best_of_all(arrays, budget, _EXHAUSTIVE_EFFORT):
        plan = best(arrays, [exhaustive, plan])
    pairs = zip(plan.roles, plan.triggers, strict=False)
    triggers = (trigger if trigger and role != rule.RELAY else None for role, trigger in pairs)
    return Schedule(model.on(model.network.tuned(triggers, None)), plan.roles)


def _searched(arrays: KernelModel, budget: int | None) -> Candidate:
    """The search sees a subtree only through a few figures, so other plans complement it."""
    model = arrays.model
    size = len(model.network) + int(arrays.load[0]) // model.job.packet
    # Under a budget, more options are worth more than more draws.
    draws = min(max(4, 200_000 // size), 16) if budget is None else 4
    plans = Search(arrays, ranking.SEARCH_ROUNDS[:draws], budget).run()
    plans += (Candidate(everywhere(model, role)) for role in (rule.HOLD, rule.REDUCE, rule.RELAY))
    if budget is not None or len(model.network) <= threshold.LARGE:
        plans.append(threshold.best_cut(arrays, budget))
    start = best(arrays, within(plans, budget), _RANKING_EFFORT)
    climbed = _climb(arrays.with_triggers(start.triggers), start.roles, _CLIMB_ROUNDS, budget)
    return best(arrays, [start, start._replace(roles=climbed)], _RANKING_EFFORT)


def _on_hardware(arrays: KernelModel, budget: int | None) -> Roles:
    """Links are shared, so no subtree can be judged alone. Whole plans are tried, and refined."""
    model = arrays.model
    uniform = [everywhere(model, role) for role in (rule.HOLD, rule.RELAY)]
    plans = [*uniform, everywhere(model, rule.REDUCE), negotiate(model, local.SWEEPS).roles]
    plans += _by_load(arrays)
    if budget is not None:
        least = threshold.lowest_within(model.network, budget)
        plans.append(threshold.cut(model.network, rule.HOLD, least))

    def best_of(among: list[Roles]) -> Roles:
        return best(arrays, within(map(Candidate, among), budget)).roles

    start = best_of(plans)
    found = best_of([start, _climb(arrays, start, _CLIMB_ROUNDS[:_PHYSICAL_CLIMB], budget)])
    simple = best_of(uniform)
    if found == simple or arrays.packets(simple) > ranking.EFFORT:
        return found
    rounds = ranking.final_rounds(arrays, arrays.packets(found) + arrays.packets(simple))
    ours, usual = arrays.costs([found, simple], rounds).mean(axis=1)
    return found if ours < (1 - _LEAST_GAIN) * usual else simple


def _by_load(arrays: KernelModel) -> Iterator[Roles]:
    """Plans in which nodes hold once enough readings pass them, or enough raw ones."""
    loads = sorted(set(arrays.load[1:].tolist()) - {0})
    for least in {load.bit_length(): load for load in reversed(loads)}.values():
        yield (rule.ROOT, *np.where(arrays.load[1:] >= least, rule.HOLD, rule.RELAY).tolist())
        yield threshold.cut(arrays.model.network, rule.HOLD, least)


def _climb(arrays: KernelModel, start: Roles, rounds: range, budget: int | None) -> Roles:
    """Try small changes, most of them where much data passes, and keep those that help."""
    # On the paper's model without a budget, the search leaves little to find.
    effort = _CLIMB_EFFORT // (1 if arrays.model.hardware or budget is not None else 5)
    batches = min(effort // (arrays.packets(start) * len(rounds)), _MOST_CHANGES) // _BATCH
    if arrays.model.hardware:
        batches = min(batches, 2 * len(start))
    rng = np.random.default_rng(arrays.model.seed)
    weights = np.sqrt(arrays.load[1:] + 1)
    nodes = 1 + rng.choice(len(weights), (batches, _BATCH), p=weights / weights.sum())
    best = np.array(start, np.int8)
    least = arrays.costs([best], rounds).mean() if batches else 0
    for batch in nodes.tolist():
        plans = [_changed(arrays, best, node, budget, rng) for node in batch]
        means = arrays.costs(plans, rounds).mean(axis=1)
        if means.min() < least:
            best, least = plans[means.argmin()], means.min()
    return tuple(best.tolist())


def _changed(
    arrays: KernelModel, plan: RoleArray, node: int, budget: int | None, rng: np.random.Generator
) -> RoleArray:
    """The node gets another role. A neighbour may give up its own; over budget, someone must."""
    network, plan = arrays.model.network, plan.copy()
    plan[node] = (plan[node] + 1 + (rng.random() < 0.5)) % rule.ROOT
    near = [n for n in (network.parent[node], *network.children[node][:8]) if n and plan[n]]
    if near and rng.random() < 0.5:
        plan[near[rng.integers(len(near))]] = rule.RELAY
    if budget is not None and len(reducers := np.flatnonzero(plan)[1:]) > budget:
        plan[reducers[rng.integers(len(reducers))]] = rule.RELAY
    return plan
