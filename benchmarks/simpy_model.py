"""The timing model written plainly in SimPy, a process a node: the kernel's yardstick.

It shares no code with the rule but the jitter draws.
"""

import math

import simpy

from basestation.network.plan import Plan
from basestation.planning.model import Model, Schedule
from node_agent.model.config import NO_FLUSH
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT, TICKS, draw, jittered


class _Node:
    def __init__(self, env, params, role, children, round_number):
        self.env, self.params, self.role, self.unfinished = env, params, role, children
        self.buffered, self.unreduced = params.units, params.units > 0
        self.stream, self.actions = draw(draw(params.seed, round_number), params.key), 0
        self.news = env.event()

    def receive(self, units=0, finished=False):
        self.buffered += units
        self.unreduced |= units > 0
        self.unfinished -= finished
        if not self.news.triggered:
            self.news.succeed()

    def busy(self, ticks):
        self.actions += 1
        return jittered(ticks, self.params.jitter, draw(self.stream, self.actions - 1))

    def run(self, parent, turn):
        """Each node acts `turn` fine steps into a tick, after all below it have had theirs."""
        env, params, job, just_reduced = self.env, self.params, self.params.job, False
        if params.flush < NO_FLUSH:
            env.timeout(params.flush * _FINE).callbacks.append(lambda _: self.receive())
        yield env.timeout(turn)
        while True:
            if self.role != ROOT and env.now // _FINE >= params.flush:
                self.role = RELAY
            may = self.role in (ROOT, HOLD) or (self.role == REDUCE and not just_reduced)
            last = self.role == ROOT and not self.unfinished and self.unreduced
            held = self.role == ROOT or (self.role == HOLD and self.unfinished)
            if (may and self.buffered >= job.min_input) or last:
                units, self.buffered, self.unreduced = self.buffered, 0, False
                yield env.timeout(self.busy(units * params.compute) * _FINE)
                self.buffered += math.ceil(units * job.output / job.input)
                just_reduced = True
            elif self.buffered and not held:
                units = min(self.buffered, job.packet)
                self.buffered -= units
                yield env.timeout(self.busy(units * params.send) * _FINE)
                parent.receive(units)
                just_reduced = False
            elif self.unfinished:
                self.news = env.event()
                yield self.news
                yield env.timeout(turn - env.now % _FINE)
            else:
                break
        if parent:
            parent.receive(finished=True)
        return env.now


_FINE = 1 << 20


def simpy_latency(model: Model, plan: Plan, round_number: int = 1) -> float:
    env, network = simpy.Environment(), model.network
    (tuned,) = Schedule(model, plan).params()
    nodes = [
        _Node(env, params, role, len(children), round_number)
        for params, role, children in zip(tuned, plan.roles, network.children, strict=True)
    ]
    deepest = max(network.depth)
    root, *_ = [
        env.process(node.run(nodes[parent] if parent >= 0 else None, deepest - depth + 1))
        for node, parent, depth in zip(nodes, network.parent, network.depth, strict=True)
    ]
    return env.run(root) // _FINE / TICKS
