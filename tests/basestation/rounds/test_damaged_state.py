"""Whatever happens to the backlog or to a log, each reading counts once or is reported."""

import contextlib
import json
import math
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

from basestation.runlog.books import Books
from basestation.runlog.debts import UNRESTORED
from basestation.runlog.folder import BACKLOG, DROPPED, LATE, LATENCY
from basestation.runlog.logfile import LogFile
from basestation.runlog.stored_stages import stored_stages
from tests.basestation.rounds.owing import Service

STORED = Path(__file__).parents[2] / "stored/format-1/owing"
STATEMENTS = [
    "DELETE FROM debts WHERE key = 5",
    "DELETE FROM partials",
    "DELETE FROM notes WHERE key = 'late.jsonl'",
    "UPDATE debts SET key = 99 WHERE key = 5",
    "UPDATE debts SET body = replace(body, '2', '1')",
    "UPDATE partials SET body = CAST(replace(body, '/0/', '/2/') AS BLOB)",
    "UPDATE partials SET body = (SELECT body FROM partials WHERE key = 3)",
    "REPLACE INTO partials SELECT * FROM earlier.partials",
    "REPLACE INTO debts SELECT * FROM earlier.debts",
    "DROP TABLE total",
    "PRAGMA user_version = 7",
]


def owing(folder, jobs=("a", "b")):
    """Slots with and without a live round await node 2, and have had late records from node 1."""
    service = Service(folder, jobs=jobs)
    service.rounds(2)
    service.rounds(3, away="12")
    shutil.copy(folder / BACKLOG, folder / "earlier")
    service.overwritten.add(("1", 4))
    service.rounds(2, away="2", skipping=2)
    service.overwritten.clear()
    return service


def damage(folder, how):
    path = folder / BACKLOG
    if how in STATEMENTS:
        with contextlib.closing(sqlite3.connect(path)) as db, db:
            db.execute("ATTACH ? AS earlier", [str(folder / "earlier")])
            db.execute(how)
    elif how == "deleted":
        path.unlink()
    else:
        whole, earlier = path.read_bytes(), (folder / "earlier").read_bytes()
        contents = {"emptied": b"", "zeroed": bytes(len(whole)), "halved": whole[: len(whole) // 2]}
        path.write_bytes(contents.get(how, earlier))


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize(
    "how", ["deleted", "emptied", "zeroed", "halved", "rolled back", *STATEMENTS]
)
def test_a_damaged_backlog_loses_nothing(tmp_path, how, is_running):
    service = owing(tmp_path)
    if is_running:
        damage(tmp_path, how)
        service.rounds(2)
    service.restart(lambda: is_running or damage(tmp_path, how))
    service.rounds(4)
    assert service.check() == {"a/1/4": "full", "b/1/4": "full"}


def test_changed_bytes_anywhere_in_a_backlog_lose_nothing(tmp_path):
    service, rng = owing(tmp_path, jobs=("",)), random.Random(1)
    service.books.close()
    files = {name: (tmp_path / name).read_bytes() for name in (BACKLOG, LATENCY, LATE, DROPPED)}
    slot, used = service.slot, [at for at, byte in enumerate(files[BACKLOG]) if byte]
    for at in rng.sample(used, 60):
        changed = bytearray(files[BACKLOG])
        changed[at] ^= 1 << rng.randrange(8)
        for name, content in (files | {BACKLOG: changed}).items():
            (tmp_path / name).write_bytes(content)
        service.slot = slot
        service.restart()
        service.rounds(4)
        assert service.check() == {"/1/4": "full"}, at
        service.books.close()


def test_a_sound_backlog_is_kept_and_a_rolled_back_one_keeps_its_partials(tmp_path, caplog):
    service = owing(tmp_path)
    service.restart()
    assert not caplog.text
    service.restart(lambda: damage(tmp_path, "rolled back"))
    assert "does not agree with" in caplog.text
    service.overwritten = {("0", 3), ("0", 4), ("0", 5)}
    service.rounds(4)
    assert service.check().keys() == {"a/1/4", "b/1/4"}


def test_a_slot_is_not_collected_afresh_if_its_record_would_hold_less(tmp_path):
    service = owing(tmp_path, jobs=("",))
    service.restart((tmp_path / BACKLOG).unlink)
    service.overwritten.add(("1", 3))
    service.rounds(4)
    assert service.check() == {"/1/4": "full", "/2/3": UNRESTORED}


@pytest.mark.parametrize("name", [LATENCY, LATE, DROPPED])
def test_a_line_that_was_committed_is_logged_after_a_kill(tmp_path, caplog, name):
    service = Service(tmp_path)
    service.rounds(3)
    service.overwritten = {("1", 4), ("2", 4)}
    service.logs[name].append = lambda line: 1 / 0
    with pytest.raises(ZeroDivisionError):
        service.rounds(skipping=2)
    service.restart()
    service.rounds()
    assert service.check().keys() == {"/1/4", "/2/4"} and not caplog.text


@pytest.mark.parametrize("name", [LATENCY, LATE])
@pytest.mark.parametrize("part", [(0.5, 1), (0.5, 0.95), (0.3, 0.6), (0, 0.2), (0, 1)])
def test_zeros_in_a_log_cost_no_reading_that_a_spool_still_has(tmp_path, name, part):
    service = owing(tmp_path)
    service.rounds(4)
    content = bytearray((tmp_path / name).read_bytes())
    start, end = (round(share * len(content)) for share in part)
    content[start:end] = bytes(end - start)
    service.restart(lambda: (tmp_path / name).write_bytes(content))
    service.rounds(4)
    assert service.check().keys() == {"a/1/4", "b/1/4"}


def test_slots_whose_records_were_moved_away_are_not_owed(tmp_path):
    service = Service(tmp_path)
    service.rounds(3)
    (tmp_path / LATENCY).unlink()
    service.rounds(2)
    service.restart((tmp_path / BACKLOG).unlink)
    service.rounds(2)
    assert not service.late_rounds


@pytest.mark.parametrize(
    ("service", "jobs", "owed"),
    [
        ("plain", [""], {"1": (4, 27), "2": (4, 27), "3": (17, 27)}),
        ("stream", ["fast", "slow"], {"1": (10, 16), "2": (4, 16)}),
    ],
)
def test_a_backlog_of_format_1_opens_whole(tmp_path, caplog, service, jobs, owed):
    folder = shutil.copytree(STORED / service / "run", tmp_path / "run")
    # Its basestation was killed before it had logged the last record.
    whole = (folder / LATENCY).read_bytes()
    (folder / LATENCY).write_bytes(b"".join(whole.splitlines(keepends=True)[:-1]))
    with contextlib.closing(sqlite3.connect(folder / BACKLOG)) as db:
        before = db.execute("SELECT slot, slot_at, missing, readings, state FROM slots").fetchall()
    logs = {
        name: LogFile(folder / name, math.inf, None, False) for name in (LATENCY, LATE, DROPPED)
    }
    stages = stored_stages(folder, {}, None)
    assert (list(stages[0].nodes), stages[0].job_names) == (["0", *owed], jobs)
    books = Books(folder, stages, logs, lambda name, line: logs[name].append(line))
    with contextlib.closing(books):
        debts = books.backlog.debts(0)
        assert {(n, s) for d in debts for n in d.owed for s in range(d.first, d.last + 1)} == {
            (node, slot) for node, (first, last) in owed.items() for slot in range(first, last + 1)
        }
        assert before and (folder / LATENCY).read_bytes() == whole and not caplog.text
        for slot, slot_at, missing, readings, state in before:
            partial = books.backlog.partial(slot)
            assert (partial.slot_at, sum(job.readings for job in partial.jobs)) == (
                slot_at,
                readings,
            )
            assert all([*job.missing] == json.loads(missing) for job in partial.jobs)
            assert all(job.state in state for job in partial.jobs)
            assert not books.backlog.debt(slot).unrestored(partial)
