"""Logs of one JSON object a line, which survive a kill or a full disk and rotate by size.

A power cut can leave zeros or torn lines anywhere near the end. Readers pass over such lines.
"""

import contextlib
import json
import logging
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from node_agent.errors import RootwardError

log = logging.getLogger("rootward")

Record = dict[str, Any]


def parts(path: Path) -> list[Path]:
    """A log's files, oldest first: `latency.000001.jsonl`, ..., `latency.jsonl`."""
    rotated = sorted(path.parent.glob(f"{path.stem}.{'[0-9]' * 6}{path.suffix}"))
    return [*rotated, path] if path.exists() else rotated


def read_part(path: Path) -> Iterator[Record]:
    """A torn last line is passed over: a writer may be in the middle of it."""
    damaged = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            record = _parse(line)
            if record is not None:
                yield record
            elif line.strip() and line.endswith(b"\n"):
                damaged.append(number)
    warn_of_damage(path, damaged)


def warn_of_damage(path: Path, line_numbers: list[int]) -> None:
    if line_numbers:
        others = f", as are {len(line_numbers) - 1:,} more" if len(line_numbers) > 1 else ""
        log.warning("%s: line %d is damaged and left out%s", path, line_numbers[0], others)


def read_log(path: Path) -> Iterator[Record]:
    for part in parts(path):
        yield from read_part(part)


def read_backwards(path: Path) -> Iterator[Record]:
    for part in reversed(parts(path)):
        with part.open("rb") as file:
            lines = file.readlines()
        records = map(_parse, reversed(lines))
        yield from (record for record in records if record is not None)


def _parse(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


class LogFile:
    """`keep` bounds the rotated files; `durable` waits for each line to reach the disk."""

    def __init__(self, path: Path, max_bytes: float, keep: int | None, durable: bool) -> None:
        self.path = path
        self._max_bytes, self._keep, self._durable = max_bytes, keep, durable
        with path.open("a+b") as file:
            file.seek(0)
            tail = file.read().rpartition(b"\n")[2]
            if _parse(tail) is not None:
                file.write(b"\n")
            elif tail:
                file.truncate(file.tell() - len(tail))

    def __iter__(self) -> Iterator[Record]:
        return read_log(self.path)

    def __reversed__(self) -> Iterator[Record]:
        return read_backwards(self.path)

    def damage(self) -> set[int]:
        """A checksum of each damaged line in the newest file."""
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            return {zlib.crc32(line) for line in file if line.strip() and _parse(line) is None}
        return set()

    def append(self, record: Record) -> None:
        line = json.dumps(record, separators=(",", ":"), allow_nan=False).encode() + b"\n"
        try:
            with contextlib.suppress(FileNotFoundError):
                if 0 < self.path.stat().st_size > self._max_bytes - len(line):
                    self._rotate()
            self._write(line)
        except OSError as error:
            what = f"round {record['round']!r}" if record.get("number") else "the last line"
            raise RootwardError(
                f"{self.path}: {error.strerror}; {what} is not in it, and the "
                "earlier ones are whole. Make room, or choose another --out"
            ) from None

    def _write(self, line: bytes) -> None:
        with self.path.open("ab", buffering=0) as file:
            size = file.tell()
            try:
                while line:
                    line = line[file.write(line) :]
                if self._durable:
                    os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise

    def _rotate(self) -> None:
        rotated = parts(self.path)[:-1]
        number = int(rotated[-1].suffixes[-2][1:]) + 1 if rotated else 1
        rotated.append(self.path.rename(self.path.with_stem(f"{self.path.stem}.{number:06}")))
        for old in rotated[: -self._keep] if self._keep else ():
            old.unlink()
