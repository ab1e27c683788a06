"""How what a sensor gives becomes readings that can travel, and that the reducer can take."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any

import msgpack

from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.model.work import WorkFailed
from node_agent.reducers.catalog import options_of
from node_agent.reducers.limits import check_readings

# What msgpack raises for a value that it cannot pack, or cannot unpack again.
NOT_PLAIN = (TypeError, ValueError, OverflowError)


def checked(spec: ReducerSpec, readings: list[Any], stamped: bool = False) -> list[Any]:
    try:
        check_readings(spec, [each for each in readings if each is not None], stamped)
    except ValueError as error:
        raise refused(error) from None
    return readings


def refused(why: Exception) -> WorkFailed:
    return WorkFailed(f"its readings were refused: {why}")


def or_reason(get: Callable[[], list[Any]]) -> list[Any] | str:
    try:
        return get()
    except WorkFailed as error:
        return str(error)


def as_plain_data(given: Iterable[Any], max_bytes: int) -> list[Any]:
    """As the values will be after a replay or a hop, with lists for tuples and arrays.

    They are packed one by one, so an endless iterable takes no more memory than `max_bytes`.
    """
    packer = msgpack.Packer(default=plain)
    packed, count = bytearray(), 0
    for value in given:
        try:
            packed += packer.pack(value)
        except NOT_PLAIN as error:
            raise refused(error) from None
        count += 1
        if len(packed) > max_bytes:
            raise WorkFailed(
                f"its sensor gave more in one round than the {max_bytes:,} bytes of its spool, "
                f"and was stopped after {count:,} readings; give fewer, or raise --spool-mb"
            )
    return unpacked(packed, count)


def unpacked(packed: bytes | bytearray, count: int) -> list[Any]:
    """The values that were packed one after another."""
    header = msgpack.Packer(buf_size=8).pack_array_header(count)
    try:
        values: list[Any] = msgpack.unpackb(header + packed, strict_map_key=False)
    except NOT_PLAIN as error:
        raise refused(error) from None
    return values


def plain(value: Any) -> Any:
    """For a value that msgpack does not know."""
    if isinstance(value, int):
        raise ValueError("a reading cannot be a whole number of over 64 bits; give it as a float")
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, numbers.Number) and hasattr(value, "__float__"):
        return float(value)
    raise TypeError(f"a reading cannot be a {type(value).__name__}; give numbers or lists")


def several(given: Any) -> Iterable[Any]:
    """A sensor may give one value, or any iterable of them."""
    is_single = isinstance(given, str | bytes | dict) or getattr(given, "shape", None) == ()
    return [given] if is_single or not isinstance(given, Iterable) else given


def in_group(values: list[Any], job: JobSpec, node: str) -> list[Any]:
    """Where groups go by node, each value gets the node's, unless the sensor has given it one.

    A user's reducer takes lists, so there a pair names a group only if it begins with text.
    """
    group = job.group_of(node)
    if group is None:
        return values

    def has_group(value: Any) -> bool:
        return is_pair(value) and (isinstance(value[0], str) or not job.reducer.digest)

    return [each if each is None or has_group(each) else [group, each] for each in values]


def screened(readings: list[Any], job: JobSpec) -> list[Any]:
    """None takes the place of each value that is no reading, so a replay counts those again."""
    options = options_of(job.reducer)
    grouped, windows = options["grouped"], "segment" in options

    def is_skipped(reading: Any) -> bool:
        if is_void(reading, job):
            return True
        if grouped:
            if not is_pair(reading):
                return False
            group, reading = reading
            if is_nothing(group) or is_void(reading, job):
                return True
        return windows and isinstance(reading, list) and any(is_void(x, job) for x in reading)

    return [None if is_skipped(each) else each for each in readings]


def is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def is_nothing(value: Any) -> bool:
    """None or NaN."""
    return value is None or (isinstance(value, float) and value != value)


def is_void(value: Any, job: JobSpec) -> bool:
    """None, NaN, one of the job's `missing_values`, or outside its `valid_range`."""
    if is_nothing(value):
        return True
    codes = job.missing_values or ()
    if isinstance(value, str):
        return value.strip().lower() in codes
    if not isinstance(value, int | float):
        return False
    if job.valid_range and not job.valid_range[0] <= value <= job.valid_range[1]:
        return True
    return value in codes
