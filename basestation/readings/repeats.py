"""Rows with a time that repeat in every cell: exports that overlap, or a clock that is coarse.

The table cannot tell the two apart, so the key `repeated_rows` does.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from basestation.common.text import counted
from basestation.readings.sample_times import may_be_clock
from basestation.scenario.keys import ReadingsKeys
from basestation.tables.cells import is_missing, is_number
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from basestation.tables.times import looks_like_time
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

# From 2001 to 2033, in seconds down to nanoseconds; or a date such as 20240131.
_TIME_AS_NUMBER = re.compile(r"\s*(1\d{9}(\d{3}){0,3}|20\d{6}(\d\d){0,3})([.,]\d+)?\s*")
_SAMPLE_ROWS = 20


def without_copies(
    table: Table,
    keys: ReadingsKeys,
    columns: Sequence[Column],
    rounds: Iterable[int | None],
    values: Sequence[Any],
) -> list[int | None]:
    """Each row's round, or None for a row that is to be dropped."""
    kept = list(islice(rounds, len(values)))
    for row in _copies(table, keys, columns, kept, values):
        kept[row] = None
    return kept


def _copies(
    table: Table,
    keys: ReadingsKeys,
    columns: Sequence[Column],
    rounds: Sequence[int | None],
    values: Sequence[Any],
) -> list[int]:
    """The later copies, of the rows that have a reading. `columns` are those that were read.

    Equal rows in different rounds, as a clock gives when it repeats an hour, are no copies.
    """
    if keys.repeated_rows == "keep" or not (keys.repeated_rows or _has_times(table, keys)):
        return []
    # Only rows that are alike in the columns that were read need to be read again in whole.
    digests = list(map(hash, zip(rounds, *(each.cells for each in columns), strict=True)))
    if len(set(digests)) == len(digests):
        return []
    counts, lines = Counter(digests), columns[0].lines
    alike = {
        lines[row]: row
        for row, digest in enumerate(digests)
        if counts[digest] > 1 and values[row] is not None and rounds[row] is not None
    }
    first_line: dict[tuple[int | None, str], int] = {}
    copies = []
    for line, cells in table.whole_rows(alike) if alike else ():
        original = first_line.setdefault((rounds[alike[line]], cells), line)
        if original == line:
            continue
        if not keys.repeated_rows:
            raise BadInput(
                f"{table.path}, line {line}: it repeats line {original} in every cell, its time "
                'included; set repeated_rows = "drop" if exports overlap, or "keep" if such rows '
                "are different readings"
            )
        copies.append(alike[line])
    if copies:
        log.info(
            f"{table.path}: left out {counted(len(copies), 'repeated row')}, "
            f"the first on line {lines[copies[0]]}"
        )
    return copies


def _has_times(table: Table, keys: ReadingsKeys) -> bool:
    if keys.time_format or keys.date or keys.timezone or any(map(may_be_clock, table.names)):
        return True
    rows = [row.cells for row in table.dialect.sample[:_SAMPLE_ROWS]]
    for at, name in enumerate(table.names):
        cells = [row[at] for row in rows if at < len(row) and not is_missing(row[at])]
        if name != keys.value and 2 * sum(map(_is_time, cells)) > len(cells):
            return True
    return False


def _is_time(cell: str) -> bool:
    return bool(_TIME_AS_NUMBER.fullmatch(cell)) if is_number(cell) else looks_like_time(cell)
