"""A scenario with its files read and its plan made: all that running rounds takes."""

import hashlib
import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgpack

from basestation.common.child import Child
from basestation.common.text import counted
from basestation.network.node_table import write_node_table
from basestation.network.plan import Plan
from basestation.planning.costs.calibrated import check_calibrated
from basestation.planning.inputs import Inputs, load_inputs, screening
from basestation.planning.model import Schedule
from basestation.planning.schedulers.custom import distributed_spec
from basestation.planning.schedulers.registry import COMPILED, schedule, scheduler_name
from basestation.scenario import planned
from basestation.scenario.job_list import alone, each_job
from basestation.scenario.keys import NamedJob, Scenario
from basestation.scenario.loading import as_service, on_real_hosts
from basestation.scenario.network_file import planned_for
from node_agent.errors import BadInput
from node_agent.model.config import JobSpec, RunConfig, SchedulerSpec, SourceKind
from node_agent.mqtt.broker import Broker, parse_broker
from node_agent.readings.source import pack_shard
from node_agent.scheduler.catalog import DISTRIBUTED
from node_agent.sensors.sensor import sensor_digest

log = logging.getLogger("rootward")

_DEFAULT_ROUNDS = 3
# A parent may begin a reduce just before it hears that the job has failed. This leaves room for
# a few of those, one after the other.
HANGS_A_ROUND = 4


@dataclass(frozen=True)
class PreparedRun(Inputs):
    """`model` is on the planned tree, and the scenario's `scheduler` is resolved to a name.

    `sensor_digest` is of the scenario's sensor. A `stored_plan` is the one that a log began with,
    where the scheduler would now make another. `lacking_source` is where the readings of the node
    table's plan came from, if synthetic ones stand in for them.
    """

    scenario: Scenario
    plan: Plan
    sensor_digest: str = ""
    stored_plan: bool = False
    own_scheduler: SchedulerSpec | None = None
    lacking_source: str | None = None

    @property
    def schedule(self) -> Schedule:
        """For a typical round."""
        return Schedule(self.model, self.plan)

    def in_round(self, number: int, planned: Schedule | None = None) -> Schedule:
        """The run's schedule, or another of its whole tree, with the units of that round."""
        model, plan = planned or self.schedule
        return Schedule(model.with_units(self.units(number)), plan)

    @property
    def negotiated_by(self) -> str:
        """The scheduler that the agents run among themselves, or "" if they are given the plan."""
        name = self.scenario.schedule.scheduler or ""
        if self.stored_plan or not (self.own_scheduler or name in DISTRIBUTED):
            return ""
        return "own" if self.own_scheduler else name

    @property
    def scheduler_file(self) -> str | None:
        """A user's scheduler as `file.py:Name`, if each agent needs a copy."""
        return self.scenario.schedule.scheduler if self.negotiated_by == "own" else None

    @cached_property
    def config(self) -> RunConfig:
        run, sensor, table = self.scenario.run, self.scenario.readings.sensor, self.table
        source: SourceKind = "table" if table else "sensor" if sensor else "synthetic"
        return RunConfig(
            run.timing,
            [self._spec(at, job) for at, job in enumerate(each_job(self.scenario))],
            source,
            digest_of([table.labels, table.by_node]) if table else self.sensor_digest,
            run.patience,
            round(run.max_message_kb * 1000),
            self.negotiated_by,
            self.own_scheduler if self.scheduler_file else None,
        )

    def _spec(self, at: int, job: NamedJob) -> JobSpec:
        own = alone(self.scenario, job)
        limit_s = own.job.reduce_timeout or self._usual_limit_s(at)
        spec = JobSpec(job.name, self.jobs[at].reducer, job.channel, limit_s=limit_s)
        if not self.table:
            spec = spec._replace(node_groups=self.jobs[at].node_groups)
        return screening(spec, own.readings)

    def _usual_limit_s(self, at: int) -> float | None:
        """A limit spares the other jobs, where there are any. Built-in reducers always return."""
        run, own = self.scenario.run, [job for job in self.jobs if job.reducer.digest]
        if self.jobs[at] not in own or not self.scenario.jobs:
            return None
        limit = max(6 * run.patience, 10 * self.model.slowest_reduce_s(at))
        if run.timeout:
            # The other jobs must still be able to end in time.
            limit = min(limit, run.timeout / (HANGS_A_ROUND * len(own)))
        return limit

    @cached_property
    def fingerprint(self) -> str:
        """Equal for runs whose rounds belong in one log.

        Stored logs are known by this hash, so what goes into it cannot change.
        """
        source, dataset = self.config.source, self.config.dataset if self.table else ""
        if not self.model.name:
            return self._job_digest(0, source, dataset)
        source = "synthetic" if self.table else source
        specs = enumerate(self.config.jobs)
        jobs = [(job.name, job.channel, self._job_digest(at, source, "")) for at, job in specs]
        return digest_of([jobs, dataset])

    def _job_digest(self, at: int, source: str, dataset: str) -> str:
        model, plan = self.model.alone(at), self.plan.jobs[at]
        net, given = model.network, model.network.given_for(model.name)
        tuning = plan.triggers or None, plan.flushes or None
        identity = [
            [
                net.ids,
                net.parent,
                net.c_n,
                net.t_n,
                net.units,
                given and given.roles,
                net.unreachable,
            ],
            *(model.job, model.c_d, model.jitter, model.seed, plan.roles),
            (self.config.timing, self.jobs[at].reducer, source, dataset, 0),
            *model.identity(),
        ]
        return digest_of([*identity, tuning] if any(tuning) else identity)

    def rounds(self, service: bool = False) -> float:
        asked = self.scenario.run.rounds
        if self.table:
            return min(asked or math.inf, len(self.table.labels))
        return asked or (math.inf if service else _DEFAULT_ROUNDS)

    def label(self, number: int) -> int | float | str:
        return self.table.labels[number - 1] if self.table else number

    def counts_by_job(self, number: int) -> list[dict[str, int]] | None:
        """Each job's readings in a round by node, also outside the tree. None with a sensor."""
        if self.scenario.readings.sensor:
            return None
        nodes = (*self.model.network.ids, *self.model.network.outside)
        by_job = [table.counts(nodes, number) for table in self.tables]
        # Synthetic readings are made only in the tree, so none is lost outside it.
        cut_off = [0] * len(self.model.network.outside)
        by_job = by_job or [[*job.units, *cut_off] for job in self.model.jobs]
        return [dict(zip(nodes, counts, strict=True)) for counts in by_job]

    def shard(self, node: str) -> bytes:
        """The file of readings that this node's agent needs."""
        assert self.table is not None
        return pack_shard(node, self.config.dataset, self.table.by_node.get(node, {}))

    def write_plan(self, path: Path) -> None:
        keys = planned.of_scenario(self.scenario)
        keys |= {planned.SOURCE: self.lacking_source} if self.lacking_source else {}
        write_plan(path, self.scenario, self.schedule, keys)


def write_plan(path: Path, scenario: Scenario, made: Schedule, keys: planned.Planned) -> None:
    """The table has the units of the jobs that do not set their own: in a column, if they agree."""
    (model, plan), named = made, each_job(scenario)
    units = {
        planned.UNITS_OF + job.name: workload.units
        for job, workload in zip(named, model.jobs, strict=True)
        if job.get("units") is None or planned.UNITS_OF + job.name in scenario.inherited
    }
    column, without = next(iter(units.values()), model.jobs[0].units), []
    if len(set(units.values())) > 1 and not scenario.readings.file:
        # Only a sensor makes them differ, and it gives a job one figure for all nodes.
        keys, without = keys | {name: max(each) for name, each in units.items()}, ["units"]
    given = tuple((job.name, own) for job, own in zip(named, plan.jobs, strict=True))
    write_node_table(path, replace(model.network, units=column, given=given), without, keys)


def prepare(
    scenario: Scenario,
    max_nodes: float = math.inf,
    *,
    service: bool = False,
    apart: bool = False,
    hop_brokers: bool = True,
) -> PreparedRun:
    """A `service` should then pass its existing logs to `resuming`.

    A service plans in a child process, and `apart` asks the same for another long run.
    `hop_brokers` is whether a service's hosts may run a broker at each parent.
    """
    scenario = on_real_hosts(as_service(scenario), hop_brokers) if service else scenario
    inputs = load_inputs(scenario)
    lacking = planned.lacking_source(scenario, planned_for(scenario.network))
    if lacking and service:
        raise BadInput(
            f"{scenario.network.file} was planned for {planned.SOURCES[lacking]}, and a service "
            "would publish synthetic results in its place; give --readings or --sensor, or delete "
            f"`{planned.SOURCE}={lacking}` from its {planned.COLUMN} cell"
        )
    check_calibrated(scenario, inputs, measuring=service or apart)
    _check_size(scenario, inputs, max_nodes)
    sensor = scenario.readings.sensor
    digest = sensor_digest(sensor) if sensor else ""
    keys = replace(scenario.schedule, scheduler=scheduler_name(scenario.schedule, inputs.model))
    own = distributed_spec(keys, on_agents=service or apart)
    if (service or apart) and keys.scheduler in COMPILED:
        with planner_process() as child:
            model, plan = child.call(schedule, inputs.model, keys)
    else:
        model, plan = schedule(inputs.model, keys)
    scenario = replace(scenario, schedule=keys, run=replace(scenario.run, step_ms=model.step_ms))
    return PreparedRun(
        model, inputs.jobs, scenario, plan, digest, own_scheduler=own, lacking_source=lacking
    )


def planner_process() -> Child:
    """A long run plans there, so as not to carry the compiler's memory around."""
    return Child(lambda it: f"the planner ended with status {it.returncode}; is memory short?")


def _check_size(scenario: Scenario, inputs: Inputs, max_nodes: float) -> None:
    if (nodes := len(inputs.model.network)) > max_nodes:
        raise BadInput(
            f"[network] {nodes:,} agents is over the limit of {max_nodes:,}; use `simulate`"
        )
    if inputs.table and (asked := scenario.run.rounds or 0) > (held := len(inputs.table.labels)):
        log.warning(
            f"[run] rounds is {asked:,}, but {scenario.readings.file} has only "
            f"{counted(held, 'round')}; the run ends there"
        )


def broker_of(scenario: Scenario) -> Broker | None:
    run = scenario.run
    access = run.username, run.password_file, run.ca_file, run.cert_file, run.key_file
    if run.broker is not None and run.names_broker:
        return parse_broker(run.broker, *access)
    if any(access):
        raise BadInput("[run] has credentials for a broker, but no broker; give its URL too")
    return None


def digest_of(data: Any) -> str:
    return hashlib.sha256(msgpack.packb(data)).hexdigest()[:16]
