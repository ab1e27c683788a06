from dataclasses import replace

import pytest

from basestation.planning.prepared import prepare
from basestation.runlog.schema import Round
from basestation.scenario.loading import load_scenario
from emulator.summary import Summarizer
from rootward import override


@pytest.fixture
def said(monkeypatch):
    """What is said of one round of a second's prediction, whose packets lagged by these steps."""

    def said(latency_s, lags=(0,), timing="free", missing=()):
        monkeypatch.setattr("emulator.summary.packet_lags", lambda *_: lags)
        prepared, summarizer = (
            prepare(load_scenario(nodes=3, scheduler="all", timing=timing)),
            Summarizer(),
        )
        summarizer.began(prepared, None)
        summarizer.agents_ready(1.0)
        status = "partial" if missing else "complete"
        times = {"latency_s": latency_s, "predicted_s": 1.0, "latency_steps": 1000.0}
        record = Round(round=1, status=status, missing=missing, **times)
        summarizer.traced(record, prepared.model.network, {}, 0)
        return "\n".join(summarizer.summary().lines())

    return said


def test_a_partial_round_is_not_undisturbed(said):
    assert "1 undisturbed round" in said(1.0)
    assert said(6.0, timing="paced", missing=["2"]) == ""
    assert "+1.00% (median of 1 round, 1 partial)" in said(1.01, missing=["has no route"])


def test_only_a_late_round_shows_overload(said):
    assert "keep up" not in said(0.9, lags=[500])
    assert "keep up" in said(1.1, lags=[500])
    assert "keep up" in said(1.1, timing="paced", missing=["has no route"])


def test_a_p99_of_lag_needs_a_hundred_packets(said):
    assert "max 98 ms" in said(1.0, lags=range(99))
    assert "p99 98 ms" in said(1.0, lags=range(100))


def test_set_up_and_rounds_that_the_host_held_up_are_not_undisturbed(monkeypatch):
    monkeypatch.setattr("emulator.summary.packet_lags", lambda *_: [0])
    prepared, summarizer = prepare(load_scenario(nodes=3, scheduler="all")), Summarizer()
    shaped = override(prepared.scenario, links="shaped", link_rate="1Mbit/s")
    summarizer.began(replace(prepared, scenario=shaped), None)

    def after(number, latency_s, *hints):
        times = {"latency_s": latency_s, "predicted_s": 1.0}
        record = Round(round=number, number=number, status="complete", hints=hints, **times)
        summarizer.traced(record, prepared.model.network, {}, 0)
        return summarizer.summary().lines()[0]

    after(1, 3.0)
    assert "unknown (no undisturbed round; left out 2 rounds of set-up)" in after(2, 2.0)
    after(3, 4.0, "the host was the limit: it held up a frame for 90 ms")
    assert after(4, 1.02).endswith(
        "+2.00% (median of 1 undisturbed round; "
        "left out 2 rounds of set-up and 1 round in which the host was the limit)"
    )
