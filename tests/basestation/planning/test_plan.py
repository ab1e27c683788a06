import json

import pytest

from basestation.planning.outlook import plan
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput
from tests.support import rootward


def test_the_written_table_gives_the_same_plan_and_latency(tmp_path):
    done = rootward("plan", "--nodes=30", "--step-ms=2", "--out=plan.csv", cwd=tmp_path)
    read = plan(load_scenario(network=tmp_path / "plan.csv"))
    assert read.expected.scheduler == "given"
    assert read.roles == plan(load_scenario(nodes=30)).roles
    header, ours, *others = done.stdout.splitlines()
    assert "seconds" in header
    assert f" {read.expected.mean:,.0f} " in ours and f" {read.expected.mean / 500:.3f} " in ours
    assert [line.split()[0] for line in others[:3]] == ["root-only", "all", "hold-all"]


def test_the_estimate_is_of_the_rounds_that_a_run_would_have():
    made = plan(load_scenario(nodes=8, scheduler="all"))
    rounds = range(1, made.expected.rounds + 1)
    steps = [made.model.trace(made.roles, number).steps for number in rounds]
    assert made.expected.mean == pytest.approx(sum(steps) / len(steps))
    inside = sum(made.expected.low <= each <= made.expected.high for each in steps)
    assert inside / len(steps) == pytest.approx(0.9, abs=0.01)


def test_json_stands_alone_even_if_the_scheduler_prints(tmp_path):
    (tmp_path / "own.py").write_text("def f(model):\n    print('hi')\n    return {'1': 'hold'}\n")
    done = rootward("plan", "--nodes=3", "--scheduler=own.py:f", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["roles"] == {"0": "reduce", "1": "hold", "2": "relay"}


@pytest.mark.parametrize("flags", [{"nodes": 1}, {"nodes": 30, "units": 0}, {"nodes": 2, "c_n": 0}])
def test_trivial_networks_need_no_reducer(flags):
    assert plan(load_scenario(**flags)).expected.reducers == 0


def test_overwrites_a_file_only_when_forced_and_an_input_never(tmp_path):
    table, scenario = tmp_path / "tree.csv", load_scenario(nodes=3)
    table.write_text("mine")
    with pytest.raises(BadInput, match="--force"):
        plan(scenario, table)
    plan(scenario, table, force=True)
    with pytest.raises(BadInput, match="is an input"):
        plan(load_scenario(network=table), table, force=True)
    (tmp_path / "s.toml").write_text("seed = 2")
    rootward("plan", "s.toml", "--out=s.toml", "--force", cwd=tmp_path, status=2)
    assert (tmp_path / "s.toml").read_text() == "seed = 2"
