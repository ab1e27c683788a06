"""Services that release e7773ca left with readings owed go on, and get those readings."""

import json
import os
import random
import shutil
import sys
import time
from pathlib import Path

import msgpack
import pytest

from basestation.runlog.logfile import read_log
from node_agent.runtime import host
from node_agent.spool.entries import boot_number
from node_agent.spool.files import HEADER
from node_agent.spool.losses import UNPLACED
from node_agent.spool.spool import Spool
from tests.support import ROOTWARD, wait_for

# These add nothing that could be taken for a stored reading.
SENSORS = {
    "plain": "def read(node):\n    return [1]\n",
    "stream": "import time\ndef read(node):\n    while True:\n        time.sleep(0.1); yield None\n"
    "read.stream = True\n",
}


def stored_readings(result):
    """Of a record's result, or of the stored lists. With several jobs, by job."""
    if isinstance(result, dict) and "top" not in result:
        by_job = {name: stored_readings(job) for name, job in result.items()}
        return by_job if any(by_job.values()) else None
    listed = result["top"] if isinstance(result, dict) else result or ()
    return sorted(int(each) for each in listed if each > 1)


@pytest.mark.parametrize(("name", "nodes"), [("plain", "123"), ("stream", "12")])
def test_owed_readings_reach_the_slots_that_the_release_gave_them(
    tmp_path, start, mosquitto, monkeypatch, name, nodes
):
    shutil.copytree(Path(__file__).parent / "format-1/owing" / name, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("sensor.py").write_text(SENSORS[name])
    expected = json.loads(Path("resumed.json").read_text())["new_boot"]
    expected_slots = {int(n): each for n, each in expected["slots"].items() if each["readings"]}
    broker = "--broker", mosquitto().url
    for node in nodes:
        agent = sys.executable, "-m", "node_agent", "--node", node, *broker
        start(*agent, "--sensor", "sensor.py:read", "--spool", "spool")
    start(*ROOTWARD, "basestation", "service.toml", "--out", "run", *broker, "--patience", 60)

    def final():
        logs = (read_log(Path("run", log)) for log in ("latency.jsonl", "late.jsonl"))
        return {record["slot"]: record for log in logs for record in log}

    def counted():
        by_slot = {slot: stored_readings(record["result"]) for slot, record in final().items()}
        return {slot: readings for slot, readings in by_slot.items() if readings}

    owed = {slot: stored_readings(stored["readings"]) for slot, stored in expected_slots.items()}
    wait_for(lambda: counted() == owed)
    for slot, stored in expected_slots.items():
        record = final()[slot]
        assert (record["slot_at"], record["status"]) == (stored["slot_at"], stored["status"])
        assert set(record.get("incomplete", ())) == set(stored["incomplete"])

    def unplaced():
        lines = read_log(Path("run/dropped.jsonl"))
        return sum(line["periods"] for line in lines if line["reason"] == UNPLACED)

    wait_for(lambda: unplaced() == len(expected["in_no_slot"]))
    assert not list(Path("spool").glob("*.old*"))


def test_readings_with_no_slot_get_one_on_the_boot_that_took_them(tmp_path, monkeypatch):
    stored = Path(__file__).parent / "format-1/owing/plain"
    path = Path(shutil.copy(next(stored.glob("spool/n2-*")), tmp_path))
    with path.open("rb") as file:
        notes = [array[2] for array in msgpack.Unpacker(file) if array[0] is None]
    boot = boot_number([note["clock"] for note in notes if "clock" in note][-1])
    monkeypatch.setattr(host, "uptime", time.monotonic)
    spool = Spool(path, 10**6, 64)
    spool.open(boot)
    timed = [entry for entry in spool.entries(lambda entry: False) if entry.boot == boot]
    spool.close()
    assert len(timed) == 18
    # A reading has the wall time at which it was taken, so the two differ by one offset.
    offsets = [entry.batch().readings[0][0] // 100 / 1000 - entry.since for entry in timed]
    assert max(offsets) - min(offsets) < 0.05


def test_a_damaged_spool_of_format_1_never_stops_the_agent(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    rng, stored = random.Random(1), Path(__file__).parent / "format-1/owing"
    whole = [path.read_bytes() for path in sorted(stored.glob("*/spool/*.spool"))]
    for number in range(600):
        data = bytearray(rng.choice(whole))
        data[rng.randrange(1, len(data))] ^= 1 << rng.randrange(8)
        (tmp_path / str(number)).mkdir()
        (path := tmp_path / f"{number}/n.spool").write_bytes(data)
        spool = Spool(path, 10**6, 64)
        assert spool.open(1) and spool.is_whole and path.read_bytes() == HEADER
        spool.close()
