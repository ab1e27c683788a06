"""Count, sum, mean, extremes and variance.

A float is a whole number over a power of two, so sums are kept exactly, as integers. Nothing is
rounded until `finish`, and the result is the same to the last bit on any tree and in any order.
"""

import math
from operator import mul
from typing import Any

from node_agent.reducers.serialization import exact

# The smallest float is 2 ** -1074.
_MAX_SHIFT = 1074


class Stats:
    """The state is [count, shift, sum << shift, sum of squares << 2 * shift, min, max]."""

    def empty(self) -> dict[str, Any]:
        return {"count": 0, "sum": 0.0} | dict.fromkeys(("mean", "min", "max", "variance"))

    def lift_many(self, readings: list[float]) -> list[Any]:
        shift, scaled = _scaled(readings)
        sums = sum(scaled), sum(map(mul, scaled, scaled))
        low, high = exact(min(readings)), exact(max(readings))
        return [len(readings), shift, *map(_pack, sums), low, high]

    def merge(self, a: list[Any], b: list[Any]) -> list[Any]:
        shift = max(a[1], b[1])
        (a_sum, a_squares), (b_sum, b_squares) = _sums(a, shift), _sums(b, shift)
        sums = a_sum + b_sum, a_squares + b_squares
        return [a[0] + b[0], shift, *map(_pack, sums), min(a[4], b[4]), max(a[5], b[5])]

    def finish(self, state: list[Any]) -> dict[str, Any]:
        """The variance is the population's: squared deviations over the count."""
        count, shift, _, _, low, high = state
        total, squares = _sums(state, shift)
        return {
            "count": count,
            "sum": _total(total, shift),
            "mean": _divide(total, count << shift),
            "min": low,
            "max": high,
            "variance": _divide(count * squares - total * total, count * count << 2 * shift),
        }


def _scaled(readings: list[float]) -> tuple[int, list[int]]:
    """A shift, and each reading times 2 ** shift, which is a whole number."""
    smallest = min(filter(None, map(abs, readings)), default=1.0)
    shift = min(max(53 - math.frexp(smallest)[1], 0), _MAX_SHIFT)
    try:
        scale = 2.0**shift
        return shift, [int(x * scale) if isinstance(x, float) else x << shift for x in readings]
    except OverflowError:
        ratios = (x.as_integer_ratio() for x in readings)
        return shift, [(above << shift) // below for above, below in ratios]


def _sums(state: list[Any], shift: int) -> tuple[int, int]:
    if not 0 <= state[1] <= shift <= _MAX_SHIFT:
        raise ValueError("not a state of `stats`")
    more = shift - state[1]
    total, squares = (int.from_bytes(each, signed=True) for each in state[2:4])
    return total << more, squares << 2 * more


def _pack(number: int) -> bytes:
    """msgpack's integers end at 64 bits."""
    return number.to_bytes(number.bit_length() // 8 + 1, signed=True)


def _total(scaled: int, shift: int) -> float | None:
    """A whole sum is not rounded, as far as msgpack can carry it."""
    whole, rest = divmod(scaled, 1 << shift)
    return exact(whole) if not rest and -(2**63) <= whole < 2**64 else _divide(scaled, 1 << shift)


def _divide(above: int, below: int) -> float | None:
    try:
        return above / below
    except OverflowError:
        return None
