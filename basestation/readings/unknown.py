"""Keeps count of the rows of readings whose node is not in the network."""

import contextlib
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

from basestation.readings.partition import Label, assign_rounds
from basestation.scenario.keys import ReadingsKeys
from basestation.tables.cells import is_number
from basestation.tables.columns import Column
from basestation.tables.times import looks_like_time
from node_agent.errors import BadInput

# These keep a record small, whatever the column holds.
_MOST_NAMED, _LONGEST_ID = 10, 100


class UnknownRows(NamedTuple):
    """Rows by id in the whole table; and by round, its rows and the ids that have most of them."""

    by_node: dict[str, int]
    by_round: dict[int, tuple[int, list[str]]]


def count_unknown(
    unknown: dict[str, Column], known: dict[str, Column], labels: list[Label], keys: ReadingsKeys
) -> UnknownRows:
    """Both are columns by role, and `labels` are the rounds of the known rows."""
    nodes = [cell.strip() for cell in unknown["node"].cells]
    rounds = _labels(unknown["round"], known["round"], keys) if "round" in known else None
    numbers = {label: number for number, label in enumerate(labels, 1)}
    counts = defaultdict[int, Counter[str]](Counter)
    for node, label in zip(nodes, rounds or repeat(labels[0]), strict=False):
        if label is not None and label in numbers:
            counts[numbers[label]][node] += 1
    by_round = {
        number: (rows.total(), [node[:_LONGEST_ID] for node, _ in rows.most_common(_MOST_NAMED)])
        for number, rows in counts.items()
    }
    return UnknownRows(dict(Counter(nodes).most_common()), by_round)


def _labels(unknown: Column, known: Column, keys: ReadingsKeys) -> list[Label | None]:
    """Rows that are left out may hold anything, so they must neither make a round nor stop a run.

    They are read alone if that works, else with the known rows, which may show how dates are
    written. Failing that, only the cells that a known row has too are placed.
    """
    kinds = {_kind(cell) for cell in known.cells[:: len(known.cells) // 200 + 1]}
    alike = [cell for cell in dict.fromkeys(unknown.cells) if _kind(cell) in kinds]
    label_of: dict[str, Label] = {}
    for own, others in ((alike, []), (alike, known.cells), ([], known.cells)):
        cells = own + others
        with contextlib.suppress(BadInput):
            labels, numbers = assign_rounds(
                replace(known, cells=cells, lines=range(len(cells))), keys
            )
            label_of = {cell: labels[n - 1] for cell, n in zip(cells, numbers, strict=True) if n}
            break
    return list(map(label_of.get, unknown.cells))


def _kind(cell: str) -> str:
    return "number" if is_number(cell) else "time" if looks_like_time(cell) else "text"
