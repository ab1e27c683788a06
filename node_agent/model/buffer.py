"""A node's buffer. Units are the accounting; readings and partial aggregates are the content."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple


class Packed(NamedTuple):
    """Raw readings as they came over a link. A node that only passes them on never unpacks them."""

    encoded: bytes
    unpack: Callable[[bytes], list[Any]]


class Chunk(NamedTuple):
    """Neighbouring units that stand for `readings` readings.

    The body is raw readings, one a unit, as a list or `Packed`; or the bytes of a partial
    aggregate, which travels with the last of its units; or None, for units that run ahead of it.
    """

    units: int
    readings: int
    body: list[Any] | Packed | bytes | None

    @classmethod
    def raw(cls, readings: list[Any]) -> "Chunk":
        return cls(len(readings), len(readings), readings)

    def unpacked(self) -> "Chunk":
        if isinstance(self.body, Packed):
            return Chunk.raw(self.body.unpack(self.body.encoded))
        return self

    def split(self, units: int) -> tuple["Chunk", "Chunk"]:
        if isinstance(self.body, list):
            return Chunk.raw(self.body[:units]), Chunk.raw(self.body[units:])
        return Chunk(units, 0, None), Chunk(self.units - units, self.readings, self.body)


class Account(NamedTuple):
    """A subtree's account of one job, kept apart from the buffers that it is to check.

    The readings that its nodes started with; why a node has none for this job, though it has for
    others; and, if the job has failed, one node at which it did and why.
    """

    readings: int
    lacking: dict[str, str]
    failure: dict[str, str]


class Tally(NamedTuple):
    """What a subtree has to say of an attempt as a whole.

    The packets and bytes that its nodes received; how many of those came only when asked for
    again; why a node lacks all or some of its own readings, for every job alike; and how many of
    their live sensors' values were no readings.
    """

    messages: int
    size: int
    recovered: int
    lacking: dict[str, str]
    skipped: int = 0


class Packet(NamedTuple):
    """`stamp` is the tick at which the transmission ended, and `job` an index.

    Only a job's last packet has an account, and only the last of all has a tally. Real timing
    needs no such tick, and `protocol/attempt.py` has another use for the last packet's stamp.
    """

    stamp: int
    chunks: list[Chunk]
    account: Account | None = None
    tally: Tally | None = None
    job: int = 0


class Buffer:
    """First in, first out."""

    def __init__(self, packet: int) -> None:
        self.units = 0
        self._packet = packet
        self._chunks: deque[Chunk] = deque()

    def add(self, chunk: Chunk) -> None:
        self.units += chunk.units
        if isinstance(chunk.body, list) and chunk.units > self._packet:
            # Cut once, here: slicing a long list at every transmission takes quadratic time.
            size = self._packet
            self._chunks += (
                Chunk.raw(chunk.body[i : i + size]) for i in range(0, chunk.units, size)
            )
        elif chunk.units:
            self._chunks.append(chunk)

    def take(self, units: int) -> list[Chunk]:
        self.units -= units
        taken = []
        while units:
            chunk = self._chunks.popleft()
            if chunk.units > units:
                chunk, rest = chunk.unpacked().split(units)
                self._chunks.appendleft(rest)
            taken.append(chunk)
            units -= chunk.units
        return taken
