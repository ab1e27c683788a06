import itertools
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basestation.network.plan import Plan
from basestation.planning.advice.bound import LOWEST_TRIGGER, lower_bound
from basestation.planning.baselines import everywhere
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from node_agent.model.rule import HOLD, RELAY, ROOT, reduced_units
from tests.models import as_given, model_of, models, shared_schedules

SCHEDULERS = [
    "root-only",
    "all",
    "hold-all",
    "heuristic",
    "threshold",
    "local",
    "optimized",
    "exact",
]


def usual_bound(model):
    return lower_bound(model, [job.sizes.min_input for job in model.jobs])


def quickest(model, plans):
    return model.scorer().latencies(plans, range(1, 9)).min()


def check_tuned(model, plan):
    """With every choice of roles for the first nodes, and the plan's triggers and flush times."""
    free = min(len(model.network) - 1, 4 // len(plan.jobs))
    plans = [plan]
    for at, node in itertools.product(range(len(plan.jobs)), range(1, free + 1)):
        plans = [each.with_role(at, node, role) for each in plans for role in range(ROOT)]
    lowest = [
        min([job.sizes.min_input, *filter(None, own.triggers)])
        for job, own in zip(model.jobs, plan.jobs, strict=True)
    ]
    assert lower_bound(model, lowest) <= quickest(model, plans)
    assert usual_bound(model) <= quickest(model, [each.untuned() for each in plans])

    def eager(job, own):
        least = next(n for n in itertools.count(2) if reduced_units(n, *job.sizes[:2]) < n)
        return own._replace(triggers=(least,) * len(own.roles))

    eagerly = [Plan(tuple(map(eager, model.jobs, each.jobs))) for each in plans]
    assert lower_bound(model, [LOWEST_TRIGGER] * len(lowest)) <= quickest(model, eagerly)


@pytest.mark.parametrize("examples", [30, pytest.param(2000, marks=pytest.mark.soak)])
def test_no_random_plan_beats_it(examples):
    @settings(max_examples=examples, deadline=None, derandomize=True)
    @given(st.one_of(models(6).map(as_given), models().map(as_given), shared_schedules()))
    def check(made):
        check_tuned(*made)

    check()


@pytest.mark.parametrize("examples", [3, pytest.param(150, marks=pytest.mark.soak)])
def test_no_scheduler_beats_it(examples):
    @settings(max_examples=examples, deadline=None, derandomize=True)
    @given(
        st.integers(3, 7),
        st.sampled_from([100, 50, 250, 1000]),
        st.sampled_from([4, 0.3, 20]),
        st.sampled_from([4, 0, 0.8]),
        st.sampled_from([1, 30]),
    )
    def check(nodes, units, c_n, c_r, output):
        model = model_of(nodes=nodes, units=units, c_n=c_n, c_r=c_r, output=output, seed=units)
        plans = [schedule(model, ScheduleKeys(name)).plan for name in SCHEDULERS]
        assert 0 < usual_bound(model) <= quickest(model, plans)

    check()


@pytest.mark.parametrize(
    ("keys", "role"),
    [
        ({"nodes": 1}, RELAY),
        # The root reduces all that it gets, and its children can spare it nothing.
        ({"nodes": 9, "shape": "star"}, RELAY),
        # The last link carries everything.
        ({"nodes": 9, "shape": "chain", "c_n": 100, "c_r": 0}, RELAY),
        # Each leaf reduces its own, and the partials all come at once.
        ({"nodes": 20, "shape": "star", "units": 1000, "c_r": 0.5}, HOLD),
    ],
)
def test_it_is_tight_where_the_best_plan_is_plain(keys, role):
    model = replace(model_of(**keys), jitter=0)
    best = quickest(model, [everywhere(model, role)])
    assert 0.9 * best < usual_bound(model) <= best
