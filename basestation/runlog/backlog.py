"""The file of a log's debts and partials, which notices its own damage. See docs/logs.md.

SQLite accepts changed bytes, and a page that has gone back to an earlier state. So each row has a
checksum, and the file has the sum of those of all debts and notes. Partials are not in that sum,
since each says whose readings it has, and one that is damaged is simply lost.
"""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgpack

from basestation.runlog.debts import Debt, JobPartial, Logged, Partial, split
from node_agent.errors import RootwardError

FORMAT = 2
MAX_BYTES = 256 * 2**20
# The most debts that one step of any work reads.
PAGE = 200

_TABLES = [
    "CREATE TABLE debts (key INTEGER PRIMARY KEY, checksum INTEGER, body BLOB)",
    "CREATE TABLE notes (key TEXT PRIMARY KEY, checksum INTEGER, body BLOB)",
    "CREATE TABLE partials (key INTEGER PRIMARY KEY, checksum INTEGER, body BLOB)",
    "CREATE TABLE total (checksums INTEGER)",
]
_NO_DAMAGE = "SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC", "SQLITE_BUSY"


class Damaged(RootwardError):
    """The backlog cannot be trusted, and is to be rebuilt from the logs."""


class Backlog:
    """Debts do not overlap, and are kept by their last slots. Every change is in a transaction."""

    def __init__(self, path: Path) -> None:
        self.path, self._total = path, 0
        with self._explained():
            self._db = sqlite3.connect(path)

    def close(self) -> None:
        self._db.close()

    def create(self) -> None:
        """The file is whole once a transaction has followed."""
        self.query("BEGIN")
        for statement in *_TABLES, f"PRAGMA user_version = {FORMAT}":
            self.query(statement)
        self.query("INSERT INTO total VALUES (0)")

    def query(self, statement: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._db.execute(statement, values).fetchall()

    def verify(self) -> None:
        """Reads the whole file. The checksum of a debt is checked whenever that is read."""
        if self.query("PRAGMA user_version") != [(FORMAT,)]:
            raise Damaged(f"{self.path} is empty, or not of format {FORMAT}")
        tables = self.query("SELECT sql FROM sqlite_master WHERE type = 'table' ORDER BY name")
        is_as_made = [statement for (statement,) in tables] == _TABLES
        if not is_as_made or self.query("PRAGMA integrity_check(1)") != [("ok",)]:
            raise Damaged(f"{self.path} is malformed")
        for row in self.query("SELECT * FROM notes"):
            self._unpacked(*row)
        rows = "SELECT checksum FROM debts UNION ALL SELECT checksum FROM notes"
        self._total = self.query(f"SELECT sum(checksum) FROM ({rows})")[0][0] or 0
        self._check_total()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explained(), self._db:
            self._check_total()
            yield
            self._db.execute("UPDATE total SET checksums = ?", (self._total,))

    def debts(self, first: int, limit: int = PAGE) -> list[Debt]:
        """The oldest debts that end in that slot or later."""
        rows = self.query("SELECT * FROM debts WHERE key >= ? ORDER BY key LIMIT ?", first, limit)
        debts = []
        for row in rows:
            start, end, owed, tries, logged = self._unpacked(*row)
            debts.append(Debt(start, end, owed, tries, Logged(*logged) if logged else None))
        return debts

    def pages(self, first: int = 0) -> Iterator[list[Debt]]:
        while page := self.debts(first):
            yield page
            first = page[-1].last + 1

    def debt(self, slot: int) -> Debt | None:
        """The debt of that slot alone."""
        found = self.debts(slot, 1)
        return found[0].part(slot, slot) if found and found[0].first <= slot else None

    def rewrite(self, old: Iterable[Debt], new: Iterable[Debt]) -> None:
        """A slot that is no longer owed loses its partial too."""
        before = {debt.last: debt for debt in old}
        for debt in new:
            if before.pop(debt.last, None) != debt:
                self._store("debts", debt.last, debt)
        for last in before:
            self._delete("debts", last)
            self._db.execute("DELETE FROM partials WHERE key = ?", (last,))

    def put(self, debt: Debt) -> None:
        """In place of what was owed in its slots, which are one slot or have never been owed."""
        span = debt.first, debt.last
        old = [each for each in self.debts(debt.first, 1) if each.first <= debt.last]
        new = [piece for piece in split(old, [span]) if piece.first != debt.first]
        self.rewrite(old, [*new, debt] if debt.owed else new)

    def partial(self, slot: int) -> Partial | None:
        for row in self.query("SELECT * FROM partials WHERE key = ?", slot):
            with contextlib.suppress(Damaged):
                slot_at, jobs, *rest = self._unpacked(*row)
                return Partial(slot_at, [JobPartial(*job) for job in jobs], *rest)
        return None

    def keep(self, slot: int, partial: Partial) -> None:
        self._db.execute("REPLACE INTO partials VALUES (?, ?, ?)", _row(slot, partial))

    def noted(self, key: str) -> Any:
        rows = self.query("SELECT * FROM notes WHERE key = ?", key)
        return self._unpacked(*rows[0]) if rows else None

    def note(self, key: str, value: Any) -> None:
        self._store("notes", key, value)

    def excess(self) -> list[Debt]:
        """Some of the oldest debts, if the file holds more than `MAX_BYTES`."""
        pages, free, size = (
            self.query(f"PRAGMA {name}")[0][0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        if (pages - free) * size <= MAX_BYTES:
            return []
        oldest, chosen, freed = self.debts(0), [], 0
        for debt in oldest:
            # A long outage is one small debt, which is not worth giving up.
            if debt.first == debt.last and freed < MAX_BYTES // 16:
                chosen.append(debt)
                sizes = self.query("SELECT length(body) FROM partials WHERE key = ?", debt.last)
                freed += sum(size or 0 for (size,) in sizes)
        return chosen or oldest

    def _store(self, table: str, key: int | str, value: Any) -> None:
        self._delete(table, key)
        row = _row(key, value)
        self._db.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", row)
        self._total += row[1]

    def _delete(self, table: str, key: int | str) -> None:
        for (checksum,) in self.query(f"SELECT checksum FROM {table} WHERE key = ?", key):
            if not isinstance(checksum, int):
                raise Damaged(f"{self.path} has a row without a checksum")
            self._total -= checksum
            self._db.execute(f"DELETE FROM {table} WHERE key = ?", (key,))

    def _unpacked(self, key: Any, checksum: Any = None, body: Any = None, *_: Any) -> Any:
        if not isinstance(body, bytes) or checksum != _checksum(key, body):
            raise Damaged(f"{self.path} has a row that fails its check")
        return msgpack.unpackb(body, use_list=False)

    def _check_total(self) -> None:
        if self.query("SELECT checksums FROM total") != [(self._total,)]:
            raise Damaged(f"{self.path} lacks rows, or has some of another time")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        # Damaged text in the file may be quoted in SQLite's own message.
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorname", "") in _NO_DAMAGE:
                advice = "make room on its disk, and close any program that has it open"
                raise RootwardError(f"{self.path}: {error}; {advice}") from None
            raise Damaged(f"{self.path}: {error}") from None


def _row(key: int | str, value: Any) -> tuple[int | str, int, bytes]:
    body = msgpack.packb(value)
    return key, _checksum(key, body), body


def _checksum(key: Any, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(repr(key).encode()))
