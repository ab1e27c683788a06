"""Keeps a live sensor's readings on disk, so that a restarted agent replays the same ones."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

import msgpack

DEFAULT_BYTES = 4 * 2**20


class Spool:
    """One append and one sync a round, and no write when the round commits.

    A record is [series, round, readings]. The basestation starts a round only after the one
    before is in its log, so only the last record is ever replayed. The others stay for whoever
    wants the readings of a round that went without them: a full file becomes `NAME.old`.
    """

    def __init__(self, path: Path, max_bytes: int = DEFAULT_BYTES) -> None:
        self._path, self.max_bytes = path, max_bytes
        self._last: Any = None
        self._size = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file, contextlib.suppress(ValueError, msgpack.UnpackException):
            file.seek(0)
            records = msgpack.Unpacker(file, strict_map_key=False)
            for record in records:
                # A power cut can leave a torn record or zeros; the next append overwrites them.
                if not (isinstance(record, list) and len(record) == 3):
                    break
                self._last, self._size = record, records.tell()
        # A record has no time of its own, but the last one is the file's last write.
        self._kept_at = time.monotonic() - max(0.0, time.time() - path.stat().st_mtime)

    def latest(self) -> tuple[int, int, float] | None:
        """The last record's series and round, and its age in seconds."""
        if (last := self._last) is None:
            return None
        return last[0], last[1], max(0.0, time.monotonic() - self._kept_at)

    def replay(self, series: int, round_number: int) -> list[Any] | None:
        return self._last[2] if self._last and self._last[:2] == [series, round_number] else None

    def keep(self, series: int, round_number: int, readings: list[Any]) -> None:
        record = [series, round_number, readings]
        packed = msgpack.packb(record)
        if len(packed) > self.max_bytes:
            raise ValueError(
                f"{len(packed):,} bytes in one round, and the spool holds {self.max_bytes:,}; "
                "raise --spool-mb"
            )
        if self._size + len(packed) > self.max_bytes:
            self._path.replace(self._path.with_name(self._path.name + ".old"))
            self._size = 0
        with self._path.open("ab") as file:
            file.truncate(self._size)
            file.write(packed)
            file.flush()
            os.fsync(file.fileno())
        self._kept_at = time.monotonic()
        self._last, self._size = record, self._size + len(packed)
