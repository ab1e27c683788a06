"""A table of readings, as what each node holds in each round."""

import gc
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

from basestation.common.text import counted, listed
from basestation.network.tree import Network
from basestation.readings import (
    lists,
    numbers,
    origins,
    quantities,
    repeats,
    roles,
    sample_times,
)
from basestation.readings.partition import (
    ByNode,
    Columns,
    Label,
    assign_rounds,
    check_dealing,
    known_rows,
    shard,
)
from basestation.readings.roles import Kind
from basestation.readings.sample_times import Samples, Sampling
from basestation.readings.unknown import UnknownRows, count_unknown
from basestation.readings.windows import cut_windows
from basestation.scenario.keys import ReadingsKeys
from basestation.tables import cells
from basestation.tables.cells import as_id, is_missing
from basestation.tables.columns import Column
from node_agent.errors import BadInput
from node_agent.reducers.catalog import MAX_GROUPS, TimeForm

log = logging.getLogger("rootward")

# A float cannot tell these from their neighbours, or from the same digits without the zeros.
_CODE = re.compile(r"\s*(0\d+|\d{16,})\s*")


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
    table, columns = roles.read_columns(path, keys, kind, with_clocks, origin, by_nodes)
    row_nodes: Iterable[str] = repeat("")
    others = None
    if "node" in columns:
        columns, row_nodes, others = known_rows(columns, network)
    labels: list[Label] = [1]
    rounds: Iterable[int | None] = repeat(1)
    groups = _groups(columns["group"]) if "group" in columns else None
    apart = groups
    if node_groups and groups is None and "node" in columns:
        apart = list(map(node_groups.get, row_nodes))
    for words in roles.with_role(columns, roles.WORDS):
        are_numbers = kind in roles.NUMERIC
        quantities.check_one_quantity(
            words, columns["value"], apart, are_numbers, "node" in columns
        )
    series = [columns[role] for role in ("node", "likely node", "group") if role in columns]
    if "round" in columns:
        labels, rounds = assign_rounds(columns["round"], keys, series)
    if likely := columns.get("likely node"):
        runs = zip(rounds, groups or repeat(""), strict=False) if segment else None
        check_dealing(likely, network, runs)
    values = _values(columns["value"], kind, keys, groups)
    if items := roles.with_role(columns, roles.ITEM):
        values = lists.joined([values, *(_values(each, kind, keys, groups) for each in items)])
    for role, parsed in (("value", values), ("round", rounds), ("group", groups)):
        if isinstance(parsed, list):
            coded = role == "value" and (keys.missing_values or keys.valid_range)
            _note_empty(columns[role], parsed, "missing or invalid" if coded else "empty or NaN")
    if kind in roles.NUMERIC:
        _check_scales(columns, apart, values)
    rounds = repeats.without_copies(table, keys, list(columns.values()), rounds, values)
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
        clocks = roles.with_role(columns, roles.CLOCK)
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


def _check_scales(columns: Columns, groups: quantities.Groups, values: list[Any]) -> None:
    """Sensors of one quantity may differ as much, so the column that seems to name them is free."""
    if "round" not in columns:
        return
    moments = [columns[role] for role in ("round", "node") if role in columns]
    sensors = columns.get("likely node")
    for words in roles.with_role(columns, roles.WORDS):
        if sensors is None or words.name != sensors.name:
            quantities.check_one_scale(words, moments, groups, values)


def _values(
    column: Column, kind: Kind, keys: ReadingsKeys, groups: list[str | None] | None
) -> list[Any]:
    column, numeric = numbers.without_codes(column, keys), kind in roles.NUMERIC
    if kind == "lists" and lists.holds_lists(column):
        return lists.read_lists(column)
    if kind == "either":
        filled = {cell for cell in set(column.cells) if not is_missing(cell)}
        figures = [cell for cell in filled if cell.strip().lower() not in numbers.NO_NUMBER]
        numeric = all(cells.is_number(c) and not _CODE.fullmatch(c) for c in figures or filled)
    if numeric:
        return numbers.read_numbers(column, keys, groups, measured=kind in roles.NUMERIC)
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
