"""With real timing, planners count messages."""

from dataclasses import replace

import pytest

from basestation.planning.baselines import everywhere
from basestation.planning.prepared import prepare
from basestation.planning.replanning import Replanner
from basestation.scenario.loading import load_scenario
from node_agent.model.rule import HOLD

CHAIN = {"nodes": 30, "shape": "chain", "units": 10}


def messages(model, roles):
    return model.trace(roles).tally.messages


@pytest.mark.parametrize("scheduler", ["root-only", "all", "hold-all"])
def test_the_kernel_counts_the_messages_that_agents_send(scheduler):
    prepared = prepare(load_scenario(nodes=40, units=70, timing="real", scheduler=scheduler))
    tree, plans = prepared.model.scorer(), [prepared.plan]
    charge = (tree.costs(plans, [1]) - tree.latencies(plans, [1])).item()
    assert charge == pytest.approx(110 * messages(prepared.model, prepared.plan))


@pytest.mark.parametrize("scheduler", ["optimized", "local"])
def test_only_real_timing_changes_the_plan(scheduler):
    paced, free, real = (
        prepare(load_scenario(**CHAIN, timing=t, scheduler=scheduler))
        for t in ("paced", "free", "real")
    )
    assert paced.plan == free.plan
    assert paced.model.message_steps == 0
    few = messages(real.model, everywhere(real.model, HOLD))
    assert messages(real.model, real.plan) < 1.5 * few < messages(paced.model, paced.plan) / 3


def test_replanning_does_not_trade_messages_for_model_time():
    prepared = prepare(load_scenario(**CHAIN, timing="real", step_ms=0.001))
    model, keys = prepared.model, prepared.scenario.schedule
    free_messages = replace(model, jobs=(model.jobs[0]._replace(message_steps=0),))
    chatty = Replanner(keys).consider(free_messages, free_messages, prepared.plan)
    assert Replanner(keys).consider(model, model, prepared.plan) is None
    assert Replanner(keys).consider(model, model, chatty.plan).plan == prepared.plan
