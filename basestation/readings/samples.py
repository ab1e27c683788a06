"""The table that `rootward samples` writes, which is known by its columns and needs no keys.

Its rows are readings that agents have checked already. Equal rows are different readings, and no
number is taken for an error code. A spectrum's windows run on from slot to slot, as a stream's do.
"""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from basestation.common.text import listed, shown
from basestation.network.tree import Network
from basestation.readings import numbers, origins
from basestation.readings.partition import ByNode, Columns, assign_rounds, known_rows
from basestation.readings.roles import MAX_ROWS
from basestation.readings.table import ReadingsTable
from basestation.readings.unknown import count_unknown
from basestation.scenario.keys import ReadingsKeys
from basestation.tables.cells import is_missing, is_number, protect_id
from basestation.tables.columns import Column
from basestation.tables.reader import Table, open_table
from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec
from node_agent.reducers.catalog import keeps_origin, options_of

log = logging.getLogger("rootward")

HEADER = "slot", "node", "job", "group", "at", "value"
_JSON_STARTS, _JSON_WORDS = ("[", "{"), ("true", "false", "Infinity", "-Infinity")


class _Row(NamedTuple):
    node: str
    round: int
    group: str | None
    value: Any


def as_cells(row: Sequence[Any]) -> list[Any]:
    """Safe in a spreadsheet. Text that would be read as anything else begins with an apostrophe."""
    slot, node, job, group, at, value = row
    group_cell = "" if group is None else protect_id(group) if group else "'"
    return [slot, protect_id(node), protect_id(job), group_cell, at, _value_cell(value)]


def _value_cell(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False, default=bytes.hex)
    is_plain = value[:1].isalpha() and value == protect_id(value)
    return value if is_plain and not (is_missing(value) or value in _JSON_WORDS) else f"'{value}"


def open_samples(path: Path, keys: ReadingsKeys) -> Table | None:
    """None for any other table, and where keys give its columns other roles."""
    roles = keys.round or "slot", keys.node or "node", keys.at or "at", keys.value or "value"
    if roles != ("slot", "node", "at", "value") or keys.window or keys.columns:
        return None
    try:
        table = open_table(path, HEADER, MAX_ROWS, None, keys.decimal, keys.encoding, keys.sheet)
        return table if all(table.find(name) is not None for name in HEADER) else None
    except BadInput:
        # The reader of all other tables has the better message.
        return None


def read_samples(
    table: Table,
    keys: ReadingsKeys,
    network: Network,
    job: str,
    spec: ReducerSpec,
    node_groups: Mapping[str, str] | None,
) -> ReadingsTable:
    """That job's rows. Every job gets the same rounds, which are the slots of all rows."""
    roles = "round", *HEADER[1:]
    places = [table.find(name) or 0 for name in HEADER]
    columns = dict(zip(roles, table.read(places, ids=[places[1]]), strict=True))
    columns, nodes, others = known_rows(columns, network)
    labels, rounds = assign_rounds(columns["round"], keys, [columns["node"]])
    if None in rounds:
        raise columns["round"].refuse_row(list(rounds).index(None), "give the sample's slot")
    own = _rows_of(columns["job"], job)
    columns = {role: column.where(own) for role, column in columns.items()}
    placed = [(node, n or 0) for node, n, keep in zip(nodes, rounds, own, strict=True) if keep]
    options = options_of(spec)
    values = _values(columns["value"], keys, spec)
    if keeps_origin(spec) and placed:
        times = origins.own_times(columns["at"], keys, [columns["node"]]).at
        stamped = zip(values, placed, times, strict=True)
        values = [None if x is None else [x, node, at] for x, (node, _), at in stamped]
    groups: Sequence[str | None] = [None] * len(placed)
    if options["grouped"]:
        groups = _groups(columns, [node for node, _ in placed], node_groups)
    rows = (_Row(*at, *each) for at, *each in zip(placed, groups, values, strict=True))
    by_node: ByNode = {}
    for row in _windows(rows, options["segment"]) if "segment" in options else rows:
        if row.value is not None:
            reading = row.value if row.group is None else [row.group, row.value]
            by_node.setdefault(row.node, {}).setdefault(row.round, []).append(reading)
    if not by_node:
        log.warning(f"{table.path}: no readings for {f'job {shown(job)}' if job else 'the job'}")
    unknown = count_unknown(others, columns, labels, keys) if others else None
    return ReadingsTable(labels, by_node, unknown, times="utc")


def _rows_of(column: Column, job: str) -> list[bool]:
    """A job without a name takes a file of one job, and a file without names serves any job."""
    cells = column.ids()
    names = list(dict.fromkeys(cells))
    if not job and len(names) > 1:
        raise BadInput(
            f"{column.path} has the samples of the jobs {listed(names)}; "
            "give the scenario with those [[jobs]], or fetch one with --job"
        )
    return [not job or names == [""] or cell == job for cell in cells]


def _groups(columns: Columns, nodes: list[str], node_groups: Mapping[str, str] | None) -> list[str]:
    """As from a live sensor, a sample's own group comes before its node's."""
    column, groups = columns["group"], []
    for row, (cell, name, node) in enumerate(zip(column.cells, column.ids(), nodes, strict=True)):
        if cell:
            groups.append("" if cell == "'" else name)
        elif node_groups:
            groups.append(node_groups[node])
        else:
            raise column.refuse_row(row, "the job goes by groups; group by node, or by nothing")
    return groups


def _values(column: Column, keys: ReadingsKeys, spec: ReducerSpec) -> list[Any]:
    column = numbers.without_codes(column, keys)
    are_numbers = list(map(is_number, column.cells))
    parsed = iter(column.where(are_numbers).numbers(exact=True))
    low, high = keys.valid_range or (-float("inf"), float("inf"))
    takes_anything = bool(spec.digest) or spec.name == "distinct"
    values: list[Any] = []
    for cell, is_figure in zip(column.cells, are_numbers, strict=True):
        if is_figure:
            number = next(parsed) or 0.0
            is_whole = cell.strip().lstrip("-").isdecimal()
            values.append((int(number) if is_whole else number) if low <= number <= high else None)
        elif is_missing(cell):
            values.append(None)
        elif takes_anything or cell in _JSON_WORDS:
            values.append(_other_value(column, cell))
        else:
            raise column.refuse(cell, f"the reducer {spec.name} takes numbers")
    return values


def _other_value(column: Column, cell: str) -> Any:
    if not (cell.startswith(_JSON_STARTS) or cell in _JSON_WORDS):
        return cell.removeprefix("'")
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise column.refuse(cell, "give a list such as [1, 2.5]") from None


def _windows(rows: Iterator[_Row], segment: int) -> Iterator[_Row]:
    """Each is in the round of its last sample. An empty cell begins a signal anew."""
    tails: dict[tuple[str, str | None], list[Any]] = {}
    for row in rows:
        tail = tails.setdefault((row.node, row.group), [])
        if row.value is None:
            tail.clear()
            continue
        tail.append(row.value)
        if len(tail) == segment:
            yield row._replace(value=tail[:])
            del tail[: segment - segment // 2]
