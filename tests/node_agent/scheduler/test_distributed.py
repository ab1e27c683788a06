import math

from hypothesis import given, settings
from hypothesis import strategies as st

from basestation.planning.simulator import simulate_round
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT
from node_agent.scheduler import distributed as local
from node_agent.scheduler.pareto import Merit, best_few, combinations
from tests.models import model_of, models

FINITE = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(models())
def test_every_message_has_its_fixed_size_and_the_roles_make_a_plan(model):
    children, node_params, summaries = model.network.children, model.node_params, {}
    for node in reversed(range(len(node_params))):
        summaries[node] = local.summarize(node_params[node], [summaries[c] for c in children[node]])
        assert len(summaries[node]) == local.SUMMARY_SIZE
        assert all(type(x) is float and math.isfinite(x) for x in summaries[node])
    roles, advice = [], {0: None}
    for node, params in enumerate(node_params):
        role, told = local.choose(params, advice[node], [summaries[c] for c in children[node]])
        assert all(len(each) == local.ADVICE_SIZE for each in told)
        advice.update(zip(children[node], told, strict=True))
        roles.append(role)
    assert roles[0] == ROOT and ROOT not in roles[1:]
    assert simulate_round(model, tuple(roles)).steps >= 0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(FINITE, min_size=1, max_size=25), FINITE)
def test_any_finite_numbers_from_neighbours_still_give_a_role(numbers, advice):
    params, summary = model_of(nodes=2).node_params[1], (numbers * 200)[: local.SUMMARY_SIZE]
    assert all(map(math.isfinite, local.summarize(params, [summary, summary])))
    assert local.choose(params, [advice], [summary])[0] in (RELAY, REDUCE, HOLD)


def test_options_are_the_ends_of_the_front_then_its_middle_then_the_rest():
    merits = [Merit(100, 900), Merit(400, 100), Merit(410, 200), Merit(900, 2), Merit(400, 100, 3)]
    assert best_few(merits, range(5), 9, 100) == [3, 0, 1, 2]
    assert best_few(merits, range(5), 2, 100) == [3, 0]


def test_many_children_give_few_combinations_from_earliest_to_smallest():
    picks = combinations([[Merit(500 + n, 2), Merit(100, 400)] for n in range(300)], 20)
    assert 10 <= len(picks) <= 20
    assert (1,) * 300 in picks and (0,) * 300 in picks
