"""Keeps entries and notes through kills, power cuts and disks that fail.

Nothing here raises because of the disk. What cannot be written waits in memory, and `trouble` says
why. Every loss is a gap in the entries' numbers. Where entries may have been lost that never got a
number, one is left out on purpose. The notes have the reason for a gap, if it is not damage.

Every method may wait for the disk, so the recorder calls them on threads.
"""

import bisect
import errno
import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from node_agent.spool.entries import Entry
from node_agent.spool.failing import FailingMark
from node_agent.spool.files import SpoolFiles
from node_agent.spool.format1 import convert
from node_agent.spool.losses import DAMAGED, FULL, KILLED, POWER_CUT, UNWRITTEN
from node_agent.spool.notes import Notes, copies, read_notes, write_notes

_WAITING_ENTRIES = 5000
_REASONS_KEPT = 100


class Spool:
    """Whoever reads `entries` holds `lock`. It `is_whole` if all that the disk has can be read."""

    def __init__(self, path: Path, max_bytes: int, files: int) -> None:
        self.max_bytes, self.lock = max_bytes, threading.RLock()
        self.notes = Notes()
        self.last: Entry | None = None
        self.trouble, self.is_whole = "", True
        self._files = SpoolFiles(path, max_bytes, files)
        self._failing = FailingMark(path)
        self._claim: int | None = None
        self._waiting: list[Entry] = []
        self._saved, self._waiting_notes, self._notes_lead = 0, b"", False

    def open(self, boot: int) -> bool:
        """False while another agent has the spool."""
        if not self._take_claim():
            return False
        path = self._files.path
        try:
            convert(self._files, read_notes(path).serial, boot)
        except OSError as error:
            self.is_whole = False
            self.trouble = f"its spool of format 1 could not be converted at its start ({error})"
            return True
        self.notes, self.last = read_notes(path), self._files.last()
        notes, last = self.notes, self.last
        if last and last.number >= notes.number:
            notes.number, notes.settled = last.number + 1, max(notes.settled, last.settled)
            notes.fixed, notes.fixed_boot = last.fixed, last.boot
        if reason := self._loss_at_the_end(boot):
            self.skip(reason)
        notes.running, notes.streaming = boot, False
        return True

    def close(self) -> None:
        if self._claim is not None:
            os.close(self._claim)
            self._claim = None

    def keep(self, entry: Entry) -> None:
        """It gets the next number."""
        with self.lock:
            self.last = entry._replace(number=self.notes.number)
            self.notes.number += 1
            self._waiting.append(self.last)
            self._write()
            size = sum(len(each.body) for each in self._waiting[:-1])
            while size > self.max_bytes or len(self._waiting) > _WAITING_ENTRIES:
                oldest = self._waiting.pop(0)
                size -= len(oldest.body)
                self._note_gone(oldest.number, oldest.number, UNWRITTEN)

    def skip(self, reason: str) -> None:
        """Readings have been lost since the last entry, or may have been."""
        with self.lock:
            self._note_gone(self.notes.number, self.notes.number, reason)
            self.notes.number += 1

    def save(self, serial: int, packed_notes: bytes, leads: bool = False) -> None:
        """Of two threads that come in the wrong order, the one with the later notes wins.

        With `leads`, later entries would be misread without these notes, and so wait for them.
        """
        with self.lock:
            self._notes_lead |= leads
            if serial > self._saved:
                self._saved, self._waiting_notes = serial, packed_notes
            self._write()

    def entries(self, is_early: Callable[[Entry], bool]) -> Iterator[Entry]:
        """From an entry that is early, and close to the last such, or from the very first."""
        waiting = self._waiting
        late = bisect.bisect_left(waiting, True, key=lambda entry: not is_early(entry))
        if not late and self.is_whole:
            yield from self._files.entries(is_early)
        yield from waiting[max(0, late - 1) :]

    def after(self, number: int) -> Iterator[Entry]:
        """From the entry with that number or one shortly before it, or from the very first."""
        return self.entries(lambda entry: entry.number <= number)

    def reason(self, first: int, last: int) -> str:
        """Why the entries with these numbers are missing."""
        known = [gone for gone in self.notes.gone if gone[0] <= last and first <= gone[1]]
        explained = sum(min(last, end) - max(first, start) + 1 for start, end, _ in known)
        return known[0][2] if explained > last - first else DAMAGED

    def _take_claim(self) -> bool:
        path = copies(self._files.path)[0]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            claim = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
        except OSError:
            # No other agent can write here either.
            return True
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(claim)
            return False
        self._claim = claim
        return True

    def _loss_at_the_end(self, boot: int) -> str:
        notes = self.notes
        if not (notes.serial or self._files.path.exists()):
            return ""
        if not self._files.ends_whole():
            return DAMAGED
        if self._failing.is_set() or not os.access(self._files.path, os.W_OK):
            return UNWRITTEN
        if notes.running not in (0, boot):
            return POWER_CUT
        return KILLED if notes.running and notes.streaming else ""

    def _write(self) -> None:
        if not self.is_whole:
            return
        try:
            self._files.create()
            if self._notes_lead and self._waiting_notes:
                write_notes(self._files.path, self._waiting_notes)
            self._notes_lead = False
            while self._waiting:
                self._files.append(self._waiting[0])
                del self._waiting[0]
            if self._waiting_notes:
                write_notes(self._files.path, self._waiting_notes)
                self._waiting_notes = b""
                self._failing.clear()
            elif self.trouble:
                self._failing.clear()
            self.trouble = ""
        except OSError as error:
            self.trouble = f"its spool cannot be written ({error.strerror})"
            self._failing.set()
            if error.errno == errno.ENOSPC:
                self._files.give_back_one()
        last, self._files.dropped = self._files.dropped, 0
        if last:
            later = [gone for gone in self.notes.gone if gone[0] > last]
            self.notes.gone = [(1, last, FULL), *later]

    def _note_gone(self, first: int, last: int, reason: str) -> None:
        gone = self.notes.gone[:]
        if gone and reason == UNWRITTEN == gone[-1][2] and gone[-1][1] + 1 == first:
            first = gone.pop()[0]
        gone.append((first, last, reason))
        if len(gone) > _REASONS_KEPT:
            del gone[1]
        self.notes.gone = gone
