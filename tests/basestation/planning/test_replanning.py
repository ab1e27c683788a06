from dataclasses import replace

import pytest

from basestation.planning import replanning
from basestation.planning.replanning import Replanner
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from node_agent.model.rule import RELAY
from tests.models import mean_latency, model_of

KEYS = ScheduleKeys("optimized")
UNPLANNED = model_of(nodes=30)


@pytest.fixture(scope="module")
def planned():
    return schedule(UNPLANNED, KEYS)


def slowed(model, factors):
    c_n = tuple(c * factors.get(node, 1) for node, c in enumerate(model.network.c_n))
    return replace(model, network=replace(model.network, c_n=c_n))


def test_moves_work_off_a_slow_node_says_why_and_then_stays(planned):
    model, roles = planned
    node = next(node for node in range(1, 30) if roles.roles[node] != RELAY)
    measured, replanner = slowed(model, {node: 10}), Replanner(KEYS)
    plan = replanner.consider(measured, model, roles)
    assert plan.reason.startswith(f"node '{model.network.ids[node]}' computes 10.0 times slower, ")
    assert plan.before_steps == pytest.approx(mean_latency(measured, roles), rel=0.05)
    assert plan.after_steps == pytest.approx(mean_latency(plan.model, plan.plan), rel=0.05)
    assert plan.after_steps < 0.6 * plan.before_steps
    for factor in (7, 13):
        drifted = slowed(model, {node: factor})
        assert replanner.consider(drifted, measured, plan.plan) is None


def test_searches_again_only_once_speeds_have_moved_on(planned, monkeypatch):
    model, roles = planned
    searches = []
    monkeypatch.setattr(replanning, "schedule", lambda *a: searches.append(a) or schedule(*a))
    replanner, leaf = Replanner(KEYS), 29
    for factor, expected in ((5, 1), (5.2, 1), (4.8, 1), (10, 2)):
        assert replanner.consider(slowed(model, {leaf: factor}), model, roles) is None
        assert len(searches) == expected


def test_names_the_largest_changes_and_keeps_the_budget():
    keys = replace(KEYS, budget=4)
    model, roles = schedule(UNPLANNED, keys)
    busy = [node for node in range(1, 30) if roles.roles[node] != RELAY]
    measured = slowed(model, {29: 2, 28: 2} | dict(zip(busy, (20, 30, 40, 50), strict=True)))
    plan = Replanner(keys).consider(measured, model, roles)
    assert plan.plan.reducers <= 4
    assert plan.reason.startswith(f"node '{model.network.ids[busy[-1]]}' computes 50.0 times")
    assert "30.0 times slower and 3 more changed speed" in plan.reason


def test_a_slow_node_shows_though_the_first_job_takes_no_time_to_reduce():
    (job,) = UNPLANNED.jobs
    model = replace(UNPLANNED, jobs=(job._replace(name="a", c_d=0.0), job._replace(name="b")))
    said = replanning.describe_changes(model, slowed(model, {1: 10}))
    assert said == f"node '{model.network.ids[1]}' computes 10.0 times slower"
