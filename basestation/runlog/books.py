"""Keeps a service's logs and its backlog in step, through kills and damage. See docs/logs.md.

A log and the backlog cannot change in one step. So lines that tell of a change are committed to the
backlog with that change, and are appended to their log afterwards. At the next start, each log must
end where the backlog expects, or just short of those lines, which are then appended. If a log ends
anywhere else, one of the two has been damaged or rolled back, and the backlog is rebuilt.

Complete rounds that follow each other are not committed, to spare the disk.
"""

import contextlib
import itertools
import json
import logging
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from basestation.runlog.backlog import MAX_BYTES, Backlog, Damaged
from basestation.runlog.debts import Debt, Partial, WriteOff, debt_after, unlogged, written_off
from basestation.runlog.folder import BACKLOG, DROPPED, LATE, LATENCY
from basestation.runlog.logfile import LogFile, Record
from basestation.runlog.old_backlog import OldBacklog
from basestation.runlog.rebuilding import Rebuilder, SpoolFacts
from basestation.runlog.records import timestamp
from basestation.runlog.schema import Dropped
from basestation.runlog.stages import Stage, Stages
from node_agent.errors import RootwardError
from node_agent.model.slots import Holdings
from node_agent.model.spans import Span, length, merged

log = logging.getLogger("rootward")

# One round in so many is committed in any case, which bounds what a start reads of the log.
_COMMIT_EVERY = 1000
_BACKLOG_FULL = f"the slots that await it took over {MAX_BYTES >> 20} MB at the basestation"


class Books:
    """`write` appends a line to the log of that name, and publishes it.

    The slots up to `through` are accounted for. `owing` has, by node, the span in which its debts
    lay when the backlog was opened or rebuilt. After `Damaged`, call `rebuild`. No debt reaches
    over two `stages`, so a new one must begin after `through`.
    """

    def __init__(
        self,
        folder: Path,
        stages: Stages,
        logs: Mapping[str, LogFile],
        write: Callable[[str, Record], None],
    ) -> None:
        self._path, self.stages = folder / BACKLOG, stages
        self._logs, self._write = logs, write
        self._ends = {name: _digest(self.last_line(name)) for name in (LATENCY, LATE, DROPPED)}
        self.through = 0
        self.owing: dict[str, Span] = {}
        self.spools: dict[str, SpoolFacts] = {}
        self.backlog = Backlog(self._path)
        try:
            self._take_up()
        except Damaged as damage:
            self.rebuild(damage)

    def close(self) -> None:
        self.backlog.close()

    def last_line(self, name: str) -> Record | None:
        return next(reversed(self._logs[name]), None)

    def log_live(self, line: Record, partial: Callable[[], Partial]) -> list[Debt]:
        """Returns what this round and the slots before it leave owing."""
        slot = line["slot"]
        own = debt_after(line, self.stages)
        debts = [*self._unlogged(slot - 1), own]
        owed = [debt for debt in debts if debt.owed]
        if owed or slot <= self.through or line["number"] % _COMMIT_EVERY == 0:
            with self._committing(LATENCY, [line]):
                for debt in debts:
                    self.backlog.put(debt)
                if own.owed:
                    self.backlog.keep(slot, partial())
                self.backlog.note("through", max(slot, self.through))
        else:
            self._append(LATENCY, [line])
        self.through = max(slot, self.through)
        return owed

    def owe_through(self, slot: int) -> list[Debt]:
        """For slots that will have no live round."""
        debts = self._unlogged(slot)
        if debts:
            with self._committing(LATENCY, []):
                for debt in debts:
                    self.backlog.put(debt)
                self.backlog.note("through", slot)
            self.through = slot
        return debts

    def log_late(self, debt: Debt, partial: Partial | None, line: Record | None) -> None:
        """The slot's debt is now this. Without a line, the slot's record stays as it is."""
        with self._committing(LATE, [line] if line else []):
            self.backlog.put(debt)
            if partial and debt.owed:
                self.backlog.keep(debt.last, partial)

    def write_off(self, debts: Sequence[Debt], write_offs: Sequence[WriteOff]) -> None:
        """`debts` are stored ones, and include all that the write-offs touch."""
        remaining, lines = list[Debt](), list[Record]()
        for stage, own in itertools.groupby(debts, lambda debt: self.stages.at(debt.first)):
            rest, losses = written_off(own, write_offs, len(stage.jobs))
            remaining += rest
            lines += (_line_of(loss, stage) for loss in losses)
        with self._committing(DROPPED, lines):
            self.backlog.rewrite(debts, remaining)

    def write_off_slots(self, write_offs: Sequence[WriteOff]) -> None:
        """For a few slots, since it looks each one up."""
        debts: dict[int, Debt] = {}
        for first, last in merged(span for each in write_offs for span in each.slots):
            debts |= {debt.last: debt for debt in self.backlog.debts(first, last - first + 1)}
        if debts:
            self.write_off(list(debts.values()), write_offs)

    def give_up(self, debts: Sequence[Debt], reason: str) -> None:
        slots = [(debt.first, debt.last) for debt in debts]
        nodes = dict.fromkeys(node for debt in debts for node in debt.owed)
        self.write_off(debts, [WriteOff(node, slots, reason) for node in nodes])

    def write_off_all(self, write_offs: Sequence[WriteOff]) -> None:
        """For any number of slots."""
        for page in self.backlog.pages():
            self.write_off(page, write_offs)

    def give_up_all(self, reason: str) -> None:
        for page in self.backlog.pages():
            self.give_up(page, reason)

    def shed_excess(self) -> None:
        if excess := self.backlog.excess():
            self.give_up(excess, _BACKLOG_FULL)

    def note_spools(self, reports: Mapping[str, Holdings]) -> None:
        """Logs the losses without a slot that are new."""
        changed, losses, now = {}, [], timestamp(time.time())
        for node, holdings in reports.items():
            began = holdings.began
            before = self.spools.get(node, SpoolFacts(began, began, {}))
            counts = dict(before.lost) if began <= before.began else {}
            for reason, count in holdings.lost.items():
                new = count - counts.get(reason, 0)
                if new > 0:
                    losses.append(Dropped(node, new, [], reason, now, spool_began=began).as_json())
                    counts[reason] = count
            facts = SpoolFacts(min(began, before.known_at), began, counts)
            if facts != self.spools.get(node):
                changed[node] = facts
        if changed:
            with self._committing(DROPPED, losses):
                self.backlog.note("spools", self.spools | changed)
            self.spools |= changed

    def rebuild(self, damage: Damaged) -> None:
        """The new file takes the old one's place only when it is whole."""
        old = OldBacklog(self.backlog, list(self.stages[0].nodes), self.stages[0].job_names)
        self._finish_format_1(old.lines)
        if self.last_line(LATENCY) and not old.is_sound:
            log.warning("%s; finding what is still owed from the logs", damage)
        draft = self._path.with_suffix(".new")
        try:
            _remove(draft, _journal(draft))
            with contextlib.closing(Backlog(draft)) as new:
                new.create()
                with new.transaction():
                    self._fill(new, old)
            self.backlog.close()
            _remove(_journal(self._path))
            draft.replace(self._path)
        except OSError as error:
            raise RootwardError(f"{error.filename}: {error.strerror}; make room") from None
        self.backlog = Backlog(self._path)
        self._take_up()

    def _fill(self, new: Backlog, old: OldBacklog) -> None:
        rebuilder = Rebuilder(new, self.stages)
        rebuilder.read(self._logs)
        rebuilder.write_off(old.settled)
        rebuilder.salvage(old.partial if old.is_sound else self.backlog.partial)
        new.note("through", rebuilder.through)
        new.note("spools", rebuilder.spools)
        for name in self._ends:
            self._ends[name] = _digest(self.last_line(name))
            new.note(name, (self._ends[name], ()))
            new.note(f"damage {name}", sorted(self._logs[name].damage()))

    def _finish_format_1(self, lines: Mapping[str, Record]) -> None:
        """Append what its basestation had committed when it was killed."""
        last = self.last_line(LATENCY)
        rounds = last.get("number", 0) if last else 0
        live = lines.get(LATENCY, {})
        if live.get("number") == rounds + 1:
            self._append(LATENCY, [live])
        for name in lines.keys() & {LATE, DROPPED}:
            if lines[name] not in reversed(self._logs[name]):
                self._append(name, [lines[name]])

    def _take_up(self) -> None:
        self.backlog.verify()
        self.through, self.owing = self.backlog.noted("through"), {}
        self.spools = {n: SpoolFacts(*each) for n, each in self.backlog.noted("spools").items()}
        for page in self.backlog.pages():
            for debt in page:
                for node in debt.owed:
                    first, _ = self.owing.get(node, (debt.first, debt.last))
                    self.owing[node] = first, debt.last
        for name in self._ends:
            if self._logs[name].damage().difference(self.backlog.noted(f"damage {name}")):
                raise Damaged(f"{self._path.with_name(name)} has lost lines")
        unwritten = {name: self._unwritten(name) for name in self._ends}
        for name, lines in unwritten.items():
            self._append(name, lines)

    def _unwritten(self, name: str) -> list[Record]:
        """The committed lines that the log lacks, if it is otherwise as the backlog expects."""
        before, texts = self.backlog.noted(name)
        lines = list(map(json.loads, texts))
        ends = [before, *map(_digest, lines)]
        if self._ends[name] in ends:
            return lines[ends.index(self._ends[name]) :]
        if name != LATENCY or not self._follow_uncommitted(ends[-1]):
            raise Damaged(f"{self._path} does not agree with {name}")
        return []

    def _follow_uncommitted(self, end: int) -> bool:
        """True if the live records after that one leave nothing owing."""
        later = []
        for line in reversed(self._logs[LATENCY]):
            if _digest(line) == end:
                break
            try:
                debt = debt_after(line, self.stages)
            except (LookupError, TypeError):
                return False
            if debt.owed:
                return False
            later.append(debt.last)
        else:
            if end != _digest(None):
                return False
        expected = list(range(self.through + len(later), self.through, -1))
        self.through += len(later)
        return later == expected

    def _unlogged(self, last: int) -> list[Debt]:
        return unlogged(self.through + 1, last, self.stages)

    @contextlib.contextmanager
    def _committing(self, name: str, lines: Sequence[Record]) -> Iterator[None]:
        with self.backlog.transaction():
            yield
            self.backlog.note(name, (self._ends[name], list(map(json.dumps, lines))))
        self._append(name, lines)

    def _append(self, name: str, lines: Sequence[Record]) -> None:
        for line in lines:
            self._write(name, line)
            self._ends[name] = _digest(line)


def _line_of(loss: WriteOff, stage: Stage) -> Record:
    line = Dropped(loss.node, length(loss.slots), loss.slots, loss.reason, timestamp(time.time()))
    if loss.jobs and len(loss.jobs) < len(stage.jobs):
        line.jobs = [stage.job_names[job] for job in loss.jobs]
    return line.as_json()


def _digest(line: Record | None) -> int:
    return zlib.crc32(json.dumps(line).encode())


def _journal(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def _remove(*paths: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
