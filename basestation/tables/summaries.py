"""Finds the rows that sum up others, such as a spreadsheet's `Total` and `Average`.

A label only raises the question. A row is left out if the table proves it a summary: its label
stands where a time must be, or its figures are those of the rows above. It is kept if it has a node
of its own, or a time and other figures. Any other row that looks like a summary is refused.

A label is `Total`, `Subtotal`, `Sum`, `Mean`, `Average` or a translation, or beside such a row
`Min`, `Max` or `Count`. A row that is rated `average` is a reading. In a network table, and among
ids or groups, only the first cells of the last rows count as labels.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, takewhile
from typing import NamedTuple

from basestation.tables.cells import SUMMARIES, TOTALS, as_number, is_missing, is_number
from basestation.tables.columns import Column
from basestation.tables.times import looks_like_time
from node_agent.errors import BadInput

_MARKS = {"point": ".", "comma": ","}
# By row: the label of each row that has one in some column.
Labels = Mapping[int, str]


class Roles(NamedTuple):
    """The columns of a table of readings, by index."""

    values: Sequence[int]
    node: int | None = None
    round: int | None = None
    group: int | None = None


class Summaries:
    """Collects the rows with such a label. `sample` has the table's first rows."""

    def __init__(self, sample: Sequence[Sequence[str]], width: int, roles: Roles | None) -> None:
        plain = [row for row in sample if len(row) >= width and SUMMARIES.isdisjoint(row)]
        if roles:
            plain = [row for row in plain if row[roles.values[0]].strip()]
        filled = [[row[at] for row in plain if not is_missing(row[at])] for at in range(width)]
        self._roles = roles
        self._full = [at for at, cells in enumerate(filled) if cells and len(cells) == len(plain)]
        self._wordless = {
            at for at, cells in enumerate(filled) if cells and all(map(_is_figure, cells))
        }
        self._labels = defaultdict[int, dict[int, str]](dict)
        # The labelled rows that lack a cell which all plain rows have.
        self._gapped: set[int] = set()

    def add(self, index: int, row: Sequence[str]) -> None:
        for at, cell in enumerate(row):
            if cell in SUMMARIES:
                self._labels[at][index] = cell
        if any(at >= len(row) or not row[at].strip() for at in self._full):
            self._gapped.add(index)

    def find(self, columns: Mapping[int, Column]) -> set[int]:
        """The summary rows, given the columns that were read."""
        if self._roles is None:
            return self._at_end(list(columns.values()))
        values = [columns[at] for at in self._roles.values]
        end = len(values[0].cells)
        while end and is_missing(values[0].cells[end - 1]) and not self._is_labelled(end - 1):
            end -= 1
        found: set[int] = set()
        for at, labels in self._labels.items():
            found |= self._in_column(at, labels, columns, self._roles, end)
        return found

    def footers(self, columns: Mapping[int, Column]) -> set[int]:
        """Rows of readings that have no value, and no time or number where the others have one."""
        if self._roles is None or (at := self._roles.round) is None or at not in self._wordless:
            return set()
        first, *others = (columns[each].cells for each in self._roles.values)
        blank = (row for row, cell in enumerate(first) if not cell or cell.isspace())
        empty = [row for row in blank if not any(cells[row].strip() for cells in others)]
        rounds = columns[at].cells
        words = {cell for cell in {rounds[row] for row in empty} if not _is_figure(cell)}
        return {row for row in empty if rounds[row] in words}

    def _is_labelled(self, row: int) -> bool:
        return any(row in labels for labels in self._labels.values())

    def _at_end(self, columns: Sequence[Column]) -> set[int]:
        """In a table of nodes or links, only the last rows can be summaries."""
        labels = _last(self._labels.get(0, {}), len(columns[0].cells))
        # A label that another row names, as its parent or its link's end, is a node.
        if not labels or any(not set(labels.values()).isdisjoint(c.cells) for c in columns[1:]):
            return set()
        figures = [column for column in columns if column.cells[min(labels)] not in SUMMARIES]
        if not all(_adds_up(labels, column.cells) for column in figures):
            raise _unproven(columns[0], labels)
        return set(labels)

    def _in_column(
        self, at: int, labels: Labels, columns: Mapping[int, Column], roles: Roles, end: int
    ) -> set[int]:
        values = [columns[each] for each in roles.values]
        if at == roles.round and at in self._wordless:
            return set(labels)
        is_name = at in (roles.node, roles.round, roles.group, *roles.values)
        if is_name:
            # Any word may name a node, a round or a group.
            labels = _last(labels, end) if at == 0 else {}
        if TOTALS.isdisjoint(labels.values()) or len(values[0].cells) < len(labels) + 2:
            return set()
        unlike_others = is_name or at in self._wordless or self._gapped >= labels.keys()
        has_node = (
            roles.node is not None and not is_name and _are_apart(labels, columns[roles.node])
        )
        if has_node and not unlike_others:
            return set()
        last = _last(labels, end)
        if all(_adds_up(labels, each.cells, strictly=not unlike_others) for each in values):
            if unlike_others:
                return set(labels)
            # One row among the others, or a row with a time of its own, may add up by chance.
            is_alone = len(labels) == 1 and not last
            is_later = roles.round is not None and _are_apart(labels, columns[roles.round])
            if not (is_alone or is_later):
                return set(labels)
            if _are_ratings(labels):
                return set()
            raise _unproven(values[0], labels)
        has_time = roles.round is not None and all(
            not is_missing(columns[roles.round].cells[row]) for row in labels
        )
        if has_time and not is_name and at not in self._wordless:
            return set()
        if unlike_others:
            raise _unproven(values[0], labels)
        if _are_ratings(last):
            return set()
        raise _unproven(values[0], last)


def _is_figure(cell: str) -> bool:
    return is_number(cell) or looks_like_time(cell)


def _word(label: str) -> str:
    return label.strip(" :").lower()


def _are_ratings(labels: Labels) -> bool:
    return all(_word(label) == "average" for label in labels.values())


def _last(labels: Labels, end: int) -> Labels:
    """The labelled rows just before `end`, unless an earlier row is a total too."""
    last = set(takewhile(labels.__contains__, count(end - 1, -1)))
    totals = {index for index, label in labels.items() if label in TOTALS and index < end}
    is_footer = totals and totals <= last and end - len(last) > 1
    return {row: labels[row] for row in last} if is_footer else {}


def _are_apart(labels: Labels, column: Column) -> bool:
    """Whether a labelled row is of a node, or a time, that has no other kind of row."""
    plain = {cell for row, cell in enumerate(column.cells) if row not in labels}
    own = {column.cells[row] for row in labels} - plain
    return any(not is_missing(cell) and cell not in SUMMARIES for cell in own)


def _unproven(column: Column, labels: Labels) -> BadInput:
    row = min(row for row, label in labels.items() if label in TOTALS)
    label = labels[row].strip()
    return BadInput(
        f"{column.place(row)}: {label!r} looks like a summary, but the table does not prove it "
        f"one; delete the summary rows, or write '{label} with that apostrophe if it is data"
    )


class _Block:
    """The figures of some rows, as far as a summary could state them."""

    def __init__(self) -> None:
        self.rows = 0
        self.total = 0.0
        self.low = math.inf
        self.high = -math.inf

    def add(self, number: float) -> None:
        self.rows += 1
        self.total += number
        self.low = min(self.low, number)
        self.high = max(self.high, number)

    def gives(self, word: str, number: float, rounding: float) -> bool:
        if not self.rows:
            return False
        mean, spread = self.total / self.rows, self.high - self.low
        exact = {"min": self.low, "max": self.high, "cou": self.rows, "avg": mean}
        bounds = {"median": (self.low, self.high), "variance": (0, spread**2)}
        bounds |= dict.fromkeys(("std", "stdev"), (0, spread))
        if word in bounds:
            return bounds[word][0] - rounding <= number <= bounds[word][1] + rounding
        # A row of totals may give a column's mean, and the other way round.
        wanted = [exact[word[:3]]] if word[:3] in exact else [self.total, mean]
        return any(math.isclose(number, each, abs_tol=rounding) for each in wanted)


def _adds_up(labels: Labels, cells: Sequence[str], strictly: bool = False) -> bool:
    """Whether each labelled cell is empty, or follows from its block of rows or from all above.

    A value follows trivially from others that equal it. `strictly`, that alone proves nothing.
    """
    for decimal in _MARKS:
        proofs = []
        for proof in _proofs(labels, cells, decimal):
            if proof is None:
                break
            proofs.append(proof)
        else:
            return any(proofs) or not strictly
    return False


def _proofs(labels: Labels, cells: Sequence[str], decimal: str) -> Iterator[bool | None]:
    """For each labelled cell that is filled: None if it is wrong, else whether it is no trifle."""
    whole, block = _Block(), _Block()
    for index, cell in enumerate(cells):
        number = as_number(_bare(cell), decimal)
        if index not in labels:
            block = _Block() if index - 1 in labels else block
            if number is not None:
                whole.add(number)
                block.add(number)
        elif not is_missing(cell):
            rounding = 0.501 * 0.1 ** len(_bare(cell).partition(_MARKS[decimal])[2])
            sources = [
                each
                for each in (block, whole)
                if number is not None and each.gives(_word(labels[index]), number, rounding)
            ]
            if sources:
                yield any(each.rows > 1 and not each.low == each.high == number for each in sources)
            else:
                yield None


def _bare(cell: str) -> str:
    """Without a unit after it."""
    return cell.strip() if is_number(cell) else cell.strip().partition(" ")[0].removesuffix("%")
