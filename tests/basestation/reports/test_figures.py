import json

import numpy as np
import pytest

import rootward
from basestation.reports.figures.latencies import latency_figures
from basestation.reports.figures.timeline import timeline_figure
from basestation.runlog.history import load_history
from basestation.runlog.traces import load_trace
from node_agent.errors import BadInput
from tests.basestation.reports.runs import record, write_log
from tests.support import svg_texts


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    scenario = rootward.load_scenario(nodes=3, shape="chain", scheduler="root-only", jitter=0)
    return rootward.simulate(scenario, tmp_path_factory.mktemp("figures") / "run")


def test_a_report_draws_its_runs_and_spares_other_files(run, tmp_path):
    (tmp_path / "latency.svg").write_text("mine")
    with pytest.raises(BadInput, match="--force"):
        rootward.report(run, figures=tmp_path, figure_format="svg")
    rootward.report(run, figures=tmp_path, figure_format="svg", round=2, force=True)
    names = {path.stem for path in tmp_path.iterdir()}
    assert names == {"latency", "distribution", "tree-1", "timeline-1"}
    assert "Round 2, simulated." in svg_texts(tmp_path / "timeline-1.svg")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"figure_format": "svg"}, "add --figures"), ({"figures": "f", "round": 9}, "no round '9'")],
)
def test_refuses(run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match=message):
        rootward.report(run, **options)
    assert not list(tmp_path.iterdir())


def test_a_failed_round_has_no_latency_and_never_ends(tmp_path):
    rounds = [("complete", 2.0), ("failed", 60.0), ("partial", 1.0), ("complete", 3.0)]
    lines = (
        {"format": 1, "round": n, "status": status, "latency_s": seconds, "predicted_s": 1.5}
        for n, (status, seconds) in enumerate(rounds, 1)
    )
    (tmp_path / "log").write_text("".join(json.dumps(line) + "\n" for line in lines))
    figures = latency_figures([load_history(tmp_path / "log")])
    lines = {name: draw().axes[0].lines for name, draw in figures}
    measured, _, partial, failed = lines["latency"]
    np.testing.assert_equal(measured.get_ydata(), [2, np.nan, 1, 3])
    assert (list(partial.get_xdata()), list(failed.get_xdata())) == ([3], [2])
    assert lines["distribution"][0].get_xydata().tolist() == [[1, 0], [1, 25], [2, 50], [3, 75]]
    assert lines["prediction"][0].get_xydata().tolist() == [[1.5, 2], [1.5, 1], [1.5, 3]]


def test_a_run_that_only_failed_is_drawn_and_late_rounds_are_marked(tmp_path):
    runs = {
        "late": [record(1, 2, on_time=True), record(2, 3, on_time=False)],
        "half": [record(1), record(2, status="failed", on_time=False)],
        "none": [record(1, status="failed")],
    }
    histories = [load_history(write_log(tmp_path / name, runs[name])) for name in runs]
    lines = {name: draw().axes[0].lines for name, draw in latency_figures(histories)}
    ends = [line.get_xydata()[-1].tolist() for line in lines["distribution"]]
    assert ends == [[3, 100], [3, 50], [3, 0]]
    (late,) = (line for line in lines["latency"] if line.get_markersize() == 9)
    assert late.get_xydata().tolist() == [[2, 3]]


def test_the_timeline_has_each_action_in_its_nodes_row(run):
    panel = timeline_figure(load_trace(load_history(run), 0)).axes[0]
    assert [each.get_text() for each in panel.get_yticklabels()][::2] == ["0 (root)", "2 (relay)"]
    boxes = [path.get_extents() for each in panel.collections[:-1] for path in each.get_paths()]
    assert [(box.x0, box.x1) for box in boxes if box.y0 < 2 < box.y1] == [(0, 100)]
    assert max(box.x1 for box in boxes) == run.records[0]["latency_steps"]
