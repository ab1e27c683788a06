"""Links that lose frames: the radios' retries and collisions, and TCP's recovery."""

from dataclasses import replace
from statistics import fmean, median

import pytest

from basestation.planning.baselines import everywhere
from basestation.planning.inputs import load_inputs
from basestation.planning.physical import standards
from basestation.planning.physical.compiled import CompiledSimulation
from basestation.planning.prepared import prepare
from basestation.rounds.prediction.speeds import Speeds
from basestation.scenario.loading import load_scenario
from node_agent.model.rule import HOLD, RELAY, SEND
from tests.models import predict

KEYS = {
    "medium": "wifi",
    "link_rate": "2Mbit/s",
    "units": 1000,
    "reading_s": 1e-7,
    "merge_s": 3e-6,
    "message_s": 5e-5,
    "reading_bytes": 8,
    "partial_readings": [1],
    "partial_bytes": [50],
}
FADING = "a,root,0.8\nb,root,0.7\nc,a,0.6\nd,b,0.9\nc,b,0.1\na,b,0.3"


@pytest.fixture
def on(tmp_path):
    def model(links, **keys):
        (tmp_path / "links.csv").write_text(f"src,dst,pdr\n{links}\n")
        return load_inputs(load_scenario(**KEYS | keys, file=tmp_path / "links.csv")).model

    return model


def drawn(model, role, count=200):
    return model.scorer().predict(everywhere(model, role), range(1, count + 1))[1]


def seconds(model, role, count=200):
    return sorted(each.latency_s for each in drawn(model, role, count))


@pytest.mark.parametrize("medium", ["separate", "wifi"])
@pytest.mark.parametrize(("there", "back"), [(0.7, 1), (1, 0.7), (0.8, 0.8)])
def test_a_frame_is_sent_until_it_and_its_acknowledgement_arrive(on, medium, there, back):
    def sending_s(there, back):
        model = on(f"a,root,{there}\nroot,a,{back}", medium=medium)
        return fmean(each.sending_s[1] for each in drawn(model, RELAY, 600))

    tries = sending_s(there, back) / sending_s(0.999, 0.999)
    # A radio that misses its peer's frame also sends into it.
    assert 0.95 < tries * there * back < (1.15 if medium == "wifi" else 1.05)


@pytest.mark.parametrize("medium", ["separate", "wifi"])
def test_a_lone_segment_that_runs_out_of_tries_waits_for_tcps_timeout(on, medium):
    took = seconds(on("a,root,0.2\nroot,a,1", medium=medium), HOLD, 1000)
    assert not [each for each in took if 0.1 < each < 0.2]
    assert fmean(each > 0.2 for each in took) == pytest.approx(0.8**7, abs=0.04)
    # The second wait is longer than the first.
    assert fmean(each > 0.4 for each in took) == pytest.approx(0.8**14, abs=0.02)


def test_a_segment_that_others_follow_is_repeated_without_a_timeout(on):
    model = on("a,root,0.4\nroot,a,1", medium="separate", link_rate="100Mbit/s", units=10_000)
    rounds = CompiledSimulation(model).rounds(everywhere(model, RELAY), range(1, 101))
    repeating = [
        done.world["latency_s"][0]
        for done in rounds
        if done.streams["sendings"].sum() > done.streams["delivered"].sum()
    ]
    assert len(repeating) > 50 and median(repeating) < 0.1


def test_nodes_collide_the_more_the_less_they_hear_each_other(on):
    def with_hearing(share):
        return median(seconds(on(f"a,root,1\nb,root,1\na,b,{share}"), RELAY, 50))

    assert with_hearing(0) > with_hearing(0.7) > with_hearing(0.99)
    assert with_hearing(0) > 1.3 * with_hearing(0.99)


def test_radios_that_all_hear_each_other_take_as_long_as_the_analysis_says(on):
    model = on("a,root,1\nb,root,1\na,b,1")
    clean = replace(model, network=replace(model.network, delivery=()))
    assert model.loses_frames and not clean.loses_frames
    took, usual = (median(seconds(each, RELAY, 20)) for each in (model, clean))
    assert took == pytest.approx(usual, rel=0.1)


@pytest.mark.parametrize("medium", ["separate", "wifi", "802.15.4"])
def test_every_reading_arrives_and_the_compiled_model_is_the_plain_one(on, medium):
    model = on(FADING, medium=medium, units=200)
    plan = everywhere(model, RELAY)
    assert model.scorer().predict(plan, [1])[1] == predict(model, plan)
    for done in CompiledSimulation(model).rounds(plan, range(1, 51)):
        assert done.shares["folded"][0] == 5 * 200
        assert (done.streams["received"] == done.streams["published"]).all()
        assert not done.streams["in_flight"].any()


def test_a_round_ends_when_tcp_gives_up_on_a_link(on):
    assert median(seconds(on("a,root,0.000001"), HOLD, 3)) > 600


def test_802_15_4_cuts_a_segment_into_frames_and_carries_under_half_its_rate(on):
    frames = standards.radio(250e3, "802.15.4").frames(1208)
    assert len(frames) == 13 and max(frames) <= 127
    model = on("a,root,1", medium="802.15.4", link_rate="250kbit/s", units=12_500, packet=1000)
    # ns-3 takes 7.3 s for these 100 kB.
    assert median(seconds(model, RELAY, 9)) == pytest.approx(7.3, rel=0.1)


def test_a_wifi_rate_that_no_wifi_has_points_to_802_15_4(caplog):
    for rate, is_told in (("1Mbit/s", False), ("250kbit/s", True)):
        prepare(load_scenario(**KEYS | {"link_rate": rate}, nodes=2, scheduler="hold-all"))
        assert ('medium = "802.15.4"' in caplog.text) == is_told


def test_the_predicted_range_holds_rounds_that_it_was_not_made_from(on):
    model = on(FADING)
    plan = everywhere(model, HOLD)
    least, most = model.predicted_range(plan)
    others = model.scorer().latencies([plan], range(1001, 1201))[0]
    assert least < model.predict(plan, 1) < most
    assert ((least < others) & (others < most)).mean() > 0.95


def test_chance_is_not_taken_for_a_slower_link(on):
    model = on(FADING, units=200)
    run = model.follow(everywhere(model, RELAY))

    def believed(real):
        speeds = Speeds(model, "real")
        for number in (1, 2, 3):
            reports = replace(real, seed=7).trace(run.plan, number).reports
            speeds.observe(run, number, dict(zip(model.network.ids, reports, strict=True)))
        return speeds.model.network.t_n[1] / model.network.t_n[1]

    assert believed(model) == 1
    assert believed(model.slowed({(i, SEND): 10 for i in range(1, 5)})) > 5
