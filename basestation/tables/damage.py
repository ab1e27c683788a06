"""Rows that a logger wrote only in part: those with too few cells, and those with NUL bytes."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from basestation.common.text import counted
from basestation.tables.cells import is_missing, is_number
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

# NUL bytes at the end of a cell only pad it, as C programs do with ids.
_LOST = re.compile(r'\0+|.*[^\0]\0{4,}+(?=[^\0,;|\s"]|"[^,;|\s])')


def without_nuls(lines: Iterable[str], damaged: list[int], first: int = 1) -> Iterator[str]:
    """A power cut leaves NUL bytes where rows were, and the logger goes on right after them.

    The part of a row before them goes too. The numbers of such lines join `damaged`.
    """
    for number, line in enumerate(lines, first):
        if "\0" in line and (lost := _LOST.match(line)):
            damaged.append(number)
            yield line[lost.end() :].lstrip("\0")
        else:
            yield line


class ShortRows:
    """Counts rows with too few cells, and finds one whose cells may belong to later columns."""

    def __init__(self, path: Path, width: int) -> None:
        self._path, self._width = path, width
        self._count = self._first = 0
        # The first line and length of each shape: its last filled column, and if that is a number.
        self._shapes: dict[tuple[int, bool], tuple[int, int]] = {}

    def add(self, row: list[str], line: int) -> None:
        self._count, self._first = self._count + 1, self._first or line
        last = next((i for i in reversed(range(len(row))) if not is_missing(row[i])), 0)
        self._shapes.setdefault((last, is_number(row[last])), (line, len(row)))

    def check(self, full: Sequence[list[str]], used: int, last_line: int) -> None:
        """`full` rows show which columns hold numbers, and `used` is the last that is read."""
        numeric = {i for row in full for i, cell in enumerate(row) if is_number(cell)}
        for (last, number), (line, length) in self._shapes.items():
            cut_off = line == last_line and length <= used
            shifted = last < max(numeric, default=0) if number else last in numeric
            if last and used and shifted and not cut_off:
                raise BadInput(
                    f"{self._path}, line {line}: {length} cells for {self._width} columns, and "
                    'nothing shows which are absent; set short_rows = "skip" to leave such rows '
                    'out, or "pad" if they lack only their last cells'
                )

    def note(self, action: str) -> None:
        if self._count:
            log.warning(
                f"{self._path}: {counted(self._count, 'row')} with fewer than {self._width} "
                f"cells, the first on line {self._first}; {action}"
            )
