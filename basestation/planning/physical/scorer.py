"""Scores plans on the compiled engine."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from basestation.network.plan import Plan
from basestation.planning import baselines
from basestation.planning.groups import partials_by_node
from basestation.planning.model import Model
from basestation.planning.negotiation import negotiate
from basestation.planning.objective import Objective
from basestation.planning.physical.compiled import CompiledSimulation
from basestation.planning.physical.prediction import read_prediction
from basestation.planning.physical.simulation import Simulation
from basestation.planning.physical.standards import LOW_POWER, MSS
from basestation.planning.physical.state import Tables
from basestation.planning.scoring import Effort, RoleArray, Scorer, Scores
from basestation.planning.usage import Prediction
from node_agent.model import rule
from node_agent.model.partials import partial_of
from node_agent.scheduler import local

T = TypeVar("T")

# What simulating costs, in packets of the paper's model: a round, and a frame.
_ROUND_EFFORT, _FRAME_EFFORT = 2000, 25
# The same for a frame that can be lost, and for each of its hearers; 802.15.4's frames for one.
_LOSSY_FRAME_EFFORT, _HEARER_EFFORT, _FRAGMENTS = 100, 12, 10
# Where frames are lost, predicted latencies are typically off by up to this share.
_LEAST_LOSSY_GAIN = 0.1


class PhysicalScorer(Scorer):
    effort = Effort(
        estimate=50_000_000,
        random_plans=5,
        random_rounds=10,
        ranking=15_000_000,
        ranking_draws=100,
        climb_draws=4,
        climb_steps=2,
        climb=40_000_000,
        exhaustive=0,
        layout=2500,
        least_gain=0.02,
        prefers_no_budget=False,
    )

    def __init__(self, model: Model, objective: Objective) -> None:
        super().__init__(model.network, len(model.jobs), objective)
        self._model = model
        if model.loses_frames:
            # The 99th percentile is then made of rare timeouts.
            self.forecast_rounds = 1000
            if objective.name == "latency":
                self.effort = self.effort._replace(least_gain=_LEAST_LOSSY_GAIN)

    @cached_property
    def _simulation(self) -> CompiledSimulation:
        return CompiledSimulation(self._model)

    @cached_property
    def _announced(self) -> CompiledSimulation:
        return CompiledSimulation(self._model.with_booking(False))

    def _read_rounds(
        self, plan: Plan, rounds: Iterable[int], read: Callable[[Simulation, Tables], T]
    ) -> list[T]:
        """Rounds that turn out too long to be booked are simulated again, as announced ones."""
        numbers, readings, too_long = list(rounds), {}, []
        for number, done in zip(numbers, self._simulation.rounds(plan, numbers), strict=True):
            readings[number] = read(self._simulation, done)
            if self._model.is_too_long_to_book(_latency_s(self._simulation, done)):
                too_long.append(number)
        if too_long:
            for number, done in zip(too_long, self._announced.rounds(plan, too_long), strict=True):
                readings[number] = read(self._announced, done)
        return [readings[number] for number in numbers]

    def predict(self, plan: Plan, rounds: Iterable[int]) -> tuple[list[float], list[Prediction]]:
        done = self._read_rounds(plan, rounds, read_prediction)
        return [each.latency_s / self._model.scale for each in done], done

    def score_roles(self, roles: RoleArray, rounds: Sequence[int], tuned_as: Plan) -> Scores:
        latencies, costs = np.empty((2, len(roles), len(rounds)))
        objective, wait_s = self.objective, self._model.wait_s
        for row, by_job in enumerate(roles.tolist()):
            jobs = zip(tuned_as.jobs, by_job, strict=True)
            plan = Plan(tuple(job._replace(roles=own) for job, own in jobs))
            if objective.name == "latency":
                seconds = self._read_rounds(plan, rounds, _latency_s)
                latencies[row] = np.array(seconds) / self._model.scale
                lateness = [objective.lateness(wait_s(each) + each) for each in seconds]
                costs[row] = np.maximum(latencies[row], lateness)
            else:
                latencies[row], predictions = self.predict(plan, rounds)
                costs[row] = [
                    objective.cost(each, self.network, wait_s(each.latency_s))
                    for each in predictions
                ]
        return Scores(latencies, costs)

    def packets(self, plan: Plan) -> int:
        frames = sum(self._frames(at, job.roles) for at, job in enumerate(plan.jobs))
        return _ROUND_EFFORT + self._frame_effort * frames

    @cached_property
    def _frame_effort(self) -> int:
        """A frame that can be lost is tried several times, and each try reaches every hearer."""
        model, network = self._model, self.network
        assert model.hardware is not None
        if not model.loses_frames:
            return _FRAME_EFFORT
        hearers = len(network.mesh) // len(network) or len(network)
        fragments = model.hardware.medium == LOW_POWER
        effort = _LOSSY_FRAME_EFFORT + _HEARER_EFFORT * hearers * model.hardware.shared
        return effort * (_FRAGMENTS if fragments else 1)

    def _frames(self, at: int, roles: Sequence[int]) -> int:
        """Roughly, in a round of that job."""
        job = self._alone[at]
        hardware, network = job.hardware, job.network
        assert hardware is not None
        each = hardware.reading_bytes / MSS + 1 / job.job.packet
        passing, total = [units * each for units in network.units], 0.0
        partials = self._largest_partials[at]
        if hardware.bare:
            own = {units: partial_of(hardware.partials, units)[0] for units in set(network.units)}
            nodes = zip(network.units, network.depth, strict=True)
            return round(sum((2 + own[units] / MSS) * hops for units, hops in nodes))
        for node in range(len(roles) - 1, 0, -1):
            if roles[node] == rule.HOLD:
                passing[node] = 1 + partials[node] / MSS
            elif roles[node] == rule.REDUCE:
                passing[node] = max(passing[node], 1 + partials[node] / MSS)
            passing[network.parent[node]] += passing[node]
            links = 1 if hardware.is_direct(network, node) else 2 * network.depth[node] - 1
            total += (1 + passing[node]) * links
        return round(total)

    @cached_property
    def _largest_partials(self) -> list[list[float]]:
        """Their bytes, by job and node."""
        sizes = []
        for job in self._alone:
            assert job.hardware is not None
            made = partials_by_node(job.hardware, job.network, job.network.units)
            loads = zip(made, job.network.load, strict=True)
            sizes.append([partial_of(own.points, load)[0] for own, load in loads])
        return sizes

    @cached_property
    def _alone(self) -> list[Model]:
        return [self._model.alone(at) for at in range(self.jobs)]

    def proposals(self, budget: int | None) -> list[Plan]:
        """Links are shared, so no subtree can be judged alone.

        In these plans, nodes hold once enough readings pass them, or enough raw ones.
        """
        model, network = self._model, self.network
        loads = sorted(set(network.load[1:]) - {0}, reverse=True)
        holders: list[Iterable[int]] = []
        for least in {load.bit_length(): load for load in loads}.values():
            holders.append([i for i, load in enumerate(network.load) if i and load >= least])
            holders.append(baselines.cut(network, least))
        if budget is not None:
            holders.append(baselines.cut(network, baselines.lowest_cut(network, budget)))
        plans = [baselines.only(model, nodes, rule.HOLD) for nodes in holders]
        return [negotiate(model, local.SWEEPS), *plans]

    def with_units(self, units: Sequence[Sequence[int]]) -> Scorer:
        return PhysicalScorer(self._model.with_units(units), self.objective)

    def twice_as_fast(self, node: int, kind: int) -> Scorer:
        return PhysicalScorer(self._model.slowed({(node, kind): 0.5}), self.objective)


def _latency_s(simulation: Simulation, done: Tables) -> float:
    return float(simulation.column(done.world, "latency_s")[0])
