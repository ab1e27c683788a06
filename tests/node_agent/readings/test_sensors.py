import asyncio
import math
import os
import re
import threading
import time

import msgpack
import pytest

from node_agent.model.config import JobSpec, ReducerSpec, RunConfig
from node_agent.model.work import Read, WorkFailed
from node_agent.readings.source import LocalFiles, Source, pack_shard
from node_agent.reducers.process import perform
from node_agent.runtime import usercode

STATS = RunConfig("real", [JobSpec("", ReducerSpec("stats", {}, ""), "")], "sensor", "", 30.0)


def sensor(folder, body, **files):
    (folder / "s.py").write_text(f"import itertools, math, time\ndef read(node):\n    {body}\n")
    source = Source("n", LocalFiles(sensor=f"{folder}/s.py:read", spool=folder / "spool", **files))
    source.prepare(STATS)
    return source


def read(number=1, config=STATS, **more):
    return Read(config, None, 7, number, **more)


@pytest.mark.parametrize("ago", [3600, -3600])
async def test_a_source_knows_the_slot_and_age_of_its_last_readings(tmp_path, ago):
    assert sensor(tmp_path, "return 1").recorder.standing(0) is None
    (tmp_path / "spool").write_bytes(msgpack.packb([7, 3, [1.0]]) + msgpack.packb([7, 4, [2.0]]))
    os.utime(tmp_path / "spool", (time.time() - ago,) * 2)
    source = sensor(tmp_path, "return 1")
    series, slot, age, *_ = source.recorder.standing(time.monotonic())
    assert (series, slot) == (7, 4)
    assert max(ago, 0) <= age < max(ago, 0) + 600
    await source.recorder.read(read(5))
    assert source.recorder.standing(time.monotonic())[:3] == (7, 5, pytest.approx(0, abs=600))


async def test_a_replay_never_calls_the_sensor(tmp_path):
    await sensor(tmp_path, "return 1").recorder.read(read(1))
    source = sensor(tmp_path, "return 2")
    assert await source.recorder.read(read(1, replay_only=True)) == [1]
    with pytest.raises(WorkFailed, match="no readings of this slot"):
        await source.recorder.read(read(2, replay_only=True))
    assert source.recorder.standing(0)[:2] == (7, 1)


def job(name, **options):
    return STATS._replace(jobs=[JobSpec("", ReducerSpec(name, options), "")])


@pytest.mark.parametrize(
    ("config", "given", "readings"),
    [
        (STATS, "[0, 85.0, ' Err', 100, 101, math.inf]", [0, None, None, 100, None, None]),
        (job("stats", grouped=True), "[(85, 1), ('t', 85)]", [[85, 1], None]),
        (job("spectrum", segment=8), "[[1] * 7 + [-5], [2] * 8]", [None, [2] * 8]),
    ],
)
async def test_error_codes_are_skipped_also_in_a_replay(tmp_path, config, given, readings):
    screened = config.jobs[0]._replace(missing_values=["err", 85], valid_range=(0, 100))
    config = config._replace(jobs=[screened])
    assert await sensor(tmp_path, f"return {given}").recorder.read(read(1, config)) == readings
    again = sensor(tmp_path, "return 1")
    assert await again.recorder.read(read(1, config, replay_only=True)) == readings


REFUSED = [
    (job("quantiles"), "[1, 1e301]", "1e\\+301 is not a number from"),
    (job("quantiles", grouped=True), "[['a', -1e301]]", "is not a number from"),
    (job("spectrum", segment=8), "[[1e200] + [0] * 7]", "is not a number from"),
    (job("histogram"), "[-math.inf]", "not a finite number"),
    (job("distinct"), "['x' * 10_001]", "10,000 characters"),
    (job("stats", grouped=True), "[[i, 1] for i in range(100_000)]", "100,000 groups"),
    (job("stats", grouped=True), "[['x' * 1001, 1]]", "1,000 characters"),
    (job("histogram", bins=10_000, grouped=True), "[[i, 1] for i in range(2000)]", "16 MB"),
]


@pytest.mark.parametrize(("config", "given", "said"), REFUSED)
async def test_a_node_refuses_what_the_reducer_cannot_take(tmp_path, config, given, said):
    with pytest.raises(WorkFailed, match=said):
        await sensor(tmp_path, f"return {given}").recorder.read(read(1, config))
    (tmp_path / "spool").write_bytes(msgpack.packb([7, 1, eval(given, {"math": math})]))
    with pytest.raises(WorkFailed, match=said):
        await sensor(tmp_path, "return []").recorder.read(read(1, config))

    config = config._replace(source="table", dataset="d")
    (tmp_path / "share").write_bytes(pack_shard("n", "d", {1: eval(given, {"math": math})}))
    source = Source("n", LocalFiles(tmp_path / "share"))
    source.prepare(config)
    assert re.search(said, *source.stored(read(1, config)))


def test_a_reducer_follows_the_basestations_copy(tmp_path):
    file, own = tmp_path / "r.py", f"{tmp_path}/r.py:R"

    def write(answer):
        file.write_text(f"class R:\n    lift = merge = finish = empty = lambda *_: {answer}")
        return ReducerSpec("R", {}, usercode.digest(own))

    new, old = write(2), write(1)
    assert perform((own,), old, "finish", None) == 1
    with pytest.raises(WorkFailed, match="differs from the basestation's copy"):
        perform((own,), new, "load", None)
    write(2)
    assert [perform((own,), spec, "finish", None) for spec in (old, new)] == [1, 2]


@pytest.mark.parametrize("turns", [0, 1])
async def test_a_stop_is_not_lost_when_the_sensor_has_just_answered(tmp_path, turns):
    source = sensor(tmp_path, "time.sleep(0.05); return 1")
    before = set(threading.enumerate())
    reading = asyncio.create_task(source.recorder.read(read()))
    await asyncio.sleep(0)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    for _ in range(turns):
        await asyncio.sleep(0)
    stopped = reading.cancel()
    await asyncio.wait([reading])
    assert reading.cancelled() == stopped
