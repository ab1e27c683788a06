"""`python -m emulator.amqtt_broker HOST PORT PASSWORD_FILE`: for machines without Mosquitto."""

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

from node_agent.running import run


class GuardedBroker(Broker):  # type: ignore[misc]
    """amqtt ends the session that has a newcomer's id before its plugins see the password."""

    def __init__(self, address: str, password: bytes) -> None:
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        listeners = {"default": {"type": "tcp", "bind": address}}
        super().__init__({"listeners": listeners, "plugins": plugins})
        self._password = password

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


async def serve(host: str, port: str, password_file: str) -> None:
    await GuardedBroker(f"{host}:{port}", Path(password_file).read_bytes()).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    logging.basicConfig(level=logging.CRITICAL)
    run(serve(*sys.argv[1:]))
