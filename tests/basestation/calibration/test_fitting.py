"""These fit runs of the model itself, so they test the search. The benchmark has real ones."""

import json
import math
import random
import statistics
import sys

import pytest
import tomli_w

import rootward as api
from basestation.calibration.fitting.changes import link_changes, ranked
from basestation.calibration.fitting.draft import Draft
from basestation.network.loader import load_network
from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario, override, to_tables
from node_agent.errors import BadInput
from tests.support import rootward, soak

COSTS = {"reading_s": 1e-6, "merge_s": 2e-5, "message_s": 1e-5, "reading_bytes": 8}
COSTS |= {"partial_readings": [1, 1000], "partial_bytes": [1500, 1500]}
TOLD = {"link_rate": "2Mbit/s", "slowdown": 20, "units": 300, "scheduler": "hold-all"}
PARENTS = {"r": "", "a": "r", "b": "r", "a1": "a", "a2": "a", "b1": "b", "b2": "b1"}


def site(folder, name, rates=(), c_n=(), **keys):
    rates, c_n = dict(rates), dict(c_n)
    rows = [f"{n},{up},{rates.get(n, '')},{c_n.get(n, '')}" for n, up in PARENTS.items()]
    (folder / f"{name}.csv").write_text("\n".join(["node,parent,rate,c_n", *rows]))
    return load_scenario(network=folder / f"{name}.csv", **COSTS | TOLD | keys)


def run_of(true, told, folder, rounds=8, record=None, node=None):
    """Simulates `true`, and leaves the folder of a measured run of `told`."""
    api.simulate(override(true, rounds=rounds), folder)
    prepared = prepare(told)
    (folder / "scenario.toml").write_text(tomli_w.dumps(to_tables(prepared.scenario)))
    prepared.write_plan(folder / "plan.csv")
    records, traces = (
        list(map(json.loads, (folder / name).read_text().splitlines()))
        for name in ("latency.jsonl", "traces.jsonl")
    )
    for line in records:
        line["latency_s"] = line["predicted_s"]
        line |= record(line) if record else {}
    for trace in traces:
        for name, entry in trace["nodes"].items():
            entry |= {"c_n": 4, "t_n": 1} | (node(name, entry) if node else {})
    for name, lines in ("latency.jsonl", records), ("traces.jsonl", traces):
        (folder / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return folder


def fitted(*runs):
    """With the scheduler that most runs here have."""
    fit = api.calibrate(from_runs=runs, out=runs[0].parent / "fitted.toml")
    return fit._replace(scenario=override(fit.scenario, scheduler=TOLD["scheduler"]))


def predicted(scenario, **keys):
    prepared = prepare(override(scenario, **keys))
    return prepared.model.predict(prepared.plan, 1) * prepared.model.scale


def named(fit):
    return {(change.part, change.node) for change in fit.changes if change.stands_out}


@pytest.mark.parametrize("hop_brokers", [True, soak(False)])
def test_a_fit_names_what_is_slow_and_predicts_other_runs(tmp_path, hop_brokers):
    keys = {"link_rate": "500kbit/s", "slowdown": 60, "hop_brokers": hop_brokers}
    true = site(tmp_path, "true", {"a1": "120kbit/s"}, {"b1": 16}, **keys)
    fit = fitted(run_of(true, site(tmp_path, "told", hop_brokers=hop_brokers), tmp_path / "run"))
    assert named(fit) == {("link", "a1"), ("node", "b1")}
    assert fit.error < 0.03 < 0.5 < fit.error_before
    for other in {"scheduler": "root-only"}, {"units": 600}:
        assert predicted(fit.scenario, **other) == pytest.approx(predicted(true, **other), rel=0.06)


def test_a_fit_keeps_the_users_schedule_and_not_the_runs(tmp_path):
    tried = site(tmp_path, "tried", scheduler="root-only", deadline="9s", units=30)
    run, out = run_of(tried, tried, tmp_path / "run"), tmp_path / "fitted.toml"
    alone = api.calibrate(from_runs=run, out=out).scenario.schedule
    assert (alone.scheduler, alone.deadline) == (None, "9s")
    own = site(tmp_path, "own", scheduler=None, budget=2)
    assert api.calibrate(own, from_runs=run, out=out).scenario.schedule == own.schedule
    roles = api.plan(override(own, scheduler="random"), tmp_path / "roles.csv").by_node
    planned = override(own, network=tmp_path / "roles.csv")
    assert api.plan(api.calibrate(planned, from_runs=run, out=out).scenario).by_node == roles


def test_a_lossy_links_rate_is_told_as_the_files_give_it(tmp_path):
    (tmp_path / "links.csv").write_text("src,dst,pdr\na,r,0.8\nb,r,0.8\nc,r,0.8\n")
    told = load_scenario(network=tmp_path / "links.csv", root="r", **COSTS | TOLD)
    start = Draft(told, load_network(told))
    slower = start.slower_links(1, {1: 4})
    change = ranked(list(link_changes(start, slower, [1], {})))[0]
    assert change.text == "the link from 'a' carries 500 kbit/s, not 2 Mbit/s"
    assert change.after == slower.network.rate[1] and change.stands_out


def test_a_lost_trace_hides_only_its_own_way_to_the_root(tmp_path):
    true = site(tmp_path, "true", {"b2": "100kbit/s"}, link_rate="500kbit/s")

    def lost(name, entry):
        return {"actions": None, "arrivals": []} if name == "a1" else {}

    fit = fitted(run_of(true, site(tmp_path, "told"), tmp_path / "run", node=lost))
    assert named(fit) == {("link", "b2")} and fit.error < 0.03
    assert "'a', 'a1'" in fit.not_shown[0] and "'a1'" in fit.not_shown[1]


def test_radios_get_one_of_their_rates(tmp_path):
    true = site(tmp_path, "true", medium="wifi")
    told = site(tmp_path, "told", medium="wifi", link_rate="11Mbit/s")
    fit = fitted(run_of(true, told, tmp_path / "run"))
    assert fit.scenario.network.link_bits_s == 2e6 and not named(fit)


def test_a_relays_speed_is_not_shown_and_stays(tmp_path):
    true = site(tmp_path, "true", slowdown=80, scheduler="root-only", message_s=0)
    fit = fitted(
        run_of(true, site(tmp_path, "told", scheduler="root-only", message_s=0), tmp_path / "run")
    )
    assert fit.scenario.network.slowdown == 20 and not fit.changes
    assert fit.not_shown[0].startswith("the speed of any node below the root")


def test_counts_sizes_delays_and_losses_come_from_the_traces(tmp_path):
    def observed(name, entry):
        tcp = [0.02056, 1000, 30 if name == "b2" else 1]
        return {"sizes": [[4, 3000]], "tcp": tcp}

    true = site(tmp_path, "true", units=700, partial_bytes=[3000, 3000], link_delay="10ms")
    fit = fitted(run_of(true, site(tmp_path, "told"), tmp_path / "run", node=observed))
    network, job = fit.scenario.network, fit.scenario.job
    assert (network.units, job.reading_bytes, job.partial_bytes) == (700, 4, (3000, 3000))
    assert network.link_delay_s == pytest.approx(0.01, rel=0.05)
    assert {frozenset(link[:2]) for link in fit.network.delivery} == {frozenset(("b1", "b2"))}


def test_a_token_bucket_is_told_from_a_quicker_link(tmp_path):
    keys = {"scheduler": "root-only", "units": 500}
    true = site(tmp_path, "true", link_rate="500kbit/s", link_burst=1514, **keys)
    told = site(tmp_path, "told", **keys)
    fit = fitted(run_of(true, told, tmp_path / "run", node=lambda *_: {"tcp": [2e-5, 100, 0]}))
    assert fit.scenario.network.link_bits_s == pytest.approx(5e5, rel=0.03)
    assert predicted(true) < predicted(true, link_burst=0) - 8 * 1514 / 5e5 * 0.9


def test_each_job_is_fitted_by_its_own_reduces(tmp_path):
    def with_jobs(name, units, reading_s):
        tables = to_tables(site(tmp_path, name))
        del tables["job"]["reading_s"], tables["network"]["units"]
        tables["jobs"] = [
            {"name": "t", "units": 100, "reading_s": 4e-6},
            {"name": "v", "units": units, "reading_s": reading_s},
        ]
        (tmp_path / "s.toml").write_text(tomli_w.dumps(tables))
        return load_scenario(tmp_path / "s.toml")

    true = with_jobs("true", 500, 3e-6)
    fit = fitted(run_of(true, with_jobs("told", 200, 1e-6), tmp_path / "run"))
    assert [job.get("units") for job in fit.scenario.jobs] == [100, 500]
    seconds = [job.get("reading_s") * fit.scenario.network.slowdown for job in fit.scenario.jobs]
    assert seconds == pytest.approx([8e-5, 6e-5], rel=0.2)


def test_faults_are_left_out_and_the_spread_reaches_the_forecast(tmp_path):
    rng = random.Random(1)

    def varied(line):
        if line["number"] % 5 == 0:
            return {"latency_s": 30, "attempts": 2}
        return {"latency_s": line["latency_s"] * math.exp(rng.gauss(0, 0.2))}

    true = site(tmp_path, "true")
    fit = fitted(*(run_of(true, true, tmp_path / name, 30, varied) for name in "ab"))
    assert fit.faulty_rounds == 12 and fit.fitted_rounds + fit.held_back_rounds == 44
    assert fit.scenario.network.round_spread == pytest.approx(0.2, abs=0.05)
    prepared = prepare(fit.scenario)
    steps, _ = prepared.model.scorer().predict(prepared.plan, range(1, 101))
    assert statistics.stdev(map(math.log, steps)) == pytest.approx(0.2, abs=0.05)


def test_rounds_that_the_host_held_up_are_left_out(tmp_path):
    def held_up(line):
        return {"latency_s": 30, "hints": ["the host was the limit: it held up a frame for 9 ms"]}

    true = site(tmp_path, "true")
    run = run_of(true, true, tmp_path / "some", 16, lambda x: held_up(x) if x["number"] % 2 else {})
    fit = fitted(run)
    assert fit.fitted_rounds + fit.held_back_rounds == 7
    assert fit.error < 0.02 and fit.scenario.network.round_spread < 0.02
    with pytest.raises(BadInput, match="host was the limit in 6 of 8"):
        fitted(run_of(true, true, tmp_path / "all", record=held_up))


def test_what_cannot_be_fitted_is_refused(tmp_path):
    true = site(tmp_path, "true")
    with pytest.raises(BadInput, match=r"too few rounds.* 5 rounds in all"):
        fitted(run_of(true, true, tmp_path / "short", 5))
    with pytest.raises(BadInput, match="was simulated"):
        fitted(api.simulate(true, tmp_path / "simulated").folder)
    paced = override(true, timing="paced")
    with pytest.raises(BadInput, match="paced timing"):
        fitted(run_of(paced, paced, tmp_path / "paced", record=lambda _: {"latency_s": 1}))
    other = load_scenario(nodes=3, **COSTS | TOLD)
    runs = run_of(true, true, tmp_path / "a"), run_of(other, other, tmp_path / "b")
    with pytest.raises(BadInput, match="another tree"):
        fitted(*runs)
    (runs[0] / "traces.jsonl").unlink()
    with pytest.raises(BadInput, match="has a trace"):
        fitted(runs[0])
    with pytest.raises(BadInput, match="is an input"):
        api.calibrate(from_runs=runs[1], out=runs[1] / "plan.toml")


def test_the_command_fits_what_real_agents_traced(tmp_path):
    told = site(tmp_path, "told", link_rate="100kbit/s", slowdown=1, timing="real", rounds=7)
    api.emulate(told, tmp_path / "run")
    said = rootward("calibrate", "--from=run", cwd=tmp_path).stdout
    assert "B, not 1.50 kB" in said and "1 round held back" in said
    assert sys.platform != "linux" or "no TCP counts" not in said
    scenario = load_scenario(tmp_path / "fitted.toml")
    assert scenario.job.reading_bytes == pytest.approx(8.05) and scenario.run.rounds is None
    assert max(scenario.job.partial_bytes) < 100
