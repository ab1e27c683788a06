from dataclasses import replace

import pytest

from basestation.planning import replanning
from basestation.planning.replanning import Replanner
from basestation.planning.schedulers.baselines import count_reducers
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from node_agent.model.rule import RELAY
from tests.models import mean_latency, model_of

KEYS = ScheduleKeys("optimized")
MODEL = model_of(nodes=30)


@pytest.fixture(scope="module")
def roles():
    return schedule(MODEL, KEYS).roles


def slowed(factors):
    c_n = tuple(c * factors.get(node, 1) for node, c in enumerate(MODEL.network.c_n))
    return replace(MODEL, network=replace(MODEL.network, c_n=c_n))


def test_moves_work_off_a_slow_node_says_why_and_then_stays(roles):
    node = next(node for node in range(1, 30) if roles[node] != RELAY)
    measured, replanner = slowed({node: 10}), Replanner(KEYS)
    plan = replanner.consider(measured, MODEL, roles)
    assert plan.reason.startswith(f"node '{MODEL.network.ids[node]}' computes 10.0 times slower, ")
    assert plan.before_steps == pytest.approx(mean_latency(measured, roles), rel=0.05)
    assert plan.after_steps == pytest.approx(mean_latency(measured, plan.roles), rel=0.05)
    assert plan.after_steps < 0.6 * plan.before_steps
    for factor in (7, 13):
        assert replanner.consider(slowed({node: factor}), measured, plan.roles) is None


def test_searches_again_only_once_speeds_have_moved_on(roles, monkeypatch):
    searches = []
    monkeypatch.setattr(replanning, "schedule", lambda *a: searches.append(a) or schedule(*a))
    replanner, leaf = Replanner(KEYS), 29
    for factor, expected in ((5, 1), (5.2, 1), (4.8, 1), (10, 2)):
        assert replanner.consider(slowed({leaf: factor}), MODEL, roles) is None
        assert len(searches) == expected


def test_names_the_largest_changes_and_keeps_the_budget():
    keys = replace(KEYS, budget=4)
    roles = schedule(MODEL, keys).roles
    busy = [node for node in range(1, 30) if roles[node] != RELAY]
    measured = slowed({29: 2, 28: 2} | dict(zip(busy, (20, 30, 40, 50), strict=True)))
    plan = Replanner(keys).consider(measured, MODEL, roles)
    assert count_reducers(plan.roles) <= 4
    assert plan.reason.startswith(f"node '{MODEL.network.ids[busy[-1]]}' computes 50.0 times")
    assert "30.0 times slower and 3 more changed speed" in plan.reason
