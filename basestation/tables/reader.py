"""The one reader of tables: nodes, links, positions and readings.

The csv module does the parsing. It gives the true line of every row, tells a short row from an
empty cell, and is there on a basestation that is a Pi.
"""

import csv
import logging
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from basestation.common import files
from basestation.common.text import counted, listed, shown
from basestation.tables import formats
from basestation.tables.cells import SUMMARIES, TOTALS, decimal_marks, folded, is_missing
from basestation.tables.columns import Column
from basestation.tables.damage import ShortRows, without_nuls
from basestation.tables.dialect import (
    SEPARATORS,
    Dialect,
    is_comment,
    split,
    with_columns,
    with_header,
    with_names,
)
from basestation.tables.formats import MAX_BYTES, MAX_COLUMNS
from basestation.tables.summaries import Roles, Summaries
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

_SAMPLE_LINES = 200
_SAMPLE_BYTES = 2**18
_BATCH_CELLS = 30_000
_MARKUP = re.compile(r"\s*<(\?xml|!|[A-Za-z][^<>]*>\s*(<|$))")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:(?!.*\n\s*[^\s{}\[\]"])')
# By a file's first bytes.
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive; unpack it, or end its name in .xlsx if it is an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook; save it as .xlsx or CSV",
    b"PAR1\x15": "a Parquet file; end its name in .parquet",
}
_CASES: tuple[Callable[[str], str], ...] = (str, str.lower, str.upper, str.title)

csv.field_size_limit(max(csv.field_size_limit(), 2 * files.MAX_LINE_BYTES))


@dataclass(frozen=True)
class Table:
    """`short_rows` is "pad", "skip", or None to pad only those that leave no doubt.

    `converted` are the lines that stand for a file which is not text with separators.
    """

    path: Path
    dialect: Dialect
    decimal: str | None = None
    encoding: str | None = None
    short_rows: str | None = "pad"
    converted: list[str] | None = field(default=None, repr=False)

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
                raise BadInput(
                    f"{self.path}: two columns are named {shown(alias)} "
                    f"({listed(self.names[i] for i in found)}); rename one, or name all the "
                    "columns in order with `columns`"
                )
            if found:
                return found[0]
        return None

    def read(
        self, indices: Sequence[int], ids: Collection[int] = (), roles: Roles | None = None
    ) -> list[Column]:
        """`ids` are the columns that no row leaves empty.

        A table of readings gives its columns' `roles`, by which summary rows are found anywhere.
        """
        cells: list[list[str]] = [[] for _ in indices]
        lines = array("q")
        summaries = Summaries([row.cells for row in self.dialect.sample], len(self.names), roles)
        rows = self._rows(lines, summaries, max(ids, default=0) + 1, max(indices))
        while batch := list(islice(rows, max(_BATCH_CELLS // len(self.names), 1))):
            # Ids and rounds repeat; sharing their strings halves the memory.
            shared: dict[str, str] = {}
            for column, i in zip(cells, indices, strict=True):
                new = [row[i] for row in batch]
                column += map(shared.setdefault, new, new)
        if not lines:
            raise BadInput(f"{self.path}: no rows below the header; check the file")
        columns = [self._column(*each, lines) for each in zip(indices, cells, strict=True)]
        by_index = dict(zip(indices, columns, strict=True))
        found = summaries.find(by_index)
        footers = summaries.footers(by_index) - found
        self._note_left_out(
            [lines[row] for row in found], "sums up the others", "sum up the others"
        )
        self._note_left_out([lines[row] for row in footers], "has no value", "have no value")
        if not (found or footers):
            return columns
        kept = [row not in found and row not in footers for row in range(len(lines))]
        return [column.where(kept) for column in columns]

    def _column(self, index: int, cells: list[str], lines: Sequence[int]) -> Column:
        units_line = self.dialect.sample[0].start + 1 if self.dialect.unit_words() else 0
        column = Column(self.path, self.names[index], cells, lines, self.decimal)
        return replace(column, marks=self._marks, units_line=units_line, typed=bool(self.converted))

    @cached_property
    def _marks(self) -> frozenset[str]:
        if self.converted:
            return frozenset()
        return frozenset(decimal_marks(c for row in self.dialect.sample for c in row.cells))

    def _note_left_out(self, lines: Sequence[int], of_one: str, of_several: str) -> None:
        if len(lines) == 1:
            log.warning(f"{self.path}: left out line {lines[0]}, which {of_one}")
        elif lines:
            log.warning(
                f"{self.path}: left out {len(lines):,} rows from line {min(lines)} to line "
                f"{max(lines)}, which {of_several}"
            )

    def whole_rows(self, wanted: Collection[int]) -> Iterator[tuple[int, str]]:
        """Each of these lines, with a text that is equal only for rows with equal cells."""
        lines, last = array("q"), max(wanted)
        for row in self._rows(lines, None, len(self.names), 0):
            if lines[-1] in wanted:
                yield lines[-1], "\0".join(map(str.strip, row))
            if lines[-1] == last:
                return

    def _lines(self) -> AbstractContextManager[Iterable[str]]:
        if self.converted is None:
            return files.opened(self.path, self.encoding)
        return nullcontext(self.converted)

    def first_filled(self, index: int) -> Column | None:
        """The column's first cell that is not empty. The rows after it are not read."""
        lines = array("q")
        for row in self._rows(lines, None, len(self.names), index):
            if not is_missing(row[index]):
                return Column(self.path, self.names[index], [row[index]], lines[-1:])
        return None

    def _rows(
        self, lines: "array[int]", summaries: Summaries | None, sure: int, used: int
    ) -> Iterator[list[str]]:
        """Rows of full width. Each one's line joins `lines`, and a labelled row `summaries`.

        No row lacks one of its first `sure` cells, and `used` is the last column that is read.
        """
        separator, _, skip, header, sample, preamble = self.dialect
        width, line, spaced = len(self.names), skip + 1, separator == " "
        short, damaged, full = ShortRows(self.path, width), list[int](), list[str]()
        titles = {case(name) for name in self.names if name for case in _CASES}
        named = next((i for i, name in enumerate(self.names) if name), 0)
        above = (header, *preamble)
        with self._lines() as file:
            reader = split(without_nuls(islice(file, skip, None), damaged, line), separator)
            try:
                for row in reader:
                    if spaced and "" in row:
                        row = self._unspaced(row)
                    text = "".join(row).strip()
                    comment = text[:1] == "#" and self._is_comment(row)
                    again = len(row) > named and row[named] in titles and self._is_header(row, line)
                    if text and row not in above and not (comment or again):
                        if len(row) >= width:
                            full = row
                        elif self.short_rows == "skip" or (
                            sure < len(row) and TOTALS.isdisjoint(row)
                        ):
                            short.add(row, line)
                        if full is row or self.short_rows != "skip":
                            if summaries and not SUMMARIES.isdisjoint(row):
                                summaries.add(len(lines), row)
                            lines.append(line)
                            yield row if len(row) == width else self._resized(row, line, sure)
                    line = skip + reader.line_num + 1
            except csv.Error as error:
                raise BadInput(
                    f"{self.path}, line {line}: broken quotes ({error}); close each quote right "
                    "before a separator, and double any quote inside a cell"
                ) from None
        if self.short_rows is None and lines:
            whole = [row.cells[:width] for row in sample if len(row.cells) >= width]
            short.check([*whole, full[:width]], used, lines[-1])
        short.note("left out" if self.short_rows == "skip" else "taking the last cells as empty")
        if damaged:
            log.warning(
                f"{self.path}: passed over NUL bytes, as a power cut leaves them, on "
                f"{counted(len(damaged), 'line')} from line {damaged[0]}; rows may be lost there"
            )

    def _is_comment(self, row: list[str]) -> bool:
        """Only in text can a row of data be commented out."""
        if self.converted and (len(row) == 1 or any(row[1:])):
            return False
        return is_comment(row, len(self.names), self.dialect.separator == " ")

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
        with files.opened(self.path, self.encoding) as file:
            skip = self.dialect.skip
            head = list(without_nuls(islice(file, skip, skip + _SAMPLE_LINES), []))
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
                f"({listed(self.names)}); put quotes round a cell that holds the separator, "
                "or name all the columns in order with `columns`"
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
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """`known` names help to find the header. `columns` replace it."""
    kind = files.suffix(path)
    if kind in formats.OTHER_WORKBOOKS:
        raise BadInput(f"{path}: a {kind} workbook cannot be read; save it as .xlsx or CSV")
    if sheet is not None and kind not in formats.WORKBOOKS:
        raise BadInput(f"{path}: not an Excel workbook, so it has no sheets; drop `sheet`")
    converted, names, separators = None, None, SEPARATORS
    if kind in formats.SUFFIXES:
        converted, names = formats.convert(path, max_rows, decimal, encoding, sheet)
        lines, separators = _first_lines(converted), (",",)
    else:
        lines = _first_lines_of_text(path, max_rows, encoding)
    try:
        if names is not None:
            found = with_names(lines, names, columns)
        elif columns:
            found = with_columns(lines, columns, separators)
        else:
            found = with_header(lines, set(map(folded, known)), separators)
    except (ValueError, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from None
    if columns and found.header and not found.header[0].startswith("#"):
        log.info(f"{path}: taking {listed(found.header, 4)} for a header, which `columns` replaces")
    return Table(path, found, decimal, encoding, converted=converted)


def _first_lines(source: Iterable[str]) -> list[str]:
    lines, size = list[str](), 0
    for line in without_nuls(source, []):
        lines.append(line)
        size += len(line)
        if (len(lines) >= _SAMPLE_LINES and line.strip()) or size > _SAMPLE_BYTES:
            break
    return lines


def _first_lines_of_text(path: Path, max_rows: int, encoding: str | None) -> list[str]:
    files.check_size(path, MAX_BYTES, max_rows)
    with files.opened(path, binary=True) as file:
        signature = file.read(5)
    for first_bytes, advice in _OTHER_FORMATS.items():
        if signature.startswith(first_bytes):
            raise BadInput(f"{path}: {advice}")
    with files.opened(path, encoding) as file:
        lines = _first_lines(file)
    if lines and "\0" in lines[0]:
        raise files.not_text(path, encoding)
    start = "".join(lines[:5])
    if _MARKUP.match(start):
        raise BadInput(f"{path}: XML or HTML, not a table; export it as CSV")
    if _JSON.match(start):
        raise BadInput(f"{path}: JSON; if each line is one row's object, end its name in .jsonl")
    if lines and max(map(lines[0].count, ",;\t|")) >= MAX_COLUMNS:
        raise formats.too_wide(path)
    return lines
