"""A table of readings, as what each node holds in each round."""

import gc
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, Literal

from basestation.common.text import counted, listed, shown
from basestation.network.tree import Network
from basestation.readings import dates, lists, numbers, origins, sample_times
from basestation.readings.partition import (
    ByNode,
    Label,
    assign_rounds,
    check_dealing,
    known_rows,
    shard,
)
from basestation.readings.sample_times import Samples, Sampling
from basestation.readings.unknown import UnknownRows, count_unknown
from basestation.readings.windows import cut_windows
from basestation.scenario.keys import ReadingsKeys
from basestation.scenario.network_file import NODE
from basestation.tables import cells
from basestation.tables.cells import as_id, folded, is_missing
from basestation.tables.columns import Column
from basestation.tables.reader import Table, open_table
from node_agent.errors import BadInput
from node_agent.reducers.catalog import MAX_GROUPS, TimeForm

log = logging.getLogger("rootward")

MAX_ROWS = 20_000_000
_ROLES = ("value", "node", "round", "group")
# The role of a column that is only read to check the rate of samples.
_CLOCK = "clock"
# The role of each column of a list but the first, which is the value.
_ITEM = "item"
_NUMERIC = ("numbers", "lists")
_OF_ROUNDS = ("window", "dates", "date", "time_format", "timezone", "time_order")
# In InfluxDB's and Home Assistant's exports, these say which quantity a row's value is.
_QUANTITIES = ("_field", "_measurement", "unit_of_measurement")
_UNIT_SIGN = re.compile(r"[%/\u00b0\u00b5]|^\s*[(\[].*[)\]]\s*$")
# A float cannot tell these from their neighbours, or from the same digits without the zeros.
_CODE = re.compile(r"\s*(0\d+|\d{16,})\s*")

# A user's reducer takes "lists" as well as numbers.
Kind = Literal["numbers", "lists", "text", "either"]


@dataclass(frozen=True)
class ReadingsTable:
    """`by_node[id][n]` is what that node holds in round n, which `labels[n - 1]` names.

    Nodes and rounds with no readings have no entry. Unreachable nodes are included. Readings
    are plain data that msgpack gives back unchanged: lists, never tuples. `skipped[n]`
    counts the rows of round n whose value is no reading. `times` says what the times are, where
    readings keep theirs.
    """

    labels: list[Label]
    by_node: ByNode
    unknown: UnknownRows | None = None
    skipped: dict[int, int] = field(default_factory=dict)
    times: TimeForm = "number"

    @cached_property
    def sizes(self) -> Counter[int]:
        """The number of readings in each round that has any."""
        sizes = [0] * (len(self.labels) + 1)
        for rounds in self.by_node.values():
            for number, readings in rounds.items():
                sizes[number] += len(readings)
        return Counter({number: size for number, size in enumerate(sizes) if size})

    def counts(self, nodes: Iterable[str], number: int) -> list[int]:
        """The number of readings that each of the nodes has in that round."""
        return [len(self.by_node.get(node, {}).get(number, ())) for node in nodes]


@contextmanager
def _no_collection() -> Iterator[None]:
    """The collector would walk millions of new lists again and again, and find no cycle."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_no_collection()
def read_readings(
    path: Path,
    keys: ReadingsKeys,
    network: Network,
    kind: Kind = "numbers",
    segment: int | None = None,
    sample_rate: float | None = None,
    *,
    origin: bool = False,
    node_groups: Mapping[str, str] | None = None,
) -> ReadingsTable:
    """With a `segment`, each reading is a window of that many values.

    With a `sample_rate` too, a table whose times show another rate is refused. With `origin`, each
    value is [value, node, at]. `node_groups` are the nodes' groups, for a table that has no column
    of that name.
    """
    with_clocks, by_nodes = bool(segment and sample_rate), node_groups is not None
    columns = _read_columns(path, keys, kind, with_clocks, origin, by_nodes)
    row_nodes: Iterable[str] = repeat("")
    others = None
    if "node" in columns:
        columns, row_nodes, others = known_rows(columns, network)
    labels: list[Label] = [1]
    rounds: Iterable[int | None] = repeat(1)
    series = [columns[role] for role in ("node", "group", *_QUANTITIES) if role in columns]
    if "round" in columns:
        labels, rounds = assign_rounds(columns["round"], keys, series)
    groups = _groups(columns["group"]) if "group" in columns else None
    for name in filter(columns.__contains__, _QUANTITIES):
        _check_one_quantity(columns[name], groups)
    if likely := columns.get("likely node"):
        runs = zip(rounds, groups or repeat(""), strict=False) if segment else None
        check_dealing(likely, network, runs)
    values = _values(columns["value"], kind, keys, groups)
    if items := [column for role, column in columns.items() if role.startswith(_ITEM)]:
        values = lists.joined([values, *(_values(each, kind, keys, groups) for each in items)])
    for role, parsed in (("value", values), ("round", rounds), ("group", groups)):
        if isinstance(parsed, list):
            coded = role == "value" and (keys.missing_values or keys.valid_range)
            _note_empty(columns[role], parsed, "missing or invalid" if coded else "empty or NaN")
    times = origins.RowTimes([None] * len(values), "number")
    if origin:
        if "at" in columns:
            times = origins.own_times(columns["at"], keys, series)
        elif "round" in columns:
            times = origins.row_times(columns["round"], keys, series)
        timed = zip(values, times.at, strict=True)
        values = [None if value is None else [value, "", at] for value, at in timed]
    by_node = _collect(row_nodes, rounds, groups, values, keep_gaps=segment is not None)
    if segment is not None:
        by_node = cut_windows(path, by_node, segment, groups is not None)
    if segment and sample_rate:
        samples = Samples(row_nodes, rounds, groups, values)
        clocks = [column for role, column in columns.items() if role.startswith(_CLOCK)]
        sampling = Sampling(segment, sample_rate)
        sample_times.check_rate(samples, columns.get("round"), clocks, keys, sampling)
    if not by_node:
        raise BadInput(f"{path}: no row has a reading in {columns['value'].name}; check the column")
    if "node" not in columns:
        by_node = shard(by_node[""], network.ids)
    if origin:
        origins.name_nodes(by_node, groups is not None)
    if node_groups and groups is None:
        by_node = origins.in_node_groups(by_node, node_groups)
    if cut_off := [node for node in network.unreachable if node in by_node]:
        log.warning(
            f"{path}: no path to the root, so their readings are missing: {listed(cut_off)}"
        )
    unknown = count_unknown(others, columns, labels, keys) if others else None
    skipped = Counter(n for n, value in zip(rounds, values, strict=False) if value is None and n)
    return ReadingsTable(labels, by_node, unknown, dict(skipped), times.form)


def _read_columns(
    path: Path, keys: ReadingsKeys, kind: Kind, with_clocks: bool, origin: bool, by_nodes: bool
) -> dict[str, Column]:
    names = [getattr(keys, role) or role for role in _ROLES]
    names += _items(keys.value or "")
    table = open_table(path, names, MAX_ROWS, keys.columns, keys.decimal, keys.encoding)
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
    if folded(table.names[at["value"]]) in ("value", "state"):
        for name in filter(table.names.__contains__, _QUANTITIES):
            if table.names.index(name) not in at.values():
                at[name] = table.names.index(name)
    if "node" not in at and (likely := table.find(*NODE)) not in (None, *at.values()):
        at["likely node"] = likely or 0
    for index, name in enumerate(table.names if with_clocks else ()):
        if sample_times.may_be_clock(name) and index not in (*at.values(), *days):
            at[f"{_CLOCK} {index}"] = index
    ids = [at["node"]] if "node" in at else []
    read = table.read(
        [*at.values(), *days], ids, at["value"], [at["group"]] if "group" in at else []
    )
    columns = dict(zip(at, read, strict=False))
    if days:
        columns["round"] = dates.with_dates(columns["round"], read[len(at) :], keys)
    return columns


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
        found[f"{_ITEM} {number}"] = _locate(table, "value", replace(keys, value=name))
    return {role: index for role, index in found.items() if index is not None}


def _items(value: str) -> list[str]:
    return [name.strip() for name in value.split(",")] if "," in value else []


def _below_units(table: Table, kind: Kind, keys: ReadingsKeys) -> Table:
    """Passes over rows of units. One plain word may be a faulty reading, or a reading of text."""
    codes = {*numbers.NO_NUMBER, *map(str.lower, keys.missing_values or ())}
    while words := [w for w in table.dialect.unit_words() if w.strip().lower() not in codes]:
        if not any(map(_UNIT_SIGN.search, words)) and (len(words) < 2 or kind not in _NUMERIC):
            break
        line = table.dialect.sample[0].start + 1
        log.warning(f"{table.path}: taking line {line} for a row of units: {listed(words, 4)}")
        table = replace(table, dialect=table.dialect.without_first_row())
    return table


def _check_one_quantity(column: Column, groups: list[str | None] | None) -> None:
    first: dict[str | None, str] = {}
    for group, cell in dict.fromkeys(zip(groups or repeat(""), column.cells, strict=False)):
        if cell.strip() and first.setdefault(group, cell) != cell:
            raise BadInput(
                f"{column.path}: {column.name} has {listed([first[group], cell])}, whose values "
                f"would be mixed; set group = {shown(column.name)}, or export only one of them"
            )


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


def _values(
    column: Column, kind: Kind, keys: ReadingsKeys, groups: list[str | None] | None
) -> list[Any]:
    column, numeric = numbers.without_codes(column, keys), kind in _NUMERIC
    if kind == "lists" and lists.holds_lists(column):
        return lists.read_lists(column)
    if kind == "either":
        filled = {cell for cell in set(column.cells) if not is_missing(cell)}
        figures = [cell for cell in filled if cell.strip().lower() not in numbers.NO_NUMBER]
        numeric = all(cells.is_number(c) and not _CODE.fullmatch(c) for c in figures or filled)
    if numeric:
        return numbers.read_numbers(column, keys, groups, measured=kind in _NUMERIC)
    if keys.valid_range:
        raise BadInput(f"{column.path}: {column.name} is read as text, so valid_range cannot apply")
    return _texts(column, is_missing)


def _texts(column: Column, is_empty: Callable[[str], bool]) -> list[str | None]:
    meaning = {cell: None if is_empty(cell) else as_id(cell) for cell in set(column.cells)}
    return list(map(meaning.__getitem__, column.cells))


def _groups(column: Column) -> list[str | None]:
    """NA and None may well be a region and a kind of fault."""
    groups = _texts(column, lambda cell: cell.strip().lower() in ("", "nan"))
    names = list(filter(None, dict.fromkeys(groups)))
    if (count := len(names)) > MAX_GROUPS:
        raise BadInput(
            f"{column.path}: {column.name} has {count:,} values, over the limit of "
            f"{MAX_GROUPS:,} groups; group by a coarser column"
        )
    if alike := cells.lookalikes(names):
        log.warning(
            f"{column.path}: {listed(alike)} are two groups; if they are one, spell it one way"
        )
    return groups


def _note_empty(column: Column, parsed: list[Any], what: str) -> None:
    if empty := parsed.count(None):
        log.warning(
            f"{column.path}: skipped {counted(empty, what + ' cell')} in {column.name}, "
            f"the first on line {column.lines[parsed.index(None)]}"
        )


def _collect(
    row_nodes: Iterable[str],
    rounds: Iterable[int | None],
    groups: list[str | None] | None,
    values: list[Any],
    keep_gaps: bool,
) -> ByNode:
    by_node: ByNode = defaultdict(dict)
    for node, number, group, value in zip(
        row_nodes, rounds, groups or repeat(""), values, strict=False
    ):
        if number is None or group is None or (value is None and not keep_gaps):
            continue
        reading = [group, value] if group else value
        held = by_node[node]
        if number in held:
            held[number].append(reading)
        else:
            held[number] = [reading]
    return dict(by_node)
