"""Plain sensors, as people write them."""

import asyncio
import sys

import pytest

from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.model.work import WorkFailed
from node_agent.runtime import host
from node_agent.sensors.sensor import Sensor, sensor_digest
from tests.node_agent.sensors.support import config, job, loaded, notes, until, write

BOTH = pytest.mark.parametrize("own_process", [False, True], ids=["thread", "process"])


async def given(folder, body, *jobs, **options):
    async with loaded(folder, f"def read(node):\n    {body}", *jobs, **options) as sensor:
        return (await sensor.read(0)).readings


@pytest.mark.parametrize(
    ("spec", "returned", "readings"),
    [
        (
            job(grouped=True),
            "[('t', 20), ('h', None), ('p', math.nan)]",
            [["t", 20], None, None],
        ),
        (job(grouped=True), "[None, (None, 1), (math.nan, 1), [7, 0]]", [None] * 3 + [[7, 0]]),
        (job(grouped=True), "[('t', __import__('numpy').float32('nan'))]", [None]),
        (
            job("spectrum", segment=8),
            "[[1] * 7 + [None], [2] * 8, [math.nan] * 8]",
            [None, [2] * 8, None],
        ),
        (job("spectrum", segment=8, grouped=True), "[('a', [None] * 8), ('b', None)]", [None] * 2),
        (JobSpec("", ReducerSpec("Own", {}, "digest"), ""), "[(1, None)]", [[1, None]]),
        (job(), "__import__('numpy').array(2.5)", [2.5]),
        (job(), "__import__('fractions').Fraction(1, 4)", [0.25]),
        (job(), "map(__import__('decimal').Decimal, ['1.25', 'NaN'])", [1.25, None]),
    ],
)
async def test_numbers_count_and_none_and_nan_are_skipped(tmp_path, spec, returned, readings):
    assert await given(tmp_path, f"return {returned}", spec) == [readings]


@pytest.mark.parametrize(
    ("spec", "returned", "readings"),
    [
        (job(), "[0, 85.0, ' Err', 100, 101, math.inf]", [0, None, None, 100, None, None]),
        (job(), "__import__('decimal').Decimal(85)", [None]),
        (job(grouped=True), "[(85, 1), ('t', 85)]", [[85, 1], None]),
        (job("spectrum", segment=8), "[[1] * 7 + [-5], [2] * 8]", [None, [2] * 8]),
    ],
)
async def test_error_codes_are_skipped(tmp_path, spec, returned, readings):
    spec = spec._replace(missing_values=["err", 85], valid_range=(0, 100))
    assert await given(tmp_path, f"return {returned}", spec) == [readings]


@pytest.mark.parametrize(
    ("spec", "returned", "said"),
    [
        (job("quantiles"), "[1, 1e301]", "1e+301 is not a number from"),
        (job("quantiles", grouped=True), "[['a', -1e301]]", "is not a number from"),
        (job("spectrum", segment=8), "[[1e200] + [0] * 7]", "is not a number from"),
        (job("histogram"), "[-math.inf]", "not a finite number"),
        (job("distinct"), "['x' * 10_001]", "10,000 characters"),
        (job(grouped=True), "[[i, 1] for i in range(10_001)]", "10,001 groups"),
        (job(grouped=True), "[['x' * 1001, 1]]", "1,000 characters"),
        (job("histogram", bins=10_000, grouped=True), "[[i, 1] for i in range(2000)]", "16 MB"),
        (job(), "2**64", "over 64 bits"),
        (job(), "-2**63 - 1", "over 64 bits"),
        (job(), "[1j]", "cannot be a complex"),
        (job(), "[('a', itertools.count())]", "cannot be a count"),
        (job(), "chr(0xD800)", "surrogates"),
        (job(), "{(1, 2): 3}", "unhashable"),
    ],
)
async def test_what_cannot_travel_or_be_reduced_is_refused(tmp_path, spec, returned, said):
    (reason,) = await given(tmp_path, f"return {returned}", spec)
    assert reason.startswith("its readings were refused: ") and said in reason


@pytest.mark.parametrize(
    "returned",
    ["itertools.count(0.5)", "itertools.repeat(None)", "itertools.repeat([1] * 9)", "range(9**19)"],
)
async def test_endless_readings_are_stopped(tmp_path, returned):
    (reason,) = await given(tmp_path, f"return {returned}", max_bytes=10_000)
    assert "10,000 bytes of its spool" in reason


async def test_each_job_gets_its_channel_or_a_reason(tmp_path):
    jobs = [job(channel=name) for name in ("many", "few", "odd", "none")]
    body = "yield {'many': [0.1] * 1080, 'few': 1}; yield None; yield {'few': (2, 3), 'odd': 1j}"
    many, few, odd, none = await given(tmp_path, body, *jobs, max_bytes=10_000)
    assert "do not fit its spool" in many and "cannot be a complex" in odd
    assert (few, none) == ([1, 2, 3], [])
    with pytest.raises(WorkFailed, match="need a dict by channel"):
        await given(tmp_path, "return 1", *jobs)


async def test_a_generators_own_error_is_no_refusal(tmp_path):
    with pytest.raises(WorkFailed, match=r"^reading its sensor gave ValueError"):
        await given(tmp_path, "yield int('x')")


async def test_a_slow_endless_generator_is_closed(tmp_path):
    code = """
        def read(node):
            try:
                while True: yield time.sleep(0.01)
            finally: note("closed")
    """
    async with loaded(tmp_path, code, patience=0.5) as sensor:
        with pytest.raises(WorkFailed, match=r"had not ended after 0\.5 s"):
            await sensor.read(0)
        await until(lambda: notes(tmp_path) == ["closed"])


@BOTH
async def test_objects_that_are_bound_to_a_thread_last(tmp_path, own_process):
    code = """
        import sqlite3
        db, calls = sqlite3.connect(":memory:"), itertools.count()
        def read(node):
            print("what it prints is no reply")
            return db.execute("select ?", [next(calls)]).fetchone()
    """
    async with (
        loaded(tmp_path, code, own_process=own_process) as first,
        loaded(tmp_path, code, own_process=own_process) as second,
    ):
        before = host.uptime()
        batches = [await sensor.read(0) for sensor in (first, first, second)]
    assert [batch.readings for batch in batches] == [[[0]], [[1]], [[0]]]
    assert before < batches[0].since == batches[0].until < batches[1].since < host.uptime()


@BOTH
async def test_an_async_sensors_tasks_run_between_calls(tmp_path, own_process):
    code = """
        task = None
        async def connect():
            await asyncio.sleep(0.05)
            note("connected")
            return 21.5
        async def read(node):
            global task
            if task is None:
                task = asyncio.create_task(connect())
                return []
            return await task
    """
    async with loaded(tmp_path, code, own_process=own_process) as sensor:
        assert (await sensor.read(0)).readings == [[]]
        await until(lambda: notes(tmp_path))
        assert (await sensor.read(0)).readings == [[21.5]]


async def test_an_async_generator_gives_one_rounds_readings(tmp_path):
    code = "async def read(node):\n    yield 1\n    yield await asyncio.sleep(0, 2)"
    async with loaded(tmp_path, code) as sensor:
        assert (await sensor.read(0)).readings == [[1, 2]]


async def test_a_signal_handler_works_in_a_process_and_a_thread_says_why_not(tmp_path):
    code = "signal.signal(signal.SIGTERM, lambda *_: sys.exit())\ndef read(node): return 1"
    async with loaded(tmp_path, code, own_process=True) as sensor:
        assert (await sensor.read(0)).readings == [[1]]
    with pytest.raises(WorkFailed, match="an emulation runs each node's sensor on a thread"):
        async with loaded(tmp_path, code):
            pass


async def test_a_process_imports_what_its_agent_could(tmp_path, monkeypatch):
    (tmp_path / "my_driver.py").write_text("def read(node): return 3")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    async with loaded(tmp_path, "from my_driver import read", own_process=True) as sensor:
        assert (await sensor.read(0)).readings == [[3]]


async def test_a_sensor_follows_the_basestations_copy(tmp_path):
    def version(number):
        reference = write(tmp_path, f"note('import')\ndef read(node): return {number}")
        return config(dataset=sensor_digest(reference))

    second, first = version(2), version(1)
    async with loaded(tmp_path, "note('import')\ndef read(node): return 1") as sensor:
        with pytest.raises(WorkFailed, match="differs from the basestation's copy"):
            await sensor.load(second)
        version(2)
        await sensor.load(first)
        assert (await sensor.read(0)).readings == [[1]] and notes(tmp_path) == ["import"]
        await sensor.load(second)
        assert (await sensor.read(0)).readings == [[2]]
        with pytest.raises(WorkFailed, match="its sensor is 'read', but the scenario's is 'note'"):
            await sensor.load(config(dataset=sensor_digest(f"{tmp_path}/s.py:note")))


async def test_a_load_that_is_cancelled_goes_on(tmp_path):
    reference = write(tmp_path, "note('import'); time.sleep(0.1)\ndef read(node): return 1")
    sensor = Sensor("n", reference, 1000, own_process=False)
    loading = asyncio.create_task(sensor.load(config()))
    await until(lambda: notes(tmp_path))
    loading.cancel()
    await sensor.load(config())
    assert (await sensor.read(0)).readings == [[1]] and notes(tmp_path) == ["import"]
    await sensor.close()
