"""Runs commands on hosts through the user's own `ssh`, so that all of its configuration applies.

At most eight logins start at once, because jump hosts drop them from ten.
"""

import contextlib
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TypeVar

from basestation.rounds.printing import printable
from deploy.hosts.hosts_file import Host
from node_agent.errors import RootwardError

T = TypeVar("T")

PARALLEL = 32
# By its default MaxStartups, a jump host drops connections once ten have yet to log in.
_LOGINS = threading.BoundedSemaphore(8)
SSH_FAILED = 255
# Scripts travel on standard input, where they have no limit of length.
RUN_INPUT = 'script=$(cat) && eval "set -e; $script"'

_CONNECT_S = 15
_OPTIONS = (
    "BatchMode=yes",
    f"ConnectTimeout={_CONNECT_S}",
    "ServerAliveInterval=10",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "ControlMaster=auto",
    "ControlPersist=60",
)
_AS_ROOT = '[ "$(id -u)" != 0 ] || exec sh -c "$1"; exec sudo -n sh -c "$1"'
# The password is the first line of the input. Where sudo will not read it, the command must not.
_WITH_PASSWORD = (
    '[ "$(id -u)" = 0 ] || sudo -kn true 2>/dev/null || exec sudo -kS -p "" sh -c "$1"; '
    f"read -r _; {_AS_ROOT}"
)


@dataclass(frozen=True)
class Shell:
    """One connection to a host, which all commands share."""

    host: Host
    socket: str
    sudo_password: str | None = field(default=None, repr=False)

    def ssh(self, *flags: str) -> list[str]:
        options = [word for option in _OPTIONS for word in ("-o", option)]
        given = self.host.ssh_options
        return ["ssh", "-T", "-S", self.socket, *options, *given, *flags, "--", self.host.target]

    def start(
        self, command: str, *, root: bool = True, stdout: IO[bytes] | int = subprocess.PIPE
    ) -> subprocess.Popen[bytes]:
        """The caller owns the process, and may write more to its standard input."""
        asks = root and self.sudo_password is not None
        wrapper = _WITH_PASSWORD if asks else _AS_ROOT
        words = ["sh", "-c", wrapper, "sh", command] if root else ["sh", "-c", command]
        pipe = subprocess.PIPE
        # The shared connection's socket appears when the login is over.
        connected = Path(self.socket).exists
        with contextlib.nullcontext() if connected() else _LOGINS:
            process = subprocess.Popen(
                [*self.ssh(), shlex.join(words)], stdin=pipe, stdout=stdout, stderr=pipe
            )
            deadline = time.monotonic() + _CONNECT_S
            while not connected() and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.01)
        if asks:
            tell(process, f"{self.sudo_password}\n".encode())
        return process

    def run(
        self,
        command: str,
        data: bytes = b"",
        *,
        root: bool = True,
        stdout: IO[bytes] | int = subprocess.PIPE,
    ) -> subprocess.CompletedProcess[bytes]:
        with self.start(command, root=root, stdout=stdout) as process:
            try:
                out, err = process.communicate(data)
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def output(self, script: str) -> str:
        """Without whatever the user's login scripts print first."""
        done = self.run(f"printf '\\0'; {RUN_INPUT}", script.encode())
        if done.returncode:
            raise RootwardError(f"host {self.host.name!r}: {last_words(done.stderr)}")
        return done.stdout.partition(b"\0")[2].decode(errors="replace")

    @contextlib.contextmanager
    def tunnel(self, port: int) -> Iterator[int | None]:
        """A port on the host's loopback that leads to one on ours, or None if its sshd refuses."""

        def ask(verb: str) -> bytes:
            # Without the user's configuration, whose own forwardings would be asked for too.
            ssh = ["ssh", "-F", os.devnull, "-S", self.socket, "-O", verb]
            way = ["-R", f"127.0.0.1:0:127.0.0.1:{port}", "--", self.host.target]
            return subprocess.run([*ssh, *way], capture_output=True).stdout.strip()

        try:
            yield int(said) if (said := ask("forward")).isdigit() else None
        finally:
            ask("cancel")

    def hostname(self) -> str:
        """The name or address that the target stands for in the user's configuration."""
        done = subprocess.run(self.ssh("-G"), capture_output=True, text=True)
        settings = dict(line.partition(" ")[::2] for line in done.stdout.splitlines())
        return settings.get("hostname", self.host.target.rpartition("@")[2])


@dataclass
class Sudo:
    """The password for all hosts that want one. `ask` gets it from the user, if one is there."""

    password: str | None = field(default=None, repr=False)
    ask: Callable[[], str] | None = None


@contextlib.contextmanager
def shells(sudo: Sudo) -> Iterator[Callable[[Host], Shell]]:
    """Gives a host's shell, and closes all connections at the end."""
    if shutil.which("ssh") is None:
        raise RootwardError("there is no ssh command here; install OpenSSH's client")
    opened: dict[str, Shell] = {}
    # A socket's path must be short, which the user's own temporary folder may not be.
    with tempfile.TemporaryDirectory(prefix="rootward-ssh-", dir="/tmp") as folder:

        def shell(host: Host) -> Shell:
            route = hashlib.sha256(repr((host.target, host.ssh_options)).encode()).hexdigest()
            socket = f"{folder}/{route[:16]}"
            opened[socket] = Shell(host, socket, sudo.password)
            return opened[socket]

        try:
            yield shell
        finally:
            for each in opened.values():
                if Path(each.socket).exists():
                    subprocess.run(each.ssh("-O", "exit"), capture_output=True)


def tell(process: subprocess.Popen[bytes], data: bytes) -> None:
    """If the process has ended, its status and its last words say why."""
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), data)


def on_each(hosts: Iterable[Host], function: Callable[[Host], T]) -> dict[str, T]:
    hosts = list(hosts)
    with ThreadPoolExecutor(PARALLEL) as threads:
        return dict(zip((h.name for h in hosts), threads.map(function, hosts), strict=True))


def last_words(said: bytes, lines: int = 3) -> str:
    """The end of a command's complaint, on one line."""
    kept = [line.strip() for line in said.decode(errors="replace").splitlines() if line.strip()]
    return printable(" ".join(kept[-lines:]))[-600:] or "it failed and said nothing"
