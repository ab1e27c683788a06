import errno
from unittest import mock

from node_agent.model.config import JobSpec, ReducerSpec, RunConfig
from node_agent.model.slots import Epoch, Timetable
from node_agent.readings.journal import Journal
from node_agent.sensors.batch import Batch
from node_agent.spool import spool
from node_agent.spool.entries import entry_of
from node_agent.spool.notes import Followed
from node_agent.spool.redealing import batch_for
from node_agent.spool.spool import Spool

STATS, GROUPED = ReducerSpec("stats", {}), ReducerSpec("stats", {"grouped": True})


def taken(dealt, readings, job):
    log = Followed(None, 1, 1, config=RunConfig("real", [job], "sensor", "", 1))
    log.earlier = [(2, dealt)]
    entry = entry_of(Batch(1.0, 1.0, readings), 1, 1, 0.0)._replace(number=1)
    batch = batch_for("a", [job], log, entry)
    return None if batch.gaps else batch.readings[0]


def test_a_node_that_has_changed_its_zone_gives_its_readings_to_the_new_one():
    north, south = (JobSpec("t", GROUPED, "t", node_groups={"a": zone}) for zone in "NS")
    assert taken([north], [[["N", 1], None]], south) == [["S", 1], None]
    assert taken([north], [[["N", 1]]], JobSpec("t", STATS, "t")) == [1]


def test_a_new_job_takes_no_readings_that_another_has_cut_or_shaped():
    new = JobSpec("new", STATS, "t", valid_range=(0, 5))
    assert taken([JobSpec("old", STATS, "t")], [[1, 9]], new) == [1, None]
    assert taken([JobSpec("old", STATS, "t", valid_range=(0, 2))], [[1, None]], new) is None
    assert taken([JobSpec("old", GROUPED, "t")], [[["x", 1]]], new) is None


def test_a_job_that_has_come_to_group_by_node_takes_the_sensors_own_pairs():
    by_node = JobSpec("t", GROUPED, "t", node_groups={"a": "a"})
    assert taken([JobSpec("t", GROUPED, "t")], [[["x", 1]]], by_node) == [["x", 1]]


async def test_no_entry_of_other_jobs_reaches_the_disk_before_the_note_of_that(tmp_path):
    old, new = (RunConfig("real", [JobSpec(name, STATS, name)], "sensor", "", 1) for name in "ab")
    journal = Journal(Spool(tmp_path / "spool", 10**6, 4))
    await journal.open()
    await journal.follow(Timetable(1, [Epoch(1, 1.0, 0.0)]), hands_out=False)
    await journal.note_sensor(old, 1, is_stream=False)
    await journal.keep(Batch(1.0, 1.0, [["a"]]), 1)
    # The notes have grown, and the disk has no room for that.
    with mock.patch.object(spool, "write_notes", side_effect=OSError(errno.ENOSPC, "full")):
        await journal.note_sensor(new, 1, is_stream=False)
        await journal.keep(Batch(2.0, 2.0, [["b"]]), 1)
    journal.spool.close()

    found = Spool(tmp_path / "spool", 10**6, 4)
    found.open(journal.boot)
    found.close()
    batches = (batch_for("n", old.jobs, found.notes.logs[1], each) for each in found.after(0))
    assert [batch.readings for batch in batches] == [[["a"]]]
