"""Outages, with real processes."""

import json
import signal
from datetime import datetime

import pytest

from basestation.runlog.logfile import read_log
from node_agent.model.names import token
from tests.basestation.rounds.cluster import LIVE, listener, spooled
from tests.support import logged, rootward, wait_for

PERIOD = 0.3
STREAM = """
import itertools, pathlib, time

LOADED = time.time()

def count(node):
    pathlib.Path(f"{node}.loaded").write_text(str(LOADED))
    for sample in itertools.count():
        yield f"{node}/{sample}"
        time.sleep(0.005)

count.stream = True
"""
# A generator goes on after a sample only if the agent has taken it.
NOTED_STREAM = """
import time

def count(node):
    while True:
        yield (sample := f"{node}/{time.monotonic_ns():020}")
        with open(f"{node}.taken", "a") as file:
            print(sample, file=file)
        time.sleep(0.005)

count.stream = True
"""


def final(folder):
    records = *logged(folder), *read_log(folder / "late.jsonl")
    return {record["slot"]: record for record in records}


def test_the_slots_of_an_outage_are_completed_published_and_reported(cluster, tmp_path):
    client, run = listener(cluster, "rootward/default/late"), tmp_path / "run"
    flags = *LIVE, "--period", PERIOD, "--patience", 30
    cluster.agent(1, *LIVE)
    leaf, base = cluster.agent(2, *LIVE), cluster.base(*flags)
    cluster.next_record(lambda record: record["status"] == "complete")
    base.kill(), base.wait(), leaf.kill(), leaf.wait()
    # The leaf starts again with no basestation to tell it the period.
    spool = tmp_path / f"spool/{token('2')}.spool"
    last = spooled(spool)
    cluster.agent(2, *LIVE)
    wait_for(lambda: spooled(spool) > last + 2)
    read = [line for node in "12" for line in (tmp_path / f"{node}.read").read_text().split()]
    base = cluster.base(*flags)

    def counted():
        return [reading for record in final(run).values() for reading in record["result"] or ()]

    # The kill may have come between the sensor's answer and the spool.
    wait_for(lambda: len(set(read) - set(counted())) <= 1 and read[-1] in counted())
    base.terminate(), base.wait()
    assert len(counted()) == len(set(counted()))
    late = list(read_log(run / "late.jsonl"))
    wait_for(lambda: client.loop(0.02) or client.heard)
    heard = json.loads(client.heard[0].payload)
    assert heard in late and heard["late"]
    first, *_, newest = sorted(final(run).values(), key=lambda record: record["slot"])
    apart = datetime.fromisoformat(newest["slot_at"]) - datetime.fromisoformat(first["slot_at"])
    assert apart.total_seconds() == pytest.approx(
        (newest["slot"] - first["slot"]) * PERIOD, abs=0.01
    )
    slots = len({record["slot"] for record in late})
    assert f"with the late records of {slots} slots" in rootward("report", run).stdout


def test_an_agent_that_is_cut_off_logs_its_sensors_failure(cluster, tmp_path):
    cluster.agent(1, *LIVE)
    leaf, base = cluster.agent(2, *LIVE), cluster.base(*LIVE, "--period", PERIOD)
    cluster.next_record(lambda record: record["status"] == "complete")
    base.kill(), base.wait()
    (tmp_path / "2.broken").touch()
    wait_for(lambda: "no such device" in leaf.said())


def test_a_stream_loses_no_sample_while_the_broker_is_frozen(cluster, tmp_path):
    (tmp_path / "stream.py").write_text(STREAM)
    live, run = ("--sensor", "stream.py:count", *LIVE[2:]), tmp_path / "run"
    cluster.agent(1, *live), cluster.agent(2, *live)
    cluster.base(*live, "--period", PERIOD, "--patience", 30)
    began = cluster.next_record()["slot"]
    cluster.broker.send_signal(signal.SIGSTOP)
    wait_for(lambda: spooled(tmp_path / f"spool/{token('2')}.spool") > began + 4)
    cluster.broker.send_signal(signal.SIGCONT)

    def is_unbroken():
        records = sorted(final(run).items())
        results = (sorted(int(x[2:]) for x in r["result"] or () if x[0] == "2") for _, r in records)
        samples = [sample for result in results for sample in result]
        # The samples from before the log's first period are in no slot.
        return records[-1][0] > began + 5 and samples == list(range(samples[0], samples[-1] + 1))

    wait_for(is_unbroken)
    assert any(read_log(run / "late.jsonl"))


@pytest.mark.soak
def test_an_orderly_restart_loses_no_sample_of_a_stream(cluster, tmp_path):
    (tmp_path / "stream.py").write_text(NOTED_STREAM)
    live, run = ("--sensor", "stream.py:count", *LIVE[2:]), tmp_path / "run"
    flags = *live, "--period", PERIOD, "--patience", 30
    cluster.agent(1, *live)
    leaf, base = cluster.agent(2, *live), cluster.base(*flags)
    cluster.next_record()
    for process in (leaf, base):
        process.terminate(), process.wait()
    taken = {each for node in "02" for each in (tmp_path / f"{node}.taken").read_text().split()}
    cluster.agent(2, *live), cluster.base(*flags)

    def counted():
        return [sample for record in final(run).values() for sample in record["result"] or ()]

    def is_lossless():
        """Samples from before the log's first period are not of the log."""
        for node in "02":
            own = sorted(each for each in taken if each[0] == node)
            first = min(each for each in counted() if each[0] == node)
            if not {each for each in own if each >= first} <= set(counted()):
                return False
        return True

    wait_for(is_lossless)
    assert len(counted()) == len(set(counted()))
    assert not list(read_log(run / "dropped.jsonl"))


def test_the_samples_that_a_killed_agent_held_are_reported_once(cluster, tmp_path):
    (tmp_path / "stream.py").write_text(STREAM)
    live, run = ("--sensor", "stream.py:count", *LIVE[2:]), tmp_path / "run"
    flags = *live, "--period", PERIOD, "--patience", 30
    cluster.agent(1, *live)
    leaf, base = cluster.agent(2, *live), cluster.base(*flags)

    def dropped():
        return [(line["node"], line["periods"]) for line in read_log(run / "dropped.jsonl")]

    first = wait_for(lambda: logged(run))[0]
    assert (first["slot"], first["status"]) == (1, "complete")
    assert {sample[0] for sample in first["result"]} == set("012")
    cluster.next_record()
    assert not dropped()
    leaf.kill(), leaf.wait()
    cluster.agent(2, *live)
    assert wait_for(dropped) == [("2", 1)]
    # The root stops with the basestation. The next one hears the leaf's count again.
    base.kill(), base.wait()
    cluster.base(*flags)
    wait_for(lambda: len(dropped()) > 1)
    cluster.next_record(lambda record: record["status"] == "complete")
    cluster.next_record()
    assert dropped() == [("2", 1), ("0", 1)]

    def restart_of(node):
        """A stream counts from 0 again when its agent restarts. A late round may bring that."""
        holding = (r for r in final(run).values() if f"{node}/0" in (r["result"] or ()))
        return next((r for r in holding if r["slot"] > 1), None)

    wait_for(lambda: restart_of("0") and restart_of("2"))
    for node in "02":
        record = restart_of(node)
        assert node not in record["missing"]
        began = datetime.fromisoformat(record["slot_at"]).timestamp() - PERIOD
        # A stream that begins as a period ends runs through all of that of its first sample.
        if float((tmp_path / f"{node}.loaded").read_text()) > began + PERIOD / 4:
            assert record["status"] == "partial" and node in record["incomplete"]
