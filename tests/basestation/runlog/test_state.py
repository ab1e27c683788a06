import json
import math
import shutil
from pathlib import Path

import pytest

import rootward
from basestation.runlog import succession
from basestation.runlog.folder import DROPPED, LATENCY, open_folder, service_logs
from basestation.runlog.logfile import LogFile, read_log
from basestation.runlog.state import STATE, STATE_COPY, _check, stored_state
from node_agent.errors import BadInput
from tests.basestation.rounds.owing import prepared_run

STORED = Path(__file__).parents[2] / "stored/format-1"
BROKER = "mqtt://127.0.0.1:28831"
DAMAGE = {
    "emptied": lambda text: "",
    "zeroed": lambda text: "\0" * len(text),
    "torn": lambda text: text[:50],
    "another series": lambda text: text.replace('"series": ', '"series": 1'),
    "another format": lambda text: text.replace('"format": 2', '"format": 3'),
    "an older format": lambda text: text.replace('"format": 2', '"format": 1'),
    "no check": lambda text: text.replace('"check"', '"chuck"'),
}


def opened(path, prepared, **facts):
    with open_folder(path, prepared, "basestation") as folder:
        folder.note(**facts)
        return folder


@pytest.fixture
def prepared(tmp_path):
    return prepared_run(tmp_path, 3, [""], broker=BROKER)


@pytest.mark.parametrize("how", [*DAMAGE, "rolled back", "deleted"])
@pytest.mark.parametrize("name", [STATE, STATE_COPY])
def test_one_copy_of_the_state_stands_in_for_the_other(tmp_path, prepared, name, how):
    path = tmp_path / "run" / name
    series = opened(path.parent, prepared, step_ms=1).state["series"]
    earlier = path.read_text()
    opened(path.parent, prepared, step_ms=2)
    path.write_text(DAMAGE[how](path.read_text()) if how in DAMAGE else earlier)
    if how == "deleted":
        path.unlink()
    state = opened(path.parent, prepared).state
    assert (state["series"], state["step_ms"]) == (series, 2)
    assert (path.parent / STATE).read_text() == (path.parent / STATE_COPY).read_text()


@pytest.mark.parametrize("how", DAMAGE)
def test_a_log_without_any_state_goes_on_only_with_its_own_scenario(tmp_path, prepared, how):
    run = tmp_path / "run"
    opened(run, prepared).latency.append({"number": 4, "latency_s": 0.1})
    for name in STATE, STATE_COPY:
        (run / name).write_text(DAMAGE[how]((run / name).read_text()))
    assert service_logs(run, "default") == {"": run}
    with pytest.raises(BadInput, match="already holds"):
        opened(run, prepared_run(tmp_path, 4, [""], broker=BROKER))
    folder = opened(run, prepared)
    assert folder.rounds_logged == 4 and "series" not in folder.state
    assert stored_state(run)["fingerprint"] == prepared.fingerprint


def test_a_newer_state_is_refused(tmp_path, prepared):
    state = opened(tmp_path / "run", prepared).state | {"format": 3}
    (tmp_path / "run" / STATE).write_text(json.dumps(state | {"check": _check(state)}))
    with pytest.raises(BadInput, match="format 3 is newer"):
        opened(tmp_path / "run", prepared)


def test_a_report_passes_over_zeros_but_refuses_a_file_that_is_no_log(tmp_path, caplog):
    run = shutil.copytree(STORED / "owing/plain/run", tmp_path / "run")
    for name in STATE, LATENCY, "late.jsonl", "traces.jsonl":
        content = (run / name).read_bytes()
        (run / name).write_bytes(bytes(100) + content[100:-500] + bytes(20) + content[-480:])
    (summary,) = rootward.report(run)
    assert sum(summary.statuses.values()) == 11
    assert f"{LATENCY}: line 1 is damaged and left out, as are 1 more" in caplog.text
    (tmp_path / "notes.txt").write_text("oops\n")
    with pytest.raises(BadInput, match="line 1: not a line"):
        rootward.report(tmp_path / "notes.txt")


def test_a_log_whose_rounds_cannot_be_run_again_reports_all_that_it_is_owed(
    tmp_path, prepared, monkeypatch
):
    old = shutil.copytree(STORED / "owing/plain/run", tmp_path / "runs/old")
    new = opened(tmp_path / "runs/new", prepared, name="default", broker=BROKER)
    assert succession.predecessor(new) == old and succession.stored_run(old, prepared) is None
    # This is in slot 30, and the last record is of slot 27.
    monkeypatch.setattr(succession.time, "time", lambda: 1798736245.5)
    succession.abandon(old)
    assert {line["node"]: line["slots"] for line in read_log(old / DROPPED)} == {
        "0": [[28, 30]],
        "1": [[4, 30]],
        "2": [[4, 30]],
        "3": [[17, 30]],
    }
    assert succession.predecessor(new) is None


@pytest.mark.parametrize("other", ["name", "broker", "resumed", "copy"])
def test_a_log_is_not_ended_by_one_that_does_not_take_its_agents(tmp_path, prepared, other):
    shutil.copytree(STORED / "owing/plain/run", tmp_path / "runs/old")
    facts = {"name": "default", "broker": BROKER}
    if other == "resumed":
        (tmp_path / "runs/new").mkdir()
        opened(tmp_path / "runs/new", prepared)
        LogFile(tmp_path / "runs/new" / LATENCY, math.inf, None, False).append({"number": 1})
    elif other == "copy":
        facts["series"] = stored_state(tmp_path / "runs/old")["series"]
    else:
        facts[other] += "2"
    assert succession.predecessor(opened(tmp_path / "runs/new", prepared, **facts)) is None


def begun(path, prepared):
    folder = opened(path, prepared, name="default", broker=BROKER)
    succession.begin_log(folder, prepared)
    folder.latency.append({"number": 1})
    return path


def test_no_password_is_stored_and_the_next_log_uses_its_own(tmp_path, prepared):
    with_password = prepared_run(tmp_path, 3, [""], broker=BROKER.replace("//", "//me:hunter2@"))
    old = begun(tmp_path / "run", with_password)
    assert not [f for f in old.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]
    assert succession.stored_run(old, prepared).scenario.run.broker == BROKER


def test_a_log_that_was_renamed_is_ended_and_its_copy_is_not(tmp_path, prepared, caplog):
    old = begun(tmp_path / "runs/old", prepared).rename(tmp_path / "runs/renamed")
    shutil.copytree(old, tmp_path / "runs/backup", copy_function=shutil.copy)
    new = opened(tmp_path / "runs/new", prepared, name="default", broker=BROKER)
    assert succession.predecessor(new) == old and succession.stored_run(old, prepared)
    shutil.rmtree(old)
    assert succession.predecessor(new) is None and "backup is a copy" in caplog.text


def test_a_packed_run_that_came_from_elsewhere_is_not_run(tmp_path, prepared):
    old = begun(tmp_path / "runs/old", prepared)
    given = shutil.copytree(old, tmp_path / "runs/given")
    assert succession.stored_run(given, prepared) is None


@pytest.mark.parametrize("had_it", [False, True])
def test_a_log_that_is_ended_goes_only_to_the_database_that_it_had(tmp_path, prepared, had_it):
    url = "http://127.0.0.1:28832/write?db=new"
    successor = prepared_run(tmp_path, 3, [""], broker=BROKER, influxdb=url)
    old = begun(tmp_path / "run", successor if had_it else prepared)
    stored = succession.stored_run(old, successor)
    assert stored.scenario.outputs.influxdb == (url if had_it else None)
