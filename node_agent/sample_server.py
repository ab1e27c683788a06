"""Answers requests for a node's raw samples, one at a time. The disk is left to a thread."""

import asyncio
import zlib
from collections.abc import Callable
from dataclasses import replace

from node_agent.errors import BadInput
from node_agent.protocol import samples
from node_agent.protocol.samples import Ask, Piece
from node_agent.protocol.wire import Malformed
from node_agent.readings.journal import Journal
from node_agent.runtime import host
from node_agent.spool.notes import Followed
from node_agent.spool.samples import Held, Wanted, held_samples

_MOST_WAITING = 4
# What a request for jobs that make no sense raises.
_UNSOUND = BadInput, ValueError, TypeError, LookupError, AttributeError, ArithmeticError


class SampleServer:
    """It keeps one slot in memory, until the last piece of that has gone out."""

    def __init__(self, node: str, journal: Journal, send: Callable[[bytes], None]) -> None:
        self._node, self._journal, self._send = node, journal, send
        self._packed: tuple[Wanted, bytes] | None = None
        self._turn, self._waiting = asyncio.Lock(), 0

    async def answer(self, payload: bytes) -> None:
        try:
            ask = samples.decode_ask(payload)
        except Malformed:
            return
        piece = Piece(ask.number, *self._next_slot())
        if ask.size:
            if self._waiting >= _MOST_WAITING:
                return
            self._waiting += 1
            async with self._turn:
                piece = await self._filled(piece, ask)
            self._waiting -= 1
        self._send(samples.encode_piece(piece))

    def _next_slot(self) -> tuple[float, float]:
        clock, boot, now = self._journal.clock, self._journal.boot, host.uptime()
        if clock is None:
            return 0.0, 0.0
        period = float(clock.timetable.period)
        next_s = clock.instant(boot, clock.slot_at(boot, now) + 1) - now
        return min(max(0.0, next_s), period), period

    async def _filled(self, piece: Piece, ask: Ask) -> Piece:
        if self._packed is None or self._packed[0] != ask.wanted or not ask.offset:
            log = self._journal.spool.notes.logs.get(ask.wanted.series)
            packed = await asyncio.to_thread(self._pack, log and replace(log), ask.wanted)
            self._packed = ask.wanted, packed
        packed, end = self._packed[1], ask.offset + ask.size
        if end >= len(packed):
            self._packed = None
        data = packed[ask.offset : end]
        return piece._replace(total=len(packed), check=zlib.crc32(packed), data=data)

    def _pack(self, log: Followed | None, wanted: Wanted) -> bytes:
        """No request may end the agent."""
        try:
            held = held_samples(self._journal.spool, log, self._node, wanted)
        except _UNSOUND as error:
            held = Held([], f"its agent could not follow the request ({error!r:.100})")
        return samples.pack_held(held)
