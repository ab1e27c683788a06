"""Searches parents and roles together, for one job in the paper's model.

`anneal_kernel.py` makes the moves. Several runs cool from the same start, and the better half goes
on at each stage, since runs end in quite different trees.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from basestation.network.plan import JobPlan, Plan
from basestation.planning.draws import Stream
from basestation.planning.model import Model
from basestation.planning.paper.arrays import Arrays
from basestation.planning.paper.kernel import TRIGGER, Ints
from basestation.planning.schedulers.restructuring import anneal_kernel as kernel
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.scheduler.pareto import useful_roles

MAX_PACKETS = 250_000
# Packets to simulate: for each node, and in all.
_NODE_EFFORT, _EFFORT = 1_200_000, 200_000_000
# The temperature falls between these shares of the cost.
_HOT, _COLD = 0.02, 0.0005
# The root waits for its last child, so most moves leave the latency as it is. Counting the nodes'
# mean finish with this weight leads the search across such plateaus.
_EARLINESS = 0.6
# Moves are judged on few draws, which pass many a plan that fails on a rare one. With the jitter
# multiplied by this, such a plan fails often.
_CAUTION = 2
# A link that is this many times dearer than a node's own is of no use, and could overflow a clock.
_DEAREST = 100
# Runs in each stage of the cooling. All stages take the same effort.
_RUNS = (4, 2, 1)
# A run is made of spells, each on draws of its own. Plans are judged after each, on common draws.
_MOST_SPELLS, _DRAWS = 40, 4


class _Judged(NamedTuple):
    """`excess` counts the children over the limit. `spell` settles ties."""

    excess: float
    cost: float
    spell: int
    plan: Ints


def anneal(
    model: Model, start: JobPlan, budget: int | None, share: float = 1.0, tune: bool = True
) -> Plan:
    """With that share of the usual effort. If it finds no way to, it exceeds `max_children`."""
    arrays, roles = Arrays(model), start.roles
    if (packets := model.scorer().packets(Plan((start,)))) > MAX_PACKETS:
        raise BadInput(
            f"[schedule] restructure takes rounds of at most {MAX_PACKETS:,} packets, and this one "
            f"has about {packets:,}; raise packet, or lower units"
        )
    state = _start(arrays, start, budget, tune)
    wild = Arrays(replace(model, jitter=min(1.0, _CAUTION * model.jitter))).jobs[0]
    effort = round(share * min(_EFFORT, _NODE_EFFORT * len(roles))) // len(_RUNS)
    judging = arrays.seeds(Stream.SPELL_JUDGING.first(max(_DRAWS, 2 * MAX_PACKETS // packets)))
    spells = min(max(1, effort // (16 * len(judging) * packets)), _MOST_SPELLS)
    heats = np.geomspace(_HOT, _COLD, len(_RUNS) * spells).reshape(len(_RUNS), spells)
    plans, numbers, ended = [state.plan] * _RUNS[0], itertools.count(1), list[_Judged]()
    for runs, stage in zip(_RUNS, heats.tolist(), strict=True):
        for plan in plans[:runs]:
            state, seen = state._replace(plan=plan.copy()), []
            for heat, spell in zip(stage, numbers, strict=False):
                seeds = arrays.seeds(reversed(Stream.SPELLS.first(spell * _DRAWS)[-_DRAWS:]))
                key, quota = rule.draw(model.seed, spell), effort // spells // runs
                state, *_ = _spell(state._replace(job=wild), seeds, key, heat, quota)
                state, excess, cost = _spell(state._replace(job=arrays.jobs[0]), judging, 0, 0.0, 0)
                seen.append(_Judged(excess, cost, spell, state.plan.copy()))
            ended.append(min(seen))
        plans = [each.plan for each in sorted(ended[-runs:])]
    return _without_idle_roles(model, _plan(state, min(ended).plan))


def _spell(
    state: kernel.Annealing, seeds: Ints, key: int, heat: float, quota: int
) -> tuple[kernel.Annealing, float, float]:
    """Changes the state's plan. Gives its children over the limit, and its cost."""
    figures = np.zeros(2)
    while not kernel.anneal(state, seeds, key, heat, quota, figures):
        state = state._replace(rows=np.empty((2 * len(state.rows), 2), np.int64))
    return state, float(figures[1]), float(figures[0])


def _plan(state: kernel.Annealing, table: Ints) -> Plan:
    parents = state.links[table[1:, kernel.LINK], kernel.RECEIVER].tolist()
    _, roles, triggers = table.T.tolist()
    own = (None if units == state.min_input else units for units in triggers)
    return Plan((JobPlan.of(roles, own),), (-1, *parents))


def _without_idle_roles(model: Model, plan: Plan) -> Plan:
    """The search leaves roles and triggers that change nothing, which would count as reducers."""
    made, (job,) = model.follow(plan), plan.jobs
    tree, roles = made.model.network, list(job.roles)
    nodes = zip(
        model.network.rows_of(tree), made.params()[0], tree.load, tree.children, strict=True
    )
    for row, params, load, children in nodes:
        if row and roles[row] not in useful_roles(params, load, not children):
            roles[row] = rule.RELAY
    return plan.with_job(0, job._replace(roles=tuple(roles)).without_idle_triggers())


def _start(arrays: Arrays, start: JobPlan, budget: int | None, tune: bool) -> kernel.Annealing:
    model, roles, size = arrays.model, start.roles, len(start.roles)
    (nodes,) = arrays.tuned_as(Plan((start,)))
    network, rows, used = model.network, list[tuple[int, int, int]](), [-1]
    for node in range(1, size):
        parent, costs = network.parent[node], network.uplinks[node]
        costs = {to: cost for to, cost in costs.items() if cost <= _DEAREST * costs[parent]}
        crowding = 1 + network.lossy * (len(network.children[parent]) - 1)
        ticks = network.t_n[node] / costs[parent] / crowding * rule.TICKS
        used.append(len(rows) + list(costs).index(parent))
        rows += [(node, to, round(ticks * cost)) for to, cost in costs.items()]
    links = np.array(rows, np.int64)
    heard, bounds = np.argsort(links[:, kernel.RECEIVER], kind="stable"), np.arange(size + 1)
    known = np.zeros((size, kernel.SPANS + 2 * len(Stream.SPELL_JUDGING.value)), np.int64)
    plan = np.column_stack([used, roles, nodes[:, TRIGGER]])
    return kernel.Annealing(
        job=arrays.jobs[0],
        nodes=nodes,
        links=links,
        outgoing=np.searchsorted(links[:, kernel.SENDER], bounds),
        incoming=np.searchsorted(links[heard, kernel.RECEIVER], bounds),
        heard=heard,
        lossy=float(network.lossy),
        max_children=model.max_children or size,
        budget=size if budget is None else budget,
        charge=float(model.message_steps * rule.TICKS),
        earliness=_EARLINESS,
        min_input=model.job.min_input,
        tunes=tune,
        plan=plan,
        before=plan.copy(),
        known=known,
        tried=known.copy(),
        marks=np.zeros((size, 2), np.int64),
        changed=np.zeros(size, np.int64),
        path=np.zeros(size, np.int64),
        rows=np.empty((2**20, 2), np.int64),
        counters=np.zeros(3, np.int64),
    )
