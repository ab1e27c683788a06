"""Whether a host can fill its role, judged from its facts."""

from collections.abc import Iterator
from typing import NamedTuple

from basestation.common import apparmor
from deploy.hosts.facts import Facts, Problem
from deploy.hosts.paths import BROKER, SETTINGS_ROOT
from deploy.services.hops import HOP_CHECK, TURN_OFF

ARCHITECTURES = ("aarch64", "armv7l", "armv6l", "x86_64")
_PYTHON, _SYSTEMD = [3, 11], 252
# A lone agent's target for memory, in docs/benchmarks.md.
_AGENT_MB = 30
_DISK_MB = 200
_NEWER = "use Raspberry Pi OS Bookworm or later"
# Where a broker finds its settings, its access rules and its key.
_BROKER_FOLDERS = (SETTINGS_ROOT, "/run/rootward-*", "/run/credentials/rootward-*")
VOLATILE_JOURNAL = Problem(
    "journal",
    "it is kept in memory, so `deploy logs` shows nothing from before a reboot",
    "put the lines [Journal] and Storage=persistent in "
    "/etc/systemd/journald.conf.d/99-persistent.conf, and reboot",
)


class HostRole(NamedTuple):
    """What is asked of a host. `broker` is its address as this host is to reach it."""

    processes: int
    broker: str
    runs_broker: bool
    own_broker: bool
    broker_running: bool


def problems(facts: Facts, role: HostRole) -> Iterator[Problem]:
    if facts.version < _PYTHON:
        yield Problem("Python", f"{_dotted(facts.version)} is older than 3.11", _NEWER)
    elif not facts.has_venv:
        yield Problem("Python", "it has no venv module", "run `sudo apt install python3-venv`")
    if facts.architecture not in ARCHITECTURES or not facts.libc:
        cause = f"{facts.architecture} with {facts.libc or 'no glibc'} is not supported"
        yield Problem("architecture", cause, f"use glibc on {', '.join(ARCHITECTURES)}")
    if facts.free_mb < _DISK_MB:
        cause = f"{facts.free_mb} MB are free under /opt or /var/lib"
        yield Problem("disk", cause, f"free {_DISK_MB} MB, as with `sudo apt clean`")
    if role.processes * _AGENT_MB > facts.memory_mb:
        cause = f"{role.processes} nodes do not fit in {facts.memory_mb} MB"
        yield Problem("memory", cause, f"give it at most {facts.memory_mb // _AGENT_MB} nodes")
    if facts.systemd < _SYSTEMD:
        cause = (
            f"{facts.systemd} is older than {_SYSTEMD}" if facts.systemd else "it is not running"
        )
        yield Problem("systemd", cause, _NEWER)
    if role.runs_broker and not facts.mosquitto and not facts.has_apt:
        yield Problem("broker", "it has neither Mosquitto nor apt", "install Mosquitto there")
    if role.runs_broker and apparmor.REFUSAL in facts.mosquitto_says:
        yield Problem("broker", apparmor.CAUSE, apparmor.how_to_allow(_BROKER_FOLDERS))
    if found := _path_problem(facts, role):
        yield Problem("broker", *found)


def warnings(facts: Facts) -> Iterator[Problem]:
    """What does not stop a deployment, but is the host's default and is likely to surprise."""
    for interface in facts.saving_power:
        yield Problem(
            "Wi-Fi",
            f"power saving is on for {interface}, which can add 100 ms to a hop",
            "run `sudo nmcli connection modify CONNECTION wifi.powersave 2`, and reboot",
        )
    if facts.volatile_journal:
        yield VOLATILE_JOURNAL


def _path_problem(facts: Facts, role: HostRole) -> tuple[str, str] | None:
    """A refusal shows that the way is clear, while our broker has yet to start."""
    path, expected = facts.broker_path, not role.own_broker or role.broker_running
    address = "give the broker's host an `address` that all hosts reach"
    fix = address if role.own_broker else "check [run] broker"
    if facts.broker_is_loopback and not role.runs_broker and (role.own_broker or path != "open"):
        return f"{role.broker} means this host itself", fix
    if path == "open" and role.runs_broker and not expected:
        fix = "choose another broker_port, or take down the deployment that has this one"
        return f"something else listens on {role.broker}", fix
    if path == "refused" and expected and not role.runs_broker:
        return f"{role.broker} refuses the connection", f"open that port in its firewall, or {fix}"
    if path not in ("open", "refused"):
        return f"cannot reach {role.broker} ({path})", f"check the network and firewall, or {fix}"
    return None


def hop_host_problem(facts: Facts, url: str) -> Problem | None:
    """Why the host cannot run the hop broker that is to have this URL."""
    if not facts.mosquitto and not facts.has_apt:
        fix = f"install Mosquitto there, {TURN_OFF}"
        return Problem(HOP_CHECK, "it has neither Mosquitto nor apt", fix)
    if apparmor.REFUSAL in facts.mosquitto_says:
        return Problem(HOP_CHECK, apparmor.CAUSE, apparmor.how_to_allow(_BROKER_FOLDERS))
    if facts.hop_paths[url] == "open" and facts.state_of(BROKER) != "running":
        fix = f"choose another broker_port, {TURN_OFF}"
        return Problem(HOP_CHECK, f"something else listens on {url}", fix)
    return None


def hop_path_problem(url: str, path: str, running: bool, ours: bool) -> Problem | None:
    if path == "open" or (path == "refused" and not running):
        return None
    fix = f"give it an `address` that its children reach, {TURN_OFF}"
    fix = fix if ours else "or check the node table's `broker` column"
    return Problem(HOP_CHECK, f"cannot reach {url} ({path})", f"open that host's port, {fix}")


def summary(facts: Facts) -> str:
    return (
        f"Python {_dotted(facts.version)}, {facts.architecture}, systemd {facts.systemd}, "
        f"{facts.free_mb / 1024:.1f} GB free"
    )


def _dotted(version: list[int]) -> str:
    return ".".join(map(str, version))
