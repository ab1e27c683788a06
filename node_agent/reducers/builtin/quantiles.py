"""Quantiles from a DDSketch, each within a relative error of the true one."""

from bisect import bisect_right
from collections import Counter
from itertools import accumulate
from typing import Any

from ddsketch.mapping import LogarithmicMapping

from node_agent.reducers.limits import LARGEST
from node_agent.reducers.serialization import exact


class Quantiles:
    """The state is [min, max, zeros, positive buckets, negative buckets].

    The buckets are the sketch's own, as counts by key. The library's store is not used, since it
    lists the empty buckets too: millions of them for readings of very different sizes.
    """

    def __init__(self, quantiles: list[float], accuracy: float) -> None:
        self._quantiles = quantiles
        self._accuracy = accuracy
        self._mapping = LogarithmicMapping(accuracy)

    def empty(self) -> dict[str, Any]:
        return self._result(0, None, None, [None] * len(self._quantiles))

    def lift_many(self, readings: list[float]) -> list[Any]:
        key, tiny = self._mapping.key, self._mapping.min_possible
        if max(map(abs, readings)) > (largest := LARGEST["quantiles"]):
            raise ValueError(f"quantiles takes readings from {-largest:g} to {largest:g}")
        positive = Counter(key(x) for x in readings if x > tiny)
        negative = Counter(key(-x) for x in readings if x < -tiny)
        zeros = len(readings) - positive.total() - negative.total()
        return [exact(min(readings)), exact(max(readings)), zeros, positive, negative]

    def merge(self, a: list[Any], b: list[Any]) -> list[Any]:
        for mine, theirs in zip(a[3:], b[3:], strict=True):
            for key, count in theirs.items():
                mine[key] = mine.get(key, 0) + count
        return [min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2], *a[3:]]

    def finish(self, state: list[Any]) -> dict[str, Any]:
        low, high, zeros, positive, negative = state
        value = self._mapping.value
        buckets = [
            *((-value(key), negative[key]) for key in sorted(negative, reverse=True)),
            (0.0, zeros),
            *((value(key), positive[key]) for key in sorted(positive)),
        ]
        ranks = list(accumulate(count for _, count in buckets))
        count, ends = ranks[-1], {0.0: low, 1.0: high}
        estimates = (
            ends.get(q, buckets[bisect_right(ranks, _rank(q, count))][0]) for q in self._quantiles
        )
        return self._result(count, low, high, [exact(min(max(x, low), high)) for x in estimates])

    def _result(self, count: int, low: Any, high: Any, values: list[Any]) -> dict[str, Any]:
        return {
            "count": count,
            "min": low,
            "max": high,
            "quantiles": {f"{q:.12g}": x for q, x in zip(self._quantiles, values, strict=True)},
            "relative_error": self._accuracy,
        }


def _rank(q: float, count: int) -> int:
    """As a product of floats, 0.29 * 100 falls just short of 29."""
    return min(int(q * (count - 1) * (1 + 2**-51)), count - 1)
