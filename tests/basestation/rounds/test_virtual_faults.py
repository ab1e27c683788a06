import pytest

import rootward as api
from tests.support import rootward

SMALL = {"nodes": 7, "shape": "balanced", "scheduler": "hold-all", "step_ms": 0.05, "rounds": 3}


def simulated(folder, *faults, **keys):
    return api.simulate(api.load_scenario(faults=faults, **SMALL | keys), folder).records


def column(records, name):
    return [record.get(name) for record in records]


def test_a_death_and_a_slowdown_give_the_records_of_real_agents(tmp_path):
    faults = "kill node=1 round=2", "slow node=2 factor=3 round=3"
    keys = SMALL | {"scheduler": "local", "patience": 1, "step_ms": 0.2}
    virtual = simulated(tmp_path / "s", *faults, **keys)
    real = api.emulate(api.load_scenario(faults=faults, **keys), tmp_path / "e").records
    assert column(virtual, "missing") == column(real, "missing") == [[], ["1"], ["1"]]
    assert column(virtual, "attempts") == [1, 2, 1]
    assert column(virtual, "latency_steps") == column(real, "latency_steps")
    assert virtual[2]["result"] == pytest.approx(real[2]["result"])
    assert column(virtual, "predicted_steps") == column(real, "predicted_steps")


@pytest.mark.parametrize(
    ("fault", "keys", "missing", "attempts"),
    [
        ("restart node=1", {}, [0, 0, 0], [2, 1, 1]),
        ("kill node=1 duration=4", {}, [0, 0, 0], [2, 1, 1]),
        ("kill node=1 duration=6", {}, [1, 1, 1], [2, 1, 1]),
        ("kill node=1 duration=15", {"period": 10}, [1, 1, 0], [2, 1, 1]),
        ("power-off node=1 duration=15", {"period": 10}, [1, 1, 0], [2, 1, 1]),
        # A leaf has sent its 100 units after 5 ms, and the round does not need it any more.
        ("kill node=3 at=0.01", {}, [0, 1, 1], [1, 1, 1]),
        ("kill node=1 at=15", {"period": 10}, [0, 0, 1], [1, 1, 1]),
    ],
)
def test_the_clock_decides_whom_a_round_lacks(tmp_path, fault, keys, missing, attempts):
    records = simulated(tmp_path, fault, **keys)
    assert [len(each) for each in column(records, "missing")] == missing
    assert [record["result"]["count"] for record in records] == [700 - 100 * n for n in missing]
    assert column(records, "attempts") == attempts


def test_a_slow_node_is_one_with_other_speeds(tmp_path):
    (tmp_path / "t.csv").write_text("node,parent,c_n,t_n\n0,,4,1\n1,0,20,1\n2,1,4,1\n")
    slowed = simulated(tmp_path / "a", "slow node=1 factor=5 only=compute", nodes=3, shape="chain")
    built = simulated(tmp_path / "b", network=tmp_path / "t.csv", nodes=None, shape=None)
    assert column(slowed, "latency_steps") == column(built, "latency_steps")
    assert slowed[0]["predicted_steps"] < slowed[0]["latency_steps"]


def test_optimized_plans_again_and_a_sweep_shows_the_gain(tmp_path):
    keys = {"scheduler": "optimized", "rounds": 5, "units": 1000}
    fault = "slow node=1 factor=30 only=compute round=2"
    records = simulated(tmp_path / "run", fault, **keys)
    assert [each is not None for each in column(records, "replanned")] == [0, 0, 0, 1, 0]
    scenario = api.load_scenario(faults=[fault], **SMALL | keys)
    rows = api.sweep(scenario, {"replan": [True, False]}, tmp_path / "s.csv", jobs=1)
    assert column(rows[:5], "latency_steps") == column(records, "latency_steps")
    assert rows[4]["latency_steps"] < rows[9]["latency_steps"] / 2


def test_what_a_simulation_cannot_do_is_said(tmp_path):
    flags = "simulate", "--nodes=5", "--scheduler=all"
    faults = "--fault=drop node=1 share=0.5", "--fault=slow node=1 factor=2 at=0.01"
    said = rootward(*flags, *faults, cwd=tmp_path).stderr
    assert "left out (drop)" in said and "1 ms a timestep" in said and "within a round" in said
    assert "no node '9'" in rootward(*flags, "--fault=kill node=9", cwd=tmp_path, status=2).stderr
