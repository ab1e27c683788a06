from collections import Counter

import pytest

from node_agent.model.inbox import Inbox
from node_agent.protocol import wire
from node_agent.protocol.messages import Assignment, Data, ScheduleMessage
from node_agent.protocol.transport import Receiver
from tests.basestation.protocol.world import ROUNDS, World
from tests.support import soak

BATCH = 125


class WrongResult(AssertionError):
    pass


def check_identities(world):
    for number, record in enumerate(world.run(), 1):
        if record["status"] == "failed":
            continue
        kept = (node for node in world.readings if node not in record["missing"])
        expected = [reading for node in kept for reading in world.readings[node][number]]
        if world.prepared.table is None:
            slot, kept = record["slot"], set(world.readings) - set(record["missing"])
            expected = [f"{n}/{slot}/{k}" for n in kept for k in range(world.size(n, slot))]
        if sorted(record["result"]) != sorted(expected):
            raise WrongResult(f"round {number}: {record['result']} for {expected}")
        assert (record["status"] == "complete") == (not record["missing"])


def check_recovery(world):
    assert [record["round"] for record in world.log] == list(range(1, ROUNDS + 1))
    assert [record.get("error") for record in world.log] == [None] * ROUNDS
    last = world.log[-1]
    known = world.prepared.table is not None
    lost = {node for node in world.dead_for_good if world.readings[node][ROUNDS] or not known}
    assert set(last["missing"]) == lost
    assert last["attempts"] == 1
    local_on_other_tree = (
        world.prepared.scenario.schedule.scheduler == "local" and world.dead_for_good
    )
    if known and world.prepared.config.timing == "paced" and not local_on_other_tree:
        assert last["latency_steps"] == last["predicted_steps"]


@pytest.mark.parametrize(
    "first",
    [pytest.param(n, marks=[pytest.mark.soak] * (n > 0)) for n in range(0, 2500, BATCH)],
)
def test_random_fault_schedules_count_each_reading_once(first):
    seen = Counter()
    for seed in range(first, first + BATCH):
        world = World(seed)
        try:
            check_identities(world)
            check_recovery(world)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {world.struck}")
            raise
        for record in world.log:
            seen.update(partial=bool(record["missing"]), retried=record["attempts"] > 1)
            seen.update(recovered="recovered" in record, detour="stood in" in str(record))
    assert min(seen.values()) >= 10, f"the faults hardly met a round: {seen}"


def test_the_check_fails_without_deduplication(monkeypatch):
    receive = Receiver.receive

    def take_every_copy(receiver, message):
        is_data = isinstance(message, Data)
        return receive(receiver, message._replace(seq=receiver.awaited) if is_data else message)

    monkeypatch.setattr(Receiver, "receive", take_every_copy)
    # The count check is still there: a wrong result needs a repeat and a loss that cancel out.
    with pytest.raises(WrongResult):
        for seed in range(3000):
            check_identities(World(seed))


def test_the_count_check_alone_stops_a_miscounted_round(monkeypatch):
    add = Inbox.add

    def add_twice(inbox, child, packet, *args):
        add(inbox, child, packet._replace(chunks=packet.chunks * 2), *args)

    monkeypatch.setattr(Inbox, "add", add_twice)
    record = World(1, faults=False, nodes=6).run()[0]
    assert (record["status"], record["result"], record["attempts"]) == ("failed", None, 3)
    assert "readings of" in record["error"]


def count(world, kind):
    return sum(isinstance(wire.decode(payload), kind) for payload in world.published)


@pytest.mark.parametrize(
    ("scheduler", "nodes"), [("local", 10), soak("local", 80), ("heuristic", 30)]
)
def test_negotiated_roles_take_two_messages_a_link_and_match_the_simulator(scheduler, nodes):
    world = World(3, faults=False, nodes=nodes, scheduler=scheduler)
    world.run()
    roster, prepared = world.alive[world.root].coordinator.roster, world.prepared
    assert (
        tuple(roster[node].roles[0] for node in prepared.model.network.ids) == prepared.plan.roles
    )
    assert count(world, ScheduleMessage) == 2 * (nodes - 1)


def test_a_node_is_told_its_place_once_and_not_every_round():
    world = World(3, faults=False, nodes=40, scheduler="given")
    world.run()
    assert count(world, Assignment) == 40
