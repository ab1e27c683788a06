"""An accelerometer at 200 Hz and a thermometer, on real processes."""

import pytest

import rootward
from basestation.runlog.logfile import read_log
from node_agent.model.names import token
from tests.basestation.rounds.cluster import spooled
from tests.support import REPOSITORY, logged, wait_for

EXAMPLE = REPOSITORY / "examples/jobs"


def has_readings(record):
    return record["status"] == "complete" and all(r["count"] for r in record["result"].values())


def test_two_jobs_share_a_stream_live_and_after_an_outage(cluster, tmp_path):
    flags, run = (EXAMPLE / "bridge.toml", "--period", 0.5, "--patience", 30), tmp_path / "run"
    for node in (1, 2):
        cluster.agent(node, "--sensor", EXAMPLE / "sensor.py:read")
    base = cluster.base(*flags)
    result = cluster.next_record(has_readings)["result"]
    assert result["vibration"]["peak_hz"] == pytest.approx(12, abs=0.5)
    assert result["temperature"]["mean"] == pytest.approx(21, abs=1.5)
    base.kill(), base.wait()
    spool = tmp_path / f"spool/{token('2')}.spool"
    last = spooled(spool)
    wait_for(lambda: spooled(spool) > last + 2)
    cluster.base(*flags)

    def filled():
        late = read_log(run / "late.jsonl") if (run / "late.jsonl").exists() else ()
        return [r for r in late if r["missing"] == ["0"] and r["result"]["vibration"]["count"]]

    # The root's sensor went down with the basestation, and the others' read on.
    record = wait_for(filled)[0]
    assert record["result"]["vibration"]["peak_hz"] == pytest.approx(12, abs=0.5)
    assert record["jobs"]["temperature"] == {"status": "partial", "missing": ["0"]}
    assert all(set(each["result"]) == {"vibration", "temperature"} for each in logged(run))


HANGING = """
class Hanging:
    merge = finish = staticmethod(lambda *states: sum(states))

    def lift(self, reading):
        while reading < 0:
            pass
        return reading
"""
TWO_JOBS = """
network = {nodes = 3, shape = "chain"}
schedule = {scheduler = "hold-all"}
readings = {file = "table.csv", node = "node", round = "hour", value = "x"}
run = {timing = "real", timeout = 60}
jobs = [{name = "own", reducer = "own.py:Hanging", reduce_timeout = 1.5}, {name = "stats"}]
"""


def test_a_reducer_that_never_returns_costs_only_its_job_and_that_round(tmp_path):
    table = "node,hour,x\n1,1,5\n2,1,-3\n1,2,5\n2,2,3\n"
    for name, text in {"own.py": HANGING, "jobs.toml": TWO_JOBS, "table.csv": table}.items():
        (tmp_path / name).write_text(text)
    scenario = rootward.load_scenario(tmp_path / "jobs.toml")
    first, second = rootward.emulate(scenario, tmp_path / "run").records
    assert (first["status"], first["result"]["own"]) == ("partial", None)
    assert "the reducer did not return in 1.5 s" in first["jobs"]["own"]["error"]
    assert (first["jobs"]["stats"]["status"], first["result"]["stats"]["sum"]) == ("complete", 2)
    assert (second["status"], second["result"]["own"]) == ("complete", 8)


DIES_ONCE = """
import os

class Own:
    merge = finish = staticmethod(lambda *states: max(states))

    def lift(self, reading):
        if os.path.exists(FLAG):
            os.unlink(FLAG)
            os._exit(9)
        return reading
"""


def test_two_reducers_of_ones_own_run_and_one_that_dies_once_is_tried_again(tmp_path):
    files = {
        "own.py": HANGING.replace("Hanging", "Own"),
        "other.py": DIES_ONCE.replace("FLAG", repr(str(tmp_path / "die"))),
        "die": "",
        "table.csv": "node,hour,x\n1,1,5\n2,1,3\n",
        "jobs.toml": TWO_JOBS.replace('Hanging", reduce_timeout = 1.5', 'Own"').replace(
            '"stats"', '"most", reducer = "other.py:Own"'
        ),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    scenario = rootward.load_scenario(tmp_path / "jobs.toml")
    (record,) = rootward.emulate(scenario, tmp_path / "run").records
    assert (record["status"], record["attempts"]) == ("complete", 2)
    assert record["result"] == {"own": 8, "most": 5}
