from dataclasses import replace

import pytest

from basestation.planning.prepared import prepare, unpack_run
from basestation.planning.simulator import simulate_round
from basestation.rounds.auto_step import Costs, choose_step_ms
from basestation.rounds.speeds import Speeds
from basestation.scenario.loading import load_scenario
from emulator.lag import Percentiles, packet_lags
from node_agent.model.rule import COMPUTE, SEND, TICKS, Action
from node_agent.protocol.messages import NodeTrace

PREPARED = prepare(load_scenario(nodes=15, shape="balanced", scheduler="hold-all", jitter=0.5))
MODEL = PREPARED.model


def reports(number, slow=1):
    c_n = (4, 4 * slow, *[4] * 13)
    model = replace(MODEL, network=replace(MODEL.network, c_n=c_n))
    return dict(
        zip(model.network.ids, simulate_round(model, PREPARED.roles, number).reports, strict=True)
    )


def believed(*slowdowns):
    speeds = Speeds(MODEL, "paced")
    for number, slow in enumerate(slowdowns, 1):
        speeds.observe(number, MODEL.network, reports(number, slow))
    return speeds.model


def test_jitter_and_lone_slow_rounds_change_nothing():
    assert believed(1, 1, 10, 1, 10, 0.1, 1) is MODEL


def test_a_lasting_change_is_measured_and_so_is_the_recovery():
    assert believed(1, 10, 10).network.c_n == (4, 40, *[4] * 13)
    assert believed(10, 10, 1, 1) == MODEL


def test_with_real_timing_a_send_ends_at_the_parent():
    model = prepare(load_scenario(nodes=2, scheduler="all")).model
    root = NodeTrace(
        0, 0, 100, [Action(COMPUTE, 0, 800 * TICKS, 200)], [(0, 0, 310 * TICKS, 310 * TICKS)], 0
    )
    leaf = NodeTrace(0, 0, 100, [Action(SEND, 10 * TICKS, 10 * TICKS, 100)], [], 0)
    speeds = Speeds(model, "real")
    for number in (1, 2):
        speeds.observe(number, model.network, {"0": root, "1": leaf})
    assert (speeds.model.network.c_n, speeds.model.network.t_n) == ((4, 4), (1, 3))


def test_lag_leaves_out_the_wait_that_pacing_needs():
    tree = prepare(load_scenario(nodes=3, shape="chain", scheduler="all")).model.network

    def report(sends, arrivals):
        actions = [Action(SEND, start * TICKS, end * TICKS, 1) for start, end in sends]
        return NodeTrace(
            0, 0, 1, actions, [(0, seq, 0, at * TICKS) for seq, at in enumerate(arrivals)], 0
        )

    # Node 1 may not start its second send, at 10, before the leaf's stamp of 50 has come.
    traced = {
        "2": report([(0, 50)], []),
        "1": report([(0, 10), (10, 20)], [51]),
        "0": report([], [12, 53]),
    }
    assert packet_lags(tree, traced, paced=True) == [1, 2, 3]
    assert packet_lags(tree, traced, paced=False) == [1, 2, 33]


def test_percentiles():
    spread = Percentiles()
    assert spread.percentile(0.5) is None
    spread.add(list(range(1, 101)))
    assert (spread.percentile(0.5), spread.percentile(0.99)) == (50, 99)


@pytest.mark.parametrize("slower", [Costs(0.05, 1e-4), Costs(1e-4, 0.5)])
def test_a_slower_broker_gets_a_longer_step(slower):
    simulated = simulate_round(MODEL, PREPARED.roles)
    quick = choose_step_ms(MODEL, simulated, "paced", Costs(1e-4, 1e-4))
    assert choose_step_ms(MODEL, simulated, "paced", slower) > 10 * quick


def test_a_packed_setup_comes_back_the_same(tmp_path):
    (tmp_path / "setup").write_bytes(PREPARED.pack())
    back = unpack_run(tmp_path / "setup")
    assert (back, back.fingerprint) == (PREPARED, PREPARED.fingerprint)
