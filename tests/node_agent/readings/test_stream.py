import queue
from types import SimpleNamespace

import pytest

from node_agent.model.slots import Timetable
from node_agent.model.work import Incomplete, WorkFailed
from node_agent.readings import recorder, sensor, stream
from node_agent.readings.records import as_record, replayed
from node_agent.readings.source import LocalFiles, Source
from tests.node_agent.readings.test_sensors import job, read
from tests.support import wait_for


class Device:
    """A node with a stream that yields what it is fed, on a clock that the test sets.

    Slot 1 begins at 10 s, and a period is 10 s.
    """

    config = job("stats")._replace(patience=5.0)

    def __init__(self, folder, monkeypatch):
        self.now, self.folder, self.feed = 0.0, folder, None
        clock = SimpleNamespace(monotonic=lambda: self.now)
        for module in (recorder, sensor, stream):
            monkeypatch.setattr(module, "time", clock)

        def samples(node):
            feed = self.feed
            while not isinstance(sample := feed.get(), Exception):
                yield sample
                feed.task_done()
            feed.task_done()
            raise sample

        samples.stream = True
        monkeypatch.setattr(sensor.usercode, "load", lambda *_: samples)
        (folder / "s.py").touch()
        self.timetable = Timetable(7, [1], 10.0, 10.0)

    def start(self, at, cut_off=False):
        self.now, self.feed = at, queue.Queue()
        self.source = Source("n", LocalFiles(None, f"{self.folder}/s.py:read", self.folder / "sp"))
        if not cut_off:
            self.source.prepare(self.config, self.timetable)

    def sample(self, *instants):
        """Each sample is the instant at which it came."""
        for self.now in instants:
            self.feed.put(self.now), self.feed.join()

    async def slot(self, slot, **more):
        self.now = max(self.now, self.timetable.instant(slot))
        return await self.source.recorder.read(
            read(slot, self.config, timetable=self.timetable, **more)
        )


@pytest.fixture
def device(tmp_path, monkeypatch):
    return Device(tmp_path, monkeypatch)


async def test_a_sample_belongs_to_its_period_even_if_the_agent_was_held_up(device):
    device.start(-5)
    device.sample(*range(-4, 45, 4))
    assert await device.slot(4) == [32, 36]
    earlier = [await device.slot(slot, replay_only=True) for slot in (1, 2, 3)]
    assert earlier == [[0, 4, 8], [12, 16], [20, 24, 28]]


async def test_the_slot_in_which_a_stream_began_is_incomplete_also_in_the_spool(device):
    device.start(14)
    with pytest.raises(WorkFailed, match="began after"):
        await device.slot(1)
    device.sample(15, 18, 21, 24, 27)
    short = Incomplete([15, 18], "its stream began after the period did")
    assert [await device.slot(2), await device.slot(3)] == [short, [21, 24, 27]]
    device.start(31)
    assert await device.slot(2, replay_only=True) == short


STOPPED = "its agent stopped during the period"


async def test_samples_of_agents_that_stop_in_one_period_count_once_in_its_slot(device):
    device.start(0)
    device.sample(4, 8, 10.5)
    for start, samples in ((12, (13, 14)), (15, ()), (17, (18, 21))):
        device.source.recorder.stop()
        device.start(start)
        device.sample(*samples)
    joined = Incomplete([10.5, 13, 14, 18], STOPPED)
    assert [await device.slot(2, replay_only=True), await device.slot(2)] == [joined] * 2
    assert [await device.slot(1), await device.slot(3)] == [[4, 8], [21]]
    assert device.source.recorder.holdings(1, 4).lost == {}
    device.start(31)
    assert await device.slot(2, replay_only=True) == joined
    assert list(device.source.recorder.holdings(1, 4).lost.values()) == [1]


@pytest.mark.parametrize("back_at", [8, 12, 35])
async def test_a_stopped_agents_samples_count_though_the_next_agent_adds_none(device, back_at):
    device.start(0)
    device.sample(1, 2)
    device.source.recorder.stop()
    device.start(back_at)
    assert await device.slot(1) == ([1, 2], STOPPED)


async def test_a_reboot_within_a_period_loses_no_samples_while_cut_off(device, monkeypatch):
    device.start(0)
    device.sample(1, 2)
    device.source.recorder.stop()
    monkeypatch.setattr(recorder, "clock_id", lambda: "another boot")
    device.start(4, cut_off=True)
    device.sample(5, 9)
    device.now = 15
    device.source.recorder.read_if_due(15)
    wait_for(lambda: not device.source.recorder._sensor.pending)
    assert await device.slot(1) == ([1, 2, 5, 9], STOPPED)
    assert device.source.recorder.holdings(1, 2).lost == {}


def test_the_parts_of_a_slot_are_joined_job_by_job():
    first = as_record(Incomplete([[1], "refused", "broken"], STOPPED), stopped=True)
    second = as_record(Incomplete([[2], [3], "broken"], "began late"), stopped=False)
    config = Device.config._replace(jobs=[Device.config.jobs[0]._replace(channel=c) for c in "abc"])
    assert replayed([first, second], config) == ([[1, 2], [3], "broken"], STOPPED)


async def test_a_stream_that_raises_keeps_its_samples_and_is_started_again(device):
    device.start(0)
    device.sample(1, 2)
    device.feed.put(OSError("no device"))
    wait_for(lambda: device.source.recorder._sensor._stream.failure)
    readings, reason = await device.slot(1)
    assert readings == [1, 2] and "no device" in reason
    device.sample(12, 16)
    assert await device.slot(2) == [12, 16]


async def test_a_steady_stream_that_stalls_is_incomplete_and_then_missing(device):
    device.start(0)
    device.sample(*(n / 2 for n in range(24)))
    assert len(await device.slot(1)) == 20
    assert await device.slot(2) == ([10, 10.5, 11, 11.5, None], "its stream stalled for 8.5 s")
    with pytest.raises(WorkFailed, match=r"stalled for 18\.5 s"):
        await device.slot(3)
    device.sample(*range(38, 50))
    assert await device.slot(4) == ([None, 38, 39], "its stream stalled for 26.5 s")
    assert await device.slot(5) == list(range(40, 50))


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("while True: yield 0.5", "10,000 bytes of its spool.*discarded: 1,112"),
        ("yield None; raise OSError('no device')", "no device"),
        ("yield from ()", "its stream ended"),
    ],
)
async def test_a_stream_that_gives_nothing_usable_fails_its_slot_and_is_started_again(
    tmp_path, body, said
):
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
            await source.recorder.read(read(1))
    wait_for(lambda: starts.read_text() == "xx")
