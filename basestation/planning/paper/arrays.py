"""A model in the kernel's arrays."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np

from basestation.network.plan import Plan
from basestation.planning.model import Model, Schedule
from basestation.planning.paper import kernel
from basestation.planning.paper.kernel import Ints
from node_agent.model import rule


class Arrays:
    """`jobs` and `nodes` have an entry for each job. `order` has each subtree before its root."""

    def __init__(self, model: Model) -> None:
        self.model, children = model, model.network.children
        jitter = model.params[0][0].jitter
        sizes = [job.sizes for job in model.jobs]
        self.jobs: Ints = np.array([(j.input, j.output, j.packet, jitter) for j in sizes], np.int64)
        rows = [
            (len(below), p.compute, p.send, p.units, p.key, p.job.min_input, p.flush)
            for params in model.params
            for below, p in zip(children, params, strict=True)
        ]
        cells = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
        self.nodes: Ints = cells.reshape(len(sizes), len(children), -1)
        order, stack = [], [0]
        while stack:
            order.append(stack.pop())
            stack += children[order[-1]]
        self.order: Ints = np.array(order[::-1], np.int64)

    def tuned_as(self, plan: Plan) -> Ints:
        """`nodes` with that plan's triggers and flush times."""
        nodes = self.nodes.copy()
        for at, job in enumerate(plan.jobs):
            if job.triggers:
                usual = self.model.jobs[at].sizes.min_input
                nodes[at, :, kernel.TRIGGER] = [trigger or usual for trigger in job.triggers]
            if job.flushes:
                tuned = Schedule(self.model, plan).params()[at]
                nodes[at, :, kernel.FLUSH] = [params.flush for params in tuned]
        return nodes

    def seeds(self, rounds: Iterable[int]) -> Ints:
        return _seeds(self.model.seed, tuple(rounds))


@functools.lru_cache(maxsize=1)
def _seeds(seed: int, rounds: tuple[int, ...]) -> Ints:
    """A search asks for the same ones at every step."""
    return np.array([rule.draw(seed, number) for number in rounds], np.int64)
