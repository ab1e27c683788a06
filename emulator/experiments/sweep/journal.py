"""What a sweep has measured so far, kept beside its CSV file so that it can resume.

The first line marks the file as ours. Each other line is a point's key and rows, the digests of
the code and files that the next points rest on, or the digest of a CSV file that the sweep wrote.
Format 1 had no digests of code, so it can be read but not continued.
"""

import contextlib
import fcntl
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from emulator.experiments.points import Row
from node_agent.errors import BadInput

_MARK = b'{"rootward": "sweep journal", "format": 2}\n'
_MARKS = (_MARK, _MARK.replace(b"2", b"1"))


class Journal:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.rows: dict[str, list[Row]] = {}
        self.written: set[str] = set()
        self.sources: dict[str, str] = {}
        self._file = file
        file.seek(0)
        opening = file.read(len(_MARK))
        if not any(mark.startswith(opening) for mark in _MARKS):
            raise BadInput(f"{path} is not a sweep's journal; move it, or choose another --out")
        whole = len(_MARK)
        for line in file:
            # A line that a kill or a power cut tore is measured again, and so is all after it.
            try:
                self._take(json.loads(line if line.endswith(b"\n") else b""))
            except (ValueError, KeyError, TypeError):
                break
            whole += len(line)
        if not self.rows:
            self.clear()
        else:
            file.truncate(whole)

    def clear(self) -> None:
        self.rows.clear()
        self.written.clear()
        self.sources.clear()
        self._file.truncate(0)
        self._file.write(_MARK)
        self._file.flush()

    def add_point(self, key: str, rows: list[Row], sources: dict[str, str]) -> None:
        if new := {name: digest for name, digest in sources.items() if name not in self.sources}:
            self.add(sources=new)
        self.add(point=key, rows=rows)

    def add(self, **entry: Any) -> None:
        self._file.write(json.dumps(entry).encode() + b"\n")
        self._file.flush()
        self._take(entry)

    def _take(self, entry: dict[str, Any]) -> None:
        if "csv" in entry:
            self.written.add(entry["csv"])
        elif "sources" in entry:
            self.sources |= entry["sources"]
        else:
            self.rows[entry["point"]] = entry["rows"]


@contextlib.contextmanager
def open_journal(out: Path) -> Iterator[Journal]:
    """A journal that ends up with no point is removed."""
    path = out.with_name(out.name + ".journal")
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"{out} is in use by a running sweep; choose another --out") from None
        journal = Journal(path, file)
        try:
            yield journal
        finally:
            if not journal.rows:
                path.unlink()
