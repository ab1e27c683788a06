"""Triggers and flush times, from a node table to the agents and back."""

import pytest

import rootward as api
from basestation.network.plan import JobPlan, Plan
from basestation.planning.prepared import prepare
from node_agent.errors import BadInput
from tests.basestation.planning.physical.test_physical_model import scenario
from tests.models import predict

# Node a has 200 units at timestep 100, and the last 100 at timestep 1100.
TABLE = (
    "node,parent,role,trigger,flush,t_n\nr,,,,,\na,r,hold,{},{},\nb,a,relay,,,\nc,a,relay,,,11\n"
)


def table(tmp_path, trigger="", flush="", **keys):
    (tmp_path / "tree.csv").write_text(TABLE.format(trigger, flush))
    return api.load_scenario(network=tmp_path / "tree.csv", **{"jitter": 0, "c_r": 0} | keys)


@pytest.mark.parametrize(
    ("trigger", "flush", "steps"),
    [("", "", 1202), (300, "", 2303), (100, "", 1510), ("", 1000, 1200), (300, 1000, 1300)],
)
def test_latencies_worked_out_by_hand(tmp_path, trigger, flush, steps):
    made = api.plan(table(tmp_path, trigger, flush), tmp_path / "plan.csv")
    assert made.expected.mean == steps
    assert made.triggers == ({"a": trigger} if trigger else {})
    again = api.load_scenario(network=tmp_path / "plan.csv")
    assert prepare(again).schedule == (made.model, made.roles)


@pytest.mark.parametrize(("trigger", "flush"), [(0, ""), (2.5, ""), ("", -1)])
def test_an_impossible_cell_is_refused(tmp_path, trigger, flush):
    with pytest.raises(BadInput, match=r"tree\.csv.*give a"):
        prepare(table(tmp_path, trigger, flush))


def test_paced_agents_follow_them_to_the_tick_and_trace_them(tmp_path):
    tuned = table(tmp_path, 300, 1000, jitter=0.2, rounds=2, step_ms=0.05)
    runs = api.emulate(tuned, tmp_path / "emulated"), api.simulate(tuned, tmp_path / "simulated")
    emulated, simulated = ([record["latency_steps"] for record in run.records] for run in runs)
    assert emulated == simulated
    assert '"flush":1000' in (runs[0].folder / "traces.jsonl").read_text().replace(" ", "")


def test_the_physical_model_follows_them():
    model, roles = (run := prepare(scenario(scheduler="hold-all"))).model, run.plan.roles
    nodes = len(roles)

    def seconds(trigger, flush):
        tuned = Plan((JobPlan.of(roles, [None, *[trigger] * (nodes - 1)], [flush] * nodes),))
        (done,) = predict(model, tuned)
        assert model.scorer().predict(tuned, [1])[1][0].latency_s == pytest.approx(done.latency_s)
        return done.latency_s

    raw = predict(model, Plan.of([roles[0], *[0] * (nodes - 1)]))[0].latency_s
    assert seconds(None, 0) == pytest.approx(raw)
    assert seconds(None, 1e7) == pytest.approx(seconds(None, None), rel=1e-9)
    assert seconds(10**7, None) > seconds(10**7, 1) != seconds(None, None)
