"""InfluxDB's HTTP API, and what its answers mean for the points that were sent.

An OSError means that the same points are worth another try. Points are given up only if the
database objects to their content, and never for its address, its token or its health.

Version 3 is recognised by its answer to `/ping`, or by the host names of InfluxData's Cloud
Serverless and Dedicated.
"""

import base64
import contextlib
import http.client
import re
import ssl
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from node_agent.errors import BadInput

_TIMEOUT_S = 30.0
_OF_CONTENT = re.compile("no data written|(unable|failed) to parse|type conflict", re.IGNORECASE)
# A comment is a valid request, and writes nothing.
_NO_POINTS = b"# rootward\n"
# InfluxData's hosted version 3 does not give its number.
_HOSTS_OF_3 = re.compile(
    r".+\.influxdb\.io|(us-east-1|eu-central-1)-1\.aws\.cloud2\.influxdata\.com"
)
_NOT_3 = (
    "InfluxDB 3 is not supported, since a late result may not replace an earlier one there; "
    "use InfluxDB 1 or 2"
)


class Refusal(NamedTuple):
    """Points that will never be taken. Unless `all` are refused, the others have been written."""

    points: Sequence[bytes]
    all: bool
    answer: str


class _Answer(NamedTuple):
    status: int
    text: str
    version: str

    def __str__(self) -> str:
        return f"it answered {self.status} {self.text.strip()[:200]!r}"


class Database:
    """No redirect is followed, so the token goes nowhere else."""

    def __init__(self, url: str, token_file: Path | None, ca_file: Path | None) -> None:
        self.url, self._parts = url, urlsplit(url)
        if _HOSTS_OF_3.fullmatch(self._parts.hostname or ""):
            raise BadInput(f"[outputs] influxdb is at {self._parts.hostname}, and {_NOT_3}")
        self._headers, self._secrets = {"Content-Type": "text/plain; charset=utf-8"}, []
        if token_file:
            token = _read_token(token_file)
            basic = base64.b64encode(token.encode()).decode()
            self._headers["Authorization"] = f"Basic {basic}" if ":" in token else f"Token {token}"
            self._secrets = [basic, token.partition(":")[2] or token]
        if ca_file and self._parts.scheme != "https":
            raise BadInput("[outputs] influxdb_ca_file needs TLS; write https:// in influxdb")
        try:
            tls = self._parts.scheme == "https"
            self._tls = ssl.create_default_context(cafile=ca_file) if tls else None
        except OSError as error:
            raise BadInput(f"{ca_file}: {error.strerror}; give a readable PEM file") from None

    def is_known_version(self) -> bool:
        """Whether it says that it is version 1 or 2. Version 3 raises OSError."""
        root = self._parts.path.removesuffix("/write").removesuffix("/api/v2")
        return self._ask("GET", f"{root}/ping").version.startswith(("1.", "2."))

    def write(self, points: Sequence[bytes]) -> Iterator[Refusal]:
        """Writes all that can be written, in order. One bad point may sink a whole request."""
        answer = self._post(b"".join(points))
        if answer.status == HTTPStatus.NO_CONTENT:
            return
        if _is_partial_write(answer):
            yield Refusal(points, False, str(answer))
        elif not self._is_about_content(answer):
            raise OSError(str(answer))
        elif len(points) == 1:
            yield Refusal(points, True, str(answer))
        else:
            half = len(points) // 2
            yield from self.write(points[:half])
            yield from self.write(points[half:])

    def _is_about_content(self, answer: _Answer) -> bool:
        """A wrong URL or a proxy may give a 400 too, but then also to a request with no points."""
        if answer.status not in (400, 413, 422):
            return False
        if _OF_CONTENT.search(answer.text):
            return True
        # A server may insist on points, and say so with a 400.
        without_points = self._post(_NO_POINTS).status
        return without_points in (204, 400) and without_points != answer.status

    def _post(self, body: bytes) -> _Answer:
        return self._ask("POST", f"{self._parts.path}?{self._parts.query}", body)

    def _ask(self, method: str, target: str, body: bytes | None = None) -> _Answer:
        address = self._parts.netloc
        connection = (
            http.client.HTTPSConnection(address, timeout=_TIMEOUT_S, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(address, timeout=_TIMEOUT_S)
        )
        try:
            with contextlib.closing(connection):
                # A server may answer and hang up before it has read a request that is too long.
                connection.connect()
                with contextlib.suppress(ConnectionError):
                    connection.request(method, target, body, self._headers)
                response = connection.getresponse()
                said = response.read(2**16).decode(errors="replace")
        except http.client.HTTPException:
            raise OSError("it gave no answer in HTTP") from None
        for secret in self._secrets:
            said = said.replace(secret, "***")
        version = response.headers.get("X-Influxdb-Version", "").removeprefix("v")
        if version.startswith("3.") or re.search(r'"version":\s*"3\.', said):
            raise OSError(_NOT_3)
        return _Answer(response.status, said, version)


def _is_partial_write(answer: _Answer) -> bool:
    """A 500 that counts no dropped points is a cluster's failure, and may pass."""
    if "partial write" not in answer.text:
        return False
    return answer.status in (400, 422) or (answer.status == 500 and "dropped=" in answer.text)


def _read_token(path: Path) -> str:
    try:
        token = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "not UTF-8 text"
        raise BadInput(f"{path}: {reason}; check influxdb_token_file") from None
    if not re.fullmatch(r"[!-~]+|.+:.+", token):
        raise BadInput(f"{path}: it must hold one line, with a token or user:password")
    return token
