"""A broker at each parent, in virtual time."""

from collections import Counter

import pytest

from node_agent.model.names import token
from node_agent.protocol import wire
from node_agent.protocol.messages import Clock, Data, Status, StatusRequest
from tests.basestation.protocol.test_slow_links import assert_right, needed_s, slow_world
from tests.basestation.protocol.world import TOPICS, Collector


def resent(world):
    return sum(isinstance(m, Data) and m.again for m in map(wire.decode, world.published))


@pytest.mark.parametrize("kbit", [20, 250])
def test_data_crosses_only_the_link_to_the_parent(kbit):
    world = slow_world(kbit, 1000, hops=True)
    log = world.run()
    assert_right(world)
    assert not resent(world) and not any("hints" in record for record in log)
    # The busiest link carries the readings of seven nodes, where one broker makes that seventeen.
    assert max(record["latency_s"] for record in log) < 1.3 * needed_s(world, 1000) * 7 / 17
    assert world.links.carried["1", False] < 0.1 * world.links.carried["1", True]


@pytest.mark.parametrize("tree", [{"nodes": 15}, {"nodes": 127}, {"nodes": 40, "shape": "chain"}])
def test_a_steady_round_is_two_messages_on_each_link(tree, monkeypatch):
    # Reduces of a random length could make a round slow enough to be traced.
    monkeypatch.setattr(Collector, "is_light", lambda self, work: True)
    world = slow_world(2000, 1, rounds=12, hops=True, scheduler="hold-all", **tree)
    publish, sent = world.publish, Counter()

    def count(node, broker, topic, payload):
        if 2 <= len(world.log) < 12 and "/results" not in topic:
            sent.update(world.links.way(node, broker.node))
            sent[type(wire.decode(payload)).__name__] += 1
        publish(node, broker, topic, payload)

    world.publish = count
    world.run()
    assert_right(world)
    links = tree["nodes"] - 1
    assert (sent.pop("Start"), sent.pop("Data")) == (10 * (links + 1), 10 * links)
    assert sent == {(node, True): 10 for node in world.others}
    assert [trace["number"] for trace in world.traces] == [1]


@pytest.mark.parametrize("fault", ["lose-hop", "hang-hop"])
@pytest.mark.parametrize("at", [0, 2.5])
def test_rounds_complete_without_a_parents_broker_and_return_to_it(fault, at):
    world = slow_world(250, 1000, rounds=6, hops=True)
    world.at(at, world.fault, fault, "1")
    publish = world.publish

    def mend_after_three_rounds(*message):
        if len(world.log) == 3 and world.now < max(broker.down_until, broker.frozen_until):
            broker.down_until = broker.frozen_until = 0
            broker.restart(0)
        publish(*message)

    broker, world.publish, world.calm_s = world.brokers["1"], mend_after_three_rounds, 0
    log = world.run()
    assert_right(world)
    assert [record["attempts"] for record in log] == [1] * 6
    assert all("the broker of '1' could not" in str(record["hints"]) for record in log[1:3])
    assert "hints" not in log[-1]


def test_orphans_publish_at_the_broker_of_the_ancestor_that_adopts_them():
    world = slow_world(250, 100, rounds=3, hops=True, nodes=31)
    world.at(0, world.fault, "die", "3")
    world.at(0, world.fault, "lose-hop", "3")
    publish, used = world.publish, set()
    world.publish = lambda node, broker, *rest: (
        used.add((node, broker.node)) if len(world.log) == 2 else None,
        publish(node, broker, *rest),
    )
    log = world.run()
    assert_right(world, ["3"])
    assert {broker for node, broker in used if node == "7"} == {"1", "7"}
    assert "hints" not in log[-1]


def test_a_parents_broker_cannot_speak_for_the_basestation():
    world = slow_world(2000, 1, rounds=3, hops=True, nodes=3, shape="chain")
    forged = wire.encode(StatusRequest(Clock(7, 0), False))

    def forge():
        for connection in world.brokers["1"].subscribers[TOPICS.hop(token("2"), "+")]:
            topics.append(TOPICS.hop(token("2"), "base"))
            connection.deliver(topics[-1], forged)
            connection.deliver(TOPICS.to(token("2"), "base"), forged)
        world.at(world.now + 0.1, forge)

    topics = []
    world.at(0, forge)
    world.run()
    statuses = [m for m in map(wire.decode, world.published) if isinstance(m, Status)]
    assert topics and statuses and not [s for s in statuses if s.echo and s.echo.boot == 7]
