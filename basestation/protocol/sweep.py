"""Decides which owed slot to collect next, and from whom, without looking at all that is owed.

Each node's debts are swept in passes, oldest first, since spools drop those first. A pass takes a
page of debts at a time, and compares it with the node's last spool report:

    to do --> held --> collected
      | ^       |
      | |       +--> left behind, for the next pass
      v |
    waiting for a report that covers the slot

So a slot that fails holds up no later one, and a node that is away or slow holds up no other.
Nodes whose late round hung together are tried one by one, and one that hangs alone comes last for a
while.

A slot whose round or merge fails is logged as lost after three tries. If the job then lacks that
node in the live round too, the node's next 100 slots are put aside. They are tried once the job
counts the node in any round, or are lost with the next slot that is given up.

A late round *hangs* if it is abandoned while no data moves, though it had half of the idle time and
three times as long as rounds have been taking. That counts as a try, or as a part of one if it
lasted less than `patience`. A node's last try is for one job at a time.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from node_agent.model.slots import Holdings
from node_agent.model.spans import Span, clipped, common, merged, without

# For so many idle times, a node that has hung alone waits for the others.
_PENALTY = 8
_SPOOL_LOST = "its spool was lost or replaced"


class Rank(IntEnum):
    """In the order in which nodes are served."""

    SUSPECTED = 0
    SOUND = 1
    HANGING = 2


class Report:
    """What a spool has of the slots from `first` to `last`."""

    def __init__(self, first: int, holdings: Holdings, had_another_spool: bool) -> None:
        self.first, self.held = first, merged(holdings.held)
        self._dropped = [((start, end), why) for start, end, why in holdings.dropped]
        if had_another_spool:
            self._dropped.append(((0, holdings.began - 1), _SPOOL_LOST))
        self.last = holdings.until - 1
        for start, end in self.held:
            if start <= self.last + 1:
                self.last = max(self.last, end)

    def explain(self, absent: list[Span]) -> list[tuple[list[Span], str]]:
        """Those slots by the reason why they are not held, which is "" if they were never read."""
        by_reason: dict[str, list[Span]] = {}
        for span, why in self._dropped:
            by_reason.setdefault(why, []).append(span)
        explained = []
        for why, spans in by_reason.items():
            explained.append((common(absent, spans), why))
            absent = without(absent, spans)
        return [(spans, why) for spans, why in (*explained, (absent, "")) if spans]


@dataclass
class Debtor:
    """Each of a node's debts is in `held`, within `todo`, or within `again` for its next pass.

    It `waits` for a report from the first slot of `todo` on.
    """

    todo: Span | None = None
    again: Span | None = None
    held: list[Span] = field(default_factory=list)
    report: Report | None = None
    waits: bool = False
    rank: Rank = Rank.SOUND
    penalty: int = 0

    @property
    def is_clear(self) -> bool:
        return not (self.todo or self.held or self.again)

    @property
    def can_sift(self) -> bool:
        return bool(self.todo and not self.held and not self.waits)

    @property
    def is_stuck(self) -> bool:
        """Its spool has answered, but cannot yet speak of the slot that it was asked about."""
        report = self.report
        return bool(self.waits and self.todo and report and report.first == self.todo[0])

    def owes(self, span: Span) -> None:
        self.todo = _around(self.todo, span)

    def hear(self, report: Report | None) -> None:
        self.report, self.waits = report, False

    def sift(self, owed: list[Span], page_end: int) -> list[tuple[list[Span], str]]:
        """`owed` are its debts in a page that reaches to that slot. Returns those not held."""
        assert self.todo is not None
        first, last = self.todo
        owed, report = clipped(owed, first, last), self.report
        known: list[Span] = []
        if owed and report and report.first <= owed[0][0]:
            known = clipped(owed, first, report.last)
        unknown = clipped(owed, known[-1][1] + 1, last) if known else owed
        after = unknown[0][0] if unknown else page_end + 1
        self.todo = (after, last) if after <= last else None
        self.waits = bool(unknown)
        if not (known and report):
            return []
        absent = without(known, clipped(report.held, known[0][0], known[-1][1]))
        self.held = without(known, absent) if absent else known
        return report.explain(absent) if absent else []

    def passed(self) -> None:
        """The first of the held slots needs no more work in this pass."""
        first, last = self.held[0]
        if first < last:
            self.held[0] = first + 1, last
        else:
            del self.held[0]

    def try_again(self, slot: int) -> None:
        self.again = _around(self.again, (slot, slot))

    def failed(self) -> None:
        """It is asked again first, so a node or a broker that is away costs no further try."""
        self.try_again(self.held[0][0])
        self.passed()
        if self.held:
            self.owes((self.held[0][0], self.held[-1][1]))
        self.held = []
        self.hear(None)

    def hung(self, is_alone: bool) -> None:
        self.rank = Rank.SUSPECTED
        if is_alone:
            self.rank, self.penalty = Rank.HANGING, _PENALTY
            self.failed()

    def turn(self) -> bool:
        """After each idle time. True if the next pass begins, since this one can go no further."""
        self.penalty = max(0, self.penalty - 1)
        if self.rank is Rank.HANGING and not self.penalty:
            self.rank = Rank.SUSPECTED
        if not self.again or self.held or (self.todo and not self.is_stuck):
            return False
        self.owes(self.again)
        self.again, self.waits = None, False
        return True


def choose(debtors: Sequence[tuple[str, Debtor]], ranks: Collection[Rank]) -> tuple[int, list[str]]:
    """The next slot, and those of these nodes that may give to it together, in the same order."""
    able = [(node, each) for node, each in debtors if each.held and each.rank in ranks]
    if not able:
        return 0, []
    rank, slot = min((each.rank, each.held[0][0]) for _, each in able)
    nodes = [node for node, each in able if (each.rank, each.held[0][0]) == (rank, slot)]
    return slot, nodes if rank is Rank.SOUND else nodes[:1]


def _around(span: Span | None, other: Span) -> Span:
    return (min(span[0], other[0]), max(span[1], other[1])) if span else other
