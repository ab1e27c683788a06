"""Finds which column of a table of readings has which role, and reads those columns."""

import logging
import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

from basestation.common.text import listed, shown
from basestation.readings import dates, numbers, quantities, sample_times
from basestation.readings.partition import Columns
from basestation.scenario.keys import ReadingsKeys
from basestation.scenario.network_file import NODE
from basestation.tables.cells import is_missing
from basestation.tables.columns import Column
from basestation.tables.reader import Table, open_table
from basestation.tables.summaries import Roles
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

MAX_ROWS = 20_000_000
_ROLES = ("value", "node", "round", "group")
# These roles have a number after them. A clock is only read to check the rate of samples, and
# words only to check that quantities stay apart. An item is a list's column after the first.
CLOCK, WORDS, ITEM = "clock", "words", "item"
_OF_ROUNDS = ("window", "dates", "date", "time_format", "timezone", "time_order", "time_marks")
_UNIT_SIGN = re.compile(r"[%/\u00b0\u00b5]|^\s*[(\[].*[)\]]\s*$")

# A user's reducer takes "lists" as well as numbers.
Kind = Literal["numbers", "lists", "text", "either"]
NUMERIC = ("numbers", "lists")


def with_role(columns: Columns, role: str) -> list[Column]:
    return [column for name, column in columns.items() if name.startswith(role)]


def read_columns(
    path: Path, keys: ReadingsKeys, kind: Kind, with_clocks: bool, origin: bool, by_nodes: bool
) -> tuple[Table, Columns]:
    names = [getattr(keys, role) or role for role in _ROLES]
    names += _items(keys.value or "")
    table = open_table(path, names, MAX_ROWS, keys.columns, keys.decimal, keys.encoding, keys.sheet)
    table = _below_units(replace(table, short_rows=keys.short_rows), kind, keys)
    if by_nodes and table.find(keys.group or "", exact=True) is None:
        keys = replace(keys, group=None)
    at = _locate_roles(table, keys, kind, origin)
    if "value" not in at:
        others = [i for i, name in enumerate(table.names) if name and i not in at.values()]
        if len(others) != 1:
            raise BadInput(
                f"{path}: which column holds the readings? Set [readings] value, or --value, "
                f"to one of {listed(table.names, 20)}"
            )
        at["value"] = others[0]
    if "round" not in at and (stray := [name for name in _OF_ROUNDS if getattr(keys, name)]):
        raise BadInput(f"[readings] {stray[0]} needs a column to go by; set round, or --round")
    days = dates.date_columns(table, at["round"], keys) if "round" in at and not keys.date else []
    if keys.date:
        parts = [keys.date] if keys.date in table.names else keys.date.split(" + ")
        days = [_locate(table, "date", replace(keys, date=part)) or 0 for part in parts]
    if keys.time_marks == "end" and not keys.window:
        raise BadInput("[readings] time_marks says which window a time is in; set window too")
    if "node" not in at and (likely := table.find(*NODE)) not in (None, *at.values()):
        at["likely node"] = likely or 0
    taken = [index for role, index in at.items() if role != "likely node"]
    for index in quantities.word_columns(table, [*taken, *days]):
        at[f"{WORDS} {index}"] = index
    for index, name in enumerate(table.names if with_clocks else ()):
        if sample_times.may_be_clock(name) and index not in (*at.values(), *days):
            at[f"{CLOCK} {index}"] = index
    ids = [at["node"]] if "node" in at else []
    values = [index for role, index in at.items() if role.startswith(("value", ITEM))]
    main = Roles(values, at.get("node"), at.get("round"), at.get("group"))
    read = table.read([*at.values(), *days], ids, main)
    columns = dict(zip(at, read, strict=False))
    if days:
        columns["round"] = dates.with_dates(columns["round"], read[len(at) :], keys)
    return table, columns


def _locate_roles(table: Table, keys: ReadingsKeys, kind: Kind, origin: bool) -> dict[str, int]:
    """A column may have a comma in its name, so a value is a list only if no column is so named."""
    further: list[str] = []
    if keys.value and _items(keys.value) and table.find(keys.value, exact=True) is None:
        if kind not in ("lists", "text"):
            raise BadInput(
                f"{table.path}: value names several columns, but a built-in reducer takes one; "
                "give each column one of [[jobs]], or write a reducer that takes a list"
            )
        first, *further = _items(keys.value)
        keys = replace(keys, value=first)
    roles = (*_ROLES, "at") if origin or keys.at else _ROLES
    found = {role: _locate(table, role, keys) for role in roles}
    if found.get("at") in (found["round"], found["value"]):
        found.pop("at", None)
    for number, name in enumerate(further):
        found[f"{ITEM} {number}"] = _locate(table, "value", replace(keys, value=name))
    return {role: index for role, index in found.items() if index is not None}


def _items(value: str) -> list[str]:
    return [name.strip() for name in value.split(",")] if "," in value else []


def _below_units(table: Table, kind: Kind, keys: ReadingsKeys) -> Table:
    """Passes over rows of units. One plain word may be a faulty reading, or a reading of text."""
    codes = {*numbers.NO_NUMBER, *map(str.lower, keys.missing_values or ())}
    while words := [w for w in table.dialect.unit_words() if w.strip().lower() not in codes]:
        if not any(map(_UNIT_SIGN.search, words)) and (len(words) < 2 or kind not in NUMERIC):
            break
        line = table.dialect.sample[0].start + 1
        if kind not in NUMERIC and _has_text_reading(table, keys, words):
            raise BadInput(
                f"{table.path}, line {line}: it may be a reading or a row of units; delete it if "
                f"it is units, or else empty its cells with {listed(words, 4)}"
            )
        log.warning(f"{table.path}: taking line {line} for a row of units: {listed(words, 4)}")
        table = replace(table, dialect=table.dialect.without_first_row())
    return table


def _has_text_reading(table: Table, keys: ReadingsKeys, units: list[str]) -> bool:
    """Whether the first row's value is a word, in a column of words."""
    at, first = table.find(keys.value or "value", exact=True), table.dialect.sample[0].cells
    if at is None or at >= len(first) or first[at] in units or is_missing(first[at]):
        return False
    return not first[at].lstrip().startswith(("(", "["))


def _locate(table: Table, role: str, keys: ReadingsKeys) -> int | None:
    """A column that is called value, node or round needs no key."""
    if (name := getattr(keys, role)) is None:
        return None if role == "group" else table.find(role)
    if (found := table.find(name, exact=True)) is None:
        spelling = {each.lower(): each for each in table.names}
        close = [spelling[each] for each in get_close_matches(name.lower(), spelling, n=3)]
        hint = f"did you mean {listed(close)}?" if close else f"it has {listed(table.names, 20)}"
        raise BadInput(f"{table.path}: no column {shown(name)} for [readings] {role}; {hint}")
    return found
