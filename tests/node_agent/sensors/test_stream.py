"""Which samples and gaps a batch has, on a clock that the test sets. Patience is 5 s."""

import itertools
import random
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from basestation.readings.windows import cut_windows
from node_agent.model.work import Incomplete, WorkFailed
from node_agent.sensors.batch import Gap
from node_agent.sensors.rate import RateMeter
from node_agent.spool import replay
from node_agent.spool.entries import Entry, entry_of
from tests.node_agent.sensors.support import Stream, job


def steady(since, until, pause=0.125):
    return [since + n * pause for n in range(round((until - since) / pause))]


def gaps(times, *instants):
    """Each sample is there only from its time on, as in a live stream."""
    stream, found = Stream(), []
    for since, until in itertools.pairwise((0, *instants)):
        stream.give(time for time in times if since <= time < until)
        found.append([gap[:2] for gap in stream.read(until).gaps])
    return found


def test_a_sample_is_in_the_batch_of_its_time_even_if_the_agent_was_held_up():
    stream = Stream().give(steady(0, 3, 0.5))
    first, again, second = stream.read(1), stream.read(0.5), stream.read(2.25)
    assert (first.since, first.until, first.readings) == (0, 1, [[0, 0.5]])
    assert (again.since, again.until, again.readings, again.gaps) == (1, 1, [[]], [])
    assert (second.since, list(second.times), second.sources) == (1, [1, 1.5, 2], [None])


def test_no_sample_turns_up_later_with_an_earlier_time():
    stream = Stream().give([0.5])
    stream.read(1)
    assert list(stream.give([0.99, 1.5]).read(2).times) == [1, 1.5]


def test_a_hang_in_the_first_seconds_is_a_gap():
    assert gaps(steady(0, 2), 4, 8) == [[(1.875, 4)], [(4, 8)]]
    assert gaps([0.125], 4) == [[(0.125, 4)]]


@pytest.mark.parametrize(("later", "found"), [([], [(3.375, 4)]), ([4.25], [])])
def test_a_pause_at_the_end_of_a_batch_is_judged_once_its_length_is_known(later, found):
    stream = Stream().give(steady(0, 3.5))
    stream.read(2)
    assert not stream.buffer.may_be_stalling(until=3.5, now=3.5, patience=5)
    assert stream.buffer.may_be_stalling(until=4, now=4, patience=5)
    stream.give(later)
    assert not stream.buffer.may_be_stalling(until=4, now=4.5, patience=5)
    assert [gap[:2] for gap in stream.read(4, now=4.5).gaps] == found


def test_a_slow_start_is_a_gap_and_excuses_no_later_one():
    times = steady(8, 15) + steady(19, 40)
    assert gaps(times, 5, 10, 16, 30) == [[(0, 5)], [(5, 8)], [(14.875, 16)], [(16, 19)]]


def test_stalls_do_not_become_usual_by_happening_again():
    times = [time for start in range(0, 400, 10) for time in steady(start, start + 7)]
    assert all(gaps(times, *range(10, 400, 10)))


@pytest.mark.parametrize(("pause", "is_stall"), [(0.875, False), (1.125, True)])
def test_a_fast_stream_may_pause_for_a_second(pause, is_stall):
    (found,) = gaps(steady(0, 5.125) + steady(5 + pause, 10), 10)
    assert bool(found) == is_stall


@pytest.mark.parametrize(
    "times",
    [
        steady(2, 100, 2),
        steady(0, 100, 1.001),
        [start + n / 1000 for start in range(0, 100, 3) for n in range(200)],
        [start + late for start in range(0, 100, 3) for late in (0, 0.75)],
    ],
    ids=["slow", "just over the limit", "bursts", "two devices"],
)
def test_a_stream_that_keeps_its_own_slow_pace_has_no_gap(times):
    assert not any(gaps(times, *range(9, 100, 9)))


def test_a_slow_stream_shows_its_pace_in_two_pauses_and_can_stall_too():
    times = [*range(0, 300, 30), *range(3000, 3090, 30), 3200]
    found = gaps(times, 50, 100, 290, 3010, 3070, 3210)
    assert found == [[(0, 30), (30, 50)], [], [], [(290, 3000)], [], [(3070, 3200)]]


def test_a_failure_is_a_gap_until_the_next_sample_however_short():
    stream = Stream().give(steady(0, 2))
    stream.buffer.fail(2, "raised")
    stream.give(steady(2.25, 4))
    assert stream.read(1.9375).gaps == []
    assert stream.read(2.125).gaps == [Gap(2, 2.125, "raised")]
    assert stream.read(4).gaps == [Gap(2.125, 2.25, "raised")]


def test_an_overflow_is_a_gap_over_all_that_was_dropped():
    stream = Stream(max_bytes=1000).give([0.25])
    stream.read(0.5)
    with pytest.raises(WorkFailed, match="discarded: 112"):
        stream.give(steady(0.75, 1, 0.001))
    batch = stream.give([1.25]).read(1.5)
    assert batch.readings == [[1.25]] and batch.gaps == [Gap(0.75, 1.25, batch.lost)]


SAMPLES = st.lists(st.tuples(st.sampled_from("ab"), st.none() | st.integers(0, 9)).map(list))


@mock.patch.object(RateMeter, "wrong_rate", lambda *_: None)
@given(st.lists(SAMPLES), st.integers(8, 11))
def test_windows_are_those_of_a_table_wherever_the_batches_end(batches, segment):
    batches = [[["a", 0]] * segment, *batches]
    stream, cut = Stream(job("spectrum", segment=segment, grouped=True)), []
    for number, samples in enumerate(batches):
        batch = stream.give([number / 1e6] * len(samples), samples).read((number + 1) / 1e6)
        sources = range(len(samples)) if batch.sources[0] is None else batch.sources[0]
        for window, source in zip(batch.readings[0], sources, strict=True):
            assert samples[source][1] == (window and window[1][-1])
            cut += [window] if window else []
    whole = {"n": {1: [sample for samples in batches for sample in samples]}}
    assert sorted(cut) == sorted(cut_windows(None, whole, segment, True)["n"][1])


@pytest.mark.parametrize("read_in_the_gap", [False, True])
def test_no_window_spans_a_gap(read_in_the_gap):
    stream = Stream(job("spectrum", segment=8, sample_rate=8)).give(steady(0, 0.75))
    if read_in_the_gap:
        stream.read(2)
    assert stream.give(steady(3, 4)).read(4).readings == [[steady(3, 4)]]


def test_channels_are_dealt_out_with_the_index_of_each_reading():
    temperature = job(channel="temp")._replace(valid_range=(0, 21))
    stream = Stream(job("spectrum", "accel", segment=8, sample_rate=8), temperature)
    accel = [{"accel": n} for n in range(30)]

    def batch(since, samples):
        times = steady(since, since + len(samples) / 8)
        return stream.give(times, samples).read(since + len(samples) / 8)

    first = batch(0, [{"temp": 20, "other": 1}, *accel[:6]])
    assert (first.readings, first.sources) == ([[], [20]], [[], [0]])
    second = batch(0.875, [*accel[6:10], {"temp": "hot"}])
    assert second.readings[0] == [list(range(8))] and second.sources == [[1], None]
    assert "'hot' is not a finite number" in second.readings[1]
    third = batch(1.5, [None, *accel[20:28], {"temp": 22}])
    assert third.readings == [[None, list(range(20, 28))], [None, None]]
    assert third.sources == [[0, 8], [0, 9]]
    assert all("need a dict by channel" in reason for reason in batch(2.75, [1]).readings)


def slots(temp_times, until, temp=None):
    """Each slot of 10 s, if `accel` never stops. Each batch becomes a spool's entry."""
    stream = Stream(job(channel="accel"), temp or job(channel="temp"))
    samples = [(time, {"accel": 1}) for time in steady(0, until)]
    samples += [(time, {"temp": time}) for time in temp_times]
    samples += [(time, None) for time in (0.25, 0.5, 0.75) if not temp_times]
    stream.give(*zip(*sorted(samples, key=lambda sample: sample[0]), strict=True))
    for end in range(10, until + 1, 10):
        entry = entry_of(stream.read(end), 1, 1, 0)
        yield replay._joined(
            [replay.Share(entry, end - 10, end, end - 10, end)], "", end, Entry.batch, None
        )


def test_a_channel_that_stops_leaves_its_job_incomplete_and_then_without_the_node():
    before, stopped, without, back, after = slots(steady(0, 15, 0.5) + steady(35, 50, 0.5), 50)
    assert not isinstance(before, Incomplete) and not isinstance(after, Incomplete)
    assert stopped.readings[1] == steady(10, 15, 0.5) and "'temp' for 5.5 s" in stopped.reason
    assert without == [[1] * 80, "its stream gave nothing on the channel 'temp' for 15.5 s"]
    assert back.readings[1] == steady(35, 40, 0.5) and "'temp' for 20.5 s" in back.reason


@pytest.mark.parametrize(
    "times",
    [
        [],
        [3],
        steady(25, 300, 25),
        list(itertools.accumulate(map(random.Random(1).expovariate, [2] * 700))),
    ],
    ids=["never", "once", "slow", "irregular"],
)
def test_a_channel_that_keeps_its_own_pace_has_no_gap(times):
    for slot in slots(times, 300):
        assert not isinstance(slot, Incomplete) and isinstance(slot[1], list)


def test_no_window_spans_a_stall_of_its_channel():
    spectrum = job("spectrum", "temp", segment=8, sample_rate=8)
    (slot,) = slots(steady(0, 0.75) + steady(9, 10), 10, spectrum)
    assert slot.readings[1] == [steady(9, 10)]


def test_two_stalls_with_steady_samples_between_them_are_no_habit():
    times = steady(0, 1) + steady(6, 7) + steady(12, 13)
    assert gaps(times, 13) == [[(0.875, 6), (6.875, 12)]]
