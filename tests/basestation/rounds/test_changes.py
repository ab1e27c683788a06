"""A service's scenario changes while readings are owed, with real processes and a real InfluxDB."""

import csv
import shutil
from datetime import datetime

import pytest

import rootward
from basestation.runlog.logfile import read_log
from tests.basestation.outputs.test_influxdb import Influx
from tests.basestation.rounds.cluster import SENSOR
from tests.support import logged, wait_for

COUNT = """
class Count:
    lift = staticmethod(lambda reading: {})
    merge = staticmethod(lambda a, b: a + b)
    finish = staticmethod(lambda count: {{"count": count}})
"""


@pytest.mark.parametrize("has_copy", [True, pytest.param(False, marks=pytest.mark.soak)])
def test_owed_slots_get_the_reducer_of_their_time_after_its_file_is_edited(
    cluster, start, tmp_path, monkeypatch, has_copy
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    influx, run = Influx(tmp_path, start), tmp_path / "run"
    influx.start()
    (tmp_path / "live.py").write_text(SENSOR)
    (tmp_path / "count.py").write_text(COUNT.format(1))
    code = "--sensor", "live.py:read", "--reducer", "count.py:Count"
    flags = *code, "--period", 0.5, "--patience", 2, "--influxdb", influx.url
    flags += "--influxdb-token-file", influx.token

    def calls(node):
        return len((tmp_path / f"{node}.read").read_text().split())

    cluster.agent(1, *code), cluster.agent(2, *code)
    base = cluster.base(*flags)
    cluster.next_record(lambda record: record["status"] == "complete")
    base.terminate(), base.wait()
    before, count = logged(run), calls(2)
    wait_for(lambda: calls(2) > count + 2)
    (tmp_path / "count.py").write_text(COUNT.format(100))
    if not has_copy:
        shutil.rmtree(tmp_path / "state")
    base = cluster.base(*flags, "--nodes", 2, "--rounds", len(before) + 4)
    base.wait(120)

    _, change = read_log(run / "changes.jsonl")
    told = ["removed node '2'", "the job has other code in its reducer, and is now version 2"]
    assert change["changes"] == told == logged(run)[len(before)]["changes"]
    if not has_copy:
        (line,) = (line for line in read_log(run / "dropped.jsonl") if line["node"] == "2")
        assert line["slots"][-1][1] == change["slot"] - 1 and "no copy" in line["reason"]
        return
    final = {each["slot"]: each for each in (*logged(run), *read_log(run / "late.jsonl"))}
    assert not list(read_log(run / "dropped.jsonl"))
    earlier = [record for slot, record in final.items() if slot < change["slot"]]
    assert all(record["result"]["count"] == 3 - len(record["missing"]) for record in earlier)
    assert sum("2" not in record["missing"] for record in earlier) >= count + 3

    slots = [row["slot"] for row in influx.query("SELECT slot FROM rootward_round")]
    assert slots == sorted(final)
    points = influx.query("SELECT job, value FROM rootward_result")
    assert {(point["job"], point["value"] >= 100) for point in points} == {
        (None, False),
        ("#2", True),
    }
    (summary,) = rootward.report(run, results_csv=tmp_path / "results.csv")
    (found,) = summary.changes
    assert (found.slot, found.what, found.after.rounds) == (change["slot"], told, 4)
    with (tmp_path / "results.csv").open() as file:
        rows = {(row["job"], int(row["slot"]) >= change["slot"]) for row in csv.DictReader(file)}
    assert rows == {("", False), ("#2", True)}


@pytest.mark.soak
def test_an_earlier_job_keeps_the_node_and_time_of_what_it_was_owed(cluster, tmp_path):
    sensor = "import time\ndef read(node):\n    print(file=open(f'{node}.read', 'a'))\n"
    (tmp_path / "live.py").write_text(f"{sensor}    return time.time()\n")
    code, calls = ("--sensor", "live.py:read"), tmp_path / "2.read"
    flags = *code, "--period", 0.5, "--patience", 2
    cluster.agent(1, *code), cluster.agent(2, *code)
    base = cluster.base(*flags, "--reducer", "extremes", "--group", "node")
    cluster.next_record(lambda record: record["status"] == "complete")
    base.terminate(), base.wait()
    run, count = tmp_path / "run", len(calls.read_text())
    wait_for(lambda: len(calls.read_text()) > count + 2)
    cluster.base(*flags, "--nodes", 2, "--rounds", len(logged(run)) + 4).wait(120)

    _, change = read_log(run / "changes.jsonl")
    owed = [each for each in read_log(run / "late.jsonl") if each["slot"] < change["slot"]]
    assert sum("2" in record["result"] for record in owed) >= 3
    for record in owed:
        for group, result in record["result"].items():
            (reading,) = result["highest"]
            at = datetime.fromisoformat(reading["at"]).timestamp()
            assert (reading["node"], at) == (group, pytest.approx(reading["value"], abs=0.4))
    assert not list(read_log(run / "dropped.jsonl"))
