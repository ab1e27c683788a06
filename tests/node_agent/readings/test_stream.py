import queue
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from basestation.readings.windows import cut_windows
from node_agent.model.work import WorkFailed
from node_agent.readings.source import LocalFiles, Source
from node_agent.readings.stream import SampleStream, Windows
from tests.node_agent.readings.test_sensors import job, read
from tests.support import rootward, wait_for

SAMPLES = st.lists(st.tuples(st.sampled_from("ab"), st.none() | st.integers(0, 9)).map(list))


@given(st.lists(SAMPLES), st.integers(2, 5))
def test_windows_are_those_of_a_table_wherever_the_periods_end(periods, segment):
    periods = [[["a", 0]] * segment, *periods]
    windows = Windows(segment, True, 100)
    cut = [window for samples in periods for window in windows.cut(samples)]
    whole = {"n": {1: [sample for samples in periods for sample in samples]}}
    assert sorted(cut) == sorted(cut_windows(None, whole, segment, True)["n"][1])


def test_a_sample_belongs_to_the_period_in_which_it_came():
    feed = queue.Queue()

    def samples():
        while (sample := feed.get()) != "end":
            yield sample
            feed.task_done()

    stream, instants = SampleStream(samples, 1000), []
    assert stream.take(time.monotonic()) == []
    for sample in (1, {"accel": 2.5}, 3):
        feed.put(sample), feed.join()
        instants.append(time.monotonic())
    assert [stream.take(instants[at]) for at in (1, 1, 2)] == [[1, {"accel": 2.5}], [], [3]]
    feed.put("end")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("while True: yield 0.5", "10,000 bytes of its spool.*discarded: 1,111"),
        ("yield 1; raise OSError('no device')", "no device; samples discarded: 1"),
        ("yield 1", "its stream ended"),
    ],
)
async def test_a_stream_that_breaks_off_fails_its_slot_and_is_started_again(tmp_path, body, said):
    starts = tmp_path / "starts"
    (tmp_path / "s.py").write_text(
        f"def read(node):\n    with open({str(starts)!r}, 'a') as f: f.write('x')\n"
        f"    {body}\nread.stream = True\n"
    )
    source = Source("n", LocalFiles(None, f"{tmp_path}/s.py:read", tmp_path / "spool", 10_000))
    source.prepare(job("stats"))
    wait_for(lambda: source.recorder._sensor._stream.failure)
    for _ in range(2):
        with pytest.raises(WorkFailed, match=said):
            await source.sensed(read(1))
    wait_for(lambda: starts.read_text() == "xx")


@pytest.mark.parametrize("command", ["calibrate --link-rate 1Mbit/s", "check-reducer"])
def test_a_stream_is_listened_to_for_a_period(tmp_path, command):
    (tmp_path / "s.py").write_text(
        "import time\ndef read(node):\n    yield from map(float, range(808))\n"
        "    time.sleep(600)\nread.stream = True\n"
    )
    (tmp_path / "s.toml").write_text(
        '[network]\nnodes = 3\n[job]\nreducer = "spectrum"\nsegment = 16\nsample_rate = 808\n'
        '[readings]\nsensor = "s.py:read"\n[run]\nperiod = 1\n'
    )
    done = rootward(*command.split(), "s.toml", cwd=tmp_path)
    assert "100" in done.stdout + done.stderr and "synthetic" not in done.stdout + done.stderr
