"""Rounds that begin from the timetable, in virtual time."""

import math
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from basestation.protocol.starts import Starts
from basestation.readings.table import ReadingsTable
from node_agent.protocol import attempt, booking, wire
from node_agent.protocol.clock import RoundTripClock
from tests.basestation.protocol.test_exactly_once import WrongResult, check_identities
from tests.basestation.protocol.test_slow_links import assert_right, slow_world
from tests.basestation.protocol.virtual_time import PROCESS, Host
from tests.basestation.protocol.world import STORM_S, Collector, World

PERIOD_S = 0.3


def with_period(world, period, drift=0.0):
    scenario = world.prepared.scenario
    run = replace(scenario.run, period=period, timing="real")
    world.prepared = replace(world.prepared, scenario=replace(scenario, run=run))
    world.pause_before = no_pause
    world.host = lambda node: Host(world.rng.uniform(0, 1e5), 1 + world.rng.uniform(-drift, drift))
    return world


async def no_pause(request, log):
    pass


class StormyWorld(World):
    """The storm's faults meet rounds that are booked. A host's clock may jump, too."""

    kinds = (*World.kinds, "jump", "jump")

    def __init__(self, seed):
        super().__init__(seed, rate=(math.inf, 1e6)[seed % 2])
        self.loss, self.repeats, self.late = self.loss / 2, self.repeats, self.late / 10
        numbers = range(1, 200)
        for node, by_round in self.readings.items():
            sizes = [len(each) for each in by_round.values()]
            by_round |= {n: [f"{node}/{n}/{k}" for k in range(sizes[n % 5])] for n in numbers}
        scenario, (job,) = self.prepared.scenario, self.prepared.jobs
        # Live sensors with a period are for ledger.py.
        scenario = replace(scenario, readings=replace(scenario.readings, sensor=None))
        table = ReadingsTable(list(numbers), self.readings)
        self.prepared = replace(self.prepared, scenario=scenario, jobs=(job._replace(table=table),))
        self.rounds = len(numbers)
        with_period(self, PERIOD_S, drift=1e-4)

    def fault(self, kind, node, seconds=None):
        if kind != "jump":
            return super().fault(kind, node, seconds)
        self.struck.append(kind)
        if process := self.alive.get(self.rng.choice([node, node, self.root])):
            process.host.offset += self.rng.choice([-2, -0.1, -0.01, 0.01, 0.1, 2])

    def is_over(self):
        """Once the faults are over, and the nodes have begun some rounds by themselves again."""
        if not self.log or self.now < STORM_S + 3:
            self.calm_from = len(self.log)
            return False
        last = self.log[self.calm_from :][-3:]
        return len(last) == 3 and all(self.starts[each["number"]] == [True] for each in last)


@pytest.fixture
def starts(monkeypatch):
    """For each round's attempts, whether they were booked."""
    begin, booked = Starts.begin, defaultdict(list)

    def noted(*args):
        start = begin(*args)
        booked[start.round].append(start.booked)
        return start

    monkeypatch.setattr(Starts, "begin", noted)
    return booked


def run_storm(seed, starts):
    starts.clear()
    world = StormyWorld(seed)
    world.starts, world.limit_s = starts, 50
    try:
        check_identities(world)
        assert not any(record.get("error") for record in world.log)
        assert set(world.log[-1]["missing"]) <= world.dead_for_good
    except AssertionError as error:
        error.add_note(f"seed {seed}: {world.struck}")
        raise
    return world.log


@pytest.mark.parametrize(
    "first", [pytest.param(n, marks=[pytest.mark.soak] * (n > 0)) for n in range(0, 1000, 25)]
)
def test_booked_rounds_count_each_reading_once_and_return_after_faults(first, starts):
    seen = Counter()
    for seed in range(first, first + 25):
        for record in run_storm(seed, starts):
            attempts = starts[record["number"]]
            seen.update(booked=attempts == [True], announced=attempts == [False])
            seen.update(fell_back=attempts[:2] == [True, False])
    assert min(seen.values()) >= 1 and seen["booked"] > 200, seen


def steady_world(monkeypatch, rounds, period=1.0, drift=0.0, **keys):
    """It notes in `began` the true time at which each node began each round."""
    monkeypatch.setattr(Collector, "is_light", lambda self, work: True)
    keys = {"hops": True, "scheduler": "hold-all"} | keys
    world = with_period(slow_world(250, 1, rounds=rounds, **keys), period, drift)
    world.began, advance = defaultdict(dict), attempt.Attempt.advance

    def noted(self, now, slowdown):
        if now >= self._origin:
            world.began[self._start.round].setdefault(PROCESS.get().node, world.now)
        advance(self, now, slowdown)

    monkeypatch.setattr(attempt.Attempt, "advance", noted)
    return world


def test_the_check_fails_if_booked_rounds_cannot_be_told_apart(monkeypatch):
    def check_with_copies_a_round_late():
        world = steady_world(monkeypatch, 6, nodes=3)
        world.brokers[world.root].delays = lambda: [0.001, 0.99]
        check_identities(world)

    check_with_copies_a_round_late()
    monkeypatch.setattr(attempt, "tag_of", lambda attempt, boot: boot % 2**32)
    with pytest.raises(WrongResult):
        check_with_copies_a_round_late()


def errors_s(world, number):
    """How much later than the root each node began that round."""
    began = world.began[number]
    return [began[node] - began[world.root] for node in world.others]


@pytest.mark.parametrize("tree", [{"nodes": 15}, {"nodes": 12, "shape": "chain"}])
def test_a_steady_round_is_one_message_on_each_link_and_all_begin_together(tree, monkeypatch):
    world = steady_world(monkeypatch, 22, period=0.5, **tree)
    publish, sent = world.publish, Counter()

    def count(node, broker, topic, payload):
        if 15 <= len(world.log) < 21 and "/results" not in topic:
            kind = type(wire.decode(payload)).__name__
            sent.update((kind, *link) for link in world.links.way(node, broker.node))
        publish(node, broker, topic, payload)

    world.publish = count
    world.run()
    assert_right(world)
    assert sent == {("Data", node, True): 6 for node in world.others}
    assert max(errors_s(world, 1)) > 0.015
    assert max(map(abs, errors_s(world, 6))) < 0.002


@pytest.mark.parametrize("hops", [True, False])
def test_drifting_clocks_stay_right_and_are_checked_ever_more_rarely(hops, monkeypatch):
    world = steady_world(monkeypatch, 100, period=10, drift=1e-4, nodes=4, shape="chain", hops=hops)
    world.run()
    assert_right(world)
    # Left alone, two clocks could be 200 ms apart in the end.
    assert min(error for n in range(1, 101) for error in errors_s(world, n)) > -0.005
    assert max(error for n in range(8, 101) for error in errors_s(world, n)) < 0.005
    checks = sum(type(wire.decode(each)) is booking.ClockCheck for each in world.published)
    assert checks / 2 / len(world.others) < 12


@pytest.mark.parametrize("node", ["1", "7"])
def test_a_clock_that_jumps_ahead_cannot_shorten_the_latency(node, monkeypatch):
    world = steady_world(monkeypatch, 10)

    def jump():
        process = world.alive[node]
        process.host.offset += 0.2
        process.context.run(process.agent._timer.set, 0.0)

    world.at(5.6, jump)
    log = world.run()
    assert_right(world)
    (early,) = (record for record in log if min(errors_s(world, record["number"])) < -0.002)
    assert -min(errors_s(world, early["number"])) == pytest.approx(0.2, abs=0.002)
    assert "early" in early["hints"][0] and early["latency_s"] > 0.18
    assert [record for record in log if "hints" in record] == [early]


def test_nodes_stop_when_the_basestation_has_gone(monkeypatch):
    world = steady_world(monkeypatch, 200, nodes=4, shape="chain")
    world.at(5.5, world.fault, "base", None, 1000)
    world.is_over = lambda: world.now > 100
    world.run()
    assert 6 < max(world.began) < 25


def test_a_node_asks_for_the_time_until_its_parent_knows_it(monkeypatch):
    world = steady_world(monkeypatch, 11, nodes=4, shape="chain")
    observe, answers = RoundTripClock.observe, Counter()

    def learn_late(clock, answer, now):
        """Node 1 has only one lopsided answer until the nodes below it have settled."""
        node = PROCESS.get().node
        answers[node] += 1
        if node != "1" or answers[node] > 4:
            observe(clock, answer, now)
        elif answers[node] == 1:
            observe(clock, answer._replace(asked_at=answer.asked_at - 0.01), now)

    monkeypatch.setattr(RoundTripClock, "observe", learn_late)
    world.run()
    assert min(error for n in range(1, 8) for error in errors_s(world, n)) < -0.004
    assert max(map(abs, errors_s(world, 11))) < 0.002


def test_a_slow_answer_does_not_move_the_clock_but_a_jump_does():
    clock = RoundTripClock()

    def check(at, up_s, down_s, offset=500):
        answer = booking.ClockCheck(at + offset, at + up_s, at + up_s)
        clock.observe(answer, at + offset + up_s + down_s)
        return clock.local(at) - at

    # The first answers are taken at their latest, however lopsided they are.
    assert check(0, 0.3, 0.01) == pytest.approx(500.01)
    assert check(1, 0.01, 0.2) == pytest.approx(500.01, abs=0.001)
    assert check(2, 2.0, 0.5) == pytest.approx(500, abs=0.001)
    assert check(5, 0.01, 0.01, offset=499) == pytest.approx(499.01)
