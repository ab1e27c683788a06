"""Seeded readings, for scenarios that bring none."""

import math
import random
from collections.abc import Callable, Mapping
from typing import Any

from node_agent.model.config import NodeParams, ReducerSpec
from node_agent.reducers.catalog import options_of

GROUPS = ("a", "b", "c", "d")
# The tone in synthetic windows, as a share of the sample rate.
TONE = 0.12
_DIFFERENT_WINDOWS = 4
# Synthetic rounds follow one another at this distance, from the start of 1970.
_PERIOD_MS = 10_000


def synthetic_readings(
    params: NodeParams,
    round_number: int,
    reducer: ReducerSpec,
    node: str = "",
    node_groups: Mapping[str, str] | None = None,
) -> list[Any]:
    """`params.units` readings of the reducer's kind. They depend on seed, round and node alone."""
    uniform = random.Random(params.seed << 96 | round_number << 32 | params.key).random
    options = options_of(reducer)
    readings: list[Any]
    if "segment" in options:
        count = min(params.units, _DIFFERENT_WINDOWS)
        windows = [_window(options["segment"], uniform) for _ in range(count)]
        readings = [windows[i % count] for i in range(params.units)]
    else:
        level = 15 + 10 * uniform()
        readings = [level + uniform() - uniform() for _ in range(params.units)]
    if options.get("text"):
        readings = [f"{x:.1f}" for x in readings]
    if options.get("origin"):
        began_ms, step_ms = (round_number - 1) * _PERIOD_MS, _PERIOD_MS / max(1, params.units)
        readings = [[x, node, round(began_ms + i * step_ms) / 1000] for i, x in enumerate(readings)]
    if node_groups:
        return [[node_groups[node], reading] for reading in readings]
    if options["grouped"]:
        return [[GROUPS[int(uniform() * len(GROUPS))], reading] for reading in readings]
    return readings


def _window(samples: int, uniform: Callable[[], float]) -> list[float]:
    phase = uniform()
    return [math.sin(math.tau * (TONE * i + phase)) + uniform() - 0.5 for i in range(samples)]
