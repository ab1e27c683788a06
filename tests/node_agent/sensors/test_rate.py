"""A spectrum's sample rate, against made-up devices on a busy host."""

import bisect
import itertools
import math
import random
import re

import pytest

from tests.node_agent.sensors.support import Stream, job

SECONDS = 18


def delayed(ready, rng):
    """When a host that is often a little late, and sometimes held up, yields each sample."""
    times, now = [], 0.0
    for time in ready:
        if time > now:
            is_held_up = rng.random() < (time - now) / 2
            now = time + rng.expovariate(1 / 0.001) + (rng.uniform(0, 0.2) if is_held_up else 0)
        now += 20e-6
        times.append(now)
    return times


def one_by_one(rate, rng):
    return delayed((n / rate for n in range(int(SECONDS * rate))), rng)


def on_interrupt(size):
    def device(rate, rng):
        return delayed(((n // size + 1) * size / rate for n in range(int(SECONDS * rate))), rng)

    return device


def polled(rate, rng):
    """A FIFO that is emptied about ten times a second, and that was half a second full."""
    polls = list(itertools.accumulate(rng.uniform(0.1, 0.11) for _ in range(SECONDS * 11)))
    taken = (n / rate - 0.5 for n in range(int(SECONDS * rate)))
    return delayed((polls[bisect.bisect(polls, time)] for time in taken), rng)


DEVICES = {
    "one by one": one_by_one,
    "small FIFO": on_interrupt(32),
    "large FIFO": on_interrupt(170),
    "polled FIFO": polled,
}


def outcomes(times, batch_s, samples=None, **options):
    """For each batch, its end and its readings."""
    stream = Stream(job("spectrum", **{"segment": 64, "sample_rate": 200} | options))
    samples = samples or [0.5] * len(times)
    ends = [batch_s * (n + 1) for n in range(math.floor(times[-1] / batch_s))]
    for since, until in itertools.pairwise([0, *ends]):
        held = slice(bisect.bisect_left(times, since), bisect.bisect_left(times, until))
        yield until, stream.give(times[held], samples[held]).read(until).readings[0]


def reasons(*arguments, **options):
    return [each for _, each in outcomes(*arguments, **options) if isinstance(each, str)]


def measured(reason):
    return float(re.search(r"gives ([\d,.]+) samples", reason)[1].replace(",", ""))


@pytest.mark.parametrize("batch_s", [0.3, 2, 8])
@pytest.mark.parametrize("device", DEVICES)
def test_a_right_rate_raises_no_alarm(device, batch_s):
    for seed, rate in enumerate((199, 200, 201)):
        assert not reasons(DEVICES[device](rate, random.Random(seed)), batch_s)


@pytest.mark.parametrize("rate", [20, 139, 196, 204, 1000])
@pytest.mark.parametrize("device", ["one by one", "small FIFO", "polled FIFO"])
def test_a_wrong_rate_is_named_in_place_of_the_windows(device, rate):
    found = [each for _, each in outcomes(DEVICES[device](rate, random.Random(0)), 8)]
    assert not any(isinstance(each, list) and any(each) for each in found)
    assert "sample_rate is 200" in found[-1]
    assert measured(found[-1]) == pytest.approx(rate, rel=0.01)


@pytest.mark.parametrize("rate", [139, 400])
def test_short_batches_give_no_window_at_a_wrong_rate(rate):
    found = [each for _, each in outcomes(one_by_one(rate, random.Random(0)), 0.1)]
    assert not any(isinstance(each, list) and any(each) for each in found)


def test_a_rate_that_changes_is_noticed_in_its_batch_and_so_is_its_return():
    pauses = [1 / 200] * 1800 + [1 / 150] * 1350 + [1 / 200] * 1801
    found = [each for _, each in outcomes(list(itertools.accumulate(pauses)), 9)]
    assert [isinstance(each, str) for each in found] == [False, True, False]


def test_samples_that_are_lost_once_do_not_count_as_a_slow_rate():
    times = [time for time in one_by_one(200, random.Random(0)) if not 4 < time < 4.5]
    assert not reasons(times, 8)


@pytest.mark.parametrize(("rate", "is_wrong"), [(200, False), (180, True), (220, True)])
def test_the_rate_is_measured_between_the_samples_that_were_missed(rate, is_wrong):
    taken = [(n / rate, 0.5 if n % 150 else None) for n in range(3600) if n % 150 < 100]
    times, samples = map(list, zip(*taken, strict=True))
    assert bool(reasons(times, 8, samples)) == is_wrong


def test_blocks_that_a_device_took_earlier_are_taken_to_have_the_rate():
    ready = [block / 2 for block in range(2 * SECONDS) for _ in range(65)]
    times = [time + n % 65 * 0.004 / 8 for n, time in enumerate(ready)]
    samples = [None if n % 65 == 64 else 0.5 for n in range(len(times))]
    assert all(isinstance(each, list) and any(each) for _, each in outcomes(times, 2, samples))


@pytest.mark.parametrize(("every", "said"), [(1, []), (2, ["in group 'z'"])])
def test_each_group_has_a_rate_of_its_own(every, said):
    taken = [
        (time, [group, 0.5])
        for n, time in enumerate(one_by_one(200, random.Random(0)))
        for group in ("xy" if n % every else "xyz")
    ]
    times, samples = map(list, zip(*taken, strict=True))
    found = reasons(times, 9, samples, grouped=True)
    assert [re.search(r"in group '\w'", reason)[0] for reason in found] == said
