"""Scenarios with [[jobs]], as far as they go without agents."""

import csv
from dataclasses import replace

import pytest
import tomli_w

import rootward
from basestation.cli.answers import overruns
from basestation.network.plan import Plan
from basestation.planning.baselines import everywhere
from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.physical.accuracy import CLEAN_ERROR
from basestation.planning.prepared import prepare
from basestation.planning.resuming import resuming
from basestation.rounds.prediction.predictor import Predictor
from basestation.runlog.folder import open_folder
from basestation.scenario.job_list import alone, own_reducers
from node_agent.model.buffer import Packet
from node_agent.model.rule import HOLD, RELAY, ROOT
from node_agent.protocol import wire
from node_agent.protocol.packing import ReadingsCodec
from tests.deploy.samples import services
from tests.models import predict

TABLE = """node,hour,zone,temp,load
1,1,north,20,0.5
2,1,south,22,
2,2,south,-999,0.25
3,2,north,24,0.75
"""
OF_TABLE = {"file": "table.csv", "node": "node", "round": "hour"}
COLUMNS = [
    {"name": "temp", "value": "temp", "group": "zone", "missing_values": ["-999"]},
    {"name": "load", "value": "load", "reducer": "top-k", "k": 1},
]
FUSSY = """
class Fussy:
    lift = staticmethod(lambda reading: 1 / (reading - 0.25))
    merge = finish = staticmethod(lambda *states: sum(states))
"""
TWO = [{"name": "a"}, {"name": "b"}]


@pytest.fixture
def load(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    (tmp_path / "own.py").write_text(FUSSY)

    def load(jobs, flags=(), **tables):
        tables = {"network": {"nodes": 4}, "schedule": {"scheduler": "all"}, "jobs": jobs} | tables
        (tmp_path / "jobs.toml").write_text(tomli_w.dumps(tables))
        return rootward.load_scenario(tmp_path / "jobs.toml", **dict(flags))

    return load


def test_each_job_has_the_result_that_it_has_alone(load, tmp_path):
    scenario = load(COLUMNS, readings=OF_TABLE)
    records = rootward.simulate(scenario, tmp_path / "both").records
    for job in scenario.jobs:
        lone = rootward.simulate(alone(scenario, job), tmp_path / job.name).records
        assert [r["result"][job.name] for r in records] == [r["result"] for r in lone]
        assert "jobs" not in lone[0]
    assert records[1]["result"]["load"] == {"count": 2, "top": [0.75]}
    assert [r["skipped_readings"] for r in records] == [1, 1]
    assert rootward.load_scenario(tmp_path / "both/scenario.toml").jobs == scenario.jobs


def test_a_plan_is_judged_on_the_tables_own_rounds(load, tmp_path):
    scenario = rootward.override(load(COLUMNS, readings=OF_TABLE), jitter=0, scheduler="root-only")
    steps = [r["latency_steps"] for r in rootward.simulate(scenario, tmp_path / "run").records]
    expected = rootward.plan(scenario).expected
    assert [expected.low, expected.high] == sorted(set(steps))


def test_a_failing_job_spares_the_others_and_is_reported(load, tmp_path):
    jobs = [COLUMNS[0], {"name": "fussy", "value": "load", "reducer": "own.py:Fussy"}]
    _, checked = rootward.simulate(load(jobs, readings=OF_TABLE), tmp_path / "checked").records
    assert (checked["attempts"], checked["result"]["fussy"]) == (2, 2)
    assert checked["jobs"]["fussy"] == {"status": "partial", "missing": ["2"]}
    assert checked["jobs"]["temp"] == {"status": "complete", "missing": []}

    (tmp_path / "own.py").write_text(FUSSY.replace("0.25)", "0.25) / (reading != 0.75)"))
    run = rootward.simulate(load(jobs, readings=OF_TABLE), tmp_path / "run")
    first, second = run.records
    assert (first["status"], first["result"]["fussy"]) == ("complete", 4)
    assert (second["status"], second["missing"], second["result"]["fussy"]) == ("partial", [], None)
    assert second["jobs"]["temp"] == {"status": "complete", "missing": []}
    assert "node '0': the reducer raised ZeroDivisionError" in second["jobs"]["fussy"]["error"]
    (summary,) = rootward.report(run, results_csv=tmp_path / "all.csv", html=tmp_path / "page.html")
    assert summary.jobs["fussy"].statuses == {"complete": 1, "partial": 0, "failed": 1}
    rows = csv.DictReader((tmp_path / "all.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {(row["job"], row["group"], row["status"]) for row in rows} == {
        ("temp", "north", "complete"),
        ("temp", "south", "complete"),
        ("fussy", "", "complete"),
        ("fussy", "", "failed"),
    }
    told = rootward.explain(run)
    assert told.latency == pytest.approx(second["latency_steps"], abs=1e-3) and told.gains
    assert sum(told.times.values()) == pytest.approx(told.latency) and not told.times["overhead"]


def test_jobs_share_the_link_and_the_processor(load):
    network = {"nodes": 2, "jitter": 0, "c_n": 4, "c_r": 0, "units": 200}
    run = prepare(load([{"name": "a"}, {"name": "b", "t_d": 3, "c_d": 2}], network=network))

    def steps(*roles):
        return run.model.trace(Plan.of(*([ROOT, role] for role in roles))).steps

    assert steps(RELAY, RELAY) == 200 + 3 * 200
    assert steps(RELAY, HOLD) == 200 + 2 * 4 * 200 + 3 * 2


@pytest.mark.parametrize("scheduler", ["root-only", "all", "hold-all", "random"])
def test_one_named_job_follows_the_rule(load, scheduler):
    run = prepare(load(TWO[:1], {"scheduler": scheduler, "nodes": 40}))
    lone = prepare(alone(run.scenario, run.scenario.jobs[0]))
    assert run.schedule.trace().steps == lone.schedule.trace().steps


def test_plans_that_are_best_alone_are_fitted_to_each_other(load):
    """Either job alone is quickest if the root reduces it, but the root is too slow for both."""
    network = {"nodes": 3, "shape": "star", "jitter": 0, "c_n": 4, "c_r": 1.5, "t_n": 0.1}
    model, plan = prepare(load(TWO, network=network, job={"min_input": 100}, schedule={})).schedule
    uniform = (model.trace(everywhere(model, role)).steps for role in (RELAY, HOLD))
    assert model.trace(plan).steps < min(uniform)
    roles = zip(*(job.roles for job in plan.jobs), strict=True)
    assert any((a == RELAY) != (b == RELAY) for a, b in roles)


def test_a_plan_has_a_role_for_each_job_and_runs_as_given(load, tmp_path):
    (tmp_path / "given.csv").write_text("node,parent,ROLE:B,role:a\n1,0,hold,\n0,,,\n2,1,,reduce\n")
    given = load(TWO, network={"file": "given.csv"}, schedule={})
    made = rootward.plan(given, tmp_path / "plan.csv")
    assert made.by_job == {
        "a": {"0": "reduce", "1": "relay", "2": "reduce"},
        "b": {"0": "reduce", "1": "hold", "2": "relay"},
    }
    again = rootward.override(given, network=tmp_path / "plan.csv")
    assert prepare(again).fingerprint == prepare(given).fingerprint
    with pytest.raises(rootward.BadInput, match="has roles for the jobs"):
        prepare(replace(again, jobs=again.jobs[:1]))
    (tmp_path / "given.csv").write_text("node,parent,role:a,role:a\n0,,,\n1,0,hold,relay\n")
    with pytest.raises(rootward.BadInput, match="two columns are named"):
        prepare(given)


def test_a_log_goes_on_with_its_stored_plan(load, tmp_path):
    def planned(jobs):
        run = prepare(load(jobs))
        return replace(run, scenario=rootward.override(run.scenario, scheduler="optimized"))

    now = planned(TWO)
    begun = replace(now, plan=Plan.of((ROOT, RELAY, HOLD, RELAY), (ROOT, HOLD, RELAY, RELAY)))
    assert begun.fingerprint != now.fingerprint
    with open_folder(tmp_path / "log", begun, "simulated") as folder:
        logs = [begun.fingerprint], lambda _, name: (folder.path / name).read_text()
    resumed = resuming(now, *logs)
    assert (resumed.fingerprint, resumed.plan) == (begun.fingerprint, begun.plan)
    (tmp_path / "setup").write_bytes(pack_run(resumed))
    assert unpack_run(tmp_path / "setup").fingerprint == begun.fingerprint
    other = planned([TWO[0], {"name": "b", "c_d": 2}])
    assert resuming(other, *logs) is other


def test_only_a_reducer_of_your_own_has_a_time_limit_and_the_round_outlasts_it(load):
    def limits(**flags):
        run = prepare(load([TWO[0], {"name": "b", "reducer": "own.py:Fussy"}], flags))
        assert Predictor(run).request(1, 1, 1).timeout_s >= 4 * run.config.jobs[1].limit_s
        return [job.limit_s for job in run.config.jobs]

    assert (limits(), limits(timeout=8), limits(patience=100)) == (
        [None, 30],
        [None, 2],
        [None, 600],
    )


def test_a_deployed_basestation_gets_every_job_and_its_own_reducer(load, tmp_path):
    jobs = [*COLUMNS, {"name": "fussy", "value": "load", "reducer": "own.py:Fussy", "t_d": 2}]
    here = prepare(load(jobs, readings=OF_TABLE), service=True)
    hosts = services(tmp_path, file=tmp_path / "jobs.toml")
    (base,) = (each for host in hosts.values() for each in host if "setup" in each.files)
    (tmp_path / "setup").write_bytes(base.files["setup"])
    there = unpack_run(tmp_path / "setup")
    assert (there.fingerprint, there.config) == (here.fingerprint, here.config)
    assert (there.in_round(2), there.counts_by_job(2)) == (here.in_round(2), here.counts_by_job(2))
    assert (
        own_reducers(there.scenario)[0].endswith("/reducer.py:Fussy") and "reducer.py" in base.files
    )


@pytest.mark.parametrize(
    ("jobs", "flags", "words"),
    [
        ([{"reducer": "stats"}], {}, "job 1 has no name"),
        ([{"name": "a"}, {"name": "A"}], {}, "two jobs are named"),
        ([{"name": "a,b"}], {}, "letters, digits"),
        ([{"name": "a", "chanel": "x"}], {}, "did you mean 'channel'"),
        ([{"name": "a", "channel": "x"}], {}, "names no sensor"),
        ([{"name": "a", "min_input": 1}], {}, "job 'a': .* never end"),
        ([{"name": "a", "packet": 5}], {"packet": 7}, "packet would not be used"),
        ([{"name": "a", "reading_s": 1e-6}], {}, "job 'a': .* no merge_s"),
        ([{"name": "a", "reading_s": 1e-6}, {"name": "b"}], {}, "'b' has no measured costs"),
        ([{"name": "a", "message_s": 1e-6}], {}, "belongs in"),
        ([{"name": "a", "reduce_timeout": 9}], {"timeout": 5}, "must be less than"),
        (TWO, {"link_rate": "1Mbps"}, "run `rootward calibrate`"),
    ],
)
def test_what_cannot_run_is_refused_by_name(load, tmp_path, jobs, flags, words):
    with pytest.raises(rootward.BadInput, match=words):
        rootward.simulate(load(jobs, flags), tmp_path / "run")


def test_experiments_measure_all_jobs_together(load, tmp_path):
    network = {"nodes": 2, "jitter": 0, "c_r": 0, "units": 200}
    scenario = load([TWO[0], {"name": "b", "t_d": 3}], {"rounds": 1}, network=network)
    compared = rootward.compare(scenario, ["root-only", "all"], tmp_path / "c", trees=2, jobs=1)
    assert [each.reducers for each in compared.standings] == [0, 1]
    assert compared.standings[0].by_tree == [800, 800]
    raw = rootward.override(scenario, scheduler="root-only")
    rows = rootward.sweep(raw, {"t_n": [1, 2]}, tmp_path / "swept.csv", jobs=1)
    assert [row["latency_steps"] for row in rows] == [800, 1600]
    with pytest.raises(rootward.BadInput, match="has no effect"):
        rootward.sweep(raw, {"patience": [1, 2]}, tmp_path / "flat.csv", jobs=1)


def test_check_reducer_names_the_job_that_fails(load):
    jobs = [COLUMNS[1], {"name": "fussy", "value": "load", "reducer": "own.py:Fussy"}]
    found = rootward.check_reducer(load(jobs, readings=OF_TABLE)).counterexample
    assert found.problem == "in job 'fussy', it raises an error" and 0.25 in found.readings


def test_capacity_scales_all_jobs_alike(load):
    jobs = [measured("a", units=100), measured("b", units=300, reading_s=2e-3)]
    found = rootward.capacity(on_hardware(load, jobs, nodes=2, scheduler="hold-all"), "1s")
    assert found.units == 400
    in_a_second = 1 / (0.25 * 1e-3 + 0.75 * 2e-3)
    assert found.planned.extrapolated == pytest.approx((1 - CLEAN_ERROR) * in_a_second, rel=0.06)
    assert 0.7 < found.raw.readings * 8 * 8 / 100e3 < 1


def test_a_plan_needs_the_period_that_capacity_gives_for_all_jobs(load):
    jobs = [measured("a", units=1), measured("b", units=3000)]
    scenario = on_hardware(load, jobs, nodes=3, scheduler="root-only")
    period = rootward.capacity(scenario, "10s").planned.period_s
    made = rootward.plan(scenario)
    assert list(overruns(made, period - 0.002)) and not list(overruns(made, period + 0.002))


def test_calibrated_jobs_send_at_the_links_rate(load):
    jobs = [{"name": "a", "units": 300}, {"name": "b", "group": "g", "units": 50}]
    scenario = load(jobs, {"scheduler": "root-only", "nodes": 2, "jitter": 0})
    done = rootward.calibrate(scenario, link_rate="1kbit/s")
    size = {name: each["reading_bytes"] for name, each in done.measured.items()}
    seconds = (300 * size["a"] + 50 * size["b"]) * 8 / 1000
    paced = rootward.override(done.scenario, timing="paced")
    assert rootward.plan(paced).forecast.p50_s == pytest.approx(seconds, rel=0.05)
    with_headers = rootward.plan(done.scenario).forecast.p50_s
    assert seconds < with_headers < 2 * seconds
    quicker = rootward.plan(rootward.override(done.scenario, link_rate="2kbit/s"))
    assert quicker.forecast.p50_s == pytest.approx(with_headers / 2, rel=0.1)
    other = (done.scenario.jobs[0].changed(reducer="top-k"), done.scenario.jobs[1])
    with pytest.raises(rootward.BadInput, match=r"job 'a'.* calibrate` again"):
        rootward.plan(replace(done.scenario, jobs=other))


def measured(name, **keys):
    costs = {"reading_s": 1e-3, "merge_s": [0], "reading_bytes": 8, "partial_readings": [1]}
    return {"name": name, "partial_bytes": [50], "units": 1000} | costs | keys


def on_hardware(load, jobs, **flags):
    flags = {"link_rate": "100kbit/s", "jitter": 0, "root_slowdown": 0.001} | flags
    return load(jobs, flags, job={"message_s": 1e-5})


def test_measured_jobs_share_the_processor_and_the_link_but_use_both_at_once(load):
    jobs = [measured("a", t_d=50), measured("b", reading_s=2e-3, partial_bytes=[25_000])]
    model = prepare(on_hardware(load, jobs, nodes=2)).model

    def seconds(a, b):
        return predict(model, Plan.of((ROOT, a), (ROOT, b)))[0].latency_s

    raw, large = 8000 * 8 / 100e3, 25_000 * 8 / 100e3
    assert 2 * raw < seconds(RELAY, RELAY) < 1.25 * 2 * raw
    assert seconds(HOLD, RELAY) == pytest.approx(1, rel=0.05)
    assert seconds(HOLD, HOLD) == pytest.approx(1 + 2 + large, rel=0.07)


def test_one_named_job_is_predicted_as_a_lone_one_on_wifi(load):
    run = prepare(on_hardware(load, [measured("a")], nodes=9, medium="wifi", link_rate="1Mbit/s"))
    lone = rootward.override(alone(run.scenario, run.scenario.jobs[0]), units=1000)
    assert predict(*run.schedule) == predict(*prepare(lone).schedule)


def test_measured_jobs_are_planned_together_with_their_energy(load, tmp_path):
    """Alone, each job is quicker sent than reduced. Together, one is reduced meanwhile."""
    watts = {"idle_watts": 1, "compute_watts": 2, "send_watts": 2, "receive_watts": 1}
    jobs = [measured("a"), measured("b")]
    scenario = on_hardware(load, jobs, nodes=2, scheduler="optimized", rounds=1, **watts)
    made = rootward.plan(scenario, deadline="1.3s")
    assert sorted(roles["1"] == "relay" for roles in made.by_job.values()) == [False, True]
    assert made.meets_deadline and made.raw.on_time == 0
    (record,) = rootward.simulate(scenario, tmp_path / "run").records
    assert record["predicted_s"] == pytest.approx(made.forecast.p50_s)
    assert record["energy_j"] == pytest.approx(10 + 1 + 0.75, abs=0.1)
    assert [each["count"] for each in record["result"].values()] == [2000, 2000]
    told = rootward.explain(tmp_path / "run")
    assert told.times["computing"] == pytest.approx(1, rel=0.02)
    assert "relay for " in told.bottleneck.role
    run = prepare(scenario)
    assert run.model.scorer().predict(run.plan, [1])[1] == predict(*run.schedule)
    assert Predictor(run).predict(1, []) / 1000 == pytest.approx(record["predicted_s"])
    assert Predictor(run).predict(1, ["1"]) < 10


def test_a_lone_jobs_packet_has_no_byte_for_jobs():
    assert wire.encode_packet(Packet(5, [], None), ReadingsCodec()) == b"\x92\x05\x90"


def test_an_orphan_sends_every_job_at_the_speed_of_its_new_link(load, tmp_path):
    (tmp_path / "links.csv").write_text("src,dst,cost\na,r,1\nb,a,1\nb,r,5\n")
    network = {"file": "links.csv", "root": "r", "jitter": 0, "c_r": 0}
    jobs = [{"name": "a"}, {"name": "b", "t_d": 2}]
    run = prepare(load(jobs, {"scheduler": "root-only"}, network=network))
    assert run.schedule.without({"a"}).trace().steps == 5 * (100 + 2 * 100)
