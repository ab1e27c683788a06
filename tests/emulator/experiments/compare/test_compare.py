import json
import math

import numpy as np
import pytest
from scipy import stats

from basestation.scenario.loading import load_scenario
from emulator.experiments.compare.compare import compare
from emulator.experiments.printing import print_standings
from node_agent.errors import BadInput
from tests.support import rootward, svg_texts


def test_pairs_schedulers_by_seed(tmp_path):
    names = ["all", "random:1", "root-only", "optimized:2"]
    result = compare(load_scenario(nodes=12), names, tmp_path, trees=6, jobs=1)
    first, same, slow, capped = result.standings
    assert (same.by_tree, same.ratio, same.wins) == (first.by_tree, (1, 1, 1), 0)
    assert len(set(first.by_tree)) == 6 and capped.reducers <= 2
    expected = stats.ttest_rel(np.log(slow.by_tree), np.log(first.by_tree)).confidence_interval()
    assert slow.ratio[1:] == pytest.approx([math.exp(end) for end in expected])
    assert (tmp_path / "compare.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(BadInput, match="--force"):
        compare(load_scenario(nodes=12), names, tmp_path)


def test_the_command_keeps_the_order_and_finds_its_scenario(tmp_path):
    (tmp_path / "s.toml").write_text("[network]\nnodes = 15\nc_n = 20\nc_r = 0\n")
    words = ["compare", "all", "s.toml", "random:best", "--trees=3", "--jobs=1", "--json"]
    first, best = json.loads(rootward(*words, cwd=tmp_path).stdout)
    assert (first["scheduler"], first["reducers"]) == ("all", 14)
    assert (best["scheduler"], best["wins"]) == ("random:best (0)", 3)
    assert len(list(tmp_path.glob("runs/compare-*/summary.csv"))) == 1


def test_on_real_agents_it_is_the_clock_that_counts(tmp_path):
    scenario = load_scenario(nodes=4, rounds=1, step_ms=0.05)
    result = compare(
        scenario, ["all", "root-only"], tmp_path, trees=2, emulate=True, figure_format=()
    )
    clocked = [row["latency_s"] / 0.05e-3 for row in result.rounds if row["scheduler"] == "all"]
    assert result.standings[0].by_tree == pytest.approx(clocked)


def test_a_deadline_gives_the_share_of_rounds_on_time(tmp_path, capsys):
    keys = {"nodes": 9, "step_ms": 1, "rounds": 4}
    names, options = ["root-only", "all"], {"trees": 3, "jobs": 1, "force": True}
    free = compare(load_scenario(**keys), names, tmp_path, figure_format="pdf", **options)
    assert "on_time" not in free.summary[0]
    limit = sorted(row["latency"] for row in free.rounds if row["scheduler"] == "root-only")[2]
    timed = load_scenario(deadline=f"{limit + 0.001}ms", **keys)
    result = compare(timed, names, tmp_path, figure_format="svg", **options)
    assert result.standings[0].on_time == result.summary[0]["on_time"] == 3 / 12
    print_standings(result.summary, measured=False)
    assert " 25% " in capsys.readouterr().out
    assert {"25%", "Slots on time (%)"} <= svg_texts(tmp_path / "compare.svg")
    assert not (tmp_path / "compare.pdf").exists()


def test_a_baseline_over_max_children_is_marked(tmp_path, capsys):
    (tmp_path / "own.py").write_text("def chain(model):\n    return {'2': {'parent': '1'}}\n")
    (tmp_path / "links.csv").write_text("source,target\n0,1\n0,2\n1,2\n")
    scenario = load_scenario(network=tmp_path / "links.csv", root=0, both_ways=True, max_children=1)
    names = ["all", f"{tmp_path}/own.py:chain"]
    result = compare(scenario, names, tmp_path, trees=2, jobs=1, figure_format="svg")
    assert [row["over_max_children"] for row in result.summary] == [2, 0]
    print_standings(result.summary, measured=False)
    assert "all *" in capsys.readouterr().out
    assert {"all\u2020", "own.py:chain"} <= svg_texts(tmp_path / "compare.svg")


@pytest.mark.parametrize(
    ("names", "flags", "trees", "message"),
    [
        (["all"], {}, 2, "two or more"),
        (["all", "all"], {}, 2, "different"),
        (["all", "optimised"], {}, 2, "did you mean 'optimized'"),
        (["all", "mine.py"], {}, 2, "as in mine.py:name"),
        (["all", "random:2"], {}, 2, "coverage cannot be '2'"),
        (["all", "local"], {}, 1, "--trees"),
        (["all", "local"], {"units": 0}, 2, "take no time"),
        (["all", "local"], {"budget": 1}, 2, "over the budget"),
    ],
)
def test_refuses(tmp_path, names, flags, trees, message):
    with pytest.raises(BadInput, match=message):
        compare(load_scenario(nodes=5, **flags), names, tmp_path, trees=trees, jobs=1)
