"""What release c3491ca wrote still opens, and its logs go on."""

import shutil
import sys
from pathlib import Path

import pytest

import rootward as api
from node_agent.model.names import token
from tests.support import ROOTWARD, logged, records, rootward, soak

RUNS = ["simulated", "emulated", "runs/table-bba2db20", "runs/live-888fe97f", "runs/real-769ff6d1"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "services").rename(tmp_path / "runs")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def resume(start, mosquitto):
    """Run a stored log's own command for a third round, with real agents."""

    def resume(folder, *flags):
        name, broker = Path(folder).name.partition("-")[0], mosquitto().url
        for node in "12":
            own = {
                "table": ("--readings", f"{folder}/readings/{token(node)}.readings"),
                "live": ("--sensor", "sensor.py:read", "--spool", "spool"),
            }.get(name, ())
            agent = sys.executable, "-m", "node_agent", "--node", node, "--name", name
            start(*agent, "--broker", broker, *own)
        command = *ROOTWARD, "basestation", f"{name}.toml", "--broker", broker
        base = start(*command, "--rounds", 3, "--patience", 60, *flags)
        assert base.wait(120) == 0, base.said()
        return base.said()

    return resume


@pytest.mark.parametrize("run", RUNS)
def test_a_run_is_reported_and_explained(run):
    (summary,) = api.report(run, html="report.html", csv="report.csv")
    assert summary.statuses["complete"] == 2
    assert api.explain(run, round=2).path


def test_the_commands_open_runs():
    report = rootward("report", *RUNS).stdout
    assert all(Path(run).name in report for run in RUNS)
    assert "ound 2" in rootward("explain", "emulated", "--round", 2).stdout


@pytest.mark.parametrize("run", RUNS[:3])
def test_a_runs_scenario_gives_its_records_again(run):
    def essence(log):
        return [(r["status"], r["latency_steps"], r["result"]) for r in log]

    assert essence(api.simulate(api.load_scenario(f"{run}/scenario.toml")).records) == essence(
        logged(run)
    )


@pytest.mark.parametrize(
    ("flags", "steps", "seconds"),
    [
        (["--network", "plan.csv"], 1938.405384047619, None),
        (["calibrated.toml"], 18.27826975, 0.005264142),
    ],
)
def test_a_plan_and_a_calibration_predict_what_they_did(flags, steps, seconds):
    (record,) = records(rootward("simulate", *flags, "--rounds", 1, "--json").stdout)
    assert (record["predicted_steps"], record["predicted_s"]) == (steps, seconds)


@pytest.mark.parametrize(
    ("run", "field", "value", "notice", "with_out"),
    [
        (RUNS[2], "sum", 600, None, False),
        (RUNS[3], "sum", 4.5, "with paced timing", True),
        (RUNS[4], "count", 30, "with the plan in its plan.csv", False),
        soak(RUNS[2], "sum", 600, None, True),
        soak(RUNS[3], "sum", 4.5, "with paced timing", False),
        soak(RUNS[4], "count", 30, "with the plan in its plan.csv", True),
    ],
)
def test_the_same_command_resumes_a_log(resume, run, field, value, notice, with_out):
    folder = Path(run).rename(Path(run).name) if with_out else Path(run)
    before, others = logged(folder), set(Path("runs").iterdir())
    said = resume(folder, *(["--out", folder] if with_out else []))
    *old, new = logged(folder)
    assert old == before
    assert (new["number"], new["status"], new["result"][field]) == (3, "complete", value)
    assert set(Path("runs").iterdir()) == others
    assert notice in said if notice else "as it began" not in said


def test_spooled_readings_are_replayed(resume):
    log = Path(RUNS[3], "latency.jsonl")
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    Path("sensor.py").write_text("def read(node):\n    return [100]\n")
    resume(RUNS[3])
    assert [record["result"]["sum"] for record in logged(RUNS[3])] == [4.5, 4.5, 300]


def test_with_a_period_spooled_readings_complete_their_slot(resume):
    log = Path(RUNS[3], "latency.jsonl")
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    Path("sensor.py").write_text("def read(node):\n    return [100]\n")
    resume(RUNS[3], "--period", 1)
    assert [record["result"]["sum"] for record in logged(RUNS[3])] == [4.5, 300, 300]
    late = records(Path(RUNS[3], "late.jsonl").read_text())
    last = [record for record in late if record["slot"] == 2][-1]
    assert (last["status"], last["result"]["sum"]) == ("complete", 4.5)


@pytest.mark.parametrize("change", [("--name", "other"), ("--rounds", 1)])
def test_another_scenario_does_not_join_a_log(change):
    flags = "live.toml", "--broker", "mqtt://127.0.0.1:1", "--out", RUNS[3], "--c-d", 2, *change
    assert "another scenario" in rootward("basestation", *flags, status=2).stderr
