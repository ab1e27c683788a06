"""With real timing, planners count messages."""

from dataclasses import replace

import pytest

from basestation.planning.evaluate import KernelModel
from basestation.planning.prepared import prepare
from basestation.planning.replanning import Replanner
from basestation.planning.schedulers.baselines import everywhere
from basestation.planning.simulator import simulate_round
from basestation.scenario.loading import load_scenario
from node_agent.model.rule import HOLD

CHAIN = {"nodes": 120, "shape": "chain", "units": 10}


def messages(model, roles):
    return simulate_round(model, roles).tally.messages


@pytest.mark.parametrize("scheduler", ["root-only", "all", "hold-all"])
def test_the_kernel_counts_the_messages_that_agents_send(scheduler):
    prepared = prepare(load_scenario(nodes=40, units=70, timing="real", scheduler=scheduler))
    tree, plans = KernelModel(prepared.model), [prepared.roles]
    charge = (tree.costs(plans, [1]) - tree.latencies(plans, [1])).item()
    assert charge == pytest.approx(110 * messages(prepared.model, prepared.roles))


@pytest.mark.parametrize("scheduler", ["optimized", "local"])
def test_only_real_timing_changes_the_plan(scheduler):
    paced, free, real = (
        prepare(load_scenario(**CHAIN, timing=t, scheduler=scheduler))
        for t in ("paced", "free", "real")
    )
    assert paced.roles == free.roles
    assert paced.model.message_steps == 0
    few = messages(real.model, everywhere(real.model, HOLD))
    assert messages(real.model, real.roles) < 1.5 * few < messages(paced.model, paced.roles) / 3


def test_replanning_does_not_trade_messages_for_model_time():
    prepared = prepare(load_scenario(**CHAIN, timing="real", step_ms=0.001))
    model, keys = prepared.model, prepared.scenario.schedule
    free_messages = replace(model, message_steps=0)
    chatty = Replanner(keys).consider(free_messages, free_messages, prepared.roles)
    assert Replanner(keys).consider(model, model, prepared.roles) is None
    model = model.tuned_as(chatty.model.network)
    assert Replanner(keys).consider(model, model, chatty.roles).roles == prepared.roles
