import contextlib
import random
from collections import Counter
from dataclasses import replace

import pytest

from basestation.network.plan import Plan
from basestation.network.tree import NodeRow, build_network
from basestation.runlog import backlog
from node_agent.model.rule import HOLD, ROOT
from node_agent.protocol import wire
from node_agent.protocol.messages import Assignment, SpoolRequest, Start
from node_agent.readings.recorder import Recorder
from node_agent.spool.losses import POWER_CUT
from tests.basestation.protocol.ledger import LedgerWorld, check_ledger
from tests.basestation.protocol.world import random_run
from tests.support import soak


@pytest.mark.parametrize(
    "seeds",
    [range(12), pytest.param(range(12, 600), marks=pytest.mark.soak)],
    ids=lambda seeds: str(seeds.start),
)
def test_every_reading_is_counted_once_in_its_slot_or_reported(tmp_path, seeds):
    seen = Counter()
    for seed in seeds:
        path, streams = tmp_path / str(seed), seed % 4 in (1, 2)
        # Only with real timing are rounds booked. The other seeds draw their timing.
        timing = "real" if seed % 7 < 4 else None
        world = LedgerWorld(seed, path, nodes=2 + seed % 3, streams=streams, timing=timing)
        world.set_deadline(0.6 if seed % 5 > 2 else None)
        try:
            world.run()
            check_ledger(world)
        except AssertionError as error:
            error.add_note(f"seed {seed}: {world.struck}")
            raise
        seen.update(
            cut_off=any("by the deadline" in str(record.get("hints")) for record in world.log),
            merged=any(record["number"] for record in world.late_log),
            filled=any(not record["number"] for record in world.late_log),
            dropped=any(line["slots"] for line in world.dropped),
            unplaced=any(not line["slots"] for line in world.dropped),
        )
    assert min(seen.values()) >= 1, seen


@pytest.mark.parametrize("seed", [489, 587, 596])
def test_equally_wrong_clocks_and_an_old_basestations_misdate_nothing(tmp_path, seed):
    world = LedgerWorld(seed, tmp_path, nodes=2 + seed % 3, streams=seed % 4 in (1, 2))
    world.run()
    check_ledger(world)


def calm(path, *faults, **settings):
    world = LedgerWorld(1, path, faults=False, **{"nodes": 4, "hops": 0} | settings)
    for fault in faults:
        world.strike(*fault)
    world.run()
    check_ledger(world)
    return world


def complete_slots(world):
    return {r["slot"] for r in (*world.log, *world.late_log) if r["status"] == "complete"}


def test_steady_rounds_send_and_store_nothing_for_late_ones(tmp_path):
    world = calm(tmp_path, timing="real")
    kinds = Counter(type(wire.decode(payload)) for payload in world.published)
    assert len(world.log) > 10 and kinds[Start] == len(world.log) + 1
    # The sensors are loaded under an assignment of their own, before the first period.
    assert kinds[SpoolRequest] == 4 and kinds[Assignment] == 8
    with contextlib.closing(backlog.Backlog(tmp_path / "backlog.sqlite")) as stored:
        assert not stored.debts(0) and stored.noted("through") == 0


@pytest.mark.parametrize(("size", "warnings"), [(4, 0), (9, 1), (1, 1)])
def test_readings_far_from_the_planned_units_are_named_once(tmp_path, caplog, size, warnings):
    calm(tmp_path, size=size, timing="real")
    assert caplog.text.count("but the plan and the prediction assume 16") == warnings


def test_a_late_record_counts_the_skipped_readings_of_its_whole_slot(tmp_path, monkeypatch):
    read = LedgerWorld.read
    monkeypatch.setattr(LedgerWorld, "read", lambda *args: [*read(*args), None])
    late = calm(tmp_path, (3.2, "cut", "n2", 4)).late_log
    assert any(record["number"] for record in late)
    assert all(record["skipped_readings"] == len(record["result"]) for record in late)


def test_the_check_fails_if_readings_are_forgotten(tmp_path, monkeypatch):
    holdings = Recorder.holdings

    async def forgetful(*args):
        return (await holdings(*args))._replace(held=[])

    monkeypatch.setattr(Recorder, "holdings", forgetful)
    with pytest.raises(AssertionError, match="neither counted nor reported"):
        calm(tmp_path, (3, "cut", "n2", 10))


@pytest.mark.parametrize("outage", [soak(("cut", "n2")), ("restart", "n0")])
def test_an_outage_of_100_periods_leaves_no_gap(tmp_path, outage):
    world = calm(tmp_path, (3.2, *outage, 100))
    assert complete_slots(world) >= set(range(1, 110)) and not world.dropped


def test_an_agent_reads_on_after_a_restart_and_a_reboot_in_an_outage(tmp_path):
    faults = (3.2, "base", "n0", 20), (6.2, "kill", "n1", 0.1), (9.2, "reboot", "n2", 0.1)
    world = calm(tmp_path, *faults)
    missing = Counter(node for record in world.late_log for node in record["missing"])
    assert len(world.late_log) >= 19 and missing["n1"] == 0 and missing["n2"] <= 1
    assert [line["reason"] for line in world.dropped] == [POWER_CUT] * missing["n2"]


def test_readings_between_two_reboots_are_reported(tmp_path):
    faults = (3.2, "base", "n0", 20), (5.2, "reboot", "n2", 0.1), (11.2, "reboot", "n2", 0.1)
    unplaced = [line for line in calm(tmp_path, *faults).dropped if not line["slots"]]
    assert [(line["node"], line["periods"]) for line in unplaced] == [("n2", 5)]


def test_a_full_spool_loses_only_what_was_not_counted(tmp_path):
    world = calm(tmp_path, (40.2, "cut", "n2", 60), spool_bytes=1000)
    (line,) = world.dropped
    assert line["node"] == "n2" and line["slots"][0][0] == 42 and "--spool-files" in line["reason"]


def test_a_full_backlog_gives_up_its_oldest_slots(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 60_000)
    world = calm(tmp_path, (3.2, "cut", "n2", 30), size=100, period=2.0, timing="real")
    assert world.dropped and all("at the basestation" in line["reason"] for line in world.dropped)


def test_late_rounds_fit_between_live_ones_on_slow_links(tmp_path, monkeypatch):
    """A live round takes more than half of the period, so a whole late one would never fit."""
    # With a message for each packet, a few readings are enough for that.
    monkeypatch.setattr("node_agent.protocol.transport.bundle_bytes", lambda sent: 0)
    world = LedgerWorld(
        1, tmp_path, False, period=28.0, size=230, nodes=6, hops=0, rate=20_000, timing="real"
    )
    world.strike(80, "restart", "n0", 80)
    world.is_over = lambda: world.now > 700
    world.settled_at = 600
    world.run()
    check_ledger(world)
    after = [record for record in world.log if record["slot"] > 8]
    assert min(record["latency_s"] for record in after) > 14
    assert [record["slot"] for record in after] == list(range(9, 9 + len(after)))
    assert complete_slots(world) >= set(range(1, 22))


@pytest.mark.parametrize("share", [soak(0.5), 0.6])
def test_an_outage_is_made_up_even_if_no_late_round_fits_the_idle_time(
    tmp_path, share, monkeypatch
):
    """In a chain with long delays, a late round takes as long as a live one, whoever gives.

    A live round's latency is that share of the period, and announcing it takes half as long again.
    """
    monkeypatch.setattr("basestation.protocol.round.BUSY_SHARE", 0)

    def run(period, seconds, *faults):
        rows = [NodeRow(f"n{i}", f"n{i - 1}" if i else None, 1, 1, 4, HOLD) for i in range(4)]
        prepared, readings = random_run(random.Random(1), 4, "given", 0)
        model = replace(prepared.model, network=build_network(rows))
        given = replace(prepared, model=model, plan=Plan.of((ROOT, HOLD, HOLD, HOLD))), readings
        path = tmp_path / str(period)
        world = LedgerWorld(1, path, False, period, spool_bytes=10**6, timing="real", given=given)
        world.brokers["n0"].delays = lambda: [0.2]
        for fault in faults:
            world.strike(*fault)
        world.is_over, world.settled_at = lambda: world.now > seconds, seconds - 3 * period
        world.run()
        return world

    period = run(10.0, 60).log[-1]["latency_s"] / share
    world = run(period, 120 * period, (10 * period, "restart", "n0", 3 * period))
    check_ledger(world)
    assert complete_slots(world) >= set(range(3, 110)) and not world.dropped
    assert any("late, since late rounds" in str(record.get("hints")) for record in world.log)
    assert not any(record.get("hints") or record.get("skipped") for record in world.log[-10:])
