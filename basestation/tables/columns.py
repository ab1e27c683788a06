"""One column of a table, as text that knows its lines, and as ids or numbers."""

import math
from array import array
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from basestation.common.text import shown
from basestation.tables.cells import as_id, as_number, as_whole, decimal_marks, is_missing
from node_agent.errors import BadInput

_BATCH = 64
# Below this, a float holds every whole number.
_EXACT_BELOW = 2.0**53
_64_BITS = range(-(2**63), 2**64)


@dataclass(frozen=True)
class Column:
    """`decimal` is the mark that the user stated; `marks` are those in the table's first rows.

    `units_line` is the line of what looks like a row of units, or 0. `otherwise` is the advice
    for a cell that is no number. A `typed` column may have numbers that were never text, as in a
    workbook, whose point says nothing about the other cells.
    """

    path: Path
    name: str
    cells: list[str]
    lines: Sequence[int]
    decimal: str | None = None
    marks: frozenset[str] = frozenset()
    units_line: int = 0
    otherwise: str = "leave the cell empty"
    typed: bool = False

    def place(self, row: int) -> str:
        hint = " (a row of units? If so, delete it)" if self.lines[row] == self.units_line else ""
        return f"{self.path}, line {self.lines[row]}{hint}"

    def refuse(self, cell: str, why: str) -> BadInput:
        """The error for the first row that holds this cell."""
        return self.refuse_row(self.cells.index(cell), why)

    def refuse_row(self, row: int, why: str) -> BadInput:
        place, cell = self.place(row), self.cells[row]
        if "\0" in cell:
            return BadInput(f"{place}: NUL bytes cut {self.name} short; delete the line")
        return BadInput(f"{place}: {self.name} cannot be {shown(cell.strip())}; {why}")

    def where(self, keep: Sequence[bool]) -> "Column":
        lines = array("q", compress(self.lines, keep))
        return replace(self, cells=list(compress(self.cells, keep)), lines=lines)

    def ids(self) -> list[str]:
        meaning = {cell: as_id(cell) for cell in set(self.cells)}
        return list(map(meaning.__getitem__, self.cells))

    def numbers(self, *, exact: bool = False) -> list[float | None]:
        """Finite numbers, and None for empty cells, which may include words such as NA.

        With `exact`, a whole number that a float would round is an int. All others stay floats,
        since stored logs are known by a hash of their readings.
        """
        decimal = self.decimal or self._mark()
        numbers: list[float | None] = []
        for start in range(0, len(self.cells), _BATCH):
            batch = self.cells[start : start + _BATCH]
            plain = _floats(batch, decimal)
            # The norm is at least the largest number, and is not finite if one of them is not.
            size = math.hypot(*plain) if plain else math.nan
            parsed: Sequence[float | None] = plain
            if not math.isfinite(size):
                meaning = {cell: self._number(cell, decimal) for cell in dict.fromkeys(batch)}
                parsed = list(map(meaning.__getitem__, batch))
                size = math.hypot(*filter(None, meaning.values()))
            if exact and size >= _EXACT_BELOW:
                parsed = list(map(self._unrounded, batch, parsed))
            numbers += parsed
        return numbers

    def _unrounded(self, cell: str, number: float | None) -> float | None:
        if number is None or abs(number) < _EXACT_BELOW or "e" in cell:
            return number
        mark = "comma" if as_number(cell, "comma") == number else "point"
        if (whole := as_whole(cell, mark)) is None or whole == number:
            return number
        if whole not in _64_BITS:
            raise self.refuse(
                cell,
                "a whole number of over 64 bits would be rounded; "
                f"if that will do, write it with an exponent, as {number:.16e}",
            )
        return whole

    def _mark(self) -> str | None:
        """The column's own evidence counts first, then the rest of the table's."""
        text = "".join(self.cells)
        if "," not in text and "comma" not in self.marks:
            return "point"
        if "," in text and "." in text:
            if self.typed:
                return None
            marks: Set[str] = decimal_marks(self.cells) or self.marks
        else:
            # With one sign in use, the first proof is the only possible one.
            # Others' decimal commas are too little to read 1.234 as a thousand.
            others = self.marks if "," in text else set()
            marks = next(filter(None, (decimal_marks([c]) for c in self.cells)), others)
        return min(marks) if len(marks) == 1 else None

    def _number(self, cell: str, decimal: str | None) -> float | None:
        if (plain := _floats([cell], decimal)) and math.isfinite(plain[0]):
            return plain[0]
        marks = [decimal] if decimal else ["point", "comma"]
        meanings = {as_number(cell, mark) for mark in marks} - {None}
        if len(meanings) > 1:
            raise self.refuse(
                cell, 'its mark may be decimal or group thousands: set decimal = "comma" or "point"'
            )
        if (number := meanings.pop() if meanings else None) is not None and math.isfinite(number):
            return number
        if is_missing(cell):
            return None
        stated = f" with a decimal {self.decimal}" if self.decimal else ""
        raise self.refuse(cell, f"give a finite number{stated}, or {self.otherwise}")


def _floats(cells: list[str], decimal: str | None) -> list[float]:
    """The quick way. Empty unless all cells are plain numbers, which need not be finite."""
    text = "".join(cells)
    if "_" in text or ("." in text and decimal != "point"):
        return []
    try:
        plain = [cell.replace(",", ".") for cell in cells] if decimal == "comma" else cells
        return list(map(float, plain))
    except ValueError:
        return []
