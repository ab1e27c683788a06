"""The table that compares runs, for the terminal and for the page."""

from collections.abc import Sequence

from basestation.common.text import short_name
from basestation.reports.formatting import amount
from basestation.reports.ranks import PERCENTILES
from basestation.reports.summary import Summary

HEADER = ("run", "scheduler", *PERCENTILES, "rounds", "partial", "failed", "vs predicted")
_TEXT_COLUMNS = 2

# A cell's text, and for a latency also its ratio to the first run's.
Cell = list[str]


def comparison(summaries: Sequence[Summary]) -> list[list[Cell]]:
    """A row for each run. Seconds are not compared with steps."""
    return [_row(each, summaries[0]) for each in summaries]


def comparison_lines(summaries: Sequence[Summary]) -> list[str]:
    first, *others = comparison(summaries)
    rows = [list(HEADER), [cell[0] for cell in first], *([*map(_text, row)] for row in others)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.ljust if at < _TEXT_COLUMNS else str.rjust for at in range(len(HEADER))]
    return [
        "  ".join(
            align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)
        )
        for row in rows
    ]


def _text(cell: Cell) -> str:
    text, *ratio = cell
    return f"{text} ({ratio[0]})" if ratio else text


def _row(summary: Summary, first: Summary) -> list[Cell]:
    counts = summary.rounds, summary.statuses["partial"], summary.statuses["failed"]
    return [
        [summary.run],
        [short_name(summary.scheduler or "-")],
        *(_latency(summary, first, name) for name in PERCENTILES),
        *([f"{count:,}"] for count in counts),
        [f"{summary.accuracy.median_error:+.1%}" if summary.accuracy else "-"],
    ]


def _latency(summary: Summary, first: Summary, name: str) -> Cell:
    value, base = summary.latency.get(name), first.latency.get(name)
    if value is None:
        return ["-"]
    comparable = summary.unit == first.unit
    return [amount(value, summary.unit), *([_ratio(value, base)] if base and comparable else [])]


def _ratio(value: float, base: float) -> str:
    return f"1/{base / value:,.0f}" if 0 < value < base / 20 else f"{value / base:.3g}x"
