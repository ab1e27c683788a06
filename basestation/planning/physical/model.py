"""The physical model: measured seconds and bytes, on links that nodes may share."""

import logging
import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.groups import partials_by_node
from basestation.planning.hardware import DEFAULT_STEP_MS, Hardware, hardware_of
from basestation.planning.model import CLEAR, NOISE_S, Factors, Model, Reports, Schedule, Workload
from basestation.planning.objective import LATENCY, Objective
from basestation.planning.physical import period, prediction, speeds
from basestation.planning.physical.accuracy import CLEAN_ERROR, RADIO_ERROR
from basestation.planning.physical.brokers import assumed_brokers
from basestation.planning.physical.costs import node_costs
from basestation.planning.physical.likeness import likeness
from basestation.planning.physical.standards import LOW_POWER, WIFI
from basestation.planning.simulator import Content, Simulated, simulate_round
from basestation.planning.usage import Usage, usage_of
from basestation.scenario.keys import NamedJob, Scenario, ScheduleKeys
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.model.config import Job, NodeParams, Timing
from node_agent.model.names import node_key

if TYPE_CHECKING:
    from basestation.planning.scoring import Scorer

log = logging.getLogger("rootward")

# Partials whose last two measured sizes differ by this factor are trusted this far beyond them.
_STILL_GROWING, _FAR_BEYOND = 1.1, 4
_SLOWEST_WIFI_BITS_S, _FASTEST_LOW_POWER_BITS_S = 1e6, 250e3


class PhysicalModel(Model):
    """Each job has `hardware`. They differ in their reducers' costs, and agree on all else."""

    unit = "seconds"
    timing = "real"
    usual_step_ms = DEFAULT_STEP_MS

    @staticmethod
    def workload(scenario: Scenario, network: Network, job: NamedJob) -> Workload:
        """A partial is one unit whatever its size, and even one reading may be worth reducing."""
        sizes = Job(rule.MAX_UNITS, 1, 1, scenario.job.packet)
        return Workload(
            sizes, network.units, job.name, hardware=hardware_of(scenario, network, job.name)
        )

    @property
    def hardware(self) -> Hardware:
        return _costs(self.jobs[0])

    def _params_of(self, job: Workload) -> list[NodeParams]:
        """`compute` and `send` are what one reading takes."""
        net, jitter = self.network, round(self.jitter * rule.JITTER_ONE)

        def ticks(seconds: float) -> int:
            return min(round(seconds / self.scale * rule.TICKS), 2**62)

        nodes = zip(net.ids, job.units, node_costs(_costs(job), net, job.units), strict=True)
        return [
            NodeParams(
                job.sizes,
                ticks(costs.reading_s),
                max(1, ticks(costs.reading_bytes * costs.byte_s)),
                units,
                jitter,
                self.seed,
                node_key(node),
                costs=costs,
            )
            for node, units, costs in nodes
        ]

    def check(self, plan: Plan) -> None:
        """Its clock is a float, and every reduce leaves one partial, so any plan ends."""

    def trace(self, plan: Plan, number: int = 1, content: Content | None = None) -> Simulated:
        if content is None:
            return prediction.trace_round(self, plan, number)
        # The engine follows sizes only, so the agents' own state machine reduces the content.
        reduced = simulate_round(self.network, Schedule(self, plan).parts(), number, content)
        sized = prediction.trace_round(speeds.as_reported(self, reduced.reports), plan, number)
        tally = reduced.tally._replace(messages=sized.tally.messages, size=sized.tally.size)
        return sized._replace(results=reduced.results, tally=tally)

    def predict(self, plan: Plan, number: int) -> float:
        """Real rounds follow no draws, so a plan always has one prediction."""
        return prediction.expected(self, plan).typical_s / self.scale

    def predicted_range(self, plan: Plan) -> tuple[float, float]:
        _, least_s, most_s = prediction.expected(self, plan)
        return least_s / self.scale, most_s / self.scale

    @property
    def error(self) -> float:
        has_hidden_nodes = self.hardware.shared and bool(self.network.mesh)
        return RADIO_ERROR if self.loses_frames or has_hidden_nodes else CLEAN_ERROR

    def scorer(self, objective: Objective = LATENCY) -> "Scorer":
        from basestation.planning.physical.scorer import PhysicalScorer

        return PhysicalScorer(self, objective)

    def objective(self, keys: ScheduleKeys) -> Objective:
        deadline_s = keys.deadline_s and self.surely_within(keys.deadline_s)
        if keys.objective == "latency":
            # Where rounds vary widely, the plan that is quickest on average may be late more often.
            return Objective(deadline_s=deadline_s) if self.loses_frames else LATENCY
        hardware = self.hardware
        if keys.objective != "traffic" and hardware.power is None:
            raise BadInput(
                f"[energy] the objective `{keys.objective}` needs your device's idle_watts, "
                "compute_watts, send_watts and receive_watts"
            )
        if keys.objective == "lifetime" and not self.network.batteries(hardware.battery_wh):
            raise BadInput(
                "[energy] the objective `lifetime` needs a battery below the root; set battery_wh, "
                "or give the node table a column of that name"
            )
        return Objective(
            keys.objective, deadline_s, hardware.power, hardware.battery_wh, hardware.period_s
        )

    def likenesses(self) -> list[Model]:
        """Without a charge for messages, links are independent. With it, they are one channel."""
        jobs = map(self.alone, range(len(self.jobs)))
        return [likeness(job, charge) for job in jobs for charge in (0.0, 1.0)]

    def observe(
        self, plan: Plan, number: int, reports: Reports, timing: Timing, noise_s: float = 0.0
    ) -> Factors:
        return speeds.observed_factors(self, plan, number, reports, max(noise_s, NOISE_S))

    def lasting(self, seen: Factors) -> Factors:
        """Calibrated speeds stand unless they are clearly off."""
        return {speed: factor for speed, factor in seen.items() if not 1 / CLEAR <= factor <= CLEAR}

    def identity(self) -> list[object]:
        return [self.hardware.identity(self.network)]

    def check_scenario(self, scenario: Scenario, measuring: bool, needed_by: str | None) -> None:
        if not measuring:
            log.info(assumed_brokers(scenario, self.network))
        self._check_medium()
        for job in self.jobs:
            if sum(job.units) > _supported_readings(self.network, job):
                table = f"job {job.name!r}:" if job.name else "[job]"
                log.warning(
                    f"{table} partials were still growing at {_costs(job).partial_readings[-1]:,} "
                    f"readings, where measuring ended; their sizes in a round of "
                    f"{sum(job.units):,} are extrapolated"
                )

    def _check_medium(self) -> None:
        hardware, network = self.hardware, self.network
        rates = [hardware.bits_s(network, i) for i in range(1, len(network))]
        if hardware.medium == WIFI and min(rates, default=math.inf) < _SLOWEST_WIFI_BITS_S:
            log.warning(
                "[network] no Wi-Fi is slower than 1Mbit/s; for Zigbee, Thread or 6LoWPAN radios, "
                f'set medium = "{LOW_POWER}"'
            )
        if hardware.medium == LOW_POWER and max(rates, default=0) > _FASTEST_LOW_POWER_BITS_S:
            log.warning(
                "[network] Zigbee, Thread and 6LoWPAN radios send at most 250kbit/s, so this "
                f'prediction is too quick for them; lower the rate, or set medium = "{WIFI}"'
            )
        if hardware.shared and network.lossy:
            log.warning(
                "[network] lossy slows links for their siblings' traffic, which a shared medium "
                "counts already; remove it"
            )

    def describes_agents(self, scenario: Scenario) -> bool:
        return True

    @property
    def scale(self) -> float:
        return (self.step_ms or DEFAULT_STEP_MS) / 1000

    @property
    def shares_links(self) -> bool:
        hardware, network = self.hardware, self.network
        deep = (i for i, parent in enumerate(network.parent) if parent > 0)
        return hardware.shared or not all(hardware.is_direct(network, i) for i in deep)

    @property
    def loses_frames(self) -> bool:
        """Frames also collide on perfect links, and 802.15.4 drops them on a busy channel."""
        if self.hardware.shared:
            return bool(self.network.delivery) or self.hardware.medium == LOW_POWER
        return not self.network.is_lossless

    @property
    def headroom(self) -> float:
        return min(
            _supported_readings(self.network, job) / (sum(job.units) or 1) for job in self.jobs
        )

    def overhead_s(self, plan: Plan) -> float:
        return period.overhead_s(self, plan)

    @cached_property
    def _answering_s(self) -> float:
        return period.answering_s(self)

    def is_too_long_to_book(self, latency_s: float) -> bool:
        period_s = self.hardware.booking_period_s
        return period_s > 0 and period.booking_s(self, self._answering_s, latency_s) >= period_s

    def wait_s(self, latency_s: float) -> float:
        if self.hardware.bare or not self.is_too_long_to_book(latency_s):
            return 0.0
        return period.announcing_s(self, self._answering_s, latency_s)

    def usage(self, scenario: Scenario, plan: Plan, number: int) -> Usage | None:
        return usage_of(scenario, self.network, self.scorer().predict(plan, [number])[1])

    def slowest_reduce_s(self, at: int) -> float:
        job, network = self.jobs[at], self.network
        costs = _costs(job)
        merging_s = costs.reduce_s + 2 * max(costs.merge_s) * _groups(network, job)
        whole = sum(job.units) * costs.reading_s + len(network) * merging_s
        return whole * max(costs.slowness(network, i) for i in range(len(network)))

    def with_booking(self, is_booked: bool) -> Self:
        return self._with_hardware(booking_period_s=math.inf if is_booked else 0.0)

    def with_one_broker(self) -> Self:
        return self._with_hardware(hop_brokers=False)

    def direct(self) -> Self:
        return self._with_hardware(bare=True)

    def essentials(self, scenario: Scenario) -> tuple[Self, list[object]]:
        """c_n and t_n count only relative to their keys. On Wi-Fi, nodes disturb all that hear."""
        hardware, net = self.hardware, self.network
        keys = (hardware.c_r, *[hardware.c_n] * (len(net) - 1))
        c_n = tuple(round(c / key, 9) if key else 1.0 for c, key in zip(net.c_n, keys, strict=True))
        t_n = tuple(round(t / hardware.t_n, 9) for t in net.t_n)
        model = replace(self, network=replace(net, c_n=c_n, t_n=t_n))
        others: list[object] = [scenario.energy, scenario.run.period] if hardware.power else []
        if hardware.shared:
            links = enumerate(net.link_costs)
            others.append({frozenset((node, to)) for node, costs in links for to in costs})
        others.append(net.link_pdr)
        return model._with_hardware(c_n=1.0, c_r=1.0, t_n=1.0), others

    def _with_hardware(self, **changes: Any) -> Self:
        jobs = (job._replace(hardware=replace(_costs(job), **changes)) for job in self.jobs)
        return replace(self, jobs=tuple(jobs))


def _costs(job: Workload) -> Hardware:
    assert job.hardware is not None
    return job.hardware


def _groups(network: Network, job: Workload) -> float:
    return partials_by_node(_costs(job), network, job.units)[0].groups


def _supported_readings(network: Network, job: Workload) -> float:
    """The largest round that the measured sizes stand for. Any, if partials had stopped growing."""
    measured, sizes = _costs(job).partial_readings[-1], _costs(job).partial_bytes
    growing = len(sizes) == 1 or sizes[-1] > _STILL_GROWING * sizes[-2]
    return _FAR_BEYOND * measured * _groups(network, job) if growing else math.inf
