"""The one interface to both timing models. `paper/` and `physical/` implement it.

A model is a network with its jobs, and knows nothing of any plan. It traces single rounds in plain
Python, and gives a compiled `Scorer` for many. Its times are timesteps, as those of records are.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from basestation.display.notebook import tabular
from basestation.network.plan import JobPlan, Plan
from basestation.network.tree import Network
from basestation.planning.hardware import Hardware
from basestation.planning.objective import LATENCY, Objective
from basestation.planning.simulator import Content, Parts, Simulated
from basestation.planning.usage import Usage
from basestation.scenario.keys import NamedJob, Scenario, ScheduleKeys
from node_agent.model import rule
from node_agent.model.config import NO_FLUSH, Job, JobRole, NodeParams, Timing
from node_agent.protocol.messages import NodeTrace
from node_agent.scheduler.pareto import LEAST_JITTER

if TYPE_CHECKING:
    from basestation.planning.scoring import Scorer

# Time taken over time predicted, by a node's index and rule.COMPUTE or rule.SEND.
Factors = dict[tuple[int, int], float]
# What the nodes have told of a round, by their ids.
Reports = Mapping[str, NodeTrace]
# A speed has changed once it is off by this factor.
CLEAR = 1.25
# A busy host can add these seconds to anything.
NOISE_S = 0.02


class Workload(NamedTuple):
    """A job as a model sees it. `units` go by node, and a scenario's lone `[job]` has no name.

    `message_steps` is what planners charge for each message. It is no part of the rule.
    """

    sizes: Job
    units: tuple[int, ...]
    name: str = ""
    c_d: float = 1.0
    t_d: float = 1.0
    message_steps: float = 0.0
    hardware: Hardware | None = None


@dataclass(frozen=True)
class Model(ABC):
    """The network's `units` are those of all jobs together. `step_ms` is a timestep, if known."""

    network: Network
    jobs: tuple[Workload, ...] = field(repr=False)
    jitter: float = 0.0
    seed: int = 1
    step_ms: float | None = None
    # It binds plans and adoptions, and has no part in how a round goes.
    max_children: int | None = field(default=None, compare=False)

    # What users are shown latencies in, and the timing of the agents that `trace` stands for.
    unit: ClassVar[str]
    timing: ClassVar[Timing]
    usual_step_ms: ClassVar[float | None] = None

    # Users' schedulers get one job at a time, and know it by these.
    @property
    def job(self) -> Job:
        return self.jobs[0].sizes

    @property
    def name(self) -> str:
        return self.jobs[0].name

    @property
    def c_d(self) -> float:
        return self.jobs[0].c_d

    @property
    def hardware(self) -> Hardware | None:
        return self.jobs[0].hardware

    @property
    def message_steps(self) -> float:
        return min(job.message_steps for job in self.jobs)

    @property
    def crowded(self) -> list[str]:
        """The nodes with more than `max_children`."""
        network, most = self.network, self.max_children or len(self.network)
        return [network.ids[i] for i, below in enumerate(network.children) if len(below) > most]

    @cached_property
    def params(self) -> list[list[NodeParams]]:
        """By job and node, in the integers that agents and simulators work with."""
        return [self._params_of(job) for job in self.jobs]

    def alone(self, at: int) -> Self:
        """As if that job had the network to itself."""
        job, network = self.jobs[at], self.network
        if len(self.jobs) == 1 and job.t_d == 1:
            return self
        t_n = tuple(each * job.t_d for each in network.t_n)
        network = replace(network, t_n=t_n, units=job.units)
        return replace(self, network=network, jobs=(job._replace(t_d=1.0),))

    def on(self, tree: Network) -> Self:
        """The same jobs on a tree of some or all of the same nodes."""
        if tree is self.network:
            return self
        rows = self.network.rows_of(tree)
        units = [tuple(job.units[row] for row in rows) for job in self.jobs]
        return replace(self, network=tree)._holding(units)

    def with_units(self, units: Sequence[Sequence[int]]) -> Self:
        """The model of a round in which the nodes start with those, by job."""
        columns = [tuple(each) for each in units]
        return self if columns == [job.units for job in self.jobs] else self._holding(columns)

    def _holding(self, units: Sequence[tuple[int, ...]]) -> Self:
        jobs = tuple(job._replace(units=own) for job, own in zip(self.jobs, units, strict=True))
        total = tuple(map(sum, zip(*units, strict=True)))
        return replace(self, network=replace(self.network, units=total), jobs=jobs)

    def slowed(self, factors: Factors) -> Self:
        """With the nodes' times to compute and to send multiplied by those."""
        c_n, t_n = list(self.network.c_n), list(self.network.t_n)
        for (node, kind), factor in factors.items():
            (c_n if kind == rule.COMPUTE else t_n)[node] *= factor
        return replace(self, network=replace(self.network, c_n=tuple(c_n), t_n=tuple(t_n)))

    def shaken(self) -> Self:
        """For judging plans: one that relies on exact ties would fail at the first late packet."""
        return self if self.jitter >= LEAST_JITTER else replace(self, jitter=LEAST_JITTER)

    def follow(self, plan: Plan, source: str = "the plan") -> "Schedule":
        """The plan on the tree that it asks for. Errors name its `source`."""
        made = Schedule(self, Plan(plan.jobs))
        if plan.parents and plan.parents != self.network.parent:
            made = made.on(self.network.rewired(dict(enumerate(plan.parents[1:], 1)), source))
        # A model is built only if it can run roles alone on its own tree.
        if made.model is not self or plan != plan.untuned():
            made.model.check(made.plan)
        return made

    @staticmethod
    @abstractmethod
    def workload(scenario: Scenario, network: Network, job: NamedJob) -> Workload:
        """`scenario` has that job alone, and `network` its units."""

    @abstractmethod
    def _params_of(self, job: Workload) -> list[NodeParams]: ...

    @abstractmethod
    def check(self, plan: Plan) -> None:
        """Refuse a plan whose rounds could not be simulated."""

    @abstractmethod
    def trace(self, plan: Plan, number: int = 1, content: Content | None = None) -> Simulated:
        """That round. Without `content`, only the readings' numbers and sizes are followed."""

    @abstractmethod
    def predict(self, plan: Plan, number: int) -> float:
        """The timesteps that agents should take for that round. It needs no compiler."""

    def predicted_range(self, plan: Plan) -> tuple[float, float] | None:
        """The least and most timesteps to expect of a real round, if the model can tell."""
        return None

    @property
    def error(self) -> float:
        """By how much the model's latencies may be off, as a share of the real ones."""
        return 0.0

    def surely_within(self, seconds: float) -> float:
        """The longest that the model may give for a round that really takes at most so long."""
        return seconds * (1 - self.error)

    @property
    def loses_frames(self) -> bool:
        return False

    @abstractmethod
    def scorer(self, objective: Objective = LATENCY) -> "Scorer":
        """This loads NumPy and Numba, which a deployed basestation may lack."""

    @abstractmethod
    def objective(self, keys: ScheduleKeys) -> Objective:
        """The one that the keys ask for. It is refused if this model cannot tell its cost."""

    @abstractmethod
    def likenesses(self) -> list["Model"]:
        """Single jobs in the paper's model that good trees for this model would also suit."""

    @abstractmethod
    def observe(
        self, plan: Plan, number: int, reports: Reports, timing: Timing, noise_s: float = 0.0
    ) -> Factors:
        """How the nodes' speeds in that round differed from this model's, where reports show it.

        A node's real time that is within `noise_s` of the model's is taken to agree with it.
        """

    @abstractmethod
    def lasting(self, seen: Factors) -> Factors:
        """The speeds to simulate other rounds with, if one with real timing has shown those."""

    @abstractmethod
    def check_scenario(self, scenario: Scenario, measuring: bool, needed_by: str | None) -> None:
        """Refuse, or give notice of, what this model cannot tell about the scenario.

        A run that is `measuring` is of use without a prediction. An answer that needs seconds and
        bytes is named as `needed_by`.
        """

    @abstractmethod
    def describes_agents(self, scenario: Scenario) -> bool:
        """Whether its latencies are a prediction for that scenario's agents."""

    # The rest is about real hosts and links. The defaults are for a model that knows of none.

    @property
    def scale(self) -> float:
        """A timestep, in `unit`."""
        return 1.0

    def shown(self, steps: float) -> str:
        """That time as a number in `unit`."""
        time = steps * self.scale
        return f"{time:,.0f}" if time >= 100 else f"{time:.3g}"

    @property
    def shares_links(self) -> bool:
        """Whether packets of different nodes meet on a channel, or at one broker."""
        return False

    @property
    def headroom(self) -> float:
        """The factor by which readings may grow before their sizes are no longer measured ones."""
        return float("inf")

    def identity(self) -> list[object]:
        """What the rounds of one log have in common, beside the fields that all models have."""
        return []

    def overhead_s(self, plan: Plan) -> float:
        """What a round takes of its period beside its latency."""
        return 0.0

    def is_too_long_to_book(self, latency_s: float) -> bool:
        """Whether a round that was simulated as a booked one may really be announced."""
        return False

    def wait_s(self, latency_s: float) -> float:
        """How long after its slot a round of that length begins. A deadline counts this too."""
        return 0.0

    def usage(self, scenario: Scenario, plan: Plan, number: int) -> Usage | None:
        """What that round takes of the links and the batteries."""
        return None

    def slowest_reduce_s(self, at: int) -> float:
        """The real time that the slowest node would take for a whole round of that job."""
        return 0.0

    def with_booking(self, is_booked: bool) -> Self:
        """The model of rounds that begin from the timetable, or of those that are announced."""
        return self

    def with_one_broker(self) -> Self:
        return self

    def direct(self) -> Self | None:
        """The model in which nodes that hold publish their own summaries straight to the root."""
        return None

    def essentials(self, scenario: Scenario) -> tuple[Self, list[object]]:
        """The model in a normal form, and all else of the scenario that its rounds depend on."""
        return self, []


def at_worst(seconds: float, error: float) -> float:
    """The longest that a round may really take, if a model with that `error` gives `seconds`."""
    return seconds / (1 - error)


def at_best(seconds: float, error: float) -> float:
    return seconds / (1 + error)


@tabular
class Schedule(NamedTuple):
    """What a scheduler gives: the model on the planned tree, and the plan in that tree's order."""

    model: Model
    plan: Plan

    @property
    def roles(self) -> Plan:
        """The plan, by its name in the Python API."""
        return self.plan

    def on(self, tree: Network) -> "Schedule":
        """On a tree of some or all of the same nodes, which keep their roles."""
        if tree is self.model.network:
            return self
        rows = self.model.network.rows_of(tree)
        plan = Plan(tuple(job.of_nodes(rows) for job in self.plan.jobs))
        return Schedule(self.model.on(tree), plan)

    def without(self, absent: Collection[str]) -> "Schedule":
        return self.on(self.model.network.without(absent, self.model.max_children))

    def trace(self, number: int = 1, content: Content | None = None) -> Simulated:
        return self.model.trace(self.plan, number, content)

    def params(self) -> list[list[NodeParams]]:
        """The model's, by job and node, with the plan's triggers and flush times."""
        return list(map(_tuned, self.model.params, self.plan.jobs))

    def parts(self) -> Parts:
        """Each node's part in each job, which is what its agent is told."""
        jobs = zip(self.plan.jobs, self.params(), strict=True)
        by_job = [map(JobRole, job.roles, params) for job, params in jobs]
        return dict(zip(self.model.network.ids, map(list, zip(*by_job, strict=True)), strict=True))

    def _parts_(self) -> dict[str, object]:
        counts = Counter(rule.ROLE_NAMES[role] for role in self.plan.roles[1:])
        return {"nodes": len(self.model.network), "below_root": dict(counts)}


def _tuned(usual: list[NodeParams], job: JobPlan) -> list[NodeParams]:
    params = list(usual)
    for i, trigger in enumerate(job.triggers):
        if trigger is not None:
            params[i] = params[i]._replace(job=params[i].job._replace(min_input=trigger))
    for i, flush in enumerate(job.flushes):
        if flush is not None:
            params[i] = params[i]._replace(flush=min(round(flush * rule.TICKS), NO_FLUSH))
    return params
