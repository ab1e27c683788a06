import asyncio
import itertools
import json

import pytest

from basestation.calibration.check_reducer import check_reducer
from basestation.planning.inputs import load_inputs
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput
from node_agent.model.buffer import Chunk
from node_agent.reducers import measuring, requirements
from node_agent.reducers.aggregator import Aggregator
from node_agent.reducers.catalog import BUILT_INS
from node_agent.reducers.executor import ReduceExecutor
from tests.support import rootward

SOURCE = """
import numpy as np

class Sum:
    requires = ["numpy>=1"]
    def lift(self, x): return x
    def merge(self, a, b): return a + b
    def finish(self, s): return s
class InPlace(Sum):
    def lift(self, x): return [np.int64(1), np.float64(x)]
    def merge(self, a, b):
        a[0] += b[0]; a[1] += b[1]
        return a
    def finish(self, s): return {"n": s[0], 1: (s[1], float("nan"))}
class Longest(Sum):
    text = True
    def merge(self, a, b): return max(a, b, key=lambda x: (len(x), x))
class Mean(Sum):
    def merge(self, a, b): return (a + b) / 2
class First(Sum):
    def merge(self, a, b): return a
class Mode(Sum):
    def lift(self, x): return {x: 1}
    def merge(self, a, b): return {k: a.get(k, 0) + b.get(k, 0) for k in a | b}
    def finish(self, s): return max(s, key=s.get)
class Sets(Sum):
    def lift(self, x): return {x}
    def merge(self, a, b): return a | b
class Arrays(Sum):
    def lift(self, x): return np.array([1, x])
class TupleKeys(Mode):
    def lift(self, x): return {(x, x): 1}
class Remembers(Sum):
    seen = 0
    def finish(self, s):
        self.seen += 1
        return self.seen
class Shortcut(Sum):
    def lift_many(self, xs): return sum(xs[:5])
class Raises(Sum):
    def merge(self, a, b): return 1 / 0
class Opaque(Sum):
    def finish(self, s): return object()
class NeedsArgument(Sum):
    def __init__(self, k): pass
class Unfinished:
    def lift(self, x): return x
class PipOption(Sum):
    requires = ["--pre"]
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "own.py").write_text(SOURCE)
    return tmp_path / "own.py"


def scenario(reducer, **flags):
    return load_scenario(reducer=reducer, nodes=4, **flags)


@pytest.mark.parametrize("name", ["Sum", "InPlace", "Longest", *BUILT_INS])
def test_sound_reducers_pass(file, name):
    reducer = name if name in BUILT_INS else f"{file}:{name}"
    verdict = check_reducer(scenario(reducer, segment=8))
    assert verdict.counterexample is None and verdict.cases > 100


@pytest.mark.parametrize(
    ("name", "problem", "size"),
    [
        ("Mean", "grouping", 3),
        ("First", "order", 2),
        ("Mode", "order", 2),
        ("Sets", "msgpack", 1),
        ("Arrays", "msgpack", 1),
        ("TupleKeys", "msgpack", 1),
        ("Remembers", "second time", 1),
        ("Shortcut", "many readings at once", 6),
        ("Raises", "raises", 2),
        ("Opaque", "raises", 1),
    ],
)
def test_faults_get_a_small_counterexample(file, name, problem, size):
    found = check_reducer(scenario(f"{file}:{name}")).counterexample
    assert problem in found.problem and len(found.readings) == size


def test_the_command_shows_the_counterexample_from_the_users_readings(file):
    (file.parent / "r.csv").write_text("value\n2\n4\n8\n")
    args = "check-reducer", "own.py:Mean", "--readings", "r.csv"
    assert "merge(merge(lift(" in rootward(*args, cwd=file.parent, status=1).stdout
    found = json.loads(rootward(*args, "--json", cwd=file.parent, status=1).stdout)[
        "counterexample"
    ]
    a, b, c = found["readings"]
    assert {a, b, c} <= {2, 4, 8}
    assert found["first_answer"] == (a + (b + c) / 2) / 2 != found["second_answer"]


def test_a_spec_holds_no_code_and_a_node_needs_the_same_file(file):
    spec = load_inputs(scenario(f"{file}:InPlace")).reducer
    assert file.name not in repr(spec) and requirements(spec) == ["numpy>=1"]
    folder = Aggregator(spec, f"{file}:InPlace")
    state = folder.reduce([Chunk.raw([1.0, 2.0]), Chunk(1, 1, folder.reduce([Chunk.raw([4.0])]))])
    assert folder.finish(state) == {"n": 3, "1": [7.0, None]}
    assert folder.finish(None) is None
    with pytest.raises(BadInput, match="copy its file to this node"):
        Aggregator(spec)
    with pytest.raises(BadInput, match="this node has 'Sum'"):
        Aggregator(spec, f"{file}:Sum")
    file.write_text(SOURCE + "raise SystemExit")
    with pytest.raises(BadInput, match="differs from the basestation's copy"):
        Aggregator(spec, f"{file}:InPlace")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("NeedsArgument", "no arguments"),
        ("Unfinished", "has no merge"),
        ("np", "not a class"),
        ("PipOption", "pip requirements"),
    ],
)
def test_an_unusable_class_is_refused_before_a_run(file, name, message):
    with pytest.raises(BadInput, match=message):
        load_inputs(scenario(f"{file}:{name}"))


def test_noise_on_a_busy_machine_makes_no_cost_zero(file, monkeypatch):
    """Each trip to the child is quicker than the last, and all work after a pause is as slow."""
    serve, delays = ReduceExecutor._ask, (0.01 / n for n in itertools.count(1))

    async def delayed(*request):
        await asyncio.sleep(next(delays))
        return await serve(*request)

    async def drowned(*_):
        return 1e-3

    monkeypatch.setattr(ReduceExecutor, "_ask", delayed)
    monkeypatch.setattr(measuring._Timer, "after_pause", drowned)
    spec = load_inputs(scenario(f"{file}:Sum")).reducer
    costs = asyncio.run(measuring.measure_reducer(spec, f"{file}:Sum", [1.5] * 8, 2, 8))
    assert costs["reading_s"] > 1e-8 and min(costs["merge_s"]) > 1e-8
