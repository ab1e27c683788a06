"""Percentiles of latencies, among which NaN stands for a failed round."""

from collections.abc import Sequence

import numpy as np

from basestation.runlog.history import Floats

PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0}
# With fewer rounds, the nearest rank is merely the slowest round.
FEWEST_ROUNDS = {"p95": 20, "p99": 100}


def known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def percentiles(values: Floats, shares: Sequence[float]) -> list[float]:
    """By nearest rank, so each is a value that occurred. Empty if all values are NaN."""
    ranked = np.sort(known(values))
    # Rounded first: 0.07 * 100 is a little over 7.
    ranks = np.ceil(np.round(np.array(shares) * len(ranked), 6)).astype(int)
    return ranked[np.maximum(ranks, 1) - 1].tolist() if len(ranked) else []
