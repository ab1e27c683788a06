import asyncio
import contextlib
import math
import re

import pytest

from node_agent.model.config import JobSpec, ReducerSpec, RunConfig
from node_agent.model.slots import Epoch, Timetable
from node_agent.model.work import Incomplete, Prepare, Read, WorkFailed
from node_agent.readings import recorder
from node_agent.readings.source import LocalFiles, Source, pack_shard
from node_agent.runtime import host

NO_PERIOD = Timetable(7, [Epoch(1, 0.0, 0.0)])
COUNTER = "import itertools, time\ncount = itertools.count(1)\nread = lambda node: next(count)"
STREAM = """
import itertools, time

def read(node):
    for sample in itertools.count():
        yield sample
        time.sleep(0.05)

read.stream = True
"""


def job(name, **options):
    return RunConfig("real", [JobSpec("", ReducerSpec(name, options), "")], "sensor", "", 30.0)


STATS = job("stats")


@contextlib.asynccontextmanager
async def running(folder, code, config=STATS, on_mended=None):
    (folder / "s.py").write_text(code)
    source = Source("n", LocalFiles(None, f"{folder}/s.py:read", folder / "spool"), on_mended)
    async with source.recorder.running():
        with contextlib.suppress(WorkFailed):
            await source.prepare(Prepare(config, NO_PERIOD))
        yield source.recorder


def read(number=1, config=STATS, replay_only=False):
    return Read(config, [], number, replay_only, NO_PERIOD)


async def test_a_round_gets_the_same_readings_however_often_it_asks(tmp_path):
    async with running(tmp_path, COUNTER) as first:
        assert [await first.read(read(number)) for number in (1, 1, 2)] == [[[1]], [[1]], [[2]]]
    async with running(tmp_path, "read = lambda node: 9") as second:
        standing = second.standing(host.uptime())
        assert (standing.timetable.series, standing.highest) == (7, 2) and standing.age_s < 600
        assert await second.read(read(2)) == [[2]]
        with pytest.raises(WorkFailed, match="no readings of this slot"):
            await second.read(read(3, replay_only=True))
        assert await second.read(read(3)) == [[9]]


async def test_a_round_that_is_given_up_loses_no_reading(tmp_path):
    slow = COUNTER.replace("next(count)", "time.sleep(0.2) or next(count)")
    async with running(tmp_path, slow) as sensor:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(sensor.read(read()), 0.1)
        assert await sensor.read(read()) == [[1]]


async def test_without_a_period_a_stream_loses_nothing_in_a_stop(tmp_path):
    async with running(tmp_path, STREAM) as first:
        (before,) = await first.read(read(1))
        await asyncio.sleep(0.3)
    async with running(tmp_path, STREAM.replace("count()", "count(1000)")) as second:
        await asyncio.sleep(0.1)
        (after,), reason = await second.read(read(2))
        quick = await second.read(read(3))
    earlier = [sample for sample in before + after if sample < 1000]
    assert earlier == list(range(len(earlier))) and len(earlier) > len(before)
    assert 1000 in after and "stopped" in reason
    assert (quick.readings if isinstance(quick, Incomplete) else quick)[0]


async def test_a_second_agent_leaves_the_spool_alone_until_the_first_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_HANDOVER_S", 0.05)
    stop = asyncio.Event()

    async def first_agent():
        async with running(tmp_path, COUNTER) as first:
            await first.read(read(1))
            has_read.set()
            await stop.wait()

    has_read, task = asyncio.Event(), asyncio.create_task(first_agent())
    await has_read.wait()
    async with running(tmp_path, "read = lambda node: 9") as second:
        with pytest.raises(WorkFailed, match="another agent"):
            await second.read(read(1))
        stop.set()
        await task
        while not second.standing(0).timetable:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        assert await second.read(read(1)) == [[1]]


async def test_a_sensor_that_cannot_be_loaded_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_RELOAD_S", 0.05)
    code, mended = f"open({str(tmp_path / 'device')!r}).close()\n{COUNTER}", asyncio.Event()
    async with running(tmp_path, code, on_mended=mended.set) as sensor:
        with pytest.raises(WorkFailed, match="FileNotFoundError"):
            await sensor.read(read())
        (tmp_path / "device").touch()
        await asyncio.wait_for(mended.wait(), 60)
        assert await sensor.read(read()) == [[1]]


async def test_a_sensor_that_a_new_log_refused_is_not_read_for_that_log(tmp_path):
    old = Timetable(7, [Epoch(1, 0.05, 0.0)], host.uptime())
    async with running(tmp_path, COUNTER) as first:
        await first.prepare(STATS, old)
        with pytest.raises(WorkFailed, match="differs"):
            await first.prepare(STATS._replace(dataset="other:read"), old._replace(series=8))
    source = Source("n", LocalFiles(None, f"{tmp_path}/s.py:read", tmp_path / "spool"), None)
    async with source.recorder.running():
        await asyncio.sleep(0.3)
        assert (await source.recorder.holdings(old._replace(series=8), 1, 1000)).held == []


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
    async with running(tmp_path, f"import math\nread = lambda node: {given}", config) as sensor:
        assert re.search(said, *await sensor.read(read(1, config)))

    config = config._replace(source="table", dataset="d")
    (tmp_path / "share").write_bytes(pack_shard("n", "d", {1: eval(given, {"math": math})}))
    source = Source("n", LocalFiles(tmp_path / "share"), None)
    await source.prepare(Prepare(config))
    assert re.search(said, *source.stored(read(1, config)))


@pytest.mark.parametrize(
    "share", [pack_shard("other", "x", {}), pack_shard("n", "old", {}), b"a,b\n"]
)
async def test_the_wrong_file_of_readings_is_refused(tmp_path, share):
    (tmp_path / "share").write_bytes(share)
    config = STATS._replace(source="table", dataset="x")
    with pytest.raises(WorkFailed, match="--readings"):
        await Source("n", LocalFiles(tmp_path / "share"), None).prepare(Prepare(config))
