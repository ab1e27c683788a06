"""Default settings on links with a rate and a queue, in virtual time."""

import math
from collections import Counter
from dataclasses import replace

import pytest

from basestation.planning.inputs import JobInputs, load_inputs
from basestation.planning.prepared import PreparedRun
from basestation.planning.schedulers.registry import schedule
from basestation.protocol.liveness import FailureDetector
from basestation.readings.table import ReadingsTable
from basestation.scenario.loading import load_scenario
from node_agent.model.config import ReducerSpec
from node_agent.protocol import wire
from node_agent.protocol.messages import Assignment, Data, ScheduleMessage
from tests.basestation.protocol.world import World
from tests.support import soak


def slow_world(kbit, units, queue_bytes=1e9, rounds=2, hops=False, **keys):
    keys = {
        "nodes": 15,
        "shape": "balanced",
        "scheduler": "root-only",
        "timing": "real",
        "step_ms": 1,
    } | keys
    scenario = load_scenario(**keys, units=units)
    model = load_inputs(scenario).model
    if hops:
        brokers = tuple(f"mqtt://{node}:1883" for node in model.network.ids)
        model = replace(model, network=replace(model.network, brokers=brokers))
    readings = {
        node: {n: [1e6 * int(node) + k + n / 7 for k in range(units)] for n in range(1, rounds + 1)}
        for node in model.network.ids
    }
    table = ReadingsTable(list(range(1, rounds + 1)), readings)
    model, roles = schedule(model, scenario.schedule)
    prepared = PreparedRun(model, (JobInputs(ReducerSpec("collect", {}), table),), scenario, roles)
    world = World(1, False, 1000 * kbit, queue_bytes, (prepared, readings))
    world.rounds, world.calm_s, world.limit_s = rounds, 0, 1e5
    return world


def assert_right(world, missing=()):
    for number, record in enumerate(world.log, 1):
        assert record["missing"] == list(missing), record.get("hints") or record.get("error")
        kept = (node for node in world.readings if node not in missing)
        assert sorted(record["result"]) == sorted(
            x for n in kept for x in world.readings[n][number]
        )


def needed_s(world, units):
    """What the readings alone need on the busiest link: 8 bytes each, in full TCP segments."""
    way_up, load = world.links.way_up, Counter()
    for way in way_up.values():
        for hop, sender in enumerate(way):
            load.update((link, True) for link in way_up[sender])
            load.update((link, False) for link in way[hop + 1 :])
    return max(load.values()) * 8 * units * 1514 / 1448 / world.links.bytes_a_second


@pytest.mark.parametrize(
    ("kbit", "units", "keys"),
    [
        (20, 1000, {}),
        (20, 1000, {"scheduler": "hold-all"}),
        (20, 30_000, {"nodes": 3, "shape": "chain", "packet": 10**6}),
        (20, 100, {"nodes": 60}),
        soak(20, 500, {"nodes": 10, "shape": "chain"}),
        soak(250, 1000, {}),
        (250, 1000, {"timing": "free", "c_n": 0, "t_n": 1e-3}),
        soak(2000, 10_000, {}),
    ],
)
def test_rounds_complete_at_once_at_the_pace_of_the_links(kbit, units, keys):
    world = slow_world(kbit, units, **keys)
    log = world.run()
    assert_right(world)
    assert [(record["attempts"], record.get("recovered")) for record in log] == [(1, None)] * 2
    sent = [wire.decode(payload) for payload in world.published]
    assert not [message for message in sent if isinstance(message, Data) and message.again]
    assert sum(isinstance(message, Assignment) for message in sent) == len(world.readings)
    ratios = [record["latency_s"] / needed_s(world, units) for record in log]
    # The stand-in reducer's partial is a msgpack list, which takes 9 bytes a reading.
    assert max(ratios) < 1.3 * (9 / 8 if "scheduler" in keys else 1)


def test_a_round_may_outlast_the_automatic_timeout_but_not_a_given_one():
    keys = {"nodes": 2, "packet": 10**6, "rounds": 1}
    (record,) = slow_world(20, 230_000, **keys).run()
    assert (record["status"], record["latency_s"] > 700) == ("complete", True)
    (record,) = slow_world(20, 200_000, timeout=100, **keys).run()
    assert record["error"].startswith("no result in 100 s: data was still arriving")


def test_queues_do_not_grow_with_the_data():
    small, large = (slow_world(20, units, nodes=3, shape="chain") for units in (3000, 30_000))
    small.run(), large.run()
    assert large.links.longest_queue < 1.5 * small.links.longest_queue < 50_000


def test_what_a_full_queue_drops_is_sent_again():
    world = slow_world(50, 1000, queue_bytes=8000)
    log = world.run()
    assert_right(world)
    assert 0 < sum(record["recovered"] for record in log) <= world.links.overflows


@pytest.mark.parametrize("node", ["1", "9"])
@pytest.mark.parametrize("will", [True, False])
def test_a_node_that_dies_on_a_slow_link_is_found(node, will):
    def die():
        world.alive[node].cut_until = 0 if will else math.inf
        world.fault("die", node)

    world = slow_world(20, 1000)
    world.at(6, die)
    first, second = world.run()
    assert_right(world, [node])
    assert (first["attempts"], second["attempts"]) == (2, 1)
    # Without a will, silence counts only once the others' data has drained.
    assert first["latency_s"] < (2 if will else 3) * needed_s(world, 1000)


def test_answers_that_waited_behind_assignments_do_not_prolong_a_later_wait():
    detector = FailureDetector(("0", "1"), patience=2)
    detector.answered("1", 3.0, now=0)
    detector.nodes["1"].present = True
    detector.round_took(["0", "1"], 0.1)
    detector.hurry()
    assert detector.delay_s == pytest.approx(0.2)


def test_the_distributed_scheduler_says_nothing_twice():
    world = slow_world(20, 300, scheduler="local")
    world.run()
    assert_right(world)
    assert sum(isinstance(wire.decode(each), ScheduleMessage) for each in world.published) == 28
