"""Sweeps that would mislead: over a key with no effect, or across a change of code."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from basestation.scenario.loading import load_scenario, override
from emulator.experiments.points import make_points, measure
from emulator.experiments.sweep import sweep as sweeping
from node_agent.errors import BadInput
from tests.support import REPOSITORY

# Figures have tests of their own.
sweep = partial(sweeping.sweep, figure_format=())
BASE = load_scenario(nodes=3, rounds=1, scheduler="all")
TABLE = {"readings": "r.csv", "node": "n", "value": "v"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("r.csv").write_text("n,v\n1,1\n2,4\n")
    Path("tree.csv").write_text("node,parent,c_n\na,,1\nb,a,2\nc,b,3\nd,b,3\n")


def stored():
    return {path.name: path.read_bytes() for path in Path().glob("sweep.csv*") if path.is_file()}


@pytest.mark.parametrize("emulate", [False, True])
@pytest.mark.parametrize(
    ("keys", "grid"),
    [
        ({}, {"sample_rate": [1, 2], "seed": range(1000)}),
        (TABLE, {"c_n": [1, 2], "units": [1, 2]}),
        ({}, {"coverage": [0.1, 0.9]}),
        ({"shape": "chain"}, {"arity": [2, 3]}),
        ({"network": "tree.csv"}, {"nodes": [5, 9]}),
        ({"network": "tree.csv"}, {"c_n": [5, 9]}),
    ],
)
def test_a_key_with_no_effect_is_refused(keys, grid, emulate):
    idle = "units" if keys is TABLE else next(iter(grid))
    with pytest.raises(BadInput, match=f"^{idle} has no effect on this scenario"):
        sweep(override(BASE, **keys), grid, "sweep.csv", emulate=emulate)
    assert not stored()


def test_a_key_that_changes_only_who_adopts_has_an_effect():
    Path("links.csv").write_text(
        "src,dst,cost\na,r,1\nb,r,1\nc,b,1\nx,a,1\ny,a,1\nx,b,2\ny,b,2\ny,c,40\n"
    )
    base = load_scenario(network="links.csv", root="r", scheduler="all", faults="kill node=a")
    rows = sweep(override(base, rounds=1), {"max_children": [2, 3]}, "sweep.csv", jobs=1)
    assert rows[0]["latency_steps"] != rows[1]["latency_steps"]


@pytest.mark.parametrize(
    "grid", [{"reducer": ["stats", "top-k"]}, {"timing": ["paced", "free"]}, {"seed": [1, 2]}]
)
def test_a_key_that_only_real_agents_feel_needs_emulate(grid):
    with pytest.raises(BadInput, match="or add --emulate"):
        sweep(override(BASE, network="tree.csv", jitter=0), grid, "sweep.csv")


@pytest.mark.parametrize(
    "grid",
    [
        {"scheduler": ["all", "random", "local"], "coverage": [0, 1]},
        {"jitter": [0, 0.1], "seed": [1, 2]},
        {"scheduler": ["random"], "seed": range(8)},
        {"step_ms": [1, 2], "rounds": [1, 2]},
    ],
)
def test_an_effect_anywhere_in_the_grid_is_enough(grid):
    rows = sweep(override(BASE, network="tree.csv", jitter=0), grid, "sweep.csv", jobs=1)
    assert {row["status"] for row in rows} == {"complete"}


@pytest.mark.parametrize("edited", ["own.py", "sweep_helper.py", "sweep_tools/deep.py"])
def test_a_sweep_does_not_resume_across_an_edit_of_the_users_code(tmp_path, monkeypatch, edited):
    Path("sweep_tools").mkdir()
    Path("sweep_tools/deep.py").write_text("ROLES = {}\n")
    Path("sweep_helper.py").write_text("from sweep_tools.deep import ROLES\n")
    Path("own.py").write_text(
        "def plan(model):\n    from sweep_helper import ROLES\n    return ROLES"
    )
    monkeypatch.syspath_prepend(tmp_path)
    scenario = override(BASE, scheduler="own.py:plan")
    sweep(scenario, {"c_n": [1]}, "sweep.csv")
    before, code = stored(), Path(edited).read_text()
    Path(edited).write_text(code + "\nMORE = 1\n")
    with pytest.raises(
        BadInput, match=f"begun before .*{Path(edited).parts[0].removesuffix('.py')}"
    ):
        sweep(scenario, {"c_n": [1, 2]}, "sweep.csv")
    assert stored() == before
    Path(edited).write_text(code)
    assert len(sweep(scenario, {"c_n": [1, 2]}, "sweep.csv")) == 2


def test_code_that_measured_nothing_may_be_mended():
    grid = {"scheduler": ["all", "own.py:plan"]}
    for code, status in (("def plan(", "error"), ("def plan(model): return {}", "complete")):
        Path("own.py").write_text(code)
        assert sweep(BASE, grid, "sweep.csv", jobs=1)[1]["status"] == status


def test_a_sweep_does_not_resume_across_an_edit_of_rootward():
    sweep(BASE, {"c_n": [1]}, "sweep.csv")
    before = stored()
    for package in ("node_agent", "basestation", "emulator"):
        shutil.copytree(REPOSITORY / package, package, ignore=shutil.ignore_patterns("__pycache__"))
    code = "import rootward as r; r.sweep(r.load_scenario(nodes=3, rounds=1, scheduler='all'), "
    again = [sys.executable, "-c", code + "{'c_n': [1]}, 'sweep.csv', figure_format=())"]
    subprocess.run(again, check=True)
    with Path("node_agent/model/rule.py").open("a") as source:
        source.write("EDITED = True\n")
    assert (
        "another version of Rootward" in subprocess.run(again, capture_output=True).stderr.decode()
    )
    assert stored() == before


def test_a_worker_of_another_version_measures_nothing():
    (point,) = make_points([BASE], None)
    assert "another version" in measure(point._replace(version="other")).error


def test_a_journal_of_format_1_is_named_and_kept():
    shutil.copy(Path(__file__).with_name("format-1") / "sweep.csv.journal", ".")
    before = stored()
    with pytest.raises(BadInput, match=r"another version of Rootward.*results are kept"):
        sweep(BASE, {"c_n": [1, 2]}, "sweep.csv")
    assert stored() == before
    rows = sweep(BASE, {"c_n": [1, 2]}, "sweep.csv", force=True, jobs=1)
    assert sweep(BASE, {"c_n": [1, 2]}, "sweep.csv") == rows


@pytest.mark.parametrize(
    ("keys", "name", "cause"),
    [
        ({"network": "tree.csv"}, "c_n", "tree.csv gives each node its own c_n.*remove the c_n"),
        ({"network": "tree.csv"}, "nodes", "the tree comes from tree.csv"),
        (TABLE, "units", "units are its rows of r.csv"),
    ],
)
def test_the_file_that_overrides_a_key_is_named(keys, name, cause):
    with pytest.raises(BadInput, match=cause):
        sweep(override(BASE, **keys), {name: [2, 8]}, "sweep.csv")


def test_who_hears_whom_is_an_effect_on_a_shared_channel():
    Path("star.csv").write_text("node,x,y\nsink,0,0\na,9,0\nb,-9,0\n")
    costs = {"reading_s": 1e-6, "merge_s": [1e-6], "message_s": 1e-5, "reading_bytes": 9}
    costs |= {"partial_readings": [1], "partial_bytes": [50]}
    star = override(BASE, network="star.csv", range=10, link_rate="6Mbit/s", **costs)
    with pytest.raises(BadInput, match=r"^range has no effect"):
        sweep(star, {"range": [10, 20]}, "sweep.csv")
    wifi = override(star, medium="wifi")
    with pytest.raises(BadInput, match=r"^range has no effect"):
        sweep(wifi, {"range": [10, 11]}, "sweep.csv")
    rows = sweep(wifi, {"range": [10, 20]}, "sweep.csv", jobs=1)
    assert [row["status"] for row in rows] == ["complete"] * 2
