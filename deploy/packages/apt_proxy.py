"""Lets a host's apt fetch through the workstation.

That apt knows the host's architecture, release and installed libraries, and checks the signatures.
The proxy is no way into the workstation's network: it only gets files that are named as apt's are.
"""

import contextlib
import re
import shutil
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_APT_FILE = re.compile(
    r"http://[\w.:\[\]-]+/([\w.+~-]+/)*"
    r"(InRelease|Release(\.gpg)?|Packages(\.\w+)?|by-hash/\w+/[0-9a-f]+|[\w.+~-]+\.deb)",
    re.ASCII | re.IGNORECASE,
)
_TIMEOUT_S = 20


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # apt escapes the + and ~ of a version.
        if not _APT_FILE.fullmatch(re.sub("%2b|%7e", "+", self.path)):
            return self.send_error(HTTPStatus.FORBIDDEN)
        try:
            answer = urllib.request.urlopen(self.path, timeout=_TIMEOUT_S)
        except urllib.error.HTTPError as error:
            return self.send_error(error.code)
        except (OSError, HTTPException):
            return self.send_error(HTTPStatus.BAD_GATEWAY, "The workstation cannot reach it")
        # apt knows a file that breaks off by its size and digest.
        with answer, contextlib.suppress(OSError, HTTPException):
            self.send_response(HTTPStatus.OK)
            if length := answer.headers["Content-Length"]:
                self.send_header("Content-Length", length)
            self.end_headers()
            shutil.copyfileobj(answer, self.wfile)

    def log_message(self, format: str, *args: object) -> None:
        """apt reports what fails."""


@contextlib.contextmanager
def apt_proxy() -> Iterator[int]:
    """Gives the proxy's port, on the workstation's loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
