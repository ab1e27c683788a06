"""Asks running agents for their samples, through the basestation's broker."""

import asyncio
import contextlib
import secrets
import zlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from basestation.samples.pacing import Pace
from node_agent.errors import BadInput
from node_agent.model.names import token
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import MqttSession, check_broker
from node_agent.protocol import samples, wire
from node_agent.protocol.samples import Ask, Piece
from node_agent.protocol.topics import SAMPLES, Topics
from node_agent.runtime import host
from node_agent.spool.samples import Held, Wanted

SILENT = "its agent does not answer; if it is down or was removed, copy its spool here"
_MALFORMED = "its agent's answer could not be read"
_TRIES = 3
# Room for the fields of a piece.
_HEAD_BYTES = 100


class Way(NamedTuple):
    """How to reach a run's agents. A node is given up after `patience` seconds, three times."""

    broker: Broker
    topics: Topics
    patience: float
    max_message: int


class _Silent(Exception):
    pass


class Agents:
    """It connects at the first request, so samples that are on this machine need no broker."""

    def __init__(self, way: Way, round_s: float, tasks: asyncio.TaskGroup) -> None:
        self._way, self._tasks, self._round_s = way, tasks, round_s
        self._pace = Pace(round_s, wire.max_body(way.max_message) - _HEAD_BYTES)
        self._client_id = way.topics.client_id(f"{SAMPLES}-{secrets.token_hex(4)}")
        self._connected = asyncio.Event()
        filters = [way.topics.to(SAMPLES, "+")]
        self._session = MqttSession(
            way.broker, self._client_id, filters, self._receive, self._connected.set
        )
        self.listening: asyncio.Task[None] | None = None
        self._number = secrets.randbits(31)
        self._awaited: tuple[str, asyncio.Future[Piece]] | None = None
        self._is_timed = False
        self._silent: set[str] = set()
        self._no_broker = ""

    async def held(self, node: str, wanted: Wanted) -> Held:
        if not (self.listening or self._no_broker):
            await self._connect()
        if self._no_broker or node in self._silent:
            return Held([], self._no_broker or SILENT)
        try:
            return samples.unpack_held(await self._packed(node, wanted))
        except _Silent:
            self._silent.add(node)
            return Held([], SILENT)
        except wire.Malformed:
            return Held([], _MALFORMED)

    async def _connect(self) -> None:
        try:
            await check_broker(self._way.broker, self._client_id)
        except BadInput as error:
            self._no_broker = str(error)
        else:
            self.listening = self._tasks.create_task(self._session.run())

    async def _packed(self, node: str, wanted: Wanted) -> bytes:
        if not self._is_timed:
            await self._ask(node, wanted._replace(jobs=None), 0, 0)
            self._is_timed = True
        # The whole changes if the agent has restarted, or has corrected its clock meanwhile.
        for _ in range(_TRIES):
            first = piece = await self._ask(node, wanted, 0, self._pace.size(node))
            packed = bytearray(first.data)
            while piece.data and piece.check == first.check and len(packed) < first.total:
                if first.total > samples.MAX_SLOT_BYTES:
                    raise wire.Malformed("too large")
                piece = await self._ask(node, wanted, len(packed), self._pace.size(node))
                packed += piece.data
            if zlib.crc32(packed) == first.check:
                return bytes(packed)
        raise wire.Malformed("not whole")

    async def _ask(self, node: str, wanted: Wanted, offset: int, size: int) -> Piece:
        """An answer to an earlier try counts too, since a slow node may still be at its disk."""
        topics, address = self._way.topics, token(node)
        self._number += 1
        answer: asyncio.Future[Piece] = asyncio.get_running_loop().create_future()
        self._awaited = topics.to(SAMPLES, address), answer
        payload = samples.encode_ask(Ask(self._number, offset, size, wanted))
        for tried in range(_TRIES):
            await asyncio.sleep(self._pace.wait_s(node, host.uptime()))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._way.patience + self._round_s):
                    await self._connected.wait()
                    asked_at = host.uptime()
                    self._session.publish(topics.to(address, SAMPLES), payload)
                    piece = await asyncio.shield(answer)
                if not tried:
                    self._pace.set_clock(asked_at + piece.next_s, piece.period)
                self._pace.came(node, len(piece.data), asked_at, host.uptime())
                return piece
        raise _Silent

    def _receive(self, topic: str, payload: bytes) -> None:
        with contextlib.suppress(wire.Malformed):
            piece = samples.decode_piece(payload)
            if self._awaited and (topic, piece.number) == (self._awaited[0], self._number):
                self._awaited[1].set_result(piece)
                self._awaited = None


@contextlib.asynccontextmanager
async def agents_by(way: Way | None, round_s: float) -> AsyncIterator[Agents | None]:
    async with asyncio.TaskGroup() as tasks:
        agents = Agents(way, round_s, tasks) if way else None
        yield agents
        if agents and agents.listening:
            agents.listening.cancel()
