"""The table that compares a page's runs."""

from collections.abc import Sequence
from typing import Any

from basestation.reports.formatting import amount
from basestation.reports.summary import PERCENTILES, Summary

_HEADER = ("run", "scheduler", *PERCENTILES, "rounds", "partial", "failed", "vs predicted")


def comparison(summaries: Sequence[Summary]) -> dict[str, Any]:
    """A cell is its text, and for a latency also its ratio to the first run's."""
    return {"header": _HEADER, "rows": [_row(each, summaries[0]) for each in summaries]}


def _row(summary: Summary, first: Summary) -> list[list[str]]:
    counts = summary.rounds, summary.statuses["partial"], summary.statuses["failed"]
    return [
        [summary.run],
        [(summary.scheduler or "-").rpartition("/")[2]],
        *(_latency(summary, first, name) for name in PERCENTILES),
        *([f"{count:,}"] for count in counts),
        [f"{summary.accuracy.median_error:+.1%}" if summary.accuracy else "-"],
    ]


def _latency(summary: Summary, first: Summary, name: str) -> list[str]:
    value, base = summary.latency.get(name), first.latency.get(name)
    if value is None:
        return ["-"]
    comparable = summary.unit == first.unit
    return [amount(value, summary.unit), *([f"{value / base:.3g}x"] if base and comparable else [])]
