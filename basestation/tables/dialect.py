"""Works out from a table's first lines its separator, its header and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from basestation.common.text import listed
from basestation.tables.cells import folded, is_missing, is_number

# Where several fit equally, the earlier wins: commas and spaces also occur inside cells.
SEPARATORS: tuple[str, ...] = ("\t", ";", "|", ",", " ")
MAX_TITLE_ROWS = 100
# The rows that InfluxDB writes above each table of its annotated CSV.
_ANNOTATIONS = frozenset({"#group", "#datatype", "#default"})
_ROW_NUMBER = re.compile(r'"\d+"')
_ROW_NAME = re.compile(r'"[^\W\d][^"]*"[ \t]')
_FIGURE = re.compile(r"\s*[-+\u2212]?[.,]?\d")


class Row(NamedTuple):
    """It takes up `lines[start:end]`."""

    start: int
    end: int
    cells: list[str]


class Dialect(NamedTuple):
    """`skip` lines come before the rows. `header` is the file's own, if it has one.

    `preamble` are other rows that stand above the data, and recur where files were joined.
    """

    separator: str
    names: tuple[str, ...]
    skip: int
    header: list[str] | None
    sample: list[Row]
    preamble: tuple[list[str], ...] = ()

    def unit_words(self) -> list[str]:
        """If the first row has no figure, its words that stand over columns of figures."""
        if not self.sample or any(map(_FIGURE.match, first := self.sample[0].cells)):
            return []
        body = [row.cells for row in self.sample if any(map(_FIGURE.match, row.cells))]
        later = {cell for cells in body for cell in cells}
        return [
            word
            for i, word in enumerate(first)
            if not is_missing(word) and word not in later
            if (filled := [row[i] for row in body if i < len(row) and not is_missing(row[i])])
            if all(map(_FIGURE.match, filled))
        ]

    def without_first_row(self) -> "Dialect":
        first, *rest = self.sample
        return self._replace(skip=first.end, sample=rest, preamble=(*self.preamble, first.cells))


def split(lines: Iterable[str], separator: str, *, strict: bool = True) -> Any:
    """A csv reader. Between spaces it keeps empty cells, which may be gaps or only alignment."""
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def with_header(lines: Sequence[str], known: Collection[str], separators: Sequence[str]) -> Dialect:
    """The header is the row that fits the rows below it and has the most `known` folded names."""
    if toa5 := _toa5(lines):
        return toa5
    found: list[tuple[tuple[Any, ...], Dialect]] = []
    over_numbers: list[tuple[tuple[Any, ...], Dialect]] = []
    for separator in separators:
        rows = _rows(lines, separator)
        if by_r := _with_row_names(lines, rows, separator):
            return by_r
        for i, row in enumerate(rows[:MAX_TITLE_ROWS]):
            cells = row.cells[1:] if separator == " " and row.cells[0] == "#" else row.cells
            below = rows[i + 1 :]
            matches = len({folded(cell) for cell in cells}.intersection(known))
            fitting = sum(_fits(each.cells, len(_trimmed(cells))) for each in below[:20])
            fits = fitting * 2 >= min(len(below), 20) and bool(below or matches)
            # Split at its spaces, a row of data with commas would look like words.
            parts = re.split(r"[ ,;|]", " ".join(cells)) if separator == " " else cells
            wordy = not any(map(is_number, parts))
            words = sum(bool(cell.strip()) for cell in cells) if wordy or matches else 0
            whole = separator != " " or not any(cell[-1] in ",;" for cell in cells)
            plain = not row.cells[0].startswith("#") or (separator != " " and row.cells[0] == "#")
            score = (matches > 0, fits, matches, whole, plain, words, len(cells))
            if not matches and not wordy:
                score = (False, fits, 0, whole, plain, 0, 0)
            names = tuple(cell.strip() for cell in _trimmed(cells))
            found.append((score, Dialect(separator, names, row.end, row.cells, below)))
            parted = separator != " " and fits and wordy and words > 1
            if parted and any(is_number(cell) for each in below[:20] for cell in each.cells):
                over_numbers.append(found[-1])
    if not found:
        raise ValueError("it is empty; check the path")
    score, dialect = max(found, key=lambda each: each[0])
    if dialect.separator == " " or len(dialect.names) == 1:
        # A title may mention a known name, while the header below it spells that another way.
        lower = [each for each in over_numbers if each[1].skip > dialect.skip]
        score, dialect = max(lower, key=lambda each: each[0], default=(score, dialect))
    if not score[0] and _lacks_header(lines, dialect):
        raise ValueError('it has no header; name its columns in order, as columns = ["a", "b"]')
    if row_of_data := _data_among_titles(lines, dialect):
        raise ValueError(
            f"line {row_of_data.start + 1} looks like data, but stands above the header on line "
            f"{dialect.skip}; put one header above all the data, or delete the rows above it"
        )
    return dialect


def _data_among_titles(lines: Sequence[str], dialect: Dialect) -> Row | None:
    """Files are joined, and loggers add a column or write their header only after a restart."""
    width, names = len(dialect.names), set(map(folded, dialect.names))
    above = _rows(lines[: dialect.skip], dialect.separator)[:-1]
    titles = [row for row in above if not row.cells[0].startswith("#")]
    if not (titles and dialect.sample):
        return None
    for row, below in pairwise(titles):
        own = {folded(cell) for cell in row.cells if cell.strip()}
        is_header = len(own & names) > max(1, len(own) / 2)
        if is_header and any(map(is_number, below.cells)):
            return below
    last = titles[-1]
    shapes = [_figures(row.cells) for row in dialect.sample]
    if width == 1:
        could_be_data = is_number(last.cells[0]) or not any(map(any, shapes))
    else:
        # A title such as `Latitude,52.1` begins with a word.
        could_be_data = bool(_FIGURE.match(last.cells[0])) and any(map(is_number, last.cells))
    is_full = len(_trimmed(last.cells)) == width
    return last if could_be_data and is_full and _figures(last.cells) in shapes else None


def _figures(cells: list[str]) -> list[bool]:
    return [bool(_FIGURE.match(cell)) for cell in _trimmed(cells)]


def _with_row_names(lines: Sequence[str], rows: list[Row], separator: str) -> Dialect | None:
    """R writes each row's number or name in quotes before its cells, in a column with no name."""
    if len(rows) < 2:
        return None
    header, *body = rows
    quoted = separator.join(f'"{name}"' for name in header.cells)
    are_unique = len({row.cells[0] for row in body}) == len(body)
    are_named = all(
        len(row.cells) == len(header.cells) + 1
        and (_ROW_NUMBER.match(lines[row.start]) or _ROW_NAME.match(lines[row.start]))
        for row in body
    )
    # Other programs get one cell more by ending each row with a separator.
    are_full = any(row.cells[-1].strip() for row in body)
    if lines[header.start].strip() != quoted or not (are_unique and are_named and are_full):
        return None
    return Dialect(separator, ("", *header.cells), header.end, header.cells, body)


def _toa5(lines: Sequence[str]) -> Dialect | None:
    """Campbell's loggers write four rows first: the station, names, units and kinds of sample."""
    for separator in SEPARATORS[:-1]:
        if lines and lines[0].replace('"', "").startswith("TOA5" + separator):
            rows = _rows(lines, separator)
            if len(rows) > 1:
                names = tuple(cell.strip() for cell in _trimmed(rows[1].cells))
                above = [row for row in rows[:4] if row.start < 4]
                above[2:] = [row for row in above[2:] if not _FIGURE.match(row.cells[0])]
                preamble, below = tuple(row.cells for row in above), rows[len(above) :]
                return Dialect(separator, names, above[-1].end, rows[1].cells, below, preamble)
    return None


def with_names(
    lines: Sequence[str], own: tuple[str, ...], columns: tuple[str, ...] | None
) -> Dialect:
    """For a format that names its columns apart from its rows. `columns` replace those names."""
    if not own:
        raise ValueError("it is empty; check the path")
    if columns and len(columns) != len(own):
        raise ValueError(f"it has {listed(own, 20)}, but `columns` has {len(columns)}; name each")
    return Dialect(",", columns or own, 0, None, _rows(lines, ","))


def with_columns(
    lines: Sequence[str], names: tuple[str, ...], separators: Sequence[str]
) -> Dialect:
    """For a file whose columns the user named. Its own header, if any, is passed over."""

    def score(separator: str) -> tuple[int, int]:
        rows = [row.cells for row in by_separator[separator]]
        fitting = [cells for cells in rows if _fits(cells, len(names))]
        return sum(is_number(cell) for cells in fitting for cell in cells), len(fitting)

    by_separator = {separator: _rows(lines, separator) for separator in SEPARATORS}
    # Blanks between spaces may be empty cells; the reader of the rows decides that.
    by_separator[" "] = [
        row._replace(cells=gapped[: len(names)])
        if len(row.cells) < len(names) and _fits(gapped, len(names))
        else row
        for row in by_separator[" "]
        for gapped in [lines[row.start].lstrip().rstrip("\r\n").split(" ")]
    ]
    separator = max(separators, key=score)
    rows = by_separator[separator]
    if not rows:
        raise ValueError("it is empty; check the path")
    if sum(_fits(row.cells, len(names)) for row in rows) * 4 < len(rows):
        width = max(_usual_width(each) for each in map(by_separator.get, separators) if each)
        raise ValueError(f"its rows have {width} cells, but `columns` has {len(names)}; name each")
    header, wanted = None, [folded(name) for name in names]
    while len(rows) > 1 and _is_preamble(rows, wanted):
        header, rows = rows[0].cells, rows[1:]
        own = [folded(cell) for cell in _trimmed(header)]
        if own != wanted and sorted(own) == sorted(wanted):
            raise ValueError(f"its header, {listed(header)}, contradicts `columns`; drop that key")
    return Dialect(separator, names, rows[0].start, header, rows)


def _rows(lines: Sequence[str], separator: str) -> list[Row]:
    rows, start, reader = [], 0, split(lines, separator, strict=False)
    for cells in reader:
        if "".join(cells).strip():
            kept = [cell for cell in cells if cell] if separator == " " else cells
            rows.append(Row(start, reader.line_num, kept))
        start = reader.line_num
    return rows


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _fits(cells: list[str], width: int) -> bool:
    return len(_trimmed(cells)) <= width <= len(cells)


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def is_comment(cells: list[str], width: int, spaced: bool = True) -> bool:
    """A full row may also begin with an id such as #7, or with a spreadsheet's #N/A."""
    first = cells[0].strip()
    if first in _ANNOTATIONS:
        return True
    if first == "#" and not spaced and "".join(cells[1:]).strip():
        return not _fits(cells, width)
    return first.startswith("#") and (first[:2] in ("#", "# ") or not _fits(cells, width))


def _lacks_header(lines: Sequence[str], dialect: Dialect) -> bool:
    """Under the wrong separator, a row of numbers looks like one long name."""
    header = lines[dialect.skip - 1]
    return any(
        row.cells and sum(map(is_number, row.cells)) * 2 > len(row.cells)
        for separator in SEPARATORS
        for row in _rows([header], separator)
    )


def _is_preamble(rows: list[Row], wanted: list[str]) -> bool:
    """Whether the first row is a comment, title or header. In doubt it is data."""
    cells, body = rows[0].cells, [row.cells for row in rows[max(1, len(rows) // 2) :]]
    if is_comment(cells, len(wanted)) or sorted(map(folded, _trimmed(cells))) == sorted(wanted):
        return True
    later = {cell for row in rows[1:] if row.cells != cells for cell in row.cells}
    if cells[0].strip() and cells[0] in later:
        return False
    numeric = [
        i
        for i in range(len(wanted))
        if (filled := [row[i] for row in body if i < len(row) and not is_missing(row[i])])
        and all(map(is_number, filled))
    ]
    own = [cells[i] for i in numeric if i < len(cells)]
    if len(_trimmed(cells)) == 1 < len(wanted):
        return not is_number(cells[0])
    if len(cells) != len(wanted):
        return not is_number(cells[0]) and not (own and all(map(is_number, own)))
    return not any(map(is_number, own)) and not all(map(is_missing, own))
