"""Reads all that a scenario names."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from basestation.network.loader import load_network
from basestation.network.node_groups import node_groups
from basestation.network.tree import Network, NodeGroups
from basestation.planning.baselines import everywhere
from basestation.planning.hardware import measured_costs
from basestation.planning.model import Model
from basestation.planning.paper.model import PaperModel
from basestation.planning.physical.model import PhysicalModel
from basestation.readings.roles import Kind
from basestation.readings.samples import open_samples, read_samples
from basestation.readings.table import ReadingsTable, read_readings
from basestation.scenario import job_list, jobs, planned
from basestation.scenario.job_list import alone, each_job, naming
from basestation.scenario.keys import ReadingsKeys, Scenario
from basestation.scenario.network_file import planned_for
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.reducers.catalog import keeps_origin, options_of
from node_agent.runtime import usercode

_OF_A_FILE = (
    *("columns", "node", "value", "round", "window", "decimal", "encoding", "short_rows"),
    *("dates", "date", "time_format", "timezone", "time_order", "time_marks", "at"),
    *("sheet", "repeated_rows"),
)


class JobInputs(NamedTuple):
    """`node_groups` has each node's group, if groups go by node and no table says otherwise."""

    reducer: ReducerSpec
    table: ReadingsTable | None
    node_groups: dict[str, str] | None = None

    def groups(self) -> NodeGroups:
        """Each node's, where they are known beforehand: in a table, those of its largest round."""
        named = {node: {group} for node, group in (self.node_groups or {}).items()}
        if self.table and not named and self.reducer.options.get("grouped"):
            for node, rounds in self.table.by_node.items():
                named[node] = {group for group, _ in max(rounds.values(), key=len, default=())}
        numbers = {group: n for n, group in enumerate(sorted(set[str]().union(*named.values())))}
        return tuple(
            (node, tuple(sorted(map(numbers.__getitem__, own)))) for node, own in named.items()
        )


@dataclass(frozen=True)
class Inputs:
    """With tables, the model's `units` are those of a typical round."""

    model: Model
    jobs: tuple[JobInputs, ...]

    @property
    def reducer(self) -> ReducerSpec:
        """For those that take one job at a time, such as calibration."""
        (job,) = self.jobs
        return job.reducer

    @property
    def tables(self) -> list[ReadingsTable]:
        """One for each job, or none."""
        return [job.table for job in self.jobs if job.table]

    @cached_property
    def table(self) -> ReadingsTable | None:
        """As agents get it. With named jobs, a node's round is a list of each job's readings."""
        if not self.tables:
            return None
        return _joined(self.tables) if self.model.name else self.tables[0]

    def units(self, number: int) -> list[Sequence[int]]:
        """What the nodes start that round with, by job."""
        if not self.tables:
            return [job.units for job in self.model.jobs]
        return [table.counts(self.model.network.ids, number) for table in self.tables]


def load_inputs(scenario: Scenario, name: str = "") -> Inputs:
    """`name` is for the notices about a named job that is taken `alone`."""
    job_list.check_jobs(scenario)
    planned.check_against(scenario, planned_for(scenario.network))
    network = load_network(scenario)
    read, typical, most = [], [], []
    for job in each_job(scenario):
        units = network.units if job.get("units") is None else (job.get("units"),) * len(network)
        if scenario.schedule.restructure and scenario.readings.sensor:
            # Every node reads its sensor, whatever its units say, so none may be pruned.
            units = tuple(max(1, each) for each in units)
        with naming(job.name):
            own = _read_job(alone(scenario, job), job.name or name, network, sum(units))
        usual, largest = _units(network, own.table) if own.table else (units, units)
        read.append(own)
        typical.append(usual)
        most.append(largest)
    if any(
        job.table and read[0].table and job.table.labels != read[0].table.labels for job in read
    ):
        raise BadInput("[[jobs]] the jobs' columns give different rounds; run the jobs apart")
    if scenario.is_physical:
        known = (
            (job.name, own.groups()) for job, own in zip(each_job(scenario), read, strict=True)
        )
        network = replace(network, groups=tuple(each for each in known if each[1]))
    # The checks of a model must hold in every round, not only in a typical one.
    return Inputs(build_model(scenario, network, most).with_units(typical), tuple(read))


def _read_job(scenario: Scenario, name: str, network: Network, units: int) -> JobInputs:
    keys = scenario.readings
    _check_source(keys)
    spec = jobs.reducer_spec(scenario, name)
    of_nodes = node_groups(network, keys.group)
    if keys.file is None:
        groups = len(set(of_nodes.values())) if of_nodes else 1
        jobs.check_sizes(spec, min(scenario.job.packet, units), groups)
        return JobInputs(spec, None, of_nodes)
    reducer = scenario.job.reducer
    kind: Kind = "either" if reducer == "distinct" else "lists" if spec.digest else "numbers"
    segment = options_of(spec)["segment"] if reducer == "spectrum" else None
    kind = "text" if spec.options.get("text") else kind
    if samples := open_samples(keys.file, keys):
        table = read_samples(samples, keys, network, name, spec, of_nodes)
    else:
        table = read_readings(
            keys.file,
            keys,
            network,
            kind,
            segment,
            scenario.job.sample_rate,
            origin=keeps_origin(spec),
            node_groups=of_nodes,
        )
    spec = jobs.with_times(jobs.with_range(spec, _readings(table)), table.times)
    groups = len({reading[0] for reading in _readings(table)}) if keys.group else 1
    if of_nodes and not _go_by(table, of_nodes):
        of_nodes = None
    jobs.check_sizes(spec, min(scenario.job.packet, max(table.sizes.values(), default=1)), groups)
    return JobInputs(spec, table, of_nodes)


def _go_by(table: ReadingsTable, of_nodes: dict[str, str]) -> bool:
    """Whether every reading is in its node's group. The table's own column may say otherwise."""
    return all(
        group == of_nodes[node]
        for node, rounds in table.by_node.items()
        for held in rounds.values()
        for group, _ in held
    )


def model_kind(scenario: Scenario) -> type[Model]:
    return PhysicalModel if scenario.is_physical else PaperModel


def build_model(
    scenario: Scenario, network: Network, units: Sequence[Sequence[int]] | None = None
) -> Model:
    """`units` go by job and node. Without them, each job has the network's."""
    kind, named, workloads = model_kind(scenario), each_job(scenario), []
    by_job = [tuple(each) for each in units or [network.units] * len(named)]
    for job, own in zip(named, by_job, strict=True):
        its_scenario = alone(scenario, job)
        with naming(job.name):
            measured_costs(its_scenario.job)
            if sum(own) > rule.MAX_UNITS:
                raise BadInput(
                    f"[network] {sum(own):,} units in a round is over the limit of "
                    f"{rule.MAX_UNITS:,}; lower units or nodes"
                )
            workloads.append(kind.workload(its_scenario, replace(network, units=own), job))
    network = replace(network, units=tuple(map(sum, zip(*by_job, strict=True))))
    step_ms, most = scenario.run.step_ms or kind.usual_step_ms, scenario.schedule.max_children
    model = kind(network, tuple(workloads), scenario.network.jitter, scenario.seed, step_ms, most)
    model.check(everywhere(model, rule.RELAY))
    return model


def input_files(scenario: Scenario) -> list[Path]:
    """The data and code that a scenario names, which no output may replace."""
    code = (*job_list.reducers(scenario), scenario.schedule.scheduler, scenario.readings.sensor)
    named = [Path(each.rpartition(":")[0]) for each in code if each and usercode.is_reference(each)]
    return [path for path in (scenario.network.file, scenario.readings.file, *named) if path]


def screening(job: JobSpec, keys: ReadingsKeys) -> JobSpec:
    """Agents skip a live sensor's error codes. Those of a table never reach them."""
    if not keys.sensor:
        return job
    numbers = sorted(each for each in keys.missing_numbers if not math.isnan(each))
    # A sensor that gives 32-bit floats has its own rounding of a code such as -999.9.
    rounded = [each for each in array("f", numbers) if math.isfinite(each)]
    words = [code.lower() for code in keys.missing_values or ()]
    codes = list(dict.fromkeys([*words, *numbers, *rounded]))
    limits = (keys.valid_range[0], keys.valid_range[1]) if keys.valid_range else None
    return job._replace(missing_values=codes or None, valid_range=limits)


def _check_source(keys: ReadingsKeys) -> None:
    if keys.file and keys.sensor:
        raise BadInput("[readings] has both a file and a sensor; keep one of them")
    if (keys.missing_values or keys.valid_range) and not (keys.file or keys.sensor):
        raise BadInput("[readings] missing_values and valid_range need a file or a sensor; set one")
    if not keys.file and (given := [name for name in _OF_A_FILE if getattr(keys, name)]):
        fix = "remove it" if keys.sensor else "set [readings] file, or --readings"
        raise BadInput(f"[readings] {given[0]} describes a file, but none is named; {fix}")


def _readings(table: ReadingsTable) -> Iterator[Any]:
    return (x for rounds in table.by_node.values() for held in rounds.values() for x in held)


def _units(network: Network, table: ReadingsTable) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Each node's mean over the rounds, and its most. A node that ever speaks has at least 1."""
    typical, most = [], []
    for node in network.ids:
        sizes = [len(readings) for readings in table.by_node.get(node, {}).values()]
        typical.append(max(round(sum(sizes) / len(table.labels)), 1) if sizes else 0)
        most.append(max(sizes, default=0))
    return tuple(typical), tuple(most)


def _joined(tables: Sequence[ReadingsTable]) -> ReadingsTable:
    by_node: dict[str, dict[int, list[Any]]] = {}
    for at, table in enumerate(tables):
        for node, rounds in table.by_node.items():
            for number, readings in rounds.items():
                by_node.setdefault(node, {}).setdefault(number, [[] for _ in tables])[at] = readings
    # The table's hash must not depend on the way in which it was put together.
    in_order = {node: dict(sorted(by_node[node].items())) for node in sorted(by_node)}
    skipped = sum((Counter(table.skipped) for table in tables), Counter[int]())
    return replace(tables[0], by_node=in_order, skipped=dict(skipped))
