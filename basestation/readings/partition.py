"""Which node and which round each row of readings belongs to."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from basestation.common.text import counted, listed, shown
from basestation.network.tree import Network
from basestation.readings import dates, restarts
from basestation.readings.clocks import rounds_by_time
from basestation.readings.sample_times import may_be_clock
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
    column, match = columns["node"], _matcher([*network.ids, *network.outside])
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


def check_dealing(likely: Column, network: Network, series: Iterable[Hashable] | None) -> None:
    """Rows are to be dealt out, though the `likely` column may say whose they are.

    Where their order counts, `series` tells apart the runs of rows that are known to be separate.
    """
    ids, name = set(likely.cells), shown(likely.name)
    fix = f"set [readings] node, or --node, to {name}"
    otherwise = "to deal the rows out all the same, leave its name empty in `columns`"
    if 2 * len(ids) <= len(likely.cells):
        pairs = set(zip(series or (), likely.cells, strict=False))
        if len(pairs) > len({each for each, _ in pairs}):
            raise BadInput(
                f"{likely.path}: {name} has {listed(sorted(ids), 4)}, whose samples would be taken "
                f"for one signal; {fix}, or group by it; {otherwise}"
            )
        # Any small number is an id of a generated tree.
        numbered = all(str(i) in network.index for i in range(len(network)))
        match = _matcher([*network.ids, *network.outside])
        if not numbered and 2 * sum(bool(match(cell)) for cell in ids) > len(ids):
            raise BadInput(f"{likely.path}: {name} names nodes of the network; {fix}; {otherwise}")
    log.warning(
        f"{likely.path}: dealing the rows out to the nodes in blocks; "
        f"if each row is one node's, {fix}"
    )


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


def assign_rounds(
    column: Column, keys: ReadingsKeys, series: Sequence[Column] | None = None
) -> tuple[list[Label], list[int | None]]:
    """The labels, and each row's round from 1, or None where its cell is empty.

    Numbers and times are put in order; other labels keep the order in which they first appear.
    The `series` columns, if the rows' order counts, tell one sensor's rows from another's.
    """
    cells = [cell for cell in dict.fromkeys(column.cells) if not is_missing(cell)]
    sample = cells[:: len(cells) // _SAMPLE + 1]
    if not cells:
        return [], [None] * len(column.cells)
    if keys.time_format:
        return _times(column, cells, keys, series)
    stated = keys.window or keys.timezone or keys.date or keys.time_order == "rising"
    if 2 * sum(map(is_number, sample)) >= len(sample):
        if keys.window:
            dates.check_numeric_window(column, sample, keys.window)
        if form := dates.padded_clock(cells):
            # This refuses a clock that goes back, as below.
            _times(column, cells, replace(keys, time_format=form, window=None), series)
        if keys.timezone or (form and keys.time_order == "rising"):
            raise BadInput(
                f"{column.path}: {column.name} holds numbers; if they are times, set time_format"
                + (f' = "{form}"' if form else "")
            )
        return _counts(column, cells, keys, series)
    timely = 2 * sum(map(times.looks_like_time, sample)) > len(sample)
    if not keys.dates and dates.are_dotted_clocks(column, sample):
        # This also refuses a clock that goes back, which would merge days.
        clocked = _times(column, cells, replace(keys, time_format="%H.%M.%S"), series)
        if stated or timely:
            return clocked
    elif stated or timely:
        return _times(column, cells, keys, series)
    key_of = {cell: as_id(cell) for cell in cells}
    return _numbered(column, key_of, list(dict.fromkeys(key_of.values())))


def _numbered(
    column: Column, key_of: dict[str, Any], labels: list[Label]
) -> tuple[list[Label], list[int | None]]:
    number = {key: n for n, key in enumerate(labels, 1)}
    round_of = {cell: number[key] for cell, key in key_of.items()}
    return labels, list(map(round_of.get, column.cells))


def _counts(
    column: Column, cells: list[str], keys: ReadingsKeys, series: Sequence[Column] | None
) -> tuple[list[Label], list[int | None]]:
    """Numbers are a clock's if they are cut into windows, or if their column's name says so."""
    numbers = column.numbers()
    key_of = _numbers(dict(zip(column.cells, numbers, strict=True)), cells, keys)
    is_clock = keys.window or keys.time_order == "rising" or may_be_clock(column.name)
    later = {}
    if is_clock and series is not None and keys.time_order != "any":
        restarts.check_counted(column, numbers)
        later = restarts.boots(numbers, restarts.Series(series, len(numbers)))
    if not later:
        return _numbered(column, key_of, sorted(set(key_of.values())))
    if keys.time_order != "rising":
        raise restarts.refuse_restart(column, min(later), can_follow=True)
    starts = [(later.get(row, 1), key_of.get(cell)) for row, cell in enumerate(column.cells)]
    in_order = sorted({start for start in starts if start[1] is not None})
    number = {start: n for n, start in enumerate(in_order, 1)}
    return [f"boot {boot} at {count}" for boot, count in in_order], list(map(number.get, starts))


def _numbers(
    parsed: dict[str, float | None], cells: list[str], keys: ReadingsKeys
) -> dict[str, Any]:
    length = span(keys.window)[0] if keys.window else None
    ends = keys.time_marks == "end"
    key_of = {}
    for cell in cells:
        # Nanosecond timestamps have more digits than a float holds.
        value: Any = int(cell) if cell.strip().isdecimal() and len(cell) < 20 else parsed[cell]
        if length is not None and length.denominator == 1:
            value = _window_start(value, length.numerator, ends)
        elif length is not None:
            value = float(_window_start(Fraction(str(value)), length, ends))
        key_of[cell] = int(value) if value == int(value) and abs(value) < 2**63 else float(value)
    return key_of


def _window_start(count: Any, length: Any, ends_interval: bool) -> Any:
    windows, rest = divmod(count, length)
    return (windows - (ends_interval and not rest)) * length


def _times(
    column: Column, cells: list[str], keys: ReadingsKeys, series: Sequence[Column] | None
) -> tuple[list[Any], list[Any]]:
    if len(cells) == len(column.cells) or len(cells) == len(set(column.cells)):
        return rounds_by_time(column, cells, keys, series)
    filled = list(map(set(cells).__contains__, column.cells))
    series = series and [each.where(filled) for each in series]
    labels, numbers = rounds_by_time(column.where(filled), cells, keys, series)
    rest = iter(numbers)
    return labels, [next(rest) if each else None for each in filled]
