"""Reads a log onward from a place that outlasts rotation and restarts."""

import contextlib
import hashlib
import itertools
from pathlib import Path
from typing import NamedTuple

from basestation.runlog.logfile import parts

_BATCH_BYTES, _SEALED_BYTES = 2**16, 2**10


class Cursor(NamedTuple):
    """Rotation renames a file, so `part` is the digest of its first line.

    `seal` is a digest of the place and of what precedes it. So a cursor that is damaged, or whose
    log has been edited or cut, fits nowhere, and cannot pass over lines.
    """

    part: str = ""
    offset: int = 0
    seal: str = ""


class Batch(NamedTuple):
    """`rewound` says that the cursor fits no file, so these are the oldest lines there are."""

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
    found = (at for at in reversed(range(len(files))) if _fits(cursor, files[at]))
    at = next(found, None)
    offset = 0 if at is None else cursor.offset
    for path in files[at:]:
        with path.open("rb") as file:
            file.seek(offset)
            lines = file.readlines(_BATCH_BYTES)
        lines = list(itertools.takewhile(lambda line: line.endswith(b"\n"), lines))
        if lines:
            end = _cursor_at(path, offset + sum(map(len, lines)))
            return Batch(lines, end, rewound=at is None)
        offset = 0
    return Batch([], cursor)


def _fits(cursor: Cursor, path: Path) -> bool:
    return 0 < cursor.offset <= path.stat().st_size and cursor == _cursor_at(path, cursor.offset)


def _cursor_at(path: Path, offset: int) -> Cursor:
    with path.open("rb") as file:
        first_line = file.readline()
        start = file.seek(max(0, offset - _SEALED_BYTES))
        before = file.read(offset - start)
    return Cursor(_digest(first_line), offset, _digest(b"%d %b" % (offset, before)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
