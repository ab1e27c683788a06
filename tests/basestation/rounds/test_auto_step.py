import pytest

from basestation.planning.prepared import prepare
from basestation.rounds.prediction.auto_step import HostCosts, choose_step_ms
from basestation.scenario.loading import load_scenario

PREPARED = prepare(load_scenario(nodes=15, shape="balanced", scheduler="hold-all", jitter=0.5))

MODEL = PREPARED.model


@pytest.mark.parametrize("slower", [HostCosts(0.05, 1e-4), HostCosts(1e-4, 0.5)])
def test_a_slower_broker_gets_a_longer_step(slower):
    simulated = MODEL.trace(PREPARED.plan)
    quick = choose_step_ms(MODEL, simulated, "paced", HostCosts(1e-4, 1e-4))
    assert choose_step_ms(MODEL, simulated, "paced", slower) > 10 * quick
