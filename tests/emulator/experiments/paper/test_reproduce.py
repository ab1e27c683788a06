import csv
import json

import numpy as np
import pytest

from basestation.planning.baselines import COVERAGES
from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario, override
from emulator.experiments import printing
from emulator.experiments.paper import curves as paper
from emulator.experiments.paper import reproduce as reproducing
from emulator.experiments.paper.claims import judge
from emulator.experiments.paper.curves import EQUAL, FAST, Setting
from node_agent.errors import BadInput


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reproducing, "VARIATIONS", [("units", 25), ("units", 100)])
        patch.setattr(reproducing, "_EMULATED_COVERAGES", [0.5])
        folder = tmp_path_factory.mktemp("paper")
        return reproducing.reproduce(
            folder, trees=6, sensitivity=True, emulate=True, most_agents=25
        )


def rows(result, name):
    with (result.folder / name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_writes_every_figure_with_its_numbers(result):
    for number, count in ((1, 3 * 4 * 2 * 11), (2, 6 * 4 * 3), (3, 3 * 4 * 3 * 11)):
        assert (result.folder / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
        assert len(rows(result, f"figure{number}.csv")) == count
    claims = json.loads((result.folder / "claims.json").read_text())
    assert all((result.folder / claim["figure"]).exists() for claim in claims)
    assert judge(result.curves, "pdf")[0]["figure"] == "figure1.pdf"
    assert result._repr_html_().count("With c_n &gt; t_n") == 2
    assert [claim["claim"] for claim in claims] == list(range(1, 19))
    assert [claims[n - 1]["verdict"] for n in (1, 3, 11)] == ["holds", "fails", "holds"]


def test_a_point_is_the_run_that_a_user_would_start(result):
    setting = Setting(50, 2.0, FAST)
    prepared = prepare(override(setting.applied_to(load_scenario(jitter=0)), coverage=0.3, seed=5))
    assert result.curves[setting][4, 3] == prepared.model.trace(prepared.plan).steps


def test_real_agents_run_the_first_simulated_tree(result):
    (point,) = result.emulated
    assert point["predicted_steps"] == result.curves[Setting(25, 20.0, FAST)][0, 5]
    assert point["measured_steps"] >= point["predicted_steps"]


def test_sensitivity_judges_again_and_shows_what_moved(result, capsys):
    table = rows(result, "sensitivity.csv")
    assert [row["variation"] for row in table] == [
        name for name in ("base", "units=25", "t_n per packet") for _ in range(18)
    ]
    assert len({row["least"] for row in table if row["claim"] == "1"}) == 3
    printing.print_claims(result.claims, result.variations, result.emulated)
    assert "units=25" in capsys.readouterr().out


def judged(shape):
    noise = np.random.default_rng(0).uniform(0.999, 1.001, (20, len(COVERAGES)))
    curves = {each: noise * [shape(each, c) for c in COVERAGES] for each in paper.SETTINGS}
    return {claim["claim"]: claim for claim in judge(curves)}


def verdicts(shape):
    return [claim["verdict"] for claim in judged(shape).values()]


def _as_printed(setting, coverage):
    if setting.root != EQUAL and (setting.nodes <= 50 or setting.c_n == 20):
        size = 100 / setting.nodes * (2 if setting.c_n < 1 else 1)
        return 1 + coverage * (1.1 - coverage) * size
    gain = 1 / (1 + coverage * setting.nodes * setting.c_n / 10)
    upturn = max(0, coverage - 0.6) / 10 if setting.c_n > 1 else 0
    return (gain + upturn) * (1 + 50 * setting.root) ** (1 - coverage / 100)


def test_verdicts_follow_the_curves():
    assert verdicts(_as_printed)[:11] == ["holds"] * 11
    assert verdicts(lambda setting, coverage: 1).index("holds") == 17


def _fast_root_rise(setting, coverage):
    size = setting.c_n / setting.nodes if setting.root != EQUAL else 0
    return 1 + 10 * size * coverage * (1 - coverage)


def test_the_claims_on_small_networks_follow_the_curves():
    assert [judged(_fast_root_rise)[n]["verdict"] for n in (13, 15, 16)] == ["holds"] * 3
    grows = judged(lambda each, c: _fast_root_rise(each._replace(nodes=10_000 / each.nodes), c))
    assert grows[16]["verdict"] == "fails"


@pytest.mark.parametrize(("power", "verdict"), [(1, "holds"), (-1, "fails")])
def test_the_claims_on_size_follow_the_curves(power, verdict):
    def shape(setting, coverage):
        return (2 + setting.root) / (1 + coverage * (setting.nodes / 25) ** power * 5) + 0.1

    assert [judged(shape)[n]["verdict"] for n in (14, 17)] == [verdict] * 2
    gap = judged(lambda each, c: 1 + each.root / (1 + c * (each.nodes / 25) ** power))
    assert gap[12]["verdict"] == verdict


def test_another_reading_does_not_move_the_verdict():
    def shape(setting, coverage):
        return _fast_root_rise(setting, coverage) if setting.c_n > 1 else 2 - coverage

    claims = judged(shape)
    assert [claims[n]["verdict"] for n in (5, 6)] == ["fails", "moot"]
    assert [claims[n]["other_readings"][0]["verdict"] for n in (5, 6)] == ["holds", "holds"]
    assert claims[6]["cases"] == []


def test_a_claim_fails_only_on_evidence_against_it():
    scatter = np.outer([1, -1] * 10, COVERAGES) / 100
    curves = {each: 1 + scatter * each.c_n for each in paper.SETTINGS}
    assert judge(curves)[7 - 1]["verdict"] == "unclear"


def test_each_claim_is_tried_where_the_paper_makes_it(result):
    def settings(number):
        return [case["setting"] for case in result.claims[number - 1]["cases"]]

    assert settings(5) == [f"50 nodes, t_n = {n} c_n, c_r = c_n/5" for n in (2, 3)]
    assert {each.split(", ")[1] for each in settings(7)} == {"c_r = c_n/5"}
    assert {each.split(", ")[0] for each in settings(10)} == {"100 nodes"}


def test_refuses_to_overwrite_or_to_run_on_nothing(result):
    with pytest.raises(BadInput, match="--force"):
        reproducing.reproduce(result.folder)
    for options in ({"trees": 1}, {"units": 0}, {"jitter": 2}):
        with pytest.raises(BadInput, match=next(iter(options))):
            reproducing.reproduce(result.folder, force=True, **options)
