"""Sensors that hang, crash and are stopped, in real processes and threads."""

import asyncio
import itertools
import os
import signal
import subprocess
import sys

import psutil
import pytest

from node_agent.model.work import WorkFailed
from node_agent.runtime import host
from node_agent.sensors import allowance, workers
from node_agent.sensors.sensor import Sensor
from tests.node_agent.sensors.support import (
    batches_until,
    config,
    loaded,
    notes,
    samples_of,
    until,
    write,
)
from tests.support import rootward, wait_for

# A call into C that keeps the interpreter's lock, and that no signal but SIGKILL ends.
HOLD_THE_LOCK = (
    "signal.signal(signal.SIGTERM, signal.SIG_IGN); __import__('ctypes').PyDLL(None).sleep(600)"
)
FAULTS = [
    (False, "time.sleep(600)", "gave n"),
    (False, "sys.exit('no bus')", "SystemExit: no bus"),
    (True, HOLD_THE_LOCK, "gave n"),
    (True, "os.kill(os.getpid(), signal.SIGKILL)", "ended by a signal: Killed"),
    (True, "os._exit(3)", "ended with status 3"),
]


@pytest.fixture(autouse=True)
def limits(monkeypatch):
    """Tests have little patience, which a busy host must not exhaust with an import."""
    monkeypatch.setattr("node_agent.sensors.sensor._IMPORT_PATIENCES", 1000)
    monkeypatch.setattr(workers, "_STATUS_S", 30)
    monkeypatch.setattr(workers, "_PROCESS_GRACE_S", 0.1)
    monkeypatch.setattr(workers, "_THREAD_GRACE_S", 0.01)


async def failures_until_it_answers(sensor):
    failures = []
    async with asyncio.timeout(90):
        while True:
            try:
                return failures, await sensor.read(0)
            except WorkFailed as error:
                failures.append(str(error))
                await asyncio.sleep(0.01)


@pytest.mark.parametrize(("own_process", "fault", "said"), FAULTS)
async def test_a_call_that_hangs_or_crashes_is_started_again(
    tmp_path, monkeypatch, own_process, fault, said
):
    # On a busy host, a crash must not be taken for a hang.
    patience = 0.2 if "sleep" in fault else 30
    monkeypatch.setattr("node_agent.sensors.supervisor._FIRST_DELAY", 0.04 / patience)
    code = f"def read(node):\n    if note('call') == 1: {fault}\n    return 1"
    async with loaded(tmp_path, code, own_process=own_process, patience=patience) as sensor:
        # A restart runs the code that was loaded.
        write(tmp_path, "def read(node): return 2")
        failures, batch = await failures_until_it_answers(sensor)
    assert batch.readings == [[1]] and any(said in failure for failure in failures)


async def test_a_late_answer_is_not_taken_for_the_next_calls(tmp_path):
    code = """
        def read(node):
            number = note("call")
            time.sleep(0.3 if number == 1 else 0)
            return number
    """
    async with loaded(tmp_path, code, patience=0.2) as sensor:
        failures, batch = await failures_until_it_answers(sensor)
    assert "gave no answer in 0.2 s" in failures[0] and batch.readings[0][0] > 1


async def test_a_driver_that_is_slow_to_open_gets_more_time(tmp_path):
    code = """
        import functools
        device = functools.cache(lambda: (note("open"), time.sleep(0.5)))
        def read(node): return device()[0]
    """
    async with loaded(tmp_path, code, patience=0.1) as sensor:
        await failures_until_it_answers(sensor)
    assert len(notes(tmp_path)) <= 3


async def test_an_import_that_hangs_fails_and_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr("node_agent.sensors.sensor._IMPORT_PATIENCES", 12)
    code = f"if note('import') == 1: {HOLD_THE_LOCK}\ndef read(node): return 1"
    sensor = Sensor("n", write(tmp_path, code), 1000, own_process=True)
    with pytest.raises(WorkFailed, match=r"loading its sensor did not end in 1\.2 s"):
        await sensor.load(config(patience=0.1))
    await sensor.load(config())
    assert (await sensor.read(0)).readings == [[1]]
    await sensor.close()


async def test_hung_threads_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(allowance, "_MOST_S", 0)
    code = "def read(node):\n    note('call')\n    time.sleep(600)"
    async with loaded(tmp_path, code, patience=0.02) as sensor, asyncio.timeout(90):
        said = ""
        while "has hung 8 times" not in said:
            with pytest.raises(WorkFailed) as failure:
                await sensor.read(0)
            said = str(failure.value)
            await asyncio.sleep(0.005)
    assert len(notes(tmp_path)) == 8


def test_an_allowance_shrinks_again_unless_it_is_needed():
    slow, mended = allowance.Allowance(3), allowance.Allowance(3)
    for each, _ in itertools.product((slow, mended), range(3)):
        each.ran_out(patience=5)
    for _ in range(100):
        slow.kept(silent_s=50, ran_s=60)
        mended.kept(silent_s=0, ran_s=60)
    assert (slow.seconds(5), mended.seconds(5)) == (120, 15)


@pytest.mark.parametrize(
    ("own_process", "fault", "said"),
    [*FAULTS, (True, "raise OSError('no bus')", "OSError: no bus"), (False, "return", "ended")],
)
async def test_a_stream_that_fails_loses_nothing_and_is_started_again(
    tmp_path, own_process, fault, said
):
    code = f"""
        def read(node):
            start = note("start")
            yield from range(10 * start, 10 * start + 3)
            if start == 1: {fault}
            while True: yield time.sleep(0.005)
        read.stream = True
    """
    async with loaded(tmp_path, code, own_process=own_process, patience=0.2) as sensor:
        batches = await batches_until(sensor, lambda samples: 22 in samples)
    assert samples_of(batches)[:6] == [10, 11, 12, 20, 21, 22]
    assert all(a.until == b.since for a, b in itertools.pairwise(batches))
    assert all(each.since <= time < each.until for each in batches for time in each.times)
    gaps = [gap for batch in batches for gap in batch.gaps]
    restarted_at = [time for batch in batches for time in batch.times][3]
    assert any(said in gap.reason and gap.until == restarted_at for gap in gaps)
    assert not any(batch.lost for batch in batches)


async def test_a_hang_just_before_a_batch_ends_is_a_gap_in_that_batch(tmp_path):
    code = "def read(node):\n    yield 1; note('hung'); time.sleep(600)\nread.stream = True"
    async with loaded(tmp_path, code, patience=1) as sensor:
        await until(lambda: notes(tmp_path))
        batch = await sensor.read(host.uptime())
    assert batch.gaps[-1][:2] == (batch.times[0], batch.until)


async def test_a_frozen_stream_has_not_stalled(tmp_path):
    code = """
        def read(node):
            while True: yield note("sample")
        read.stream = True
    """
    async with loaded(tmp_path, code, own_process=True) as sensor:
        await until(lambda: len(notes(tmp_path)) > 1)
        await sensor.freeze()
        batch = await sensor.read(host.uptime())
    assert batch.times and not batch.gaps


async def test_a_slow_stream_is_not_restarted_over_and_over(tmp_path):
    code = """
        def read(node):
            note("start")
            for number in itertools.count():
                yield number
                time.sleep(0.25)
        read.stream = True
    """
    async with loaded(tmp_path, code, patience=0.05) as sensor:
        await batches_until(sensor, lambda samples: 4 in samples)
    assert len(notes(tmp_path)) <= 3


@pytest.mark.parametrize("own_process", [False, True])
async def test_a_stream_that_overflows_reports_the_loss(tmp_path, own_process):
    code = """
        def read(node):
            if note("start") == 1: yield from itertools.repeat(0.5)
            while True: yield time.sleep(0.005) or 1
        read.stream = True
    """
    options = {"own_process": own_process, "patience": 0.5, "max_bytes": 90_000}
    async with loaded(tmp_path, code, **options) as sensor:
        await until(lambda: len(notes(tmp_path)) == 2)
        batches = await batches_until(sensor, len)
    assert "90,000 bytes" in batches[0].lost and batches[0].gaps[0].reason == batches[0].lost
    assert set(samples_of(batches)) == {1} and not any(batch.lost for batch in batches[1:])


STREAM = """
    import subprocess
    {handler}
    {define} read(node):
        note(os.getpid()), note(subprocess.Popen(["sleep", "600"]).pid)
        try:
            yield 1
            {wait}
        finally:
            note("cleaning"), time.sleep(0.1), note("clean")
    read.stream = True
"""
HANDLER = "signal.signal(signal.SIGTERM, lambda *_: (note('handler'), sys.exit()))"


def have_ended(pids):
    def has_ended(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, pids))


@pytest.mark.parametrize("signalled", [False, True], ids=["agent", "whole unit"])
@pytest.mark.parametrize(
    ("handler", "define", "wait"),
    [(HANDLER, "def", "time.sleep(600)"), ("", "async def", "await asyncio.sleep(600)")],
    ids=["handler", "async"],
)
async def test_a_stop_lets_a_stream_clean_up_once(
    tmp_path, monkeypatch, handler, define, wait, signalled
):
    monkeypatch.setattr(workers, "_PROCESS_GRACE_S", 60)
    code = STREAM.format(handler=handler, define=define, wait=f"note('waiting'); {wait}")
    async with loaded(tmp_path, code, own_process=True) as sensor:
        await until(lambda: "waiting" in notes(tmp_path))
        if signalled:
            os.kill(int(notes(tmp_path)[0]), signal.SIGTERM)
            await until(lambda: "cleaning" in notes(tmp_path))
            assert (await sensor.read(host.uptime())).readings == [[1]]
    assert notes(tmp_path)[3:] == [*(["handler"] if handler else []), "cleaning", "clean"]
    await until(lambda: have_ended(notes(tmp_path)[:2]))


AGENT = """
import asyncio, sys
from node_agent.sensors.sensor import Sensor
from tests.node_agent.sensors.support import config

async def main():
    sensor = Sensor("n", sys.argv[1], 1000, own_process=True)
    await sensor.load(config())
    await asyncio.sleep(600)

asyncio.run(main())
"""


def test_a_hung_process_and_its_own_children_end_with_a_killed_agent(tmp_path):
    wait = HOLD_THE_LOCK.replace("; ", "; import ctypes; note('hung'); ")
    code = STREAM.format(handler="", define="def", wait=wait)
    with subprocess.Popen([sys.executable, "-c", AGENT, write(tmp_path, code)]) as agent:
        try:
            wait_for(lambda: "hung" in notes(tmp_path))
        finally:
            agent.kill()
    wait_for(lambda: have_ended(notes(tmp_path)[:2]))


@pytest.mark.parametrize(
    ("command", "said"), [("calibrate --link-rate 1Mbit/s", "808"), ("check-reducer", "passed")]
)
def test_commands_listen_to_a_stream_for_a_period_from_its_first_sample(tmp_path, command, said):
    code = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        async def read(node):
            await asyncio.sleep(0.6)
            for number in range(808): yield number
            await asyncio.sleep(600)
        read.stream = True
    """
    write(tmp_path, code)
    (tmp_path / "s.toml").write_text(
        '[network]\nnodes = 3\n[readings]\nsensor = "s.py:read"\n[run]\nperiod = 0.5\n'
    )
    done = rootward(*command.split(), "s.toml", cwd=tmp_path)
    assert said in done.stdout + done.stderr and "synthetic" not in done.stdout + done.stderr
