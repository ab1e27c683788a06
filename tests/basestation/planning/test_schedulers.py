import itertools
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basestation.network.plan import JobPlan, Plan
from basestation.planning.baselines import cut, everywhere, only
from basestation.planning.paper.arrays import Arrays
from basestation.planning.paper.subtrees import Search
from basestation.planning.schedulers.optimized import optimize
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from node_agent.errors import BadInput
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT
from tests.models import mean_latency, model_of, models
from tests.support import REPOSITORY


def roles_of(model, name, **keys):
    return schedule(model, ScheduleKeys(name, **keys)).plan.roles


def latency_of(model, name, **keys):
    return mean_latency(*schedule(model, ScheduleKeys(name, **keys)))


def test_random_gives_its_coverage_and_follows_the_seed():
    model = model_of(nodes=51)
    roles = roles_of(model, "random", coverage=0.3)
    assert (roles[0], roles.count(REDUCE), roles.count(RELAY)) == (ROOT, 15, 35)
    assert roles == roles_of(model, None, coverage=0.3)
    assert roles != roles_of(replace(model, seed=2), "random", coverage=0.3)


@pytest.mark.parametrize(
    ("speeds", "levels"),
    [
        ({"c_n": 0.5}, {1, 2, 3, 4}),
        ({"c_n": 4}, {2, 3, 4}),
        ({"c_n": 3, "c_d": 3}, {4}),
        ({"c_n": 17}, set()),
        ({"c_n": 1 / 3, "c_r": 1 / 15}, {3, 4}),
        ({"c_n": 2, "c_r": 0.5}, {1, 2, 3, 4}),
    ],
)
def test_heuristic_wants_a_wide_level_away_from_a_fast_root(speeds, levels):
    model = model_of(nodes=31, shape="balanced", **speeds)
    expected = [REDUCE if depth in levels else RELAY for depth in model.network.depth]
    assert roles_of(model, "heuristic") == (ROOT, *expected[1:])


@pytest.mark.parametrize(("name", "share"), [("optimized", 0.6), ("local", 0.7)])
def test_searching_schedulers_beat_every_uniform_plan(name, share):
    model = model_of(nodes=100, c_r=0.8, seed=77)
    best = min(mean_latency(model, everywhere(model, role)) for role in (RELAY, REDUCE, HOLD))
    assert latency_of(model, name) < share * best


@pytest.mark.parametrize("name", ["optimized", "local"])
def test_an_instant_root_of_a_small_tree_gets_all_the_work(name):
    model = model_of(nodes=25, c_n=20, c_r=0)
    assert latency_of(model, name) <= 1.02 * mean_latency(model, everywhere(model, RELAY))


def test_optimized_is_repeatable_and_never_leans_on_exact_ties():
    plans = [optimize(model_of(nodes=40, jitter=jitter)) for jitter in (0, 0.05)]
    assert len(set(plans)) == 1


@pytest.mark.parametrize(("seed", "budget"), [(1, None), (2, None), (3, 1), (4, 2)])
def test_small_trees_get_the_best_plan(seed, budget):
    model = model_of(nodes=8, units=130, c_spread=2, seed=seed)
    tree, plans = model.scorer(), itertools.product([ROOT], *[range(ROOT)] * 7)
    allowed = [plan for plan in map(Plan.of, plans) if plan.within(budget)]
    means = dict(zip(allowed, tree.latencies(allowed, range(1, 301)).mean(axis=1), strict=True))
    near_best = 1.02 * min(means.values())
    assert means[Plan.of(roles_of(model, "exact", budget=budget))] <= near_best
    assert tree.latencies([optimize(model, budget)], range(1, 301)).mean() <= near_best


@pytest.mark.parametrize("size", [{"nodes": 14, "units": 200}, {"nodes": 5000}])
def test_exact_refuses_a_tree_with_too_many_plans(size):
    with pytest.raises(BadInput, match=r"more plans than the .* use fewer nodes, or `optimized`"):
        roles_of(model_of(**size), "exact")


def test_a_threshold_counts_the_raw_units_that_reach_a_node():
    chain = model_of(nodes=8, shape="chain").network
    assert cut(chain, 300) == {5: 300, 2: 300}


@pytest.mark.parametrize("budget", [None, 3])
def test_threshold_is_about_the_best_of_all_thresholds(budget):
    model = model_of(nodes=60, seed=5)
    cuts = {
        only(model, cut(model.network, n), role)
        for role in (HOLD, REDUCE)
        for n in range(100, 6100, 100)
    }
    least = min(mean_latency(model, c) for c in cuts if c.reducers <= (budget or 60))
    assert Plan.of(roles_of(model, "threshold", budget=budget)) in cuts
    assert latency_of(model, "threshold", budget=budget) <= 1.02 * least


@pytest.mark.parametrize("name", ["optimized", "local"])
def test_triggers_beat_the_best_threshold_and_are_never_below_the_jobs(name):
    model = model_of(nodes=25, seed=9)
    planned, roles = schedule(model, ScheduleKeys(name))
    assert min(filter(None, roles.jobs[0].triggers)) > model.job.min_input
    assert mean_latency(planned, roles) < 0.9 * latency_of(model, "threshold")


def test_only_given_follows_a_tables_triggers_and_flush_times():
    model = model_of(nodes=3)
    job = JobPlan.of((ROOT, HOLD, HOLD), [None, 50, 9], [None, 7, 0])
    model = replace(model, network=replace(model.network, given=(("", job),)))
    assert schedule(model, ScheduleKeys("given")).plan.jobs == (job,)
    assert schedule(model, ScheduleKeys("hold-all")).plan == Plan.of(job.roles)
    with pytest.raises(BadInput, match="node '1': a reduce turns its trigger of 1 units into 1"):
        model.follow(Plan((job._replace(triggers=(None, 1, None)),)))


def test_a_larger_budget_buys_a_faster_plan():
    model, budgets = model_of(nodes=40, arity=3), (0, 1, 3, 8)
    plans = [optimize(model, budget) for budget in budgets]
    assert all(p.reducers <= most for p, most in zip(plans, budgets, strict=True))
    means = [mean_latency(model, plan) for plan in plans]
    assert all(more < 0.9 * fewer for fewer, more in itertools.pairwise(means))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(models(), st.none() | st.integers(0, 4))
def test_the_search_gives_valid_plans_for_any_model(model, budget):
    tree = model.scorer()
    plans = Search(Arrays(model), (-1, -2), budget).run()
    means = tree.latencies(plans, (-1, -2)).mean(axis=1)
    assert means[0] == pytest.approx(min(means))
    assert budget is None or max(plan.reducers for plan in plans) <= budget


@pytest.mark.parametrize("name", ["all", "hold-all", "heuristic", "local", "given", "random"])
def test_a_plan_over_budget_is_refused(name):
    model = model_of(nodes=40)
    model = replace(
        model, network=replace(model.network, given=(("", everywhere(model, HOLD).jobs[0]),))
    )
    with pytest.raises(BadInput, match="over the budget of 3"):
        roles_of(model, name, budget=3, coverage=0.5)


def test_random_without_a_coverage_spends_the_budget():
    assert roles_of(model_of(nodes=40), "random", budget=3).count(REDUCE) == 3


def test_the_example_scheduler():
    model = model_of(nodes=15, shape="balanced")
    roles = roles_of(model, f"{REPOSITORY}/examples/scheduler.py:every_third_level")
    assert roles == (ROOT, HOLD, HOLD, *[RELAY] * 12)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return None", "returned None; return a dict"),
        ("return ['hold'] * 3", "returned a list"),
        ("return {1: 'hold'}", "role to 1, which is not a node"),
        ("return {'1': 'hodl'}", "unknown role 'hodl'; did you mean 'hold'"),
        ("return {'1': ['hold']}", "unknown role"),
        ("return 1 / 0", "raised ZeroDivisionError"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("pass\nmine = 3", "is not a function"),
    ],
)
def test_a_faulty_scheduler_is_named_with_its_fault(tmp_path, body, message):
    (tmp_path / "own.py").write_text(f"def mine(model):\n    {body}\n")
    with pytest.raises(BadInput, match=rf"own\.py:mine.*{message}"):
        roles_of(model_of(nodes=3), f"{tmp_path}/own.py:mine")


def test_schedulers_that_simulate_no_whole_plans_load_no_numpy():
    code = """
import sys
import basestation.planning.replanning
from basestation.planning.schedulers.registry import schedule
from basestation.network import generators
from basestation.scenario import keys
from basestation.planning import inputs
scenario = keys.Scenario()
built = inputs.build_model(scenario, generators.generate(scenario.network, 1))
for name in ("all", "random", "heuristic", "local"):
    schedule(built, keys.ScheduleKeys(name))
print({"numpy", "numba"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
