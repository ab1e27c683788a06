import json
from dataclasses import replace

import pytest

import rootward
from basestation.planning.baselines import everywhere
from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.prepared import prepare
from basestation.planning.replanning import Replanner
from basestation.planning.schedulers.registry import schedule
from basestation.planning.schedulers.restructuring import annealing, restructure
from basestation.scenario.keys import ScheduleKeys
from node_agent.errors import BadInput
from node_agent.model import rule
from tests.models import mean_latency, model_of

MESH = {"shape": "mesh", "nodes": 14, "degree": 6}
RESTRUCTURE = ScheduleKeys("optimized", restructure=True)
# Node `idle` carries nothing, `bridge` is the only way for `far`, and `c` has a dear link.
TABLE = """node,parent,units,t_n,link_costs
r,,0,,
a,r,300,1,"{""r"":1}"
idle,r,0,1,"{""r"":1}"
bridge,r,0,1,"{""r"":1}"
far,bridge,300,1,"{""bridge"":1}"
c,r,300,50,"{""r"":25,""a"":1.5}"
"""


@pytest.fixture(autouse=True)
def little_effort(monkeypatch):
    monkeypatch.setattr(annealing, "_NODE_EFFORT", 50_000)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "mesh.csv").write_text(TABLE)
    return tmp_path / "mesh.csv"


def test_it_beats_the_routing_tree_on_real_links_and_repeats():
    model = model_of(**MESH, c_n=1 / 3)
    planned, roles = plan = schedule(model, RESTRUCTURE)
    assert mean_latency(*plan) < 0.95 * mean_latency(*schedule(model, ScheduleKeys("optimized")))
    tree = planned.network
    assert sorted(tree.ids) == sorted(model.network.ids)
    assert all(tree.parent[i] in tree.link_costs[i] for i in range(1, len(tree)))
    assert schedule(model, RESTRUCTURE) == plan
    # A leaf's 100 units are too few for a reduce.
    assert {role for role, below in zip(roles.roles, tree.children, strict=True) if not below} == {
        rule.RELAY
    }


@pytest.mark.parametrize("lossy", [0, 0.3])
def test_the_annealer_costs_its_moves_as_the_simulator_does(monkeypatch, lossy):
    monkeypatch.setattr(annealing, "_EARLINESS", 0.0)
    model = model_of(**MESH, lossy=lossy, t_spread=2, c_spread=2)
    units = tuple(0 if i % 3 else 250 for i in range(len(model.network)))
    model = model.with_units([units])
    arrays = annealing.Arrays(model)
    state = annealing._start(arrays, everywhere(model, rule.HOLD).jobs[0], None, tune=True)
    state, _, ticks = annealing._spell(state, arrays.seeds([1, 2]), 7, 0.05, 100_000)
    wiring = annealing._plan(state, state.plan)
    assert wiring.parents != model.network.parent
    steps = rootward.latencies(*restructure._pruned(model, wiring), [1, 2])
    assert ticks / rule.TICKS == pytest.approx(sum(steps) / 2, rel=1e-6)


def test_the_limits_hold():
    model = model_of(**MESH, max_children=2)
    assert model.crowded
    planned, roles = schedule(model, replace(RESTRUCTURE, budget=3, max_children=2))
    assert max(map(len, planned.network.children)) <= 2
    assert roles.reducers <= 3


def test_idle_nodes_are_pruned_and_the_written_plan_runs_again(table, tmp_path):
    scenario = rootward.load_scenario(network=table, restructure=True)
    made = rootward.plan(scenario, tmp_path / "plan.csv")
    assert made.parents == {"a": "r", "bridge": "r", "far": "bridge", "c": "a"}
    tree = made.model.network
    assert (tree.pruned, tree.t_n[tree.index["c"]]) == (("idle",), pytest.approx(3))
    again = rootward.load_scenario(network=tmp_path / "plan.csv")
    assert prepare(again).model.network.pruned == ("idle",)
    first, second = (
        rootward.simulate(each, tmp_path / name).records
        for name, each in (("first", scenario), ("second", again))
    )
    for ours, theirs in zip(first, second, strict=True):
        assert ours["predicted_steps"] == theirs["predicted_steps"]
        for record in (ours, theirs):
            assert (record["status"], record["missing"]) == ("complete", [])
            assert record["result"]["count"] == 900
    (tmp_path / "packed").write_bytes(pack_run(prepared := prepare(scenario)))
    assert unpack_run(tmp_path / "packed").model.network == prepared.model.network


def test_a_pruned_node_that_has_readings_after_all_is_missing(table, tmp_path):
    rootward.plan(rootward.load_scenario(network=table, restructure=True), tmp_path / "plan.csv")
    (tmp_path / "rows.csv").write_text("node,value\na,1\nidle,2\n")
    later = rootward.load_scenario(network=tmp_path / "plan.csv", readings=tmp_path / "rows.csv")
    (record,) = rootward.simulate(later, tmp_path / "run").records
    assert (record["status"], record["missing"]) == ("partial", ["idle"])
    assert "pruned" in record["hints"][0]


def test_no_node_with_a_sensor_is_pruned(table, tmp_path):
    (tmp_path / "s.py").write_text("def read(node, round):\n    return [1.0]\n")
    flags = {"network": table, "restructure": True, "sensor": f"{tmp_path}/s.py:read"}
    assert "idle" in prepare(rootward.load_scenario(**flags)).model.network.ids


def test_a_new_plan_keeps_the_tree():
    model = model_of(**MESH, c_n=1 / 3)
    replan = Replanner(RESTRUCTURE).consider(model, model, everywhere(model, rule.RELAY))
    assert replan.model.network.parent == model.network.parent


def test_on_the_physical_model():
    measured = {"reading_s": 1e-6, "merge_s": 1e-5, "message_s": 1e-4, "reading_bytes": 8}
    measured |= {"partial_readings": "1,1000", "partial_bytes": "4000,4000", "timing": "real"}
    model = model_of(**MESH, **measured, link_rate="250kbit/s", units=100, c_r=4, links="shaped")
    routed = schedule(model, ScheduleKeys("optimized"))
    assert mean_latency(*schedule(model, RESTRUCTURE)) < 0.95 * mean_latency(*routed)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"nodes": 9, "restructure": True}, "needs to know the links"),
        (MESH | {"max_children": 1, "scheduler": "all"}, "more children than max_children = 1"),
        (MESH | {"nodes": 2001, "restructure": True}, "at most 2,000 nodes"),
        (MESH | {"root": "best"}, "only `plan` looks for the best root"),
    ],
)
def test_refusals(flags, words):
    with pytest.raises(BadInput, match=words):
        prepare(rootward.load_scenario(**flags))


def test_an_impossible_limit_on_children_is_refused(table):
    with pytest.raises(BadInput, match="found no tree within max_children = 1"):
        prepare(rootward.load_scenario(network=table, restructure=True, max_children=1))


def test_the_best_root_of_a_line_is_its_middle_and_not_a_quick_island(tmp_path):
    rows = [f"n{i},{i},0" for i in range(5)]
    (tmp_path / "line.csv").write_text("\n".join(["node,x,y", *rows, "island,99,0"]))
    flags = {"network": tmp_path / "line.csv", "range": 1, "scheduler": "root-only", "c_n": 0}
    made = rootward.plan(rootward.load_scenario(**flags, root="best"))
    ranked = json.loads(json.dumps(made.as_json()))["roots"]
    assert [ranked[0]["root"], ranked[-1]["root"], len(ranked)] == ["n2", "island", 6]
    assert made.expected == rootward.plan(rootward.load_scenario(**flags, root="n2")).expected


def test_a_node_named_best_is_the_root(tmp_path):
    (tmp_path / "links.csv").write_text("src,dst\na,best\nb,a\n")
    made = rootward.plan(rootward.load_scenario(network=tmp_path / "links.csv", root="best"))
    assert (made.model.network.ids[0], made.roots) == ("best", ())
