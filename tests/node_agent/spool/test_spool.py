import errno
import itertools
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from node_agent.model.log_clock import LogClock, Stretch
from node_agent.model.slots import Epoch, Timetable
from node_agent.model.spans import merged
from node_agent.sensors.batch import Batch
from node_agent.spool import files, replay
from node_agent.spool.entries import Entry, entry_of
from node_agent.spool.frames import framed
from node_agent.spool.losses import DAMAGED, FULL, KILLED, POWER_CUT, UNWRITTEN
from node_agent.spool.notes import Followed, copies, packed_notes
from node_agent.spool.survey import survey
from tests.node_agent.spool.samples import BOOT, SERIES, call, opened

# Slot n begins at the uptime n.
CLOCK = LogClock(Timetable(SERIES, [Epoch(1, 1.0, 0.0)]), [Stretch(BOOT, 0.0, -1.0, 1.0, 0)])
PROPERTY = settings(
    max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture(autouse=True)
def disk(monkeypatch):
    disk = SimpleNamespace(f_bavail=2**40, f_frsize=1)
    monkeypatch.setattr(os, "statvfs", lambda path: disk)
    monkeypatch.setattr(os, "fsync", lambda file: None)
    return disk


def save(spool):
    packed = packed_notes(spool.notes)
    spool.save(spool.notes.serial, packed)


def new(path, *limits):
    spool = opened(path, *limits)
    save(spool)
    spool.notes.logs[SERIES] = Followed(CLOCK, 1, 1)
    save(spool)
    return spool


def fill(spool, slots):
    for slot in slots:
        spool.keep(call(slot + 0.25))


def stop(spool):
    spool.notes.running = 0
    save(spool)
    spool.close()


def readings(spool, slot):
    found = replay.shares(spool, spool.notes.followed, slot)
    return replay.replayed(spool, CLOCK, slot, found, Entry.batch) if found else None


def accounts(spool, until):
    """The slots that replay as they were taken, and by reason the others that are reported."""
    holdings = survey(spool, spool.notes.followed, 1, until, 0).holdings
    assert holdings.until == until
    held = [slot for first, last in holdings.held for slot in range(first, last + 1)]
    for slot in range(1, until):
        assert readings(spool, slot) == ([[slot + 0.75] * 10] if slot in held else None)
    lost = {}
    for first, last, reason in holdings.dropped:
        for slot in set(range(first, last + 1)).difference(held):
            lost.setdefault(reason, []).append(slot)
    return held, {reason: sorted(slots) for reason, slots in lost.items()}


def ends_of_records(spool, path, entries):
    ends = [path.stat().st_size]
    for entry in entries:
        spool.keep(entry)
        ends.append(path.stat().st_size)
    return ends


@settings(PROPERTY, max_examples=2)
@given(st.lists(st.integers(0, 6), min_size=3, max_size=6), st.sampled_from([b"", b"\0", b"\xff"]))
def test_a_cut_at_any_byte_of_the_last_three_records_costs_only_those_after_it(sizes, filler):
    """As in a power cut, which may also leave the file its length, but not its content."""
    with tempfile.TemporaryDirectory() as folder:
        spool = new(path := Path(folder, "spool"))
        taken = [call(slot + 0.25, size) for slot, size in enumerate(sizes, 1)]
        ends = ends_of_records(spool, path, taken)
        spool.close()
        whole, notes = path.read_bytes(), [each.read_bytes() for each in copies(path)]
        for cut in range(ends[-4], ends[-1]):
            path.write_bytes(whole[:cut] + filler * (len(whole) - cut))
            for copy, content in zip(copies(path), notes, strict=True):
                copy.write_bytes(content)
            kept = sum(path.read_bytes()[:end] == whole[:end] for end in ends[1:])
            spool = opened(path, boot=BOOT + 1)
            spool.keep(call(len(sizes) + 1.25))
            found = [readings(spool, slot) for slot in range(1, len(sizes) + 2)]
            holdings = survey(spool, spool.notes.followed, 1, len(sizes) + 2, 0).holdings
            spool.close()
            assert found[:kept] == [entry.batch().readings for entry in taken[:kept]]
            assert found[kept:] == [None] * (len(sizes) - kept) + [[[len(sizes) + 1.75] * 10]]
            assert holdings.held == merged([(1, kept), (len(sizes) + 1,) * 2])
            ((first, last, reason),) = holdings.dropped
            assert first <= kept + 1 and last >= len(sizes) and reason in (DAMAGED, POWER_CUT)


@PROPERTY
@given(st.floats(0, 1, exclude_max=True), st.sampled_from([1, 7, 512, 4096]), st.booleans())
def test_damage_costs_only_the_records_that_it_touches(place, size, is_zeroed):
    with tempfile.TemporaryDirectory() as folder:
        spool = new(path := Path(folder, "spool"))
        ends = ends_of_records(spool, path, [call(slot + 0.25) for slot in range(1, 41)])
        stop(spool)
        whole = path.read_bytes()
        start, data = int(place * len(whole)), bytearray(whole)
        data[start : start + size] = [0 if is_zeroed else byte ^ 1 for byte in data[start:][:size]]
        path.write_bytes(data)
        records = enumerate(itertools.pairwise(ends), 1)
        touched = [slot for slot, (a, b) in records if data[a:b] != whole[a:b]]
        spool = opened(path)
        held, lost = accounts(spool, 41)
        spool.close()
        assert held == [slot for slot in range(1, 41) if slot not in touched]
        assert lost == ({DAMAGED: touched} if touched else {})


@pytest.mark.parametrize("content", [b"", bytes(5000), b"\x93" * 50])
def test_a_spool_that_was_emptied_under_a_running_agent_is_reported(tmp_path, content):
    fill(spool := new(tmp_path / "spool"), range(1, 11))
    spool.close()
    (tmp_path / "spool").write_bytes(content)
    fill(spool := opened(tmp_path / "spool"), [11])
    assert accounts(spool, 12) == ([11], {DAMAGED: list(range(1, 11))})


@pytest.mark.parametrize("copy", [0, 1])
def test_one_copy_of_the_notes_is_enough(tmp_path, copy):
    fill(spool := new(tmp_path / "spool"), [1, 2])
    stop(spool)
    copies(tmp_path / "spool")[copy].write_bytes(bytes(100))
    assert accounts(opened(tmp_path / "spool"), 3) == ([1, 2], {})


def test_a_record_that_a_reading_quotes_is_no_record(tmp_path):
    spool = new(path := tmp_path / "spool")
    quoted = framed(call(2.25)._replace(number=2).packed(), path.stat().st_size)
    spool.keep(entry_of(Batch(1.25, 1.25, [[quoted]]), BOOT, SERIES, 0.0))
    data = bytearray(path.read_bytes())
    data[len(files.HEADER)] = 0
    path.write_bytes(data)
    assert accounts(spool, 3)[0] == []


@pytest.mark.parametrize("count", [2, 5])
def test_a_spool_stays_under_its_cap_and_knows_what_it_dropped(tmp_path, count):
    fill(spool := new(tmp_path / "spool", 2000, count), range(1, 201))
    stop(spool)
    sizes = [
        path.stat().st_size for path in set(tmp_path.iterdir()) - set(copies(tmp_path / "spool"))
    ]
    assert len(sizes) == count and max(sizes) <= 2000
    first = 201 - 10 * count
    held, lost = accounts(opened(tmp_path / "spool"), 201)
    assert (held, lost) == (list(range(first, 201)), {FULL: list(range(1, first))})


def test_a_spool_shrinks_while_its_disk_is_nearly_full(tmp_path, disk):
    fill(spool := new(tmp_path / "spool", 2000, 20), range(1, 201))
    assert len(list(tmp_path.glob("spool.full-*"))) == 19
    disk.f_bavail = 2**29
    fill(spool, range(201, 231))
    assert len(list(tmp_path.glob("spool.full-*"))) == 16
    fill(spool, range(231, 501))
    assert len(list(tmp_path.glob("spool.full-*"))) == 1


def test_a_kill_while_files_are_renamed_loses_nothing(tmp_path, monkeypatch):
    fill(spool := new(tmp_path / "spool", 2000, 64), range(1, 41))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "statvfs", lambda path: (_ for _ in ()).throw(KeyboardInterrupt))
        fill(spool, [41])
    spool.close()
    fill(spool := opened(tmp_path / "spool", 2000, 64), range(41, 81))
    assert accounts(spool, 81) == (list(range(1, 81)), {})


@pytest.fixture
def full_disk(monkeypatch):
    append, disk = files._append, SimpleNamespace(is_full=False)

    def unless_full(*args):
        if disk.is_full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        append(*args)

    monkeypatch.setattr(files, "_append", unless_full)
    return disk


def test_what_a_full_disk_refuses_waits_in_memory_up_to_a_files_worth(tmp_path, full_disk):
    fill(spool := new(tmp_path / "spool", 2000), [1, 2])
    full_disk.is_full = True
    fill(spool, range(3, 41))
    assert "No space left" in spool.trouble
    held, lost = accounts(spool, 41)
    assert held[:2] == [1, 2] and held[2:] == list(range(held[2], 41)) and len(held) > 12
    assert lost == {UNWRITTEN: list(range(3, held[2]))}
    full_disk.is_full = False
    fill(spool, [41])
    stop(spool)
    assert not spool.trouble and accounts(opened(tmp_path / "spool"), 42) == ([*held, 41], lost)


def test_what_waited_in_memory_is_reported_after_a_kill(tmp_path, full_disk):
    fill(spool := new(tmp_path / "spool"), [1, 2])
    full_disk.is_full = True
    fill(spool, [3, 4])
    spool.close()
    full_disk.is_full = False
    fill(spool := opened(tmp_path / "spool"), [5])
    assert accounts(spool, 6) == ([1, 2, 5], {UNWRITTEN: [3, 4]})


def test_each_kill_of_a_stream_is_reported_though_nothing_was_spooled_between_them(tmp_path):
    fill(spool := new(tmp_path / "spool"), [1, 2])
    log = spool.notes.followed
    spool.skip(KILLED)
    spool.skip(KILLED)
    found = survey(spool, log, 1, 5, 0)
    assert found.holdings.lost == {KILLED: 2}
    log.reported += found.reported
    assert not survey(spool, log, 1, 5, found.settled).holdings.lost
    spool.skip(KILLED)
    assert survey(spool, log, 1, 5, found.settled).holdings.lost == {KILLED: 1}


def test_what_a_read_only_disk_refused_is_reported_by_the_next_agent(
    tmp_path, full_disk, monkeypatch
):
    def touch(path, *args, original=Path.touch):
        if path.parent == tmp_path:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        original(path, *args)

    (memory := tmp_path / "memory").mkdir()
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(memory))
    monkeypatch.setattr(Path, "touch", touch)
    fill(spool := new(tmp_path / "spool"), [1, 2])
    full_disk.is_full = True
    fill(spool, [3, 4])
    spool.close()
    full_disk.is_full = False
    fill(spool := opened(tmp_path / "spool"), [5])
    assert accounts(spool, 6) == ([1, 2, 5], {UNWRITTEN: [3, 4]})
    stop(spool)
    assert not any(memory.iterdir())


@pytest.mark.parametrize(("middle", "counted"), [([2.0, 3.0], {}), ([2.0, 2.5], {DAMAGED: 1})])
def test_a_streams_loss_is_reported_once_by_its_slot_or_by_a_count(tmp_path, middle, counted):
    spans = itertools.pairwise([1.0, *middle, 4.0])
    batches = (Batch(a, b, [[a]], [a], [None]) for a, b in spans)
    spool = new(path := tmp_path / "spool")
    ends = ends_of_records(spool, path, [entry_of(each, BOOT, SERIES, 0.0) for each in batches])
    data = bytearray(path.read_bytes())
    data[ends[1] + 20] ^= 1
    path.write_bytes(data)
    holdings = survey(spool, spool.notes.followed, 2, 5, 0).holdings
    assert holdings.lost == counted and holdings.dropped[0][2] == DAMAGED


def test_after_a_power_cut_nobody_knows_what_the_card_refused(tmp_path):
    fill(spool := new(tmp_path / "spool"), [1, 2])
    spool.close()
    fill(spool := opened(tmp_path / "spool", boot=BOOT + 1), [50])
    assert accounts(spool, 51) == ([1, 2, 50], {POWER_CUT: list(range(3, 50))})


def test_a_full_disk_gets_back_the_oldest_files(tmp_path, full_disk):
    fill(spool := new(tmp_path / "spool", 2000), range(1, 51))
    full_disk.is_full = True
    fill(spool, range(51, 55))
    assert len(list(tmp_path.glob("spool.full-*"))) == 1
    assert accounts(spool, 55) == (list(range(41, 55)), {FULL: list(range(1, 41))})


@pytest.mark.parametrize("unplaced", [range(1, 2900), range(1000, 2000), range(2990, 2999)])
def test_a_round_reads_few_records_whatever_has_no_slot(tmp_path, monkeypatch, unplaced):
    spool, unpacked, count = new(tmp_path / "spool", 50_000), Entry.unpacked, itertools.count()
    for slot in range(1, 3010):
        spool.keep(call(slot + 0.25)._replace(boot=BOOT + (slot in unplaced)))
    monkeypatch.setattr(Entry, "unpacked", lambda payload: next(count) * () or unpacked(payload))
    assert readings(spool, 3009) == [[3009.75] * 10] and next(count) < 150
    for slot in (unplaced[0] - 1 or 3005, unplaced[-1] + 1):
        assert readings(spool, slot) == [[slot + 0.75] * 10]


def test_a_long_spool_is_surveyed_in_parts_that_leave_nothing_out(tmp_path):
    taken = [slot for slot in range(1, 5000) if slot > 600 or slot % 2]
    fill(spool := new(tmp_path / "spool", 50_000), taken)
    held, first, settled, parts = [], 1, 0, 0
    while first < 5000:
        found = survey(spool, spool.notes.followed, first, 5000, settled)
        assert len(found.holdings.held) <= 100 and not found.holdings.dropped
        held += (slot for a, b in found.holdings.held for slot in range(a, b + 1))
        first, settled, parts = found.holdings.until, found.settled, parts + 1
    assert held == taken and 4 < parts < 10
