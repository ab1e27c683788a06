"""Carries an attempt's packets from child to parent: in order, once each, at the link's pace.

MQTT at QoS 0 keeps the order of one client's messages on one topic, but loses them when a
connection breaks or a broker's queue overflows. It also accepts any amount of them, however slow
the link is. So a `Sender` and a `Receiver` add three things.

Segments. A packet is cut into segments of a few kB, which stay below any broker's packet limit and
show progress even on a slow link. Small packets that are ready together share one segment.

Retransmission without timers. A segment has a sequence number, and each transmission of anything
has a serial number of its own. An `Ack` names the latest serial that arrived. A segment that the
parent lacks, and that went out before that serial, was overtaken and is therefore lost. No other
segment is ever sent again, so a packet that merely waits in a queue is sent once. A loss at the
very end leaves nothing to overtake it, and a `Poll` serves for that.

Flow control. At most a `Window` of bytes is unacknowledged. That bounds every queue on the way,
and with it the time that a control message can wait behind data. The sender asks for an `Ack`
twice a window, so a small round needs none.

A child sends a `Poll` when it is probed or reconnects. It sends a `Progress` ahead of each
segment's worth of bytes, or each quarter second's on a fast link. In an overdue round, a parent
that is still receiving sends one every 1 to 4 s.
"""

import itertools
import struct
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from node_agent.model.buffer import Packet
from node_agent.model.config import MAX_BYTES
from node_agent.model.window import (
    FIRST_SIZE,
    MAX_SIZE,
    SEGMENT_OVERHEAD,
    SPAN_S,
    bundle_bytes,
    bytes_between_acks,
    bytes_between_reports,
    resized,
    segment_bytes,
)
from node_agent.protocol import wire
from node_agent.protocol.messages import Ack, Data, Poll
from node_agent.protocol.packing import ReadingsCodec

_MAX_MISSING = 200


def tag_of(attempt: int, boot: int) -> int:
    """What marks the transmissions of one boot in one attempt, in a quarter of the bytes.

    A CRC tells apart any two attempts of one basestation. Two boots agree once in four billion.
    """
    return zlib.crc32(struct.pack("<QQ", attempt, boot))


class Window:
    """What the link has been seen to carry in a few seconds. It outlives the attempt."""

    def __init__(self) -> None:
        self.size = FIRST_SIZE
        self._rate = self.size / SPAN_S

    @property
    def segment(self) -> int:
        return segment_bytes(self.size)

    @property
    def between_reports_s(self) -> float:
        return bytes_between_reports(self.size) / min(self._rate, self.size / SPAN_S)

    def observe(self, delivered: int, took_s: float, round_trip_s: float) -> None:
        self.size, self._rate = resized(self.size, self._rate, delivered, took_s, round_trip_s)


class _InFlight(NamedTuple):
    data: Data
    sent_at: float

    @property
    def size(self) -> int:
        return len(self.data.body) + SEGMENT_OVERHEAD


class Sender:
    """`on_progress` is called ahead of new bytes, once for each `bytes_between_reports`."""

    def __init__(
        self,
        tag: int,
        window: Window,
        max_body: int,
        send: Callable[[Data | Poll], None],
        on_progress: Callable[[], None],
    ) -> None:
        self.sent = 0
        self.tag, self._window = tag, window
        self._max_body, self._send, self._on_progress = max_body, send, on_progress
        self._queue: deque[Packet] = deque()
        # What is still to go of a packet that has been encoded, and whether that is all of it.
        self._rest, self._is_whole = memoryview(b""), True
        self._codec, self._has_failed = ReadingsCodec(), False
        self._in_flight: dict[int, _InFlight] = {}
        self._serials = itertools.count(1)
        self._asked = self._answered = 0
        self._sent_bytes = self._unacked_bytes = self._unasked_bytes = self._unreported_bytes = 0

    @property
    def awaits_ack(self) -> bool:
        return bool(self._in_flight)

    @property
    def is_backed_up(self) -> bool:
        return bool(self._rest or self._queue)

    def add(self, packets: list[Packet], now: float) -> None:
        """May raise `wire.TooLarge`, as may `acknowledge`.

        No later packet goes out then, since the parent could not tell that one is missing.
        """
        if self._has_failed:
            return
        self._queue += packets
        while self.is_backed_up and self._unacked_bytes < self._window.size:
            self._send_new(self._next_body(), now)
        if self.is_backed_up and self._asked <= self._answered:
            self.poll()

    def acknowledge(self, ack: Ack, now: float) -> None:
        if ack.serial <= self._answered:
            return
        self._answered = ack.serial
        first_missing = min(ack.missing, default=ack.end)
        arrived = list(itertools.takewhile(lambda seq: seq < first_missing, self._in_flight))
        if done := [self._in_flight.pop(seq) for seq in arrived]:
            size = sum(each.size for each in done)
            self._unacked_bytes -= size
            self._window.observe(size, now - done[0].sent_at, now - done[-1].sent_at)
        for seq in (*ack.missing, *range(ack.end, self.sent)):
            if (lost := self._in_flight.get(seq)) and lost.data.serial < ack.serial:
                self._transmit(
                    lost.data._replace(serial=next(self._serials), ask=True, again=True), now
                )
        self.add([], now)

    def poll(self) -> None:
        """Find out whether the last segments were lost."""
        if self._in_flight:
            self._asked = next(self._serials)
            self._send(Poll(self.tag, self._asked))

    def _next_body(self) -> bytes:
        """A part of one packet, or as many whole ones as may go together."""
        cut = min(self._window.segment, self._max_body)
        rest = self._rest or self._encode_next()
        self._rest = rest[cut:]
        if self._rest or not self._is_whole:
            self._is_whole = not self._rest
            return bytes(rest[:cut])
        bodies, room = [rest], min(cut, bundle_bytes(self._sent_bytes)) - len(rest)
        while self._queue:
            following = self._encode_next()
            room -= len(following)
            if room < 0:
                self._rest = following
                break
            bodies.append(following)
        return b"".join(bodies)

    def _encode_next(self) -> memoryview:
        encoded = wire.encode_packet(self._queue.popleft(), self._codec)
        if len(encoded) > MAX_BYTES:
            self._has_failed = True
            self._queue.clear()
            raise wire.TooLarge(len(encoded))
        return memoryview(encoded)

    def _send_new(self, body: bytes, now: float) -> None:
        size = len(body) + SEGMENT_OVERHEAD
        self._sent_bytes += size
        self._unacked_bytes += size
        self._unasked_bytes += size
        self._unreported_bytes += size
        if self._unreported_bytes >= bytes_between_reports(self._window.size):
            self._unreported_bytes = 0
            self._on_progress()
        if ask := self._unasked_bytes >= bytes_between_acks(self._window.size):
            self._unasked_bytes = 0
        serial, more = next(self._serials), not self._is_whole
        self._transmit(Data(self.tag, serial, self.sent, body, more, ask), now)
        self.sent += 1

    def _transmit(self, data: Data, now: float) -> None:
        self._in_flight[data.seq] = _InFlight(data, now)
        if data.ask:
            self._asked = data.serial
        self._send(data)


class Receiver:
    """`awaited` is the sequence number of the first segment that has not come."""

    def __init__(self, tag: int, send: Callable[[Ack], None]) -> None:
        self.awaited = 0
        self.tag, self._send = tag, send
        self._serial = 0
        self._ahead: dict[int, Data] = {}
        self._parts = bytearray()
        self._again, self._codec = False, ReadingsCodec()

    def receive(self, message: Data | Poll) -> Iterator[tuple[Packet, int, bool]]:
        """The packets that are now whole, each with its size and whether a part was sent again.

        May raise `wire.Malformed`.
        """
        gap = message.serial > self._serial + 1
        self._serial = max(self._serial, message.serial)
        if isinstance(message, Data) and 0 <= message.seq - self.awaited < MAX_SIZE:
            self._ahead[message.seq] = message
        while data := self._ahead.pop(self.awaited, None):
            self.awaited += 1
            self._again |= data.again
            if data.more or self._parts:
                self._parts += data.body
            if not data.more or len(self._parts) > MAX_BYTES:
                encoded, again = self._parts or data.body, self._again
                self._parts, self._again = bytearray(), False
                for packet, size in wire.decode_packets(encoded, self._codec):
                    yield packet, size, again
        if gap or isinstance(message, Poll) or message.ask:
            end = max(self._ahead, default=self.awaited - 1) + 1
            missing = (seq for seq in range(self.awaited, end) if seq not in self._ahead)
            listed = list(itertools.islice(missing, _MAX_MISSING))
            self._send(Ack(self.tag, self._serial, end, listed))
