import csv
import json

import numpy as np
import pytest

from basestation.planning.prepared import prepare
from basestation.planning.schedulers.baselines import COVERAGES
from basestation.planning.simulator import simulate_round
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
            folder, trees=12, sensitivity=True, emulate=True, most_agents=25
        )


def rows(result, name):
    with (result.folder / name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_writes_every_figure_with_its_numbers(result):
    for number, count in ((1, 3 * 4 * 2 * 11), (2, 6 * 4 * 3), (3, 3 * 4 * 3 * 11)):
        assert (result.folder / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
        assert len(rows(result, f"figure{number}.csv")) == count
    claims = json.loads((result.folder / "claims.json").read_text())
    assert [claim["claim"] for claim in claims] == list(range(1, 12))
    assert [claims[n - 1]["verdict"] for n in (1, 3, 11)] == ["holds", "fails", "holds"]


def test_a_point_is_the_run_that_a_user_would_start(result):
    setting = Setting(50, 2.0, FAST)
    prepared = prepare(override(setting.applied_to(load_scenario(jitter=0)), coverage=0.3, seed=5))
    assert result.curves[setting][4, 3] == simulate_round(prepared.model, prepared.roles).steps


def test_real_agents_run_the_first_simulated_tree(result):
    (point,) = result.emulated
    assert point["predicted_steps"] == result.curves[Setting(25, 20.0, FAST)][0, 5]
    assert point["measured_steps"] >= point["predicted_steps"]


def test_sensitivity_judges_again_and_shows_what_moved(result, capsys):
    table = rows(result, "sensitivity.csv")
    assert [row["variation"] for row in table] == ["base"] * 11 + ["units=25"] * 11
    assert table[0]["least"] != table[11]["least"]
    printing.print_claims(result.claims, result.variations, result.emulated)
    assert "units=25" in capsys.readouterr().out


def verdicts(shape):
    noise = np.random.default_rng(0).uniform(0.999, 1.001, (20, len(COVERAGES)))
    curves = {each: noise * [shape(each, c) for c in COVERAGES] for each in paper.SETTINGS}
    return [claim["verdict"] for claim in judge(curves)]


def _as_printed(setting, coverage):
    if setting.root != EQUAL and (setting.nodes <= 50 or setting.c_n == 20):
        return 1 + coverage * (1.1 - coverage) * 100 / setting.nodes
    gain = 1 / (1 + coverage * setting.nodes * setting.c_n / 10)
    upturn = max(0, coverage - 0.6) / 10 if setting.c_n > 1 else 0
    return (gain + upturn) * (1 + 50 * setting.root) ** (1 - coverage / 100)


def test_verdicts_follow_the_curves():
    assert verdicts(_as_printed) == ["holds"] * 6 + ["partly"] + ["holds"] * 4
    assert "holds" not in verdicts(lambda setting, coverage: 1)


def test_refuses_to_overwrite_or_to_run_on_nothing(result):
    with pytest.raises(BadInput, match="--force"):
        reproducing.reproduce(result.folder)
    for options in ({"trees": 1}, {"units": 0}, {"jitter": 2}):
        with pytest.raises(BadInput, match=next(iter(options))):
            reproducing.reproduce(result.folder, force=True, **options)
