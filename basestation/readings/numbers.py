"""Which cells of a column of values are readings, and which are a logger's way to say none."""

import re
from collections.abc import Sequence
from dataclasses import replace

from basestation.common.text import shown
from basestation.readings.error_codes import check_codes
from basestation.scenario.keys import ReadingsKeys
from basestation.tables.cells import is_missing, is_number
from basestation.tables.columns import Column

# Home Assistant's states. In a column of text they are words like any other.
NO_NUMBER = frozenset({"unavailable", "unknown"})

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
    if measured:
        check_codes(column, numbers, groups)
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
