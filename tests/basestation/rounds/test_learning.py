"""What the basestation and `explain` may conclude from traces, and when a new plan comes."""

import asyncio
import json
from dataclasses import replace

import pytest

from basestation.planning.prepared import prepare
from basestation.protocol.round import DETOUR, RoundResult
from basestation.reports.api import explain
from basestation.rounds.prediction.background import BackgroundPlanner
from basestation.rounds.prediction.predictor import Predictor
from basestation.rounds.simulation import simulate
from basestation.scenario.loading import load_scenario
from node_agent.model.buffer import Tally
from node_agent.model.rule import SEND
from node_agent.protocol.attempt import RootResult
from tests.basestation.planning.physical.test_physical_model import scenario

CHANNEL = {"nodes": 12, "medium": "wifi", "scheduler": "hold-all", "rounds": 1}


def traces(prepared, number, **factors):
    network = prepared.model.network
    slowed = {name: tuple(x * by for x in getattr(network, name)) for name, by in factors.items()}
    model = replace(prepared.model, network=replace(network, **slowed))
    reports = model.trace(prepared.plan, number).reports
    return dict(zip(network.ids, reports, strict=True))


def taught(attempts=1, resent=0, hints=()):
    prepared = prepare(load_scenario(nodes=7, c_n=0.1, c_r=0.001))
    predictor, root = Predictor(prepared), RootResult(0, [], Tally(0, 0, resent, {}), 0)
    for number in 1, 2:
        result = RoundResult(root, None, prepared.model.network, 1, attempts, {}, hints)
        predictor.learn(number, result, traces(prepared, number, c_n=500))
    return predictor


@pytest.mark.parametrize("how", [{"attempts": 2}, {"resent": 1}, {"hints": (f"it {DETOUR}",)}])
def test_a_disturbed_round_teaches_nothing(how):
    predictor = taught(**how)
    assert (predictor.question(), predictor.take_hints()) == (None, ())


@pytest.mark.parametrize(("errors", "learns"), [((9, 9), True), ((9, 1, 9), False)])
def test_without_replanning_rounds_that_miss_their_prediction_twice_running_teach(errors, learns):
    prepared = prepare(load_scenario(nodes=7, scheduler="hold-all", step_ms=1))
    predictor = Predictor(prepared)
    for number, error in enumerate(errors, 1):
        steps = predictor.predict(number, [])
        predictor.request(number, steps, 1)
        result = RoundResult(None, None, prepared.model.network, error * steps / 1000, 1, {})
        predictor.learn(number, result, traces(prepared, number, c_n=9))
    assert (predictor.predict(1, []) > 5 * prepared.schedule.trace().steps) == learns
    assert predictor.question() is None


def test_a_change_of_speeds_is_said_once():
    predictor = taught()
    assert "computes 500.0 times slower" in predictor.take_hints()[0]
    assert predictor.take_hints() == ()


async def test_a_search_holds_up_no_round_and_its_plan_is_adopted_later():
    predictor = taught()
    before = predictor.plan
    with BackgroundPlanner(predictor) as planner:
        planner.begin()
        assert await planner.adopt(wait=False) is None
        await asyncio.sleep(0)
        assert (await planner.adopt(wait=True)).roles_changed
    assert predictor.plan != before
    assert predictor.question() is None


@pytest.mark.parametrize("slower", [1, 3])
def test_the_order_on_a_shared_channel_is_no_change_of_speed(slower):
    prepared = prepare(scenario(**CHANNEL))
    for number in range(2, 12):
        seen = traces(prepared, number, t_n=slower)
        factor = prepared.model.observe(prepared.plan, 1, seen, "real")[1, SEND]
        assert factor == pytest.approx(slower, rel=0.2)


def edit(path, change):
    line = json.loads(path.read_text())
    change(line)
    path.write_text(json.dumps(line) + "\n")


def test_explain_takes_no_speeds_from_a_detour_or_from_earlier_beliefs(tmp_path):
    run = simulate(scenario(**CHANNEL), tmp_path / "run")
    calibrated = explain(run.folder).gains[0].before

    def hold_up(trace):
        trace["nodes"]["0"]["arrivals"][-1][3] += 1000
        for node in trace["nodes"].values():
            node["t_n"] *= 2

    edit(run.folder / "traces.jsonl", hold_up)
    measured = {"latency_s": 1.2, "hints": [f"the broker of '2' {DETOUR}"]}
    edit(run.folder / "latency.jsonl", lambda record: record.update(measured))
    told = explain(run.folder)
    assert told.gains[0].before == pytest.approx(calibrated)
    assert not [note for note in told.notes if note.startswith("Sending took")]
