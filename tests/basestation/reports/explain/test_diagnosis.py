import json

import pytest

from basestation.reports.api import explain
from basestation.reports.explain.disturbances import held_packets, timed_faults
from basestation.reports.explain.replay import replay
from basestation.runlog.history import load_history
from basestation.runlog.traces import load_trace
from node_agent.model.rule import SEND
from tests.basestation.reports.explain.chains import SHAPED, chain, fault, queue
from tests.basestation.reports.runs import record, simulated, write_log
from tests.support import records


@pytest.mark.parametrize(
    "round_, cause, seconds",
    [
        ({}, "node", 3),
        ({"way": 10}, "overhead", 10),
        ({"way": 10, "recovered": 1}, "resends", 10),
        ({"tail": 10, "attempts": 2}, "retries", 10),
        ({"tail": 10, "timing": "paced"}, "overhead", 10),
        ({"tail": 10, "timing": "paced", **fault("restart-broker", duration=1)}, "fault", 10),
        ({"tail": 10, "attempts": 2, **fault("restart", node="leaf", duration=0)}, "fault", 10),
        ({"tail": 2, "attempts": 2, "missing": ["x"], **fault("kill", node="x")}, "fault", 2),
        ({"way": 10, **fault("pause-broker", duration=8)}, "fault", 10),
        ({"way": 10, **fault("cut", node="mid", duration=8)}, "fault", 10),
        ({"way": 10, "recovered": 2, **fault("drop", node="leaf", share=0.5)}, "fault", 10),
        ({"work": 12, **fault("pause", 2, worker=1, duration=9)}, "fault", 9),
        ({"way": 10, **SHAPED}, "node", 11),
        ({"way": 10, **SHAPED, "recovered": 1}, "resends", 10),
        ({"way": 10, **SHAPED, **fault("cut", node="mid", duration=6)}, "fault", 10),
        # Faults that did no harm are not blamed either.
        ({"way": 10, **SHAPED, **fault("cut", 2, node="mid", duration=0.1)}, "node", 8.9),
        ({"way": 10, **fault("cut", node="elsewhere", duration=8)}, "overhead", 10),
        ({"way": 10, **fault("drop", node="leaf", share=0.5)}, "overhead", 10),
        ({"timing": "paced", **fault("pause", node="mid", duration=2)}, "node", 3),
        (fault("pause-broker", 1.5, duration=2), "node", 3),
    ],
)
def test_time_is_charged_to_its_cause(tmp_path, round_, cause, seconds):
    told = explain(chain(tmp_path, **round_))
    assert told.diagnosis.cause == cause
    assert told.diagnosis.share * told.latency == pytest.approx(seconds)
    assert bool(told.bottleneck) == told.diagnosis.text.startswith("Bottleneck: node")
    assert bool(told.bottleneck) == (cause == "node")
    assert bool(told.diagnosis.faults) == (cause == "fault")


@pytest.mark.parametrize(("second", "cause"), [(1, "fault"), (50, "node")])
def test_an_old_cut_has_been_routed_around(tmp_path, second, cause):
    before = [record(1, 1) | {"started_at": "2026-01-01T00:00:00Z"}]
    round_ = {"started_at": f"2026-01-01T00:00:{second:02}Z", **fault("cut", node="mid")}
    told = explain(chain(tmp_path, way=10, before=before, **SHAPED, **round_))
    assert told.diagnosis.cause == cause


def test_a_lesser_delay_and_the_worst_hop_are_named(tmp_path):
    text = explain(chain(tmp_path, way=1, **fault("cut", node="mid", duration=1))).diagnosis.text
    assert text.startswith("Bottleneck: node 'mid' (hold), 50% of the round: computing 3.000 s")
    assert "Another 16.7% went to the fault 'cut round=1 at=0.5 node=mid duration=1'." in text
    assert "from node 'leaf' to node 'mid'" in explain(chain(tmp_path, way=9)).diagnosis.text


@pytest.mark.parametrize(
    "arrived, round_trip_s, node, seconds, busy",
    [
        # Mid's link is full from its first packet on.
        ([4, 7, 10], 0, "mid", 9, {"mid": 9, "leaf": 3}),
        ([1.5, 2.5, 3.5], 0, "leaf", 3, {"leaf": 3, "mid": 1.5}),
        # Mid's link is only long, so the packets are as far apart as the leaf's link made them.
        ([2.5, 3.5, 4.5], 2.8, "leaf", 3, {"mid": 3.5, "leaf": 3}),
    ],
)
def test_a_real_link_is_busy_until_its_packets_arrive(
    tmp_path, arrived, round_trip_s, node, seconds, busy
):
    run = queue(tmp_path / "run", [1, 2, 3], arrived, round_trip_s)
    told = explain(run, trace=tmp_path / "trace.json")
    assert (told.bottleneck.node, told.bottleneck.times["sending"]) == (node, seconds)
    assert told.bottleneck.idle == (1 if node == "mid" else 0)
    assert list(told.links_busy.items()) == list(busy.items())
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(e["dur"] for e in events if e["name"] == "busy") == 1e6 * sum(busy.values())


def test_the_simulator_takes_no_queue_for_a_slow_link(tmp_path):
    run = queue(tmp_path, [1, 2, 3], [4, 7, 10])
    (run / "scenario.toml").write_text("[job]\npacket = 1\n")
    history = load_history(run)
    _, seen = replay(load_trace(history, 0), history.scenario, None)
    assert seen == {(1, SEND): 3, (2, SEND): 1}


def test_a_wait_is_told_once(tmp_path):
    text = explain(chain(tmp_path)).diagnosis.text
    assert text.endswith("computing 3.000 s; in the whole round it waited 1.000 s.")
    traces = chain(tmp_path, way=10, **SHAPED) / "traces.jsonl"
    (trace,) = records(traces.read_text())
    trace["nodes"]["leaf"]["actions"][0][1] = 0.25
    write_log(traces, [trace])
    assert explain(tmp_path).diagnosis.text.endswith(", waiting 250.0 ms.")


@pytest.mark.parametrize("duration, cause", [(6, "fault"), (2, "overhead")])
def test_a_fault_of_an_earlier_round_counts_while_it_lasts(tmp_path, duration, cause):
    before = [record(1, started_at="2025-03-01T07:59:57.000Z")]
    run = chain(tmp_path, way=10, before=before, **fault("pause-broker", duration=duration))
    history = load_history(run)
    (timed,) = timed_faults(history, load_trace(history, 1))
    assert (timed.start, timed.end) == (-2.5, duration - 2.5)
    assert explain(run).diagnosis.cause == cause


def test_a_packet_that_only_waited_for_a_lost_one_is_not_held_up(tmp_path):
    history = load_history(chain(tmp_path, late=9, tail=9, timing="paced", recovered=2))
    trace = load_trace(history, 0)
    assert held_packets(trace) == [(trace.tree.index["leaf"], 1, 10)]


@pytest.mark.parametrize("medium, cause", [("wifi", "links"), ("separate", "node")])
def test_no_sender_is_blamed_for_a_shared_channel(tmp_path, medium, cause):
    scenario = f'[network]\nmedium = "{medium}"\n[run]\nhop_brokers = true\n'
    (chain(tmp_path, way=10, **SHAPED) / "scenario.toml").write_text(scenario)
    assert explain(tmp_path).diagnosis.cause == cause


def test_simulated_faults(tmp_path):
    faults = ["restart node=3 at=0.01 duration=0.01", "slow node=2 factor=30 round=2"]
    run = simulated(tmp_path / "run", nodes=7, scheduler="all", step_ms=1, faults=faults, rounds=2)
    retried, slowed = explain(run, 1), explain(run, 2).diagnosis
    assert retried.diagnosis.cause == "node" and "does not count the time" in retried.notes[0]
    assert (slowed.node, slowed.faults) == ("2", ["slow node=2 round=2 at=0.0 factor=30.0"])


def test_no_node_of_a_long_even_chain_stands_out(tmp_path):
    relays = [(n, n - 1 if n else "", "relay" * bool(n), int(n == 39)) for n in range(40)]
    table = [("node", "parent", "role", "units"), *relays]
    told = explain(simulated(tmp_path / "run", table, c_r=0, rounds=1))
    assert (told.diagnosis.cause, told.bottleneck) == ("none", None)
