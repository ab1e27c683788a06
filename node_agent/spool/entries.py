"""One record of a spool, as a value and as bytes.

A file begins with the line `Rootward spool, format 2`. A record has these parts, little-endian:

- 4 bytes and 2 uint32: `C1 52 57 32`; the CRC of the rest, begun from the record's offset; the
  rest's length.
- 5 uint64: its number, the boot, the log, its slot if there is no period, and the last number
  accounted for.
- 4 float64: its start and end in seconds since the boot, the wall clock at its end, and when the
  agent last answered a round.
- A uint32 and that many float32: for a stream, each sample's seconds since the start.
- msgpack: by job, the readings (nil if skipped) or a reason; by job, each reading's sample; the
  stream's gaps.
"""

import hashlib
import struct
from collections.abc import Sequence
from typing import NamedTuple

import msgpack

from node_agent.sensors.batch import Batch, Gap

_HEAD = struct.Struct("<5Q4dI")


class Entry(NamedTuple):
    """A `Batch` that was taken on the clock of `boot`, for the log `series`.

    Entries are numbered without a gap, so a missing `number` shows a loss. `wall` is the wall clock
    at `until`, and only a hint. Without a period, time gives no slot, so the entry that a round
    ends with names its `slot`.

    `settled` and `fixed` are those of the recorder when it wrote this. `body` is left packed,
    since a search needs none: it has the stream's `samples` times, and then the rest in msgpack.
    """

    number: int
    boot: int
    series: int
    slot: int
    settled: int
    since: float
    until: float
    wall: float
    fixed: float
    samples: int
    body: bytes

    @classmethod
    def unpacked(cls, payload: bytes) -> "Entry":
        return cls._make((*_HEAD.unpack_from(payload), payload[_HEAD.size :]))

    def packed(self) -> bytes:
        return _HEAD.pack(*self[:-1]) + self.body

    @property
    def is_stream(self) -> bool:
        return self.since < self.until

    def times(self) -> Sequence[float]:
        offsets = struct.unpack_from(f"<{self.samples}f", self.body)
        # Rounding must not take a sample out of its entry.
        last = self.until - min(1e-6, self.until - self.since)
        return [min(self.since + offset, last) for offset in offsets]

    def batch(self) -> Batch:
        rest = memoryview(self.body)[4 * self.samples :]
        readings, sources, gaps = msgpack.unpackb(rest, strict_map_key=False)
        times = self.times() if self.is_stream else None
        return Batch(self.since, self.until, readings, times, sources, [Gap(*gap) for gap in gaps])


def boot_number(clock_id: str) -> int:
    return 1 << 56 | int.from_bytes(hashlib.sha256(clock_id.encode()).digest()[:7])


def entry_of(batch: Batch, boot: int, series: int, wall: float) -> Entry:
    """It has no number yet."""
    offsets = [time - batch.since for time in batch.times or ()]
    sources = [None if each is None else list(each) for each in batch.sources]
    body = struct.pack(f"<{len(offsets)}f", *offsets)
    body += msgpack.packb([batch.readings, sources, list(batch.gaps)])
    return Entry(0, boot, series, 0, 0, batch.since, batch.until, wall, 0.0, len(offsets), body)
