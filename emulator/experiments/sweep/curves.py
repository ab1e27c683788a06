"""A sweep's rows as means over seeds, each with its confidence interval.

The rounds of one seed share a tree and a plan, so they are not independent. Each seed therefore
counts once, with the mean of its rounds, and a single seed gives no interval.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from emulator.experiments.intervals import interval
from emulator.experiments.points import Row

SEED = "seed"

# The values of the varied keys at one point of a curve.
Setting = tuple[Any, ...]


class Mean(NamedTuple):
    """Over the `seeds` that gave a value. `incomplete` counts the rows that are not complete."""

    mean: float | None
    low: float | None
    high: float | None
    seeds: int
    incomplete: int


def hashable(value: Any) -> Any:
    """A key's value may be a list or a path."""
    return value if isinstance(value, int | float | str) else str(value)


def means(
    rows: Sequence[Row],
    keys: Sequence[str],
    value_of: Callable[[Row], float | None],
    most: float = math.inf,
) -> dict[Setting, Mean]:
    """In the rows' order. An interval is cut off at 0 and at `most`, which no value can pass."""
    grouped: dict[Setting, list[Row]] = defaultdict(list)
    for row in rows:
        grouped[tuple(hashable(row[key]) for key in keys)].append(row)
    return {setting: _mean(own, value_of, most) for setting, own in grouped.items()}


def _mean(rows: list[Row], value_of: Callable[[Row], float | None], most: float) -> Mean:
    by_seed: dict[int | None, list[float]] = defaultdict(list)
    for row in rows:
        if (value := value_of(row)) is not None:
            by_seed[row.get(SEED)].append(value)
    sample = [fmean(values) for values in by_seed.values()]
    incomplete = sum(row["status"] != "complete" for row in rows)
    if len(sample) < 2:
        return Mean(sample[0] if sample else None, None, None, len(sample), incomplete)
    mean, low, high = interval(sample)
    return Mean(mean, max(low, 0.0), min(high, most), len(sample), incomplete)
