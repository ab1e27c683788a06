"""Which cells of a column of values are readings, and which are a logger's way to say none."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from basestation.common.text import shown
from basestation.scenario.keys import ReadingsKeys
from basestation.tables.cells import is_missing, is_number
from basestation.tables.columns import Column

# Home Assistant's states. In a column of text they are words like any other.
NO_NUMBER = frozenset({"unavailable", "unknown"})

_NINES = (999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
_KNOWN_CODES = frozenset(
    {*_NINES, *(-code for code in _NINES), -99, -99.9, -99.99, -888, -8888, -7777}
    # The ends of integer types, bare and scaled; a DS18B20 that is unplugged; netCDF's fill value.
    | {-32768, -32767, 32767, 65535, 2**31 - 1, -(2**31), 2**32 - 1}
    | {-3276.8, 3276.7, -327.68, 327.67, 6553.5, 655.35, -127, -196.6, 9.96921e36}
    # Fill values of climate data, and the ends of a 32-bit float as they are printed.
    | {1e30, -1e30, 3.4028235e38, -3.4028235e38, 3.402823e38, -3.402823e38}
)
_WITH_UNIT = re.compile(
    r"\s*(?P<number>[-+\u2212]?[.,]?\d(?:[\d.,' \u00a0\u202f]*\d)?(?:[eE][-+]?\d+)?)\s*"
    r"(?P<unit>(?![xXeE][-+]?\d|[eE]\s*$)(?:[^\W\d_]|[%\u00b0\u2030\u2103\u2109])(?:\D|(?<=[m-])[123])*?)\s*"
)


def without_codes(column: Column, keys: ReadingsKeys) -> Column:
    """Empties the cells that `missing_values` lists, as they are written."""
    return _emptied(column, {code.strip().lower() for code in keys.missing_values or ()})


def read_numbers(
    column: Column, keys: ReadingsKeys, groups: Sequence[str | None] | None, measured: bool
) -> list[float | None]:
    """None stands for each cell that is no reading. Only `measured` numbers have error codes."""
    text = "".join(column.cells).lower()
    if any(word in text for word in NO_NUMBER):
        column = _emptied(column, NO_NUMBER)
    if re.search(r"[^\d\s.,+\-e]", text.replace("nan", "")):
        column = _without_units(column, groups)
    advice = "leave the cell empty, or list it in missing_values"
    numbers = replace(column, otherwise=advice).numbers(exact=True)
    if codes := keys.missing_numbers:
        numbers = [None if number in codes else number for number in numbers]
    if keys.valid_range:
        low, high = keys.valid_range
        return [None if x is None or not low <= x <= high else x for x in numbers]
    if measured and not _KNOWN_CODES.isdisjoint(numbers):
        _check_codes(column, numbers, groups)
    return numbers


def _emptied(column: Column, words: frozenset[str] | set[str]) -> Column:
    found = {cell for cell in set(column.cells) if cell.strip().lower() in words} if words else ()
    return (
        replace(column, cells=["" if c in found else c for c in column.cells]) if found else column
    )


def _without_units(column: Column, groups: Sequence[str | None] | None) -> Column:
    """A unit is dropped if every reading of a group has the same one."""
    filled = (cell for cell in column.cells if not is_missing(cell))
    if is_number(first := next(filled, "0")) and not groups:
        return column
    parts = {cell: _WITH_UNIT.fullmatch(cell) for cell in {first, *column.cells}}
    if not any(parts.values()):
        return column
    units: dict[str | None, str] = {}
    for group, cell in dict.fromkeys(
        zip(groups or [""] * len(column.cells), column.cells, strict=True)
    ):
        if (found := parts[cell]) or is_number(cell):
            unit = found["unit"] if found else ""
            if units.setdefault(group, unit) != unit:
                usual = shown(units[group]) if units[group] else "no unit"
                raise column.refuse(
                    cell,
                    f"the cells above have {usual}; use one unit, or list it in missing_values",
                )
    bare = {cell: found["number"] if found else cell for cell, found in parts.items()}
    return replace(column, cells=list(map(bare.__getitem__, column.cells)))


def _check_codes(
    column: Column, numbers: list[float | None], groups: Sequence[str | None] | None
) -> None:
    """Refuse a well-known code that is over twice as far from zero as its group's other values."""
    by_group = defaultdict[str | None, set[float | None]](set)
    if groups is None:
        by_group[""] = set(numbers)
    for group, number in zip(groups or (), numbers, strict=False):
        by_group[group].add(number)
    for group, values in by_group.items():
        others = [value for value in values - _KNOWN_CODES if value is not None]
        low, high = min(others, default=0), max(others, default=0)
        for code in sorted(_KNOWN_CODES.intersection(values)):
            if code < 2 * min(low, 0) if code < 0 else others and code > 2 * max(high, -low):
                rows = enumerate(numbers)
                row = next(i for i, x in rows if x == code and (not groups or groups[i] == group))
                raise column.refuse_row(
                    row,
                    "it is a usual code for an error, far from the other values; list it in "
                    f"missing_values, as [{code:.12g}], or set valid_range to the true range",
                )
