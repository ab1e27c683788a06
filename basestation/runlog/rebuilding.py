"""Makes a backlog anew from the logs, which alone say whose readings have been counted.

The logs do not say which slots a node never read, so those are owed until its spool has said so
again. A partial is taken over only if it holds nothing that its slot's last record lacks.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from basestation.runlog.backlog import Backlog, Damaged
from basestation.runlog.debts import Logged, Partial, WriteOff, debt_after, unlogged, written_off
from basestation.runlog.folder import DROPPED, LATE, LATENCY
from basestation.runlog.logfile import LogFile, Record
from basestation.runlog.stages import Stages
from node_agent.model.config import MAX_JOBS
from node_agent.model.spans import clipped, merged

# A damaged line may still be JSON.
_NO_RECORD = LookupError, TypeError, ValueError, AttributeError


class SpoolFacts(NamedTuple):
    """Of one node: the `began` of its present spool, and the `lost` that have been logged of it.

    Some spool of the node knew of the log in the slot `known_at`.
    """

    known_at: int
    began: int
    lost: dict[str, int]


class Rebuilder:
    """Fills an empty backlog, within a transaction. `through` is the last slot that is in a log."""

    def __init__(self, backlog: Backlog, stages: Stages) -> None:
        self._backlog, self._stages = backlog, stages
        self._never_counted = {node for stage in stages for node in stage.nodes}
        self.through = 0
        self.spools: dict[str, SpoolFacts] = {}

    def read(self, logs: Mapping[str, LogFile]) -> None:
        first = next(iter(logs[LATENCY]), {})
        if first.get("number", 1) != 1 and not logs[LATENCY].damage():
            # The log's oldest files have been moved away, and their slots are not owed.
            self.through = first.get("slot", 1) - 1
        for name, take in (LATENCY, self._record), (LATE, self._record), (DROPPED, self._loss):
            for line in logs[name]:
                with contextlib.suppress(*_NO_RECORD):
                    take(line)

    def write_off(self, write_offs: Sequence[WriteOff]) -> None:
        spans = merged(span for each in write_offs for span in each.slots)
        for page in self._backlog.pages(spans[0][0]) if spans else ():
            first, last = page[0].first, page[-1].last
            here = [each._replace(slots=clipped(each.slots, first, last)) for each in write_offs]
            remaining, _ = written_off(page, here, MAX_JOBS)
            self._backlog.rewrite(page, remaining)
            if last >= spans[-1][1]:
                break

    def salvage(self, partial_of: Callable[[int], Partial | None]) -> None:
        for page in self._backlog.pages():
            for debt in page:
                partial = None
                with contextlib.suppress(Damaged, *_NO_RECORD):
                    found = partial_of(debt.last)
                    if debt.logged and found and _is_within(found, debt.logged):
                        partial = found
                if partial:
                    self._backlog.keep(debt.last, partial)

    def _record(self, record: Record) -> None:
        if "slot" not in record:
            # It is from before there were slots, when nothing was owed.
            self.through = max(self.through, record["number"])
            return
        debt = debt_after(record, self._stages)
        slot = debt.last
        for earlier in unlogged(self.through + 1, slot - 1, self._stages):
            self._backlog.put(earlier)
        if debt.owed or slot <= self.through:
            self._backlog.put(debt)
        self.through = max(self.through, slot)
        for node in self._never_counted.intersection(self._stages.at(slot).nodes).difference(
            debt.owed
        ):
            self._never_counted.remove(node)
            self.spools[node] = SpoolFacts(slot, 0, {})

    def _loss(self, line: Record) -> None:
        node, reason = line["node"], line["reason"]
        slots = merged(map(tuple, line["slots"]))
        if slots:
            names = self._stages.at(slots[0][0]).job_names
            jobs = tuple(map(names.index, line.get("jobs", names)))
            self.write_off([WriteOff(node, slots, reason, jobs)])
        if "spool_began" in line:
            began = int(line["spool_began"])
            facts = self.spools.get(node, SpoolFacts(began, began, {}))
            lost = facts.lost if facts.began == began else {}
            lost[reason] = lost.get(reason, 0) + line["periods"]
            self.spools[node] = SpoolFacts(min(began, facts.known_at), began, lost)


def _is_within(partial: Partial, logged: Logged) -> bool:
    jobs = zip(partial.jobs, logged.missing, strict=True)
    holds_no_more = all(set(missing) <= set(job.missing) for job, missing in jobs)
    return holds_no_more and partial.slot_at == logged.slot_at
