"""Searches parents on the physical model, where each trial takes a whole simulation.

Annealing on a likeness in the paper's model proposes trees. The physical model picks among them
and the routing tree, and hill climbing on it refines the best.
"""

import math
import random
import statistics
from dataclasses import replace

import numpy as np

from basestation.planning.evaluate import KernelModel
from basestation.planning.model import Model, Schedule
from basestation.planning.physical.standards import FRAME_HEADERS
from basestation.planning.schedulers.baselines import count_reducers
from basestation.planning.schedulers.restructuring.annealing import anneal
from basestation.planning.schedulers.restructuring.wiring import Wiring
from basestation.planning.sizing.objective import Objective
from node_agent.model import rule
from node_agent.model.config import Job

_ROUNDS = range(-401, -405, -1)
# Work for the climb, as `KernelModel.packets` counts it, and for laying out one node of a trial.
_EFFORT, _LAYOUT_EFFORT, _TRIALS_A_NODE = 400_000_000, 10_000, 20
# Of the annealer's usual effort, for each likeness.
_SHARE = 0.15
# About what MQTT and Rootward add to a message, with its frame and the acknowledgement's.
_ENVELOPE_BYTES = 100 + 2 * FRAME_HEADERS


def rewire(start: Schedule, budget: int | None, objective: Objective) -> Wiring:
    model = start.model.tuned_as(None)

    def judged(wiring: Wiring) -> tuple[int, float]:
        planned, roles = wiring.applied(model)
        cost = KernelModel(planned, objective).costs([roles], _ROUNDS).mean()
        return len(planned.network.crowded), float(cost)

    proposed = [Wiring.of(start)]
    # Without a charge for messages, links are independent. With it, they are as one channel.
    for charge in (0.0, 1.0):
        likeness = replace(_likeness(model), message_steps=charge)
        proposed.append(anneal(Schedule(likeness, start.roles), budget, _SHARE, tune=False))
    best = min(proposed, key=judged)
    least, (planned, roles) = judged(best), best.applied(model)
    each = 2 * len(_ROUNDS) * KernelModel(planned).packets(roles) + _LAYOUT_EFFORT * len(roles)
    rng = random.Random(f"parents {model.seed}")
    for _ in range(min(_EFFORT // each, _TRIALS_A_NODE * len(roles))):
        trial = _changed(model, best, rng)
        allowed = trial != best and (budget is None or count_reducers(trial.roles) <= budget)
        if allowed and (cost := judged(trial)) < least:
            best, least = trial, cost
    return best


def _likeness(model: Model) -> Model:
    """Its unit is as long as a message with one partial, and a usual link sends it in one step."""
    hardware, network = model.hardware, model.network
    assert hardware is not None
    typical = sum(network.units) / math.sqrt(len(network))
    partial = float(np.interp(typical, hardware.partial_readings, hardware.partial_bytes))
    merge_s = float(np.interp(typical, hardware.partial_readings, hardware.merge_s))
    unit_bytes = partial + _ENVELOPE_BYTES
    readings = unit_bytes / hardware.reading_bytes
    sending_s = [
        8 * unit_bytes / hardware.bits_s(network, i) * network.t_n[i] / hardware.t_n
        for i in range(1, len(network))
    ]
    step_s, unit_s = statistics.median(sending_s), max(readings * hardware.reading_s, merge_s)
    alike = replace(
        network,
        c_n=tuple(unit_s * hardware.slowness(network, i) / step_s for i in range(len(network))),
        t_n=(1.0, *(seconds / step_s for seconds in sending_s)),
        units=tuple(math.ceil(units / readings) for units in network.units),
    )
    job = Job(max(2, sum(alike.units)), 1, 2, math.ceil(model.job.packet / readings))
    return Model(alike, job, 1.0, model.jitter, model.seed)


def _changed(model: Model, wiring: Wiring, rng: random.Random) -> Wiring:
    """One node takes another parent, or another role, or both."""
    parents, roles = list(wiring.parents), list(wiring.roles)
    node, kind = rng.randrange(1, len(parents)), rng.random()
    if kind < 0.85:
        above = new = rng.choice(list(model.network.uplinks[node]))
        while above not in (0, node):
            above = parents[above]
        parents[node] = parents[node] if above else new
    if kind > 0.7:
        roles[node] = rule.HOLD if roles[node] == rule.RELAY else rule.RELAY
    return wiring._replace(parents=tuple(parents), roles=tuple(roles))
