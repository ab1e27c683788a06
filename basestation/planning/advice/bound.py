"""A lower bound on the latency of any plan for a tree, in the paper's model.

It asks whether a round could end by some time if nodes were freer than the rule lets them be: each
splits its time as it likes between reducing and sending, and every action is as short as jitter
allows. From the leaves up, each node then sends as little as its time permits. If a node or the
root still has too much to do, no plan ends by then. Bisection finds the latest such time.

That test is made for several ways of counting, each of which holds for every plan:

- Generations. Raw units are generation 0, and a reduce gives the generation after its newest input.
  In the count for generation g, an older unit counts as what g reduces would leave of it. Only a
  reduce of generation g or later lowers that count, and it cannot begin before such units exist.
  This is what shows that partials come late, and all at once.
- Jobs. They are counted each alone, and together, weighted by their work and by their size.

A node's first reduce still takes at least its trigger and its own units, and must wait until the
node can have them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.model import Model
from node_agent.model import rule
from node_agent.model.config import NodeParams

# A reduce must shrink its input, so no trigger is lower.
LOWEST_TRIGGER = 2
_GENERATIONS, _PRECISION = 4, 1.002


class _Node(NamedTuple):
    """The least that a node can take. Times are timesteps, and `compute` and `send` are a unit's.

    Its first reduce has at least `first_reduce` units, begins no sooner than `ready` and ends no
    sooner than `reduced`. Its first packet reaches the parent no sooner than `sent`.
    """

    units: float
    compute: float
    send: float
    first_reduce: float
    ready: float
    reduced: float
    sent: float


class _Flow(NamedTuple):
    """A job, or several as one. A reduce takes at least `trigger`, and leaves `kept` of it.

    `unit` is the weight of the lightest unit, and `partial` that of the lightest partial.
    """

    nodes: list[_Node]
    kept: float
    trigger: float
    partial: float
    unit: float = 1.0


def lower_bound(model: Model, triggers: Sequence[int]) -> float:
    """In timesteps, for every round of every plan with no trigger below those, by job."""
    network = model.network
    jobs = [_flow(network, *each) for each in zip(model.params, triggers, strict=True)]
    flows = list(jobs)
    if len(jobs) > 1:
        by_work = tuple(job.c_d or 1.0 for job in model.jobs)
        by_size = tuple(job.t_d for job in model.jobs)
        flows = [_together(jobs, weights) for weights in {by_work, by_size}] + jobs
    bound = 0.0
    for flow in flows:
        for count in _counts(network, flow):
            bound = _raised(bound, count)
    return bound


def _flow(network: Network, params: Sequence[NodeParams], trigger: int) -> _Flow:
    job, quickest = params[0].job, 1 - params[0].jitter / rule.JITTER_ONE

    def steps(ticks: int) -> float:
        """Jitter rounds down by up to a tick."""
        return max(ticks * quickest - 1, 0) / rule.TICKS

    loads, nodes = [each.units for each in params], dict[int, _Node]()
    for i in reversed(range(len(network))):
        units, compute = params[i].units, steps(params[i].compute)
        # No packet is free, though jitter may make it all but so.
        send = max(steps(params[i].send), 1e-100)
        loads[i] += sum(loads[child] for child in network.children[i])
        senders = [nodes[child] for child in network.children[i] if loads[child]]
        heard = min((child.sent for child in senders), default=0.0)
        ready = 0.0
        if loads[i] < trigger:
            ready = math.inf
        elif units < trigger:
            ready = max(heard, (trigger - units) / sum(1 / child.send for child in senders))
        # A node reduces its own units at once, or else its trigger is higher than they are.
        first = max(trigger, units)
        reduced = ready + compute * first
        sent = min(send * min(units, job.packet), reduced + send) if units else heard + send
        nodes[i] = _Node(units, compute, send, first, ready, reduced, sent)
    partial = rule.reduced_units(trigger, job.input, job.output)
    return _Flow([*nodes.values()][::-1], job.output / job.input, trigger, partial)


def _together(jobs: Sequence[_Flow], weights: Sequence[float]) -> _Flow:
    """One job that has the units of all, and in every respect is as easy as the easiest."""
    nodes = []
    for by_job in zip(*(job.nodes for job in jobs), strict=True):
        weighted = [
            node._replace(
                units=node.units * weight,
                compute=node.compute / weight,
                send=node.send / weight,
                first_reduce=node.first_reduce * weight,
            )
            for node, weight in zip(by_job, weights, strict=True)
        ]
        units, *limits = zip(*weighted, strict=True)
        nodes.append(_Node(sum(units), *map(min, limits)))
    return _Flow(
        nodes,
        kept=min(job.kept for job in jobs),
        trigger=min(job.trigger * weight for job, weight in zip(jobs, weights, strict=True)),
        partial=min(job.partial * weight for job, weight in zip(jobs, weights, strict=True)),
        unit=min(weights),
    )


class _Count:
    """The test for one generation, whose units are at no node before its time in `exists`.

    A raw unit counts as `raw`, and any unit of an earlier generation as at most `older`.
    """

    def __init__(self, network: Network, flow: _Flow, generation: int, exists: list[float]) -> None:
        self._parent, self._flow, self._exists = network.parent, flow, exists
        self._older = flow.kept if generation else 0.0
        self._own = [node.units * flow.kept**generation for node in flow.nodes]
        # A node must be done this long before the round ends, for one unit to make its way.
        self._lead = [flow.nodes[0].compute * flow.unit] * len(network)
        for i, parent in enumerate(network.parent):
            if parent > 0:
                self._lead[i] = self._lead[parent] + flow.nodes[parent].send * flow.unit
        # When such units can first reach the root.
        children = network.children[0]
        arrivals = (max(flow.nodes[i].sent, exists[i]) for i in children)
        self._at_root = min(arrivals, default=0.0)

    def allows(self, latency: float) -> bool:
        received = [0.0] * len(self._parent)
        for i in range(len(received) - 1, 0, -1):
            if held := self._own[i] + received[i]:
                node, time = self._flow.nodes[i], latency - self._lead[i]
                sent = held - self._most_removed(node, held, time, self._exists[i])
                if node.send * sent > self._usable(time, self._exists[i]) * (1 + 1e-9):
                    return False
                received[self._parent[i]] += sent
        compute = self._flow.nodes[0].compute
        if compute * (self._own[0] + received[0]) > latency:
            return False
        return compute * received[0] <= self._usable(latency, self._at_root)

    def _usable(self, time: float, exists: float) -> float:
        """Before the generation exists, time goes to units that count for less."""
        before = min(time, exists)
        return time - before + self._older * before

    def _most_removed(self, node: _Node, held: float, time: float, exists: float) -> float:
        """By how much reduces can lower the count, if the node must also send the rest in time."""
        flow = self._flow
        # A reduce leaves a partial, which must still be sent.
        until = time - node.send * flow.partial
        window = until - max(node.ready, exists)
        if until < node.reduced or window < node.compute * flow.trigger:
            return 0.0
        most = max(held - flow.partial, 0.0)
        removing = node.compute / (1 - flow.kept)
        if removing:
            most = min(most, window / removing)
        if removing > node.send:
            spare = (time - node.send * held) / (removing - node.send)
            most = min(most, spare) if spare >= (1 - flow.kept) * node.first_reduce else 0.0
        elif removing * held > time:
            # Even the quicker way is too slow, so the sending of all is too.
            return 0.0
        return most


def _counts(network: Network, flow: _Flow) -> Iterator[_Count]:
    exists = [0.0] * len(network)
    total = sum(node.units for node in flow.nodes)
    for generation in range(_GENERATIONS):
        if total * flow.kept**generation < flow.unit:
            return
        yield _Count(network, flow, generation, exists)
        # A node has the next generation once it has reduced this one, or once a child has.
        exists = [
            max(node.reduced, max(at, node.ready) + node.compute * flow.trigger)
            for node, at in zip(flow.nodes, exists, strict=True)
        ]
        for i in range(len(network) - 1, 0, -1):
            parent = network.parent[i]
            exists[parent] = min(exists[parent], exists[i] + flow.nodes[i].send * flow.unit)


def _raised(bound: float, count: _Count) -> float:
    """The latest time that the count rules out, if that is later than `bound`."""
    ruled_out, allowed = bound, bound * _PRECISION or 1e-6
    stride = 2.0
    while not count.allows(allowed):
        ruled_out, allowed = allowed, allowed * stride
        stride *= 2
    while allowed > ruled_out * _PRECISION > 0:
        middle = math.sqrt(ruled_out * allowed)
        if count.allows(middle):
            allowed = middle
        else:
            ruled_out = middle
    return ruled_out
