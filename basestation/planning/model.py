"""All that the timing model needs to know, but for the roles."""

import statistics
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from basestation.display.notebook import tabular
from basestation.network.tree import Network
from basestation.planning.physical.costs import node_costs
from basestation.planning.physical.hardware import Hardware, hardware_of
from basestation.scenario.job_list import refuse_several
from basestation.scenario.keys import RunKeys, Scenario
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.model.config import NO_FLUSH, Job, NodeParams
from node_agent.model.names import node_key

# One of rule.RELAY, REDUCE and HOLD for each node of a network; the first is rule.ROOT.
Roles = tuple[int, ...]

# A message's headers are about as long as ten readings, and the agents and the broker spend about
# 0.1 ms on it. With no step to convert that by, it is taken for the sending of a hundred readings.
_HEADER_UNITS, _HANDLING_MS, _HANDLING_UNITS = 10, 0.1, 100


@dataclass(frozen=True)
class Model:
    """`message_steps` is what planners charge for each message. It is no part of the rule.

    With `hardware`, times follow the physical model, and otherwise the paper's.
    """

    network: Network
    job: Job
    c_d: float = 1.0
    jitter: float = 0.0
    seed: int = 1
    message_steps: float = 0.0
    hardware: Hardware | None = None
    # Keeps `optimized` from choosing triggers, for a run that could not follow them.
    roles_only: bool = False
    # For the physical model: several jobs that share this network, in place of `job`. Its roles are
    # then those of each job, one after the other.
    jobs: tuple["Model", ...] = ()

    @cached_property
    def node_params(self) -> list[NodeParams]:
        """Each node's parameters in the integers that agents and simulators work with."""
        net, jitter = self.network, round(self.jitter * rule.JITTER_ONE)
        hardware = self.hardware
        params = self._physical_params(hardware, jitter) if hardware else self._paper_params(jitter)
        for i, trigger in enumerate(net.trigger or ()):
            if trigger is not None:
                params[i] = params[i]._replace(job=self.job._replace(min_input=trigger))
        for i, flush in enumerate(net.flush or ()):
            if flush is not None:
                params[i] = params[i]._replace(flush=min(round(flush * rule.TICKS), NO_FLUSH))
        return params

    def on(self, network: Network) -> "Model":
        """The same job on a planned network: the same nodes, with other parents or tuning."""
        if network is self.network:
            return self
        model = replace(self, network=network)
        _check_limits(model)
        return model

    def tuned_as(self, other: Network | None) -> "Model":
        """With the triggers and flush times of another network of the same tree, or with none."""
        network = self.network.tuned(*((other.trigger, other.flush) if other else (None, None)))
        return self if network is self.network else replace(self, network=network)

    def _paper_params(self, jitter: int) -> list[NodeParams]:
        net = self.network
        return [
            NodeParams(
                self.job,
                round(c_n * self.c_d * rule.TICKS),
                max(1, round(t_n * rule.TICKS)),
                units,
                jitter,
                self.seed,
                node_key(node),
                min(round(self.message_steps * rule.TICKS), 2**62),
            )
            for node, c_n, t_n, units in zip(net.ids, net.c_n, net.t_n, net.units, strict=True)
        ]

    def _physical_params(self, hardware: Hardware, jitter: int) -> list[NodeParams]:
        """`compute` and `send` are what one reading takes."""
        net = self.network

        def ticks(seconds: float) -> int:
            return min(round(seconds / hardware.step_s * rule.TICKS), 2**62)

        return [
            NodeParams(
                self.job,
                ticks(costs.reading_s),
                max(1, ticks(costs.reading_bytes * costs.byte_s)),
                units,
                jitter,
                self.seed,
                node_key(node),
                costs=costs,
            )
            for node, units, costs in zip(
                net.ids, net.units, node_costs(hardware, net), strict=True
            )
        ]


@tabular
class Schedule(NamedTuple):
    """What a scheduler gives: the model on the planned network, and roles in that one's order.

    The network has the plan's parents, triggers and flush times. Its own `roles` stay those that a
    node table gave, if any.
    """

    model: Model
    roles: Roles

    def _parts_(self) -> dict[str, object]:
        counts = Counter(rule.ROLE_NAMES[role] for role in self.roles[1:])
        return {"nodes": len(self.roles), "below_root": dict(counts)}


def build_model(scenario: Scenario, network: Network) -> Model:
    refuse_several(scenario)
    keys = scenario.job
    if (units := sum(network.units)) > rule.MAX_UNITS:
        raise BadInput(
            f"[network] {units:,} units in a round is over the limit of {rule.MAX_UNITS:,}; "
            "lower units or nodes"
        )
    if hardware := hardware_of(scenario, network):
        # A partial is one unit whatever its size, and even one reading may be worth reducing.
        job = Job(rule.MAX_UNITS, 1, 1, keys.packet)
        return Model(network, job, 1.0, scenario.network.jitter, scenario.seed, 0.0, hardware)
    job = Job(keys.input, keys.output, keys.min_input, keys.packet)
    jitter, message = scenario.network.jitter, _message_steps(scenario.run, network)
    model = Model(network, job, keys.c_d, jitter, scenario.seed, message)
    _check_limits(model)
    return model


def _check_limits(model: Model) -> None:
    if model.hardware:
        return
    network, job, units = model.network, model.job, sum(model.network.units)
    if (left := rule.reduced_units(job.min_input, job.input, job.output)) >= job.min_input:
        raise BadInput(
            f"[job] a reduce turns min_input = {job.min_input} units into {left}, so it would "
            "never end; raise min_input or input, or lower output"
        )
    triggers = [job.min_input, *filter(None, network.trigger or ())]
    least = min(triggers)
    if (left := rule.reduced_units(least, job.input, job.output)) >= least:
        assert network.trigger
        raise BadInput(
            f"node {network.ids[network.trigger.index(least)]!r}: a reduce turns its trigger of "
            f"{least} units into {left}, so it would never end; raise the trigger"
        )
    # Model time must fit 63 bits. At worst, all reduces run one after another on the slowest
    # node, all that is ever sent crosses the slowest link, and each hop of a path adds a packet
    # and what a node may hold back. That is doubled, for a margin.
    path = [0.0] * len(network)
    for node in range(1, len(network)):
        path[node] = path[network.parent[node]] + network.t_n[node]
    handled = units * (1 + least / (least - left))
    slowest = max(network.c_n) * model.c_d + max(network.t_n)
    steps = 2 * (handled * slowest + min(units, job.packet + max(triggers)) * max(path))
    if steps * (1 + model.jitter) * rule.TICKS >= 2**63:
        raise BadInput(
            f"[network] a round could take {steps:.2g} timesteps, over the limit of "
            f"{2**63 / rule.TICKS:.2g}; scale c_n and t_n down, and step_ms up"
        )


def _message_steps(run: RunKeys, network: Network) -> float:
    """The other timings choose a step in which a message's cost disappears."""
    if run.timing != "real" or len(network) == 1:
        return 0.0
    t_n = statistics.median(network.t_n[1:])
    handling = _HANDLING_MS / run.step_ms if run.step_ms else _HANDLING_UNITS * t_n
    return _HEADER_UNITS * t_n + handling
