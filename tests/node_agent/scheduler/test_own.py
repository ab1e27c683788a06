"""Users' distributed schedulers, in the simulator and on agents that are started by hand."""

import os
import subprocess
import sys
import threading

import pytest

import rootward as api
from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.prepared import prepare
from node_agent.scheduler import own
from tests.basestation.rounds.cluster import Cluster
from tests.support import logged, wait_for

TUNED = """
import os

class Tuned:
    def __init__(self, trigger):
        self.trigger = trigger

    def summarize(self, node, below):
        return {"nodes": 1 + sum(each["nodes"] for each in below), "broken": 1 / (not BROKEN)}

    def choose(self, node, above, below):
        return {"role": "reduce", "trigger": self.trigger, "flush": 900}, ["go"] * len(below)

BROKEN = "BROKEN" in os.environ
"""


def scheduler(summarize=lambda node, below: 0, choose=lambda node, above, below: ("hold", below)):
    methods = {"summarize": staticmethod(summarize), "choose": staticmethod(choose)}
    return api.load_scenario(nodes=3, shape="chain", scheduler=type("Mine", (), methods))


def choosing(choice):
    return {"choose": lambda node, above, below: (choice, below)}


@pytest.mark.parametrize(
    ("methods", "said"),
    [
        ({"summarize": lambda node, below: 1 / 0}, "node '2'.*`summarize` raised ZeroDiv.* line"),
        ({"summarize": lambda node, below: sys.exit()}, "raised SystemExit"),
        ({"summarize": lambda node, below: [0.5] * 200}, "1,803 bytes, over the limit"),
        ({"summarize": lambda node, below: {1, 2}}, "not plain data"),
        ({"summarize": lambda node, below: {(1, 2): 3}}, "not plain data"),
        ({"summarize": lambda node, below: None}, "advice None"),
        ({"choose": lambda node, above, below: "hold"}, "return a role and a list"),
        ({"choose": lambda node, above, below: ("hold", [1] * 99)}, "a list of 1, one a child"),
        (choosing(None), "node '1'.*settled on no role"),
        (choosing({"parent": "0"}), "chose a 'parent'"),
        (choosing({"trigger": 1}), "that a reduce shrinks"),
        (choosing({"flush": float("nan")}), "the flush nan"),
    ],
)
def test_a_mistake_names_the_node_and_the_method(methods, said):
    with pytest.raises(api.BadInput, match=said):
        prepare(scheduler(**methods))


def test_an_endless_loop_is_named_and_ended(monkeypatch):
    threads = []

    def endless(node, below):
        threads.append(threading.current_thread())
        while True:
            pass

    monkeypatch.setattr(own, "CALL_LIMIT_S", 0.2)
    with pytest.raises(api.BadInput, match="`summarize` has not returned"):
        prepare(scheduler(endless))
    wait_for(lambda: not any(thread.is_alive() for thread in threads))


def test_a_class_without_a_file_is_not_sent_to_agents(tmp_path):
    with pytest.raises(api.BadInput, match="code is never sent"):
        api.emulate(scheduler(), tmp_path)


def test_a_deployed_basestation_tells_agents_the_same_and_names_no_file(tmp_path):
    (tmp_path / "mine.py").write_text(TUNED)
    prepared = prepare(api.load_scenario(nodes=3, scheduler=f"{tmp_path}/mine.py:Tuned:trigger=50"))
    (tmp_path / "setup").write_bytes(pack_run(prepared))
    assert unpack_run(tmp_path / "setup").config == prepared.config
    assert prepared.config.own_scheduler[:2] == ("Tuned", {"trigger": 50})
    assert "mine.py" not in repr(prepared.config)


def test_an_agent_with_no_copy_or_another_or_an_error_is_left_out(tmp_path, start, mosquitto):
    (tmp_path / "mine.py").write_text(TUNED)
    (tmp_path / "old.py").write_text(TUNED + "# edited")
    cluster, copy = Cluster(tmp_path, start, mosquitto()), "--scheduler=mine.py:Tuned"
    cluster.agent(1, copy), cluster.agent(2), cluster.agent(3, "--scheduler=old.py:Tuned")
    cluster.agent(4, copy, env=os.environ | {"BROKEN": "1"})
    cluster.base(f"{copy}:trigger=50", "--nodes=5", "--units=100", "--step-ms=0.05", "--rounds=2")
    wait_for(lambda: len(logged(tmp_path / "run")) == 2)
    for record in logged(tmp_path / "run"):
        assert (record["missing"], record["result"]["count"]) == (["2", "3", "4"], 200)
        lacks, differs, raised = record["hints"]
        assert "--scheduler" in lacks and "differs" in differs and "ZeroDivisionError" in raised
    faults = [f"kill node={node}" for node in (2, 3, 4)]
    same = api.load_scenario(tmp_path / "run/scenario.toml", faults=faults)
    simulated = api.simulate(same, tmp_path / "simulated").records
    assert simulated[1]["latency_steps"] == record["latency_steps"]


def test_an_agent_loads_none_of_this_unless_it_is_told_to():
    code = "import sys, node_agent.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "node_agent.agent" in loaded and not {own.__name__, "ctypes"} & set(loaded)
