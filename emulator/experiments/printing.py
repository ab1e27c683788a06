"""The results of experiments, for the terminal."""

import sys
from collections import Counter
from typing import Any

from basestation.cli.tables import number, print_table
from basestation.rounds.printing import printable
from emulator.experiments.points import Row

Claims = list[dict[str, Any]]


def print_claims(claims: Claims, variations: dict[str, Claims], emulated: list[Row]) -> None:
    for claim in claims:
        print(f"{claim['claim']:>2}  {_verdict(claim):<13} {claim['statement']}")
    if variations:
        print("\nWhere a verdict moves:")
        rows = [
            [name, *("." if a["verdict"] == b["verdict"] else b["verdict"] for a, b in pairs)]
            for name, varied in variations.items()
            for pairs in [zip(claims, varied, strict=True)]
        ]
        base = ["as above", *(claim["verdict"] for claim in claims)]
        print_table(["claim", *(str(claim["claim"]) for claim in claims)], [base, *rows])
    if emulated:
        worst = max(
            (row["measured_steps"] / row["predicted_steps"] - 1 for row in emulated), key=abs
        )
        print(
            f"\n{len(emulated)} points on real agents; furthest from its prediction: {worst:+.1%}"
        )


def _verdict(claim: dict[str, Any]) -> str:
    return f"{claim['verdict']:<6} {claim['passed']}/{len(claim['cases'])}"


def print_standings(summary: list[Row], measured: bool) -> None:
    first = summary[0]
    rows = []
    for row in summary:
        cells = [row["scheduler"], f"{row['reducers']:,.0f}", number(row["latency"])]
        cells.append(f"± {number(row['latency_high'] - row['latency'])}")
        if row is not first:
            cells += f"{row['ratio']:.3f}", f"{row['ratio_low']:.3f} to {row['ratio_high']:.3f}"
            cells.append(f"{row['wins']} of {row['trees']}")
        rows.append(cells)
    header = [
        "scheduler",
        "reducers",
        f"{'measured' if measured else 'mean'} {first['unit']}",
        "95%",
    ]
    print_table([*header, "ratio to first", "95%, paired", "faster on"], rows)


def warn_of_incomplete(rows: list[Row]) -> int:
    """Gives the exit status."""
    counts = Counter(row["status"] for row in rows if row["status"] != "complete")
    for status, count in counts.items():
        cause = next(row.get("error") for row in rows if row["status"] == status)
        line = f"{count:,} of {len(rows):,} rows have the status {status}"
        print(printable(f"{line}; the first: {cause}" if cause else line), file=sys.stderr)
    return int(bool(counts))
