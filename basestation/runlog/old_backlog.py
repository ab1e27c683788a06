"""Reads a backlog of format 1, which had spans of owed slots for each node, and no checks."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgpack

from basestation.runlog.backlog import Backlog, Damaged
from basestation.runlog.debts import JobPartial, Partial, WriteOff
from basestation.runlog.folder import LATENCY
from basestation.runlog.logfile import Record
from node_agent.model.names import token
from node_agent.model.spans import without

_UNREADABLE = Damaged, ValueError, TypeError, LookupError, msgpack.UnpackException


class OldBacklog:
    """`lines` has the last line that was committed for each log. `settled` is not owed."""

    def __init__(self, file: Backlog, nodes: Sequence[str], job_names: Sequence[str]) -> None:
        self._file, self._nodes, self._is_named = file, nodes, bool(job_names[0])
        self.is_sound = False
        self.lines: dict[str, Record] = {}
        self.settled: list[WriteOff] = []
        with contextlib.suppress(*_UNREADABLE):
            if file.query("PRAGMA integrity_check(1)") == [("ok",)]:
                lines = file.query("SELECT log, line FROM lines")
                self.lines = {log: dict(json.loads(line)) for log, line in lines}
                self.is_sound = True
                self.settled = list(self._settled(self.lines[LATENCY]["slot"]))

    def partial(self, slot: int) -> Partial | None:
        columns = "slot_at, missing, readings, state, incomplete, skipped"
        with contextlib.suppress(*_UNREADABLE):
            row = self._file.query(f"SELECT {columns} FROM slots WHERE slot = ?", slot)[0]
            slot_at, missing, readings, state, incomplete, skipped = row
            jobs = [JobPartial(json.loads(missing), readings, state)]
            if self._is_named:
                jobs = [self._job(json.loads(missing), *job) for job in msgpack.unpackb(state)]
            return Partial(slot_at, jobs, json.loads(incomplete), skipped)
        return None

    def _settled(self, through: int) -> Iterator[WriteOff]:
        owed = dict(self._file.query("SELECT id, owed FROM nodes"))
        for node in self._nodes:
            spans = [(first, last) for first, last in json.loads(owed.get(node, "[]"))]
            yield WriteOff(node, without([(1, through)], spans))

    def _job(
        self, absent: list[str], account: Any, readings: int, state: bytes | None, result: str
    ) -> JobPartial:
        _, lacking, failure = account
        missing = [node for node in self._nodes if failure or token(node) in lacking]
        return JobPartial(sorted({*absent, *missing}), readings, state, result)
