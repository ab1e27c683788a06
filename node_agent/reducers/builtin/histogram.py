"""Counts in bins of equal width. A bin holds its lower edge; the last holds both edges."""

from bisect import bisect_right
from typing import Any


class Histogram:
    """The state is the counts: below `low`, in each bin, and above `high`."""

    def __init__(self, bins: int, low: float, high: float) -> None:
        width = (high - low) / bins
        self._edges = [*(low + i * width for i in range(bins)), float(high)]

    def empty(self) -> dict[str, Any]:
        return self.finish(self.lift_many([]))

    def lift_many(self, readings: list[float]) -> list[int]:
        edges, high = self._edges, self._edges[-1]
        counts = [0] * (len(edges) + 1)
        for x in readings:
            counts[bisect_right(edges, x) - (x == high)] += 1
        return counts

    def merge(self, a: list[int], b: list[int]) -> list[int]:
        return [x + y for x, y in zip(a, b, strict=True)]

    def finish(self, state: list[int]) -> dict[str, Any]:
        below, *counts, above = state
        return {
            "count": sum(state),
            "edges": self._edges,
            "counts": counts,
            "below": below,
            "above": above,
        }
