"""Converts a spool of format 1, whose records have a slot but no time.

Its files are `NAME.old-N`, `NAME.old` and `NAME`, each a stream of msgpack arrays. A record is
[series, slot, readings]. A note is [None, None, facts], and its `moves` give earlier records other
slots. The series is 0 for readings that were taken after a reboot, by a timetable of the agent's
own. Those have a time on that boot's clock. The others get one on a clock that counts slots.

The old files go last, so a conversion that is cut short is simply done again.
"""

import contextlib
import itertools
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from node_agent.model.config import RunConfig
from node_agent.model.log_clock import LogClock, Stretch
from node_agent.model.slots import Epoch, Timetable
from node_agent.runtime import host
from node_agent.sensors.batch import Batch, ByJob, Gap
from node_agent.spool.entries import Entry, boot_number, entry_of
from node_agent.spool.files import HEADER, SpoolFiles, numbered, sync_folder
from node_agent.spool.frames import framed
from node_agent.spool.losses import FULL, UNPLACED
from node_agent.spool.notes import Followed, Notes, packed_notes, sensing_config, write_notes

# The boot whose clock counts slots, and how far into its slot a record is put.
_SLOTS, _INTO_SLOT = 1, 0.001
_ADRIFT = 0
# What damaged data raises. Format 1 has no checksums.
_UNSOUND = ValueError, TypeError, LookupError, ArithmeticError


class _Record(NamedTuple):
    file: Path
    series: int
    slot: int
    readings: Any


def convert(files: SpoolFiles, notes_serial: int, boot: int) -> None:
    """If the spool is of format 1. Raises OSError."""
    # A conversion writes the first notes, and may have been cut short just after that.
    if notes_serial > 1 or not is_format_1(files.path):
        return
    paths = _old_files(files.path)
    if not notes_serial:
        _write_anew(files, paths, boot)
    for path in paths:
        path.unlink(missing_ok=True)
    files.create()


def is_format_1(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.read(1) == b"\x93":
            return True
    return len(_old_files(path)) > 1


def _write_anew(files: SpoolFiles, paths: list[Path], boot: int) -> None:
    conversion = _Conversion(paths, boot)
    by_file = itertools.groupby(conversion.entries(), key=lambda each: each[0])
    for number, (_, entries) in enumerate(by_file, 1):
        with files.full(number).open("wb") as file:
            file.write(HEADER)
            for _, entry in entries:
                file.write(framed(entry.packed(), file.tell()))
            file.flush()
            os.fsync(file.fileno())
    write_notes(files.path, packed_notes(conversion.notes))
    sync_folder(files.path)


def place_numbered(log: Followed, heard: Timetable, highest: int) -> None:
    """Give the converted records their log time, by the epochs in which they were numbered."""
    assert log.numbered_in is not None
    known = max(log.numbered_in, heard.epochs[0].first)
    epochs = [epoch for epoch in heard.epochs if epoch.first <= known]
    stretches = [Stretch(_SLOTS, each.first, each.start, each.period, each.era) for each in epochs]
    log.clock, log.numbered_in = LogClock(heard, stretches), None
    ended = next((epoch.first for epoch in heard.epochs if epoch.era > epochs[-1].era), None)
    if ended is not None and highest >= ended and epochs[-1].period:
        log.lost[UNPLACED] = log.lost.get(UNPLACED, 0) + highest - ended + 1


class _Conversion:
    """`notes` are complete once `entries` has ended."""

    def __init__(self, paths: list[Path], boot: int) -> None:
        self.notes = Notes()
        self._paths, self._boot = paths, boot
        self._facts: dict[str, Any] = {}
        # Each with the count of the arrays before its note.
        self._moves: list[tuple[int, list[int]]] = []
        self._with_jobs: set[int] = set()
        self._is_damaged = self._is_stream = False
        for index, record in enumerate(self._records()):
            if record.series is None:
                self._apply(index, record.readings)
            elif isinstance(record.readings, dict):
                self._is_stream = True
        self._is_stream |= bool(self._facts.get("streams"))

    def entries(self) -> Iterator[tuple[Path, Entry]]:
        notes, series, slot = self.notes, _ADRIFT, 0
        if self._facts.get("dropped"):
            notes.gone, notes.number = [(1, 1, FULL)], 2
        for key, group in itertools.groupby(self._moved(), key=lambda each: each[1:3]):
            records = list(group)
            try:
                entry = self._entry(records)
            except _UNSOUND:
                self._is_damaged = True
                continue
            if self._is_damaged and key != (series, slot + 1):
                notes.number += 1
            series, slot = key
            entry = entry._replace(number=notes.number, settled=notes.settled)
            notes.number += 1
            if series != _ADRIFT:
                notes.settled = entry.number
                self._follow(series)
                notes.highest = slot
            yield records[0].file, entry
        if self._is_damaged:
            notes.number += 1
        self._note_facts()

    def _records(self) -> Iterator[_Record]:
        for path in filter(Path.exists, self._paths):
            end = 0
            with path.open("rb") as file, contextlib.suppress(*_UNSOUND, msgpack.UnpackException):
                arrays = msgpack.Unpacker(file, strict_map_key=False, read_size=1 << 14)
                for array in itertools.takewhile(_is_sound, arrays):
                    end = arrays.tell()
                    yield _Record(path, *array)
            self._is_damaged |= end < path.stat().st_size

    def _apply(self, index: int, changes: dict[str, Any]) -> None:
        self._moves += ((index, move) for move in changes.get("moves", ()))
        self._facts |= changes
        config = self._facts.get("config")
        if config and config[-1]:
            self._with_jobs.add(self._series)

    @property
    def _series(self) -> int:
        """The log that the agent followed last."""
        epochs = self._facts.get("epochs")
        return int(epochs[-1][0]) if epochs else _ADRIFT

    def _moved(self) -> Iterator[_Record]:
        """The records, with the slots that they have in the end. One that has none is left out."""
        for index, record in enumerate(self._records()):
            series, slot = record.series, record.slot
            for noted_at, (of_series, first, last, to_series, to) in self._moves:
                if noted_at > index and series == of_series and first <= slot <= last:
                    series, slot = to_series, to + slot - first if to else 0
            if slot:
                yield record._replace(series=series, slot=slot)

    def _entry(self, records: list[_Record]) -> Entry:
        _, series, slot, _ = records[0]
        readings, reason = _joined(records, (series or self._series) in self._with_jobs)
        if series != _ADRIFT:
            at = slot + _INTO_SLOT
            batch = Batch(at, at, readings, gaps=[Gap(at, at, reason)] if reason else [])
            return entry_of(batch, _SLOTS, series, 0.0)._replace(slot=slot)
        boot, (_, _, period, first_at) = boot_number(self._facts["clock"]), self._facts["timetable"]
        at = first_at + (slot - 1) * period
        if boot == self._boot:
            at += host.uptime() - time.monotonic()
        if self._is_stream:
            batch = _spread(at - period, at, readings, reason)
        else:
            at += min(1.0, period / 2)
            batch = Batch(at, at, readings)
        return entry_of(batch, boot, self._series, 0.0)

    def _follow(self, series: int) -> Followed:
        log = self.notes.logs.pop(series, None)
        if log is None:
            first = dict(self._facts.get("epochs", ())).get(series, 0)
            is_last = series == self._series and "timetable" in self._facts
            period = self._facts["timetable"][2] if is_last else 0.0
            clock = LogClock(Timetable(series, [Epoch(first, period, 0.0)]))
            log = Followed(clock, 1, 1, numbered_in=first)
            self.notes.highest = 0
        self.notes.logs[series] = log
        return log

    def _note_facts(self) -> None:
        facts, notes = self._facts, self.notes
        if self._series == _ADRIFT or "config" not in facts:
            return
        log = self._follow(self._series)
        log.config = _config(facts["config"])
        if facts.get("streams"):
            notes.running, notes.streaming = self._boot, True
        # An agent that has heard no basestation since its reboot cannot have reported these.
        if facts.get("unplaced") and facts.get("timetable", [None])[0] == _ADRIFT:
            log.lost[UNPLACED] = facts["unplaced"]


def _old_files(path: Path) -> list[Path]:
    """Oldest first."""
    old = path.with_name(f"{path.name}.old")
    return [*numbered(path, "old").values(), *filter(os.path.exists, [old]), path]


def _is_sound(array: Any) -> bool:
    """False, or one of `_UNSOUND`, for what no agent wrote."""
    match array:
        case [None, None, dict() as facts]:
            return all(map(_is_sound_fact, facts.items()))
        case [series, slot, list() | {"readings": list(), "reason": str()}]:
            return _are_whole([series, slot])
    return False


def _is_sound_fact(fact: tuple[Any, Any]) -> bool:
    match fact:
        case "timetable", [series, list(), int() | float() as period, int() | float() as at]:
            return _are_whole([series]) and period >= 0 and math.isfinite(period + at)
        case "config", list() as fields:
            return bool(_config(fields))
        case "moves", list() as moves:
            return all(len(move) == 5 and _are_whole(move) for move in moves)
        case "epochs", list() as epochs:
            return all(len(epoch) == 2 and _are_whole(epoch) for epoch in epochs)
        case ("clock", str()) | ("unplaced" | "streams", int()) | ("dropped" | "older", list()):
            return True
    return False


def _are_whole(values: list[Any]) -> bool:
    return all(type(value) is int and 0 <= value < 1 << 62 for value in values)


def _joined(records: list[_Record], has_jobs: bool) -> tuple[ByJob, str]:
    """An agent that was stopped in a stream's period left a record that later ones add to."""
    *earlier, last = (record.readings for record in records)
    parts = [part for part in earlier if isinstance(part, dict) and "stopped" in part] + [last]
    reason = parts[0]["reason"] if isinstance(parts[0], dict) else ""
    given = [part["readings"] if isinstance(part, dict) else part for part in parts]
    by_job: ByJob = []
    for own in zip(*given, strict=True) if has_jobs else [tuple(given)]:
        lists = [each for each in own if isinstance(each, list)]
        by_job.append([reading for each in lists for reading in each] if lists else own[0])
    return by_job, reason


def _spread(since: float, until: float, readings: ByJob, reason: str) -> Batch:
    """A period of a stream, whose samples are taken to have come at a steady rate."""
    count = max(1, *(len(each) for each in readings if isinstance(each, list)), 0)
    times = [since + (until - since) * (index + 0.5) / count for index in range(count)]
    sources = [
        [index * count // len(each) for index in range(len(each))] if isinstance(each, list) else []
        for each in readings
    ]
    gaps = [Gap(since, until, reason)] if reason else []
    return Batch(since, until, readings, times, sources, gaps)


def _config(fields: list[Any]) -> RunConfig:
    _, reducer, _, dataset, patience, *_, missing_values, valid_range, jobs = fields
    names = "name", "reducer", "channel", "missing_values", "valid_range"
    jobs = jobs or [["", reducer, "", missing_values, valid_range]]
    return sensing_config(dataset, patience, [dict(zip(names, job, strict=False)) for job in jobs])
