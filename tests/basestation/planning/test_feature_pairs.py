"""Every pair of planning features, on both models and with one and two jobs.

A pair is planned and simulated. Every reading must be counted, and each feature must have its
effect, unless the pair is listed here with a reason.
"""

import itertools
import logging
import re

import pytest
import tomli_w

import rootward
from basestation.planning.paper.scorer import PaperScorer
from basestation.planning.physical.scorer import PhysicalScorer
from basestation.planning.schedulers import exact
from basestation.planning.schedulers.restructuring import annealing, restructure
from basestation.planning.sizing import roots
from tests.support import REPOSITORY, soak

EXAMPLES = REPOSITORY / "examples"
# `b` is routed through `a`, and could also reach the root itself.
LINKS = "src,dst,cost\na,r,1\nb,a,1\nc,a,1\nb,r,2.5\n"
NODES, UNITS = 4, 4
COSTS = {"reading_s": 1e-4, "merge_s": 1e-5, "message_s": 1e-4, "reading_bytes": 500}
MODELS = {
    "paper": {"input": 4, "min_input": 4, "step_ms": 1},
    "physical": COSTS | {"partial_readings": 1, "partial_bytes": 50, "link_rate": "1Mbit/s"},
}
WATTS = {"idle_watts": 0.1, "compute_watts": 2, "send_watts": 1, "receive_watts": 1}
FEATURES = {
    "budget": {"budget": 1},
    "restructure": {"restructure": True},
    "max_children": {"max_children": 2},
    "best root": {"root": "best"},
    "deadline": {"deadline": "10s"},
    "traffic": {"objective": "traffic"},
    "energy": {"objective": "energy", **WATTS},
    "lifetime": {"objective": "lifetime", "battery_wh": 1, **WATTS},
    "exact": {"scheduler": "exact"},
    "threshold": {"scheduler": "threshold"},
    "random": {"scheduler": "random"},
    "local": {"scheduler": "local"},
    "heuristic": {"scheduler": "heuristic"},
    "own, with triggers": {"scheduler": f"{EXAMPLES}/schedulers/tree.py:spread"},
    "own, distributed": {"scheduler": f"{EXAMPLES}/schedulers/distributed.py:ByShare"},
    "table": {"readings": "table.csv", "node": "node", "round": "round", "value": "x"},
    "sensor": {"sensor": "sensor.py:read"},
    "death": {"faults": ["kill node=c round=2"]},
    "slowdown": {"faults": ["slow node=c round=1 factor=4"]},
}
SCHEDULERS = {name for name, keys in FEATURES.items() if "scheduler" in keys}
OBJECTIVES = {"traffic", "energy", "lifetime"}
# Two values of one key, or two sources of readings, are no pair.
ALTERNATIVES = SCHEDULERS, OBJECTIVES, {"table", "sensor"}
PAIRS = [
    pair
    for pair in itertools.combinations(FEATURES, 2)
    if not any(set(pair) <= group for group in ALTERNATIVES)
]


@pytest.fixture(autouse=True)
def _short_searches(monkeypatch):
    """How good a plan is does not matter here."""
    for scorer in PaperScorer, PhysicalScorer:
        brief = {"estimate": 1, "random_plans": 1, "random_rounds": 2, "ranking_draws": 2}
        monkeypatch.setattr(scorer, "effort", scorer.effort._replace(climb_steps=1, **brief))
    monkeypatch.setattr(exact, "_HEATS", [(1, 2)])
    monkeypatch.setattr(annealing, "_NODE_EFFORT", 1000)
    monkeypatch.setattr(annealing, "_MOST_SPELLS", 1)
    monkeypatch.setattr(restructure, "_TRIALS_A_NODE", 1)
    monkeypatch.setattr(roots, "PLANNED", 2)
    monkeypatch.setattr(roots, "_EFFORT", 1)


def refusal(pair, model):
    """The words of the error that the pair gets. A plan may happen to be within its budget."""
    if model == "paper" and pair & OBJECTIVES and not notice(pair):
        # Timesteps know neither bytes nor joules.
        return "seconds and bytes|physical model"
    if "budget" in pair and pair & {"local", "heuristic", "own, with triggers", "own, distributed"}:
        # These choose node by node, and count nobody. A plan that is over budget is refused.
        return "over the budget"
    return None


def notice(pair):
    """The words that say that one of the two is passed over."""
    if "restructure" in pair and pair & SCHEDULERS:
        # Choosing the tree is a search of its own, which a named scheduler replaces.
        return "only `optimized` restructures"
    if pair & OBJECTIVES and pair & SCHEDULERS - {"exact"}:
        # Their rules, or their author's, do not ask what a plan costs.
        return "follow the objective"
    return None


def scenario_of(pair, model, jobs, folder):
    rows = itertools.product("rabc", (1, 2), range(UNITS))
    files = {
        "links.csv": LINKS,
        "table.csv": "node,round,x\n" + "".join(f"{node},{n},{x}\n" for node, n, x in rows),
        "sensor.py": f"def read(node): return [1] * {UNITS}",
        "jobs.toml": tomli_w.dumps({"jobs": [{"name": "x"}, {"name": "y"}]} if jobs == 2 else {}),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    if "sensor" in pair and jobs == 2:
        (folder / "sensor.py").write_text("def read(node): return {'x': [1] * 4, 'y': [1] * 4}")
    keys = {"network": "links.csv", "root": "r", "both_ways": True, "units": UNITS, "rounds": 2}
    scenario = rootward.load_scenario("jobs.toml", **keys, **MODELS[model])
    for name in sorted(pair):
        scenario = rootward.override(scenario, **FEATURES[name])
    return scenario


def check(pair, model, jobs, folder):
    scenario = scenario_of(pair, model, jobs, folder)
    if "best root" in pair:
        # Only `plan` looks for one, since a run needs its basestation at the root.
        scenario = rootward.override(scenario, root=rootward.plan(scenario).model.network.ids[0])
    run = rootward.simulate(scenario, folder / "run")
    for record in run.records:
        missing = ["c"] if "death" in pair and record["round"] == 2 else []
        results = record["result"].values() if jobs == 2 else [record["result"]]
        assert record["missing"] == missing
        assert [each["count"] for each in results] == [UNITS * (NODES - len(missing))] * jobs
        assert record.get("on_time") is (not missing if "deadline" in pair else None)
    header, *rows = (line.split(",") for line in (folder / "run/plan.csv").read_text().splitlines())
    roles = [at for at, name in enumerate(header) if name.startswith("role")]
    assert len(roles) == jobs
    if "budget" in pair:
        assert sum(any(row[at] != "relay" for at in roles) for row in rows[1:]) <= 1
    if "max_children" in pair:
        parents = [row[header.index("parent")] for row in rows]
        assert max(map(parents.count, parents)) <= 2
    # Around the best root, this network is a star, and that scheduler tunes only parents.
    if "own, with triggers" in pair and "best root" not in pair:
        assert sum(name.startswith("trigger") for name in header) == jobs


def cases():
    """`make test` tries each pair on one model with one job, and on the other with two."""
    for at, pair in enumerate(PAIRS):
        for (side, model), jobs in itertools.product(enumerate(MODELS), (1, 2)):
            case = pytest.param if (at + side + jobs) % 2 else soak
            yield case(pair, model, jobs)


@pytest.mark.parametrize(
    ("pair", "model", "jobs"),
    [*cases()],
    ids=lambda value: " + ".join(value) if isinstance(value, tuple) else None,
)
def test_a_pair_works_or_says_why_not(pair, model, jobs, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    pair = set(pair)
    try:
        check(pair, model, jobs, tmp_path)
    except rootward.BadInput as error:
        words = refusal(pair, model)
        if words is None or not re.search(words, str(error)):
            raise
        return
    assert refusal(pair, model) in (None, "over the budget")
    warnings = [each.message for each in caplog.records if each.levelno >= logging.WARNING]
    of_planning = {each for each in warnings if each.startswith("[schedule]")}
    assert [notice(pair) in each for each in of_planning] == ([True] if notice(pair) else [])
