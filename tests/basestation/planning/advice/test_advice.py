import json
import random

import pytest

import rootward as api
from basestation.cli.advice_text import advice_lines
from basestation.planning.advice import weak_points, whatif
from basestation.planning.advice.weak_points import try_deaths
from basestation.planning.baselines import everywhere
from basestation.planning.model import Schedule
from basestation.planning.physical.scorer import PhysicalScorer
from basestation.planning.schedulers import exact
from node_agent.model.rule import HOLD, SEND
from tests.models import model_of
from tests.support import rootward

COSTS = {"reading_s": 1e-6, "merge_s": 1e-5, "message_s": 1e-5, "reading_bytes": 8}
COSTS |= {"partial_readings": [1, 10**6], "partial_bytes": [50, 50], "link_rate": "250kbit/s"}
LARGE = {"partial_bytes": [4000, 4000], "units": 1000}
WATTS = {"idle_watts": 0.01, "compute_watts": 1, "send_watts": 1, "receive_watts": 1}
# `y` needs `x`, and `z` needs `a`. Without `a`, `x` has the long way round by `b`, `c` and `d`.
MESH = "src,dst,cost\na,r,1\nx,a,1\ny,x,1\nb,r,1\nc,b,1\nd,c,1\nx,d,1.5\nz,a,1\n"


@pytest.fixture(autouse=True)
def _short_trials(monkeypatch):
    brief = PhysicalScorer.effort._replace(estimate=50_000, random_plans=1, ranking_draws=8)
    monkeypatch.setattr(PhysicalScorer, "effort", brief)
    monkeypatch.setattr(exact, "_HEATS", [(8, 4)])
    monkeypatch.setattr(whatif, "_EFFORT", 1_000_000)
    monkeypatch.setattr(weak_points, "_EFFORT", 1_000_000)


def physical(**keys):
    return api.load_scenario(**COSTS | {"scheduler": "hold-all"} | keys)


def table(tmp_path, text):
    (tmp_path / "network.csv").write_text(text)
    return {"network": tmp_path / "network.csv"}


def mesh(tmp_path):
    return table(tmp_path, MESH) | {"root": "r", "both_ways": True}


@pytest.mark.parametrize("seed", range(4))
def test_a_death_cuts_off_those_that_adoption_leaves_out(seed, tmp_path):
    rng = random.Random(seed)
    links = {(a, rng.randrange(a)) for a in range(1, 30)}
    links |= {tuple(rng.sample(range(30), 2)) for _ in range(15)}
    rows = "".join(f"{a},{b},{rng.uniform(1, 3)}\n" for a, b in sorted(links))
    model = model_of(**table(tmp_path, "src,dst,cost\n" + rows), root="0")
    network = model.network
    lost = {node: len(network) - 1 - len(network.without([node])) for node in network.ids[1:]}
    points = try_deaths(Schedule(model, everywhere(model, HOLD)), None).weak_points
    assert {each.node: each.cut_off for each in points} == {n: c for n, c in lost.items() if c}
    assert points[0].cut_off == max(lost.values()) > 0


@pytest.mark.parametrize("node", ["a", *(pytest.param(n, marks=pytest.mark.soak) for n in "xcy")])
def test_weak_points_are_those_of_emulated_failures(node, tmp_path):
    keys = {"scheduler": "root-only", "c_r": 0, "step_ms": 0.2, "deadline": "0.11s"}
    scenario = api.load_scenario(**mesh(tmp_path), **keys)
    said = {each.node: each for each in api.plan(scenario).advice.weak_points}
    assert said["a"].cut_off and said["a"].late_p99_s
    failing = api.override(scenario, faults=[f"power-off node={node}"], rounds=2, patience=0.3)
    record = api.emulate(failing, tmp_path / "run").records[-1]
    # Paced agents give the model's time, whatever the host's load.
    seconds = record["latency_steps"] * keys["step_ms"] / 1000
    _, cut_off, late_s = said.get(node, (node, 0, None))
    assert (len(record["missing"]) - 1, seconds > 0.11) == (cut_off, late_s is not None)
    assert late_s is None or late_s == pytest.approx(seconds, rel=0.1)


@pytest.mark.soak
@pytest.mark.parametrize("shape", ["mesh", "tree"])
def test_weak_points_are_those_of_hosts_without_power(shape, tmp_path, namespaces):
    keys = mesh(tmp_path) if shape == "mesh" else {"nodes": 6, "shape": "balanced"}
    keys |= {"links": "shaped", "link_delay": "100ms", "deadline": "0.9s", "scheduler": "hold-all"}
    scenario = api.calibrate(api.load_scenario(**keys, link_rate="1Mbit/s")).scenario
    made = api.plan(scenario)
    said = {each.node: each for each in made.advice.weak_points}
    assert made.meets_deadline and len(said) >= 2
    for node in [*said, made.model.network.ids[-1]]:
        faults = [f"power-off node={node} round=2"]
        failing = api.override(scenario, faults=faults, rounds=6, patience=2, reroute_after=0)
        record = api.emulate(failing, tmp_path / f"run-{node}").records[-1]
        _, cut_off, late_s = said.get(node, (node, 0, None))
        assert len(record["missing"]) - 1 == cut_off
        assert (record["latency_s"] > 0.9) == (late_s is not None)


def test_the_slow_link_of_a_leaf_is_found_among_many(tmp_path):
    rates = {59: "20kbit/s"}
    rows = "".join(f"{n},{(n - 1) // 2},{rates.get(n, '')}\n" for n in range(1, 60))
    made = api.plan(physical(**table(tmp_path, "node,parent,rate\n0,,\n" + rows), **LARGE))
    (best,) = made.advice.gains
    assert (best.kind, best.node) == ("link", "59") and made.advice.nodes_tried < 30
    faster = made.model.slowed({(59, SEND): 0.5})
    assert api.latencies(faster, made.roles)[0] == pytest.approx(best.after, rel=0.01)


def test_a_lossy_link_is_mended(tmp_path):
    links = table(tmp_path, "src,dst,pdr\na,r,1\nb,a,0.4\na,b,0.4\n")
    best = api.plan(physical(**links, root="r", **LARGE)).advice.gains[0]
    assert (best.kind, best.node) == ("loss", "b")


def test_no_upgrade_is_advised_where_none_gains():
    made = api.plan(physical(nodes=5, shape="star", root_slowdown=0.01))
    assert made.advice.gains == []
    assert "No single faster node or better link clearly gains 1%." in advice_lines(made)


def test_direct_carries_each_summary_over_each_link_on_its_way():
    made = api.plan(physical(nodes=5, shape="chain", **LARGE))
    # Four summaries cross the last link, and ten cross some link. Headers add a twentieth or more.
    assert 1.05 < made.direct.p50_s / (4 * 4000 * 8 / 250e3) < 1.15
    assert 1.05 < made.direct.usage.link_bytes / (10 * 4000) < 1.15
    assert api.plan(api.load_scenario(nodes=5)).direct is None


@pytest.mark.parametrize(
    ("keys", "as_good"),
    [
        ({}, True),
        ({"objective": "traffic", **LARGE}, False),
        ({"nodes": 31, **LARGE}, False),
        ({"scheduler": "threshold", "budget": 1}, False),
    ],
)
def test_it_says_when_direct_is_as_good(keys, as_good):
    made = api.plan(physical(**{"nodes": 7, "shape": "balanced"} | keys))
    assert made.advice.direct_is_as_good is as_good
    assert any("`direct` is as good" in line for line in advice_lines(made)) is as_good


def test_direct_sends_a_message_for_each_job_that_a_node_has_readings_for(tmp_path):
    def link_bytes(*units):
        jobs = "".join(f"[[jobs]]\nname = 'j{n}'\nunits = {own}\n" for n, own in enumerate(units))
        (tmp_path / "jobs.toml").write_text(jobs)
        scenario = api.load_scenario(
            tmp_path / "jobs.toml", **COSTS | {"nodes": 2, "partial_bytes": [4000, 4000]}
        )
        return api.plan(scenario).direct.usage.link_bytes

    assert link_bytes(5, 0) == link_bytes(5) == pytest.approx(link_bytes(5, 5) / 2, rel=0.02)


@pytest.mark.parametrize("scheduler", ["optimized", "exact"])
def test_lifetime_spares_the_smallest_battery(scheduler, tmp_path):
    """Reducing costs `leaf` twice as much as sending, and saves more than that on the way."""
    rows = "node,parent,battery_wh\nr,,\na,r,mains\nb,a,None\nleaf,b,\n"
    keys = table(tmp_path, rows) | WATTS | {"battery_wh": 2, "units": 1000, "slowdown": 550}
    scenario = physical(**keys, scheduler=scheduler)
    frugal = api.plan(scenario, objective="energy")
    lasting = api.plan(scenario, tmp_path / "plan.csv", objective="lifetime")
    assert (frugal.by_node["leaf"] != "relay", lasting.by_node["leaf"]) == (True, "relay")
    assert lasting.forecast.usage.worst_node == "leaf"
    assert lasting.forecast.usage.battery_days > 1.3 * frugal.forecast.usage.battery_days
    assert api.plan(api.load_scenario(network=tmp_path / "plan.csv")).forecast == lasting.forecast


@pytest.mark.parametrize(
    ("cell", "words"), [("mains", "needs a battery"), ("0", "line 3.*`mains`"), ("AA", "`mains`")]
)
def test_lifetime_needs_a_battery_in_watt_hours(cell, words, tmp_path):
    keys = table(tmp_path, f"node,parent,battery_wh\nr,,5\na,r,{cell}\n") | WATTS
    with pytest.raises(api.BadInput, match=words):
        api.plan(physical(**keys, scheduler="optimized"), objective="lifetime")


def test_an_objective_that_is_passed_over_needs_no_watts():
    assert api.plan(physical(nodes=2), objective="lifetime").advice.objective == "latency"


def test_idling_limits_what_any_plan_can_gain():
    keys = WATTS | {"nodes": 4, "battery_wh": 2.4, "units": 1000, "scheduler": "root-only"}
    often, rarely = (api.plan(physical(**keys, period=period)) for period in (10, 3600))
    assert rarely.advice.idling.battery_days == pytest.approx(10)
    assert often.advice.idling.share < 0.5 < 0.95 < rarely.advice.idling.share
    assert ["Idling" in " ".join(advice_lines(made)) for made in (often, rarely)] == [False, True]


def test_the_command_gives_it_as_json_and_as_a_picture(tmp_path):
    mesh(tmp_path)
    flags = ["--network=network.csv", "--root=r", "--both-ways", "--scheduler=hold-all"]
    done = rootward("plan", *flags, "--json", "--picture=plan.svg", cwd=tmp_path)
    made = json.loads(done.stdout)
    advice = made["advice"]
    assert advice["weak_points"] == [{"node": n, "cut_off": 1, "late_p99_s": None} for n in "ax"]
    assert 0 < advice["lower_bound"]["any_plan"] < advice["lower_bound"]["with_min_input"]
    assert advice["gains"][0]["after"] < made["mean"] and made["direct"] is None
    assert "its death cuts off others: 'a' (1), 'x' (1)" in (tmp_path / "plan.svg").read_text()
