"""Many plans on many jitter draws, by a model's compiled engine."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.objective import Objective
from basestation.planning.usage import Prediction
from node_agent.model import rule

Floats = NDArray[np.float64]
# By plan, job and node.
RoleArray = NDArray[np.int8]


class Effort(NamedTuple):
    """How an engine's time is best spent. Work is counted as `Scorer.packets` counts it.

    Nothing is counted in seconds, so the same model always gives the same plan.
    """

    # Work for a plan's expected latency; plans of each random baseline, and their rounds in all.
    estimate: int
    random_plans: int
    random_rounds: int
    # Work for a ranking of finalists, and the most draws in one.
    ranking: int
    ranking_draws: int
    # A climb's draws, its most steps for each node and job, and its work where no budget binds.
    climb_draws: int
    climb_steps: int
    climb: int
    # Work for trying every choice of roles.
    exhaustive: int
    # Work for setting the engine up on other speeds, for each node.
    layout: int
    # The share of the cost that a plan must save to be taken over a uniform one.
    least_gain: float
    # Whether proposals are better without a budget, so that such a search should come first.
    prefers_no_budget: bool


class Scores(NamedTuple):
    """Timesteps, and what planners minimise. Each has a row a plan, and a column a round."""

    latencies: Floats
    costs: Floats


class Scorer(ABC):
    """It scores plans that keep the tree. One thread may use it at a time."""

    effort: Effort
    # The rounds that a forecast has, where the effort allows.
    forecast_rounds = 200

    def __init__(self, network: Network, jobs: int, objective: Objective) -> None:
        self.network, self.jobs, self.objective = network, jobs, objective

    def latencies(self, plans: Sequence[Plan], rounds: Iterable[int]) -> Floats:
        return self.scores(plans, rounds).latencies

    def costs(self, plans: Sequence[Plan], rounds: Iterable[int]) -> Floats:
        return self.scores(plans, rounds).costs

    def scores(self, plans: Sequence[Plan], rounds: Iterable[int]) -> Scores:
        numbers, tuned_alike = list(rounds), defaultdict(list)
        for row, plan in enumerate(plans):
            tuned_alike[tuple([job[1:] for job in plan.jobs])].append(row)
        latencies, costs = np.empty((2, len(plans), len(numbers)))
        for rows in tuned_alike.values():
            roles = self._checked([plans[row] for row in rows])
            latencies[rows], costs[rows] = self.score_roles(roles, numbers, plans[rows[0]])
        return Scores(latencies, costs)

    def _checked(self, plans: Sequence[Plan]) -> RoleArray:
        """Compiled code checks no bounds."""
        columns = [bytes(job.roles) for plan in plans for job in plan.jobs]
        size = len(self.network)
        if len(columns) != len(plans) * self.jobs or set(map(len, columns)) != {size}:
            raise ValueError(f"a plan has {size} roles for each of {self.jobs} jobs")
        roles = np.frombuffer(bytearray().join(columns), np.uint8).reshape(-1, self.jobs, size)
        if (roles[..., 0] != rule.ROOT).any() or (roles[..., 1:] > rule.HOLD).any():
            raise ValueError("the first role is rule.ROOT, and the others RELAY, REDUCE or HOLD")
        return roles.view(np.int8)

    def predict(self, plan: Plan, rounds: Iterable[int]) -> tuple[list[float], list[Prediction]]:
        """Each round's timesteps, and its bytes and seconds if the model knows any."""
        scores = self.score_roles(self._checked([plan]), list(rounds), plan)
        return scores.latencies[0].tolist(), []

    def set_up(self, plan: Plan) -> int:
        """The work before the first round on other speeds, counted as `packets` counts it."""
        # A mesh's links cost about a twentieth of a node each.
        size = len(self.network) + len(self.network.delivery) // 20
        return self.effort.layout * size + 2 * self.packets(plan)

    @abstractmethod
    def score_roles(self, roles: RoleArray, rounds: Sequence[int], tuned_as: Plan) -> Scores:
        """Of plans that all have the triggers and flush times of that one."""

    @abstractmethod
    def packets(self, plan: Plan) -> int:
        """The work of simulating a round, roughly, as a number of packets in the paper's model."""

    @abstractmethod
    def proposals(self, budget: int | None) -> list[Plan]:
        """Good plans for a model of one job, to start a search from. Some may be over budget."""

    @abstractmethod
    def with_units(self, units: Sequence[Sequence[int]]) -> "Scorer":
        """For the scores of a round in which the nodes start with those, by job."""

    @abstractmethod
    def twice_as_fast(self, node: int, kind: int) -> "Scorer":
        """For the scores with that node's time for rule.COMPUTE or rule.SEND halved."""
