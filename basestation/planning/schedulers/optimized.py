"""The central scheduler: search on some jitter draws, then pick among finalists on others."""

import bisect
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from basestation.planning.evaluate import KernelModel, RoleArray
from basestation.planning.model import Model, Roles
from basestation.planning.objective import LATENCY, Objective
from basestation.planning.schedulers.baselines import count_reducers, everywhere
from basestation.planning.schedulers.distributed import negotiate
from basestation.planning.schedulers.search import Search
from node_agent.model import rule
from node_agent.scheduler import local
from node_agent.scheduler.pareto import LEAST_JITTER, useful_roles

# Runs count their rounds from 1, so none of them meets these draws.
_SEARCH_ROUNDS = range(-1, -257, -1)
_CLIMB_ROUNDS = range(-301, -313, -1)
_FINAL_ROUNDS = range(-2001, -4001, -1)

# Where every plan is tried: draws in each heat, and plans that go on from it.
_HEATS = ((8, 2000), (48, 300), (256, 40))

# Packets to simulate in trying every plan, and in one ranking.
_EXHAUSTIVE_EFFORT, _RANKING_EFFORT = 30_000_000, 15_000_000
# Packets to simulate in a climb, most changes to try, and changes tried at once.
_CLIMB_EFFORT, _MOST_CHANGES, _BATCH = 40_000_000, 4000, 8
# In the physical model: draws of a climb and of a ranking, and the share of the cost that a plan
# must save to be taken over a uniform one. A smaller gain is within the model's error.
_PHYSICAL_CLIMB, _PHYSICAL_FINAL, _LEAST_GAIN = 4, 100, 0.02


def optimize(model: Model, budget: int | None = None, objective: Objective = LATENCY) -> Roles:
    """The plan of least mean cost that the search finds, with at most `budget` reducers."""
    if budget == 0 or len(model.network) == 1:
        return everywhere(model, rule.RELAY)
    arrays = KernelModel(with_least_jitter(model), objective)
    if model.hardware:
        return _on_hardware(arrays, budget)
    if plans := _within(_every_plan(arrays), budget):
        for draws, kept in _HEATS:
            plans = _ranked(arrays, plans, _SEARCH_ROUNDS[:draws])[:kept]
        return _best(arrays, plans)
    plan = _searched(arrays, None)
    return plan if _within([plan], budget) else _searched(arrays, budget)


def with_least_jitter(model: Model) -> Model:
    return model if model.jitter >= LEAST_JITTER else replace(model, jitter=LEAST_JITTER)


def _every_plan(arrays: KernelModel) -> list[Roles]:
    """Empty if they are too many to try."""
    model = arrays.model
    nodes = zip(model.node_params, arrays.load.tolist(), model.network.children, strict=True)
    roles = [useful_roles(params, load, not children) for params, load, children in nodes][1:]
    each = _HEATS[0][0] * arrays.packets(everywhere(model, rule.RELAY))
    if sum(math.log(len(useful)) for useful in roles) > math.log(_EXHAUSTIVE_EFFORT / each):
        return []
    return list(itertools.product([rule.ROOT], *roles))


def _searched(arrays: KernelModel, budget: int | None) -> Roles:
    """The search sees a subtree only through a few figures, so other plans complement it."""
    model = arrays.model
    size = len(model.network) + int(arrays.load[0]) // model.job.packet
    # Under a budget, more options are worth more than more draws.
    draws = min(max(4, 200_000 // size), 32) if budget is None else 4
    plans = Search(arrays, _SEARCH_ROUNDS[:draws], budget).run()
    plans += (everywhere(model, role) for role in (rule.HOLD, rule.REDUCE, rule.RELAY))
    if budget is not None:
        plans += (_even_cut(arrays, role, budget) for role in (rule.HOLD, rule.REDUCE))
    best = _best(arrays, _within(plans, budget))
    return _best(arrays, [best, _climb(arrays, best, _CLIMB_ROUNDS, budget)])


def _on_hardware(arrays: KernelModel, budget: int | None) -> Roles:
    """Links are shared, so no subtree can be judged alone. Whole plans are tried, and refined."""
    model = arrays.model
    uniform = _within([everywhere(model, role) for role in (rule.HOLD, rule.RELAY)], budget)
    plans = [
        *uniform,
        everywhere(model, rule.REDUCE),
        negotiate(model, local.SWEEPS).roles,
        *_by_load(arrays),
    ]
    if budget is not None:
        plans.append(_even_cut(arrays, rule.HOLD, budget))
    start = _best(arrays, _within(plans, budget))
    climbed = _climb(arrays, start, _CLIMB_ROUNDS[:_PHYSICAL_CLIMB], budget)
    best, simple = _best(arrays, [start, climbed]), _best(arrays, uniform)
    if best == simple or arrays.packets(simple) > _RANKING_EFFORT:
        return best
    found, usual = arrays.costs([best, simple], _final_rounds(arrays, [best, simple])).mean(axis=1)
    return best if found < (1 - _LEAST_GAIN) * usual else simple


def _by_load(arrays: KernelModel) -> Iterator[Roles]:
    """Plans in which nodes hold once enough readings pass them, or enough raw ones."""
    loads = sorted(set(arrays.load[1:].tolist()) - {0})
    for least in {load.bit_length(): load for load in reversed(loads)}.values():
        yield (rule.ROOT, *np.where(arrays.load[1:] >= least, rule.HOLD, rule.RELAY).tolist())
        yield _cut(arrays, rule.HOLD, least)


def _within(plans: list[Roles], budget: int | None) -> list[Roles]:
    return [plan for plan in plans if budget is None or count_reducers(plan) <= budget]


def _best(arrays: KernelModel, plans: list[Roles]) -> Roles:
    """Judged on fresh draws. A plan far too costly to simulate drops out."""
    costs = {plan: arrays.packets(plan) for plan in plans}
    limit = max(_RANKING_EFFORT, 2 * min(costs.values()))
    plans = [plan for plan, cost in costs.items() if cost <= limit]
    if len(plans) == 1:
        return plans[0]
    return _ranked(arrays, plans, _final_rounds(arrays, plans))[0]


def _final_rounds(arrays: KernelModel, plans: list[Roles]) -> range:
    effort = min(_RANKING_EFFORT, 200_000 * len(arrays.order))
    draws = max(2, effort // sum(map(arrays.packets, plans)))
    return _FINAL_ROUNDS[: min(draws, _PHYSICAL_FINAL) if arrays.model.hardware else draws]


def _ranked(arrays: KernelModel, plans: list[Roles], rounds: range) -> list[Roles]:
    """Of equal plans, the one with fewer reducers comes first."""
    means = arrays.costs(plans, rounds).mean(axis=1).tolist()
    return [plan for *_, plan in sorted(zip(means, map(count_reducers, plans), plans, strict=True))]


def _even_cut(arrays: KernelModel, role: int, budget: int) -> Roles:
    """Cut the tree so that at most `budget` nodes each take about as many raw units."""
    thresholds = range(1, int(arrays.load[0]) + 2)
    fits = bisect.bisect_left(
        thresholds, True, key=lambda units: count_reducers(_cut(arrays, role, units)) <= budget
    )
    return _cut(arrays, role, thresholds[fits])


def _cut(arrays: KernelModel, role: int, threshold: int) -> Roles:
    network = arrays.model.network
    raw, roles = list(network.units), [rule.RELAY] * len(network)
    for node in range(len(network) - 1, 0, -1):
        if raw[node] >= threshold:
            roles[node] = role
        else:
            raw[network.parent[node]] += raw[node]
    return (rule.ROOT, *roles[1:])


def _climb(arrays: KernelModel, start: Roles, rounds: range, budget: int | None) -> Roles:
    """Try small changes, most of them where much data passes, and keep those that help."""
    batches = min(_CLIMB_EFFORT // (arrays.packets(start) * len(rounds)), _MOST_CHANGES) // _BATCH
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
