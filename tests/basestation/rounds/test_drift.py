from pathlib import Path

from basestation.network.generators import generate
from basestation.rounds.prediction.drift import Drift
from basestation.rounds.sampling import TraceSampler
from basestation.runlog.schema import Round
from basestation.scenario.keys import NetworkKeys


def notices(latencies, learns_after=99):
    drift, told = Drift(Path("runs/a"), is_calibrated=True), {}
    for number, latency_s in enumerate(latencies, 1):
        follows = number > learns_after
        predicted_s = latency_s if follows else 1.0
        record = Round(
            round=number, status="complete", latency_s=latency_s, predicted_s=predicted_s
        )
        if notice := drift.notice(record, follows):
            told[number] = notice
    return told


def test_rounds_that_stay_far_off_are_told_once():
    (notice,) = notices([0.04] * 30).values()
    assert "0.04 times" in notice and "rootward calibrate --from runs/a" in notice
    assert list(notices([3.0] * 30, learns_after=2)) == [7]


def test_rounds_that_only_vary_are_not():
    assert (
        not notices([1.2] * 30) and not notices([2, 2, 2, 2, 1] * 6) and not notices([2, 0.5] * 9)
    )


def test_a_notice_brings_a_few_traces():
    sampler = TraceSampler(generate(NetworkKeys(nodes=5), 1), sparse=True, service=True)
    record = Round(round=1, status="complete", latency_s=1.0)
    assert [sampler.wants(record) for _ in range(3)] == [True, False, False]
    sampler.ask_for_more()
    assert [sampler.wants(record) for _ in range(8)] == [True] * 6 + [False] * 2
