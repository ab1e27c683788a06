"""A scenario with its files read and its roles chosen: all that running rounds takes."""

import hashlib
import logging
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgpack

from basestation.common.text import counted
from basestation.network.node_table import write_node_table
from basestation.network.tree import Network
from basestation.planning.apart import schedule_apart
from basestation.planning.costs.calibrated import check_calibrated
from basestation.planning.inputs import Inputs, load_inputs, screening
from basestation.planning.model import Model, Roles, build_model
from basestation.planning.physical.hardware import DEFAULT_STEP_MS
from basestation.planning.schedulers.custom import distributed_spec
from basestation.planning.schedulers.registry import schedule, scheduler_name
from basestation.planning.simulator import Simulated, simulate_round
from basestation.readings.table import ReadingsTable
from basestation.readings.unknown import UnknownRows
from basestation.scenario import planned
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_service, from_tables, on_real_hosts, to_tables
from basestation.scenario.network_file import planned_for
from node_agent.errors import BadInput
from node_agent.model.config import JobSpec, ReducerSpec, RunConfig, SchedulerSpec, SourceKind
from node_agent.mqtt.broker import Broker, parse_broker
from node_agent.readings.sensor import sensor_digest
from node_agent.readings.source import pack_shard
from node_agent.runtime import usercode
from node_agent.scheduler.catalog import DISTRIBUTED

log = logging.getLogger("rootward")

_DEFAULT_ROUNDS = 3
_IDENTIFYING = "ids", "parent", "c_n", "t_n", "units", "roles", "unreachable"


@dataclass(frozen=True)
class PreparedRun:
    """`model` is on the planned network, and the scenario's `scheduler` is resolved to a name.

    `sensor_digest` is of the scenario's sensor. A `stored_plan` is the one that a log began with,
    where the scheduler would now make another. `lacking_source` is where the readings of the node
    table's plan came from, if synthetic ones stand in for them.
    """

    scenario: Scenario
    model: Model
    roles: Roles
    reducer: ReducerSpec
    table: ReadingsTable | None
    sensor_digest: str = ""
    stored_plan: bool = False
    own_scheduler: SchedulerSpec | None = None
    lacking_source: str | None = None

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
        run, sensor = self.scenario.run, self.scenario.readings.sensor
        source: SourceKind = "table" if self.table else "sensor" if sensor else "synthetic"
        table = self.table
        dataset = digest_of([table.labels, table.by_node]) if table else self.sensor_digest
        max_message = round(run.max_message_kb * 1000)
        return RunConfig(
            run.timing,
            [screening(JobSpec("", self.reducer, ""), self.scenario.readings)],
            source,
            dataset,
            run.patience,
            max_message,
            self.negotiated_by,
            self.own_scheduler if self.scheduler_file else None,
        )

    @cached_property
    def fingerprint(self) -> str:
        """Equal for runs whose rounds belong in one log."""
        model, config = self.model, self.config
        # Stored logs are known by this hash, so what goes into it cannot change.
        dataset = config.dataset if self.table else ""
        tuning = model.network.trigger, model.network.flush
        return digest_of(
            [
                [getattr(model.network, column) for column in _IDENTIFYING],
                model.job,
                model.c_d,
                model.jitter,
                model.seed,
                self.roles,
                (config.timing, self.reducer, config.source, dataset, 0),
                *([model.hardware.identity(model.network)] if model.hardware else []),
                *([tuning] if any(tuning) else []),
            ]
        )

    @property
    def own_reducer(self) -> str | None:
        reducer = self.scenario.job.reducer
        return reducer if usercode.is_reference(reducer) else None

    def rounds(self, service: bool = False) -> float:
        asked = self.scenario.run.rounds
        if self.table:
            return min(asked or math.inf, len(self.table.labels))
        return asked or (math.inf if service else _DEFAULT_ROUNDS)

    def label(self, number: int) -> int | float | str:
        return self.table.labels[number - 1] if self.table else number

    def counts(self, number: int) -> dict[str, int] | None:
        """The readings of each node in a round, also outside the tree. None with a sensor."""
        network = self.model.network
        if self.table:
            by_node = self.table.by_node
            nodes = (*network.ids, *network.outside)
            return {node: len(by_node.get(node, {}).get(number, ())) for node in nodes}
        if self.scenario.readings.sensor:
            return None
        # Synthetic readings are made only in the tree, so none is lost outside it.
        cut_off = dict.fromkeys(network.outside, 0)
        return dict(zip(network.ids, network.units, strict=True)) | cut_off

    def counts_by_job(self, number: int) -> list[dict[str, int]] | None:
        counts = self.counts(number)
        return [counts] if counts else None

    def shard(self, node: str) -> bytes:
        """The file of readings that this node's agent needs."""
        assert self.table is not None
        return pack_shard(node, self.config.dataset, self.table.by_node.get(node, {}))

    def simulated(self) -> Simulated:
        """A typical round, in units alone."""
        return simulate_round(self.model, self.roles)

    def write_plan(self, path: Path) -> None:
        keys = planned.of_scenario(self.scenario)
        keys |= {planned.SOURCE: self.lacking_source} if self.lacking_source else {}
        write_node_table(path, self.model.network, self.roles, (), keys)

    def packed_plan(self) -> tuple[Any, Any]:
        return self.roles, self.reducer

    def pack(self) -> bytes:
        """For a host that is to run rounds without the libraries that read files and plan."""
        table = self.table and [getattr(self.table, each.name) for each in fields(self.table)]
        columns = [getattr(self.model.network, column.name) for column in fields(Network)]
        parts = to_tables(self.scenario), columns, *self.packed_plan()
        packed: bytes = msgpack.packb(
            (*parts, table, self.sensor_digest, self.stored_plan, self.own_scheduler)
        )
        return packed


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
    if scenario.jobs:
        from basestation.planning.joint.prepared import prepare_jobs

        return prepare_jobs(scenario, max_nodes, apart=service or apart)
    inputs = load_inputs(scenario)
    lacking = planned.lacking_source(scenario, planned_for(scenario.network))
    if lacking and service:
        raise BadInput(
            f"{scenario.network.file} was planned for {planned.SOURCES[lacking]}, and a service "
            "would publish synthetic results in its place; give --readings or --sensor, or delete "
            f"`{planned.SOURCE}={lacking}` from its {planned.COLUMN} cell"
        )
    check_calibrated(scenario, inputs, measuring=service or apart)
    check_size(scenario, inputs, max_nodes)
    sensor = scenario.readings.sensor
    digest = sensor_digest(sensor) if sensor else ""
    keys = replace(scenario.schedule, scheduler=scheduler_name(scenario.schedule, inputs.model))
    own = distributed_spec(keys, on_agents=service or apart)
    model, roles = (schedule_apart if service or apart else schedule)(inputs.model, keys)
    scenario = replace(scenario, schedule=keys)
    if inputs.model.hardware and scenario.run.step_ms is None:
        scenario = replace(scenario, run=replace(scenario.run, step_ms=DEFAULT_STEP_MS))
    return PreparedRun(
        scenario,
        model,
        roles,
        inputs.reducer,
        inputs.table,
        digest,
        own_scheduler=own,
        lacking_source=lacking,
    )


def check_size(scenario: Scenario, inputs: Inputs, max_nodes: float) -> None:
    if (nodes := len(inputs.model.network)) > max_nodes:
        raise BadInput(
            f"[network] {nodes:,} agents is over the limit of {max_nodes:,}; use `simulate`"
        )
    if inputs.table and (asked := scenario.run.rounds or 0) > (held := len(inputs.table.labels)):
        log.warning(
            f"[run] rounds is {asked:,}, but {scenario.readings.file} has only "
            f"{counted(held, 'round')}; the run ends there"
        )


def unpack_run(path: Path) -> PreparedRun:
    try:
        tables, columns, roles, reducer, table, *rest, own = msgpack.unpackb(
            path.read_bytes(), strict_map_key=False
        )
    except (ValueError, TypeError, msgpack.UnpackException):
        raise BadInput(f"{path} is not a packed run; run `rootward deploy up` again") from None
    scenario = from_tables(tables, str(path), path.parent)
    network = Network(*_frozen(columns))
    if table:
        labels, by_node, unknown, *skipped = table
        table = ReadingsTable(labels, by_node, unknown and UnknownRows(*unknown), *skipped)
    if scenario.jobs:
        from basestation.planning.joint.prepared import unpack_jobs

        return unpack_jobs(scenario, network, (roles, reducer), table, rest[0])
    model = build_model(scenario, network)
    prepared = PreparedRun(scenario, model, tuple(roles), ReducerSpec(*reducer), table, *rest)
    return replace(prepared, own_scheduler=own and SchedulerSpec(*own))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def with_units(model: Model, counts: dict[str, int] | None) -> Model:
    """The model of one round."""
    network = model.network
    units = tuple(counts[node] for node in network.ids) if counts else network.units
    return (
        model if units == network.units else replace(model, network=replace(network, units=units))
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
