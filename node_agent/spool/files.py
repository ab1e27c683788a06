"""A spool's entries in their files, which are only ever appended to, until newer ones need room.

The newest file is `NAME`. When it is full it becomes `NAME.full-N`, and the oldest of those go.
There is no index to keep, or to lose: entries are in order, so a search halves the bytes.
"""

import bisect
import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from node_agent.spool.entries import Entry
from node_agent.spool.frames import OVERHEAD, framed, frames

# Each file begins so, which tells one that is new from one that was emptied.
HEADER = b"Rootward spool, format 2\n"
# A disk with less room than this gets back one of the older files each time that a file is full.
_RESERVE_BYTES = 2**30
# A search reads on from here, since halving costs more than it saves.
_NEAR_BYTES = 1024


class SpoolFiles:
    def __init__(self, path: Path, max_bytes: int, files: int) -> None:
        self.path, self._max_bytes, self._files = path, max_bytes, files

    def entries(self, is_early: Callable[[Entry], bool]) -> Iterator[Entry]:
        """From an entry that is early, and close to the last such, or from the very first."""
        paths = [*self._full(), self.path]

        def begins_late(path: Path) -> bool:
            return _is_late(path, 0, is_early)

        index = max(0, bisect.bisect_left(paths, True, key=begins_late) - 1)
        offset = _last_early(paths[index], is_early)
        for path in paths[index:]:
            for _, payload in _frames(path, offset):
                yield Entry.unpacked(payload)
            offset = 0

    def last(self) -> Entry | None:
        for path in reversed([*self._full(), self.path]):
            if found := _last_frame(path):
                return Entry.unpacked(found[1])
        return None

    def ends_whole(self) -> bool:
        """False if entries may be missing at the end, where no later number can show it."""
        found = _last_frame(self.path)
        try:
            if found:
                return found[0] + OVERHEAD + len(found[1]) == self.path.stat().st_size
            with self.path.open("rb") as file:
                return file.read(len(HEADER) + 1) == HEADER
        except OSError:
            return False

    def append(self, entry: Entry) -> int:
        """Returns the number of the first entry that is left, if older ones had to go; else 0."""
        payload, first_kept = entry.packed(), 0
        size = self.create()
        if len(HEADER) < size > self._max_bytes - OVERHEAD - len(payload):
            first_kept = self._rotate()
            size = self.create()
        _append(self.path, framed(payload, size), size)
        return first_kept

    def create(self) -> int:
        """Returns the size of the newest file. A user may have deleted it, or its folder."""
        with contextlib.suppress(FileNotFoundError):
            if size := self.path.stat().st_size:
                return size
        self.path.parent.mkdir(parents=True, exist_ok=True)
        _append(self.path, HEADER, 0)
        sync_folder(self.path)
        return len(HEADER)

    def full(self, number: int) -> Path:
        return self.path.with_name(f"{self.path.name}.full-{number}")

    def _full(self) -> list[Path]:
        paths = self.path.parent.glob(f"{self.path.name}.full-*")
        return sorted((path for path in paths if _number(path)), key=_number)

    def _rotate(self) -> int:
        full = self._full()
        full.append(self.path.replace(self.full(_number(full[-1]) + 1 if full else 1)))
        room, disk = self._files - 1, os.statvfs(self.path.parent)
        if disk.f_bavail * disk.f_frsize < _RESERVE_BYTES:
            room = max(1, min(room, len(full) - 2))
        for path in full[:-room]:
            path.unlink(missing_ok=True)
        first = next(_frames(full[-room:][0], 0), None)
        return Entry.unpacked(first[1]).number if first and len(full) > room else 0


def sync_folder(path: Path) -> None:
    """Without this, a power cut can take a file's new name, and the file with it."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _append(path: Path, data: bytes, size: int) -> None:
    with path.open("ab", buffering=0) as file:
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def _number(path: Path) -> int:
    digits = path.name.rpartition("-")[2]
    return int(digits) if digits.isdecimal() else 0


def _frames(path: Path, offset: int) -> Iterator[tuple[int, bytes]]:
    """A file that cannot be opened has none, and the numbers show what that has cost."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        yield from frames(file.fileno(), offset)


def _is_late(path: Path, offset: int, is_early: Callable[[Entry], bool]) -> bool:
    found = next(_frames(path, offset), None)
    return found is None or not is_early(Entry.unpacked(found[1]))


def _last_early(path: Path, is_early: Callable[[Entry], bool]) -> int:
    """An offset after which the next entry is early, or 0."""
    low, high = 0, 0
    with contextlib.suppress(OSError):
        high = path.stat().st_size
    while high - low > _NEAR_BYTES:
        middle = (low + high) // 2
        if _is_late(path, middle, is_early):
            high = middle
        else:
            low = middle
    return low


def _last_frame(path: Path) -> tuple[int, bytes] | None:
    last = None
    for found in _frames(path, _last_early(path, lambda entry: True)):
        last = found
    return last
