import math
from unittest import mock

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from basestation.network.plan import Plan
from basestation.network.tree import NodeRow, build_network
from basestation.planning.negotiation import negotiate
from basestation.planning.outlook import latencies
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from node_agent.model.config import Job
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT, SEND
from node_agent.scheduler import heuristic, local, offers
from node_agent.scheduler.pareto import Merit, best_few, combinations
from tests.models import as_given, model_of, models, paper_model

FINITE = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(models())
def test_every_message_has_a_size_that_is_accepted_and_the_roles_make_a_plan(model):
    children, node_params, summaries = model.network.children, model.params[0], {}
    for node in reversed(range(len(node_params))):
        summaries[node] = local.summarize(node_params[node], [summaries[c] for c in children[node]])
        assert local.SWEEPS.is_summary(summaries[node]) and len(summaries[node]) <= 1000
        assert len(msgpack.packb(summaries[node])) < 2500
        assert all(map(math.isfinite, summaries[node]))
    roles, advice = [], {0: None}
    for node, params in enumerate(node_params):
        (role, *_), told = local.choose(
            params, advice[node], [summaries[c] for c in children[node]]
        )
        assert all(map(local.SWEEPS.is_advice, told))
        advice.update(zip(children[node], told, strict=True))
        roles.append(role)
    assert roles[0] == ROOT and ROOT not in roles[1:]
    assert tuple(roles) == schedule(model, ScheduleKeys(scheduler="local")).plan.roles


@settings(max_examples=150, deadline=None, derandomize=True)
@given(models())
def test_a_node_foresees_what_its_agent_sends_and_the_kernel_agrees(model):
    made, streams = as_given(model.shaken()), {}
    roles = made.plan.roles
    children, simulated = model.network.children, made.trace(0)
    for node, params in reversed(list(enumerate(made.params()[0]))):
        arrivals = sorted(row for child in children[node] for row in streams[child])
        with mock.patch.object(local, "MOST_PACKETS", 10**9):
            streams[node] = local._try(params, roles[node], arrivals, 0)
        actions = simulated.reports[node].actions
        sent = [(end, units) for kind, _, end, units, _ in actions if kind == SEND]
        assert [row for row in streams[node] if row[1]] == sent
    assert streams[0] == [(simulated.ticks, 0)]
    assert latencies(*made, [0]) == [simulated.steps]


@pytest.mark.parametrize(("c_n", "t_n", "reduces"), [(0.01, 10, True), (10, 0.01, False)])
def test_a_leaf_reduces_only_if_that_is_faster_than_sending(c_n, t_n, reduces):
    rows = [NodeRow("root", None, 0.01, 1, 0), NodeRow("leaf", "root", c_n, t_n, 1000)]
    model = paper_model(build_network(rows), Job(100, 1, 200, 100))
    steps = {role: model.trace(Plan.of([ROOT, role])).steps for role in (RELAY, REDUCE, HOLD)}
    _, role = schedule(model, ScheduleKeys(scheduler="local")).plan.roles
    assert (role != RELAY) == reduces
    assert steps[role] == min(steps.values()) < max(steps.values())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(FINITE, min_size=1, max_size=25), FINITE)
def test_any_finite_numbers_from_neighbours_still_give_a_role(numbers, advice):
    params, summary = model_of(nodes=2).params[0][1], (numbers * 400)[: 4 * offers.OPTION_SIZE]
    assert all(map(math.isfinite, local.summarize(params, [summary, summary])))
    assert local.choose(params, [advice], [summary])[0].role in (RELAY, REDUCE, HOLD)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(models(30))
def test_the_heuristics_sweeps_reach_the_roles_of_its_central_form(model):
    central = schedule(model, ScheduleKeys("heuristic"))
    assert negotiate(central.model, heuristic.SWEEPS) == central.plan


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(FINITE, min_size=3, max_size=6))
def test_the_heuristic_copes_with_any_finite_numbers(numbers):
    params = model_of(nodes=2).params[0][1]
    assert all(map(math.isfinite, heuristic.summarize(params, [numbers, numbers])))
    assert heuristic.choose(params, numbers, [numbers])[0].role in (RELAY, REDUCE)


def test_options_are_the_ends_of_the_front_then_its_middle_then_the_rest():
    merits = [Merit(100, 900), Merit(400, 100), Merit(410, 200), Merit(900, 2), Merit(400, 100, 3)]
    assert best_few(merits, range(5), 9, 100) == [3, 0, 1, 2]
    assert best_few(merits, range(5), 2, 100) == [3, 0]


def test_many_children_give_few_combinations_from_earliest_to_smallest():
    picks = combinations([[Merit(500 + n, 2), Merit(100, 400)] for n in range(300)], 20)
    assert 10 <= len(picks) <= 20
    assert (1,) * 300 in picks and (0,) * 300 in picks
