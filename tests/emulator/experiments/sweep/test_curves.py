import csv
import itertools
from operator import itemgetter

import numpy as np
import pytest
from scipy import stats

from basestation.scenario.loading import load_scenario, override
from basestation.scenario.storing import SCENARIO
from emulator.experiments.latency import LatencyUnit
from emulator.experiments.points import COLUMNS
from emulator.experiments.repeating import EXPERIMENT
from emulator.experiments.sweep import files
from emulator.experiments.sweep.arrangement import arrange
from emulator.experiments.sweep.curves import means
from emulator.experiments.sweep.sweep import sweep
from tests.support import svg_texts

BASE = load_scenario(nodes=8, rounds=3, scheduler="all")


def rows_of(**grid):
    blank = dict.fromkeys(COLUMNS) | {"status": "complete", "latency_steps": 5.0}
    return [
        blank | dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values())
    ]


@pytest.fixture
def drawn(monkeypatch, tmp_path):
    """The figures of some rows, by name, without the cost of writing them."""

    def drawn(rows, keys):
        made = {}
        monkeypatch.setattr(files, "save_figures", lambda f, _, name, __: made.update({name: f()}))
        files.draw_curves(rows, keys, LatencyUnit(False, False), None, tmp_path, ["png"])
        return made

    return drawn


def test_the_band_is_students_interval_over_the_seeds_means(tmp_path):
    out, folder = tmp_path / "s.csv", tmp_path / "s.csv.figures"
    grid = {"c_n": [1, 4], "seed": range(5)}
    rows = sweep(BASE, grid, out, jobs=1, figure_format="svg")
    by_seed = np.reshape([row["latency_steps"] for row in rows], (2, 5, 3)).mean(axis=2)
    with (folder / "curves.csv").open() as file:
        for point, sample in zip(csv.DictReader(file), by_seed, strict=True):
            expected = [sample.mean(), *stats.ttest_1samp(sample, 0).confidence_interval(0.95)]
            assert [float(point[n]) for n in ("mean", "low", "high")] == pytest.approx(expected)
    labels = {"c_n (timesteps per unit)", "Simulated latency (timesteps)"}
    assert labels | {"Means of 5 seeds, with 95% confidence bands."} <= svg_texts(
        folder / "latency.svg"
    )

    sweep(BASE, grid, out, jobs=1, figure_format="pdf")
    to_repeat, drawn = {EXPERIMENT, SCENARIO}, {"curves.csv", "latency.svg", "latency.pdf"}
    assert {path.name for path in folder.iterdir()} == to_repeat | drawn
    (folder / "mine.png").write_text("mine")
    sweep(BASE, grid | {"seed": range(6)}, out, jobs=1, figure_format=())
    assert {path.name for path in folder.iterdir()} == to_repeat | {"mine.png"}


def test_the_figure_shows_those_numbers_and_marks_what_failed(drawn):
    rows = rows_of(c_n=[3, 1, 2, 4], seed=[1, 2, 3])
    for row in rows:
        row["latency_steps"] = 100.0 * row["c_n"] + row["seed"]
        if row["c_n"] == 3 or (row["c_n"], row["seed"]) == (4, 3):
            row.update(status="error" if row["seed"] == 1 else "failed")
            row["latency_steps"] = None if row["seed"] == 1 else 1e9
    figure = drawn(rows, ["c_n", "seed"])["latency"]
    (curve, cross), (band, bar, marks) = figure.axes[0].lines, figure.axes[0].collections
    np.testing.assert_equal(curve.get_xydata(), [[1, 102], [2, 202], [3, np.nan], [4, 401.5]])
    half = 4.302653 / 3**0.5
    edges = sorted(set(band.get_paths()[0].vertices[:, 1]))
    assert edges == pytest.approx([102 - half, 102 + half, 202 - half, 202 + half])
    assert bar.get_segments()[0][:, 1] == pytest.approx([401.5 - 6.353102, 401.5 + 6.353102])
    assert list(cross.get_xdata()) == [3]
    assert [tuple(face) == (1, 1, 1, 1) for face in marks.get_facecolors()] == [False, False, True]
    assert "2 to 3 seeds" in figure.legends[0].get_title().get_text()


def test_no_panels_band_is_cut_off_and_no_two_curves_share_a_name(drawn):
    grid = {"c_n": [1, 2], "scheduler": ["a/x.py:f", "b/x.py:f"], "t_n": [1, 2], "seed": [1, 2]}
    rows = rows_of(**grid)
    rows[-1]["latency_steps"] = 7.0
    figure = drawn(rows, list(grid))["latency"]
    assert figure.axes[1].get_ylim()[1] > 6 + 12.7
    assert [text.get_text() for text in figure.legends[0].texts] == grid["scheduler"]


def test_one_seed_has_no_interval_and_a_share_stays_a_share():
    assert means(rows_of(c_n=[1, 1]), ["c_n"], itemgetter("latency_steps")) == {
        (1,): (5, None, None, 1, 0)
    }
    assert means(rows_of(seed=[0, 1]), [], itemgetter("seed"), most=1) == {(): (0.5, 0, 1, 2, 0)}


def test_each_quantity_of_the_rows_gets_a_figure_in_a_fitting_unit(drawn):
    rows = rows_of(c_n=[1, 2], link_bytes=[3e6], on_time=[1], energy_j=[2])
    assert {name: each.axes[0].get_ylabel() for name, each in drawn(rows, ["c_n"]).items()} == {
        "latency": "Simulated latency (timesteps)",
        "on-time": "Slots on time (%)",
        "link-bytes": "All links (MB per round)",
        "energy": "Computed energy (J per period)",
    }


@pytest.mark.parametrize(
    ("grid", "x", "logarithmic", "curves", "panels"),
    [
        ({"seed": [1, 2], "c_n": [1]}, "seed", False, 1, 1),
        ({"scheduler": ["all", "local"], "seed": [1, 2]}, "scheduler", False, 1, 1),
        ({"scheduler": ["all", "local"], "restructure": [True, False]}, "restructure", False, 2, 1),
        ({"shape": ["star", "chain"], "nodes": [1000, 10, 100]}, "nodes", True, 2, 1),
        ({"nodes": range(1, 101), "c_n": [1, 2], "scheduler": "abc"}, "nodes", False, 3, 2),
        ({"link_rate": ["1Mbit/s", "9kbit/s", "100kbit/s"]}, "link_rate", True, 1, 1),
        ({"c_r": [0, 1, 100], "c_n": range(30), "t_n": range(30)}, "c_r", False, 10, 12),
    ],
)
def test_which_key_goes_where(grid, x, logarithmic, curves, panels):
    plan = arrange(rows_of(**grid), list(grid))
    assert (plan.x.key, plan.x.logarithmic) == (x, logarithmic)
    assert (len(plan.curves), len(plan.panels)) == (curves, panels)
    assert list(plan.x.places.values()) == sorted(plan.x.places.values())
    assert plan.left_out == ["10 of 30 curves", "12 of 30 panels"] * (panels == 12)


def test_timesteps_of_different_lengths_are_shown_in_seconds():
    latency = LatencyUnit.for_scenarios(
        [override(BASE, step_ms=ms) for ms in (1, 2)], emulate=False
    )
    assert latency.of({"status": "complete", "latency_steps": 500, "step_ms": 2}) == 1
