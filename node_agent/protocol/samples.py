"""How raw samples travel, apart from the rounds. See docs/protocol.md.

Whoever fetches them has the address `samples`, and asks a node for one piece of one slot at a
time. The node keeps no state that it cannot make again, so a lost message is simply asked for anew.
"""

import zlib
from typing import Any, NamedTuple

import msgpack

from node_agent.model.config import JobSpec
from node_agent.protocol.wire import Malformed
from node_agent.spool.samples import Held, Wanted

# What one node's slot may hold, unpacked.
MAX_SLOT_BYTES = 2**28
_VERSION = 1
_UNSOUND = ValueError, TypeError, LookupError, AttributeError, zlib.error, msgpack.UnpackException


class Ask(NamedTuple):
    """For `size` bytes of the packed slot. A size of 0 asks only for the node's time."""

    number: int
    offset: int
    size: int
    wanted: Wanted


class Piece(NamedTuple):
    """Answers the `Ask` of that number, which came `next_s` before a slot of the `period` began.

    The whole has `total` bytes and the CRC-32 `check`. The period is 0 if the node knows of none.
    """

    number: int
    next_s: float
    period: float
    total: int = 0
    check: int = 0
    data: bytes = b""


def encode_ask(ask: Ask) -> bytes:
    series, slot, date, jobs = ask.wanted
    specs = None if jobs is None else [list(job) for job in jobs]
    return _packed([_VERSION, ask.number, ask.offset, ask.size, series, slot, date, specs])


def decode_ask(payload: bytes) -> Ask:
    """Raises Malformed."""
    try:
        version, *counts, date, specs = msgpack.unpackb(payload)
        number, offset, size, series, slot = counts
        jobs = None if specs is None else list(map(_job, specs))
    except _UNSOUND:
        raise Malformed("not a request for samples") from None
    are_counts = all(type(each) is int and each >= 0 for each in counts)
    if version != _VERSION or not are_counts or type(date) is not float:
        raise Malformed("not a request for samples")
    return Ask(number, offset, size, Wanted(series, slot, date, jobs))


def encode_piece(piece: Piece) -> bytes:
    return _packed([_VERSION, *piece])


def decode_piece(payload: bytes) -> Piece:
    """Raises Malformed."""
    try:
        fields = msgpack.unpackb(payload)
    except _UNSOUND:
        fields = None
    match fields:
        case [1, int(), float(next_s), float(period), int(), int(), bytes()] if (
            0 <= next_s <= 2 * period < 1e8
        ):
            return Piece(*fields[1:])
    raise Malformed("not a piece of samples")


def pack_held(held: Held) -> bytes:
    """Compression takes out most of the times, and the half that a window shares with the last."""
    return zlib.compress(_packed(list(held)), 3)


def unpack_held(packed: bytes) -> Held:
    """Raises Malformed."""
    try:
        plain = zlib.decompressobj().decompress(packed, MAX_SLOT_BYTES)
        by_job, problem, is_stream = msgpack.unpackb(plain, strict_map_key=False)
        for readings in by_job:
            if not isinstance(readings, str) and any(type(at) is not int for at, _ in readings):
                raise ValueError(readings)
    except _UNSOUND:
        raise Malformed("not a slot's samples") from None
    return Held(by_job, str(problem), bool(is_stream))


def _job(fields: list[Any]) -> JobSpec:
    return JobSpec.of(JobSpec(*fields)._asdict())


def _packed(fields: list[Any]) -> bytes:
    packed: bytes = msgpack.packb(fields)
    return packed
