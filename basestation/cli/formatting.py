"""Tables of latencies for the terminal."""

import math
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from basestation.rounds.printing import printable


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is text, and the others are numbers. No cell is ever cut short."""
    table = Table(box=None, pad_edge=False)
    for n, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if n else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=1000).print(table)


def number(value: float) -> str:
    """At least four significant digits, and never an exponent."""
    decimals = 3 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"
