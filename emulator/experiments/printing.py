"""What an experiment shows on the terminal: how far it has come, then its results."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress
from rich.console import Console

from basestation.cli.formatting import number, print_table
from basestation.common.text import byte_size
from basestation.reports.formatting import percent
from basestation.rounds.printing import printable
from emulator.experiments.points import Row

Claims = list[dict[str, Any]]
# Told how many steps are done, and of how many.
Meter = Callable[[int, int], None]

_LINE_EVERY_S = 10
_USAGE: dict[str, tuple[str, Callable[[float], str]]] = {
    "link_bytes": ("all links", byte_size),
    "busiest_link_bytes": ("busiest link", byte_size),
    "energy_period_s": ("seconds to the next", number),
    "energy_j": ("joules in all", number),
    "worst_node_j": ("at the worst node", number),
    "battery_days": ("its battery, days", number),
}


def silent(done: int, total: int) -> None:
    """The meter for callers that want none."""


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Meter]:
    """A bar on standard error; where that is no terminal, a line now and then."""
    if not sys.stderr.isatty():
        yield _lines(title)
        return
    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _lines(title: str) -> Meter:
    last = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last
        if done == total or time.monotonic() - last >= _LINE_EVERY_S:
            last = time.monotonic()
            print(f"{title}: {done:,} of {total:,}", file=sys.stderr, flush=True)

    return show


def print_claims(claims: Claims, variations: dict[str, Claims], emulated: list[Row]) -> None:
    for claim in claims:
        print(f"{claim['claim']:>2}  {_verdict(claim):<13} {claim['statement']}")
    print("\nOther interpretations of some claims, which leave the verdicts above unchanged:")
    for claim in claims:
        for other in claim["other_readings"]:
            print(f"{claim['claim']:>2}  {_verdict(other):<13} {other['reading']}")
    if variations:
        print("\nWhere a verdict moves:")
        for name, varied in variations.items():
            moved = [
                f"{now['claim']} {now['verdict']}"
                for before, now in zip(claims, varied, strict=True)
                if now["verdict"] != before["verdict"]
            ]
            print(f"{name:<16}  {', '.join(moved) or 'none'}")
    if emulated:
        worst = max(
            (row["measured_steps"] / row["predicted_steps"] - 1 for row in emulated), key=abs
        )
        print(
            f"\n{len(emulated)} points on real agents; furthest from its prediction: {worst:+.1%}"
        )


def _verdict(claim: dict[str, Any]) -> str:
    if not claim["cases"]:
        return str(claim["verdict"])
    return f"{claim['verdict']:<7} {claim['passed']}/{len(claim['cases'])}"


def print_standings(summary: list[Row], measured: bool) -> None:
    first = summary[0]
    titles = {"on_time": "on time", "on_time_complete": "and complete"}
    shares = {name: title for name, title in titles.items() if all(name in row for row in summary)}
    rows = []
    for row in summary:
        name = row["scheduler"] + " *" * bool(row.get("over_max_children"))
        mean = number(row["latency"])
        decimals = len(mean.partition(".")[2])
        cells = [name, f"{row['reducers']:,.0f}", mean]
        cells.append(f"± {row['latency_high'] - row['latency']:,.{decimals}f}")
        cells += [percent(row[share]) for share in shares]
        if row is not first:
            cells += f"{row['ratio']:.3f}", f"{row['ratio_low']:.3f} to {row['ratio_high']:.3f}"
            cells.append(f"{row['wins']} of {row['trees']}")
        rows.append(cells)
    header = [
        "scheduler",
        "reducers",
        f"{'measured' if measured else 'mean'} {first['unit']}",
        "95%",
        *shares.values(),
    ]
    print_table([*header, "ratio to first", "95%, paired", "faster on"], rows)
    if over := max(row.get("over_max_children", 0) for row in summary):
        print(f"* cannot change the tree, and exceeds max_children on {over} of {first['trees']}")
    if fields := [field for field in _USAGE if all(field in row for row in summary)]:
        print("\nMeans per round. Bytes are computed, unless they were measured on shaped links.")
        if "energy_j" in fields:
            print("Energy is always computed.")
        rows = [[row["scheduler"], *(_USAGE[f][1](row[f]) for f in fields)] for row in summary]
        print_table(["scheduler", *(_USAGE[field][0] for field in fields)], rows)


def warn_of_incomplete(rows: list[Row]) -> int:
    """Gives the exit status."""
    counts = Counter(row["status"] for row in rows if row["status"] != "complete")
    for status, count in counts.items():
        cause = next(row.get("error") for row in rows if row["status"] == status)
        line = f"{count:,} of {len(rows):,} rows have the status {status}"
        print(printable(f"{line}; the first: {cause}" if cause else line), file=sys.stderr)
    return int(bool(counts))
