import csv
import signal
import socket
import subprocess
import time
from functools import partial

import psutil
import pytest

from basestation.rounds.simulation import simulate
from basestation.scenario.loading import load_scenario, override
from emulator.experiments.sweep import sweep as sweeping
from emulator.experiments.sweep.grid import parse_grid
from node_agent.errors import BadInput, RootwardError
from tests.support import ROOTWARD, needs, rootward, soak

# Figures have tests of their own.
sweep = partial(sweeping.sweep, figure_format=())
BASE = load_scenario(nodes=12, rounds=2, scheduler="all")
GRID = {"c_n": [1, 4], "scheduler": ["random", "local", "optimized"], "seed": range(1, 3)}

# Notes each seed that it plans, and hangs at seed 4 for as long as a file `block` exists.
SCHEDULER = """
import pathlib, time
def plan(model):
    here = pathlib.Path(__file__).parent
    with (here / "calls").open("a") as calls:
        print(model.seed, file=calls)
    print("planning")
    while model.seed == 4 and (here / "block").exists():
        time.sleep(0.02)
    return {}
"""


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def in_process(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep") / "out.csv"
    return sweep(BASE, GRID, out, jobs=1), out.read_bytes()


def test_each_row_is_what_simulate_gives(in_process, tmp_path):
    rows, _ = in_process
    assert len(rows) == 2 * 3 * 2 * 2
    for n in range(0, len(rows), 2):
        scenario = override(BASE, **{key: rows[n][key] for key in GRID})
        expected = [
            record["latency_steps"] for record in simulate(scenario, tmp_path / str(n)).records
        ]
        assert [row["latency_steps"] for row in rows[n : n + 2]] == expected


def test_a_readings_file_sets_each_rounds_units(tmp_path):
    (tmp_path / "r.csv").write_text("n,r,v\n1,7,1\n1,8,2\n1,8,3\n2,8,4\n")
    scenario = override(BASE, nodes=3, readings=tmp_path / "r.csv", node="n", round="r", value="v")
    rows = sweep(scenario, {"round": ["r"]}, tmp_path / "out.csv")
    expected = [
        (r["round"], r["latency_steps"]) for r in simulate(scenario, tmp_path / "s").records
    ]
    assert [(row["round"], row["latency_steps"]) for row in rows] == expected


def test_worker_processes_write_the_same_file(in_process, tmp_path):
    sweep(BASE, GRID, tmp_path / "out.csv", jobs=2)
    assert (tmp_path / "out.csv").read_bytes() == in_process[1]


def test_a_dask_cluster_writes_the_same_file(in_process, tmp_path):
    try:
        from distributed import LocalCluster
    except ImportError:
        needs(False, "Dask")
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path),
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        sweep(BASE, GRID, tmp_path / "out.csv", dask=cluster.scheduler_address)
    assert (tmp_path / "out.csv").read_bytes() == in_process[1]


def test_a_cluster_that_is_not_there_is_one_line(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("emulator.experiments.sweep.dask_backend._CONNECT_S", 0.2)
    with socket.socket() as unheard, pytest.raises(RootwardError, match="dask scheduler"):
        unheard.bind(("127.0.0.1", 0))
        sweep(BASE, GRID, tmp_path / "out.csv", dask=f"tcp://127.0.0.1:{unheard.getsockname()[1]}")
    for address in ("", "foo://127.0.0.1", "tcp://127.0.0.1:port"):
        with pytest.raises(BadInput, match="as tcp://host:8786"):
            sweep(BASE, GRID, tmp_path / "out.csv", dask=address)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stop", [soak(signal.SIGINT), signal.SIGKILL])
def test_an_interrupted_sweep_resumes(tmp_path, stop):
    (tmp_path / "own.py").write_text(SCHEDULER)
    (tmp_path / "block").touch()
    words = ["sweep", "--nodes=5", "--rounds=1", "--scheduler=own.py:plan", "--vary=seed=1..6"]
    journal = tmp_path / "sweep.csv.journal"
    with subprocess.Popen([*ROOTWARD, *words, "--jobs=2"], cwd=tmp_path) as first:
        try:
            while not journal.exists() or journal.read_text().count('"point"') < 5:
                assert first.poll() is None
                time.sleep(0.05)
            workers = psutil.Process(first.pid).children()
            assert "in use" in rootward(*words, cwd=tmp_path, status=2).stderr
            first.send_signal(stop)
            first.wait(60)
        finally:
            (tmp_path / "block").unlink()
    assert workers and all(map(_ends, workers))
    with journal.open("a") as torn:
        torn.write('{"point": "12')
    (tmp_path / "calls").unlink()
    rootward(*words, cwd=tmp_path)
    assert (tmp_path / "calls").read_text() == "4\n"
    assert [row["seed"] for row in table(tmp_path / "sweep.csv")] == list("123456")


def _ends(process):
    try:
        for _ in range(1200):
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        return True
    return False


def test_a_grid_may_grow_but_other_results_and_edits_are_kept(tmp_path):
    out, tree = tmp_path / "out.csv", tmp_path / "tree.csv"
    tree.write_text("node,parent\na,\nb,a\n")
    scenario = load_scenario(network=tree, scheduler="all", rounds=1)
    sweep(scenario, {"c_n": [1]}, out)
    assert len(sweep(scenario, {"c_n": [1, 2]}, out)) == len(table(out)) == 2
    with pytest.raises(BadInput, match="another scenario"):
        sweep(scenario, {"c_n": [3]}, out)
    tree.write_text("node,parent\na,\nb,a\nc,b\n")
    with pytest.raises(BadInput, match="input file"):
        sweep(scenario, {"c_n": [1, 2]}, out)
    assert sweep(scenario, {"c_n": [1]}, out, force=True)[0]["tree_nodes"] == 3
    out.write_text("my notes")
    with pytest.raises(BadInput, match="exists"):
        sweep(scenario, {"c_n": [1]}, out)
    with pytest.raises(BadInput, match="is an input"):
        sweep(scenario, {"c_n": [1]}, tree, force=True)
    assert out.read_text() == "my notes"


def test_a_point_that_cannot_run_is_a_row_unless_none_can(tmp_path):
    rows = sweep(BASE, {"budget": [1, 99]}, tmp_path / "a.csv", jobs=1)
    assert [row["status"] for row in rows] == ["error", "complete", "complete"]
    assert "over the budget" in table(tmp_path / "a.csv")[0]["error"]
    with pytest.raises(BadInput, match="over the budget"):
        sweep(BASE, {"budget": [1, 2]}, tmp_path / "b.csv", jobs=1)


def test_a_worker_that_dies_ends_the_sweep(tmp_path):
    (tmp_path / "own.py").write_text("import os\nos._exit(9)\n")
    scenario = override(BASE, scheduler=f"{tmp_path}/own.py:plan")
    with pytest.raises(RootwardError, match="worker ended with status 9"):
        sweep(scenario, {"seed": range(9)}, tmp_path / "out.csv", jobs=2)


def test_emulated_points_are_measured_and_keep_their_run_folders(tmp_path):
    scenario = override(BASE, nodes=5, rounds=1, step_ms=0.05)
    (row,) = sweep(scenario, {"scheduler": ["local"]}, tmp_path / "out.csv", emulate=True)
    (simulated,) = sweep(scenario, {"scheduler": ["local"]}, tmp_path / "sim.csv")
    assert (row["status"], row["latency_steps"]) == ("complete", simulated["latency_steps"])
    assert row["latency_s"] >= row["predicted_s"] > 0
    assert len(list(tmp_path.glob("out.csv.runs/*/latency.jsonl"))) == 1


def test_axes_take_lists_ranges_and_any_spelling_of_a_key():
    axes = ["network.c_n=1, 3..4", "t-n=0.1..0.35..0.1", 'quantiles="0.5,0.9",0.1', "file=../a.csv"]
    assert parse_grid(axes) == {
        "c_n": ["1", "3", "4"],
        "t_n": ["0.1", "0.2", "0.3"],
        "quantiles": ["0.5,0.9", "0.1"],
        "network": ["../a.csv"],
    }


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ([], "nothing to sweep"),
        (["c_n"], "lacks a value"),
        (["jiter=1"], "did you mean 'jitter'"),
        (["least=1"], "write parameters.least;"),
        (["c_n=1", "c-n=2"], "twice"),
        (["seed=5..1"], "is empty"),
        (["seed=1..999999999999"], "over the limit"),
        (["seed=1..1000", "nodes=1..1000"], "1,000,000 points"),
        (["c_n=1,fast"], "cannot be 'fast'"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(tmp_path, axes, message):
    with pytest.raises(BadInput, match=message):
        sweep(BASE, parse_grid(axes), tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


def test_a_password_does_not_get_into_the_results():
    with pytest.raises(BadInput, match="put it in password_file"):
        parse_grid(["broker=mqtt://me:secret@127.0.0.1:1883"])
    assert parse_grid(["broker=mqtt://me@127.0.0.1:1883"])
