"""Asks nodes what their spools hold, and sorts their debts by the answers, a page at a time."""

import asyncio
import math
from collections.abc import Mapping

from basestation.protocol.sweep import Debtor, Report
from basestation.rounds.basestation import Basestation
from basestation.runlog.backlog import PAGE
from basestation.runlog.books import Books
from basestation.runlog.debts import WriteOff
from node_agent.runtime import host
from node_agent.spool.losses import UNWRITTEN

# The debts in a page times the nodes that are compared with it.
_PAGE_WORK = 2000
_SMALLEST_PAGE = 8
_POLL_S = 0.05


class SpoolReports:
    """Each node is asked once for each assignment, and when it waits for a report."""

    def __init__(
        self, basestation: Basestation, books: Books, debtors: Mapping[str, Debtor], patience: float
    ) -> None:
        self._basestation, self._books, self._debtors = basestation, books, debtors
        self._roster, self._patience = basestation.coordinator.roster, patience
        # By node: the assignment under which it last reported.
        self._reported: dict[str, int] = {}
        # By node: the assignment and the instant of a request that has not been answered.
        self._unanswered: dict[str, tuple[int, float]] = {}
        # By node: the slot about which it was last asked in this idle time.
        self._asked: dict[str, int] = {}
        # By node: the boot of an agent that has said that its spool cannot be written.
        self._failing: dict[str, int] = {}
        # By node: the last slot whose readings such an agent may have taken with it.
        self._unwritten: dict[str, int] = {}

    def available(self) -> list[tuple[str, Debtor]]:
        """No node can give anything while the root cannot take part."""
        roster = self._roster
        if roster.root.refusal:
            return []
        debtors = self._debtors.items()
        return [
            (node, each) for node, each in debtors if roster[node].usable and roster[node].ready
        ]

    async def begin(self, deadline: float) -> None:
        """At the start of an idle time. Nodes are asked even if none of it is left."""
        self._asked.clear()
        self._note_failing_disks()
        await self.update(deadline)

    async def update(self, deadline: float) -> None:
        """Find more held slots for the nodes that have none left."""
        while True:
            self._hear()
            has_sifted = self._sift()
            if has_sifted and host.uptime() < deadline:
                await asyncio.sleep(0)
                continue
            firsts = self._questions()
            if not firsts:
                return
            await self._basestation.ask_spools(firsts, self._books.through + 1, deadline)

    async def await_more(self, deadline: float) -> bool:
        """Wait a moment, if a report may still come that would let a node go on."""
        now = host.uptime()
        # Without a deadline, a report that is not awaited is never used.
        allowed_s = self._patience * (6 if deadline == math.inf else 1)
        for node, debtor in self.available():
            _, asked_at = self._unanswered.get(node, (0, -math.inf))
            if debtor.waits and now < asked_at + allowed_s:
                await asyncio.sleep(min(_POLL_S, max(0.0, deadline - now)))
                return True
        return False

    def _note_failing_disks(self) -> None:
        """An agent whose disk is read-only from its start can leave no trace for the next one."""
        for node in self._debtors:
            status = self._roster[node].status
            if status is None or status.standing is None:
                continue
            if self._failing.pop(node, status.boot) != status.boot:
                self._unwritten[node] = self._books.through
            if status.standing.trouble:
                self._failing[node] = status.boot

    def _questions(self) -> dict[str, int]:
        """The nodes to ask now, and about which slot."""
        firsts, now = {}, host.uptime()
        for node, debtor in self.available():
            since = self._roster[node].since
            if self._reported.get(node) == since and (debtor.held or not debtor.waits):
                continue
            first = debtor.todo[0] if debtor.todo else self._books.through + 1
            asked_under, asked_at = self._unanswered.get(node, (0, -math.inf))
            is_busy = asked_under == since and now < asked_at + self._patience
            if self._asked.get(node) != first and not is_busy:
                firsts[node] = self._asked[node] = first
                self._unanswered[node] = since, now
        return firsts

    def _hear(self) -> None:
        inbox = self._basestation.coordinator.spool_reports
        reports = dict(inbox)
        inbox.clear()
        self._books.note_spools({node: report.holdings for node, report in reports.items()})
        for node, (since, first, holdings) in reports.items():
            self._reported[node] = since
            self._unanswered.pop(node, None)
            had_another = self._books.spools[node].known_at < holdings.began
            dropped = [*holdings.dropped, (0, self._unwritten.get(node, 0), UNWRITTEN)]
            holdings = holdings._replace(dropped=dropped)
            self._debtors[node].hear(Report(first, holdings, had_another))

    def _sift(self) -> bool:
        """Compare one page with the reports. False if no node needed that."""
        firsts = {n: each.todo[0] for n, each in self.available() if each.todo and each.can_sift}
        if not firsts:
            return False
        limit = min(PAGE, max(_SMALLEST_PAGE, _PAGE_WORK // len(firsts)))
        page = self._books.backlog.debts(min(firsts.values()), limit)
        end = page[-1].last if len(page) == limit else self._books.through
        spans = [((debt.first, debt.last), debt.owed) for debt in page]
        write_offs = []
        for node, first in firsts.items():
            if first <= end:
                owed = [span for span, debtors in spans if node in debtors]
                absent = self._debtors[node].sift(owed, end)
                write_offs += [WriteOff(node, slots, reason) for slots, reason in absent]
        if write_offs:
            self._books.write_off(page, write_offs)
        return True
