"""How what a sensor gives becomes readings that can travel, and that the reducer can take."""

from collections.abc import Iterable
from typing import Any

import msgpack

from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.model.work import WorkFailed
from node_agent.reducers.catalog import options_of
from node_agent.reducers.limits import check_readings


def checked(spec: ReducerSpec, readings: list[Any]) -> list[Any]:
    try:
        check_readings(spec, [each for each in readings if each is not None])
    except ValueError as error:
        raise _refused(error) from None
    return readings


def _refused(why: Exception) -> WorkFailed:
    return WorkFailed(f"its readings were refused: {why}")


def as_readings(given: Iterable[Any], job: JobSpec, max_bytes: int) -> list[Any]:
    """As they will be after a replay or a hop: plain data, with lists for tuples.

    None takes the place of each value that is no reading, so a replay counts those again.
    They are packed one by one, so an endless iterable takes no more memory than `max_bytes`.
    """
    options, packer = options_of(job.reducer), msgpack.Packer(default=plain)
    grouped, windows = options["grouped"], "segment" in options
    packed, count = bytearray(), 0
    for reading in given:
        skipped = is_gap(reading, grouped, windows) or is_code(reading, job, grouped, windows)
        try:
            packed += packer.pack(None if skipped else reading)
        except (TypeError, ValueError) as error:
            raise _refused(error) from None
        count += 1
        if len(packed) > max_bytes:
            raise WorkFailed(
                f"its sensor gave more in one round than the {max_bytes:,} bytes of its spool, "
                f"and was stopped after {count:,} readings; give fewer, or raise --spool-mb"
            )
    packed[:0] = packer.pack_array_header(count)
    try:
        readings: list[Any] = msgpack.unpackb(packed, strict_map_key=False)
    except (TypeError, ValueError) as error:
        raise _refused(error) from None
    return readings


def is_gap(reading: Any, grouped: bool = False, windows: bool = False) -> bool:
    """None or NaN, or a pair or a window that has one."""
    if hasattr(reading, "tolist"):
        reading = reading.tolist()
    if reading is None or isinstance(reading, float):
        return reading is None or reading != reading
    if not isinstance(reading, list | tuple):
        return False
    if grouped:
        return len(reading) == 2 and (is_gap(reading[0]) or is_gap(reading[1], windows=windows))
    return windows and any(map(is_gap, reading))


def is_code(reading: Any, job: JobSpec, grouped: bool = False, windows: bool = False) -> bool:
    """One of `missing_values` or outside `valid_range`; or a pair or a window with such a value."""
    codes, limits = job.missing_values or (), job.valid_range
    if not (codes or limits):
        return False
    if hasattr(reading, "tolist"):
        reading = reading.tolist()
    if isinstance(reading, str):
        return reading.strip().lower() in codes
    if isinstance(reading, int | float):
        return reading in codes or bool(limits and not limits[0] <= reading <= limits[1])
    if not isinstance(reading, list | tuple):
        return False
    if grouped:
        return len(reading) == 2 and is_code(reading[1], job, windows=windows)
    return windows and any(is_code(sample, job) for sample in reading)


def plain(value: Any) -> Any:
    if isinstance(value, int):
        raise ValueError("a reading cannot be a whole number of over 64 bits; give it as a float")
    if not hasattr(value, "tolist"):
        raise TypeError(f"a reading cannot be a {type(value).__name__}; give numbers or lists")
    return value.tolist()
