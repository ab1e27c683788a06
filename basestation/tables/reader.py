"""The one reader of tables: nodes, links, positions and readings.

The csv module does the parsing. It gives the true line of every row, tells a short row from an
empty cell, and is there on a basestation that is a Pi.
"""

import csv
import logging
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from basestation.common import files
from basestation.common.text import counted, listed, shown
from basestation.tables.cells import TOTALS, decimal_marks, folded, is_missing
from basestation.tables.columns import Column
from basestation.tables.dialect import Dialect, is_comment, split, with_columns, with_header
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

MAX_BYTES = 2**31
MAX_COLUMNS = 10_000
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 2**18
_BATCH_CELLS = 30_000
_CASES: tuple[Callable[[str], str], ...] = (str, str.lower, str.upper, str.title)

csv.field_size_limit(max(csv.field_size_limit(), 2 * files.MAX_LINE_BYTES))


@dataclass(frozen=True)
class Table:
    path: Path
    dialect: Dialect
    decimal: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.dialect.names

    def find(self, *aliases: str, exact: bool = False) -> int | None:
        """The column with the first of these names that any has. `exact` spelling breaks ties."""
        for alias in aliases:
            found = [i for i, name in enumerate(self.names) if folded(name) == folded(alias)]
            if exact:
                found = [i for i in found if self.names[i] == alias] or found
            if len(found) > 1:
                raise BadInput(f"{self.path}: two columns are named {shown(alias)}; rename one")
            if found:
                return found[0]
        return None

    def read(self, indices: Sequence[int], ids: Collection[int] = ()) -> list[Column]:
        """`ids` are the columns that no row leaves empty."""
        cells: list[list[str]] = [[] for _ in indices]
        lines, totals = array("q"), list[int]()
        rows = self._rows(lines, totals, max(ids, default=0) + 1)
        while batch := list(islice(rows, max(_BATCH_CELLS // len(self.names), 1))):
            # Ids and rounds repeat; sharing their strings halves the memory.
            shared: dict[str, str] = {}
            for column, i in zip(cells, indices, strict=True):
                new = [row[i] for row in batch]
                column += map(shared.setdefault, new, new)
        if len(lines) > 2 and totals == [lines[-1]]:
            log.warning(f"{self.path}: left out line {lines.pop()}, which sums up the others")
            cells = [column[:-1] for column in cells]
        if not lines:
            raise BadInput(f"{self.path}: no rows below the header; check the file")
        marks = frozenset(decimal_marks(c for row in self.dialect.sample for c in row.cells))
        return [
            Column(self.path, self.names[i], column, lines, self.decimal, marks)
            for i, column in zip(indices, cells, strict=True)
        ]

    def first_filled(self, index: int) -> Column | None:
        """The column's first cell that is not empty. The rows after it are not read."""
        lines = array("q")
        for row in self._rows(lines, [], len(self.names)):
            if not is_missing(row[index]):
                return Column(self.path, self.names[index], [row[index]], lines[-1:])
        return None

    def _rows(self, lines: "array[int]", totals: list[int], sure: int) -> Iterator[list[str]]:
        """Rows of full width. Each one's line joins `lines`, and perhaps `totals`."""
        separator, _, skip, header, _ = self.dialect
        width, line, spaced = len(self.names), skip + 1, separator == " "
        short = array("q")
        titles = {case(name) for name in self.names if name for case in _CASES}
        with files.opened(self.path) as file:
            reader = split(islice(file, skip, None), separator)
            try:
                for row in reader:
                    if spaced and "" in row:
                        row = self._unspaced(row)
                    text = "".join(row).strip()
                    comment = text[:1] == "#" and is_comment(row, width, spaced)
                    again = bool(text) and row[0] in titles and self._is_header(row, line)
                    if text and row != header and not (comment or again):
                        lines.append(line)
                        if row[0] in TOTALS:
                            totals.append(line)
                        if sure < len(row) < width:
                            short.append(line)
                        yield row if len(row) == width else self._resized(row, line, sure)
                    line = skip + reader.line_num + 1
            except csv.Error as error:
                raise BadInput(
                    f"{self.path}, line {line}: broken quotes ({error}); close each quote right "
                    "before a separator, and double any quote inside a cell"
                ) from None
        if short:
            log.warning(
                f"{self.path}: {counted(len(short), 'row')} with fewer than {width} cells, the "
                f"first on line {short[0]}; taking the last cells as empty"
            )

    def _is_header(self, row: list[str], line: int) -> bool:
        """Joined exports repeat their header, and may have changed their columns' order."""
        own, ours = ([folded(cell) for cell in cells if cell] for cells in (row, self.names))
        if own != ours and len(set(own) & set(ours)) > max(1, len(ours) / 2):
            raise BadInput(
                f"{self.path}, line {line}: a second header with other columns, {listed(row)}; "
                "give all parts of the file the same columns in the same order"
            )
        return own == ours

    @cached_property
    def _indent(self) -> int | None:
        """Spaces before every row, if single spaces part the cells; None if they are aligned."""
        with files.opened(self.path) as file:
            head = list(islice(file, self.dialect.skip, self.dialect.skip + _SAMPLE_LINES))
        lines = [line for line in head if line.strip() and not line.startswith("#")]
        full = [line for line in lines if len(line.split()) == len(self.names)]
        indents = {len(line) - len(line.lstrip()) for line in full or lines}
        if len(indents) > 1 or any("  " in line.strip() for line in full):
            return None
        return min(indents, default=0)

    def _unspaced(self, row: list[str]) -> list[str]:
        """Two spaces stand for an empty cell, unless the row is full without it."""
        filled = [cell for cell in row if cell]
        if len(filled) >= len(self.names) or self._indent is None or any(row[: self._indent]):
            return filled
        return row[self._indent :]

    def _resized(self, row: list[str], line: int, sure: int) -> list[str]:
        width, place = len(self.names), f"{self.path}, line {line}"
        if len(row) > width and "".join(row[width:]).strip():
            raise BadInput(
                f"{place}: {len(row)} cells, but the table has {width} columns "
                f"({listed(self.names)}); put quotes round a cell that holds the separator"
            )
        if sure < len(row) < width and self.dialect.separator == " ":
            raise BadInput(
                f"{place}: {len(row)} cells for {width} columns, and the spaces do not show which "
                "is empty; write NaN in its place"
            )
        return row + [""] * (width - len(row))


def open_table(
    path: Path,
    known: Iterable[str],
    max_rows: int,
    columns: tuple[str, ...] | None = None,
    decimal: str | None = None,
) -> Table:
    """`known` names help to find the header. `columns` replace it."""
    files.check_size(path, MAX_BYTES, max_rows)
    lines, size = list[str](), 0
    with files.opened(path) as file:
        for line in file:
            lines.append(line)
            size += len(line)
            if (len(lines) >= _SAMPLE_LINES and line.strip()) or size > _SAMPLE_BYTES:
                break
    if lines and "\0" in lines[0]:
        raise files.not_text(path)
    if lines and max(map(lines[0].count, ",;\t|")) >= MAX_COLUMNS:
        raise BadInput(f"{path}: over the limit of {MAX_COLUMNS:,} columns; put records in rows")
    try:
        if not columns:
            return Table(path, with_header(lines, set(map(folded, known))), decimal)
        found = with_columns(lines, columns)
    except (ValueError, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from None
    if found.header and not found.header[0].startswith("#"):
        log.info(f"{path}: taking {listed(found.header, 4)} for a header, which `columns` replaces")
    return Table(path, found, decimal)
