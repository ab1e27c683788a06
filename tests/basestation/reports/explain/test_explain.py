import itertools
import json
import statistics

import pytest

from basestation.planning.inputs import build_model
from basestation.reports.api import explain
from basestation.reports.explain.critical_path import critical_path
from basestation.reports.explain.explanation_text import explanation_lines
from basestation.reports.explain.replay import replay
from basestation.runlog.history import load_history
from basestation.runlog.traces import load_trace
from node_agent.errors import BadInput
from node_agent.model.rule import COMPUTE, ROLE_NAMES, SEND
from tests.basestation.reports.runs import record, simulated, write_log
from tests.models import as_given
from tests.support import logged, rootward

FORK = [
    ("node", "parent", "role", "t_n", "units"),
    ("r", "", "", 1, 0),
    ("quick", "r", "relay", 1, 10),
    ("mid", "r", "hold", 1, 100),
    ("far", "mid", "relay", 30, 100),
]


def node(parent, actions=None, arrivals=()):
    entry = {"parent": parent, "role": "reduce", "c_n": 1, "t_n": 1, "units": 1}
    return entry if actions is None else entry | {"actions": actions, "arrivals": arrivals}


def explained(folder, nodes, latency_s, **fields):
    """A free run's round, at a second a step."""
    write_log(folder / "latency.jsonl", [record(1, latency_s, **fields)])
    trace = {"number": 1, "timing": "free", "step_ms": 1000, "nodes": nodes}
    write_log(folder / "traces.jsonl", [trace])
    told = explain(folder)
    return told, {kind: time for kind, time in told.times.items() if time}


def test_a_path_worked_out_on_paper(tmp_path):
    told = explain(simulated(tmp_path / "run", FORK, jitter=0))
    # far sends 100 units, mid reduces 200 and sends 2, and the root reduces those and quick's 10.
    assert told.path == ["far", "mid", "r"]
    assert told.times == {"computing": 800 + 48, "sending": 3000 + 2, "waiting": 0, "overhead": 0}
    assert (told.bottleneck.node, told.root_idle) == ("far", 3802)
    best = told.gains[0]
    assert (best.kind, best.node, best.before, best.after) == ("link", "far", 3850, 2350)


@pytest.mark.parametrize("shape", ["random", "chain", "star"])
@pytest.mark.parametrize("flags", [{"jitter": 0}, {"c_n": 0}, {"units": 0}, {"units": 230}])
@pytest.mark.parametrize("scheduler", ["random", "hold-all"])
def test_a_simulated_path_is_all_work_and_as_long_as_the_round(tmp_path, shape, flags, scheduler):
    run = simulated(tmp_path / "r", nodes=20, shape=shape, scheduler=scheduler, rounds=1, **flags)
    trace = load_trace(load_history(run), 0)
    path = critical_path(trace)
    work = path.by_kind()["computing"] + path.by_kind()["sending"]
    assert work == pytest.approx(logged(run)[0]["latency_steps"], abs=1e-4)
    assert all(a.end == b.start for a, b in itertools.pairwise(path.pieces))
    assert all(trace.tree.parent[a] == b for a, b in itertools.pairwise(path.nodes))


def test_real_delays_are_overhead_and_a_late_start_is_waiting(tmp_path):
    nodes = {
        "r": node(None, [["compute", 7, 9, 1]], [["a", 0, 7, 7]]),
        "a": node("r", [["send", 1, 4, 1]]),
    }
    _, times = explained(tmp_path, nodes, 9.5)
    assert times == {"waiting": 1, "sending": 3, "overhead": 3.5, "computing": 2}
    told, times = explained(tmp_path, nodes, 40, attempts=2)
    assert (times["retries"], times["overhead"]) == (31, 3)
    text = "\n".join(explanation_lines(told))
    assert "2 attempts" in text and "Bottleneck: retries" in text


def test_clocks_that_disagree_do_not_lengthen_the_path(tmp_path):
    nodes = {
        "r": node(None, [["compute", 3, 5, 1]], [["a", 0, 3, 3]]),
        "a": node("r", [["send", 0, 4, 1]]),
    }
    assert explained(tmp_path, nodes, 5)[1] == {"sending": 3, "computing": 2}


def test_the_path_follows_an_empty_last_packet_and_stops_at_a_lost_report(tmp_path):
    nodes = {
        "r": node(None, [["compute", 8, 9, 1]], [["a", 0, 1, 1], ["a", 1, 8, 8]]),
        "a": node("r", [["send", 0, 1, 1]], [["b", 0, 6, 6]]),
        "b": node("a"),
    }
    told, times = explained(tmp_path, nodes, 9)
    assert (told.path, times) == (["b", "a", "r"], {"untraced": 6, "overhead": 2, "computing": 1})
    assert told.gains is None and any("'b' was lost" in note for note in told.notes)
    assert explained(tmp_path, {"r": node(None)}, 9)[1] == {"untraced": 9}


def test_each_gain_holds_in_the_agents_own_simulator_on_other_draws(tmp_path):
    run = simulated(tmp_path / "run", nodes=25, scheduler="all", rounds=1)
    history, told = load_history(run), explain(run)

    model, plan = as_given(build_model(history.scenario, history.plan))
    assert {gain.kind for gain in told.gains} == {"role", "node", "link"}
    for gain in told.gains:
        at, faster, changed = model.network.index[gain.node], model, plan
        if gain.role:
            changed = plan.with_role(0, at, ROLE_NAMES.index(gain.role))
        else:
            faster = model.slowed({(at, COMPUTE if gain.kind == "node" else SEND): 0.5})
        mean = statistics.mean(faster.trace(changed, n).steps for n in range(50, 150))
        assert mean == pytest.approx(gain.after, rel=0.04)
        assert gain.after < gain.before


def test_no_faster_link_is_advised_where_sending_took_no_time(tmp_path):
    """Packets this small show no link's speed, so the simulator keeps the scenario's."""
    flags = ["--nodes=3", "--shape=chain", "--units=20", "--c-n=0", "--scheduler=all"]
    rootward("emulate", *flags, "--timing=real", "--rounds=1", "--out", tmp_path)
    told = explain(tmp_path)
    assert told.shares["sending"] == 0 and told.gains == []


def test_new_roles_keep_to_the_budget(tmp_path):
    flags = {"nodes": 25, "scheduler": "root-only", "rounds": 1}
    kinds = [
        {gain.kind for gain in explain(simulated(tmp_path / str(n), budget=n, **flags)).gains}
        for n in (0, 1)
    ]
    assert ["role" in each for each in kinds] == [False, True]


def test_an_injected_slowdown_is_found_and_simulated(tmp_path):
    scenario = ["--nodes", 7, "--shape", "balanced", "--scheduler", "root-only", "--c-r", 0.1]
    faults = ["--fault", "slow node=2 round=2 factor=10"]
    rootward("emulate", *scenario, *faults, "--rounds", 2, "--step-ms", 0.05, "--out", tmp_path)
    told, history = explain(tmp_path), load_history(tmp_path)
    assert (told.round, told.bottleneck.node) == (2, "2")
    assert "Sending took longer than predicted on node '2' (10x)." in told.notes
    assert ("link", "2") in [(gain.kind, gain.node) for gain in told.gains]
    assert sum(told.times.values()) == pytest.approx(logged(tmp_path)[1]["latency_s"])
    trace = load_trace(history, 1)
    (model, plan), _ = replay(trace, history.scenario, history.plan)
    replayed = model.trace(plan, 2).steps
    assert replayed == pytest.approx(logged(tmp_path)[1]["latency_steps"])
    assert model.network.c_n[model.network.index["2"]] == 40


@pytest.mark.parametrize("timing", ["free", "real"])
def test_runs_on_real_arrivals(tmp_path, timing):
    flags = ["--nodes", 7, "--scheduler", "all", "--rounds", 1, "--step-ms", 0.05]
    rootward("emulate", *flags, "--timing", timing, "--out", tmp_path)
    told = explain(tmp_path)
    assert sum(told.times.values()) == pytest.approx(logged(tmp_path)[0]["latency_s"])
    assert told.times["overhead"] > 0 and (told.times["sending"] == 0) == (timing == "real")


def test_choosing_a_round(tmp_path):
    run = simulated(tmp_path / "run", FORK, rounds=5)
    run.with_suffix(".csv").unlink()
    slowest = max(logged(run), key=lambda each: each["latency_steps"])["round"]
    assert [explain(run, **how).round for how in ({}, {"round": 2})] == [5, 2]
    assert explain(run, slowest=True).round == slowest
    traces = run / "traces.jsonl"
    traces.write_text("".join(traces.read_text().splitlines(keepends=True)[3:]))
    for label, says in ((1, "no trace; the nearest that has one is 4"), (9, "from 1 to 5")):
        with pytest.raises(BadInput, match=says):
            explain(run, round=label)
    with pytest.raises(BadInput, match="a bare log has no traces"):
        explain(write_log(tmp_path / "bare.jsonl", logged(run)))


def test_the_chrome_trace(tmp_path):
    run, file = simulated(tmp_path / "run", FORK, jitter=0, step_ms=2), tmp_path / "trace.json"
    explain(run, trace=file)
    assert json.loads(rootward("explain", run, "--trace", file, "--json").stdout)["latency"] == 7.7
    events = json.loads(file.read_text())["traceEvents"]
    tracks = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}

    def slices(track):
        found = (e for e in events if e["ph"] == "X" and e["tid"] == tracks[track])
        return [(e["name"], e["ts"] / 2000, e["dur"] / 2000) for e in found]

    assert slices("mid (hold)") == [("wait", 0, 3000), ("compute", 3000, 800), ("send", 3800, 2)]
    assert sum(length for _, _, length in slices("critical path")) == 3850
    starts, ends = ({e["id"] for e in events if e["ph"] == phase} for phase in "sf")
    assert starts == ends and len(starts) == 3


@pytest.mark.parametrize("retried", [False, True])
def test_a_round_of_retries_gets_its_hints_and_no_advice_on_speed(tmp_path, retried):
    run = simulated(tmp_path / "run", FORK, jitter=0, rounds=2, step_ms=1)
    first, last = logged(run)
    first["hints"], last["hints"] = ["of another round"], ["node 'far': it keeps restarting"]
    first["latency_s"] = 4
    last |= {"attempts": 2, "latency_s": 900 if retried else 4}
    write_log(run / "latency.jsonl", [first, last])
    text = "\n".join(explanation_lines(explain(run)))
    assert "Hint: node 'far': it keeps restarting" in text and "another round" not in text
    assert ("twice as fast" in text, "remove their cause" in text) == (not retried, retried)
