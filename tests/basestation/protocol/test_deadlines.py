"""With a deadline, each slot has a result in time, which holds every node with a healthy path."""

import itertools
import math
from collections import Counter

import pytest

from basestation.protocol.deadline_policy import DeadlinePolicy
from node_agent.protocol import interim
from tests.basestation.protocol.ledger import LedgerWorld, Log, check_ledger, date, final_records
from tests.basestation.protocol.test_several_jobs import joint_run

PERIOD, DEADLINE = 2.0, 1.0
# By then, two rounds have shown that the network can meet the deadline.
READY_S = 5.0
# The bytes of a message's topic and headers on a link.
ONE_MESSAGE = 160
# A node that is back may take this long to reconnect, or its sensor to answer again.
RETURN_S = 2.5
KINDS = "kill", "pause", "cut", "hang", "freeze-hop", "restart-hop"


class TimedLog(Log):
    def append(self, line):
        self.world.logged_at[line["slot"]] = self.world.now
        super().append(line)


class DeadlineWorld(LedgerWorld):
    """Half of its faults strike while a round's packets are under way."""

    def __init__(self, seed, path, faults=0, deadline=DEADLINE, period=PERIOD, **settings):
        settings = {"timing": "real", "size": 30, "rate": 1e6, "queue_bytes": 10**6} | settings
        super().__init__(seed, path, False, period, **settings)
        self.set_deadline(deadline)
        self.set_keys(patience=5)
        self.log, self.logged_at = TimedLog(self), {}
        self.at(READY_S, self.plan_faults, faults)
        self.faults_end = READY_S + 12 * PERIOD * bool(faults)

    def plan_faults(self, count):
        rng = self.rng
        for _ in range(count):
            last = self.log[-1]
            into_s = rng.choice([rng.uniform(0, last["latency_s"]), rng.uniform(0, PERIOD)])
            at = date(last) + rng.randint(2, 7) * PERIOD + into_s
            kind = rng.choice(KINDS)
            node = rng.choice([*self.others, self.root] if kind == "hang" else self.others)
            self.strike(at, kind, node, rng.choice([0.1, 1, 3, 9]))

    def is_excused(self, node, began):
        """A fault above a node excuses it only until its new parent can have been found."""
        for at, kind, struck, seconds in self.struck:
            until = at + seconds + RETURN_S + 5 * (kind == "hang")
            if at > began + DEADLINE + 0.01 or until < began:
                continue
            is_above = struck in self.links.way_up[node] and kind != "hang"
            is_own = struck == node and not kind.endswith("hop")
            if is_own or (is_above and at > began - PERIOD - 0.01):
                return True
        return False


def check_deadlines(world):
    records = [record for record in world.log if date(record) > READY_S]
    for before, record in itertools.pairwise(records):
        assert record["slot"] == before["slot"] + 1, f"a slot is skipped before {record}"
        after_s = world.logged_at[record["slot"]] - date(record)
        assert after_s <= DEADLINE and record["on_time"], f"late: {record}"
        for job in record.get("jobs", {"": record}).values():
            for node in job["missing"]:
                assert world.is_excused(node, date(record)), f"{node} is healthy: {record}"


def check_live_records(world):
    """Each names exactly the nodes that it lacks, and has all readings of the others."""
    for record in world.log:
        results = record["result"].values() if "jobs" in record else [record["result"]]
        for result in results:
            counts = Counter(reading.partition("/")[0] for reading in set(result))
            holders = set(world.readings).difference(record["missing"])
            assert counts.keys() == holders and len(result) == counts.total(), f"mixed: {record}"
            is_whole = set(counts.values()) <= {world.reading_size}
            assert world.streams or is_whole, f"mixed: {record}"


def cut_off(world):
    return [record for record in world.log if "by the deadline" in str(record.get("hints"))]


def stormy(seed, path):
    settings = {"nodes": 4 + seed % 4, "streams": seed % 5 == 4}
    if seed % 5 == 3:
        settings = {"given": joint_run(seed, "ab", sensed=True, nodes=5)}
    if seed % 5 == 4:
        settings["size"] = 2
    return DeadlineWorld(seed, path / str(seed), faults=1 + seed % 4, **settings)


@pytest.mark.parametrize(
    "seeds",
    [range(3), pytest.param(range(3, 300), marks=pytest.mark.soak)],
    ids=lambda seeds: str(seeds.start),
)
def test_results_are_on_time_and_each_reading_counts_once_in_the_end(tmp_path, seeds):
    cuts = 0
    for seed in seeds:
        world = stormy(seed, tmp_path)
        try:
            world.run()
            check_deadlines(world)
            check_live_records(world)
            for name in "ab" if "jobs" in world.log[0] else [""]:
                check_ledger(one_job(world, name))
        except AssertionError as error:
            error.add_note(f"seed {seed}: {world.struck}")
            raise
        cuts += len(cut_off(world))
    assert cuts >= len(seeds) / 2


def one_job(world, name):
    """The world as if it had only that job."""
    if not name:
        return world
    view = object.__new__(DeadlineWorld)
    vars(view).update(vars(world))
    for log in ("log", "late_log"):
        records = getattr(world, log)
        setattr(view, log, [r | r["jobs"][name] | {"result": r["result"][name]} for r in records])
    return view


def with_a_relay_cut_off_midway(path):
    """The root has a part of its readings, mixed with others."""
    world = DeadlineWorld(3, path, nodes=5, hops=0, scheduler="root-only", size=100)

    def strike():
        last = world.log[-1]
        relay = max(world.others, key=lambda node: len(world.links.way_up[node]))
        relay = world.links.way_up[relay][-1]
        world.strike(date(last) + 2 * PERIOD + last["latency_s"] / 2, "cut", relay, 5)

    world.at(READY_S, strike)
    world.run()
    return world


def test_a_child_that_arrived_in_part_is_left_out_whole(tmp_path):
    world = with_a_relay_cut_off_midway(tmp_path)
    check_deadlines(world)
    check_live_records(world)
    (record,) = cut_off(world)
    assert final_records(world)[record["slot"]]["status"] == "complete"


def test_the_check_fails_if_a_part_of_a_child_is_counted(tmp_path, monkeypatch):
    make = interim.Interim._make

    def careless(self):
        for packets in self._unfinished.values():
            self._final += packets
            packets.clear()
        return make(self)

    monkeypatch.setattr(interim.Interim, "_make", careless)
    monkeypatch.setattr("basestation.protocol.verdicts.Verdicts.accepts", lambda *_: True)
    with pytest.raises(AssertionError, match="mixed"):
        check_live_records(with_a_relay_cut_off_midway(tmp_path))


def test_the_check_fails_if_rounds_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(DeadlinePolicy, "cutoff", lambda *_: None)
    with pytest.raises(AssertionError, match=r"late|skipped"):
        check_deadlines(with_a_relay_cut_off_midway(tmp_path))


@pytest.mark.parametrize("also", [None, "pause", "kill"])
def test_a_frozen_broker_is_bypassed_within_a_round(tmp_path, also):
    """Alone, with its whole host, or while its agent restarts and gets its children back."""
    world = DeadlineWorld(3, tmp_path, nodes=5, hops=1, size=2)
    relay = world.links.way_up[max(world.others, key=lambda n: len(world.links.way_up[n]))][-1]
    world.at(7, world.fault, "freeze-hop", relay, 9)
    if also:
        world.at(7, world.fault, also, relay, 9 if also == "pause" else 3)
    world.is_over = lambda: world.now > 20
    world.run()
    assert all(record["on_time"] for record in world.log[1:])
    assert not any(record.get("skipped") for record in world.log)
    assert sum(bool(set(record["missing"]) - {relay}) for record in world.log) == (also == "pause")


def test_a_deadline_adds_no_messages_to_steady_rounds(tmp_path):
    carried = {}
    for deadline in (None, DEADLINE):
        world = DeadlineWorld(1, tmp_path / str(deadline), deadline=deadline, nodes=5, hops=1)
        world.at(READY_S + PERIOD, world.links.carried.clear)
        world.run()
        carried[deadline] = world.links.carried.total()
    # Two packets may or may not share a message. An interim result would add one on every link.
    assert carried[DEADLINE] == pytest.approx(carried[None], abs=2 * ONE_MESSAGE)


def held_up(path, delays_s):
    """In each slot, all that the deepest node sends arrives no sooner than that into the slot."""
    world = DeadlineWorld(3, path, nodes=5, hops=0)
    node, publish = max(world.others, key=lambda n: len(world.links.way_up[n])), world.publish

    def late(sender, *message):
        until = 0
        if sender == node and world.log and "/base/" not in message[1]:
            slots = math.floor((world.now + 0.1 - date(world.log[0])) / PERIOD)
            until = date(world.log[0]) + slots * PERIOD + delays_s(slots)
        world.at(until, publish, sender, *message)

    world.publish, world.faults_end = late, 12
    world.run()
    check_ledger(world)
    return world


def test_a_round_in_a_long_tail_is_not_cut_short_if_it_ends_in_time(tmp_path):
    world = held_up(tmp_path, lambda slot: 0.82 * (slot % 4 == 3))
    assert sum(record["latency_s"] > 0.8 for record in world.log) >= 3
    assert all(record["status"] == "complete" and record["on_time"] for record in world.log)


@pytest.mark.parametrize(("rate", "hops"), [(3e4, 1), (5e4, 1), (8e4, 0)])
def test_slow_links_are_not_cut_short_at_a_period_below_the_deadline(tmp_path, rate, hops):
    settings = {"nodes": 8, "scheduler": "root-only", "size": 1}
    world = DeadlineWorld(3, tmp_path, period=DEADLINE / 2, rate=rate, hops=hops, **settings)
    world.is_over = lambda: world.now > 12
    world.run()
    assert any(DEADLINE / 2 < record["after_s"] < DEADLINE for record in world.log[1:])
    assert all(record["status"] == "complete" for record in world.log)


def test_a_failure_costs_no_slot_under_a_deadline_of_many_periods(tmp_path):
    world = DeadlineWorld(3, tmp_path, deadline=10, period=0.5, nodes=5, hops=1, size=1)
    world.at(READY_S + 1, world.fault, "pause", world.others[0], 9)
    world.is_over = lambda: world.now > READY_S + 5
    world.run()
    assert cut_off(world) and date(world.log[-1]) > READY_S + 4
    check_deadlines(world)


def test_a_network_that_becomes_too_slow_says_so_and_gets_whole_results(tmp_path):
    world = held_up(tmp_path, lambda slot: 1.3 * (3 <= slot < 11))
    assert len(cut_off(world)) == 3
    slow = [record for record in world.log if not record["on_time"]]
    assert len(slow) == 5 and all(record["status"] == "complete" for record in slow)
    assert all("too slow for the deadline" in str(record["hints"]) for record in slow)
    assert all(record["status"] == "complete" for record in final_records(world).values())


def test_links_that_become_too_slow_for_any_answer_to_probes_are_no_failure(tmp_path):
    world = DeadlineWorld(3, tmp_path, period=8.0, nodes=4, hops=0, scheduler="root-only", size=600)
    world.at(20, setattr, world.links, "bytes_a_second", 15_000)
    world.is_over = lambda: world.now > 80
    world.run()
    assert sum(record["status"] == "partial" for record in world.log) == 3
    for record in world.log[-3:]:
        assert record["status"] == "complete" and "too slow" in str(record["hints"])
