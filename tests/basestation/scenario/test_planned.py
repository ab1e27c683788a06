"""A node table carries what it was planned for."""

import csv
import logging
from pathlib import Path

import pytest

from rootward import BadInput, load_scenario, override, plan, simulate
from tests.support import REPOSITORY, rootward

JOB = {"c_d": 5, "input": 50, "output": 2, "min_input": 120, "packet": 40, "jitter": 0.2, "seed": 7}
REDUCER = {"reducer": "quantiles", "quantiles": (0.25, 0.5), "accuracy": 0.05, "step_ms": 0.3}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "rootward")


def planned(out="p.csv", **keys):
    scenario = load_scenario(nodes=8, scheduler="all", **keys)
    plan(scenario, out)
    return scenario


def outcome(scenario, out=None):
    run = simulate(override(scenario, rounds=1), out)
    return [(each["predicted_s"], each["latency_steps"], each["result"]) for each in run.records]


def test_a_plan_its_runs_plan_and_its_tree_run_the_job_that_was_planned(caplog):
    expected = outcome(planned(**JOB, **REDUCER), "run")
    rootward("tree", "--network", "p.csv", "--out", "tree.csv")
    for table in ("p.csv", "run/plan.csv", "tree.csv"):
        assert outcome(load_scenario(network=table)) == expected
    assert "using what it was planned for, seed=7" in caplog.text


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_it_survives_being_sorted_and_saved(delimiter):
    expected = outcome(planned(**JOB, **REDUCER))
    with Path("p.csv").open(newline="") as file:
        header, root, *rows = csv.reader(file)
    with Path("p.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows, root])
    assert outcome(load_scenario(network="p.csv")) == expected


def test_explicit_keys_win_with_a_notice_even_at_their_default(caplog):
    planned(**JOB)
    Path("s.toml").write_text('[network]\nfile = "p.csv"\n[job]\nc_d = 1\n')
    expected = outcome(load_scenario(nodes=8, scheduler="all", **JOB | {"c_d": 1}))
    assert outcome(load_scenario("s.toml")) == expected
    assert outcome(override(load_scenario(network="p.csv"), c_d=1)) == expected
    assert caplog.text.count("planned for 'c_d=5', but running with 'c_d=1'") == 2


def test_a_runs_scenario_keeps_an_explicit_automatic_step():
    planned(step_ms=2)
    simulate(load_scenario(network="p.csv", step_ms="auto"), "run")
    assert load_scenario("run/scenario.toml").run.step_ms is None


def test_keys_go_with_their_table_and_options_with_their_reducer():
    planned(**JOB, **REDUCER), planned("plain.csv")
    first = load_scenario(network="p.csv")
    assert override(first, network="plain.csv") == load_scenario(network="plain.csv")
    job = override(first, reducer="distinct").job
    assert (job.c_d, job.accuracy) == (5, None)


def test_only_real_timing_is_carried():
    planned("real.csv", timing="real"), planned("free.csv", timing="free")
    timings = [load_scenario(network=table).run.timing for table in ("real.csv", "free.csv")]
    assert timings == ["real", "paced"]


def test_a_users_reducer_must_be_named_again():
    Path("own.py").write_text(
        "class Sum:\n    lift = finish = staticmethod(float)\n"
        "    merge = staticmethod(lambda a, b: a + b)\n"
    )
    expected = outcome(planned(reducer="own.py:Sum", c_d=3))
    with pytest.raises(BadInput, match="a reducer of your own, 'Sum'"):
        simulate(load_scenario(network="p.csv"))
    assert outcome(load_scenario(network="p.csv", reducer="own.py:Sum")) == expected


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("reducer=mark.py:X", "but no file"),
        ("scheduler=mark.py:X", "no key of a plan"),
        ("sensor=mark.py:X", "no key of a plan"),
        ("c_d=-1", "for c_d, give a number"),
        ("c_d='1", "No closing quotation"),
        ("c_d=2\na,r,c_d=3", "another row has other keys"),
    ],
)
def test_a_bad_cell_is_refused_and_runs_nothing(cell, said):
    Path("mark.py").write_text("open('ran', 'w').close()\n")
    Path("p.csv").write_text(f"node,parent,planned_for\nr,,{cell}\n")
    with pytest.raises(BadInput, match=f"line .*{said}"):
        simulate(load_scenario(network="p.csv"))
    assert not Path("ran").exists()


def test_a_plan_for_a_live_sensor_is_for_real_timing():
    planned(sensor=f"{REPOSITORY}/examples/sensor.py:load")
    assert load_scenario(network="p.csv").run.timing == "real"


def test_orphans_keep_to_the_fan_in_that_was_planned():
    Path("links.csv").write_text("src,dst,cost\na,r,1\nb,r,1\nc,a,1\nd,a,1\nc,r,3\nd,r,3\nd,b,3\n")
    keys = {"network": "links.csv", "root": "r", "scheduler": "hold-all"}
    plan(load_scenario(**keys, max_children=2), "p.csv")

    def after_a_death(**keys):
        run = simulate(load_scenario(**keys, rounds=2, faults=["kill node=a round=2"]))
        return run.records[-1]["latency_steps"]

    limited = after_a_death(**keys, max_children=2)
    assert after_a_death(network="p.csv") == limited != after_a_death(**keys)
