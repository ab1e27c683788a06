import pytest

from basestation.rounds.simulation import simulate
from basestation.scenario.loading import load_scenario, override
from emulator.emulation import emulate
from tests.support import logged, records, rootward, soak

# Node 1 has the children 3 and 4; node 3 has 7 and 8.
TREE = {"nodes": 10, "shape": "balanced", "scheduler": "all", "step_ms": 0.05}

COLLECT = """
class Collect:
    def lift(self, reading):
        return [reading]

    def merge(self, a, b):
        return a + b

    def finish(self, state):
        return sorted(state)
"""


@pytest.mark.parametrize("timing", ["paced", soak("free"), "real"])
def test_passing_faults_leave_every_round_complete(tmp_path, timing):
    faults = [
        "kill node=1 round=1 duration=0.2",
        "restart worker=1 round=2",
        "restart-broker round=3 duration=0.2",
        "pause-broker round=4 duration=0.4",
        "pause worker=2 round=5 duration=0.3",
        "pause node=3 round=6 duration=0.3",
        "cut node=1 round=7 duration=0.3",
        "drop node=2 round=8 share=0.5",
    ]
    (tmp_path / "collect.py").write_text(COLLECT)
    reducer = f"{tmp_path}/collect.py:Collect"
    clean = load_scenario(
        **TREE, rounds=10, timing=timing, patience=60, reducer=reducer, period=0.1
    )
    real = emulate(override(clean, faults=faults), tmp_path / "real").records
    simulated = simulate(clean, tmp_path / "simulated").records
    assert [record["status"] for record in real] == ["complete"] * 10
    assert [record["result"] for record in real] == [record["result"] for record in simulated]
    met = {fault["kind"] for record in real for fault in record.get("faults", ())}
    assert met == {fault.split()[0] for fault in faults}


def test_a_dead_nodes_children_are_adopted(tmp_path):
    flags = "--nodes", 10, "--shape", "balanced", "--scheduler", "local", "--step-ms", 0.3
    more = "--patience", 3, "--fault", "kill node=1", "--json", "--out", "run"
    first, *later = records(rootward("emulate", *flags, *more, cwd=tmp_path, status=1).stdout)
    for record in (first, *later):
        assert (record["status"], record["missing"]) == ("partial", ["1"])
        assert record["result"]["count"] == 900
        assert record["faults"] == [{"kind": "kill", "node": "1", "round": 1, "at": 0}]
    assert first["latency_s"] > 3
    assert [record["attempts"] for record in (first, *later)] == [2, 1, 1]
    trace = records((tmp_path / "run/traces.jsonl").read_text())[-1]
    assert trace["nodes"]["3"]["parent"] == trace["nodes"]["4"]["parent"] == "0"


def test_a_link_that_drops_everything_costs_only_that_nodes_readings(tmp_path):
    scenario = load_scenario(**TREE, rounds=1, patience=2, faults=["drop node=3 share=1"])
    (record,) = emulate(scenario, tmp_path).records
    assert (record["missing"], record["result"]["count"]) == (["3"], 900)
    assert "do not reach its parent" in record["hints"][0]


def test_lost_packets_are_sent_again_with_a_hint(tmp_path):
    scenario = load_scenario(**TREE, rounds=1, patience=60, faults=["drop node=1 share=0.3"])
    (record,) = emulate(override(scenario, scheduler="root-only", packet=5), tmp_path).records
    assert (record["status"], record["attempts"], record["result"]["count"]) == (
        "complete",
        1,
        1000,
    )
    assert record["recovered"] > 0 and "max_queued_messages" in record["hints"][0]


@pytest.mark.soak
def test_a_broker_with_a_short_queue_gives_right_answers(tmp_path, mosquitto):
    url = mosquitto("max_queued_messages 10").url
    # Mosquitto drops once a socket is full, which takes megabytes.
    star = load_scenario(nodes=51, shape="star", scheduler="root-only", units=20_000, packet=1000)
    scenario = override(star, broker=url, patience=60, timing="real", rounds=2)
    for record in emulate(scenario, tmp_path / "run").records:
        assert (record["status"], record["result"]["count"]) == ("complete", 51 * 20_000)
        assert ("max_queued_messages" in str(record.get("hints"))) == ("recovered" in record)


def test_a_broker_that_never_returns_fails_the_round(tmp_path):
    scenario = load_scenario(**TREE, rounds=2, timeout=4, faults=["pause-broker"])
    for record in emulate(override(scenario, step_ms=0.5), tmp_path).records:
        assert (record["status"], record["result"], len(record["missing"])) == ("failed", None, 10)
        assert "the broker does not answer" in record["error"]


@pytest.mark.parametrize("only", ["compute", soak("send")])
def test_slow_nodes_lead_to_a_new_plan_that_stays(tmp_path, only):
    faults = [f"slow node={node} factor=10 only={only}" for node in (1, 2, 3, 4)]
    scenario = load_scenario(nodes=15, shape="balanced", c_r=0.8, step_ms=0.01, rounds=10)
    log = emulate(override(scenario, faults=faults), tmp_path).records
    replanned = [record["round"] for record in log if "replanned" in record]
    # A node must show its speed twice, and one with the role `reduce` may skip a round.
    assert 1 <= len(replanned) <= 2
    assert 3 <= replanned[0] <= replanned[-1] <= 8
    assert log[-1]["latency_steps"] < 0.9 * max(record["latency_steps"] for record in log[:4])
    assert log[-1]["latency_steps"] == pytest.approx(log[-1]["predicted_steps"])
    assert {record["result"]["count"] for record in log} == {1500}


def test_a_slow_reducer_does_not_silence_its_worker(tmp_path):
    # PyDLL keeps the interpreter's lock, so a thread would not save the event loop.
    body = "if reading == 7: __import__('ctypes').PyDLL(None).sleep(7)\n        return [reading]"
    (tmp_path / "r.py").write_text(COLLECT.replace("return [reading]", body))
    (tmp_path / "t.csv").write_text("node,parent,role\nr,,\nslow,r,reduce\nother,r,relay\n")
    (tmp_path / "d.csv").write_text("node,value\nslow,7\nslow,1\nother,2\n")
    flags = "--network", "t.csv", "--readings", "d.csv", "--node", "node", "--value", "value"
    more = "--reducer", "r.py:Collect", "--min-input", 2, "--timing", "real", "--patience", 3
    done = rootward("emulate", *flags, *more, "--workers", 1, "--json", cwd=tmp_path)
    (record,) = records(done.stdout)
    assert (record["result"], record["attempts"]) == ([1, 2, 7], 1)
    assert record["latency_s"] > 7


@pytest.mark.parametrize(
    ("body", "said"),
    [("1 / 0", "ZeroDivisionError"), ("__import__('os')._exit(3)", "status 3")],
)
def test_a_reducer_that_breaks_fails_the_round_and_names_the_node(tmp_path, body, said):
    (tmp_path / "r.py").write_text(COLLECT.replace("return a + b", body))
    (tmp_path / "t.csv").write_text("node,parent,role,units\nr,,,0\nbusy,r,reduce,300\n")
    flags = "--network", "t.csv", "--reducer", "r.py:Collect", "--timing", "real", "--out", "run"
    rootward("emulate", *flags, "--rounds", 2, cwd=tmp_path, status=1)
    for record in logged(tmp_path / "run"):
        assert record["status"] == "failed"
        assert record["error"].startswith("node 'busy'") and said in record["error"]


def test_a_reducer_that_hangs_fails_the_round_and_names_the_node(tmp_path):
    (tmp_path / "r.py").write_text(COLLECT.replace("return a + b", "__import__('time').sleep(999)"))
    (tmp_path / "t.csv").write_text("node,parent,role,units\nr,,,0\nm,r,,0\nbusy,m,reduce,300\n")
    flags = "--network", "t.csv", "--reducer", "r.py:Collect", "--timing", "real", "--rounds", 1
    done = rootward("emulate", *flags, "--timeout", 8, cwd=tmp_path, status=1)
    assert "still waiting for 'busy';" in done.stderr


@pytest.mark.parametrize("command", ["simulate", "emulate"])
def test_a_reducer_that_prints_and_exits_leaves_the_json_whole(tmp_path, command):
    (tmp_path / "r.py").write_text(
        "print('hi')" + COLLECT.replace("return a + b", "print(a); exit(3)")
    )
    flags = "--nodes", 2, "--scheduler", "all", "--reducer", "r.py:Collect", "--step-ms", 0.01
    done = rootward(command, *flags, "--json", "--rounds", 1, cwd=tmp_path, status=1)
    assert records(done.stdout)[0]["error"] == "node '0': the reducer raised SystemExit: 3"


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("kil node=1", "did you mean 'kill'"),
        ("kill", "needs one target"),
        ("kill node=99", "no node '99'"),
        ("kill node=0", "can only be slowed"),
        ("kill worker=9", "only 2 workers"),
        ("kill node=1 round=7", "ends before round 7"),
        ("kill node=1 at=-1", "at cannot be"),
        ("kill node=1 share=1", "takes no share"),
        ("slow node=1", "needs a factor"),
        ("kill 7", "write a fault as"),
    ],
)
def test_a_fault_that_cannot_strike_is_refused(tmp_path, fault, said):
    flags = "--nodes", 5, "--scheduler", "all", "--workers", 2, "--fault", fault
    (line,) = rootward("emulate", *flags, cwd=tmp_path, status=2).stderr.splitlines()
    assert said in line


def test_failed_rounds_are_not_compared(tmp_path):
    flags = "--nodes", 3, "--trees", 2, "--rounds", 1, "--step-ms", 5, "--timeout", 0.2
    done = rootward(
        "compare", "all", "local", "--emulate", *flags, "--out", "c", cwd=tmp_path, status=1
    )
    assert "4 of 4 rounds failed" in done.stderr and not done.stdout
    assert not (tmp_path / "c/summary.csv").exists()
