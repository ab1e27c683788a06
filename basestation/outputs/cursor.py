"""Reads a log onward from a place that outlasts rotation and restarts."""

import contextlib
import hashlib
import itertools
from pathlib import Path
from typing import NamedTuple

from basestation.runlog.logfile import parts

_BATCH_BYTES = 2**16


class Cursor(NamedTuple):
    """Rotation renames a file, so `part` is the digest of its first line."""

    part: str = ""
    offset: int = 0


class Batch(NamedTuple):
    """`rewound` says that the cursor's file is gone, so these are the oldest lines there are."""

    lines: list[bytes]
    end: Cursor
    rewound: bool = False


def read_after(log: Path, cursor: Cursor) -> Batch:
    """The next whole lines, or none at the end of the log."""
    while True:
        files = parts(log)
        with contextlib.suppress(FileNotFoundError):
            batch = _read_after(files, cursor)
            # A rotation meanwhile could have hidden a whole file.
            if parts(log) == files:
                return batch


def _read_after(files: list[Path], cursor: Cursor) -> Batch:
    found = (at for at in reversed(range(len(files))) if _digest(files[at]) == cursor.part)
    at = next(found, None)
    offset = 0 if at is None else cursor.offset
    for path in files[at:]:
        with path.open("rb") as file:
            file.seek(offset)
            lines = file.readlines(_BATCH_BYTES)
        lines = list(itertools.takewhile(lambda line: line.endswith(b"\n"), lines))
        if lines:
            end = Cursor(_digest(path), offset + sum(map(len, lines)))
            return Batch(lines, end, rewound=at is None)
        offset = 0
    return Batch([], cursor)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.sha256(file.readline()).hexdigest()[:16]
