"""Runs on a host and changes nothing there: `python3 - QUESTION` prints its facts as JSON.

It keeps to the standard library, and to what an old Python can run, so as to report that one.
"""

from __future__ import annotations

import contextlib
import grp
import hashlib
import importlib.metadata
import importlib.util
import ipaddress
import json
import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

_PROPERTIES = "Id,ActiveState,SubState,UnitFileState"
# In a run folder, the ends of the log's parts. The newest part sorts last.
LOG_TAIL = "LC_ALL=C; tail -qn 2 latency*.jsonl 2>/dev/null"


def facts(question: dict[str, Any]) -> dict[str, Any]:
    booted = Path("/run/systemd/system").is_dir()
    # Of two copies of a package, Python imports the first.
    installed = list(importlib.metadata.distributions())
    mosquitto = shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin:/usr/bin")
    found = {
        "boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
        "python": sys.executable,
        "version": sys.version_info[:2],
        "micro": sys.version_info[2],
        "has_venv": importlib.util.find_spec("venv") is not None,
        "machine": platform.machine(),
        "bits": 64 if sys.maxsize > 2**32 else 32,
        "libc": os.confstr("CS_GNU_LIBC_VERSION") if platform.libc_ver()[0] == "glibc" else "",
        "systemd": int(_systemctl("--version").split()[1]) if booted else 0,
        "free_mb": min(shutil.disk_usage(path).free for path in ("/opt", "/var/lib")) >> 20,
        "memory_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
        "groups": [group.gr_name for group in grp.getgrall()],
        "mosquitto": mosquitto,
        "mosquitto_says": try_mosquitto(mosquitto, "/run") if mosquitto else "",
        "has_apt": shutil.which("apt-get") is not None,
        "packages": {each.name: each.version for each in reversed(installed) if each.name},
        "saving_power": saving_power(Path("/sys/class/net")),
        # Where the journal is kept on disk, this one is moved there at boot.
        "volatile_journal": any(Path("/run/log/journal").glob("*/system.journal")),
        **_paths(question["broker"], question["hops"]),
    }
    return {**found, **(_ours(question) if os.geteuid() == 0 and booted else {})}


def _ours(question: dict[str, Any]) -> dict[str, Any]:
    prefix, stamps = question["unit_prefix"], Path(question["stamps"])
    units = sorted(Path(question["units"]).glob(f"{prefix}*.service"))
    settings = [path for path in Path(question["settings"]).glob("*/*") if path.parent != stamps]
    shown = _systemctl("show", "-p", _PROPERTIES, *(unit.name for unit in units)) if units else ""
    states = [
        dict(line.split("=", 1) for line in block.splitlines())
        for block in shown.split("\n\n")
        if block
    ]
    programs = Path(question["programs"]).glob("*")
    return {
        "files": {str(path): _seal(path) for path in units + settings if path.is_file()},
        "stamps": {path.name: _text(path).strip() for path in stamps.glob("*")},
        "services": {state["Id"][len(prefix) : -len(".service")]: state for state in states},
        "nodes": {p.parent.name: _text(p) for p in settings if p.name == "node"},
        "programs": {path.name: (path / "ready").exists() for path in programs},
        "folders": [path for path in question["folders"] if Path(path).exists()],
        "has_spools": any(Path(question["state"]).glob("*/*.spool*")),
        "last_rounds": {
            path.name: last_round(path)
            for path in Path(question["logs"]).glob("*")
            if path.is_dir()
        },
    }


def try_mosquitto(program: str, parent: str) -> str:
    """What it says to a faulty configuration in a passing folder, where a broker's files go."""
    try:
        with tempfile.TemporaryDirectory(prefix="rootward-", dir=parent) as folder:
            config = Path(folder, "mosquitto.conf")
            config.write_text("rootward_check 1\n")
            tried = subprocess.run([program, "-c", str(config)], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return (tried.stdout + tried.stderr).decode(errors="replace")


def saving_power(interfaces: Path) -> list[str]:
    """The Wi-Fi interfaces that are in use and sleep between packets, as far as `iw` can tell."""
    iw = shutil.which("iw", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if iw is None:
        return []
    radios = sorted(path.parent for path in interfaces.glob("*/phy80211"))
    return [
        radio.name
        for radio in radios
        if _text(radio / "operstate").strip() == "up"
        and b"Power save: on"
        in subprocess.run([iw, "dev", radio.name, "get", "power_save"], capture_output=True).stdout
    ]


def last_round(folder: Path) -> dict[str, Any] | None:
    return last_record(
        subprocess.run(["sh", "-c", LOG_TAIL], cwd=folder, capture_output=True).stdout
    )


def last_record(tail: bytes) -> dict[str, Any] | None:
    """A line may be half written, or damaged by a power cut."""
    for line in reversed(tail.split(b"\n")[:-1]):
        with contextlib.suppress(ValueError, TypeError):
            return {**json.loads(line)}
    return None


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace")


def _seal(path: Path) -> str:
    status, digest = path.stat(), hashlib.sha256(path.read_bytes()).hexdigest()
    return f"{status.st_uid} {status.st_mode & 0o777:o} {digest}"


def _systemctl(*words: str) -> str:
    return subprocess.run(["systemctl", *words], capture_output=True, text=True).stdout.strip()


def _paths(broker: list[Any] | None, hops: dict[str, list[Any]]) -> dict[str, Any]:
    with ThreadPoolExecutor(32) as threads:
        tries = {url: threads.submit(_path_to, *address) for url, address in hops.items()}
        path, here = _path_to(*broker) if broker else ("", False)
    found = {url: each.result()[0] for url, each in tries.items()}
    return {"broker_path": path, "broker_is_loopback": here, "hop_paths": found}


def _path_to(host: str, port: int) -> tuple[str, bool]:
    """The path is `open`, `refused`, or what went wrong. With it, whether that is this host."""
    path, here = "open", False
    try:
        here = all(
            ipaddress.ip_address(f[4][0]).is_loopback for f in socket.getaddrinfo(host, port)
        )
        socket.create_connection((host, port), 5).close()
    except ConnectionRefusedError:
        path = "refused"
    except OSError as error:
        path = error.strerror or "no answer"
    return path, here


if __name__ == "__main__":
    print("\n" + json.dumps(facts(json.loads(sys.argv[1]))))
