"""Readings with their node and time: in `extremes`, on the wire, and out of a spool."""

import random

import msgpack
import pytest

from node_agent.model.config import JobSpec, ReducerSpec, RunConfig
from node_agent.model.log_clock import LogClock, Stretch
from node_agent.model.slots import Epoch, Timetable
from node_agent.protocol import messages, wire
from node_agent.protocol.packing import ReadingsCodec, pack_readings
from node_agent.sensors.batch import Batch
from node_agent.sensors.channels import deal_call
from node_agent.spool import replay
from node_agent.spool.entries import Entry, entry_of
from node_agent.spool.notes import Followed
from node_agent.spool.stamps import Stamps
from tests.node_agent.protocol.test_wire import PARAMS
from tests.node_agent.reducers.test_built_ins import on_a_tree
from tests.node_agent.spool.samples import SERIES, opened

DATE = 1_750_000_000.0


@pytest.mark.parametrize("seed", range(40))
def test_ties_break_alike_on_every_tree(seed):
    rng = random.Random(seed)
    times = [None] if seed % 4 == 0 else [1, 2, 3.5]
    values = [0, 0.0, -0.0, 1, 1.0, 2, -2.0]
    readings = [[rng.choice(values), rng.choice("abc"), rng.choice(times)] for _ in range(40)]
    k = rng.randint(1, 45)
    options = {"k": k, "low": 0, "high": 1, "times": "number"}
    first, *others = (on_a_tree("extremes", readings, tree, **options) for tree in range(4))
    assert {repr(each) for each in others} == {repr(first)}
    by_tie = sorted(readings, key=lambda each: (each[2] or 0, each[1]))
    for end, reverse in ("highest", True), ("lowest", False):
        ranked = sorted(by_tie, key=lambda each: each[0], reverse=reverse)
        assert [list(entry.values()) for entry in first[end]] == ranked[:k]
    for side, value in ("above", 2), ("below", -2):
        nodes = [node for each, node, _ in readings if each == value]
        assert (first[side], first[f"nodes_{side}"]) == (len(nodes), sorted(set(nodes)))


@pytest.mark.parametrize("at", [DATE + 0.25, DATE + 1e-6, -5.0, -0.0, 7, None, 1e300, "text"])
def test_they_travel_unchanged(at):
    readings = [[1.5, "a", DATE], [2, "a", at], [[1.0, 2.0], "Å/#", DATE - 9]]
    for each in readings, [["g", reading] for reading in readings]:
        assert repr(list(ReadingsCodec().unpack(pack_readings(each)))) == repr(each)


def test_a_node_and_a_steady_time_cost_about_a_byte():
    values = [random.Random(n).random() for n in range(1000)]
    stamped = [[x, "pump-house", round(DATE * 1000 + 5 * n) / 1000] for n, x in enumerate(values)]
    assert len(pack_readings(stamped)) - len(pack_readings(values)) < 1040


def test_other_jobs_send_no_date_and_no_group():
    clock, job = messages.Clock(1, 1.0), JobSpec("", ReducerSpec("stats", {}), "")
    start = messages.Start(clock, 2, 3, 1.0, 1.0, 1.0)
    position = messages.TreePosition(6, "p", {}, [1], [PARAMS])

    def assignment(job):
        config = RunConfig("real", [job], "sensor", "", 5.0).for_node("a")
        return messages.Assignment(clock, 1, position, config)

    grouped = assignment(job._replace(node_groups={"a": "attic", "b": "cellar"}))
    assert b"attic" in wire.encode(grouped) and b"cellar" not in wire.encode(grouped)
    for message in start, start._replace(date=DATE), assignment(job), grouped:
        assert wire.decode(wire.encode(message)) == message
    assert len(msgpack.unpackb(wire.encode(start))[2]) <= start._fields.index("date")
    saved = len(wire.encode(grouped)) - len(wire.encode(assignment(job)))
    # A nil in the place of the groups would save one byte less.
    assert saved >= len(msgpack.packb({"a": "attic"}))


def test_times_are_the_logs_after_a_reboot_with_no_clock(tmp_path):
    """Slot 3 holds log times 10 to 20. The host's uptime begins again at 14, as does its date."""
    timetable = Timetable(SERIES, [Epoch(1, 10.0, 0.0)])
    clock = LogClock(timetable, [Stretch(1, 0.0, -500.0, 1.0, 0), Stretch(2, 0.0, 14.0, 1.0, 0)])
    spool = opened(tmp_path / "spool")
    before = Batch(
        509, 513, [[1, 2, None], [["g", 5]], [7, 8, 9]], [509.5, 511, 512], [None, [1], None]
    )
    after = Batch(2, 8, [[3, 4], [], [0, 0]], [2.25, 7], [None, [], None])
    spool.keep(entry_of(before, 1, SERIES, DATE))
    spool.keep(entry_of(after, 2, SERIES, 0.0))
    reducers = ("extremes", {}), ("extremes", {"grouped": True}), ("stats", {})
    jobs = [JobSpec("", ReducerSpec(*each), "") for each in reducers]
    found = replay.shares(spool, Followed(clock, 1, 1), 3)
    sensed = replay.replayed(spool, clock, 3, found, Entry.batch, Stamps("n", DATE + 20, jobs))
    spool.close()
    assert sensed.readings == [
        [[2, "n", DATE + 11], None, [3, "n", DATE + 16.25]],
        [["g", [5, "n", DATE + 11]]],
        [8, 9, 0],
    ]


def test_a_sensor_needs_no_change_for_its_nodes_group_and_may_still_name_its_own():
    job = JobSpec("", ReducerSpec("stats", {"grouped": True}), "", node_groups={"n": "attic"})
    given = [1.5, None, float("nan"), ("door", 2), (7, 3)]
    assert deal_call(given, [job], 999, "n") == [[["attic", 1.5], None, None, ["door", 2], [7, 3]]]
    own = job._replace(reducer=ReducerSpec("Own", {"grouped": True}, "digest"))
    assert deal_call([(7, 3), None], [own], 999, "n") == [[["attic", [7, 3]], None]]
