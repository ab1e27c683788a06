"""A service on a host, and its systemd unit."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from deploy.hosts.paths import SETTINGS_ROOT, UNITS, HostPaths
from deploy.packages.bundle import Bundle

# A dynamic user already implies a read-only system, a private /tmp and no new privileges.
_SANDBOX = (
    "DynamicUser=yes",
    "ProtectSystem=strict",
    "NoNewPrivileges=yes",
    "CapabilityBoundingSet=",
    "ProtectHome=yes",
    "ProtectClock=yes",
    "ProtectControlGroups=yes",
    "ProtectHostname=yes",
    "ProtectKernelLogs=yes",
    "ProtectKernelModules=yes",
    "ProtectProc=invisible",
    "RestrictNamespaces=yes",
    "RestrictRealtime=yes",
    "LockPersonality=yes",
    "SystemCallArchitectures=native",
    "SystemCallFilter=@system-service",
    "SystemCallErrorNumber=EPERM",
    "UMask=0077",
    f"TemporaryFileSystem={SETTINGS_ROOT}:ro",
)
_NO_HARDWARE = (
    "PrivateDevices=yes",
    "ProtectKernelTunables=yes",
    "RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK",
)
# No service waits for another or gives up, so hosts may come back in any order.
_UNIT = """\
[Unit]
Description=Rootward {name}: {service}
After=network.target
StartLimitIntervalSec=0

[Service]
Type=exec
RestartSec=2
TimeoutStopSec=15
{lines}

[Install]
WantedBy=multi-user.target
"""


class File(NamedTuple):
    data: bytes
    mode: int = 0o644

    @property
    def seal(self) -> str:
        """As `probe` describes a file: owner, mode and digest."""
        return f"0 {self.mode:o} {hashlib.sha256(self.data).hexdigest()}"


class Environment(NamedTuple):
    """A virtual environment. It is named by its content, so a change never breaks a running one."""

    name: str
    python: str
    bundle: Bundle
    system_packages: bool


@dataclass(frozen=True)
class Service:
    """`title` is for people and may hold any text. All that reaches the unit is our own.

    `hardware` lists the groups of a service that reads a sensor, and is None for any other.
    Without `directives` it has no unit, and is run by hand.
    """

    name: str
    title: str
    command: str
    files: dict[str, bytes] = field(default_factory=dict)
    secrets: dict[str, bytes] = field(default_factory=dict, repr=False)
    environment: Environment | None = None
    hardware: tuple[str, ...] | None = None
    directives: tuple[str, ...] | None = ("Restart=always",)


def sandbox(paths: HostPaths, service: Service) -> list[str]:
    folder = paths.folder(service.name)
    lines = [*_SANDBOX, f"BindReadOnlyPaths={folder}"]
    if service.hardware is None:
        lines += _NO_HARDWARE
    else:
        # ProtectClock would close every device that is not listed.
        lines.remove("ProtectClock=yes")
        # The agent stops its sensor's process after the last samples, and replaces one that dies.
        lines += ["KillMode=mixed", "OOMPolicy=continue"]
        lines.append(f"SupplementaryGroups={' '.join(service.hardware)}")
    return lines + [f"LoadCredential={name}:{folder}/{name}" for name in service.secrets]


def files_of(paths: HostPaths, service: Service) -> dict[str, File]:
    """By path: all that the service is started with, its unit included."""
    folder = paths.folder(service.name)
    files = {f"{folder}/{name}": File(data) for name, data in service.files.items()}
    files |= {f"{folder}/{name}": File(data, 0o600) for name, data in service.secrets.items()}
    if service.directives is not None:
        lines = [f"ExecStart={service.command}", *service.directives, *sandbox(paths, service)]
        unit = _UNIT.format(name=paths.name, service=service.name, lines="\n".join(lines))
        files[f"{UNITS}/{paths.unit(service.name)}"] = File(unit.encode())
    return files
