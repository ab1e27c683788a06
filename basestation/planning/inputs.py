"""Reads all that a scenario names."""

import logging
import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from basestation.network.loader import load_network
from basestation.network.tree import Network
from basestation.planning.model import Model, build_model
from basestation.readings.table import Kind, ReadingsTable, read_readings
from basestation.scenario import job_list, jobs, planned
from basestation.scenario.keys import ReadingsKeys, Scenario
from basestation.scenario.network_file import planned_for
from basestation.scenario.scheduler_spec import is_own
from node_agent.errors import BadInput
from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.reducers.catalog import options_of
from node_agent.runtime import usercode

_OF_A_FILE = (
    *("columns", "node", "value", "round", "window", "decimal", "encoding", "short_rows"),
    *("dates", "date", "time_format", "timezone", "time_order"),
)


@dataclass(frozen=True)
class Inputs:
    """With a table, the model's `units` are those of a typical round."""

    model: Model
    reducer: ReducerSpec
    table: ReadingsTable | None


def load_inputs(scenario: Scenario, network: Network | None = None) -> Inputs:
    """A `network` stands for the scenario's own."""
    job_list.refuse_several(scenario)
    keys = scenario.readings
    _check_source(keys)
    scheduler = scenario.schedule.scheduler
    if scenario.schedule.coverage is not None and scheduler not in (None, "random"):
        logging.getLogger("rootward").warning("[schedule] only `random` uses coverage")
    if scenario.schedule.parameters and not is_own(scheduler):
        logging.getLogger("rootward").warning("[schedule] only your own schedulers use parameters")
    planned.check_against(scenario, planned_for(scenario.network))
    spec = jobs.reducer_spec(scenario)
    network = network or for_planning(load_network(scenario), scenario)
    if keys.file is None:
        jobs.check_sizes(spec, min(scenario.job.packet, sum(network.units)), 1)
        return Inputs(build_model(scenario, network), spec, None)
    reducer = scenario.job.reducer
    kind: Kind = "either" if reducer == "distinct" else "numbers"
    segment = options_of(spec)["segment"] if reducer == "spectrum" else None
    kind = "text" if spec.options.get("text") else kind
    table = read_readings(keys.file, keys, network, kind, segment, scenario.job.sample_rate)
    spec = jobs.with_range(spec, _readings(table))
    groups = len({reading[0] for reading in _readings(table)}) if keys.group else 1
    jobs.check_sizes(spec, min(scenario.job.packet, max(table.sizes.values())), groups)
    typical, most = _units(network, table)
    # The checks of a model must hold in every round, not only in a typical one.
    build_model(scenario, replace(network, units=most))
    return Inputs(build_model(scenario, replace(network, units=typical)), spec, table)


def for_planning(network: Network, scenario: Scenario) -> Network:
    """With the limits within which a plan or an adoption may change the tree."""
    keys, units = scenario.schedule, network.units
    if keys.restructure and scenario.readings.sensor:
        # Every node reads its sensor, whatever its units say, so none may be pruned.
        units = tuple(max(1, each) for each in units)
    spare = scenario.run.links != "shaped"
    return replace(network, units=units, max_children=keys.max_children, spare_links=spare)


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
