"""Which nodes' readings each slot still lacks, and the aggregate of those that it has.

A log and this database cannot change in one step. So a line that tells of a change is committed
here together with the change, and is appended to its log afterwards. After a kill, `last_lines`
has any line that did not get there. A complete round that follows another writes nothing here.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from basestation.runlog.logfile import Record
from node_agent.errors import RootwardError
from node_agent.model.spans import Span, common, merged, without

MAX_BYTES = 256 * 2**20
_TABLES = """
CREATE TABLE IF NOT EXISTS nodes (id TEXT PRIMARY KEY, owed TEXT, unplaced INTEGER);
CREATE TABLE IF NOT EXISTS streams (id TEXT PRIMARY KEY, interrupted INTEGER);
CREATE TABLE IF NOT EXISTS slots (
    slot INTEGER PRIMARY KEY, number INTEGER, slot_at TEXT, missing TEXT, readings INTEGER,
    state BLOB, incomplete TEXT, skipped INTEGER
);
CREATE TABLE IF NOT EXISTS lines (log TEXT PRIMARY KEY, line TEXT);
"""


class OpenSlot(NamedTuple):
    """`state` is the opaque partial aggregate of `readings` readings, of all but `missing`.

    `number` is that of the slot's live round, or 0. `incomplete` and `skipped` are the record's
    `incomplete` and `skipped_readings` so far.
    """

    number: int
    slot_at: str
    missing: list[str]
    readings: int
    state: bytes | None
    incomplete: Sequence[str] = ()
    skipped: int = 0

    @classmethod
    def of_row(cls, *row: Any) -> Self:
        stored = cls._make(row)
        return stored._replace(missing=json.loads(row[2]), incomplete=json.loads(row[5]))

    def as_row(self) -> tuple[Any, ...]:
        return tuple(json.dumps(x) if isinstance(x, list | tuple) else x for x in self)


class Backlog:
    """`owed` has, by node, the slots for which it may still have readings that are not counted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained():
            self._db = sqlite3.connect(path)
            self._db.executescript(_TABLES)
            rows = self._db.execute("SELECT * FROM nodes").fetchall()
            self.interrupted: dict[str, int] = dict(self._db.execute("SELECT * FROM streams"))
        self.owed = {node: merged(map(tuple, json.loads(owed))) for node, owed, _ in rows}
        self.unplaced: dict[str, int] = {node: unplaced for node, _, unplaced in rows}

    def close(self) -> None:
        self._db.close()

    def last_lines(self) -> dict[str, Record]:
        """By log, the last line that was committed for it."""
        with self._explained():
            return {log: json.loads(line) for log, line in self._db.execute("SELECT * FROM lines")}

    def get(self, slot: int) -> OpenSlot | None:
        with self._explained():
            row = self._db.execute("SELECT * FROM slots WHERE slot = ?", (slot,)).fetchone()
        return row and OpenSlot.of_row(*row[1:])

    def commit(
        self,
        owed: Mapping[str, list[Span]],
        line: tuple[str, Record] | None = None,
        slots: Iterable[tuple[int, OpenSlot]] = (),
    ) -> None:
        """These nodes now owe this. A slot that no node owes any more is forgotten."""
        slots = list(slots)
        touched = [span for n in owed for span in without(self.owed.get(n, []), owed[n])]
        touched = merged([*touched, *((slot, slot) for slot, _ in slots)])
        self.owed |= owed
        still = common(touched, merged(span for spans in self.owed.values() for span in spans))
        nodes = ((n, json.dumps(owed[n]), self.unplaced.get(n, 0)) for n in owed)
        streams = ((n, self.interrupted[n]) for n in owed if n in self.interrupted)
        rows = ((slot, *each.as_row()) for slot, each in slots)
        with self._explained(), self._db as db:
            db.executemany("REPLACE INTO nodes VALUES (?, ?, ?)", nodes)
            db.executemany("REPLACE INTO streams VALUES (?, ?)", streams)
            db.executemany("REPLACE INTO slots VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            db.executemany("DELETE FROM slots WHERE slot BETWEEN ? AND ?", without(touched, still))
            if line:
                db.execute("REPLACE INTO lines VALUES (?, ?)", (line[0], json.dumps(line[1])))

    def excess(self) -> Span | None:
        """The oldest quarter of the open slots, if together they take more than `MAX_BYTES`."""
        with self._explained():
            pages, free, size = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
            if (pages - free) * size <= MAX_BYTES:
                return None
            slots = [slot for (slot,) in self._db.execute("SELECT slot FROM slots ORDER BY slot")]
        return (slots[0], slots[len(slots) // 4]) if slots else None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RootwardError(
                f"{self._path}: {error}. If the disk is full, make room. If the file is damaged, "
                "move it away, which gives up the slots that were still to be completed"
            ) from None
