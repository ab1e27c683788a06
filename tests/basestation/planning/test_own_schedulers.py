import functools
import json
import subprocess
import sys

import numpy as np
import pytest

import rootward as api
from tests.support import REPOSITORY, records, rootward, soak

EXAMPLES = REPOSITORY / "examples/schedulers"
BY_SIZE = f"{EXAMPLES}/parameters.py:by_size"
TREE = {"nodes": 7, "shape": "balanced", "rounds": 1}


@pytest.fixture(autouse=True)
def own_cache(request, tmp_path, monkeypatch):
    if "graph" in request.node.name:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def first_few(model, count=1):
    return dict.fromkeys(model.network.ids[1 : 1 + count], "hold")


def simulated(folder, **keys):
    run = api.simulate(api.load_scenario(**TREE | keys), folder)
    return json.loads((run.folder / "traces.jsonl").read_text())["nodes"]


@pytest.mark.parametrize(
    "scheduler",
    [
        soak(f"{BY_SIZE}:threshold=2:role=reduce"),
        f"{EXAMPLES}/tree.py:spread:flush=900",
        f"{EXAMPLES}/distributed.py:ByShare:share=0.2",
    ],
    ids=lambda name: name.rpartition("/")[2],
)
def test_an_example_takes_the_same_time_in_the_simulator_and_on_agents(tmp_path, scheduler):
    flags = "--scheduler", scheduler, "--shape=mesh", "--nodes=14", "--degree=5", "--rounds=1"
    flags += "--step-ms=0.05", "--json"
    (virtual,) = records(rootward("simulate", *flags, "--out=s", cwd=tmp_path).stdout)
    (real,) = records(rootward("emulate", *flags, "--out=e", cwd=tmp_path).stdout)
    assert (real["status"], real["latency_steps"]) == ("complete", virtual["latency_steps"])
    traced = [json.loads((tmp_path / run / "traces.jsonl").read_text())["nodes"] for run in "se"]
    plans = [{node: (n["parent"], n["role"]) for node, n in each.items()} for each in traced]
    assert plans[0] == plans[1] and len({role for _, role in plans[0].values()}) > 1


def test_the_example_of_a_function_on_a_graph(tmp_path):
    said = subprocess.check_output([sys.executable, EXAMPLES / "in_python.py"], cwd=tmp_path)
    virtual, real = (float(line.split()[-1]) for line in said.splitlines())
    assert virtual == real > 0


def test_parameters_come_from_the_file_the_flag_and_the_name(tmp_path):
    (tmp_path / "s.toml").write_text('[schedule.parameters]\na = 1\nb = "1"\nc = [1, 2]\nd = 0')
    scenario = api.load_scenario(
        tmp_path / "s.toml", scheduler="m.py:f:d=true:e=a:b", parameters="a=0.5, d=7,f=3,4"
    )
    expected = {"a": 0.5, "b": "1", "c": (1, 2), "d": True, "e": "a:b", "f": (3, 4)}
    assert dict(scenario.schedule.parameters) == expected
    assert scenario.schedule.scheduler.endswith("/m.py:f")


def test_a_run_keeps_its_parameters(tmp_path):
    first = api.simulate(api.load_scenario(scheduler=f"{BY_SIZE}:threshold=1", **TREE), tmp_path)
    again = api.load_scenario(first.folder / "scenario.toml")
    assert dict(again.schedule.parameters) == {"threshold": 1}


def test_compare_and_sweep_take_the_same_names(tmp_path):
    names = [f"{BY_SIZE}:threshold=1", f"{BY_SIZE}:threshold=3", "optimized:1", "random:best"]
    names += [functools.partial(first_few, count=4)]
    scenario = api.load_scenario(**TREE)
    compared = api.compare(scenario, names, tmp_path, trees=2)
    rows = api.sweep(scenario, {"seed": [1, 2], "scheduler": names}, tmp_path / "s.csv", jobs=1)
    assert [r["latency_steps"] for r in rows] == [r["latency_steps"] for r in compared.rounds]
    assert [rows[n]["reducers"] for n in (0, 1, 4)] == [6, 2, 4]
    assert compared.standings[0].scheduler == "parameters.py:by_size:threshold=1"
    assert compared.standings[4].scheduler == rows[4]["scheduler"] == "python:first_few:count=4"
    with pytest.raises(api.BadInput, match="a function may have changed"):
        api.sweep(scenario, {"seed": [1, 2], "scheduler": names}, tmp_path / "s.csv", jobs=1)


def test_a_sweep_varies_one_parameter(tmp_path):
    scenario = api.load_scenario(scheduler=BY_SIZE, **TREE)
    rows = api.sweep(scenario, {"parameters.threshold": ["1", 3, 4]}, tmp_path / "s.csv", jobs=1)
    assert [(r["parameters.threshold"], r["reducers"]) for r in rows] == [(1, 6), (3, 2), (4, 0)]


@pytest.mark.parametrize(
    ("grid", "said"),
    [
        ({"scheduler": ["random:0.3", "all"], "coverage": [0, 1]}, "give it in one place"),
        ({"scheduler": [f"{BY_SIZE}:role=hold"], "parameters.role": ["relay"]}, "in one place"),
        ({"scheduler": ["all"], "parameters.threshold": [1, 2]}, "has no effect"),
        ({"scheduler": [lambda model: {}, lambda model: {}]}, "__name__"),
    ],
)
def test_a_sweep_never_mislabels_a_row(tmp_path, grid, said):
    with pytest.raises(api.BadInput, match=said):
        api.sweep(api.load_scenario(**TREE), grid, tmp_path / "s.csv", jobs=1)


@pytest.mark.parametrize(
    ("scheduler", "said"),
    [
        (f"{BY_SIZE}:treshold=3", r"'treshold'.*\(model, threshold, role\)"),
        (f"{BY_SIZE}:3", "write its parameters as"),
        (f"{BY_SIZE}:role=", "write them as"),
        (f"{BY_SIZE}:threshold=x", "TypeError.* on line 9"),
        ("random:best", "only `compare` and `sweep`"),
        ("python:first_few", "was a function in a Python program"),
        (lambda model: {"1": {"rol": "hold"}}, "did you mean 'role'"),
        (lambda model: {"1": {"parent": "3"}}, "cycle"),
        (lambda model: {"1": {"parent": 0}}, "not a node's id"),
        (lambda model: {"0": {"parent": "1"}}, "gave the root a parent"),
        (lambda model: {"1": {"trigger": 1}}, "would never end"),
        (lambda model: {"1": {"flush": -1}}, "the flush -1"),
    ],
)
def test_a_mistake_is_named(tmp_path, scheduler, said):
    with pytest.raises(api.BadInput, match=said):
        simulated(tmp_path, scheduler=scheduler)


def test_a_plan_may_move_and_tune_nodes(tmp_path):
    plan = {"6": {"parent": "0"}, "3": {"role": "reduce", "trigger": np.int64(50)}}
    plan["1"] = {"role": "hold", "flush": 0}
    nodes = simulated(tmp_path, scheduler=lambda model: plan)
    assert (nodes["6"]["parent"], nodes["3"]["role"]) == ("0", "reduce")
    assert "compute" in str(nodes["3"]["actions"]) and "compute" not in str(nodes["1"]["actions"])
