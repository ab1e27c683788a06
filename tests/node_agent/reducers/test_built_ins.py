import json
import math
import random
import statistics
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import welch

from node_agent.errors import BadInput
from node_agent.model.buffer import Chunk
from node_agent.model.config import Job, NodeParams, ReducerSpec
from node_agent.model.work import WorkFailed
from node_agent.readings.synthetic import TONE, synthetic_readings
from node_agent.reducers import requirements
from node_agent.reducers.aggregator import Aggregator, is_light
from node_agent.reducers.catalog import BUILT_INS
from node_agent.reducers.limits import LARGEST, check_readings
from node_agent.reducers.process import perform

SEEDS = range(12)


def on_a_tree(name, readings, seed=0, **options):
    """Shuffled, cut into packets, and folded a few at a time in a random order."""
    rng, aggregator = random.Random(seed), Aggregator(ReducerSpec(name, options))
    rest, chunks = rng.sample(readings, len(readings)), []
    while rest:
        size = rng.randint(1, len(readings) // 8 + 1)
        chunks.append(Chunk.raw(rest[:size]))
        rest = rest[size:]
    while len(chunks) > 2:
        rng.shuffle(chunks)
        size = rng.randint(1, 4)
        chunks = [Chunk(1, 1, aggregator.reduce(chunks[:size])), *chunks[size:]]
    result = aggregator.finish(aggregator.reduce(chunks))
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    return result


def numbers(seed):
    rng = random.Random(seed)
    draw = [
        lambda: rng.gauss(20, 5),
        lambda: 1e9 + rng.random() * 1e-4,
        lambda: rng.choice([-1, 1]) * 10 ** rng.uniform(-30, 30),
        lambda: float(rng.randint(-3, 3)),
    ][seed % 4]
    return [draw() for _ in range(rng.randint(1, 600))]


@pytest.mark.parametrize("seed", SEEDS)
def test_stats_is_correctly_rounded(seed):
    xs = numbers(seed)
    assert on_a_tree("stats", xs, seed) == {
        "count": len(xs),
        "sum": math.fsum(xs),
        "mean": float(sum(map(Fraction, xs)) / len(xs)),
        "min": min(xs),
        "max": max(xs),
        "variance": statistics.pvariance(xs),
    }


@pytest.mark.parametrize("seed", range(4))
def test_stats_at_the_ends_of_the_floats(seed):
    assert on_a_tree("stats", [1e16, 1.0, -1e16] * 20, seed)["sum"] == 20
    result = on_a_tree("stats", [1.7e308, 5e-324, -1.7e308, 0.0], seed)
    assert (result["sum"], result["variance"]) == (5e-324, None)
    assert on_a_tree("stats", [1, 2, 6], seed)["mean"] == 3


@pytest.mark.parametrize("seed", SEEDS)
def test_histogram_equals_numpys(seed):
    xs = [*numbers(seed), -2.0, 0.0, 3.0, 0.1]
    result = on_a_tree("histogram", xs, seed, bins=50, low=-2, high=3)
    counts, edges = np.histogram(xs, 50, (-2, 3))
    assert (result["counts"], result["edges"]) == (counts.tolist(), edges.tolist())
    assert (result["below"], result["above"]) == (sum(x < -2 for x in xs), sum(x > 3 for x in xs))


@pytest.mark.parametrize("seed", SEEDS)
def test_top_k(seed):
    xs = numbers(seed)
    assert on_a_tree("top-k", xs, seed, k=7) == {"count": len(xs), "top": sorted(xs)[::-1][:7]}


@pytest.mark.parametrize("accuracy", [0.01, 0.001])
@pytest.mark.parametrize("seed", SEEDS)
def test_quantiles_are_within_their_error(seed, accuracy):
    xs, shares = sorted(numbers(seed)), [0, 0.01, 0.25, 0.5, 0.9, 0.99, 1]
    result = on_a_tree("quantiles", xs, seed, quantiles=shares, accuracy=accuracy)
    for q in shares:
        true = xs[math.floor(q * (len(xs) - 1))]
        assert abs(result["quantiles"][str(q)] - true) <= abs(true) * accuracy * (1 + 1e-9)
    assert result == on_a_tree("quantiles", xs, seed + 1, quantiles=shares, accuracy=accuracy)


@pytest.mark.parametrize("different", [1, 30, 1000, 9000, 40_000])
def test_distinct_is_within_its_error(different):
    xs = [f"id{i % different}" for i in range(different * 3 // 2)]
    result = on_a_tree("distinct", xs)
    assert result["standard_error"] <= 0.02
    assert abs(result["distinct"] - different) <= 3 * result["standard_error"] * different
    assert result == on_a_tree("distinct", xs, seed=1)


def test_distinct_takes_equal_numbers_as_one():
    assert on_a_tree("distinct", [7, 7.0, 0.0, -0.0, 7.5])["distinct"] == 3


@pytest.mark.parametrize("segment", [64, 101])
def test_spectrum_equals_scipys_welch(segment):
    x = 3 + np.sin(np.arange(3000) * math.tau * 0.2) + np.random.default_rng(1).normal(size=3000)
    starts = range(0, len(x) - segment + 1, segment - segment // 2)
    windows = [x[i : i + segment].tolist() for i in starts]
    result = on_a_tree("spectrum", windows, sample_rate=500, segment=segment)
    frequencies, power = welch(x, 500, nperseg=segment)
    assert result["frequencies"] == pytest.approx(frequencies)
    assert result["power"] == pytest.approx(power, rel=1e-10)
    assert result["peak_hz"] == pytest.approx(100, abs=0.5)


@pytest.mark.parametrize("name", BUILT_INS)
def test_each_reducer_grouped_on_synthetic_readings(name):
    params = NodeParams(Job(100, 1, 200, 100), 1, 1, 80, 0, 1, 5)
    pairs = synthetic_readings(params, 1, ReducerSpec(name, {"grouped": True}))
    result = on_a_tree(name, pairs, grouped=True)
    assert list(result) == ["a", "b", "c", "d"] and len(pairs) == 80
    for group, answer in result.items():
        alone = on_a_tree(name, [value for each, value in pairs if each == group], seed=1)
        if name == "spectrum":
            assert answer["power"] == pytest.approx(alone["power"])
            assert answer["peak_hz"] == pytest.approx(1000 * TONE, abs=1)
        else:
            assert answer == alone


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_round_with_no_readings_has_the_usual_fields(name):
    spec = ReducerSpec(name, {})
    readings = synthetic_readings(NodeParams(Job(100, 1, 200, 100), 1, 1, 3, 0, 1, 5), 1, spec)
    empty = on_a_tree(name, [])
    assert empty["count"] == 0 and empty.keys() == on_a_tree(name, readings).keys()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("os.system", {}),
        ("stats", {"bins": 3}),
        ("stats", {"grouped": "yes"}),
        ("histogram", {"bins": 10**9}),
        ("histogram", {"low": 1, "high": 1}),
        ("histogram", {"low": math.nan}),
        ("top-k", {"k": True}),
        ("quantiles", {"quantiles": [2]}),
        ("distinct", {"accuracy": 1e-4}),
        ("spectrum", {"segment": 2**30}),
    ],
)
def test_a_bad_spec_is_refused(name, options):
    with pytest.raises(BadInput):
        Aggregator(ReducerSpec(name, options))


def test_only_small_work_of_plain_reducers_is_light():
    few, many = [Chunk.raw([1.0] * 100)], [Chunk.raw([1.0] * 50_000)]
    assert is_light(ReducerSpec("stats", {}), few)
    assert not is_light(ReducerSpec("stats", {}), many)
    assert not is_light(ReducerSpec("stats", {}), [Chunk(1, 1, bytes(10**6))])
    assert not is_light(ReducerSpec("stats", {}, "digest"), few)
    assert not is_light(ReducerSpec("spectrum", {}), few)
    assert not is_light(ReducerSpec("histogram", {"bins": 5000, "grouped": True}), few)


def test_libraries_load_only_for_the_reducer_that_needs_them():
    code = """if True:
        import sys
        import node_agent.readings.synthetic, node_agent.reducers.measuring
        from node_agent.model.config import ReducerSpec
        from node_agent.reducers.aggregator import Aggregator
        for name in ("stats", "histogram", "top-k", "quantiles", "spectrum"):
            Aggregator(ReducerSpec(name, {}))
            print(name, *sorted({"numpy", "ddsketch", "hyperloglog"} & sys.modules.keys()))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() == [
        "stats",
        "histogram",
        "top-k",
        "quantiles ddsketch",
        "spectrum ddsketch numpy",
    ]
    assert requirements(ReducerSpec("stats", {})) == []
    assert requirements(ReducerSpec("quantiles", {})) == ["ddsketch>=3,<4"]


@pytest.mark.parametrize("seed", range(4))
def test_large_whole_numbers_stay_exact(seed):
    big = 2**53 + 1
    xs = [big, big + 2, 2, 0.5, -0.5]
    stats = on_a_tree("stats", xs, seed)
    assert (stats["sum"], stats["max"]) == (2 * big + 4, big + 2)
    assert on_a_tree("stats", [big, big + 2], seed)["variance"] == 1
    assert on_a_tree("stats", [2**64 - 1] * 2, seed)["sum"] == 2.0**65
    assert on_a_tree("top-k", xs, seed, k=2)["top"] == [big + 2, big]
    assert on_a_tree("quantiles", xs, seed, quantiles=[1])["quantiles"] == {"1": big + 2}
    assert on_a_tree("histogram", [big - 1, big], seed, low=0, high=2.0**53)["above"] == 1
    assert on_a_tree("distinct", [big, big - 1, 2**63, 2.0**63, 1, True], seed)["distinct"] == 4


@pytest.mark.parametrize("name", BUILT_INS)
def test_what_a_node_lets_through_can_be_reduced(name):
    most = LARGEST.get(name, sys.float_info.max)
    xs = [most, -most, most, 5e-324, -5e-324, 3e-308, 0, True, 2**64 - 1, -(2**63)] * 3
    options = {"quantiles": {"accuracy": 1e-4}, "spectrum": {"segment": 8, "sample_rate": 1e-9}}
    readings = [[x, 0] * 4 for x in xs] if name == "spectrum" else xs
    check_readings(ReducerSpec(name, options.get(name, {})), readings)
    if name == "extremes":
        readings = [[x, "a", 0.0] for x in xs]
    result = on_a_tree(name, readings, **options.get(name, {}))
    assert result["count"] == 30 and None not in result.get("power", [])


def test_too_many_groups_between_nodes_are_no_nodes_fault():
    spec = ReducerSpec("top-k", {"grouped": True})
    nodes = [[[f"{node}{i}", 1] for i in range(6000)] for node in "ab"]
    partials = [Chunk(1, 1, perform((), spec, "reduce", [Chunk.raw(each)])) for each in nodes]
    for chunks in (partials, map(Chunk.raw, nodes)):
        with pytest.raises(WorkFailed, match=r"^the groups of several nodes together"):
            perform((), spec, "reduce", chunks)


def test_a_stuck_sensor_has_no_peak():
    assert on_a_tree("spectrum", [[9.81] * 100] * 3, segment=100)["peak_hz"] is None


def test_a_quantiles_rank_is_not_rounded_down():
    shares = [n / 100 for n in range(101)]
    found = on_a_tree("quantiles", [2.0**n for n in range(101)], quantiles=shares)["quantiles"]
    assert list(found.values()) == pytest.approx([2.0**n for n in range(101)], rel=0.011)
