"""Readings that are lists: from several columns, or from cells such as [1, 2, 3]."""

import json
from typing import Any

import msgpack

from basestation.tables.cells import is_missing
from basestation.tables.columns import Column


def joined(columns: list[list[Any]]) -> list[list[Any] | None]:
    """A row that lacks one of its values is no reading."""
    return [None if None in row else list(row) for row in zip(*columns, strict=True)]


def holds_lists(column: Column) -> bool:
    filled = (cell for cell in column.cells if not is_missing(cell))
    return next(filled, "").lstrip().startswith("[")


def read_lists(column: Column) -> list[list[Any] | None]:
    return [None if is_missing(cell) else _list(column, cell) for cell in column.cells]


def _list(column: Column, cell: str) -> list[Any]:
    """What is in it is the reducer's to judge, as in a list from a live sensor."""
    try:
        value = json.loads(cell)
        msgpack.packb(value)
    except (ValueError, OverflowError, RecursionError):
        value = None
    if not isinstance(value, list):
        raise column.refuse(cell, "give a list such as [1, 2.5], as the first row does")
    return value
