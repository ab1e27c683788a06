"""How a slot's readings are written in the spool, and put together again.

An agent that stops during a stream's period writes what it has as a *stopped* record. Later agents
may add records to that slot. Each holds only its own samples, so joining them counts none twice.
"""

from typing import Any

from node_agent.model.config import RunConfig
from node_agent.model.work import Incomplete
from node_agent.readings.values import checked

Sensed = list[Any] | Incomplete


def as_record(readings: Sensed, stopped: bool) -> Any:
    if not isinstance(readings, Incomplete):
        return readings
    return readings._asdict() | ({"stopped": True} if stopped else {})


def is_unfinished(records: list[Any]) -> bool:
    """Whether another agent may add to a slot that has these records."""
    return bool(records) and _is_stopped(records[-1])


def replayed(records: list[Any], config: RunConfig) -> Sensed:
    """What the sensor gave in a slot that has these records."""
    *earlier, last = records
    job = config.jobs[0]
    parts = [*filter(_is_stopped, earlier), last]
    if not isinstance(parts[0], dict):
        return last if job.channel else checked(job.reducer, last)
    readings = [part["readings"] if isinstance(part, dict) else part for part in parts]
    joined = list(map(_join, zip(*readings, strict=True))) if job.channel else _join(readings)
    return Incomplete(joined, parts[0]["reason"])


def _is_stopped(record: Any) -> bool:
    return isinstance(record, dict) and "stopped" in record


def _join(parts: Any) -> Any:
    """Of several jobs, one may have a reason in place of its readings."""
    lists = [part for part in parts if isinstance(part, list)]
    return [reading for part in lists for reading in part] if lists else parts[0]
