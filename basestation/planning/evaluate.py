"""Latencies of many plans on many jitter draws, by the compiled kernel."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from basestation.planning import kernel
from basestation.planning.kernel import Floats, Ints
from basestation.planning.model import Model, Roles
from basestation.planning.physical.compiled import CompiledSimulation
from basestation.planning.physical.prediction import Prediction, read_prediction
from basestation.planning.physical.standards import MSS
from basestation.planning.sizing.objective import LATENCY, Objective
from node_agent.model import rule

RoleArray = NDArray[np.int8]

# Python sees Ctrl-C after at most this many packets: about a tenth of a second.
_QUOTA = 5_000_000
# What simulating the physical model costs, in packets of the paper's: a round, and a frame.
_ROUND_EFFORT, _FRAME_EFFORT = 2000, 25


class KernelModel:
    """A model in the kernel's arrays. Threads may share one, unless the model is physical."""

    def __init__(self, model: Model, objective: Objective = LATENCY) -> None:
        self.model, self.objective = model, objective
        children, node_params = model.network.children, model.node_params
        job, jitter = model.job, node_params[0].jitter
        self.job: Ints = np.array([job.input, job.output, job.packet, jitter], np.int64)
        self.nodes: Ints = np.array(
            [
                (len(below), p.compute, p.send, p.units, p.key, p.job.min_input, p.flush)
                for below, p in zip(children, node_params, strict=True)
            ],
            np.int64,
        )
        order, stack = [], [0]
        while stack:
            order.append(stack.pop())
            stack += children[order[-1]]
        self.order: Ints = np.array(order[::-1], np.int64)

    def with_triggers(self, triggers: Sequence[int]) -> "KernelModel":
        """For the paper's model. A node keeps its own where this gives 0, or gives none at all."""
        if not triggers:
            return self
        other, column = copy.copy(self), np.array(triggers, np.int64)
        other.nodes = self.nodes.copy()
        other.nodes[column > 0, kernel.TRIGGER] = column[column > 0]
        return other

    def with_units(self, units: Sequence[int]) -> "KernelModel":
        """For latencies in the paper's model, of a round in which the nodes start with those."""
        other = copy.copy(self)
        other.nodes = self.nodes.copy()
        other.nodes[:, kernel.OWN_UNITS] = units
        return other

    @cached_property
    def load(self) -> Ints:
        """The units that each subtree starts with."""
        load, parent = list(self.model.network.units), self.model.network.parent
        for node in range(len(load) - 1, 0, -1):
            load[parent[node]] += load[node]
        return np.array(load, np.int64)

    def packets(self, roles: Roles) -> int:
        """Roughly how many packets a round takes, which is what simulating it costs."""
        if self.model.hardware:
            return _ROUND_EFFORT + _FRAME_EFFORT * self._frames(roles)
        job, network = self.model.job, self.model.network
        passing, total = list(network.units), 1
        triggers = self.nodes[:, kernel.TRIGGER].tolist()
        for node in range(len(roles) - 1, 0, -1):
            units = passing[node]
            if roles[node] != rule.RELAY and units >= triggers[node]:
                units = triggers[node] // 2 + rule.reduced_units(units, job.input, job.output)
            passing[network.parent[node]] += units
            total += units // job.packet + 1
        return total

    def _frames(self, roles: Roles) -> int:
        """Roughly, in a round of the physical model."""
        hardware, network = self.model.hardware, self.model.network
        assert hardware is not None
        each = hardware.reading_bytes / MSS + 1 / self.model.job.packet
        passing, total = [units * each for units in network.units], 0.0
        partials = np.interp(self.load, hardware.partial_readings, hardware.partial_bytes).tolist()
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
    def _simulation(self) -> CompiledSimulation:
        return CompiledSimulation(self.model)

    def predict(self, roles: Roles | RoleArray, rounds: Iterable[int]) -> list[Prediction]:
        """As `physical.prediction.predict`, and far quicker."""
        simulation = self._simulation
        done = simulation.rounds(self._checked([roles])[0].tolist(), rounds)
        return [read_prediction(simulation, each) for each in done]

    def seeds(self, rounds: Iterable[int]) -> Ints:
        return np.array([rule.draw(self.model.seed, number) for number in rounds], np.int64)

    def latencies(self, plans: Sequence[Roles | RoleArray], rounds: Iterable[int]) -> Floats:
        """Timesteps, with a row for each plan and a column for each round."""
        if hardware := self.model.hardware:
            numbers, simulation = list(rounds), self._simulation
            seconds = [
                [done.world["latency_s"][0] for done in simulation.rounds(roles, numbers)]
                for roles in self._checked(plans).tolist()
            ]
            steps: Floats = np.array(seconds, float) / hardware.step_s
            return steps
        return self._run(plans, rounds)[0]

    def costs(self, plans: Sequence[Roles | RoleArray], rounds: Iterable[int]) -> Floats:
        """What planners minimise. In the paper's model, that is latency and a charge a message."""
        if self.objective != LATENCY:
            numbers, cost = list(rounds), self.objective.cost
            return np.array([[*map(cost, self.predict(roles, numbers))] for roles in plans])
        if self.model.hardware:
            return self.latencies(plans, rounds)
        steps, messages = self._run(plans, rounds)
        return steps + self.model.message_steps * messages

    def _checked(self, plans: Sequence[Roles | RoleArray]) -> RoleArray:
        roles, size = np.ascontiguousarray(plans, np.int8), len(self.order)
        if roles.shape[1:] != (size,) or (roles[:, 0] != rule.ROOT).any():
            raise ValueError(f"a plan has {size} roles, of which the first is rule.ROOT")
        if ((roles[:, 1:] < rule.RELAY) | (roles[:, 1:] > rule.HOLD)).any():
            raise ValueError("each role but the first is rule.RELAY, REDUCE or HOLD")
        return roles

    def _run(
        self, plans: Sequence[Roles | RoleArray], rounds: Iterable[int]
    ) -> tuple[Floats, Ints]:
        roles, seeds, size = self._checked(plans), self.seeds(rounds), len(self.order)
        ticks = np.empty((len(roles), len(seeds)), np.int64)
        messages = np.zeros_like(ticks)
        rows = np.empty((4 * size + 64, 2), np.int64)
        starts, progress = np.zeros(size + 1, np.int64), np.zeros(3, np.int64)
        fixed = (self.job, self.nodes, self.order, roles, seeds, ticks, messages)
        while (status := kernel.run_rounds(*fixed, rows, starts, progress, _QUOTA)) != kernel.DONE:
            if status == kernel.FULL:
                rows = np.concatenate([rows, np.empty_like(rows)])
        return ticks / rule.TICKS, messages


def latencies(model: Model, roles: Roles, rounds: Iterable[int] = (1,)) -> list[float]:
    """The latency in timesteps of each of those rounds: what a paced run of them takes."""
    return [float(steps) for steps in KernelModel(model).latencies([roles], rounds)[0]]
