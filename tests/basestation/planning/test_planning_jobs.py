"""What the planner does for one job, it does for several."""

import itertools
import json

import pytest
import tomli_w

import rootward
from basestation.cli.answers import print_capacity, print_outlook
from basestation.network.plan import Plan
from basestation.planning.draws import Stream
from basestation.planning.prepared import prepare
from basestation.planning.schedulers.restructuring import annealing
from basestation.reports.explain.explanation_text import explanation_lines
from basestation.scenario.loading import override
from node_agent.errors import BadInput
from node_agent.model.rule import RELAY, ROOT
from tests.basestation.planning.test_several_jobs import measured
from tests.models import mean_latency
from tests.support import soak

JOBS = [{"name": "a"}, {"name": "b", "units": 250, "c_d": 2, "t_d": 3}]
MEASURED = [measured("a", units=200), measured("b", units=50, reading_s=4e-3)]
LARGE = [measured(name, units=100, reading_s=1e-6, partial_bytes=[4000]) for name in "ab"]
ON_HARDWARE = {"jobs": MEASURED, "link_rate": "100kbit/s", "message_s": 1e-4}
BOTH_MODELS = pytest.mark.parametrize("model", [{}, ON_HARDWARE], ids=["paper", "physical"])


@pytest.fixture
def load(tmp_path):
    def load(jobs=JOBS, **keys):
        (tmp_path / "jobs.toml").write_text(tomli_w.dumps({"jobs": jobs}))
        return rootward.load_scenario(tmp_path / "jobs.toml", **keys)

    return load


def test_no_two_streams_share_a_draw_and_no_run_meets_one():
    spans = sorted((min(s.value[0], s.value[-1]), max(s.value[0], s.value[-1])) for s in Stream)
    assert len(spans) == len(Stream.__members__) and spans[-1][1] < 0
    assert all(below[1] < above[0] for below, above in itertools.pairwise(spans))


@BOTH_MODELS
def test_a_budget_counts_nodes_and_the_plan_beats_every_baseline_within_it(load, model):
    made = rootward.plan(load(nodes=12, budget=2, **model))
    assert made.expected.reducers == sum(role != "relay" for role in made.by_node.values()) - 1 == 2
    assert made.expected.mean < 0.9 * made.baselines[0].mean
    names = [each.scheduler.partition(":")[0] for each in made.baselines]
    assert names == ["root-only", "all", "hold-all", "random", "threshold"]
    cut = rootward.plan(load(nodes=12, budget=2, scheduler="threshold", **model)).expected
    assert cut.reducers <= 2 and made.expected.mean <= 1.02 * cut.mean


@pytest.mark.parametrize("budget", [None, 1])
def test_exact_tries_the_roles_of_all_jobs_together(load, budget):
    model, plan = prepare(load(nodes=4, units=220, scheduler="exact", budget=budget)).schedule
    choices = list(itertools.product([ROOT], *[range(ROOT)] * 3))
    plans = itertools.starmap(Plan.of, itertools.product(choices, choices))
    means = model.scorer().latencies([p for p in plans if p.within(budget)], range(1, 61)).mean(1)
    assert plan.within(budget) and mean_latency(model, plan) <= 1.01 * means.min()


@pytest.mark.parametrize(
    "model", [{}, soak(ON_HARDWARE | {"jobs": LARGE})], ids=["paper", "physical"]
)
def test_restructuring_gains_and_its_table_runs_as_planned(load, model, tmp_path, monkeypatch):
    monkeypatch.setattr(annealing, "_NODE_EFFORT", 100_000)
    mesh = {"shape": "mesh", "nodes": 12, "degree": 6, "c_n": 1 / 3} | model
    made = rootward.plan(load(**mesh, restructure=True, max_children=11), tmp_path / "plan.csv")
    assert made.moved and made.expected.mean < 0.95 * rootward.plan(load(**mesh)).expected.mean
    again = load(network=tmp_path / "plan.csv", **model)
    assert again.schedule.max_children == 11
    assert rootward.plan(again).expected.mean == pytest.approx(made.expected.mean)


def test_the_best_root_of_a_line_is_its_middle(load, tmp_path):
    (tmp_path / "line.csv").write_text("node,x,y\n" + "".join(f"n{i},{i},0\n" for i in range(5)))
    line = {"network": tmp_path / "line.csv", "range": 1, "scheduler": "root-only", "c_n": 0}
    assert rootward.plan(load(**line, root="best")).roots[0].root == "n2"


def test_an_objective_is_followed_as_far_as_the_deadline_allows(load):
    def forecast(**keys):
        return rootward.plan(
            load(nodes=5, slowdown=10, root_slowdown=0.01, **ON_HARDWARE, **keys)
        ).forecast

    quickest, lightest = forecast(), forecast(objective="traffic")
    assert lightest.usage.link_bytes < quickest.usage.link_bytes / 2
    assert lightest.p50_s > 3 > quickest.p99_s
    between = forecast(objective="traffic", deadline="3s")
    assert between.on_time == 1 and between.usage.link_bytes < quickest.usage.link_bytes


def test_a_users_scheduler_plans_each_job_and_one_of_them_may_move_nodes(load):
    def mine(model):
        if model.name == "a":
            return {"1": {"role": "hold", "trigger": 150}, "2": {"parent": "1"}}
        assert (model.network.units[1], model.network.t_n[1], model.c_d) == (250, 3, 2)
        return {"2": {"role": "reduce", "flush": 40}}

    def quarrel(model):
        return {"2": {"parent": "1"}} if model.name == "a" else {"1": {"parent": "2"}}

    made = rootward.plan(load(nodes=3, shape="star", scheduler=mine))
    assert made.parents == {"1": "0", "2": "1"}
    assert (made.triggers, made.flush_times) == ({"a": {"1": 150}}, {"b": {"2": 40}})
    assert made.by_node == {"0": "reduce", "1": "hold", "2": "reduce"}
    with pytest.raises(rootward.BadInput, match="share one tree"):
        rootward.plan(load(nodes=3, shape="star", scheduler=quarrel))


TUNED = (
    "node,parent,role:a,trigger:a,role:b,flush:b\n0,,,,,\n1,0,hold,300,hold,900\n2,1,,,,\n3,1,,,,\n"
)


@pytest.mark.parametrize("scheduler", ["given", "local"])
def test_paced_agents_follow_each_jobs_tuning_to_the_tick(load, tmp_path, scheduler):
    (tmp_path / "tuned.csv").write_text(TUNED)
    scenario = load(network=tmp_path / "tuned.csv", scheduler=scheduler, rounds=1, step_ms=0.05)
    made = rootward.plan(scenario, tmp_path / "plan.csv")
    assert prepare(load(network=tmp_path / "plan.csv")).plan == made.roles
    run = rootward.emulate(scenario, tmp_path / "run")
    assert [run.records[0]["latency_steps"]] == rootward.latencies(made.model, made.roles, [1])
    if scheduler == "given":
        assert rootward.latencies(made.model, made.roles.untuned()) != [
            run.records[0]["latency_steps"]
        ]
        jobs = json.loads((run.folder / "traces.jsonl").read_text())["nodes"]["1"]["jobs"]
        assert jobs == {"a": [100, 300, None], "b": [250, None, 900]}


def test_a_jobs_trigger_needs_its_roles(load, tmp_path):
    (tmp_path / "tuned.csv").write_text(TUNED.replace("trigger:a", "trigger:c"))
    with pytest.raises(rootward.BadInput, match="'trigger:c' needs that job's roles"):
        prepare(load(network=tmp_path / "tuned.csv"))


@BOTH_MODELS
@pytest.mark.parametrize("keys", [{}, soak({"replan": False}), {"scheduler": "hold-all"}], ids=str)
def test_the_prediction_follows_a_slow_node_and_only_replanning_spares_it(
    load, tmp_path, model, keys
):
    scenario = load(nodes=7, shape="balanced", rounds=5, **model, **keys)
    assert prepare(scenario).plan.roles[1] != RELAY
    slowed = rootward.override(scenario, faults=["slow node=1 round=2 factor=20 only=compute"])
    _, surprised, _, adapted, last = rootward.simulate(slowed, tmp_path / "run").records
    assert surprised["latency_steps"] > 2 * surprised["predicted_steps"]
    assert "follows measured speeds: node '1' computes" in adapted["hints"][0]
    assert last["predicted_steps"] == pytest.approx(last["latency_steps"], rel=0.1)
    assert ("replanned" in adapted) == (not keys)
    assert (last["latency_steps"] < 0.6 * surprised["latency_steps"]) == (not keys)


def test_a_new_role_is_for_one_job_and_gains_what_it_says(load, tmp_path):
    scenario = load(nodes=7, scheduler="root-only", rounds=1)
    told = rootward.explain(rootward.simulate(scenario, tmp_path / "run"))
    (gain,) = (each for each in told.gains if each.kind == "role")
    assert gain.job == "b" and f"the role {gain.role} for b" in "".join(explanation_lines(told))

    def changed(model):
        return {gain.node: gain.role} if model.name == gain.job else {}

    after = rootward.plan(rootward.override(scenario, scheduler=changed)).expected.mean
    assert gain.after == pytest.approx(after, rel=0.02) and after < 0.9 * gain.before


def test_changes_are_ranked_by_the_objective(load, tmp_path):
    def gains(objective):
        keys = {
            "nodes": 4,
            "slowdown": 10,
            "root_slowdown": 0.01,
            "scheduler": "root-only",
            "rounds": 1,
        }
        scenario = load(**ON_HARDWARE, **keys)
        run = rootward.simulate(scenario, tmp_path / objective)
        path = run.folder / "scenario.toml"
        path.write_text(
            path.read_text().replace('objective = "latency"', f'objective = "{objective}"')
        )
        return rootward.explain(run).gains

    assert gains("latency")[0].kind == "link"
    best = gains("traffic")[0]
    assert (best.kind, best.job, best.objective) == ("role", "a", "traffic")
    assert best.share > 0.2 and best.after > best.before


def test_an_older_trace_of_several_jobs_is_explained_without_changes(load, tmp_path):
    run = rootward.simulate(load(nodes=3, scheduler="all", rounds=1), tmp_path / "run")
    trace = json.loads((run.folder / "traces.jsonl").read_text())
    for node in trace["nodes"].values():
        del node["jobs"]
    (run.folder / "traces.jsonl").write_text(json.dumps(trace) + "\n")
    told = rootward.explain(run)
    assert told.gains is None and "does not tell the jobs apart" in told.notes[0]


def test_a_written_plan_keeps_the_units_that_the_sensor_gave_each_job(load, tmp_path, caplog):
    (tmp_path / "s.py").write_text("def read(node): return {'a': [1] * 14, 'b': [1] * 10}")
    jobs, keys = [{"name": "a"}, {"name": "b"}], {"sensor": f"{tmp_path}/s.py:read"}
    rootward.plan(load(jobs, nodes=3, scheduler="all", bins=4, **keys), tmp_path / "plan.csv")
    assert caplog.text.count("not using bins") == 2 and "job 'b': not using bins" in caplog.text

    def units(scenario):
        return [set(job.units) for job in prepare(scenario).model.jobs]

    planned = load(jobs, network=tmp_path / "plan.csv", **keys)
    assert units(planned) == [{14}, {10}]
    assert units(override(planned, units=5)) == [{5}, {5}]
    prepare(planned).write_plan(tmp_path / "again.csv")
    assert units(load(jobs, network=tmp_path / "again.csv", **keys)) == [{14}, {10}]


def test_keys_without_effect_are_refused_for_their_real_cause(load, tmp_path):
    (tmp_path / "tree.csv").write_text("node,parent\na,\nb,a\n")
    scenario = load(**ON_HARDWARE, network=tmp_path / "tree.csv")
    with pytest.raises(BadInput, match="has its own; change it there"):
        override(scenario, units=30)
    for key, cause in ("units", "has its own; change it there"), ("c_n", "model in timesteps"):
        with pytest.raises(BadInput, match=cause):
            rootward.sweep(scenario, {key: [5, 20]}, out=tmp_path / "sweep.csv", jobs=1)
    with pytest.raises(BadInput, match="step_ms"):
        rootward.plan(load(nodes=2), deadline="1s")


def test_capacity_gives_each_jobs_readings(load, capsys):
    found = rootward.capacity(load(**ON_HARDWARE, nodes=2, scheduler="all"), deadline="1s")
    most = found.planned.by_job
    assert most["a"] == pytest.approx(0.8 * found.planned.readings, abs=1)
    print_capacity(found)
    printed = capsys.readouterr().out
    assert (
        "with 200 a + 50 b readings" in printed and f"{most['a']:,} a + {most['b']:,} b" in printed
    )


def test_roots_show_the_figure_that_ranks_them(load, capsys):
    keys = {"shape": "mesh", "nodes": 6, "degree": 5, "scheduler": "all", "timing": "real"}
    scenario = load(root="best", **keys)
    made = rootward.plan(scenario)
    print_outlook(made, scenario)
    assert "ranked by: timesteps with messages" in capsys.readouterr().out
    costs = [place.cost for place in made.roots]
    assert costs == sorted(costs) and costs[0] > made.roots[0].mean
