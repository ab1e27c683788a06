"""A folder of results runs again after it was moved, and after its inputs are gone."""

import csv
import json
import shlex
import shutil

import pytest

import rootward as api
from basestation.scenario import storing
from tests.support import rootward

SECRET = "hunter2"


@pytest.fixture
def site(tmp_path):
    site = tmp_path / "site"
    (site / "other").mkdir(parents=True)
    (site / "data.csv").write_text("node,parent\ngw,\na,gw\nb,a\n")
    (site / "other/data.csv").write_text("node,value\na,3\nb,4\n")
    (site / "other/net 2.csv").write_text("node,parent\ngw,\na,gw\nb,gw\n")
    (site / "password").write_text(SECRET)
    (site / "mine.py").write_text("def nobody(model):\n    return {}\n")
    (site / "s.toml").write_text(
        '[network]\nfile = "data.csv"\n[readings]\nfile = "other/data.csv"\n'
        '[schedule]\nscheduler = "mine.py:nobody"\n'
        f'[run]\nbroker = "mqtt://me:{SECRET}@example.org"\npassword_file = "password"\n'
    )
    return site


def moved(folder, site):
    there = shutil.move(folder, site.parent / "elsewhere")
    shutil.rmtree(site)
    assert not [f for f in there.rglob("*") if f.is_file() and SECRET.encode() in f.read_bytes()]
    return there


def again(folder, *more):
    about = json.loads((folder / "experiment.json").read_text())
    assert about["version"] == api.__version__
    rootward(*shlex.split(about["command"])[1:], *more, "--jobs=1", cwd=folder)


def column(path, name):
    return [row[name] for row in csv.DictReader(path.read_text().splitlines())]


def test_a_run_folder(site):
    run = api.simulate(api.load_scenario(site / "s.toml"), site / "run")
    first = run.records
    there = moved(run.folder, site)
    assert json.loads((there / "run.json").read_text())["version"] == api.__version__
    second = api.simulate(api.load_scenario(there / "scenario.toml"), there / "again").records
    for field in "result", "latency_steps":
        assert second[0][field] == first[0][field]


def test_a_large_table_stays_outside_with_its_digest(site, monkeypatch, caplog):
    monkeypatch.setattr(storing, "MAX_COPIED_BYTES", 10)
    folder = api.simulate(api.load_scenario(site / "s.toml"), site / "run").folder
    assert [path.name for path in (folder / "inputs").iterdir()] == ["outside.sha256"]
    api.load_scenario(folder / "scenario.toml")
    assert "has changed" not in caplog.text
    (site / "other/data.csv").write_text("node,value\na,5\nb,4\n")
    api.load_scenario(folder / "scenario.toml")
    assert "other/data.csv has changed" in caplog.text


def test_a_comparison_of_seeds_on_one_tree(site):
    scenario, schedulers = api.load_scenario(site / "s.toml"), ["all", f"{site}/mine.py:nobody"]
    result = api.compare(scenario, schedulers, site / "c", trees=2, jobs=1, figure_format="svg")
    there = moved(result.folder, site)
    assert "2 seeds on one tree" in (there / "compare.svg").read_text()
    again(there, "--out=again")
    assert column(there / "again/summary.csv", "latency") == column(
        there / "summary.csv", "latency"
    )


def test_a_sweep_over_files(site):
    grid = {"network": [site / "data.csv", site / "other/net 2.csv"], "c_n": [1, 2.5]}
    rows = api.sweep(
        api.load_scenario(site / "s.toml"), grid, site / "s.csv", figure_format=[], jobs=1
    )
    there = moved(site / "s.csv.figures", site)
    again(there)
    repeated = list(map(float, column(there / "sweep.csv", "latency_steps")))
    assert repeated == [row["latency_steps"] for row in rows]


def test_an_experiment_spares_its_users_scenario(site):
    mine = (site / "s.toml").rename(site / "scenario.toml")
    text = mine.read_text()
    api.compare(
        api.load_scenario(mine), ["all", "root-only"], site, trees=2, jobs=1, figure_format=[]
    )
    assert mine.read_text() == text
    assert "experiment.toml" in (site / "experiment.json").read_text()


def test_code_that_finds_files_beside_itself_stays_there(site):
    with (site / "mine.py").open("a") as file:
        file.write("import pathlib\npathlib.Path(__file__).with_name('password').stat()\n")
    folder = api.simulate(api.load_scenario(site / "s.toml"), site / "run").folder
    assert api.simulate(api.load_scenario(folder / "scenario.toml"), site / "again").records


def test_an_experiment_spares_the_scenario_of_a_run(site):
    scenario = api.load_scenario(site / "s.toml")
    stored = api.simulate(scenario, site / "run").folder / "scenario.toml"
    text, quick = stored.read_text(), {"trees": 2, "jobs": 1, "figure_format": [], "force": True}
    for _ in range(2):
        api.compare(scenario, ["all", "root-only"], stored.parent, **quick)
    assert stored.read_text() == text
