import math
import random
import statistics

import pytest

from basestation.network.tree import NodeRow, build_network
from basestation.planning.simulator import Content
from node_agent.model.config import Job, ReducerSpec
from node_agent.reducers.process import perform
from tests.models import as_given, paper_model
from tests.support import MODEL_CASES, case_model, soak


@pytest.mark.parametrize("case", MODEL_CASES, ids=lambda case: case["name"])
def test_gives_the_exact_latency(case):
    assert case_model(case).trace().steps == case["latency"]


@pytest.mark.parametrize("seed", [*range(60), *map(soak, range(60, 300))])
def test_the_aggregate_is_that_of_all_readings(seed):
    rng = random.Random(seed)
    rows = [
        NodeRow(
            str(i),
            str(rng.randrange(max(0, i - rng.choice([1, 3, 99])), i)) if i else None,
            rng.choice([0, 0.1, 4]),
            rng.choice([0.1, 0.2, 3]),
            rng.choice([0, 1, rng.randrange(60)]) if i else 1,
            rng.randrange(3),
        )
        for i in range(rng.randint(1, 25))
    ]
    job = Job(10, rng.randint(1, 8), rng.randint(5, 40), rng.choice([1, 2, 7, 10**9]))
    model = paper_model(build_network(rows), job, jitter=rng.choice([0, 0.3]), seed=seed)
    readings = [[1e6 + rng.gauss(0, 1) for _ in range(n)] for n in model.network.units]
    held = {node: [own] for node, own in zip(model.network.ids, readings, strict=True)}
    content = Content(lambda job, *step: perform((), ReducerSpec("stats", {}), *step), held)
    done = as_given(model).trace(1, content)
    everything = [reading for each in readings for reading in each]
    assert done.results[0].result == {
        "count": len(everything),
        "sum": pytest.approx(math.fsum(everything), rel=1e-14),
        "mean": pytest.approx(statistics.fmean(everything), rel=1e-14),
        "min": min(everything),
        "max": max(everything),
        "variance": pytest.approx(statistics.pvariance(everything), rel=1e-8),
    }
    assert done.ticks == as_given(model).trace().ticks
