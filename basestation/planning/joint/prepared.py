"""A scenario of several jobs, with its files read and its roles chosen."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from basestation.network.node_table import write_node_table
from basestation.network.tree import Network
from basestation.planning.joint.inputs import check_jobs_calibrated, load_jobs, network_of
from basestation.planning.joint.scheduling import schedule_jobs
from basestation.planning.joint.simulator import (
    JobRoles,
    job_roles,
    on_tree,
    sharing,
    simulate_jobs,
)
from basestation.planning.model import Model, Roles, build_model
from basestation.planning.physical.hardware import DEFAULT_STEP_MS
from basestation.planning.physical.prediction import trace_round
from basestation.planning.prepared import PreparedRun, check_size, digest_of, with_units
from basestation.planning.simulator import Simulated
from basestation.planning.sizing.usage import Usage, usage_of
from basestation.readings.table import ReadingsTable
from basestation.scenario.job_list import alone
from basestation.scenario.keys import NamedJob, Scenario
from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec, RunConfig
from node_agent.readings.sensor import sensor_digest

# A parent may begin a reduce just before it hears that the job has failed. This leaves room for
# a few of those, one after the other.
HANGS_A_ROUND = 4


@dataclass(frozen=True)
class JointRun(PreparedRun):
    """`jobs` are the runs that each job would be alone, with the roles that it has here.

    `model` stands for the network that they share, and its `roles` and `reducer` are the first
    job's. In `table`, a node's round is a list with each job's readings.
    """

    jobs: tuple[PreparedRun, ...] = ()

    @cached_property
    def config(self) -> RunConfig:
        each = zip(self.scenario.jobs, self.jobs, strict=True)
        specs = [
            run.config.jobs[0]._replace(
                name=job.name, channel=job.channel, limit_s=self._limit_s(job, run)
            )
            for job, run in each
        ]
        return super().config._replace(jobs=specs)

    def _limit_s(self, job: NamedJob, alone: PreparedRun) -> float | None:
        """Built-in reducers always return, so they have no limit unless one is given."""
        given: float | None = job.get("reduce_timeout")
        if given or not alone.own_reducer:
            return given
        keys, network = self.scenario.run, alone.model.network
        limit = 6 * keys.patience
        if costs := alone.model.hardware:
            merging_s = costs.reduce_s + 2 * max(costs.merge_s)
            whole = sum(network.units) * costs.reading_s + len(network) * merging_s
            slowest = max(costs.slowness(network, i) for i in range(len(network)))
            limit = max(limit, 10 * whole * slowest)
        if keys.timeout:
            own = sum(bool(each.own_reducer) for each in self.jobs)
            limit = min(limit, keys.timeout / (HANGS_A_ROUND * own))
        return limit

    def with_roles(self, plans: Sequence[Roles]) -> "JointRun":
        jobs = (replace(job, roles=roles) for job, roles in zip(self.jobs, plans, strict=True))
        return replace(self, roles=plans[0], jobs=tuple(jobs))

    @cached_property
    def fingerprint(self) -> str:
        each = zip(self.scenario.jobs, self.jobs, strict=True)
        # The joined table stands for the jobs' own, whose order of nodes packing does not keep.
        jobs = [(job.name, job.channel, replace(run, table=None).fingerprint) for job, run in each]
        return digest_of([jobs, self.config.dataset if self.table else ""])

    @cached_property
    def job_roles(self) -> JobRoles:
        return job_roles([job.model for job in self.jobs], [job.roles for job in self.jobs])

    @property
    def own_reducer(self) -> str | None:
        return next(filter(None, (job.own_reducer for job in self.jobs)), None)

    def counts(self, number: int) -> dict[str, int] | None:
        """Of all jobs together."""
        each = [counts for job in self.jobs if (counts := job.counts(number))]
        return {node: sum(counts[node] for counts in each) for node in each[0]} if each else None

    def counts_by_job(self, number: int) -> list[dict[str, int]] | None:
        return [counts for job in self.jobs if (counts := job.counts(number))] or None

    def roles_in(self, number: int) -> JobRoles:
        """With the units that the nodes hold in that round."""
        if self.table is None:
            return self.job_roles
        models = [with_units(job.model, job.counts(number)) for job in self.jobs]
        return job_roles(models, [job.roles for job in self.jobs])

    def on_hardware(self, number: int, absent: Collection[str] = ()) -> tuple[Model, Roles]:
        """That round for the physical model."""
        whole = self.model.network
        tree = whole.without(absent)
        models = [with_units(job.model, job.counts(number)) for job in self.jobs]
        roles = (job.roles[whole.index[node]] for job in self.jobs for node in tree.ids)
        return sharing(tree, models), tuple(roles)

    def simulated(self, number: int = 1, absent: Collection[str] = ()) -> Simulated:
        if self.model.hardware:
            ticks, tally, reports = trace_round(*self.on_hardware(number, absent), number)
            return Simulated(ticks, None, tally, reports)
        whole = self.model.network
        tree = whole.without(absent)
        return simulate_jobs(tree, on_tree(self.roles_in(number), whole, tree), number)

    def usage(self, number: int) -> Usage | None:
        """Of that round. None in the paper's model."""
        if self.model.hardware is None:
            return None
        from basestation.planning.joint.physical import predict_jobs

        return usage_of(
            self.scenario, self.model, predict_jobs(*self.on_hardware(number), [number])
        )

    @property
    def fullest_roles(self) -> Roles:
        """A node holds if it does for any job, and relays only if it does for all."""
        return tuple(map(max, zip(*(job.roles for job in self.jobs), strict=True)))

    @property
    def roles_by_job(self) -> dict[str, dict[str, int]]:
        ids, each = self.model.network.ids, zip(self.scenario.jobs, self.jobs, strict=True)
        return {job.name: dict(zip(ids, run.roles, strict=True)) for job, run in each}

    def write_plan(self, path: Path) -> None:
        network, each = self.model.network, zip(self.scenario.jobs, self.jobs, strict=True)
        roles = ((job.name, tuple(zip(network.ids, run.roles, strict=True))) for job, run in each)
        write_node_table(path, replace(network, job_roles=tuple(roles)), None)

    def packed_plan(self) -> tuple[Any, Any]:
        roles = [(job.roles, job.model.network.units) for job in self.jobs]
        return roles, [job.reducer for job in self.jobs]


def prepare_jobs(scenario: Scenario, max_nodes: float, apart: bool) -> JointRun:
    inputs = load_jobs(scenario)
    check_jobs_calibrated(scenario, inputs, measuring=apart)
    check_size(scenario, inputs.jobs[0], max_nodes)
    sensor = scenario.readings.sensor
    digest = sensor_digest(sensor) if sensor else ""
    models = [each.model for each in inputs.jobs]
    keys, plans = schedule_jobs(scenario, inputs.network, models, apart)
    scenario = replace(scenario, schedule=keys)
    if models[0].hardware and scenario.run.step_ms is None:
        scenario = replace(scenario, run=replace(scenario.run, step_ms=DEFAULT_STEP_MS))
    jobs = [
        PreparedRun(alone(scenario, job), own.model, roles, own.reducer, own.table, digest)
        for job, own, roles in zip(scenario.jobs, inputs.jobs, plans, strict=True)
    ]
    return together(scenario, inputs.network, jobs)


def together(scenario: Scenario, network: Network, jobs: Sequence[PreparedRun]) -> JointRun:
    first, tables = jobs[0], [job.table for job in jobs if job.table]
    model, table = replace(first.model, network=network), _joined(tables) if tables else None
    return JointRun(
        scenario, model, first.roles, first.reducer, table, first.sensor_digest, jobs=tuple(jobs)
    )


def unpack_jobs(
    scenario: Scenario,
    network: Network,
    plan: tuple[list[tuple[Roles, list[int]]], list[Any]],
    table: ReadingsTable | None,
    digest: str,
) -> JointRun:
    """`plan` is what `packed_plan` gave."""
    jobs = []
    for at, (job, (roles, units), spec) in enumerate(zip(scenario.jobs, *plan, strict=True)):
        one, own = alone(scenario, job), table and _part(table, at)
        model = build_model(one, replace(network_of(scenario, job, network), units=tuple(units)))
        jobs.append(PreparedRun(one, model, tuple(roles), ReducerSpec(*spec), own, digest))
    return together(scenario, network, jobs)


def _joined(tables: Sequence[ReadingsTable]) -> ReadingsTable:
    if any(table.labels != tables[0].labels for table in tables):
        raise BadInput("[[jobs]] the jobs' columns give different rounds; run the jobs apart")
    by_node: dict[str, dict[int, list[Any]]] = {}
    for at, table in enumerate(tables):
        for node, rounds in table.by_node.items():
            for number, readings in rounds.items():
                by_node.setdefault(node, {}).setdefault(number, [[] for _ in tables])[at] = readings
    skipped = sum((Counter(table.skipped) for table in tables), Counter[int]())
    return replace(tables[0], by_node=_in_order(by_node), skipped=dict(skipped))


def _part(table: ReadingsTable, at: int) -> ReadingsTable:
    by_node = {
        node: {number: held[at] for number, held in rounds.items() if held[at]}
        for node, rounds in table.by_node.items()
    }
    return replace(table, by_node={node: rounds for node, rounds in by_node.items() if rounds})


def _in_order(by_node: dict[str, dict[int, list[Any]]]) -> dict[str, dict[int, list[Any]]]:
    """The table's hash must not depend on the way in which it was put together."""
    return {node: dict(sorted(by_node[node].items())) for node in sorted(by_node)}
