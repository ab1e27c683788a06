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
    """`dropped` is set to the number of the last entry of the files that are deleted."""

    def __init__(self, path: Path, max_bytes: int, files: int) -> None:
        self.path, self._max_bytes, self._files = path, max_bytes, files
        self.dropped = 0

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

    def append(self, entry: Entry) -> None:
        """Raises OSError."""
        payload, size = entry.packed(), self.create()
        is_empty = size <= len(HEADER)
        if not is_empty and size + OVERHEAD + len(payload) > self._max_bytes:
            self._rotate()
            size = self.create()
        _append(self.path, framed(payload, size), size)

    def give_back_one(self) -> None:
        """Delete the oldest file of a full disk, unless only two are left."""
        with contextlib.suppress(OSError):
            self._keep(max(1, len(self._full()) - 1))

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
        return list(numbered(self.path, "full").values())

    def _rotate(self) -> None:
        full = numbered(self.path, "full")
        self.path.replace(self.full(max(full, default=0) + 1))
        room, disk = self._files - 1, os.statvfs(self.path.parent)
        if disk.f_bavail * disk.f_frsize < _RESERVE_BYTES:
            room = max(1, min(room, len(full) - 1))
        self._keep(room)

    def _keep(self, count: int) -> None:
        """Delete all but so many of the full files."""
        full = self._full()
        if len(full) > count:
            first = next(_frames(full[-count], 0), None)
            self.dropped = Entry.unpacked(first[1]).number - 1 if first else 0
        for path in full[:-count]:
            path.unlink(missing_ok=True)


def usual_folders(name: str) -> list[Path]:
    """Where the agents of that network keep their spools, unless they are told otherwise."""
    states = [Path(os.environ.get("XDG_STATE_HOME", ""))]
    with contextlib.suppress(RuntimeError):
        states.append(Path.home() / ".local/state")
    return [Path(state, "rootward", name) for state in states if state.is_absolute()]


def numbered(path: Path, kind: str) -> dict[int, Path]:
    """The files `PATH.KIND-N`, by rising number."""
    found = {}
    with contextlib.suppress(OSError):
        for each in path.parent.glob(f"{path.name}.{kind}-*"):
            digits = each.name.rpartition("-")[2]
            if digits.isdecimal():
                found[int(digits)] = each
    return dict(sorted(found.items()))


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
