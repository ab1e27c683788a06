"""Tests that a reducer's answer does not depend on the tree, on arrival order or on msgpack."""

import math
import random
import reprlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from basestation.display.notebook import tabular
from basestation.planning.costs.samples import Sample, sample_of
from basestation.scenario.job_list import alone, check_jobs, each_job
from basestation.scenario.keys import Scenario
from basestation.scenario.unused import note_unused
from node_agent.reducers.aggregator import build_reducer
from node_agent.reducers.interface import Reducer, UserReducer
from node_agent.reducers.serialization import as_json, pack, unpack
from node_agent.runtime import usercode

# Small cases come first, so a counter-example is about as small as can be.
_SIZES = {1: 10, 2: 60, 3: 60, 4: 40, 6: 20, 10: 10, 30: 5, 100: 3, 1000: 2}
_SECONDS = 20
_WRITTEN_OUT = 6

# A reading's position in the case, or the merge of two such trees.
MergeTree = int | tuple["MergeTree", "MergeTree"]


class Counterexample(NamedTuple):
    """Two ways to the answer for the same readings, each as an expression and what it gave."""

    problem: str
    readings: list[Any]
    first: str
    first_answer: Any
    second: str | None = None
    second_answer: Any = None


@tabular
class ReducerCheck(NamedTuple):
    cases: int
    largest: int
    counterexample: Counterexample | None


class _Way(NamedTuple):
    """With no `tree`, the reducer's own `lift_many` takes all the readings."""

    problem: str
    tree: MergeTree | None
    packed: bool = False


def check_reducer(scenario: Scenario, tolerance: float = 1e-9) -> ReducerCheck:
    """Tries each job's reducer on its readings. `tolerance` is relative, for floats."""
    check_jobs(scenario)
    note_unused("check-reducer", [scenario])
    cases = largest = 0
    for job in each_job(scenario):
        done = _check(alone(scenario, job), sample_of(scenario, job), tolerance)
        cases, largest = cases + done.cases, max(largest, done.largest)
        if found := done.counterexample:
            problem = f"in job {job.name!r}, {found.problem}" if job.name else found.problem
            return ReducerCheck(cases, largest, found._replace(problem=problem))
    return ReducerCheck(cases, largest, None)


def _check(scenario: Scenario, sample: Sample, tolerance: float) -> ReducerCheck:
    inputs = sample.inputs
    spec = inputs.reducer._replace(options=inputs.reducer.options | {"grouped": False})
    reducer = build_reducer(spec, scenario.job.reducer)
    rng, deadline = random.Random(scenario.seed), time.monotonic() + _SECONDS
    cases = largest = 0
    for readings in _cases(_pool(sample), rng):
        cases, largest = cases + 1, len(readings)
        if found := _try(reducer, readings, rng, tolerance):
            return ReducerCheck(cases, largest, found)
        if largest >= 4 and time.monotonic() > deadline:
            break
    return ReducerCheck(cases, largest, None)


def _pool(sample: Sample) -> list[Any]:
    inputs, pool, _ = sample
    if inputs.table is not None:
        by_node = inputs.table.by_node
        pool = [x for rounds in by_node.values() for held in rounds.values() for x in held]
    return [value for _, value in pool] if inputs.reducer.options.get("grouped") else pool


def _cases(pool: list[Any], rng: random.Random) -> Iterator[list[Any]]:
    """Every other case repeats readings, since ties are where order tends to show."""
    for size, trials in _SIZES.items():
        for trial in range(trials):
            source = rng.choices(pool, k=size // 2 + 1) if trial % 2 else pool
            yield rng.choices(source, k=size)


def _try(
    reducer: Reducer, readings: list[Any], rng: random.Random, tolerance: float
) -> Counterexample | None:
    order = list(range(len(readings)))
    shuffled = rng.sample(order, len(order))
    halves = _tree(order, lambda size: size // 2)
    ways = [
        _Way("", halves),
        _Way("the same calls give another answer the second time", halves),
        _Way("its state does not survive msgpack", halves, packed=True),
        _Way("grouping changes the answer", _tree(order, lambda size: size - 1 - size // 20)),
        _Way("grouping changes the answer", _tree(order, lambda size: rng.randrange(1, size))),
        _Way("order changes the answer", _tree(shuffled, lambda size: size // 2)),
        _Way("lifting many readings at once changes the answer", None),
        _Way("its state does not survive msgpack", None, packed=True),
    ]
    # Rounding error is relative to the readings, so an answer near zero gets some room.
    floor = tolerance * min(1, max(map(abs, _floats(readings)), default=0))
    first, expected = _written(ways[0], readings), None
    for way in ways:
        try:
            answer = _answer(reducer, readings, way)
        except usercode.FAILURES as error:
            raised = f"raised {usercode.describe(error)}"
            if way is ways[0]:
                return Counterexample("it raises an error", readings, first, raised)
            written = _written(way, readings)
            return Counterexample(way.problem, readings, first, expected, written, raised)
        if way is ways[0]:
            expected = answer
        elif not _close(expected, answer, tolerance, floor):
            written = _written(way, readings)
            return Counterexample(way.problem, readings, first, expected, written, answer)
    return None


def _floats(value: Any) -> Iterator[float]:
    if isinstance(value, float):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _floats(item)


def _tree(order: list[int], cut: Callable[[int], int]) -> MergeTree:
    if len(order) == 1:
        return order[0]
    at = cut(len(order))
    return _tree(order[:at], cut), _tree(order[at:], cut)


def _answer(reducer: Reducer, readings: list[Any], way: _Way) -> Any:
    readings = unpack(pack(readings))

    def state(tree: MergeTree | None) -> Any:
        if tree is None:
            made = reducer.lift_many(readings)
        elif isinstance(tree, tuple):
            made = reducer.merge(state(tree[0]), state(tree[1]))
        elif isinstance(reducer, UserReducer):
            made = reducer.lift(readings[tree])
        else:
            made = reducer.lift_many([readings[tree]])
        return unpack(pack(made)) if way.packed else made

    return as_json(reducer.finish(state(way.tree)))


def _written(way: _Way, readings: list[Any]) -> str:
    def text(tree: MergeTree | None) -> str:
        if tree is None:
            call = f"lift_many({reprlib.repr(readings)})"
        elif len(readings) > _WRITTEN_OUT:
            call = f"one merge of {len(readings)} readings, {reprlib.repr(readings)}"
        elif isinstance(tree, tuple):
            call = f"merge({text(tree[0])}, {text(tree[1])})"
        else:
            call = f"lift({reprlib.repr(readings[tree])})"
        return f"msgpack({call})" if way.packed else call

    return f"finish({text(way.tree)})"


def _close(a: Any, b: Any, tolerance: float, floor: float) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_close(a[k], b[k], tolerance, floor) for k in a)
    if isinstance(a, list) and isinstance(b, list):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and all(_close(x, y, tolerance, floor) for x, y in pairs)
    if {type(a), type(b)} in ({float}, {float, int}):
        return math.isclose(a, b, rel_tol=tolerance, abs_tol=floor)
    return bool(a == b)
