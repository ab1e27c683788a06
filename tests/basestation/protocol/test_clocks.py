"""Slots and dates through reboots, suspends and wrong clocks, in virtual time."""

import pytest

from node_agent.readings import journal
from node_agent.spool.failing import FailingMark
from node_agent.spool.losses import KILLED, SURPLUS, UNPLACED, UNWRITTEN
from node_agent.spool.notes import read_notes
from tests.basestation.protocol.ledger import (
    SAMPLE_S,
    LedgerWorld,
    check_date,
    check_ledger,
    date,
    final_records,
)
from tests.basestation.protocol.virtual_time import WALL
from tests.support import soak

BOTH = pytest.mark.parametrize("streams", [False, True], ids=["calls", "stream"])


def world_with(path, *faults, **settings):
    settings = {"nodes": 3, "hops": 0, "timing": "real"} | settings
    world = LedgerWorld(1, path, faults=False, **settings)
    for fault in faults:
        world.strike(*fault)
    return world


def checked(world):
    world.run()
    check_ledger(world)
    return world


def set_wall(world, at, node, error):
    world.at(at, lambda: setattr(world.host(node), "wall_error", error))


def hints(world, text):
    return [record["slot"] for record in world.log if text in str(record.get("hints"))]


def losses(world, node):
    return [(line["reason"], line["periods"]) for line in world.dropped if line["node"] == node]


def errors(world):
    """By slot, how far its date is from when the root's call began."""
    return {
        slot: date(record) - world.ledger[reading]
        for slot, record in final_records(world).items()
        for reading in record["result"]
        if reading.startswith("n0") and not record.get("late")
    }


@BOTH
@pytest.mark.parametrize(
    ("wall_error", "network_s"),
    [(0, 0), (-3600, 50), (-WALL, 0), soak(0, 50), soak(-3600, 0), soak(-WALL, 50)],
)
def test_a_basestation_that_wakes_in_the_past_takes_the_time_from_its_agents(
    tmp_path, streams, wall_error, network_s
):
    cuts = [(4.2, "cut", node, 20 + network_s) for node in ("n1", "n2")]
    reboot = 4.2, "base-reboot", "n0", 20, wall_error
    world = checked(world_with(tmp_path, *cuts, reboot, streams=streams))
    final = final_records(world)
    assert all(set(final[slot]["missing"]) <= {"n0"} for slot in range(1, 25 + network_s))
    assert not (losses(world, "n1") or losses(world, "n2") or hints(world, "no node had kept"))
    assert bool(hints(world, "is not used for slot_at")) == bool(wall_error)


@BOTH
def test_a_node_that_was_cut_off_corrects_a_guess(tmp_path, streams):
    faults = (4.2, "cut", "n2", 40), (4.2, "reboot", "n1", 20), (4.2, "base-reboot", "n0", 20, -20)
    world = world_with(tmp_path, *faults, streams=streams)
    world.at(5, world.wakes_wrong.update, {"n1": -20})
    checked(world)
    (guessed,), (corrected,) = hints(world, "no node had kept"), hints(world, "s too early")
    for slot, record in final_records(world).items():
        if not guessed - 5 < slot < corrected:
            check_date(world, record, 0.3)
    # The guess left the outage no slots.
    ((reason, periods),) = losses(world, "n2")
    assert reason == UNPLACED and 19 <= periods <= 21


@BOTH
def test_agents_that_are_back_first_after_a_blackout_lose_no_reading(tmp_path, streams):
    faults = (4.2, "reboot", "n1", 2), (4.2, "reboot", "n2", 2), (4.2, "reboot", "n0", 25)
    world = world_with(tmp_path, *faults, streams=streams)
    world.at(4.3, world.wakes_wrong.update, dict.fromkeys(world.readings, -3600))
    checked(world)
    assert UNPLACED not in str(world.dropped)
    # Only the 2 s in which no host ran are beyond knowing.
    assert -2.5 < min(errors(world).values()) < -1.5


def test_after_a_blackout_most_agents_clocks_beat_one_that_is_behind(tmp_path):
    world = world_with(tmp_path, (4.2, "blackout", "n0", 20))
    world.at(4.21, world.wakes_wrong.update, {"n0": -3600, "n1": 0, "n2": 0})
    for record in final_records(checked(world)).values():
        check_date(world, record, 0.1)
    assert hints(world, "is not used for slot_at")


@pytest.mark.parametrize("wrong", [("n0",), ("n1", "n2"), ("n1",)])
def test_clocks_that_are_behind_from_the_start_date_no_slot(tmp_path, wrong):
    world = world_with(tmp_path)
    world.wakes_wrong = dict.fromkeys(wrong, -86400)
    assert max(map(abs, errors(checked_anyway(world)).values())) < 0.1
    assert bool(hints(world, "86,400.0 s behind")) == ("n0" in wrong)


def checked_anyway(world):
    world.run()
    world.began_wrong = False
    check_ledger(world)
    return world


def test_one_agent_that_is_ahead_dates_no_slot(tmp_path):
    world = world_with(tmp_path, nodes=2)
    world.wakes_wrong = {"n1": 86400}
    assert not hints(checked(world), "clock")


def test_a_step_back_that_the_agents_do_not_share_is_distrusted(tmp_path):
    set_wall(world := world_with(tmp_path), 5.5, "n0", -2)
    assert hints(checked(world), "2.0 s behind")[0] == 7


@pytest.mark.parametrize("was_off", [-30, 5])
def test_slot_at_follows_clocks_that_are_set_and_never_goes_back(tmp_path, was_off):
    world = world_with(tmp_path, (5.5, "set-clock", "n0", 0))
    world.wakes_wrong = dict.fromkeys(world.readings, was_off)
    off = errors(checked(world))
    assert hints(world, f"before 7 are dated {abs(was_off):.1f} s too") == [7]
    right = [slot for slot in off if abs(off[slot]) < 0.5]
    assert right == [slot for slot in off if slot >= (7 if was_off < 0 else 11)]
    assert hints(world, "never goes back") == list(range(7, right[0]))


@BOTH
@pytest.mark.parametrize("kind", ["suspend", "pause"])
def test_a_suspend_shifts_no_reading(tmp_path, streams, kind):
    world = checked(world_with(tmp_path, (4.2, kind, "n1", 30), streams=streams))
    awake = "n1" if kind == "suspend" else "n0"
    assert not world.dropped
    assert all(awake not in final_records(world)[slot]["missing"] for slot in range(1, 40))


@BOTH
@pytest.mark.parametrize("node", ["n0", "n1"])
def test_a_clock_that_stands_still_shifts_no_reading(tmp_path, streams, node):
    world = checked(world_with(tmp_path, (4.2, "still", node, 30), streams=streams))
    assert bool(hints(world, "stood still for 30.0 s")) == (node == "n0")
    assert not losses(world, "n2") and world.log[-1]["status"] == "complete"


@pytest.mark.parametrize(
    ("streams", "rate"),
    [(False, 1.00015), (True, 0.99985), soak(False, 0.99985), soak(True, 1.00015)],
)
def test_a_cut_off_agents_drift_is_taken_out_when_it_is_back(tmp_path, streams, rate, monkeypatch):
    """Its clock is 1.5 s off by then."""
    monkeypatch.setattr("tests.basestation.protocol.ledger.SAMPLE_S", 2.0)
    world = world_with(tmp_path, (250, "base", "n0", 10_000), period=100.0, streams=streams)
    world.host("n1").rate, world.host("n2").rate = rate, 1
    world.is_over, world.settled_at = lambda: world.now > 10_700, 10_400
    checked(world)
    # A fast clock makes one call more than there were slots.
    assert losses(world, "n1") == [(SURPLUS, 1)] * (rate > 1 and not streams)


@pytest.mark.parametrize("rate", [soak(1 - 1e-4), 1 + 1e-4])
def test_a_stream_whose_clock_drifts_stays_complete_and_learns_the_rate(
    tmp_path, monkeypatch, rate
):
    monkeypatch.setattr("tests.basestation.protocol.ledger.SAMPLE_S", 2.0)
    world = world_with(tmp_path, period=20.0, streams=True, nodes=2, spool_bytes=10_000)
    world.host("n1").rate = rate
    world.strike(3890, "stop", "n1", 0.1)
    world.is_over, world.settled_at = lambda: world.now > 4000, 3950
    checked(world)
    assert [r["slot"] for r in world.log if r["status"] != "complete"] == [195]
    # Without the rate, it would be corrected every 250 s.
    assert not world.dropped and len(read_notes(tmp_path / "n1").followed.clock.stretches) < 12


def test_a_clock_that_was_run_fast_for_a_while_is_put_back(tmp_path):
    world = world_with(tmp_path, period=10.0, nodes=4)
    host = world.host("n1")
    world.at(25, lambda: setattr(host, "offset", host.offset + 3))
    world.is_over = lambda: world.now > 600
    world.run()
    check_date(world, world.log[-1], 0.3)
    assert world.log[-1]["status"] == "complete" and not hints(world, "clock")


@pytest.mark.parametrize("nodes", [2, 3])
def test_a_jump_into_the_future_that_the_agents_do_not_share_is_distrusted(tmp_path, nodes):
    world = world_with(tmp_path, (9.2, "base-reboot", "n0", 5, 86400), nodes=nodes)
    set_wall(world, 5.5, "n0", 365 * 86400), set_wall(world, 7.5, "n0", 0)
    assert hints(checked(world), "s ahead of what the agents")[:2] == [7, 8]


@pytest.mark.parametrize("period", [0.7, 4.0])
def test_a_stream_that_hears_late_of_a_new_period_fills_its_slots(tmp_path, period):
    faults = (3.2, "cut", "n1", 25), (4.2, "new-period", "n0", 1, period)
    world = checked(world_with(tmp_path, *faults, streams=True))
    whole = [r for r in final_records(world).values() if "n1" not in r.get("incomplete", ())]
    assert len(whole) == len(final_records(world)) and not losses(world, "n1")
    assert not any("n1" in r["missing"] for r in whole if date(r) < world.settled_at)


def test_calls_that_a_longer_period_has_no_slot_for_are_reported(tmp_path):
    world = checked(world_with(tmp_path, (3.2, "cut", "n1", 21), (4.2, "new-period", "n0", 0.1, 4)))
    assert {reason for reason, _ in losses(world, "n1")} == {SURPLUS}
    assert not any("n1" in r["missing"] for r in final_records(world).values())


def test_a_stream_keeps_its_slots_through_a_reboot_while_it_is_cut_off(tmp_path):
    faults = (15, "cut", "n1", 60), (22, "stop", "n1", 5), (22.1, "forget-boot", "n1", 0)
    world = world_with(tmp_path, *faults, (27.01, "cut", "n1", 40), period=10.0, streams=True)
    world.fault_forget_boot = lambda node, seconds: world.hosts.pop(node)
    final = final_records(checked(world))
    assert [slot for slot in range(1, 8) if final[slot]["status"] != "complete"] == [3]
    assert not world.dropped


@pytest.mark.parametrize("at", [100, soak(102), soak(104), soak(106), 108])
def test_a_kill_costs_a_stream_at_most_10_s_however_long_the_period(tmp_path, at):
    world = world_with(tmp_path, (at, "kill", "n1", 1), period=60.0, streams=True)
    world.is_over, world.settled_at = lambda: world.now > 200, 170
    counted = {x for r in final_records(checked(world)).values() for x in r["result"]}
    lost = [x for x, taken in world.ledger.items() if x not in counted and 1 < taken < 170]
    assert 0 < len(lost) * SAMPLE_S < 10 and losses(world, "n1") == [(KILLED, 1)]


@BOTH
def test_a_node_with_a_full_disk_counts_with_a_hint(tmp_path, streams):
    faults = (3.2, "full", "n1", 12), (7.2, "cut", "n1", 5)
    world = checked(world_with(tmp_path, *faults, streams=streams))
    assert all(final_records(world)[slot]["status"] == "complete" for slot in range(1, 20))
    hinted = hints(world, "'n1': its spool cannot be written (No space left on device)")
    assert {5, 6, 7, 15} <= set(hinted) and max(hinted) <= 17 and not world.dropped


def test_what_a_disk_refused_from_its_agents_start_until_a_reboot_is_reported(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(FailingMark, "set", lambda mark: None)
    faults = (3.2, "stop", "n1", 0.5), (3.4, "full", "n1", 16), (9.2, "cut", "n1", 15)
    world = checked(world_with(tmp_path, *faults, (19.2, "reboot", "n1", 1)))
    assert {reason for reason, _ in losses(world, "n1")} == {UNWRITTEN}


@BOTH
@pytest.mark.parametrize(
    "faults",
    [[(4.3, "full", "n1", 4), (7.9, "reboot", "n1", 8)], [(5.9, "torn", "n1", 10)]],
    ids=["full", "torn"],
)
def test_a_loss_is_reported_even_if_a_guess_leaves_it_no_slot(tmp_path, streams, faults):
    world = world_with(tmp_path, (4.2, "reboot", "n0", 12), *faults, streams=streams, nodes=2)
    world.at(8, world.wakes_wrong.update, dict.fromkeys(world.readings, -3600))
    assert hints(checked(world), "no node had kept") and losses(world, "n1")


@BOTH
def test_a_lost_run_state_is_rebuilt_from_the_agents(tmp_path, streams):
    world = world_with(tmp_path, (4.2, "base", "n0", 10), streams=streams)
    world.at(5, lambda: [world.state.pop(key) for key in ("series", "clock")])
    final = final_records(checked(world))
    assert all(set(final[slot]["missing"]) <= {"n0"} for slot in range(1, 20))
    assert not losses(world, "n1")


@BOTH
def test_the_check_fails_if_a_clock_is_not_corrected(tmp_path, streams, monkeypatch):
    monkeypatch.setattr(journal.LogClock, "is_right", lambda *_: True)
    monkeypatch.setattr("node_agent.model.log_clock._correction", lambda *_: [])
    world = world_with(tmp_path, (4.2, "still", "n1", 1.6), streams=streams)
    world.set_keys(patience=5)
    with pytest.raises(AssertionError, match=r"wrong slot|misdated"):
        checked(world)


def test_a_hint_of_the_clock_outlives_a_basestation_that_is_killed_before_it_logs_it(tmp_path):
    # The round that would have the hint waits for a driver.
    world = world_with(tmp_path, (4.2, "hang", "n1", 3), (5.5, "base", "n0", 3))
    for node in world.readings:
        set_wall(world, 4.2, node, 100)
    world.run()
    stepped = next(record["slot"] for record in world.log if date(record) > 100)
    assert stepped > 8 and hints(world, "100.0 s too early") == [stepped]
