from types import SimpleNamespace

import pytest

from basestation.outputs.freshness import Freshness
from basestation.outputs.output import Output
from basestation.rounds import feeding
from basestation.scenario.keys import RunKeys
from tests.basestation.outputs.samples import record


def expiries(period, rounds):
    """Each round is its slot, when it began, and its latency. All have one wrong `slot_at`."""
    freshness = Freshness(period)
    return [
        freshness.expiry(record(slot, 1, latency_s=took, slot_at="1970"), began + took).at
        for slot, began, took in rounds
    ]


def test_a_result_lasts_three_periods_from_its_slot():
    assert expiries(10, [(1, 100, 1), (2, 110, 9), (3, 120, 1)]) == [130, 140, 150]


@pytest.mark.parametrize("hung", [(2, 110, 500), (2, 609, 1)])
def test_a_round_that_hung_or_began_late_is_stale_when_it_ends(hung):
    assert expiries(10, [(1, 100, 1), hung, (53, 620, 1)]) == [130, 140, 650]


def test_rounds_that_always_overrun_are_shown_from_the_second_on():
    rounds = [(1 + 5 * n, 50 * n, 45) for n in range(6)]
    assert expiries(10, rounds) == [30, 185, 235, 300, 350, 400]


def test_without_a_period_the_spacing_of_rounds_stands_for_it():
    rounds = [(1, 0, 20), (2, 20, 20), (3, 40, 900), (4, 940, 20)]
    assert expiries(0, rounds) == [60, 80, 100, 1000]
    assert expiries(0, [(1, 0, 0.001)]) == [1]


def test_a_failure_is_news_however_long_it_took():
    assert Freshness(10).expiry(record(1, None, "failed", latency_s=600), 700).at == 730


def test_what_a_restart_replays_is_not_the_present(monkeypatch):
    fresh, output = [], Output()
    output.logged = lambda _, expiry: fresh.append(expiry.left_s > 0)
    monkeypatch.setattr(feeding, "outputs_of", lambda _: [output])
    prepared = SimpleNamespace(scenario=SimpleNamespace(run=RunKeys(period=600)))
    feeder = feeding.Feeder(prepared)
    feeder.began(prepared, SimpleNamespace(path=None))
    feeder.logged(record(1, 1))
    for line in (record(2, 1, resumed=True), record(3, 1)):
        feeder.started(line["number"], 0, None)
        feeder.logged(line)
    assert fresh == [False, False, True]
