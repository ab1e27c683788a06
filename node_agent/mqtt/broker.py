"""How to reach a broker. TLS always verifies the certificate and the host's name."""

import socket
import ssl
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from node_agent.errors import BadInput

_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    @property
    def url(self) -> str:
        """Without credentials: fit for messages and run folders."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"

    def at(self, url: str) -> "Broker":
        """Another broker, to which we show the same credentials."""
        other = parse_broker(url)
        if self.tls and not other.tls:
            raise BadInput(
                f"{other.url} has no TLS, and the basestation's broker has; use mqtts://"
            )
        return replace(self, host=other.host, port=other.port, tls=other.tls)

    def new_socket(self, family: int, kind: int, protocol: int) -> socket.socket:
        """The emulator makes it in the node's network namespace."""
        return socket.socket(family, kind, protocol)

    @cached_property
    def tls_context(self) -> ssl.SSLContext | None:
        if not self.tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            files = ", ".join(filter(None, (self.ca_file, self.cert_file, self.key_file)))
            raise BadInput(f"{files}: {error.strerror}; give readable PEM files") from None
        return context


def parse_broker(
    url: str,
    username: str | None = None,
    password_file: Path | None = None,
    ca_file: Path | None = None,
    cert_file: Path | None = None,
    key_file: Path | None = None,
) -> Broker:
    # A password may hold any character, so it is cut out before the rest is read as a URL.
    scheme, _, rest = url.partition("://")
    credentials, _, address = rest.rpartition("@")
    url_user, _, url_password = credentials.partition(":")
    try:
        parts = urlsplit(f"{scheme}://{address}")
        port = parts.port or _PORTS[parts.scheme]
        if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/"):
            raise ValueError
        parts.hostname.encode("idna")
    except (ValueError, KeyError):
        # The text may hold a password, so it is not repeated.
        raise BadInput("broker: write it as mqtt://host:port or mqtts://host:port") from None
    tls = parts.scheme == "mqtts"
    if not tls and (ca_file or cert_file):
        raise BadInput("broker: certificates need TLS; write mqtts:// in place of mqtt://")
    if key_file and not cert_file:
        raise BadInput("broker: key_file needs its certificate; give cert_file too")
    username = username or unquote(url_user) or None
    password = _read_password(password_file) if password_file else unquote(url_password)
    if password and not username:
        raise BadInput("broker: a password needs a user; give username too")
    files = (str(path) if path else None for path in (ca_file, cert_file, key_file))
    return Broker(parts.hostname, port, tls, username, password or None, *files)


def _read_password(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "not UTF-8 text"
        raise BadInput(f"{path}: {reason}; check password_file") from None
