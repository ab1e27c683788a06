"""Workbooks, Parquet and JSON lines, as the lines of a CSV file.

Their cells then pass the same checks as those of any other table.
"""

import csv
import json
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

from basestation.common import files
from basestation.common.text import listed, shown
from node_agent.errors import BadInput

MAX_BYTES = 2**31
MAX_COLUMNS = 10_000
WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*WORKBOOKS, *_PARQUET, *_JSON_LINES)
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")

_BATCH_ROWS = 2048
# openpyxl checks little, so a damaged workbook raises any of these.
_BROKEN = (zipfile.BadZipFile, zlib.error, SyntaxError, LookupError, ValueError, TypeError)


class Converted(NamedTuple):
    """One line for each row. `names` are those of a format that has no header among its rows."""

    lines: list[str]
    names: tuple[str, ...] | None = None


def convert(
    path: Path, max_rows: int, decimal: str | None, encoding: str | None, sheet: str | None
) -> Converted:
    """For a file with one of the SUFFIXES. Its numbers are written with the `decimal` mark."""
    kind, lines = files.suffix(path), Lines(path, max_rows, decimal)
    files.check_size(path, MAX_BYTES, max_rows if kind in _JSON_LINES else None)
    with files.opened(path, encoding, binary=kind not in _JSON_LINES) as file:
        if kind in WORKBOOKS:
            _read_workbook(file, sheet, lines)
            return Converted(lines.padded())
        names = _read_parquet(file, lines) if kind in _PARQUET else _read_json_lines(file, lines)
    return Converted(lines.padded(), tuple(names))


class Lines:
    """Collects rows of any values as text, within the limits of a table."""

    def __init__(self, path: Path, max_rows: int, decimal: str | None) -> None:
        self.path = path
        self._max_rows = max_rows
        self._mark = "," if decimal == "comma" else "."
        self._lines: list[str] = []
        self._widths: list[int] = []
        self._size = 0
        self._writer = csv.writer(SimpleNamespace(write=self._lines.append), lineterminator="")

    def add(self, row: Iterable[Any]) -> None:
        cells = list(map(self._cell, row)) or [""]
        self._writer.writerow(cells)
        self._widths.append(len(cells))
        self._size += len(self._lines[-1])
        self.check_limits(len(self._lines) - 1, len(cells), self._size)

    def check_limits(self, rows: int, columns: int, size: int) -> None:
        if columns > MAX_COLUMNS:
            raise too_wide(self.path)
        if rows > self._max_rows:
            raise files.over_limit(self.path, f"{self._max_rows:,} rows")
        if size > MAX_BYTES:
            raise files.over_limit(self.path, f"{MAX_BYTES >> 20:,} MB")

    def padded(self) -> list[str]:
        """All rows get the width of the widest, as when a spreadsheet saves them."""
        widest = max(self._widths, default=0)
        self.check_limits(0, widest, self._size + widest * len(self._widths) - sum(self._widths))
        for row, width in enumerate(self._widths):
            self._lines[row] += "," * (widest - width) + "\n"
        return self._lines

    def _cell(self, value: Any) -> str:
        if isinstance(value, str):
            # A row stays on one line, so that a message can name it by its number.
            return value.replace("\r", " ").replace("\n", " ")
        if value is None:
            return ""
        if isinstance(value, timedelta):
            value = value.total_seconds()
        if isinstance(value, float | Decimal):
            return "" if math.isnan(value) else str(value).replace(".", self._mark)
        return as_text(value)


def as_text(value: Any) -> str:
    if isinstance(value, datetime):
        # Workbooks and pandas have no dates but those at midnight.
        return value.isoformat(" ").removesuffix(f" {time()}")
    return str(value)


def too_wide(path: Path) -> BadInput:
    return BadInput(f"{path}: over the limit of {MAX_COLUMNS:,} columns; put records in rows")


def _read_workbook(file: IO[bytes], name: str | None, lines: Lines) -> None:
    import openpyxl

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        lines.check_limits(0, 0, unpacked)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            for row in _sheet_rows(_choose_sheet(lines.path, book.worksheets, name)):
                lines.add(row)
    except _BROKEN as error:
        raise BadInput(
            f"{lines.path}: not a valid Excel workbook ({str(error)[:200]}); "
            "save it again as .xlsx, without a password, or as CSV"
        ) from None


def _choose_sheet(path: Path, sheets: Sequence[Any], name: str | None) -> Any:
    if name is not None:
        chosen = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]
        if not chosen:
            titles = listed([sheet.title for sheet in sheets], 20)
            raise BadInput(f"{path}: no sheet {shown(name)}; it has {titles}")
        return chosen[0]
    filled = [sheet for sheet in sheets if any(_sheet_rows(sheet))]
    if len(filled) > 1:
        titles = listed([sheet.title for sheet in filled], 20)
        raise BadInput(f"{path}: which sheet holds the table? Set `sheet` to one of {titles}")
    return (filled or sheets)[0]


def _sheet_rows(sheet: Any) -> Iterator[list[Any]]:
    # Some programs state a size that is too small, and the rest would be cut off.
    sheet.reset_dimensions()
    for row in map(list, sheet.iter_rows(values_only=True)):
        while row and row[-1] in (None, ""):
            row.pop()
        yield [_as_clock(cell) if isinstance(cell, timedelta) else cell for cell in row]


def _as_clock(duration: timedelta) -> str:
    """As the workbook shows it. Meters give times of day this type, so as to reach 24:00."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    sign = "-" if duration < timedelta(0) else ""
    return f"{sign}{hours:02}{str(rest).removeprefix('0')}"


def _read_parquet(file: IO[bytes], lines: Lines) -> list[str]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise BadInput(
            f"{lines.path}: Parquet needs PyArrow; in Rootward's folder, "
            "run `.venv/bin/pip install '.[parquet]'`"
        ) from None

    def values(column: Any) -> Any:
        if column.type == pyarrow.float32():
            # By way of its text, 20.1 does not become 20.100000381.
            column = column.cast(pyarrow.string()).cast(pyarrow.float64())
        elif getattr(column.type, "unit", None) == "ns":
            # Python's times end at microseconds.
            column = column.cast(in_microseconds(column.type), safe=False)
        return column.to_pylist()

    def in_microseconds(kind: Any) -> Any:
        if pyarrow.types.is_timestamp(kind):
            return pyarrow.timestamp("us", kind.tz)
        return pyarrow.duration("us") if pyarrow.types.is_duration(kind) else pyarrow.time64("us")

    try:
        parquet = pyarrow.parquet.ParquetFile(file)
        about = parquet.metadata
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        lines.check_limits(about.num_rows, about.num_columns, size)
        for batch in parquet.iter_batches(_BATCH_ROWS):
            columns = pyarrow.Table.from_batches([batch]).flatten().columns
            for row in zip(*map(values, columns), strict=True):
                lines.add(row)
        return list(parquet.schema_arrow.empty_table().flatten().column_names)
    except (pyarrow.ArrowException, OSError, OverflowError, ValueError) as error:
        raise BadInput(
            f"{lines.path}: not a valid Parquet file ({str(error)[:200]}); write it again"
        ) from None


def _read_json_lines(file: IO[str], lines: Lines) -> list[str]:
    names: dict[str, None] = {}
    for number, line in enumerate(file, 1):
        try:
            record = json.loads(line) if line.strip() else {}
            if not isinstance(record, dict):
                raise ValueError("it is not in braces")
            cells = dict(_flattened(record))
        except (ValueError, RecursionError) as error:
            raise BadInput(
                f"{lines.path}, line {number}: not a JSON object "
                f"({getattr(error, 'msg', error)}); correct or delete the line"
            ) from None
        if not cells.keys() <= names.keys():
            names |= dict.fromkeys(cells)
        lines.add(map(cells.get, names))
    return list(names)


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of an inner object get names such as `payload.temperature`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
