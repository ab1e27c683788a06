"""A private broker on a loopback port: Mosquitto where it is installed, else amqtt.

Every user of the machine can reach that port, so each broker has a password of its own.
"""

import asyncio
import base64
import contextlib
import hashlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from emulator.children import Children, end
from node_agent.errors import BadInput, RootwardError
from node_agent.mqtt.broker import Broker

_HOST = "127.0.0.1"
_USER = "rootward"
_START_S = 30
_MQTT_LIMIT = 2**28 - 1

# Left to itself, Mosquitto stalls each hop by 40 ms and drops messages under fan-in. Started by
# root it would become a user who may not exist.
_MOSQUITTO = """\
listener {port} {host}
allow_anonymous false
password_file {users}
set_tcp_nodelay true
max_queued_messages 0
max_packet_size {max_packet}
sys_interval 0
user root
log_dest stderr
log_type error
"""


def find_mosquitto() -> str | None:
    daemons = ("/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin")
    return shutil.which("mosquitto", path=os.pathsep.join((*os.get_exec_path(), *daemons)))


def free_port() -> int:
    with socket.create_server((_HOST, 0)) as server:
        return int(server.getsockname()[1])


def _write_private(path: Path, text: str) -> Path:
    """Mosquitto also wants its password file to be its own user's, and closed to others."""
    path.touch(0o600)
    path.write_text(text)
    return path


def _user_line(password: str) -> str:
    """Mosquitto's salted SHA-512. A random password needs no slow hash, and agents are many."""
    salt = secrets.token_bytes(12)
    digest = hashlib.sha512(password.encode() + salt).digest()
    return f"{_USER}:$6${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}\n"


class PrivateBroker:
    def __init__(
        self, children: Children, program: str | None, max_packet: int = _MQTT_LIMIT
    ) -> None:
        self._mosquitto = None if program == "amqtt" else find_mosquitto()
        if program == "mosquitto" and not self._mosquitto:
            raise BadInput("Mosquitto is not installed; install it, or use --broker amqtt")
        self.name = "Mosquitto" if self._mosquitto else "amqtt"
        password = secrets.token_hex(32)
        self.address = Broker(_HOST, free_port(), username=_USER, password=password)
        self.password_file = _write_private(children.scratch / "broker.password", password)
        self._users = _write_private(children.scratch / "broker.users", _user_line(password))
        self.process: subprocess.Popen[bytes] | None = None
        self._children, self._max_packet = children, max_packet

    async def start(self, called_off: Callable[[], bool] = lambda: False) -> None:
        """The first start may move to another port, if its own was taken in the meantime."""
        log, first = self._children.scratch / "broker.log", self.process is None
        for _ in range(5):
            self.process = self._children.start(*self._command(), log=log)
            if await self._listens(self.process) or called_off():
                return
            end(self.process)
            if first:
                self.address = replace(self.address, port=free_port())
        said = log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise RootwardError(f"{self.name} did not start ({said}); give a running one as --broker")

    def _command(self) -> list[str]:
        port = self.address.port
        if not self._mosquitto:
            arguments = _HOST, str(port), str(self.password_file), str(self._max_packet)
            return [sys.executable, "-P", "-m", "emulator.amqtt_broker", *arguments]
        config = self._children.scratch / "mosquitto.conf"
        config.write_text(
            _MOSQUITTO.format(host=_HOST, port=port, users=self._users, max_packet=self._max_packet)
        )
        return [self._mosquitto, "-c", str(config)]

    async def _listens(self, process: subprocess.Popen[bytes]) -> bool:
        for _ in range(_START_S * 50):
            await asyncio.sleep(0.02)
            if process.poll() is not None:
                break
            with (
                contextlib.suppress(OSError),
                socket.create_connection((_HOST, self.address.port), 1),
            ):
                return True
        return False
