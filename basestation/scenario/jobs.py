"""From `[job]` to the spec that tells every node which reducer to run."""

import logging
import math
from collections.abc import Iterator
from typing import Any

from basestation.scenario.keys import JobKeys, Scenario
from node_agent.errors import BadInput
from node_agent.model.config import MAX_BYTES, ReducerSpec
from node_agent.reducers.catalog import BUILT_INS, MAX_GROUPS, TimeForm, options_of
from node_agent.reducers.interface import UserReducer
from node_agent.runtime import usercode

log = logging.getLogger("rootward")

_OPTIONS = dict.fromkeys(name for each in BUILT_INS.values() for name in each.options)
# The others follow from the reducer and its readings.
REDUCER_OPTIONS = [name for name in _OPTIONS if hasattr(JobKeys, name)]
_FLOAT_BYTES = 9


def reducer_spec(scenario: Scenario, job_name: str = "") -> ReducerSpec:
    """A histogram's range is still open here, unless the scenario sets it."""
    job, readings = scenario.job, scenario.readings
    given = {name: value for name in REDUCER_OPTIONS if (value := getattr(job, name)) is not None}
    known = BUILT_INS[job.reducer].options if job.reducer in BUILT_INS else {}
    if unused := [name for name in given if name not in known]:
        where = f"job {job_name!r}:" if job_name else "[job]"
        log.warning(f"{where} not using {', '.join(unused)}, since the reducer is {job.reducer}")
    options = {k: list(v) if isinstance(v, tuple) else v for k, v in given.items() if k in known}
    if readings.group:
        options["grouped"] = True
    if job.reducer not in BUILT_INS:
        return _users_spec(job.reducer, options)
    if job.reducer == "spectrum" and (readings.file or readings.sensor) and not job.sample_rate:
        raise BadInput("[job] spectrum needs the samples a second; set sample_rate")
    if job.reducer == "histogram" and readings.sensor and None in (job.low, job.high):
        raise BadInput("[job] a histogram of a live sensor needs its range; set low and high")
    return ReducerSpec(job.reducer, options)


def with_range(spec: ReducerSpec, readings: Iterator[Any]) -> ReducerSpec:
    """All nodes and rounds must share a histogram's edges, so they come from the whole table."""
    if spec.digest or spec.name != "histogram" or {"low", "high"} <= spec.options.keys():
        return spec
    values = [each[1] for each in readings] if spec.options.get("grouped") else list(readings)
    least, most = min(values, default=0), max(values, default=0)
    # Edges are floats, and the nearest float to a long whole number may leave it outside.
    low, high = float(least), float(most)
    low = math.nextafter(low, -math.inf) if low > least else low
    high = math.nextafter(high, math.inf) if high < most else high
    if low == high:
        margin = max(0.5, abs(low) * 1e-6)
        low, high = low - margin, high + margin
    return spec._replace(options={"low": low, "high": high} | spec.options)


def with_times(spec: ReducerSpec, form: TimeForm) -> ReducerSpec:
    """A result writes its times as the table does."""
    if "times" not in options_of(spec) or options_of(spec)["times"] == form:
        return spec
    return spec._replace(options=spec.options | {"times": form})


def check_sizes(spec: ReducerSpec, packet: int, groups: int) -> None:
    """Refuse now what could only fail in the middle of a round. `packet` is in units."""
    options, limit = options_of(spec), f"the limit of {MAX_BYTES >> 20} MB for a message"
    unit = options.get("segment", 1) * _FLOAT_BYTES + 8
    if options.get("origin"):
        unit += _FLOAT_BYTES
    if packet * unit > MAX_BYTES:
        raise BadInput(
            f"[job] a packet of {packet:,} units is over {limit}; "
            f"set packet to at most {MAX_BYTES // unit // 2:,}"
        )
    if groups > MAX_GROUPS:
        raise BadInput(
            f"[readings] {groups:,} groups are over the limit of {MAX_GROUPS:,}; "
            "group by a coarser column"
        )
    if groups * (options.get("bins", 0) + 4 * options.get("segment", 0)) > MAX_BYTES:
        raise BadInput(
            f"[job] a partial of {groups:,} groups is over {limit}; use fewer groups, "
            f"or lower {'bins' if 'bins' in options else 'segment'}"
        )


def _users_spec(reference: str, options: dict[str, Any]) -> ReducerSpec:
    reducer = UserReducer(reference)
    own = reducer.own
    if reducer.asks:
        options["origin"] = True
    if requires := getattr(own, "requires", None):
        options["requires"] = list(requires) if isinstance(requires, tuple) else requires
    if getattr(own, "text", False) is True:
        options["text"] = True
    return ReducerSpec(usercode.split(reference)[1], options, usercode.digest(reference))
