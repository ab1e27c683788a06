"""Which node and which round each row of readings belongs to."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from fractions import Fraction
from typing import Any

from basestation.common.text import counted, listed
from basestation.network.tree import Network
from basestation.scenario.keys import ReadingsKeys
from basestation.scenario.values import span
from basestation.tables import times
from basestation.tables.cells import as_id, is_missing, is_number
from basestation.tables.columns import Column
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

ByNode = dict[str, dict[int, list[Any]]]
Columns = dict[str, Column]
Label = int | float | str
_SAMPLE = 200


def known_rows(columns: Columns, network: Network) -> tuple[Columns, list[str], Columns | None]:
    """The rows of the network's nodes, the node of each, and the other rows if there are any."""
    column, match = columns["node"], _matcher([*network.ids, *network.unreachable])
    node_of = {cell: match(cell) for cell in dict.fromkeys(column.cells)}
    nodes = list(map(node_of.__getitem__, column.cells))
    if "" not in node_of.values():
        return columns, nodes, None
    left_out = Counter(c.strip() for c, node in zip(column.cells, nodes, strict=True) if not node)
    if not any(node_of.values()):
        raise BadInput(
            f"{column.path}: every row is of an unknown node ({listed(left_out, 5)}), while the "
            f"network has {listed(network.ids, 5)}; give the network that they belong to, "
            "or leave out [readings] node to deal the rows out"
        )
    log.warning(
        f"{column.path}: left out {counted(left_out.total(), 'row')} of unknown nodes, the first "
        f"on line {column.lines[nodes.index('')]}: {listed(left_out)}"
    )
    keep, drop = list(map(bool, nodes)), [not node for node in nodes]
    known = {role: each.where(keep) for role, each in columns.items()}
    unknown: Columns = {
        role: columns[role].where(drop) for role in ("node", "round") if role in columns
    }
    return known, list(filter(None, nodes)), unknown


def _matcher(ids: Sequence[str]) -> Callable[[str], str]:
    """A spreadsheet drops the zeros of 007, so 7 matches it if no other id is as close."""

    def loose(node: str) -> str:
        node = as_id(node)
        return node.lstrip("0") or "0" if node.isdecimal() else node

    exact, alike = set(ids), Counter(map(loose, ids))
    close = {key: node for node in ids if alike[key := loose(node)] == 1}

    def match(cell: str) -> str:
        if cell in exact:
            return cell
        return node if (node := as_id(cell)) in exact else close.get(loose(cell), "")

    return match


def shard(rounds: dict[int, list[Any]], nodes: Sequence[str]) -> ByNode:
    """Where a table names no nodes: contiguous blocks, whose sizes differ by one at most."""
    by_node: ByNode = {}
    for number, readings in rounds.items():
        count = len(readings)
        blocks = min(count, len(nodes))
        for i in range(blocks):
            # Fewer readings than nodes are spread over the tree, not heaped near its root.
            node = nodes[i * len(nodes) // blocks]
            block = readings[i * count // blocks : (i + 1) * count // blocks]
            by_node.setdefault(node, {})[number] = block
    return by_node


def assign_rounds(column: Column, keys: ReadingsKeys) -> tuple[list[Label], list[int | None]]:
    """The labels, and each row's round from 1, or None where its cell is empty.

    Numbers and times are put in order; other labels keep the order in which they first appear.
    """
    cells = [cell for cell in dict.fromkeys(column.cells) if not is_missing(cell)]
    length, of_time = span(keys.window) if keys.window else (None, False)
    sample = cells[:: len(cells) // _SAMPLE + 1]
    labels: list[Label]
    if 2 * sum(map(is_number, sample)) >= len(sample):
        if of_time:
            raise BadInput(
                f"{column.path}: {column.name} holds numbers, not dates, so window cannot be "
                f"{keys.window!r}; give it in the column's own unit ({float(length or 0):g} if "
                "that is seconds)"
            )
        key_of: dict[str, Any] = _numbers(column, cells, length)
        labels = order = sorted(set(key_of.values()))
    elif length or 2 * sum(map(times.looks_like_time, sample)) > len(sample):
        key_of, zoned = _times(column, cells, keys)
        order = sorted(set(key_of.values()))
        labels = _time_labels(order, zoned, times.has_no_date(cells[0]))
    else:
        key_of = {cell: as_id(cell) for cell in cells}
        labels = order = list(dict.fromkeys(key_of.values()))
    number = {key: n for n, key in enumerate(order, 1)}
    round_of = {cell: number[key] for cell, key in key_of.items()}
    return labels, list(map(round_of.get, column.cells))


def _numbers(column: Column, cells: list[str], length: Fraction | None) -> dict[str, Any]:
    parsed = dict(zip(column.cells, column.numbers(), strict=True))
    key_of = {}
    for cell in cells:
        # Nanosecond timestamps have more digits than a float holds.
        value: Any = int(cell) if cell.strip().isdecimal() and len(cell) < 20 else parsed[cell]
        if length is not None and length.denominator == 1:
            value = value // length.numerator * length.numerator
        elif length is not None:
            value = float(Fraction(str(value)) // length * length)
        key_of[cell] = int(value) if value == int(value) and abs(value) < 2**63 else float(value)
    return key_of


def _times(column: Column, cells: list[str], keys: ReadingsKeys) -> tuple[dict[str, int], bool]:
    instants, zoned = times.read_times(column, cells, keys.dates)
    length, of_time = span(keys.window) if keys.window else (Fraction(0), True)
    if not of_time:
        raise BadInput(
            f"{column.path}: {column.name} holds times, so window needs a unit; "
            f"write it as {keys.window}s, {keys.window}min or {keys.window}h"
        )
    step = max(round(length * 10**6), 1)
    return {cell: at // step * step for cell, at in zip(cells, instants, strict=True)}, zoned


def _time_labels(instants: Sequence[Any], zoned: bool, clock_only: bool) -> list[Label]:
    # A window round year 1, which some loggers write for an unset clock, starts before it.
    first, last = ((end - times.EPOCH) // times.MICROSECOND for end in (datetime.min, datetime.max))
    moments = (times.EPOCH + times.MICROSECOND * min(max(at, first), last) for at in instants)
    zone = "Z" if zoned else ""
    return [(each.time() if clock_only else each).isoformat() + zone for each in moments]
