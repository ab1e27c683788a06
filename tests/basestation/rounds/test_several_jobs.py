"""An accelerometer at 200 Hz and a thermometer, on real processes."""

import pytest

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
