"""A table's times either bear out `sample_rate`, or the table is refused with the real rate."""

import random
import re
from datetime import datetime, timedelta

import pytest

from node_agent.errors import BadInput

START = datetime(2024, 3, 5, 23, 59, 40, 370_000)


def steady(rate, count=6000):
    return [index / rate for index in range(count)]


def jittery(rate):
    late = random.Random(1)
    return sorted(at + late.expovariate(1 / 0.004) for at in steady(rate))


def paused(seconds, every):
    return lambda rate: [at + index // every * seconds for index, at in enumerate(steady(rate))]


def batched(size):
    return lambda rate: [i // size * size / rate + i % size * 1e-5 for i in range(20 * size + 999)]


def stalled(rate):
    """What was sampled in a pause of the reader comes at once."""
    return [
        max(at, 4000 / rate + i * 1e-6) if i > 2000 else at for i, at in enumerate(steady(rate))
    ]


def set_back(rate):
    return [at - 7 * (index > 2500) for index, at in enumerate(steady(rate))]


def iso(timespec):
    return lambda at: (START + timedelta(seconds=at)).isoformat(timespec=timespec)


TIMINGS = {
    "steady": steady,
    "newest first": lambda rate: steady(rate)[::-1],
    "jittery": jittery,
    "bursts": paused(60.3, 1024),
    "short pauses": paused(0.05, 700),
    "pauses within a tick": paused(1.4, 2500),
    "a few lost rows": lambda rate: [at for i, at in enumerate(steady(rate)) if i % 400 != 7],
    "small batches": batched(32),
    "stalled": stalled,
    "set back": set_back,
}
FORMS = {
    "seconds": ("t", lambda at: f"{at:.6f}"),
    "hundredths": ("Time (s)", lambda at: f"{at:.2f}"),
    "milliseconds": ("timestamp", lambda at: int(1.7e12 + 1000 * at)),
    "microseconds": ("micros", lambda at: int(1e6 * at)),
    "iso": ("time", iso("milliseconds")),
    "whole seconds": ("time", iso("seconds")),
    "time of day": ("time", lambda at: iso("milliseconds")(at)[11:]),
}


@pytest.fixture
def spectrum(read):
    def spectrum(name, cells, sample_rate=200, **flags):
        text = f"{name},x\n" + "".join(f"{cell},{i % 7}\n" for i, cell in enumerate(cells))
        flags.setdefault("repeated_rows", "keep")
        return read(text, value="x", reducer="spectrum", sample_rate=sample_rate, **flags)

    return spectrum


def refused_rate(spectrum, *args, **flags):
    with pytest.raises(BadInput, match="but sample_rate is") as refusal:
        spectrum(*args, **flags)
    return float(re.search(r"come at (\S+) Hz", str(refusal.value))[1])


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("form", FORMS)
def test_the_rate_shows_through_coarse_times_and_gaps(spectrum, timing, form):
    name, write = FORMS[form]
    assert spectrum(name, map(write, TIMINGS[timing](200.6))).sizes
    slow = list(map(write, TIMINGS[timing](125)))
    assert refused_rate(spectrum, name, slow) == pytest.approx(125, rel=0.03)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rate", [197.6, 202.4])
def test_the_limit_is_one_percent(spectrum, form, rate):
    name, write = FORMS[form]
    assert spectrum(name, map(write, steady(200 + (rate - 200) * 0.75))).sizes
    found = refused_rate(spectrum, name, map(write, steady(rate)))
    assert found == pytest.approx(rate, abs=0.1)


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ("seconds", {"window": "10"}),
        ("whole seconds", {"window": "10s"}),
        ("milliseconds", {"window": "10s", "time_format": "unix-ms"}),
    ],
)
def test_the_column_of_rounds_is_a_clock(spectrum, form, flags):
    name, write = FORMS[form]
    cells = list(map(write, steady(125)))
    assert refused_rate(spectrum, name, cells, round=name, **flags) == 125
    assert spectrum(name, cells, 125, round=name, **flags).sizes


def test_the_refusal_names_the_node_and_the_line(read):
    rates = {"0": 200, "1": 200, "2": 190}
    rows = (f"{node},{i / rate},{i % 7}\n" for i in range(600) for node, rate in rates.items())
    with pytest.raises(BadInput, match=r"line 7: .* of node '2' come at 190 Hz, .* is 200"):
        read("node,time_s,x\n" + "".join(rows), value="x", reducer="spectrum", sample_rate=200)


@pytest.mark.parametrize("rate", [125, 400])
def test_a_rate_that_changes_is_found(spectrum, rate):
    times = [*steady(200, 9000), *(500 + at for at in steady(rate, 1200))]
    assert refused_rate(spectrum, "t", times) == rate


def test_a_gap_does_not_make_up_for_a_high_rate(spectrum):
    assert refused_rate(spectrum, "t", paused(0.6, 4000)(204)) == 204


def test_rows_that_are_lost_throughout_lower_the_rate(spectrum):
    times = [at for index, at in enumerate(steady(200)) if index % 20]
    assert refused_rate(spectrum, "t", times) == pytest.approx(190, abs=0.5)


@pytest.mark.parametrize("size", [100, 256, 1024])
def test_large_batches_are_no_other_rate(spectrum, size):
    assert spectrum("t", batched(size)(200)).sizes
    refused_rate(spectrum, "t", batched(size)(125))


def test_a_few_whole_seconds_of_batches_show_no_exact_rate(spectrum):
    assert spectrum("time", [int(0.4 + at) for at in batched(32)(199)[:1280]]).sizes


def test_bursts_that_share_a_time_show_only_a_rate_that_is_too_low(spectrum, caplog):
    caplog.set_level("INFO")
    cells = [iso("seconds")(index // 1024 * 10) for index in range(6 * 1024)]
    assert spectrum("time", cells, 3200).sizes
    assert "for a burst" in caplog.text
    assert refused_rate(spectrum, "time", cells, 50) == 102.4


@pytest.mark.parametrize(
    ("name", "cells", "rate"),
    [
        ("t", range(2000), 200),
        ("T", [20 + index / 1000 for index in range(2000)], 200),
        ("t", [20 + index * 37 % 101 / 100 for index in range(2000)], 200),
        ("position", steady(125), 200),
        ("time", [f"take {index}" for index in range(2000)], 200),
        ("time", [index / 4 for index in range(2000)], 1 / 900),
        ("time", [f"{index % 24}:00:00" for index in range(2000)], 1 / 3600),
        ("time", [f"{START + timedelta(hours=i):%m/%d/%Y %H:%M}" for i in range(2000)], 1 / 3600),
    ],
)
def test_counters_other_quantities_and_slow_signals_pass(spectrum, name, cells, rate):
    assert spectrum(name, cells, rate).sizes


def test_one_clock_that_agrees_is_enough(spectrum):
    cells = [f"{index / 5000},{index / 200}" for index in range(2000)]
    assert spectrum("timestamp,t", cells).sizes
