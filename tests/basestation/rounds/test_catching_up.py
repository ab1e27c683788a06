"""Catching up always ends, and one slot, node or job holds up no other."""

import asyncio
import math

import pytest

from basestation.rounds.failing import MOST_ASIDE
from basestation.runlog.backlog import PAGE, Backlog
from basestation.runlog.folder import DROPPED, LATE
from node_agent.model.names import token
from node_agent.model.work import SILENT_CHANNEL, TIMED_OUT, WorkFailed
from tests.basestation.rounds.owing import PERIOD, Service

ANY_JOBS = pytest.mark.parametrize("jobs", [("",), ("a", "b")], ids=["one job", "two jobs"])


def failing(times, error, job, slot):
    errors = iter([error] * times)
    return lambda at, givers, name: next(errors, None) if (at, name) == (slot, job) else None


def test_the_check_fails_if_a_debt_is_forgotten(tmp_path):
    service = Service(tmp_path)
    service.rounds(2, away="2")
    service.holdings = lambda *args: Service.holdings(service, *args)._replace(held=[])
    service.rounds()
    with pytest.raises(AssertionError):
        service.check()


def test_a_round_reads_no_more_of_a_long_backlog_than_two_pages(tmp_path, monkeypatch):
    service, read, debts = Service(tmp_path), [], Backlog.debts
    for _ in range(5 * PAGE):
        service.late.log_live(*service.live(skipping=1))
    service.unread = {("1", slot) for slot in range(1, service.slot, 6)}
    monkeypatch.setattr(Backlog, "debts", lambda *args: read.extend(debts(*args)) or debts(*args))
    service.late.log_live(*service.live(skipping=1))
    service.idle(0.35)
    assert service.late_rounds == 2 and len(read) < 2 * PAGE + 20
    monkeypatch.undo()
    service.rounds(12)
    assert not service.check() and service.late_rounds == 5 * PAGE + 1


@ANY_JOBS
@pytest.mark.parametrize("where", ["live round", "late round", "merge"])
def test_a_reducer_that_crashes_once_is_tried_again(tmp_path, jobs, where):
    service, crashes = Service(tmp_path, jobs=jobs), [WorkFailed("killed")]

    async def crashing(*args):
        if crashes:
            raise crashes.pop()
        return await Service.merge(service, *args)

    if where == "live round":
        service.fault = failing(1, "killed", jobs[-1], slot=1)
    service.rounds(2, away="2")
    if where == "late round":
        service.fault = failing(1, "killed", jobs[-1], slot=1)
    elif where == "merge":
        service.merge = crashing
    service.rounds(2)
    assert not service.check() and bool(crashes) == (where != "merge")


def test_a_job_that_always_fails_is_given_up_alone_after_three_tries(tmp_path):
    service = Service(tmp_path, jobs=("a", "b"))
    service.fault = failing(99, "too many groups", "b", slot=2)
    service.rounds(1, skipping=2)
    # The tries are counted on after a restart, and a rebuilt backlog keeps the loss to its job.
    service.restart()
    service.rounds(2)
    assert service.late_rounds == 1 + 3
    service.restart((tmp_path / "backlog.sqlite").unlink)
    service.rounds()
    assert service.check() == {f"b/{node}/2": "too many groups" for node in "012"}
    record = list(service.logs[LATE])[-1]
    assert record["jobs"]["a"]["status"] == "complete"
    assert (record["jobs"]["b"]["status"], record["jobs"]["b"]["error"]) == (
        "failed",
        "too many groups",
    )


@ANY_JOBS
def test_a_job_that_fails_in_every_slot_costs_few_late_rounds_and_lines(tmp_path, jobs):
    service = Service(tmp_path, jobs=jobs)
    service.fault = lambda slot, givers, job: "broken" if job == jobs[-1] else None
    service.rounds(2 * MOST_ASIDE + 20)
    assert service.late_rounds <= 3 * 6 and len(list(service.logs[DROPPED])) == 3 * 3
    service.idle(math.inf)
    lost = service.check()
    assert len(lost) == 3 * service.slot and set(lost.values()) == {"broken"}


@ANY_JOBS
@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_job_that_is_mended_gets_the_slots_that_were_put_aside(tmp_path, jobs, is_restarted):
    service = Service(tmp_path, jobs=jobs)
    service.fault = lambda slot, givers, job: "broken" if job == jobs[-1] else None
    service.rounds(30)
    service.fault = lambda slot, givers, job: None
    if is_restarted:
        service.restart()
    service.rounds(2)
    assert service.check().keys() == {f"{jobs[-1]}/{node}/1" for node in "012"}


def test_a_channel_that_gave_nothing_is_neither_asked_for_again_nor_reported_as_lost(tmp_path):
    service = Service(tmp_path, jobs=("a", "b"))

    def result(slot, givers, only_jobs=None):
        whole = Service.result(service, slot, givers, only_jobs)
        if "2" in givers and 1 in (only_jobs or [1]):
            others = [node for node in givers if node != "2"]
            job = Service.result(service, slot, others).root_result.jobs[1]
            job.account.lacking[token("2")] = f"{SILENT_CHANNEL} 'b' for 20 s"
            whole.root_result.jobs[1] = job
        return whole

    service.result = result
    service.rounds(5)
    assert not service.late_rounds
    service.rounds(1, skipping=3)
    service.rounds()
    assert service.late_rounds == 3
    assert [record["jobs"]["b"]["missing"] for record in service.logs[LATE]] == [["2"]] * 3
    assert not service.dropped() and not service.books.backlog.debts(0)


@pytest.mark.parametrize(("jobs", "hanging"), [([""], ""), (["a", "b"], "a"), (["a", "b"], "b")])
@pytest.mark.parametrize("how", ["hang", f"{TIMED_OUT} in 1 s"])
def test_readings_on_which_a_reducer_hangs_hold_up_no_others(tmp_path, jobs, hanging, how):
    service = Service(tmp_path, nodes=5, jobs=jobs)

    def fault(slot, givers, job):
        return how if (slot, job) == (2, hanging) and "3" in givers else None

    service.fault = fault
    service.rounds(1, skipping=30)
    service.rounds(4)
    lacking = {record["slot"]: record["missing"] for record in service.logs[LATE]}
    assert lacking == {slot: [] for slot in range(1, 31)} | {2: ["3"]}
    service.rounds(6)
    assert service.check().keys() == {f"{hanging}/3/2"}


def test_without_a_deadline_it_collects_all_that_it_can_and_soon_stops_if_that_is_nothing(tmp_path):
    service = Service(tmp_path)
    service.fault = failing(2, "killed", "", slot=7)
    service.late.log_live(*service.live(skipping=30))
    service.idle(math.inf)
    assert not service.check() and service.late_rounds == 32
    service.late.log_live(*service.live(skipping=30))
    service.fault = lambda slot, givers, job: "broken"
    service.idle(math.inf)
    assert service.late_rounds == 42


def test_no_try_is_spent_while_the_root_cannot_take_part(tmp_path):
    service = Service(tmp_path)
    service.roster.root.refusal = "its reducer differs"
    service.rounds(2, skipping=1)
    assert not service.late_rounds
    service.roster.root.refusal = None
    service.rounds()
    assert not service.check()


def test_a_merge_that_hangs_is_given_up(tmp_path):
    service = Service(tmp_path)
    service.rounds(1, away="2")
    service.merge = lambda *args: asyncio.sleep(math.inf)
    service.rounds(8)
    assert "did not end in time" in service.check()["/2/1"]


def test_a_report_that_takes_long_is_used_and_holds_up_no_other_node(tmp_path):
    service = Service(tmp_path)
    service.report_s["1"] = 2.5 * PERIOD
    service.rounds(1, skipping=3)
    assert [record["missing"] for record in service.logs[LATE]] == [["1"]] * 3
    service.rounds(3)
    assert not service.check()


def test_slots_that_a_spool_lacks_are_forgiven_or_reported_with_its_reason(tmp_path):
    service = Service(tmp_path)
    service.rounds()
    service.unread, service.overwritten = {("1", 3), ("1", 5)}, {("1", 2), ("1", 4)}
    service.began["2"] = 4
    service.rounds(1, skipping=5)
    replaced = "its spool was lost or replaced"
    assert service.check() == {"/1/2": "full", "/1/4": "full", "/2/2": replaced, "/2/3": replaced}


def test_losses_without_a_slot_are_logged_once_for_each_spool(tmp_path):
    service = Service(tmp_path)
    for began, count, is_rebuilt in [
        (1, 2, 0),
        (1, 2, 0),
        (1, 2, 1),
        (1, 5, 1),
        (4, 1, 0),
        (4, 1, 1),
    ]:
        service.began["1"], service.lost["1"] = began, {"killed": count}
        service.restart((tmp_path / "backlog.sqlite").unlink if is_rebuilt else lambda: None)
        service.rounds()
    assert [line["periods"] for line in service.logs[DROPPED]] == [2, 3, 1]
