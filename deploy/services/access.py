"""How services reach the broker: ours, with a certificate each, or the user's, with theirs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from deploy.hosts.paths import HostPaths
from deploy.hosts.pki import CertificateAuthority
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker

LOOPBACK = "127.0.0.1"


class Route(NamedTuple):
    """`host` is the name of the host that runs our broker, or None for the user's own."""

    broker: Broker
    host: str | None

    def seen_from(self, host: str) -> Broker:
        """On its own host, our broker is reached without the network."""
        return Broker(LOOPBACK, self.broker.port, tls=True) if host == self.host else self.broker


@dataclass(frozen=True)
class Access:
    """`keys` are the [run] keys of one service, with paths as that service sees them."""

    keys: dict[str, Any]
    files: dict[str, bytes]
    secrets: dict[str, bytes] = field(repr=False)


def access(
    route: Route,
    authority: Callable[[], CertificateAuthority],
    paths: HostPaths,
    host: str,
    service: str,
    user: str,
) -> Access:
    """`user` is who the service is at our own broker."""
    broker = route.seen_from(host)
    if route.host is not None:
        identity = str(authority().client(user))
        broker = Broker(
            broker.host, broker.port, True, None, None, str(authority().ca_file), identity
        )
    keys, files, secrets = {"broker": broker.url}, {}, {}
    if broker.username:
        keys["username"] = _one_line(broker.username)
    if broker.ca_file:
        files["ca.crt"] = Path(broker.ca_file).read_bytes()
        keys["ca_file"] = f"{paths.folder(service)}/ca.crt"
    for key, name, data in (
        ("password_file", "password", broker.password and broker.password.encode()),
        ("cert_file", "identity.pem", broker.cert_file and Path(broker.cert_file).read_bytes()),
        ("key_file", "identity.key", broker.key_file and Path(broker.key_file).read_bytes()),
    ):
        if data:
            secrets[name], keys[key] = data, paths.secret(service, name)
    return Access(keys, files, secrets)


def broker_identity(authority: CertificateAuthority, broker: Broker, is_hop: bool) -> bytes:
    """A hop broker's is not for loopback, which is a name of the basestation's broker."""
    return authority.server([broker.host] if is_hop else [broker.host, LOOPBACK]).read_bytes()


def _one_line(username: str) -> str:
    if not username.isprintable():
        raise BadInput(f"[run] username cannot be {username!r}; remove its control characters")
    return username
