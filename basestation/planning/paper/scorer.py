"""Scores plans on the compiled kernel."""

import copy
from collections.abc import Sequence

import numpy as np

from basestation.network.plan import Plan
from basestation.planning.draws import Stream
from basestation.planning.model import Model
from basestation.planning.objective import LATENCY
from basestation.planning.paper import kernel
from basestation.planning.paper.arrays import Arrays
from basestation.planning.paper.subtrees import Search
from basestation.planning.scoring import Effort, RoleArray, Scorer, Scores
from basestation.planning.search import threshold
from node_agent.model import rule

# Python sees Ctrl-C after at most this many packets: about a tenth of a second.
_QUOTA = 5_000_000


class PaperScorer(Scorer):
    """A plan's cost is its latency, and a charge for each message."""

    effort = Effort(
        estimate=5_000_000,
        random_plans=40,
        random_rounds=200,
        ranking=5_000_000,
        ranking_draws=2000,
        climb_draws=12,
        climb_steps=500,
        climb=8_000_000,
        exhaustive=30_000_000,
        layout=1,
        least_gain=0.0,
        prefers_no_budget=True,
    )

    def __init__(self, model: Model) -> None:
        super().__init__(model.network, len(model.jobs), LATENCY)
        self._model, self._arrays = model, Arrays(model)

    def score_roles(self, roles: RoleArray, rounds: Sequence[int], tuned_as: Plan) -> Scores:
        arrays, size = self._arrays, len(self.network)
        ticks = np.empty((len(roles), len(rounds)), np.int64)
        messages = np.zeros_like(ticks)
        rows = np.empty((4 * size + 64, 2), np.int64)
        starts, progress = np.zeros(size + 1, np.int64), np.zeros(3, np.int64)
        turns = np.zeros((self.jobs, kernel.STATES), np.int64) if self.jobs > 1 else None
        given = arrays.jobs, arrays.tuned_as(tuned_as), arrays.order, roles, arrays.seeds(rounds)
        status = kernel.PAUSED
        while status != kernel.DONE:
            if status == kernel.FULL:
                rows = np.concatenate([rows, np.empty_like(rows)])
            room = rows, starts, turns, progress
            status = kernel.run_rounds(*given, ticks, messages, *room, _QUOTA)
        steps = ticks / rule.TICKS
        return Scores(steps, steps + self._model.message_steps * messages)

    def packets(self, plan: Plan) -> int:
        parent, total = self.network.parent, 1
        for job, (roles, triggers, _) in zip(self._model.jobs, plan.jobs, strict=True):
            passing, (job_input, job_output, min_input, packet) = list(job.units), job.sizes
            for node in range(len(roles) - 1, 0, -1):
                units = passing[node]
                if roles[node] != rule.RELAY:
                    trigger = (triggers and triggers[node]) or min_input
                    if units >= trigger:
                        units = trigger // 2 + rule.reduced_units(units, job_input, job_output)
                passing[parent[node]] += units
                total += units // packet + 1
        return total

    def proposals(self, budget: int | None) -> list[Plan]:
        """The search sees a subtree only through a few figures, so a threshold complements it."""
        model, network = self._model, self.network
        size = len(network) + network.load[0] // model.job.packet
        # Under a budget, more options are worth more than more draws.
        draws = min(max(4, 200_000 // size), 16) if budget is None else 4
        plans = Search(self._arrays, Stream.SEARCH.first(draws), budget).run()
        if budget is not None or len(network) <= threshold.LARGE:
            plans.append(threshold.best_cut(model, self, budget))
        return plans

    def with_units(self, units: Sequence[Sequence[int]]) -> Scorer:
        other = self._copy()
        other._arrays.nodes[:, :, kernel.OWN_UNITS] = units
        return other

    def twice_as_fast(self, node: int, kind: int) -> Scorer:
        other = self._copy()
        column = kernel.COMPUTE_TICKS if kind == rule.COMPUTE else kernel.SEND_TICKS
        ticks = other._arrays.nodes[:, node, column]
        ticks -= ticks // 2
        return other

    def _copy(self) -> "PaperScorer":
        """Changing its table is far quicker than making one for another model."""
        other = copy.copy(self)
        other._arrays = copy.copy(self._arrays)
        other._arrays.nodes = self._arrays.nodes.copy()
        return other
