"""Completes slots after the fact, from the agents' spools. See docs/protocol.md.

A node owes each slot that was logged without its readings, or that had no round. It stops owing
when its readings are merged into the slot's stored aggregate, when it reports that it never read
that slot, or when the loss is logged. Only nodes that owe a slot contribute to its late rounds, and
the merge and the end of the debt are one transaction. So no reading is counted twice, and a slot's
record never holds less than the one before.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from basestation.planning.prepared import PreparedRun
from basestation.protocol.pacing import Pacer
from basestation.protocol.round import RoundRequest, RoundResult
from basestation.protocol.verdicts import error_of
from basestation.rounds.basestation import Basestation
from basestation.rounds.joint import add_late, pack_results
from basestation.rounds.slots import SlotClock
from basestation.runlog.backlog import MAX_BYTES, Backlog, OpenSlot
from basestation.runlog.folder import DROPPED, LATE, LATENCY
from basestation.runlog.logfile import Record
from basestation.runlog.records import make_record, timestamp
from basestation.runlog.schema import Dropped
from node_agent.model.config import ReducerSpec
from node_agent.model.names import token
from node_agent.model.spans import Span, common, merged, without
from node_agent.model.work import INCOMPLETE, WorkFailed
from node_agent.protocol.messages import SpoolReport

_TRIES = 3
_UNPLACED = "their slots cannot be known, since a clock restarted or the period changed meanwhile"
_INTERRUPTED = "its agent ended before it could spool the samples that its stream had in memory"
_BACKLOG_FULL = f"the slots that await it took over {MAX_BYTES >> 20} MB at the basestation"


class LateRounds:
    """`write` appends a line to the log of that name, and publishes it."""

    def __init__(
        self,
        prepared: PreparedRun,
        basestation: Basestation,
        backlog: Backlog,
        clock: SlotClock,
        write: Callable[[str, Record], None],
    ) -> None:
        self._prepared, self._basestation, self._backlog = prepared, basestation, backlog
        self._clock, self._write, self._last = clock, write, clock.last
        self._ids, self._roster = prepared.model.network.ids, basestation.coordinator.roster
        self._pacer = Pacer(len(self._ids), clock.timetable.period)
        # By node: the owed slots that it has said it holds, and under which assignment it said so.
        self._held: dict[str, list[Span]] = {}
        self._reported: dict[str, int] = {}
        self._failures: Counter[tuple[int, str]] = Counter()
        # Slots up to this one have proved too large for the idle time, and come last.
        self._deferred = 0

    def log_live(self, line: Record, round_result: RoundResult) -> None:
        """Log a live round, with what it and the slots before it leave owing."""
        network, root = self._prepared.model.network, round_result.root_result
        gave = set(round_result.network.ids) - set(round_result.left_out) if root else set()
        missing = [node for node in (*network.ids, *network.outside) if node not in gave]
        slot, backlog = line["slot"], self._backlog
        passed, absent = merged([(self._last + 1, slot - 1)]), set(missing)
        owed = {
            node: merged([*self._owed(node), *passed, *[(slot, slot)] * (node in absent)])
            for node in self._ids
            if passed or node in absent
        }
        self._last = slot
        if owed:
            content = (root.readings, root.jobs[0].state) if root else (0, None)
            if root and self._prepared.scenario.jobs:
                content = root.readings, pack_results(root.jobs)
            gaps = line.get("incomplete", ()), line.get("skipped_readings", 0)
            kept = OpenSlot(line["number"], line["slot_at"], missing, *content, *gaps)
            backlog.commit(owed, (LATENCY, line), [(slot, kept)] * bool(missing))
        self._write(LATENCY, line)
        if owed and (excess := backlog.excess()):
            for node in self._ids:
                self._give_up(node, common(self._owed(node), [excess]), _BACKLOG_FULL)

    async def catch_up(self, like: RoundRequest, live_s: float, deadline: float) -> bool:
        """Until that instant, or until no more can be done. Late rounds are `like` the live one.

        True if a late round was allowed to run over that instant, and did.
        """
        await self._ask(deadline)
        coordinator, now = self._basestation.coordinator, time.monotonic()
        if any(self._held.values()) and coordinator.detector.delay_s > (deadline - now) / 4:
            # Answers that were timed in the outage put off each live Start, which costs idle time.
            coordinator.request_status(now)
        self._pacer.begin(deadline - time.monotonic(), live_s)
        while self._pacer.fits(deadline - (began := time.monotonic())):
            slot, nodes = self._choose()
            if not nodes:
                self._pacer.caught_up()
                return False
            request = like._replace(number=slot, slot=slot, replay=frozenset(nodes))
            until = deadline + self._pacer.overrun_s
            if (round_result := await self._basestation.run_until(request, until)) is None:
                if self._pacer.yielded(time.monotonic() - began, len(nodes)):
                    self._deferred = slot
                break
            await self._conclude(slot, nodes, round_result)
            self._pacer.ended(time.monotonic() - began)
        return bool(self._pacer.overrun_s) and time.monotonic() > deadline

    def _owed(self, node: str) -> list[Span]:
        return self._backlog.owed.get(node, [])

    async def _ask(self, deadline: float) -> None:
        """Each node is asked once for each assignment, and when it may hold what it owes."""
        self._hear()
        firsts = {
            node: owed[0][0] if (owed := self._owed(node)) else self._last + 1
            for node in self._ids
            if self._roster[node].usable and self._roster[node].ready
            if without(self._owed(node), self._held.get(node, []))
            or self._reported.get(node) != self._roster[node].since
        }
        if firsts:
            await self._basestation.ask_spools(firsts, self._last + 1, deadline)

    def _hear(self) -> None:
        reports = self._basestation.coordinator.spool_reports
        while reports:
            self._take(*reports.popitem())

    def _take(self, node: str, report: SpoolReport) -> None:
        backlog, (held, dropped, until, _, lost) = self._backlog, report.holdings
        unplaced, interrupted = lost.get(_UNPLACED, 0), lost.get(_INTERRUPTED, 0)
        self._reported[node], self._held[node] = report.since, common(self._owed(node), held)
        for counts, count, reason in (
            (backlog.unplaced, unplaced, _UNPLACED),
            (backlog.interrupted, interrupted, _INTERRUPTED),
        ):
            if count != (known := counts.get(node, 0)):
                counts[node] = count
                # A count that has gone down is that of a new spool.
                self._give_up(node, [], reason, count - known * (count > known))
        absent = without(common(self._owed(node), [(report.first, until - 1)]), held)
        for reason in {reason for _, _, reason in dropped}:
            spans = [(first, last) for first, last, why in dropped if why == reason]
            self._give_up(node, common(absent, spans), reason)
        if (owed := without(self._owed(node), absent)) != self._owed(node):
            backlog.commit({node: owed})

    def _give_up(self, node: str, slots: list[Span], reason: str, unplaced: int = 0) -> None:
        if periods := unplaced + sum(last - first + 1 for first, last in slots):
            line = Dropped(node, periods, slots, reason, timestamp(time.time())).as_json()
            self._backlog.commit({node: without(self._owed(node), slots)}, (DROPPED, line))
            self._held[node] = without(self._held.get(node, []), slots)
            self._write(DROPPED, line)

    def _choose(self) -> tuple[int, list[str]]:
        """The oldest slot for which there is something to fetch, since spools drop those first."""
        self._hear()
        held = {n: spans for n, spans in self._held.items() if self._roster[n].usable}
        for after in (self._deferred, 0):
            later = (max(a, after + 1) for spans in held.values() for a, b in spans if b > after)
            if slot := min(later, default=0):
                self._deferred = after
                nodes = [node for node in self._ids if common(held.get(node, []), [(slot, slot)])]
                # Those near the root are the quickest, and must not wait for one that never fits.
                network = self._prepared.model.network
                nodes.sort(key=lambda node: network.depth[network.index[node]])
                return slot, nodes[: self._pacer.batch]
        return 0, []

    async def _conclude(self, slot: int, nodes: list[str], round_result: RoundResult) -> None:
        root, error = round_result.root_result, round_result.error
        gave = [
            node
            for node in nodes
            if root and node in round_result.network.index and node not in round_result.left_out
        ]
        if gave:
            try:
                await self._merge(slot, gave, round_result)
            except WorkFailed as failure:
                gave, error = [], str(failure)
        for node in nodes:
            failures = self._failures.pop((slot, node), 0)
            if node in gave:
                self._held[node] = without(self._held[node], [(slot, slot)])
                continue
            # It is asked again first, so a node or a broker that is away costs no further try.
            self._held[node] = []
            reason = error or (root and root.tally.lacking.get(token(node)))
            if reason and failures + 1 >= _TRIES:
                self._give_up(node, [(slot, slot)], reason)
            else:
                self._failures[slot, node] = failures + bool(reason)

    async def _merge_partials(
        self, partials: Sequence[tuple[int, bytes | None]], reducer: ReducerSpec
    ) -> tuple[bytes | None, Any]:
        try:
            async with asyncio.timeout(self._prepared.config.patience):
                return await self._basestation.merge(partials, reducer)
        except TimeoutError:
            raise WorkFailed("the reducer took too long to merge two partials") from None

    async def _merge(self, slot: int, gave: list[str], round_result: RoundResult) -> None:
        network, root = self._prepared.model.network, round_result.root_result
        assert root is not None
        everyone = [*network.ids, *network.outside]
        before = self._backlog.get(slot) or OpenSlot(
            0, self._clock.began_at(slot), everyone, 0, None
        )
        jobs, specs = root.jobs, self._prepared.config.jobs
        state, failures = jobs[0].state, {}
        if self._prepared.scenario.jobs:
            jobs = await add_late(self._merge_partials, specs, before.state, jobs, gave)
            state = pack_results(jobs)
            failures = {i: error_of(j, everyone) for i, j in enumerate(jobs) if j.account.failure}
        elif before.state is not None:
            partials = (before.readings, before.state), (root.readings, state)
            state, result = await self._merge_partials(partials, specs[0].reducer)
            jobs = [jobs[0]._replace(result=result)]
        counted = set(gave)
        missing = [node for node in before.missing if node not in counted]
        incomplete = (*before.incomplete, *round_result.incomplete)
        skipped = before.skipped + root.tally.skipped
        left_out = {node: why for node, why in round_result.left_out.items() if node in missing}
        whole = round_result._replace(
            root_result=root._replace(jobs=jobs),
            left_out=left_out,
            incomplete=dict.fromkeys(before.incomplete, INCOMPLETE + "see its first record")
            | dict(round_result.incomplete),
            failures=failures,
        )
        record = replace(
            make_record(self._prepared, before.number, whole, 0, None, missing),
            slot=slot,
            slot_at=before.slot_at,
            predicted_steps=None,
            skipped_readings=skipped,
            late=True,
        )
        line = record.as_json()
        after = before._replace(
            missing=missing,
            readings=before.readings + root.readings,
            state=state,
            incomplete=incomplete,
            skipped=skipped,
        )
        owed = {node: without(self._owed(node), [(slot, slot)]) for node in gave}
        self._backlog.commit(owed, (LATE, line), [(slot, after)])
        self._write(LATE, line)
