"""Finds the rows that sum up others, such as a spreadsheet's `Total` and `Average`."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count, takewhile

from basestation.tables.cells import SUMMARIES, TOTALS, as_number, is_missing, is_number
from basestation.tables.times import looks_like_time

_MARKS = {"point": ".", "comma": ","}


class Summaries:
    """Collects the rows with such a label. `sample` has the table's first rows."""

    def __init__(self, sample: Sequence[Sequence[str]], width: int) -> None:
        plain = [row for row in sample if len(row) >= width and SUMMARIES.isdisjoint(row)]
        filled = [[row[at] for row in plain if not is_missing(row[at])] for at in range(width)]
        self._full = [at for at, cells in enumerate(filled) if cells and len(cells) == len(plain)]
        self._wordless = {
            at
            for at, cells in enumerate(filled)
            if cells and all(is_number(cell) or looks_like_time(cell) for cell in cells)
        }
        # By column and then by row; and the rows that lack a cell which all plain rows have.
        self._labels = defaultdict[int, dict[int, str]](dict)
        self._gapped: set[int] = set()

    def add(self, index: int, row: Sequence[str]) -> None:
        for at, cell in enumerate(row):
            if cell in SUMMARIES:
                self._labels[at][index] = cell
        if any(at >= len(row) or not row[at].strip() for at in self._full):
            self._gapped.add(index)

    def at_end(self, rows: int) -> set[int]:
        """The last rows, if their first cells have labels that no other row has."""
        return _last(self._labels.get(0, {}), rows)

    def among(self, values: Sequence[str], names: Collection[int]) -> set[int]:
        """In a table with one column of `values`. Any word may be a name in the columns `names`.

        `average` may also be a rating, and `total` a kind of reading. So a label counts only where
        more speaks for it: the rows are the last, or unlike the others, or their figures add up.
        """
        end = len(values)
        while end and is_missing(values[end - 1]) and end - 1 not in self._labels.get(0, ()):
            end -= 1
        found = _last(self._labels.get(0, {}), end)
        for at, labels in self._labels.items():
            if at in names or TOTALS.isdisjoint(labels.values()) or len(values) < len(labels) + 2:
                continue
            if at in self._wordless or self._gapped >= labels.keys() or _add_up(labels, values):
                found |= labels.keys()
            elif any(each.strip(" :").lower() != "average" for each in labels.values()):
                found |= _last(labels, end)
        return found


def _last(labels: dict[int, str], end: int) -> set[int]:
    """The labelled rows just before `end`, unless an earlier row is a total too."""
    last = set(takewhile(labels.__contains__, count(end - 1, -1)))
    totals = {index for index, label in labels.items() if label in TOTALS and index < end}
    return last if totals and totals <= last and end - len(last) > 1 else set()


def _add_up(labels: dict[int, str], values: Sequence[str]) -> bool:
    return any(all(_checks(labels, values, decimal)) for decimal in _MARKS)


def _checks(labels: dict[int, str], values: Sequence[str], decimal: str) -> Iterator[bool]:
    """For each total, whether it is the sum or the mean of its block of rows, or of all above."""
    whole = block = (0.0, 0)
    for index, cell in enumerate(values):
        number = None if is_missing(cell) else as_number(cell, decimal)
        if index not in labels:
            block = (0.0, 0) if index - 1 in labels else block
            if number is not None:
                whole, block = ((total + number, rows + 1) for total, rows in (whole, block))
        elif labels[index] in TOTALS:
            rounding = 0.501 * 0.1 ** len(cell.strip().partition(_MARKS[decimal])[2])
            yield number is not None and any(
                rows > 1 and math.isclose(number, total / by, abs_tol=rounding)
                for total, rows in (block, whole)
                for by in (1, rows)
            )
