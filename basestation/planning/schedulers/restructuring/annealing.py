"""Searches parents and roles together, on the paper's model. `anneal_kernel.py` makes the moves.

Several runs cool from the same start, and the better half goes on at each stage, since runs end in
quite different trees. Effort is counted in packets, so the same model always gives the same plans.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from basestation.planning.evaluate import KernelModel
from basestation.planning.kernel import TRIGGER, Ints
from basestation.planning.model import Roles, Schedule
from basestation.planning.schedulers.restructuring import anneal_kernel as kernel
from basestation.planning.schedulers.restructuring.wiring import Wiring
from node_agent.errors import BadInput
from node_agent.model import rule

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
_FIRST_ROUND, _JUDGING_ROUNDS = -1_000_000, range(-900_000, -899_952)


class _Judged(NamedTuple):
    """`excess` counts the children over the limit. `spell` settles ties."""

    excess: float
    cost: float
    spell: int
    plan: Ints


def anneal(start: Schedule, budget: int | None, share: float = 1.0, tune: bool = True) -> Wiring:
    """With that share of the usual effort. If it finds no way to, it exceeds `max_children`."""
    model, roles = start
    model = model.on(model.network.tuned(model.network.trigger, None))
    arrays = KernelModel(model)
    if (packets := arrays.packets(roles)) > MAX_PACKETS:
        raise BadInput(
            f"[schedule] restructure takes rounds of at most {MAX_PACKETS:,} packets, and this one "
            f"has about {packets:,}; raise packet, or lower units"
        )
    state = _start(arrays, roles, budget, tune)
    wild = KernelModel(replace(model, jitter=min(1.0, _CAUTION * model.jitter))).job
    effort = round(share * min(_EFFORT, _NODE_EFFORT * len(roles))) // len(_RUNS)
    judging = arrays.seeds(_JUDGING_ROUNDS[: max(_DRAWS, 2 * MAX_PACKETS // packets)])
    spells = min(max(1, effort // (16 * len(judging) * packets)), _MOST_SPELLS)
    heats = np.geomspace(_HOT, _COLD, len(_RUNS) * spells).reshape(len(_RUNS), spells)
    plans, numbers, ended = [state.plan] * _RUNS[0], itertools.count(1), list[_Judged]()
    for runs, stage in zip(_RUNS, heats.tolist(), strict=True):
        for plan in plans[:runs]:
            state, seen = state._replace(plan=plan.copy()), []
            for heat, spell in zip(stage, numbers, strict=False):
                first, key = _FIRST_ROUND - spell * _DRAWS, rule.draw(model.seed, spell)
                seeds, quota = arrays.seeds(range(first, first + _DRAWS)), effort // spells // runs
                state, *_ = _spell(state._replace(job=wild), seeds, key, heat, quota)
                state, excess, cost = _spell(state._replace(job=arrays.job), judging, 0, 0.0, 0)
                seen.append(_Judged(excess, cost, spell, state.plan.copy()))
            ended.append(min(seen))
        plans = [each.plan for each in sorted(ended[-runs:])]
    return _wiring(state, min(ended).plan)


def _spell(
    state: kernel.Annealing, seeds: Ints, key: int, heat: float, quota: int
) -> tuple[kernel.Annealing, float, float]:
    """Changes the state's plan. Gives its children over the limit, and its cost."""
    figures = np.zeros(2)
    while not kernel.anneal(state, seeds, key, heat, quota, figures):
        state = state._replace(rows=np.empty((2 * len(state.rows), 2), np.int64))
    return state, float(figures[1]), float(figures[0])


def _wiring(state: kernel.Annealing, plan: Ints) -> Wiring:
    parents = state.links[plan[1:, kernel.LINK], kernel.RECEIVER].tolist()
    _, roles, triggers = plan.T.tolist()
    return Wiring(
        (-1, *parents),
        tuple(roles),
        tuple(None if units == state.min_input else units for units in triggers),
    )


def _start(arrays: KernelModel, roles: Roles, budget: int | None, tune: bool) -> kernel.Annealing:
    model, size = arrays.model, len(roles)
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
    known = np.zeros((size, kernel.SPANS + 2 * len(_JUDGING_ROUNDS)), np.int64)
    plan = np.column_stack([used, roles, arrays.nodes[:, TRIGGER]])
    return kernel.Annealing(
        job=arrays.job,
        nodes=arrays.nodes.copy(),
        links=links,
        outgoing=np.searchsorted(links[:, kernel.SENDER], bounds),
        incoming=np.searchsorted(links[heard, kernel.RECEIVER], bounds),
        heard=heard,
        lossy=float(network.lossy),
        max_children=network.max_children or size,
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
