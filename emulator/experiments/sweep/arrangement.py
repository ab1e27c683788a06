"""Which of a sweep's keys goes along the x axis, which makes the curves, and which the panels.

Latency is in seconds for a calibrated scenario, measured `real` timing or a varied `step_ms`, and
otherwise in timesteps.

The schedulers, or else the key after the x axis's, make the curves.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from basestation.scenario import values as v
from emulator.experiments.points import Row
from emulator.experiments.sweep.curves import SEED, hashable

SCHEDULER = "scheduler"

_MOST_CURVES, _MOST_PANELS, _MOST_CATEGORIES = 10, 12, 24
# Keys whose values are numbers with a unit, such as 250kbit/s.
_PARSERS: dict[str, Callable[[Any], float]] = {
    "link_rate": v.bits_a_second,
    "link_delay": v.delay_seconds,
    "deadline": v.limit_seconds,
}
_UNITS = {
    **dict.fromkeys(("c_n", "c_r", "t_n"), "timesteps per unit"),
    **dict.fromkeys(("input", "output", "min_input", "packet"), "units"),
    **dict.fromkeys(("period", "patience", "timeout", "reading_s", "message_s"), "s"),
    **dict.fromkeys(("idle_watts", "compute_watts", "send_watts", "receive_watts"), "W"),
    **dict.fromkeys(("slowdown", "root_slowdown", "c_spread", "t_spread"), "factor"),
    **{"units": "per node", "coverage": "share of nodes", "jitter": "share of a duration"},
    **{"budget": "reducing nodes", "degree": "neighbours", "arity": "children"},
    **{"run.step_ms": "ms", "battery_wh": "Wh", "max_message_kb": "kB", "reading_bytes": "B"},
    **{"link_rate": "bit/s", "link_delay": "s", "deadline": "s"},
}


class XAxis(NamedTuple):
    """`places` has each value's position, from left to right. Categories stand at 0, 1, 2..."""

    key: str
    places: dict[Any, float]
    numeric: bool

    @property
    def title(self) -> str:
        return f"{self.key} ({_UNITS[self.key]})" if self.key in _UNITS else self.key

    @property
    def logarithmic(self) -> bool:
        """Whether the values span a decade, and lie more evenly on such an axis."""
        places = list(self.places.values())
        if not self.numeric or len(places) < 3 or not 0 < 10 * places[0] <= places[-1]:
            return False
        return _widest_gap([math.log(each) for each in places]) < _widest_gap(places)


class Arrangement(NamedTuple):
    """A curve and a panel are each given by their keys' values.

    `left_out` says so if there are too many to draw them all.
    """

    x: XAxis
    curves: list[Row]
    panels: list[Row]
    left_out: list[str]


def arrange(rows: Sequence[Row], keys: Sequence[str]) -> Arrangement:
    """The x axis is the first key that has numbers. The scheduler, or else the next key, makes
    the curves, and the other keys the panels. The seed is on the axis only if nothing else varies.
    """
    values = {key: list(dict.fromkeys(hashable(row[key]) for row in rows)) for key in keys}
    varied = [key for key in keys if len(values[key]) > 1]
    varied = [key for key in varied if key != SEED] or varied or [keys[0]]
    numbers = {key: _numbers(key, values[key]) for key in varied}
    x = min(varied, key=lambda key: (not numbers[key], key == SCHEDULER))
    others = sorted((key for key in varied if key != x), key=lambda key: key != SCHEDULER)
    left_out: list[str] = []

    def some(items: list[Any], most: int, things: str) -> list[Any]:
        if len(items) <= most:
            return items
        left_out.append(f"{most} of {len(items):,} {things}")
        return [items[round(n * (len(items) - 1) / (most - 1))] for n in range(most)]

    def settings(names: list[str]) -> list[Row]:
        combinations = itertools.product(*(values[name] for name in names))
        return [dict(zip(names, each, strict=True)) for each in combinations]

    places = numbers[x] or {
        value: n for n, value in enumerate(some(values[x], _MOST_CATEGORIES, f"values of {x}"))
    }
    return Arrangement(
        XAxis(x, places, bool(numbers[x])),
        some(settings(others[:1]), _MOST_CURVES, "curves"),
        some(settings(others[1:]), _MOST_PANELS, "panels"),
        left_out,
    )


def _numbers(key: str, values: list[Any]) -> dict[Any, float]:
    """Empty unless all the values are numbers."""
    if key in _PARSERS:
        places = {value: _PARSERS[key](value) for value in values}
    elif all(type(value) in (int, float) for value in values):
        places = {value: value for value in values}
    else:
        return {}
    return dict(sorted(places.items(), key=lambda each: each[1]))


def _widest_gap(places: list[float]) -> float:
    return max(b - a for a, b in itertools.pairwise(places)) / (places[-1] - places[0])
