"""The built-in reducers and their options. A spec comes over MQTT, so all of it is checked.

Nothing here imports a reducer: each loads its libraries only on a node that runs it.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec

MAX_BINS = MAX_K = MAX_GROUPS = 10_000
MAX_QUANTILES = 1000
MIN_SEGMENT, MAX_SEGMENT = 8, 65_536
# What a reading's time is: Unix seconds, the same by a clock with no zone, seconds since the first
# day's midnight, or a number of the user's.
TimeForm = Literal["utc", "local", "clock", "number"]


class ReducerOption(NamedTuple):
    default: Any
    valid: Callable[[Any], bool]
    wanted: str


class BuiltIn(NamedTuple):
    """`place` is the module in this package and the class in it."""

    place: str
    options: dict[str, ReducerOption]
    requires: tuple[str, ...] = ()


def _is_real(value: Any, low: float, high: float) -> bool:
    return type(value) in (int, float) and low <= value <= high


def _real(default: float | None, low: float, high: float) -> ReducerOption:
    return ReducerOption(
        default, lambda x: _is_real(x, low, high), f"a number from {low:g} to {high:g}"
    )


def _whole(default: int, low: int, high: int) -> ReducerOption:
    wanted = f"a whole number from {low} to {high:,}"
    return ReducerOption(default, lambda x: type(x) is int and low <= x <= high, wanted)


def _list(default: list[Any], most: int, valid: Callable[[Any], bool], of: str) -> ReducerOption:
    wanted = f"a list of at most {most} {of}"
    return ReducerOption(
        default, lambda x: type(x) is list and len(x) <= most and all(map(valid, x)), wanted
    )


def _is_requirement(text: Any) -> bool:
    """Not an option of pip's, and not two lines of a requirements file."""
    return type(text) is str and len(text) < 200 and text[:1].isalnum() and text.isprintable()


_SHARES = _list([0.5, 0.9, 0.99], MAX_QUANTILES, lambda q: _is_real(q, 0, 1), "numbers from 0 to 1")
BUILT_INS = {
    "stats": BuiltIn("stats.Stats", {}),
    # The default range is that of the synthetic readings.
    "histogram": BuiltIn(
        "histogram.Histogram",
        {
            "bins": _whole(10, 1, MAX_BINS),
            "low": _real(14.0, -1e300, 1e300),
            "high": _real(26.0, -1e300, 1e300),
        },
    ),
    "top-k": BuiltIn("top_k.TopK", {"k": _whole(10, 1, MAX_K)}),
    "extremes": BuiltIn(
        "extremes.Extremes",
        {
            "k": _whole(1, 1, MAX_K),
            "low": _real(None, -1e300, 1e300),
            "high": _real(None, -1e300, 1e300),
            "origin": ReducerOption(True, lambda x: x is True, "true"),
            "times": ReducerOption("utc", lambda x: x in get_args(TimeForm), "a form of time"),
        },
    ),
    "quantiles": BuiltIn(
        "quantiles.Quantiles",
        {"quantiles": _SHARES, "accuracy": _real(0.01, 1e-4, 0.25)},
        ("ddsketch>=3,<4",),
    ),
    "distinct": BuiltIn(
        "distinct.Distinct", {"accuracy": _real(0.02, 0.005, 0.25)}, ("hyperloglog>=0.1.8,<0.2",)
    ),
    "spectrum": BuiltIn(
        "spectrum.Spectrum",
        {
            "sample_rate": _real(1000.0, 1e-9, 1e12),
            "segment": _whole(256, MIN_SEGMENT, MAX_SEGMENT),
        },
        ("numpy>=1.24",),
    ),
}
_USERS = {
    "requires": _list([], 100, _is_requirement, "pip requirements"),
    "text": ReducerOption(False, lambda x: type(x) is bool, "True or False"),
    "origin": ReducerOption(False, lambda x: type(x) is bool, "true or false"),
}
_GROUPED = {"grouped": ReducerOption(False, lambda x: type(x) is bool, "true or false")}


def options_of(spec: ReducerSpec) -> dict[str, Any]:
    """Every option of the spec's reducer, checked, with defaults for those that it leaves out."""
    if not spec.digest and spec.name not in BUILT_INS:
        raise BadInput(
            f"unknown reducer {spec.name[:60]!r}; use one of {', '.join(BUILT_INS)}, "
            "or install the same version of Rootward everywhere"
        )
    name = spec.name[:60]
    known = (_USERS if spec.digest else BUILT_INS[spec.name].options) | _GROUPED
    for key, value in spec.options.items():
        if key not in known:
            raise BadInput(f"reducer {name!r} has no option {key!r:.60}; remove it")
        if not known[key].valid(value):
            raise BadInput(
                f"reducer {name!r}: {key} cannot be {value!r:.60}; give {known[key].wanted}"
            )
    options = {key: option.default for key, option in known.items()} | spec.options
    if "bins" in options:
        low, high = options["low"], options["high"]
        if not (high - low) / options["bins"] > math.ulp(max(abs(low), abs(high))):
            raise BadInput(f"a histogram from {low:g} to {high:g} has no room; set high above low")
    elif {"low", "high"} <= spec.options.keys() and options["low"] > options["high"]:
        raise BadInput(f"reducer {name!r}: low is above high, so every reading would be outside")
    return options


def keeps_origin(spec: ReducerSpec) -> bool:
    """Whether each value that the reducer gets is [value, node, at]."""
    return bool(options_of(spec).get("origin"))


def requirements(spec: ReducerSpec) -> list[str]:
    """What pip must install on a node for this reducer."""
    options = options_of(spec)
    return list(options["requires"] if spec.digest else BUILT_INS[spec.name].requires)
