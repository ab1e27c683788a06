"""A grid over scenario keys, from a command line or from Python."""

import csv
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from basestation.scenario.keys import KEYS, Scenario
from basestation.scenario.loading import override
from basestation.scenario.values import nearest
from emulator.experiments.points import COLUMNS
from node_agent.errors import BadInput

MAX_POINTS = 100_000

Grid = dict[str, list[Any]]

_NUMBER = r"(-?\d{1,18}(?:\.\d{1,18})?)"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?:\.\.{_NUMBER})?")
_NAMES = {
    name: key
    for key in KEYS
    for name in (*key.flags, *([f"{key.table}.{key.name}"] if key.table else []))
}


def parse_grid(axes: Iterable[str]) -> Grid:
    """Each axis is `key=a,b,c`, where a value may be a range: `1..20`, or `0..1..0.1`."""
    grid: Grid = {}
    for axis in axes:
        name, _, listed = axis.partition("=")
        words = [word.strip() for word in next(csv.reader([" ".join(listed.splitlines())]), [])]
        if not words or not all(words):
            raise BadInput(f"--vary {axis!r} lacks a value; write it as key=a,b,c or key=1..20")
        _add(grid, name, [value for word in words for value in _expand(word, axis)])
    return grid


def check_grid(given: Mapping[str, Iterable[Any]]) -> Grid:
    grid: Grid = {}
    for name, values in given.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        listed = list(itertools.islice(values, MAX_POINTS + 1)) if is_list else []
        if not listed:
            raise BadInput(f"the grid has no list of values for {name!r}; give one, as [1, 2]")
        _add(grid, name, listed)
    if not grid:
        raise BadInput("nothing to sweep; name a key and its values, as in --vary c_n=1,2,4")
    if (count := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise BadInput(f"the grid has {count:,} points, over the limit of {MAX_POINTS:,}; split it")
    return grid


def grid_points(base: Scenario, grid: Grid) -> list[tuple[dict[str, Any], Scenario]]:
    """Each point's values and its scenario. The last key changes fastest."""
    points = [(dict[str, Any](), base)]
    for name, values in grid.items():
        cells = [_cell(base, name, value) for value in values]
        points = [
            (so_far | cell, override(scenario, **{name: value}))
            for so_far, scenario in points
            for value, cell in zip(values, cells, strict=True)
        ]
    return points


def _cell(base: Scenario, name: str, given: Any) -> dict[str, Any]:
    """Numbers as numbers, the rest as given, in a column that no measured one shares."""
    key = _NAMES[name]
    changed = override(base, **{name: given})
    value = getattr(getattr(changed, key.table) if key.table else changed, key.name)
    column = f"{key.table}.{key.name}" if name in COLUMNS else name
    return {column: value if isinstance(value, int | float) else given}


def _add(grid: Grid, given: str, values: list[Any]) -> None:
    name = given.strip().lstrip("-").replace("-", "_")
    if name not in _NAMES:
        raise BadInput(f"cannot vary the unknown key {given!r}; {nearest(name, _NAMES)}")
    if _NAMES[name].flags[0] in grid:
        raise BadInput(f"{given} is varied twice; list all its values in one place")
    grid[_NAMES[name].flags[0]] = values


def _expand(word: str, axis: str) -> list[str]:
    if not (match := _RANGE.fullmatch(word)):
        return [word]
    first, last, step = map(Decimal, match.groups("1"))
    if step <= 0 or last < first:
        raise BadInput(f"--vary {axis!r}: {word} is empty; write first..last or first..last..step")
    if (last - first) / step >= MAX_POINTS:
        raise BadInput(f"--vary {axis!r}: over the limit of {MAX_POINTS:,} points; split it")
    return [f"{first + n * step:f}" for n in range(int((last - first) / step) + 1)]
