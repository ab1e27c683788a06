"""Copies the logs to InfluxDB, on a thread of its own.

The logs are the queue: nothing waits in memory, and a cursor in the run folder says how much of
each the database has confirmed. To write a record twice does no harm, provided that a slot's
records arrive in their order. So a late record is sent only after every live record that was logged
before it, and the two cursors are saved together.
"""

import base64
import contextlib
import http.client
import itertools
import json
import logging
import re
import ssl
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from basestation.common.writing import write_text
from basestation.outputs import line_protocol
from basestation.outputs.cursor import Batch, Cursor, read_after
from basestation.outputs.output import Output
from basestation.outputs.tidy import Grouped
from basestation.runlog.folder import LATE, LATENCY
from basestation.runlog.logfile import Record
from node_agent.errors import BadInput, RootwardError

log = logging.getLogger("rootward")

CURSORS = "influxdb.json"
_MAX_LINES = 5000
_TIMEOUT_S, _HURRY_S = 30.0, 3.0
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 30.0
# Each save is a write to an SD card, and after a crash the rest is only sent again.
_SAVE_S = 60.0


class Database:
    """InfluxDB's write endpoint. No redirect is followed, so the token goes nowhere else."""

    def __init__(self, url: str, token_file: Path | None, ca_file: Path | None) -> None:
        self.url, self._parts = url, urlsplit(url)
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

    def write(self, body: bytes) -> str:
        """Returns why some points will never be taken, if so. An OSError is worth another try."""
        parts = self._parts
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=_TIMEOUT_S, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(parts.netloc, timeout=_TIMEOUT_S)
        )
        try:
            with contextlib.closing(connection):
                connection.request("POST", f"{parts.path}?{parts.query}", body, self._headers)
                response = connection.getresponse()
                said = response.read(2**16).decode(errors="replace")
        except http.client.HTTPException:
            raise OSError("it gave no answer in HTTP") from None
        if response.status == http.HTTPStatus.NO_CONTENT:
            return ""
        for secret in self._secrets:
            said = said.replace(secret, "***")
        answer = f"it answered {response.status} {said.strip()[:200]!r}"
        if response.status in (400, 422) and "partial write" in said:
            return answer
        raise OSError(answer)


def _read_token(path: Path) -> str:
    try:
        token = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "not UTF-8 text"
        raise BadInput(f"{path}: {reason}; check influxdb_token_file") from None
    if not re.fullmatch(r"[!-~]+|.+:.+", token):
        raise BadInput(f"{path}: it must hold one line, with a token or user:password")
    return token


class InfluxWriter(Output):
    keeps_history = True

    def __init__(self, database: Database, network: str, grouped: Grouped) -> None:
        self._database, self._network, self._grouped = database, network, grouped
        self._cursors = self._saved = dict.fromkeys((LATENCY, LATE), Cursor())
        self._saved_at = time.monotonic()
        self._news, self._stopping = threading.Event(), threading.Event()
        self._saving = threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._behind = True

    def start(self, folder: Path) -> None:
        self._folder = folder
        # Without cursors for this database, it gets the whole log.
        with contextlib.suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            saved = json.loads((folder / CURSORS).read_bytes())
            if saved["url"] == self._database.url:
                self._cursors = self._saved = {name: Cursor(*saved[name]) for name in self._saved}
        self._thread.start()

    def logged(self, record: Record) -> None:
        self._news.set()

    def logged_late(self, record: Record) -> None:
        self._news.set()

    def stop(self, hurry: bool) -> None:
        self._stopping.set()
        self._news.set()
        self._thread.join(_HURRY_S if hurry else None)
        self._save()
        if self._behind:
            log.warning("InfluxDB may lack some of the log; the same command sends the rest")

    def _run(self) -> None:
        delay, last = _FIRST_RETRY_S, False
        while not last:
            self._news.clear()
            self._behind, last = True, self._stopping.is_set()
            try:
                self._catch_up()
            except OSError as error:
                self._complain(
                    f"cannot write to InfluxDB at {self._database.url}: {error.strerror or error}; "
                    "the results wait in the log"
                )
                self._stopping.wait(delay)
                delay = min(2 * delay, _LAST_RETRY_S)
            else:
                self._recovered("InfluxDB has caught up")
                self._behind, delay = False, _FIRST_RETRY_S
                if not last:
                    self._news.wait()

    def _catch_up(self) -> None:
        while True:
            late = read_after(self._folder / LATE, self._cursors[LATE])
            while (live := read_after(self._folder / LATENCY, self._cursors[LATENCY])).lines:
                if live.rewound:
                    # These may replace late records that the database has.
                    self._cursors = self._cursors | {LATE: Cursor()}
                    late = read_after(self._folder / LATE, Cursor())
                self._send(LATENCY, live)
            if not late.lines:
                return
            self._send(LATE, late)

    def _send(self, name: str, batch: Batch) -> None:
        points = self._points(name, batch)
        while body := "".join(itertools.islice(points, _MAX_LINES)):
            if refusal := self._database.write(body.encode()):
                log.warning(
                    "InfluxDB refused some points for good: %s; to send the log again, stop the "
                    "basestation and remove %s",
                    *(refusal, self._folder / CURSORS),
                )
        self._cursors = self._cursors | {name: batch.end}
        if time.monotonic() - self._saved_at > _SAVE_S:
            self._save()

    def _points(self, name: str, batch: Batch) -> Iterator[str]:
        for line in filter(bytes.strip, batch.lines):
            try:
                record = json.loads(line)
                yield from line_protocol.lines(record, self._network, self._grouped, name == LATE)
            except (ValueError, LookupError, TypeError, AttributeError):
                log.warning("not sent to InfluxDB: %r in %s is no record", line[:60], name)

    def _save(self) -> None:
        with self._saving:
            cursors, self._saved_at = self._cursors, time.monotonic()
            if cursors != self._saved:
                try:
                    text = json.dumps({"url": self._database.url, **cursors})
                    write_text(self._folder / CURSORS, text + "\n")
                    self._saved = cursors
                except RootwardError as error:
                    log.warning("%s", error)
