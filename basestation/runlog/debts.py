"""Which nodes' readings a slot still lacks, and the aggregate of those that it has.

A node owes a slot to each job whose last record of that slot lacks it, and to every job if the slot
has no record. A slot's stored partial may fall behind its record, by being lost. The nodes that the
record counted then owe the slot again, until the partial is restored. If one of them can no longer
give its readings, any new record would hold less than the old, so the slot's other debts are lost.
"""

import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from basestation.runlog.logfile import Record
from basestation.runlog.stages import Stages
from node_agent.model.spans import Span, merged

# Indices of a stage's jobs, in order.
Jobs = tuple[int, ...]

UNRESTORED = "the basestation lost the slot's aggregate, and not all of it could be collected again"
_NOT_SPOOLED = "other jobs counted them, but its spool does not have them"


class Logged(NamedTuple):
    """What a slot's last record says. `missing` and `errors` are by job."""

    number: int
    slot_at: str
    missing: Sequence[Collection[str]]
    errors: Sequence[str]
    incomplete: Collection[str]

    @classmethod
    def of(cls, record: Record, job_names: Sequence[str]) -> "Logged":
        jobs = [record["jobs"][name] if name else record for name in job_names]
        return cls(
            record["number"],
            record["slot_at"],
            [job["missing"] for job in jobs],
            [job.get("error", "") for job in jobs],
            record.get("incomplete", ()),
        )

    def counts(self, node: str, job: int) -> bool:
        return node not in self.missing[job]


class JobPartial(NamedTuple):
    """`state` is the reducer's, for so many `readings` of all nodes but `missing`.

    `result` is JSON, for a late record that adds only to other jobs.
    """

    missing: Collection[str]
    readings: int = 0
    state: bytes | None = None
    result: str = "null"


class Partial(NamedTuple):
    """A slot's aggregate so far, with its record's `incomplete` and `skipped_readings`."""

    slot_at: str
    jobs: Sequence[JobPartial]
    incomplete: Collection[str] = ()
    skipped: int = 0


class Debt(NamedTuple):
    """The jobs to which each node owes the slots from `first` to `last`.

    Only a single slot has a record, which is `logged`, or `tries` that have failed.
    """

    first: int
    last: int
    owed: dict[str, Jobs]
    tries: dict[str, float]
    logged: Logged | None = None

    @classmethod
    def after(cls, slot: int, logged: Logged, nodes: Collection[str]) -> "Debt":
        """What that record leaves those nodes owing."""
        owed: dict[str, Jobs] = {}
        for job, missing in enumerate(logged.missing):
            for node in missing:
                if node in nodes:
                    owed[node] = (*owed.get(node, ()), job)
        return cls(slot, slot, owed, {}, logged)

    def part(self, first: int, last: int) -> "Debt":
        return Debt(first, last, dict(self.owed), dict(self.tries), self.logged)

    def uncounted(self, node: str) -> Jobs:
        """The jobs to which the node owes readings that no record has."""
        jobs, logged = self.owed.get(node, ()), self.logged
        return tuple(job for job in jobs if not logged.counts(node, job)) if logged else jobs

    def unrestored(self, partial: Partial) -> dict[str, Jobs]:
        """By node, the jobs whose record has its readings, though that partial does not."""
        behind: dict[str, Jobs] = {}
        for job, missing in enumerate(self.logged.missing if self.logged else ()):
            for node in sorted(set(partial.jobs[job].missing).difference(missing)):
                behind[node] = (*behind.get(node, ()), job)
        return behind


class WriteOff(NamedTuple):
    """Ends a node's debts in those slots, to all jobs or to `jobs`.

    Without a `reason`, the node never read them, and so nothing is lost.
    """

    node: str
    slots: list[Span]
    reason: str = ""
    jobs: Jobs | None = None


def debt_after(record: Record, stages: Stages) -> Debt:
    """What the record leaves the nodes of its time owing."""
    slot = int(record["slot"])
    stage = stages.at(slot)
    return Debt.after(slot, Logged.of(record, stage.job_names), stage.nodes)


def unlogged(first: int, last: int, stages: Stages) -> list[Debt]:
    """For slots without a record."""
    return [Debt(*span, stage.owing_all, {}) for stage, span in stages.split(first, last)]


def split(debts: Iterable[Debt], spans: Iterable[Span]) -> list[Debt]:
    """Copies of the debts, cut so that each lies wholly inside or outside each span."""
    edges = sorted({edge for first, last in spans for edge in (first, last + 1)})
    pieces = []
    for debt in debts:
        cuts = edges[bisect.bisect(edges, debt.first) : bisect.bisect(edges, debt.last)]
        for first, end in zip((debt.first, *cuts), (*cuts, debt.last + 1), strict=True):
            pieces.append(debt.part(first, end - 1))
    return pieces


def written_off(
    debts: Iterable[Debt], write_offs: Sequence[WriteOff], job_count: int
) -> tuple[list[Debt], list[WriteOff]]:
    """The debts that remain of these, and the losses that there are to report."""
    pieces = split(debts, (span for each in write_offs for span in each.slots))
    firsts = [piece.first for piece in pieces]
    lost: dict[tuple[str, str, Jobs], list[Span]] = defaultdict(list)
    for write_off in write_offs:
        for first, last in write_off.slots:
            for piece in pieces[bisect.bisect_left(firsts, first) : bisect.bisect(firsts, last)]:
                for loss in _end_debt(piece, write_off, job_count):
                    lost[loss].append((piece.first, piece.last))
    remaining = [piece for piece in pieces if any(map(piece.uncounted, piece.owed))]
    losses = [WriteOff(node, merged(slots), why, jobs) for (node, why, jobs), slots in lost.items()]
    return remaining, losses


def _end_debt(debt: Debt, write_off: WriteOff, job_count: int) -> list[tuple[str, str, Jobs]]:
    """Changes the debt, and gives the node, reason and jobs of each loss."""
    node, _, reason, jobs = write_off
    owed = debt.owed.get(node, ())
    ended = owed if jobs is None else tuple(job for job in owed if job in jobs)
    if not ended:
        return []
    if not set(ended) <= set(debt.uncounted(node)):
        uncounted = {each: debt.uncounted(each) for each in debt.owed}
        debt.owed.clear()
        return [(each, UNRESTORED, jobs) for each, jobs in uncounted.items() if jobs]
    debt.owed[node] = tuple(job for job in owed if job not in ended)
    debt.tries.pop(node, None)
    if not debt.owed[node]:
        del debt.owed[node]
    if not reason and jobs is None and len(owed) < job_count:
        reason = _NOT_SPOOLED
    return [(node, reason, ended)] if reason else []
