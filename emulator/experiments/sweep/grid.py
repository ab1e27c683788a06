"""A grid over scenario keys, from a command line or from Python."""

import csv
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from basestation.scenario.keys import KEYS, Scenario
from basestation.scenario.loading import has_password, override
from basestation.scenario.objects import is_frame, is_graph
from basestation.scenario.scheduler_spec import BEST_RANDOM, FunctionName, from_text, split_settings
from basestation.scenario.values import nearest
from emulator.experiments.best_random import with_best_coverage
from emulator.experiments.points import COLUMNS
from node_agent.errors import BadInput

MAX_POINTS = 100_000

Grid = dict[str, list[Any]]

_PARAMETER = "parameters."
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
    _check_schedulers(grid)
    return grid


def grid_points(
    base: Scenario, grid: Grid, jobs: int | None = None
) -> list[tuple[dict[str, Any], Scenario]]:
    """Each point's values and its scenario. The last key changes fastest."""
    points = [(dict[str, Any](), base)]
    for name, values in grid.items():
        cells = [_cell(base, name, value) for value in values]
        points = [
            (so_far | cell, override(scenario, **_flags(name, value)))
            for so_far, scenario in points
            for value, cell in zip(values, cells, strict=True)
        ]
    best = [n for n, (cells, _) in enumerate(points) if cells.get("scheduler") == BEST_RANDOM]
    for n, scenario in zip(
        best, with_best_coverage([points[n][1] for n in best], jobs), strict=True
    ):
        points[n] = points[n][0], scenario
    return points


def _flags(name: str, value: Any) -> dict[str, Any]:
    if name.startswith(_PARAMETER):
        value = from_text(value) if isinstance(value, str) else value
        return {"parameters": {name.removeprefix(_PARAMETER): value}}
    return {name: "random" if name == "scheduler" and value == BEST_RANDOM else value}


def _cell(base: Scenario, name: str, given: Any) -> dict[str, Any]:
    """Numbers as numbers, the rest as given, in a column that no measured one shares."""
    changed = override(base, **_flags(name, given))
    if name.startswith(_PARAMETER):
        column, value = name, dict(changed.schedule.parameters or ())[name.partition(".")[2]]
    else:
        key = _NAMES[name]
        column = f"{key.table}.{key.name}" if name in COLUMNS else name
        value = key.value_in(changed)
    if callable(given) or is_frame(given):
        return {column: str(value)}
    if is_graph(given):
        return {column: given.name or str(value)}
    return {column: value if isinstance(value, int | float) else given}


def _add(grid: Grid, given: str, values: list[Any]) -> None:
    name = given.strip().lstrip("-").replace("-", "_")
    if name.removeprefix("schedule.").startswith(_PARAMETER):
        name = name.removeprefix("schedule.")
    elif name in _NAMES:
        name = _NAMES[name].flags[0]
    else:
        raise BadInput(
            f"cannot vary the unknown key {given!r}; if it is a parameter of your scheduler, write "
            f"{_PARAMETER}{name}; if not, {nearest(name, _NAMES)}"
        )
    if name in grid:
        raise BadInput(f"{given} is varied twice; list all its values in one place")
    if name == "broker" and any(has_password(str(value)) for value in values):
        raise BadInput("the results would show the broker's password; put it in password_file")
    grid[name] = values


def _check_schedulers(grid: Grid) -> None:
    """A row must be labelled with the very scheduler and settings that gave it."""
    functions = [FunctionName.of(each) for each in grid.get("scheduler", ()) if callable(each)]
    if len(set(map(str, functions))) < len(functions):
        raise BadInput("two schedulers have one name; each function needs a __name__ of its own")
    for spec in grid.get("scheduler", ()):
        settings = {"coverage": None} if spec == BEST_RANDOM else split_settings(spec)[1]
        named = [*settings]
        if text := settings.get("parameters"):
            named += [_PARAMETER + pair.partition("=")[0] for pair in text.split(",")]
        if twice := [name for name in named if name in grid]:
            raise BadInput(f"{twice[0]} is varied, and set by {spec!r}; give it in one place")


def _expand(word: str, axis: str) -> list[str]:
    if not (match := _RANGE.fullmatch(word)):
        return [word]
    first, last, step = map(Decimal, match.groups("1"))
    if step <= 0 or last < first:
        raise BadInput(f"--vary {axis!r}: {word} is empty; write first..last or first..last..step")
    if (last - first) / step >= MAX_POINTS:
        raise BadInput(f"--vary {axis!r}: over the limit of {MAX_POINTS:,} points; split it")
    return [f"{first + n * step:f}" for n in range(int((last - first) / step) + 1)]
