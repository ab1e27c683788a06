import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from node_agent.readings.spool import Move, Spool


@pytest.fixture(autouse=True)
def disk(monkeypatch):
    disk = SimpleNamespace(f_bavail=2**40, f_frsize=1)
    monkeypatch.setattr(os, "statvfs", lambda path: disk)
    monkeypatch.setattr(os, "fsync", lambda file: None)
    return disk


def fill(spool, slots):
    for slot in slots:
        spool.keep(1, slot, [slot + 0.5] * 10)


def replayable(path):
    spool = Spool(path)
    ((first, last),) = spool.held(1)
    assert all(spool.replay(1, slot) == [[slot + 0.5] * 10] for slot in range(first, last + 1))
    return first, last


def test_a_spool_replays_after_a_restart_and_a_torn_write(tmp_path):
    path = tmp_path / "spool"
    Spool(path).keep(7, 1, [1.5, ("a", 2)])
    path.write_bytes(path.read_bytes() + b"\x93\x07\x02\x95\x01")
    spool = Spool(path)
    assert (spool.replay(7, 1), spool.replay(7, 2), spool.replay(8, 1)) == (
        [[1.5, ["a", 2]]],
        [],
        [],
    )
    spool.keep(7, 2, [])
    assert Spool(path).replay(7, 2) == [[]]


@pytest.mark.parametrize("files", [2, 5])
def test_a_spool_stays_under_its_cap_and_knows_what_it_dropped(tmp_path, files):
    spool = Spool(tmp_path / "spool", 1000, files)
    fill(spool, range(1, 201))
    assert [path.stat().st_size <= 1100 for path in tmp_path.iterdir()] == [True] * files
    first = 201 - 10 * files
    assert replayable(tmp_path / "spool") == (first, 200)
    assert Spool(tmp_path / "spool").dropped(1) == [(1, first - 1)]
    with pytest.raises(ValueError, match="--spool-mb"):
        spool.keep(1, 201, [0.5] * 1000)


def test_by_default_a_spool_has_64_files_unless_the_disk_is_nearly_full(tmp_path, disk):
    spool = Spool(tmp_path / "spool", 1000)
    fill(spool, range(1, 701))
    assert replayable(tmp_path / "spool") == (61, 700)
    disk.f_bavail = 2**29
    fill(spool, range(701, 731))
    assert len(list(tmp_path.iterdir())) == 61 and spool.dropped(1) == [(1, 120)]


def test_older_files_keep_their_new_slots(tmp_path):
    spool = Spool(tmp_path / "spool", 1000)
    fill(spool, range(1, 51))
    spool.note(moves=[Move(1, 3, 4, 2, 8)])
    for more in (range(0), range(51, 91)):
        fill(spool, more)
        again = Spool(tmp_path / "spool")
        assert (again.replay(2, 9), again.replay(1, 4)) == ([[4.5] * 10], [])


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_while_files_are_renamed_loses_nothing(tmp_path, monkeypatch, renames):
    fill(spool := Spool(tmp_path / "spool", 1000), range(1, 41))
    allowed, replace = iter(range(renames)), Path.replace
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Path, "replace", lambda *paths: (next(allowed), replace(*paths)))
        fill(spool, [41])
    assert replayable(tmp_path / "spool") == (1, 40)
    fill(Spool(tmp_path / "spool", 1000), range(41, 81))
    assert replayable(tmp_path / "spool") == (1, 80)
