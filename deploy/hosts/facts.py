"""What a host is and what it has of ours, as `probe` finds it."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from basestation.runlog.logfile import Record
from deploy.hosts.paths import BASE, UNITS, HostPaths
from deploy.hosts.ssh import SSH_FAILED, Shell, last_words
from node_agent.mqtt.broker import Broker

_NO_COMMAND = 127


class Problem(NamedTuple):
    check: str
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.check}: {self.cause}; {self.fix}"


@dataclass(frozen=True)
class Facts:
    """`files` and the fields after it are known only to root."""

    boot_id: str
    python: str
    version: list[int]
    has_venv: bool
    machine: str
    bits: int
    libc: str
    systemd: int
    free_mb: int
    memory_mb: int
    groups: list[str]
    mosquitto: str | None
    has_apt: bool
    packages: dict[str, str]
    micro: int = 0
    mosquitto_says: str = ""
    saving_power: list[str] = field(default_factory=list)
    volatile_journal: bool = False
    broker_path: str = ""
    broker_is_loopback: bool = False
    hop_paths: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)
    services: dict[str, dict[str, str]] = field(default_factory=dict)
    nodes: dict[str, str] = field(default_factory=dict)
    programs: dict[str, bool] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    has_spools: bool = False
    last_rounds: dict[str, Record | None] = field(default_factory=dict)

    @property
    def architecture(self) -> str:
        """Python's, not the kernel's: 32-bit Raspberry Pi OS boots a 64-bit kernel if it can."""
        return (
            "armv7l" if self.bits == 32 and self.machine in ("aarch64", "armv8l") else self.machine
        )

    @property
    def has_data(self) -> bool:
        return self.has_spools or any(self.last_rounds.values())

    def title_of(self, service: str) -> str:
        if service in self.nodes:
            return f"node {self.nodes[service]!r}"
        return "basestation" if service == BASE else service

    def state_of(self, service: str) -> str:
        """`running`, `finished`, `restarting`, `stopped` or `absent`."""
        state = self.services.get(service)
        if state is None:
            return "absent"
        if state["ActiveState"] == "active":
            return "finished" if state["SubState"] == "exited" else "running"
        return "restarting" if state["ActiveState"] == "activating" else "stopped"


class Survey(NamedTuple):
    """With a problem there may still be facts, but not those that only root can find."""

    facts: Facts | None
    problem: Problem | None = None


def survey(
    shell: Shell,
    paths: HostPaths,
    broker: tuple[str, int] | None = None,
    hops: Iterable[Broker] = (),
) -> Survey:
    names = ("unit_prefix", "stamps", "settings", "programs", "logs", "state")
    question: dict[str, Any] = {name: getattr(paths, name) for name in names}
    folders = [paths.programs, paths.settings, paths.state]
    question |= {"units": UNITS, "broker": broker, "folders": folders}
    question["hops"] = {hop.url: (hop.host, hop.port) for hop in hops}
    command = f"echo entered; cd /; python3 -I - {shlex.quote(json.dumps(question))}"
    source = Path(__file__).with_name("probe.py").read_bytes()
    done, problem = shell.run(command, source), None
    if done.returncode == SSH_FAILED:
        return Survey(None, ssh_problem(shell, done.stderr))
    if b"entered" not in done.stdout:
        fix = "let this user run sudo; if that needs a password, add --ask-sudo-password"
        if shell.sudo_password is not None:
            fix = "check the password, which must be the same on all hosts that want one"
        problem = Problem("sudo", last_words(done.stderr, 1), fix)
        done = shell.run(command, source, root=False)
    if done.returncode:
        cause = "not installed" if done.returncode == _NO_COMMAND else last_words(done.stderr, 1)
        fix = "use Raspberry Pi OS Bookworm or later, and `sudo apt install python3`"
        return Survey(None, problem or Problem("Python", cause, fix))
    return Survey(Facts(**json.loads(done.stdout.splitlines()[-1])), problem)


def ssh_problem(shell: Shell, said: bytes) -> Problem:
    host = shell.host
    route = shlex.join([*host.ssh_options, host.target])
    fixes = {
        b"IDENTIFICATION HAS CHANGED": "its host key has changed: if you flashed its card again, "
        f"run `ssh {route}` and remove the old key as that says",
        b"Host key verification failed": f"run `ssh {route}` once, and check and accept its key",
        b"Permission denied": f"run `ssh-copy-id {route}`, or `ssh-add` if your key is locked",
        b"Could not resolve": "check its name, or give its IP address",
        b"Connection refused": "enable SSH on it, and check the port",
    }
    fix = next((fix for words, fix in fixes.items() if words in said), None)
    return Problem("SSH", last_words(said, 1), fix or f"switch it on, then try `ssh {route}`")
