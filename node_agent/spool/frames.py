"""Checked frames in a file, which can be found again after any damage and from any offset.

A frame is `MAGIC`, a CRC-32, the payload's length and the payload. The CRC begins from the frame's
offset, so a frame that a payload quotes, or that a disk has put elsewhere, does not pass.
"""

import os
import struct
import zlib
from collections.abc import Iterator

MAGIC = b"\xc1RW2"
_HEAD = struct.Struct("<4sII")
OVERHEAD = _HEAD.size
_BLOCK = 4096


def framed(payload: bytes, offset: int) -> bytes:
    return _HEAD.pack(MAGIC, _check(payload, offset), len(payload)) + payload


def frames(file: int, offset: int = 0) -> Iterator[tuple[int, bytes]]:
    """The offset and the payload of each whole frame that begins at that offset or later."""
    size = os.fstat(file).st_size
    while offset + OVERHEAD <= size:
        payload = _payload_at(file, offset, size)
        if payload is None:
            offset = _next_magic(file, offset + 1, size)
        else:
            yield offset, payload
            offset += OVERHEAD + len(payload)


def _check(payload: bytes, offset: int) -> int:
    return zlib.crc32(payload, offset & 0xFFFFFFFF)


def _payload_at(file: int, offset: int, size: int) -> bytes | None:
    magic, check, length = _HEAD.unpack(_read(file, OVERHEAD, offset).ljust(OVERHEAD))
    if magic != MAGIC or not 0 < length <= size - offset - OVERHEAD:
        return None
    payload = _read(file, length, offset + OVERHEAD)
    return payload if _check(payload, offset) == check else None


def _next_magic(file: int, offset: int, size: int) -> int:
    for start in range(offset, size, _BLOCK):
        found = _read(file, _BLOCK + len(MAGIC) - 1, start).find(MAGIC)
        if found >= 0:
            return start + found
    return size


def _read(file: int, size: int, offset: int) -> bytes:
    """A block that the card cannot read is damage like any other."""
    try:
        return os.pread(file, size, offset)
    except OSError:
        return b""
