"""Copies the logs to InfluxDB, on a thread of its own.

The logs are the queue: nothing waits in memory, and a cursor in the run folder says how much of
each the database has confirmed. To write a record twice does no harm, provided that a slot's
records arrive in their order. So a late record is sent only after every live record that was logged
before it, and the two cursors are saved together.
"""

import itertools
import json
import logging
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from basestation.common.text import counted
from basestation.common.writing import write_text
from basestation.outputs import line_protocol
from basestation.outputs.cursor import Batch, Cursor, read_after
from basestation.outputs.freshness import Expiry
from basestation.outputs.influx_api import Database, Refusal
from basestation.outputs.output import Output
from basestation.outputs.tidy import Grouped, through_stages
from basestation.runlog.folder import LATE, LATENCY
from basestation.runlog.logfile import Record
from basestation.runlog.state import stored_state
from basestation.runlog.stored_stages import noted_stages
from node_agent.errors import RootwardError

log = logging.getLogger("rootward")

CURSORS = "influxdb.json"
# The cursors of format 1, which has no number, lack their seals.
_FORMAT = 2
_MAX_LINES = 5000
_HURRY_S = 3.0
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 30.0
# Each save is a write to an SD card, and after a crash the rest is only sent again.
_SAVE_S = 60.0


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
        # The version is asked again after an outage, which may have been an upgrade.
        self._version_asked = self._warned_of_version = False

    def start(self, folder: Path) -> None:
        self._folder = folder
        self._grouped = through_stages(self._grouped, noted_stages(folder, stored_state(folder)))
        try:
            self._cursors = self._saved = self._load()
        except FileNotFoundError:
            pass
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            log.warning("%s is damaged, so InfluxDB gets the whole log again", folder / CURSORS)
        self._thread.start()

    def logged(self, record: Record, expiry: Expiry) -> None:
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

    def _load(self) -> dict[str, Cursor]:
        """To send the whole log again loses nothing, so that is done wherever there is doubt."""
        saved = json.loads((self._folder / CURSORS).read_bytes())
        cursors = {name: Cursor(*saved[name]) for name in self._cursors}
        if any(type(cursor.offset) is not int for cursor in cursors.values()):
            raise TypeError
        if saved["url"] != self._database.url:
            log.info("InfluxDB has another URL than before, so it gets the whole log")
        elif saved.get("format") != _FORMAT:
            log.info("%s is of another release, so InfluxDB gets the whole log again", CURSORS)
        else:
            return cursors
        return self._cursors

    def _run(self) -> None:
        delay, last = _FIRST_RETRY_S, False
        while not last:
            self._news.clear()
            self._behind, last = True, self._stopping.is_set()
            try:
                self._catch_up()
            except OSError as error:
                self._version_asked = False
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
            late = self._read(LATE)
            while (live := self._read(LATENCY)).lines:
                if live.rewound:
                    # These may replace late records that the database has.
                    self._cursors = self._cursors | {LATE: Cursor()}
                    late = self._read(LATE)
                self._send(LATENCY, live)
            if not late.lines:
                return
            self._send(LATE, late)

    def _read(self, name: str) -> Batch:
        batch = read_after(self._folder / name, self._cursors[name])
        if batch.rewound and self._cursors[name] != Cursor():
            log.warning(
                "%s does not match %s, so InfluxDB gets that log again",
                *(self._folder / CURSORS, name),
            )
            self._cursors = self._cursors | {name: Cursor()}
        return batch

    def _check_version(self) -> None:
        if not self._database.is_known_version() and not self._warned_of_version:
            log.warning(
                "%s does not say that it is InfluxDB 1 or 2; in InfluxDB 3, a late result may "
                "not replace an earlier one",
                self._database.url,
            )
            self._warned_of_version = True
        self._version_asked = True

    def _send(self, name: str, batch: Batch) -> None:
        if not self._version_asked:
            self._check_version()
        points = self._points(name, batch)
        while some := list(itertools.islice(points, _MAX_LINES)):
            if refusals := list(self._database.write(some)):
                self._report(refusals)
        self._cursors = self._cursors | {name: batch.end}
        if time.monotonic() - self._saved_at > _SAVE_S:
            self._save()

    def _report(self, refusals: list[Refusal]) -> None:
        points = [point for refusal in refusals for point in refusal.points]
        times = sorted(map(line_protocol.time_of, points))
        is_exact = all(refusal.all for refusal in refusals)
        count = counted(len(points), "point") if is_exact else "some points"
        log.warning(
            "InfluxDB refused %s from %s to %s for good, and has the others: %s; to send "
            "the log again, stop the basestation and remove %s",
            *(count, times[0], times[-1], refusals[0].answer, self._folder / CURSORS),
        )

    def _points(self, name: str, batch: Batch) -> Iterator[bytes]:
        for line in filter(bytes.strip, batch.lines):
            try:
                record = json.loads(line)
                for point in line_protocol.lines(
                    record, self._network, self._grouped, name == LATE
                ):
                    # JSON allows half of a surrogate pair, and UTF-8 does not.
                    yield point.encode(errors="backslashreplace")
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                log.warning("not sent to InfluxDB: %r in %s is no record", line[:60], name)

    def _save(self) -> None:
        with self._saving:
            cursors, self._saved_at = self._cursors, time.monotonic()
            if cursors != self._saved:
                try:
                    text = json.dumps({"format": _FORMAT, "url": self._database.url, **cursors})
                    write_text(self._folder / CURSORS, text + "\n")
                    self._saved = cursors
                except RootwardError as error:
                    log.warning("%s", error)
