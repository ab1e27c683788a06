from dataclasses import replace

from basestation.planning.model import Schedule
from basestation.planning.prepared import prepare
from basestation.rounds.prediction.speeds import Speeds
from basestation.scenario.loading import load_scenario
from node_agent.model.rule import COMPUTE, SEND, TICKS, Action
from node_agent.protocol.messages import NodeTrace

PREPARED = prepare(load_scenario(nodes=15, shape="balanced", scheduler="hold-all", jitter=0.5))

MODEL = PREPARED.model


def reports(number, slow=1):
    c_n = (4, 4 * slow, *[4] * 13)
    model = replace(MODEL, network=replace(MODEL.network, c_n=c_n))
    return dict(zip(model.network.ids, model.trace(PREPARED.plan, number).reports, strict=True))


def believed(*slowdowns):
    speeds = Speeds(MODEL, "paced")
    for number, slow in enumerate(slowdowns, 1):
        speeds.observe(Schedule(speeds.model, PREPARED.plan), number, reports(number, slow))
    return speeds.model


def test_jitter_and_lone_slow_rounds_change_nothing():
    assert believed(1, 1, 10, 1, 10, 0.1, 1) is MODEL


def test_a_lasting_change_is_measured_and_so_is_the_recovery():
    assert believed(1, 10, 10).network.c_n == (4, 40, *[4] * 13)
    assert believed(10, 10, 1, 1) == MODEL


def test_with_real_timing_a_send_ends_at_the_parent():
    model, plan = prepare(load_scenario(nodes=2, scheduler="all")).schedule
    root = NodeTrace(
        0, 0, 100, [Action(COMPUTE, 0, 800 * TICKS, 200)], [(0, 0, 310 * TICKS, 310 * TICKS)], 0
    )
    leaf = NodeTrace(0, 0, 100, [Action(SEND, 10 * TICKS, 10 * TICKS, 100)], [], 0)
    speeds = Speeds(model, "real")
    for number in (1, 2):
        speeds.observe(Schedule(speeds.model, plan), number, {"0": root, "1": leaf})
    assert (speeds.model.network.c_n, speeds.model.network.t_n) == ((4, 4), (1, 3))


def test_with_real_timing_a_few_milliseconds_are_no_change_of_speed():
    model, plan = prepare(
        load_scenario(nodes=1, scheduler="all", timing="real", step_ms=1)
    ).schedule
    speeds, believed = Speeds(model, "real"), []
    for number, ms in enumerate([2, 2, 9, 9, 1, 1, 50, 50], 1):
        root = NodeTrace(0, 0, 100, [Action(COMPUTE, 0, ms * TICKS, 100)], [], 0)
        speeds.observe(Schedule(speeds.model, plan), number, {"0": root})
        believed.append(round(100 * speeds.model.network.c_n[0]))
    assert believed == [400, 2, 2, 2, 2, 2, 2, 50]
