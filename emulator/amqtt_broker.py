"""The broker for machines without Mosquitto.

python -m emulator.amqtt_broker HOST PORT PASSWORD_FILE MAX_PACKET
"""

import asyncio
import hmac
import logging
import sys
from pathlib import Path
from typing import Any

from amqtt.adapters import BufferReader, ReaderAdapter, WriterAdapter
from amqtt.broker import Broker
from amqtt.errors import AMQTTError
from amqtt.mqtt.connack import NOT_AUTHORIZED, ConnackPacket
from amqtt.mqtt.connect import ConnectPacket

from node_agent.runtime.event_loop import run


class LimitedReader(ReaderAdapter):  # type: ignore[misc]
    """amqtt has no packet limit. It reads a payload in one call, so the limit is put on that."""

    def __init__(self, reader: ReaderAdapter, limit: int) -> None:
        self._reader, self._limit = reader, limit

    async def read(self, n: int = -1) -> Any:
        if n > self._limit:
            raise AMQTTError("packet too large")
        return await self._reader.read(n)

    def feed_eof(self) -> None:
        self._reader.feed_eof()


class GuardedBroker(Broker):  # type: ignore[misc]
    """amqtt ends the session that has a newcomer's id before its plugins see the password."""

    def __init__(self, address: str, password: bytes, max_packet: int) -> None:
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        listeners = {"default": {"type": "tcp", "bind": address}}
        super().__init__({"listeners": listeners, "plugins": plugins})
        self._password, self._max_packet = password, max_packet

    async def _client_connected(
        self, listener_name: str, reader: ReaderAdapter, writer: WriterAdapter
    ) -> None:
        limited = LimitedReader(reader, self._max_packet)
        await super()._client_connected(listener_name, limited, writer)

    async def _initialize_client_session(
        self, reader: ReaderAdapter, writer: WriterAdapter, remote_address: str, remote_port: int
    ) -> Any:
        connect = await ConnectPacket.from_stream(reader)
        if not hmac.compare_digest((connect.password or "").encode(), self._password):
            await ConnackPacket.build(0, NOT_AUTHORIZED).to_stream(writer)
            await writer.close()
            raise AMQTTError("wrong password")
        again = BufferReader(connect.to_bytes())
        return await super()._initialize_client_session(again, writer, remote_address, remote_port)


async def serve(host: str, port: str, password_file: str, max_packet: str) -> None:
    await GuardedBroker(f"{host}:{port}", Path(password_file).read_bytes(), int(max_packet)).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    logging.basicConfig(level=logging.CRITICAL)
    run(serve(*sys.argv[1:]))
