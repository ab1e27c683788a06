"""A named deployment on the user's hosts, and what this workstation remembers of it."""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from deploy.hosts.facts import Facts, Survey, survey
from deploy.hosts.hosts_file import Cluster, Host, read_hosts
from deploy.hosts.inventory import read_inventory
from deploy.hosts.paths import HostPaths
from deploy.hosts.pki import CertificateAuthority, write_private
from deploy.hosts.ssh import Shell, Sudo, on_each, shells
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker
from node_agent.protocol.topics import Topics

FORMER = " (former)"


@dataclass(frozen=True)
class Site:
    """`home` is private to the user, and outside any project that might be shared."""

    cluster: Cluster
    paths: HostPaths
    home: Path
    shell: Callable[[Host], Shell]
    sudo: Sudo

    @functools.cached_property
    def authority(self) -> CertificateAuthority:
        return CertificateAuthority(self.home)

    def survey(
        self,
        hosts: Iterable[Host] | None = None,
        broker: Callable[[Host], tuple[str, int] | None] = lambda host: None,
        hops: Callable[[Host], Iterable[Broker]] = lambda host: (),
    ) -> dict[str, Survey]:
        """Every command begins with this, so here the user is asked for sudo's password."""

        def look(host: Host) -> Survey:
            return survey(self.shell(host), self.paths, broker(host), hops(host))

        hosts = list(self.cluster.hosts if hosts is None else hosts)
        found = on_each(hosts, look)
        refused = [h for h in hosts if (p := found[h.name].problem) and p.check == "sudo"]
        if refused and self.sudo.password is None and self.sudo.ask:
            self.sudo.password = self.sudo.ask()
            found |= on_each(refused, look)
        return found

    def address_of(self, host: Host) -> str:
        return host.address or self.shell(host).hostname()

    def memory(self) -> dict[str, Any]:
        """Of the last `up`: its `hosts`, the `broker`'s fields, and whether that is `ours`.

        `requires` has what the jobs of any `up` have required.
        """
        path = self.home / "deployed.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def remember(self, hosts: Iterable[Host], **facts: Any) -> None:
        memory = self.memory() | facts | {"hosts": [astuple(host) for host in hosts]}
        write_private(self.home / "deployed.json", json.dumps(memory).encode())
        write_private(self.home.parent / "last.name", self.paths.name.encode())

    def former_hosts(self) -> list[Host]:
        """Those that were deployed to, and that the user's file no longer leads to."""
        routes = {(host.target, host.ssh_options) for host in self.cluster.hosts}
        known = [
            (name, to, tuple(options)) for name, to, options, *_ in self.memory().get("hosts", ())
        ]
        return [
            Host(name.removesuffix(FORMER) + FORMER, target, options)
            for name, target, options in known
            if (target, options) not in routes
        ]


def load_cluster(path: Path) -> Cluster:
    if not path.exists():
        raise BadInput(f"{path}: no such file; list your hosts in it, or give another as --hosts")
    return read_hosts(path) if path.suffix.lower() == ".toml" else read_inventory(path)


@contextlib.contextmanager
def open_site(
    hosts: Path | str,
    name: str | None = None,
    sudo_password: str | None = None,
    ask_password: Callable[[], str] | None = None,
) -> Iterator[Site]:
    """Without a name, it is the deployment that `up` last made from this file of hosts."""
    cluster = load_cluster(Path(hosts))
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "rootward")
    home = state / "clusters" / hashlib.sha256(bytes(Path(hosts).resolve())).hexdigest()[:12]
    if name is None:
        name = (home / "last.name").read_text() if (home / "last.name").exists() else "default"
    sudo = Sudo(sudo_password, ask_password)
    with shells(sudo) as shell:
        yield Site(cluster, HostPaths(Topics(name).name), home / name, shell, sudo)


def reached(surveys: dict[str, Survey]) -> dict[str, Facts]:
    """The hosts on which we are root."""
    return {name: s.facts for name, s in surveys.items() if s.facts and not s.problem}


def unreached(surveys: dict[str, Survey]) -> dict[str, str]:
    return {name: str(each.problem) for name, each in surveys.items() if each.problem}
