"""A scenario with its files read and its roles chosen: all that running rounds takes."""

import hashlib
import math
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgpack

from basestation.planning.apart import schedule_apart
from basestation.planning.schedulers import scheduler_name
from basestation.scenario.inputs import ReadingsTable, load_inputs
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import from_tables, to_tables
from basestation.scenario.model import Model, Roles, build_model
from basestation.scenario.network import Network
from node_agent import usercode
from node_agent.broker import Broker, parse_broker
from node_agent.errors import BadInput
from node_agent.messages import ReducerSpec, Source, Terms
from node_agent.sources import pack_share

_DEFAULT_ROUNDS = 3
_PRIVATE_BROKERS = ("mosquitto", "amqtt")


@dataclass(frozen=True)
class Setup:
    """The scenario's `scheduler` is resolved to a name."""

    scenario: Scenario
    model: Model
    roles: Roles
    reducer: ReducerSpec
    table: ReadingsTable | None

    @cached_property
    def terms(self) -> Terms:
        run, sensor = self.scenario.run, self.scenario.readings.sensor
        source: Source = "table" if self.table else "sensor" if sensor else "synthetic"
        dataset = _digest([self.table.labels, self.table.by_node]) if self.table else ""
        max_message = round(run.max_message_kb * 1000)
        return Terms(run.timing, self.reducer, source, dataset, run.patience, max_message)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for setups whose rounds belong in one log."""
        model, terms = self.model, self.terms
        # Stored logs are known by this hash, so what goes into it cannot change.
        dataset = terms.dataset if self.table else ""
        return _digest(
            [
                astuple(model.network),
                model.job,
                model.c_d,
                model.jitter,
                model.seed,
                self.roles,
                (terms.timing, terms.reducer, terms.source, dataset, 0),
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
        """The readings of each node in a round, unreachable ones too. None with a live sensor."""
        network = self.model.network
        if self.table:
            by_node = self.table.by_node
            nodes = (*network.ids, *network.unreachable)
            return {node: len(by_node.get(node, {}).get(number, ())) for node in nodes}
        return (
            None
            if self.scenario.readings.sensor
            else dict(zip(network.ids, network.units, strict=True))
        )

    def share(self, node: str) -> bytes:
        """The file of readings that this node's agent needs."""
        assert self.table is not None
        return pack_share(node, self.terms.dataset, self.table.by_node.get(node, {}))

    def pack(self) -> bytes:
        """For a host that is to run rounds without the libraries that read files and plan."""
        table = self.table and (self.table.labels, self.table.by_node)
        parts = to_tables(self.scenario), astuple(self.model.network), self.roles, self.reducer
        packed: bytes = msgpack.packb((*parts, table))
        return packed


def prepare(scenario: Scenario, max_nodes: float = math.inf) -> Setup:
    inputs = load_inputs(scenario)
    if (nodes := len(inputs.model.network)) > max_nodes:
        raise BadInput(
            f"[network] {nodes:,} agents is over the limit of {max_nodes:,}; use `simulate`"
        )
    keys = replace(scenario.schedule, scheduler=scheduler_name(scenario.schedule, inputs.model))
    roles = schedule_apart(inputs.model, keys)
    return Setup(
        replace(scenario, schedule=keys), inputs.model, roles, inputs.reducer, inputs.table
    )


def unpack_setup(path: Path) -> Setup:
    try:
        tables, columns, roles, reducer, table = msgpack.unpackb(
            path.read_bytes(), strict_map_key=False
        )
    except (ValueError, TypeError, msgpack.UnpackException):
        raise BadInput(f"{path} is not a packed setup; run `rootward deploy up` again") from None
    scenario = from_tables(tables, str(path), path.parent)
    fields: list[Any] = [column if column is None else tuple(column) for column in columns]
    model = build_model(scenario, Network(*fields))
    return Setup(
        scenario, model, tuple(roles), ReducerSpec(*reducer), table and ReadingsTable(*table)
    )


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
    if run.broker is not None and run.broker not in _PRIVATE_BROKERS:
        return parse_broker(run.broker, *access)
    if any(access):
        raise BadInput("[run] has credentials for a broker, but no broker; give its URL too")
    return None


def _digest(data: Any) -> str:
    return hashlib.sha256(msgpack.packb(data)).hexdigest()[:16]
