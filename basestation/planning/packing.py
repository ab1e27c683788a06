"""A prepared run as bytes, for a host that lacks the libraries that read files and plan.

Every value goes by its field's name, so a later version can read it once it has new fields.
"""

from dataclasses import fields
from pathlib import Path
from typing import Any

import msgpack

from basestation.network.plan import JobPlan, Plan
from basestation.network.tree import Network
from basestation.planning.inputs import JobInputs, build_model
from basestation.planning.prepared import PreparedRun
from basestation.readings.table import ReadingsTable
from basestation.readings.unknown import UnknownRows
from basestation.scenario.loading import from_tables, to_tables
from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec, SchedulerSpec


def pack_run(run: PreparedRun) -> bytes:
    named = _by_name(run) | {
        "scenario": to_tables(run.scenario),
        "model": {
            "network": _by_name(run.model.network),
            "units": [j.units for j in run.model.jobs],
        },
        "plan": [job._asdict() for job in run.plan.jobs],
        "jobs": [j._asdict() | {"table": j.table and _by_name(j.table)} for j in run.jobs],
    }
    packed: bytes = msgpack.packb(named)
    return packed


def unpack_run(path: Path) -> PreparedRun:
    try:
        named = msgpack.unpackb(path.read_bytes(), strict_map_key=False)
        scenario = from_tables(named["scenario"], str(path), path.parent)
        network = _frozen(named["model"]["network"])
        network["given"] = tuple((job, JobPlan(*plan)) for job, plan in network["given"])
        rebuilt = {
            "scenario": scenario,
            "model": build_model(scenario, Network(**network), named["model"]["units"]),
            "plan": Plan(tuple(JobPlan(**_frozen(job)) for job in named["plan"])),
            "jobs": tuple(_job(**job) for job in named["jobs"]),
            "own_scheduler": named["own_scheduler"] and SchedulerSpec(*named["own_scheduler"]),
        }
        return PreparedRun(**named | rebuilt)
    except (ValueError, TypeError, KeyError, msgpack.UnpackException):
        raise BadInput(f"{path} is not a packed run; run `rootward deploy up` again") from None


def _job(
    reducer: list[Any], table: dict[str, Any] | None, node_groups: dict[str, str] | None = None
) -> JobInputs:
    if table and table["unknown"]:
        table["unknown"] = UnknownRows(*table["unknown"])
    return JobInputs(ReducerSpec(*reducer), ReadingsTable(**table) if table else None, node_groups)


def _by_name(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)}


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _frozen(each) for name, each in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
