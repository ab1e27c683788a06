"""Keeps a live sensor's readings on disk by slot, until newer ones need the room.

The file is a stream of msgpack arrays, and is only ever appended to. A record is
[series, slot, readings], where the readings are opaque here. A note is [None, None, changes]: it
updates `facts`, and may give earlier records other slots. A full file becomes `NAME.old`, and the
one before it `NAME.old-N`. The oldest files go first, and a note says which records they had. Only
the basestation knows whether those had been counted. Nothing is written when a round commits.

Scanning is slow on a Pi, so a start reads only the two newest files. The note that ends `NAME.old`
has the index of all older ones.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from node_agent.model.spans import Span, merged

DEFAULT_BYTES, DEFAULT_FILES = 4 * 2**20, 64
# A disk with less room than this gets back one of the older files each time that a file is full.
_RESERVE_BYTES = 2**30
# A file is one of these two, or has the number N of `NAME.old-N`.
_CURRENT, _OLD = 0, -1
# The series of readings that were taken with no slot known.
ADRIFT = 0
# These keep the index small, however small the records are.
_RUN_RECORDS, _FILE_RUNS, _OLDER_RUNS = 256, 1000, 1000
_DROPPED_SPANS = 50


class Move(NamedTuple):
    """These slots of `series` become those of `to_series` from `to` on; or none, if that is 0."""

    series: int
    first: int
    last: int
    to_series: int
    to: int


class _Run(NamedTuple):
    """Records of consecutive slots, which begin `skip` records after `offset` in their file."""

    series: int
    first: int
    last: int
    file: int
    offset: int
    skip: int = 0

    def part(self, first: int, last: int) -> "_Run":
        first, last = max(first, self.first), min(last, self.last)
        return self._replace(first=first, last=last, skip=self.skip + first - self.first)


class Spool:
    """The sensor's thread writes, so whoever changes or reads the files holds `lock`."""

    def __init__(
        self, path: Path, max_bytes: int = DEFAULT_BYTES, files: int = DEFAULT_FILES
    ) -> None:
        self._path, self._files = path, files
        self.max_bytes, self.lock = max_bytes, threading.RLock()
        self.facts: dict[str, Any] = {}
        self._runs: list[_Run] = []
        # Where the last whole record ends, and where the file does.
        self._size = self._file_size = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
        self._load()
        # A record has no time of its own, but the last one is the file's last write.
        self.kept_at = time.monotonic() - max(0.0, time.time() - path.stat().st_mtime)

    @property
    def last_series(self) -> int | None:
        return next((run.series for run in self._runs[::-1] if run.series != ADRIFT), None)

    @property
    def unplaced(self) -> int:
        return int(self.facts.get("unplaced", 0))

    def held(self, series: int) -> list[Span]:
        return merged((run.first, run.last) for run in self._runs[:] if run.series == series)

    def dropped(self, series: int) -> list[Span]:
        return merged((a, b) for of, a, b in self.facts.get("dropped", ()) if of == series)

    def holds(self, series: int, slot: int) -> bool:
        return bool(self._find(series, slot))

    def replay(self, series: int, slot: int) -> list[Any]:
        """The readings of each of the slot's records, oldest first."""
        with self.lock:
            self._refresh()
            return [self._read(run.part(slot, slot)) for run in self._find(series, slot)]

    def keep(self, series: int, slot: int, readings: Any) -> None:
        packed = msgpack.packb([series, slot, readings])
        if len(packed) > self.max_bytes:
            raise ValueError(
                f"{len(packed):,} bytes in one round, and the spool holds {self.max_bytes:,}; "
                "raise --spool-mb"
            )
        with self.lock:
            self._make_room(len(packed))
            self._index(series, slot, _CURRENT, self._append(packed))
            self.kept_at = time.monotonic()

    def note(self, **changes: Any) -> None:
        """Update `facts`, and make the `moves`, in one write."""
        with self.lock:
            self._make_room(0)
            self._note(changes)

    def _note(self, changes: dict[str, Any]) -> None:
        packed = msgpack.packb([None, None, changes])
        self._append(packed)
        self._apply(msgpack.unpackb(packed)[2])

    def _append(self, packed: bytes) -> int:
        offset = self._size
        with self._path.open("ab") as file:
            file.truncate(offset)
            file.write(packed)
            file.flush()
            os.fsync(file.fileno())
        self._size = self._file_size = offset + len(packed)
        return offset

    def _make_room(self, size: int) -> None:
        self._refresh()
        newest = [run._replace(file=_OLD) for run in self._runs if run.file == _CURRENT]
        if self._size + size <= self.max_bytes and len(newest) < _FILE_RUNS:
            return
        number = 1 + max([0, *(run.file for run in self._runs)])
        older = [run._replace(file=number) if run.file == _OLD else run for run in self._runs]
        older = [run for run in older if run.file != _CURRENT]
        kept = self._worth_keeping(older)
        going = [run for run in older if run.file not in kept]
        older = [run for run in older if run.file in kept]
        adrift = sum(run.last - run.first + 1 for run in going if run.series == ADRIFT)
        dropped = [*self.facts.get("dropped", ()), *(run[:3] for run in going)]
        # The file that stays ends with all the facts, so the one that goes takes none with it.
        losses = {"dropped": _fewer(dropped), "unplaced": self.unplaced + adrift}
        self._note(self.facts | losses | {"older": older})
        if number in kept:
            self._file(_OLD).replace(self._file(number))
        self._path.replace(self._file(_OLD))
        self._runs, self._size, self._file_size = older + newest, 0, 0
        for file in {run.file for run in going}:
            self._file(file).unlink(missing_ok=True)

    def _worth_keeping(self, older: list[_Run]) -> set[int]:
        """The newest of these runs' files that the limits allow."""
        files = sorted({run.file for run in older}, reverse=True)
        room, disk = self._files - 2, os.statvfs(self._path.parent)
        if disk.f_bavail * disk.f_frsize < _RESERVE_BYTES:
            room = max(0, min(room, len(files) - 2))
        beyond = sorted((run.file for run in older), reverse=True)[_OLDER_RUNS:]
        return set(files[:room]) - set(beyond)

    def _file(self, file: int) -> Path:
        suffix = {_CURRENT: "", _OLD: ".old"}.get(file, f".old-{file}")
        return self._path.with_name(self._path.name + suffix)

    def _refresh(self) -> None:
        """An agent that was started twice has two writers, and a user may delete the file."""
        size = self._path.stat().st_size if self._path.exists() else 0
        if size != self._file_size:
            self._load()

    def _load(self) -> None:
        self.facts, self._runs = {}, []
        for file in (_OLD, _CURRENT):
            self._size, self._extendable = 0, False
            for series, slot, changes, end in _scan(self._file(file)):
                if series is None:
                    self._apply(changes)
                else:
                    self._index(series, slot, file, self._size)
                self._size = end
        self._file_size = self._path.stat().st_size if self._path.exists() else 0

    def _find(self, series: int, slot: int) -> list[_Run]:
        return [r for r in self._runs[:] if r.series == series and r.first <= slot <= r.last]

    def _read(self, run: _Run) -> Any:
        with self._file(run.file).open("rb") as file:
            file.seek(run.offset)
            records = msgpack.Unpacker(file, strict_map_key=False, read_size=1 << 14)
            for _ in range(run.skip):
                records.skip()
            return records.unpack()[2]

    def _index(self, series: int, slot: int, file: int, offset: int) -> None:
        run = self._runs[-1] if self._extendable else None
        if run and (run.series, run.last + 1) == (series, slot) and slot - run.first < _RUN_RECORDS:
            self._runs[-1] = run._replace(last=slot)
        else:
            self._runs.append(_Run(series, slot, slot, file, offset))
        self._extendable = True

    def _apply(self, changes: dict[str, Any]) -> None:
        runs, moved = self._runs, []
        if (older := changes.pop("older", None)) is not None:
            # A kill may have come between this note and the renaming of its newest file.
            there = {file for file in {run[3] for run in older} if self._file(file).exists()}
            runs = [_Run(*run) for run in older if run[3] in there] + [
                run for run in runs if run.file in (_OLD, _CURRENT)
            ]
        for move in map(Move._make, changes.pop("moves", ())):
            shift, rest = move.to - move.first, []
            for run in runs:
                part = run.part(move.first, move.last)
                if run.series != move.series or part.first > part.last:
                    rest.append(run)
                    continue
                sides = run.part(0, move.first - 1), run.part(move.last + 1, run.last)
                rest += (side for side in sides if side.first <= side.last)
                if move.to:
                    first, last = part.first + shift, part.last + shift
                    moved.append(part._replace(series=move.to_series, first=first, last=last))
            runs = rest
        self._runs, self._extendable = runs + moved, False
        self.facts = self.facts | changes


def _scan(path: Path) -> Iterator[tuple[int | None, int, Any, int]]:
    """Each whole record's series and slot, or each note's changes; and where it ends.

    A power cut can leave a torn record or zeros. The next append overwrites them.
    """
    failures = FileNotFoundError, ValueError, msgpack.UnpackException
    with contextlib.suppress(*failures), path.open("rb") as file:
        stream = msgpack.Unpacker(file, read_size=1 << 14)
        while stream.read_array_header() == 3:
            series, slot = stream.unpack(), stream.unpack()
            changes = stream.unpack() if series is None else stream.skip()
            if not (isinstance(changes, dict) or type(series) is type(slot) is int):
                return
            yield series, slot, changes, stream.tell()


def _fewer(dropped: list[Any]) -> list[tuple[int, int, int]]:
    """Past the limit, the oldest spans of a series are joined across the slots between them."""
    spans: list[tuple[int, int, int]] = []
    for series in [of for of in dict.fromkeys(span[0] for span in dropped) if of != ADRIFT][-2:]:
        own = merged((first, last) for of, first, last in dropped if of == series)
        if len(own) > _DROPPED_SPANS:
            own[: 1 - _DROPPED_SPANS] = [(own[0][0], own[-_DROPPED_SPANS][1])]
        spans += ((series, *span) for span in own)
    return spans
