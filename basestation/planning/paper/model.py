"""The paper's model: each unit takes a node a fixed time to reduce, and a fixed time to send."""

import logging
import statistics
from typing import TYPE_CHECKING

from basestation.network.plan import JobPlan, Plan
from basestation.network.tree import Network
from basestation.planning.model import Factors, Model, Reports, Schedule, Workload
from basestation.planning.objective import LATENCY, Objective
from basestation.planning.paper.speeds import observed_factors
from basestation.planning.simulator import Content, Simulated, simulate_round
from basestation.scenario.job_list import naming
from basestation.scenario.keys import (
    HARDWARE_KEYS,
    NamedJob,
    NetworkKeys,
    Scenario,
    ScheduleKeys,
)
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.model.config import Job, NodeParams, Timing
from node_agent.model.names import node_key

if TYPE_CHECKING:
    from basestation.planning.scoring import Scorer

log = logging.getLogger("rootward")

# A message's headers are about as long as ten readings, and the agents and the broker spend about
# 0.1 ms on it. With no step to convert that by, it is taken for the sending of a hundred readings.
_HEADER_UNITS, _HANDLING_MS, _HANDLING_UNITS = 10, 0.1, 100
_CALIBRATE = "run `rootward calibrate`, and use the scenario that it writes"


class PaperModel(Model):
    unit = "timesteps"
    timing = "paced"

    @staticmethod
    def workload(scenario: Scenario, network: Network, job: NamedJob) -> Workload:
        """With timings other than `real`, the step is such that a message's cost disappears."""
        keys, run, message_steps = scenario.job, scenario.run, 0.0
        t_d = job.get("t_d") or 1.0
        if run.timing == "real" and len(network) > 1:
            t_n = statistics.median(network.t_n[1:]) * t_d
            handling = _HANDLING_MS / run.step_ms if run.step_ms else _HANDLING_UNITS * t_n
            message_steps = _HEADER_UNITS * t_n + handling
        sizes = Job(keys.input, keys.output, keys.min_input, keys.packet)
        return Workload(sizes, network.units, job.name, keys.c_d, t_d, message_steps)

    def _params_of(self, job: Workload) -> list[NodeParams]:
        net, jitter = self.network, round(self.jitter * rule.JITTER_ONE)
        message = min(round(job.message_steps * rule.TICKS), 2**62)
        return [
            NodeParams(
                job.sizes,
                round(c_n * job.c_d * rule.TICKS),
                max(1, round(t_n * job.t_d * rule.TICKS)),
                units,
                jitter,
                self.seed,
                node_key(node),
                message,
            )
            for node, c_n, t_n, units in zip(net.ids, net.c_n, net.t_n, job.units, strict=True)
        ]

    def check(self, plan: Plan) -> None:
        """Model time must fit 63 bits."""
        steps = 0.0
        for job, own in zip(self.jobs, plan.jobs, strict=True):
            with naming(job.name):
                steps += _longest_steps(self.network, job, own)
        if steps * (1 + self.jitter) * rule.TICKS >= 2**63:
            raise BadInput(
                f"[network] a round could take {steps:.2g} timesteps, over the limit of "
                f"{2**63 / rule.TICKS:.2g}; scale c_n and t_n down, and step_ms up"
            )

    def trace(self, plan: Plan, number: int = 1, content: Content | None = None) -> Simulated:
        return simulate_round(self.network, Schedule(self, plan).parts(), number, content)

    def predict(self, plan: Plan, number: int) -> float:
        return self.trace(plan, number).steps

    def scorer(self, objective: Objective = LATENCY) -> "Scorer":
        from basestation.planning.paper.scorer import PaperScorer

        return PaperScorer(self)

    def objective(self, keys: ScheduleKeys) -> Objective:
        if keys.objective != "latency":
            raise BadInput(
                f"[schedule] the objective `{keys.objective}` needs the physical model; "
                f"{_CALIBRATE}, with real timing"
            )
        return LATENCY

    def likenesses(self) -> list[Model]:
        return [self.alone(at) for at in range(len(self.jobs))]

    def observe(
        self, plan: Plan, number: int, reports: Reports, timing: Timing, noise_s: float = 0.0
    ) -> Factors:
        noise = noise_s * 1000 / self.step_ms * rule.TICKS if self.step_ms else 0.0
        return observed_factors(self, number, reports, timing == "real", noise)

    def lasting(self, seen: Factors) -> Factors:
        """The scenario's speeds were not measured, so a node that showed none is like the rest."""
        factors: Factors = {}
        for kind in rule.COMPUTE, rule.SEND:
            usual = statistics.median([seen[speed] for speed in seen if speed[1] == kind] or [1.0])
            factors |= {(node, kind): usual for node in range(len(self.network))}
        return factors | seen

    def check_scenario(self, scenario: Scenario, measuring: bool, needed_by: str | None) -> None:
        given = self._physical_keys(scenario)
        if needed_by and given and not scenario.is_measured:
            raise BadInput(f"{needed_by} needs the reducer's measured costs; {_CALIBRATE}")
        if needed_by:
            raise BadInput(
                f"{needed_by} needs a scenario in seconds and bytes, with real timing; "
                "`rootward calibrate --link-rate RATE` writes one"
            )
        if not given:
            return
        if scenario.is_measured:
            log.warning(
                f"[run] {scenario.run.timing} timing follows the paper's model, which is simpler "
                f"than `plan`'s: it leaves out headers, and any change since `calibrate` to "
                f"{given[0]}. For the calibrated model on real links, use `emulate --links shaped`"
            )
            return
        problem = f"[network] a prediction from {given[0]} needs the reducer's costs"
        # The columns may be another program's, in a table that was always planned in timesteps.
        # A deadline shows that the question is about real time.
        if not measuring and (given[0] in HARDWARE_KEYS or scenario.schedule.deadline):
            raise BadInput(f"{problem}; {_CALIBRATE}")
        log.warning(
            f"{problem}, so this one does not follow it; `rootward calibrate` measures them"
        )

    def describes_agents(self, scenario: Scenario) -> bool:
        """Timesteps say nothing of real links."""
        real_links = scenario.run.real_links or self._physical_keys(scenario)
        return not (real_links and scenario.run.timing == "real")

    def _physical_keys(self, scenario: Scenario) -> list[str]:
        keys, network = scenario.network, self.network
        given = [key for key in HARDWARE_KEYS if getattr(keys, key) != getattr(NetworkKeys, key)]
        return given + [f"the {key} column" for key in ("rate", "delay") if getattr(network, key)]


def _longest_steps(network: Network, job: Workload, plan: JobPlan) -> float:
    """At worst, all reduces run one after another on the slowest node, all that is ever sent
    crosses the slowest link, and each hop of a path adds a packet and what a node may hold back.
    That is doubled, for a margin."""
    sizes, units = job.sizes, sum(job.units)
    left = rule.reduced_units(sizes.min_input, sizes.input, sizes.output)
    if left >= sizes.min_input:
        raise BadInput(
            f"[job] a reduce turns min_input = {sizes.min_input} units into {left}, so it would "
            "never end; raise min_input or input, or lower output"
        )
    triggers = [sizes.min_input, *filter(None, plan.triggers)]
    least = min(triggers)
    left = rule.reduced_units(least, sizes.input, sizes.output)
    if left >= least:
        raise BadInput(
            f"node {network.ids[plan.triggers.index(least)]!r}: a reduce turns its trigger of "
            f"{least} units into {left}, so it would never end; raise the trigger"
        )
    path = [0.0] * len(network)
    for node in range(1, len(network)):
        path[node] = path[network.parent[node]] + network.t_n[node]
    handled = units * (1 + least / (least - left))
    slowest = max(network.c_n) * job.c_d + max(network.t_n) * job.t_d
    held_back = min(units, sizes.packet + max(triggers))
    return 2 * (handled * slowest + held_back * max(path) * job.t_d)
