import pytest

from node_agent.model.config import Costs, Job, MeasuredPartial, NodeParams
from node_agent.model.partials import partial_of
from node_agent.model.rule import HOLD, RELAY
from node_agent.scheduler import local

POINTS = [MeasuredPartial(1, 100, 100e-6), MeasuredPartial(1001, 1100, 200e-6)]


@pytest.mark.parametrize(
    ("readings", "partial"),
    [(1, (100, 100e-6)), (101, (200, 110e-6)), (2101, (2200, 400e-6))],
)
def test_a_partial_lies_on_the_line_through_the_measured_ones(readings, partial):
    assert partial_of(POINTS, readings) == pytest.approx(partial)


def role_of_a_parent(leaves, leaf_units, **slow):
    """The root is quick, and so are the leaves. Each sends its readings or a partial."""
    quick = Costs(1e-7, 8, POINTS[:1], 1e-5, 1e-3, 0, False)
    root, parent, leaf = (
        NodeParams(Job(10**6, 1, 1, 100), 1, 1, units, 0, 1, 1, costs=costs)
        for units, costs in ((0, quick), (100, quick._replace(**slow)), (leaf_units, quick))
    )
    below = [local.summarize(leaf, [])] * leaves
    _, (advice,) = local.choose(root, None, [local.summarize(parent, below)])
    return local.choose(parent, advice, below)[0].role


def test_local_counts_the_fixed_cost_of_raw_readings():
    assert role_of_a_parent(0, 0) == HOLD
    assert role_of_a_parent(0, 0, lift_s=1.0) == RELAY


def test_local_counts_the_cost_of_many_inputs():
    def finish_s(**slow):
        costs = Costs(1e-7, 8, POINTS[:1], 1e-5, 1e-3, 0, False)
        params = NodeParams(Job(10**6, 1, 1, 100), 1, 1, 100, 0, 1, 1, costs=costs)
        five_partials = [0, 0, 1, 0, 5, 500, 500] * 6
        offer = local.summarize(params._replace(costs=costs._replace(**slow)), [five_partials])
        return max(offer[::7])

    assert finish_s(fan_in_s=1.0) - finish_s() == pytest.approx(4, abs=0.02)
