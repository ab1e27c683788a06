import json
import socket
import sys
from pathlib import Path

import psutil
import pytest

from basestation.planning.prepared import prepare
from basestation.reports.api import explain
from basestation.scenario.loading import load_scenario
from emulator.brokers import broker_owners
from emulator.emulation import emulate
from emulator.shaped.holdups import Holdups
from node_agent.errors import BadInput
from tests.support import ROOTWARD, rootward, wait_for

SHAPED = {"links": "shaped", "link_rate": "1Mbit/s", "scheduler": "hold-all", "shape": "chain"}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SHAPED.items()]


def shaped(tmp_path, **keys):
    return emulate(load_scenario(**SHAPED | keys), tmp_path / "run")


def test_only_waits_within_the_round_count(tmp_path, monkeypatch):
    holdups = Holdups(tmp_path)
    for now, what, seconds in (9, "agents", 5), (10.25, "a reduce", 3), (12, "a frame", 0.5):
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        holdups.note(what, seconds)
    assert holdups.take_worst(since=10) == (0.5, "a frame")
    assert holdups.take_worst(since=0) == (0, "")


def test_raw_readings_take_their_time_and_cross_each_link_once(tmp_path, namespaces):
    keys = {"nodes": 3, "units": 1000, "scheduler": "root-only", "link_delay": "20ms"}
    run = shaped(tmp_path, **keys, rounds=1)
    (record,) = run.records
    assert record["result"]["count"] == 3000
    assert record["latency_s"] > 16_000 * 8 / 1e6 + 0.02
    assert record["bytes"] < record["link_bytes"] < 2 * record["bytes"]
    nodes = json.loads((run.folder / "traces.jsonl").read_text())["nodes"]
    assert (
        nodes["1"]["link_bytes"] == record["busiest_link_bytes"] > nodes["2"]["link_bytes"] > 8000
    )
    assert record["busiest_link"] == "1"
    assert "198.18" not in "".join(path.read_text() for path in run.folder.iterdir())
    one = shaped(tmp_path / "one", **keys, rounds=1, hop_brokers=False).records[0]
    assert one["link_bytes"] > record["link_bytes"] + 8000


def test_slowdown_stretches_the_reducer(tmp_path, namespaces):
    (tmp_path / "slow.py").write_text(
        "import time\n"
        "class Slow:\n"
        "    def lift(self, readings): return 1\n"
        "    def merge(self, a, b): return a + b\n"
        "    def finish(self, state):\n"
        "        end = time.thread_time() + 0.01\n"
        "        while time.thread_time() < end: pass\n"
        "        return state\n"
    )
    run = shaped(tmp_path, nodes=2, rounds=1, reducer=f"{tmp_path}/slow.py:Slow", root_slowdown=30)
    assert run.records[0]["latency_s"] > 0.29


def test_a_cut_takes_the_subtree_and_a_kill_only_the_node(tmp_path, namespaces):
    faults = ["kill node=1 round=2", "cut node=2 round=3"]
    records = shaped(tmp_path, nodes=4, rounds=4, patience=0.5, faults=faults).records
    assert [records[n]["missing"] for n in (0, 1, 3)] == [[], ["1"], ["1", "2", "3"]]


def meshed(tmp_path, **keys):
    """Node x sends through a, and also hears b."""
    table = tmp_path / "mesh.csv"
    table.write_text("src,dst,etx\na,r,1\nb,r,1\nx,a,1\nx,b,1.1\ny,x,1\nz,b,1\n")
    return shaped(tmp_path, network=table, root="r", shape=None, both_ways=True, **keys)


def test_a_mesh_routes_around_a_cut_and_a_host_without_power(tmp_path, namespaces):
    faults = ["cut node=a round=2", "power-off node=a round=3"]
    records = meshed(tmp_path, rounds=4, patience=1, reroute_after=0, faults=faults).records
    assert [records[n]["missing"] for n in (1, 3)] == [[], ["a"]]
    assert records[-1]["result"]["count"] == 500


@pytest.mark.soak
def test_routes_wait_for_the_delay_and_come_back(tmp_path, namespaces):
    keys = {"rounds": 16, "period": 0.5, "patience": 60, "reroute_after": 1}
    run = meshed(tmp_path, **keys, faults=["cut node=x round=3 at=0.4 duration=5"])
    assert {record["status"] for record in run.records} == {"complete"}
    assert max(record["latency_s"] for record in run.records) > 0.8
    # While x is cut off from a, its partials take three links to get there.
    carried = [record["link_bytes"] for record in run.records]
    assert min(carried[5:7]) > 1.2 * min(carried[-3:])


@pytest.mark.soak
@pytest.mark.parametrize("links", ["shaped", "sleeps"])
def test_a_host_comes_back_with_its_broker(tmp_path, namespaces, monkeypatch, links):
    brokers = []

    def count_brokers(self, record):
        brokers.append(sum(each.name() == "mosquitto" for each in psutil.Process().children()))

    monkeypatch.setattr("emulator.summary.Summarizer.logged", count_brokers)
    keys = {"links": links, "hop_brokers": True, "timing": "real", "period": 1, "patience": 1}
    faults = ["power-off node=a round=2 duration=6"]
    records = meshed(tmp_path, **keys, rounds=16, reroute_after=0, faults=faults).records
    assert [records[n]["missing"] for n in (0, 2, -1)] == [[], ["a"], []]
    assert [brokers[n] for n in (0, 2, -1)] == [4, 3, 4]


def test_watch_says_why_not_and_kill_9_leaves_nothing(tmp_path, namespaces, start):
    devices = socket.if_nameindex()
    run = start(*ROOTWARD, "emulate", *FLAGS, "--nodes=3", "--rounds=1000000", "--out=run")
    wait_for(lambda: "round 1:" in run.said())
    assert socket.if_nameindex() == devices
    assert "shaped links" in rootward("watch", tmp_path / "run", status=2).stderr
    children = psutil.Process(run.pid).children(recursive=True)
    brokers = [child for child in children if child.name() == "mosquitto"]
    assert len({Path(f"/proc/{each.pid}/ns/net").readlink() for each in (run, *brokers)}) == 3
    run.kill()

    def gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(gone, children)))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"link_rate": None}, "need a rate"),
        ({"timing": "paced"}, "real time"),
        ({"broker": "amqtt"}, "drop --broker"),
        ({"faults": ["pause-broker node=2"]}, "no broker of its own"),
        ({"faults": ["slow node=2 factor=0.5"]}, "cannot exceed"),
    ],
)
def test_what_cannot_run_is_refused_before_a_folder_is_made(tmp_path, namespaces, keys, said):
    with pytest.raises(BadInput, match=said):
        shaped(tmp_path, nodes=3, **keys)
    assert not (tmp_path / "run").exists()


def test_another_system_is_told_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(BadInput, match="need Linux"):
        shaped(tmp_path)


def test_a_tables_brokers_are_replaced_by_private_ones_that_faults_strike(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as real:
        url = f"mqtt://127.0.0.1:{real.getsockname()[1]}"
        (tmp_path / "tree.csv").write_text(f"node,parent,broker\nr,,\na,r,{url}\nb,a,\n")
        keys = {"network": tmp_path / "tree.csv", "scheduler": "hold-all", "timing": "real"}
        faults = ["restart-broker node=a round=2 duration=1000"]
        run = emulate(load_scenario(**keys, rounds=4, faults=faults), tmp_path / "run")
        real.setblocking(False)
        with pytest.raises(BlockingIOError):
            real.accept()
    assert [record["result"]["count"] for record in run.records] == [300] * 4
    assert "broker" in " ".join(run.records[-1]["hints"])
    assert url in (run.folder / "plan.csv").read_text()


def test_one_broker_stands_in_for_too_many(tmp_path, caplog):
    rows = [f"{n},{n - 1 if n else ''},mqtt://127.0.0.1:{n + 1}\n" for n in range(12)]
    (tmp_path / "tree.csv").write_text("node,parent,broker\n" + "".join(rows))
    scenario = load_scenario(network=tmp_path / "tree.csv", scheduler="all", broker="amqtt")
    assert broker_owners(prepare(scenario)) == {}
    assert "one broker stands in for the 11" in caplog.text


def test_starting_up_takes_no_slots_and_a_steady_round_is_explained(tmp_path, namespaces):
    keys = {"nodes": 4, "units": 10, "link_rate": "100kbit/s", "period": 0.6, "deadline": "1min"}
    run = shaped(tmp_path, **keys, rounds=3)
    first, second, _ = run.records
    assert second["slot"] == 2 or first["latency_s"] >= 0.6
    assert all(record["on_time"] for record in run.records)
    assert explain(run.folder).round == 3
    assert any("set-up traffic" in note for note in explain(run.folder, 1).notes)
