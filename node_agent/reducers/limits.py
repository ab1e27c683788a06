"""What a reducer can take. A node checks its own readings before any of them leave it.

Raw readings are reduced further up the tree, where one that cannot be would fail the whole round.
"""

import sys
from typing import Any

from node_agent.model.config import MAX_BYTES, ReducerSpec
from node_agent.reducers.catalog import MAX_GROUPS, options_of

# The sketch's buckets, and a spectrum's sums of squares, must stay within the range of a float.
LARGEST = {"quantiles": 1e300, "spectrum": 1e100}
MAX_TEXT = 10_000
MAX_GROUP_NAME = 1000
# For the part of a group's state that does not depend on the options.
_GROUP_BYTES = 32


def check_readings(spec: ReducerSpec, readings: list[Any], stamped: bool = False) -> None:
    """Raise ValueError for readings of one node that could only fail on some other node.

    They are `stamped` if they have their node and time already, where the reducer keeps those.
    """
    options, values = options_of(spec), readings
    if options["grouped"]:
        _check_groups(readings, options)
        values = [value for _, value in readings]
    if spec.digest:
        return
    if stamped and options.get("origin"):
        values = [value for value, _, _ in values]
    if "segment" not in options:
        return _check_values(spec.name, values)
    for window in values:
        if not (isinstance(window, list) and len(window) == options["segment"]):
            wanted = f"a list of {options['segment']} numbers"
            raise ValueError(f"{window!r:.60} is not {wanted}, which {spec.name} needs")
        _check_values(spec.name, window)


def _check_groups(readings: list[Any], options: dict[str, Any]) -> None:
    for reading in readings:
        if not (isinstance(reading, list) and len(reading) == 2):
            raise ValueError(
                f"{reading!r:.60} is not a (group, value) pair, and group names no column of nodes"
            )
    names = {str(group) for group, _ in readings}
    if len(names) > MAX_GROUPS:
        raise ValueError(
            f"{len(names):,} groups are over the limit of {MAX_GROUPS:,}; "
            "group by something coarser"
        )
    if len(longest := max(names, key=len, default="")) > MAX_GROUP_NAME:
        raise ValueError(
            f"the group {longest!r:.60} is over the limit of {MAX_GROUP_NAME:,} characters"
        )
    state = _GROUP_BYTES + options.get("bins", 0) + 4 * options.get("segment", 0)
    if sum(state + len(name.encode()) for name in names) > MAX_BYTES:
        raise ValueError(
            f"a partial of {len(names):,} groups is over the limit of {MAX_BYTES >> 20} MB; "
            "group by something coarser"
        )


def _check_values(name: str, values: list[Any]) -> None:
    largest = LARGEST.get(name, sys.float_info.max)
    # A shortcut for the usual case, since a table's readings are checked on the event loop.
    if set(map(type, values)) <= {int, float} and sum(map(abs, values)) <= largest:
        return
    for value in values:
        if name == "distinct" and isinstance(value, str):
            if len(value) > MAX_TEXT:
                raise ValueError(f"{value!r:.60} is over the limit of {MAX_TEXT:,} characters")
        elif not (isinstance(value, int | float) and abs(value) <= largest):
            bounded = f"a number from {-largest:g} to {largest:g}"
            wanted = bounded if name in LARGEST else "a finite number"
            raise ValueError(f"{value!r:.60} is not {wanted}, which {name} needs")
