"""A private broker: Mosquitto where it is installed and can start, else amqtt.

Every user of the machine can reach a loopback port, so each run has a password of its own.
"""

import asyncio
import base64
import contextlib
import hashlib
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from emulator.children import Children, end
from emulator.mosquitto import find_mosquitto, why_not_starting, working_mosquitto
from node_agent.errors import BadInput, RootwardError
from node_agent.mqtt.broker import Broker

LOOPBACK = "127.0.0.1"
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


def free_ports(count: int) -> list[int]:
    """They are held together, so that no two are the same."""
    with contextlib.ExitStack() as held:
        servers = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def free_port() -> int:
    return free_ports(1)[0]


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


def _require_mosquitto() -> None:
    installed = find_mosquitto()
    if installed is None:
        raise BadInput("Mosquitto is not installed; install it, or use --broker amqtt")
    if why := why_not_starting(installed):
        raise BadInput(why)


class Login:
    """A random password, and the files that hold it."""

    def __init__(self, scratch: Path) -> None:
        self.password = secrets.token_hex(32)
        self.password_file = _write_private(scratch / "broker.password", self.password)
        self.users = _write_private(scratch / "broker.users", _user_line(self.password))


class Whereabouts(NamedTuple):
    """Where a broker listens, and what to put before its command to run it in a namespace."""

    address: Broker
    enter: list[str]


class PrivateBroker:
    """Without `where`, it listens on a free loopback port."""

    def __init__(
        self,
        children: Children,
        program: str | None,
        max_packet: int = _MQTT_LIMIT,
        login: Login | None = None,
        where: Whereabouts | None = None,
    ) -> None:
        # Hundreds of amqtts would be the limit of the links in the namespaces.
        if program == "mosquitto" or (where and where.enter):
            _require_mosquitto()
        self._mosquitto = None if program == "amqtt" else working_mosquitto()
        self.name = "Mosquitto" if self._mosquitto else "amqtt"
        login = login or Login(children.scratch)
        address, self._enter = where or (Broker(LOOPBACK, free_port()), [])
        self.address = replace(address, username=_USER, password=login.password)
        self.password_file, self._users = login.password_file, login.users
        self.process: subprocess.Popen[bytes] | None = None
        self._children, self._max_packet = children, max_packet
        self._folder = Path(tempfile.mkdtemp(prefix="broker-", dir=children.scratch))

    async def start(self, called_off: Callable[[], bool] = lambda: False) -> None:
        """The first start may move to another port, if its own was taken in the meantime."""
        log, first = self._folder / "broker.log", self.process is None
        for _ in range(5):
            self.process = self._children.start(*self._enter, *self._command(), log=log)
            if await self._listens(self.process) or called_off():
                return
            end(self.process)
            if first and not self._enter:
                self.address = replace(self.address, port=free_port())
        said = log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise RootwardError(f"{self.name} did not start ({said}); give a running one as --broker")

    def _command(self) -> list[str]:
        host, port = self.address.host, self.address.port
        if not self._mosquitto:
            arguments = host, str(port), str(self.password_file), str(self._max_packet)
            return [sys.executable, "-P", "-m", "emulator.amqtt_broker", *arguments]
        config = self._folder / "mosquitto.conf"
        config.write_text(
            _MOSQUITTO.format(host=host, port=port, users=self._users, max_packet=self._max_packet)
        )
        return [self._mosquitto, "-c", str(config)]

    async def _listens(self, process: subprocess.Popen[bytes]) -> bool:
        for _ in range(_START_S * 50):
            await asyncio.sleep(0.02)
            if process.poll() is not None:
                break
            with (
                contextlib.suppress(OSError),
                self.address.new_socket(socket.AF_INET, socket.SOCK_STREAM, 0) as probe,
            ):
                probe.settimeout(1)
                probe.connect((self.address.host, self.address.port))
                return True
        return False
