"""Completes slots after the fact, from the agents' spools. See docs/protocol.md.

A debt ends when the node's readings are merged into the slot's partial, when the node reports that
it never read that slot, or when the loss is logged. A partial says whose readings it has, only the
other nodes are added to it, and the merge and the end of the debt are one transaction. So no
reading is counted twice. A partial that has fallen behind its record is restored before anything
new is added, so a slot's record never holds less than the one before.

A slot from before a change of the scenario is completed with the nodes and jobs of its own stage,
over the present tree.

A `SpoolRequest` goes to each node that owes a slot or has a new assignment. A node will no longer
read for a slot that it has reported as never read. If a report shows that a node's spool was
replaced, the owed slots from before that are logged as lost.

A node owes a slot to each job whose record lacks it, also where that job failed, and to all jobs if
the slot had no round. The nodes that owe a slot contribute to its late round, and the others only
forward. Its record is logged after the transaction, or at the next restart.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from basestation.planning.prepared import PreparedRun
from basestation.protocol.pacing import Pacer
from basestation.protocol.round import RoundRequest, RoundResult
from basestation.protocol.sweep import Debtor, Rank, choose
from basestation.rounds.basestation import Basestation
from basestation.rounds.failing import FailingJobs
from basestation.rounds.leavers import REMOVED, Leavers
from basestation.rounds.merging import Addition, live_partial, silent_channels, to_store
from basestation.rounds.slots import SlotClock
from basestation.rounds.spool_reports import SpoolReports
from basestation.runlog.backlog import Damaged
from basestation.runlog.books import Books
from basestation.runlog.debts import Debt, JobPartial, Jobs, Logged, Partial, WriteOff
from basestation.runlog.kept_reducers import is_kept
from basestation.runlog.logfile import Record
from basestation.runlog.stages import Stage
from basestation.runlog.succession import SUCCEEDED
from node_agent.model.work import OTHER_JOBS, TIMED_OUT
from node_agent.runtime import host

_TRIES = 3
# Without a deadline: enough for each try at restoring a partial, and then at adding to it.
_PASSES = 2 * _TRIES + 1
# Without a deadline, a node is no longer asked once it has given nothing so many times in a row.
_MOST_IN_VAIN = 10
# Giving up a merge ends the reducer's process, and starting that again would take longer.
_SHORTEST_MERGE_S = 0.1
_HUNG = "its late rounds did not end in time; unless the reducer hangs, a longer period avoids that"
_NO_CODE = "the job's reducer has changed, and the basestation has no copy of the earlier code"


class LateRounds:
    def __init__(
        self, prepared: PreparedRun, basestation: Basestation, books: Books, clock: SlotClock
    ) -> None:
        self._prepared, self._basestation = prepared, basestation
        self._books, self._clock = books, clock
        network = prepared.model.network
        leavers = books.stages.leavers(network.ids)
        self._leavers = Leavers(basestation.coordinator, leavers, prepared.config.patience)
        # Those near the root are the quickest, and must not wait for one that never fits.
        self._nodes = sorted(network.ids, key=lambda node: network.depth[network.index[node]])
        self._nodes += leavers
        self._pacer = Pacer(len(self._nodes), clock.timetable.period)
        # The nodes of the last live round. A hang is not the fault of any other's readings.
        self._live: Sequence[str] = ()
        self._has_hung = False
        self._in_vain: Counter[str] = Counter()
        # Debts that rounds have shown to be of no readings, until the next idle time ends them.
        self._never_read: list[WriteOff] = []
        # Debts to give up then, however many slots they have.
        self._hopeless = list(self._without_code())
        self._start_sweep()

    @property
    def owing_leavers(self) -> list[str]:
        return [node for node in self._leavers.nodes if not self._debtors[node].is_clear]

    def log_live(self, line: Record, round_result: RoundResult) -> None:
        """Log a live round, with what it and the slots before it leave owing."""

        def partial() -> Partial:
            return live_partial(line, round_result, self._prepared.config.jobs)

        try:
            debts = self._books.log_live(line, partial)
        except Damaged as damage:
            self._rebuild(damage)
            debts = self._books.log_live(line, partial)
        self._note_debts(debts)
        self._failing.note_live(debts[-1].owed if debts and debts[-1].logged else {})
        self._never_read += silent_channels(round_result, line["slot"])
        self._live = round_result.network.ids
        self._in_vain.clear()

    async def catch_up(self, like: RoundRequest, live_s: float, deadline: float) -> bool:
        """Until that instant, or until no more can be done. Late rounds are `like` the live one.

        True if a late round was allowed to run over that instant, and did.
        """
        for _ in range(_PASSES if deadline == math.inf else 1):
            try:
                self._books.write_off_slots(self._never_read)
                self._never_read = []
                await self._see_to_leavers(like, deadline)
                if self._hopeless:
                    self._books.write_off_all(self._hopeless)
                    self._hopeless = []
                self._books.shed_excess()
                await self._sweep(like, live_s, deadline)
                if deadline == math.inf:
                    self._books.write_off_slots(self._failing.give_up_all())
            except Damaged as damage:
                self._rebuild(damage)
                continue
            turned = [debtor.turn() for debtor in self._debtors.values()]
            # A spool that stopped short of a slot gets further each time that it is asked.
            if not (any(turned) or any(each.is_stuck for _, each in self._reports.available())):
                break
        return bool(self._pacer.overrun_s) and host.uptime() > deadline

    async def close(self, like: RoundRequest, live_s: float) -> None:
        """Collect what is owed, also of the slots that pass meanwhile, and give up the rest."""
        await self.catch_up(like, live_s, math.inf)
        timetable, books = self._clock.timetable, self._books
        # A node reads by itself when a slot has had no round for about this long.
        unasked_s = min(1.0, timetable.period / 2)
        for tries in range(_TRIES + 1):
            last = timetable.slot(host.uptime() - 0.8 * unasked_s)
            if last <= books.through or tries == _TRIES:
                break
            await asyncio.sleep(timetable.instant(last) + 1.2 * unasked_s - host.uptime())
            self._note_debts(books.owe_through(last))
            await self.catch_up(like, live_s, math.inf)
        if await self._basestation.root.has_stream(self._prepared.config):
            # The period that is under way has samples too.
            last = timetable.slot(host.uptime()) + 1
        # Without a timetable, the nodes read no more for this log.
        self._basestation.coordinator.follow(None)
        await self._basestation.run_until(like._replace(replay=frozenset()), math.inf)
        books.owe_through(last)
        books.give_up_all(SUCCEEDED)

    def _without_code(self) -> Iterator[WriteOff]:
        """What earlier stages are owed for users' reducers that can no longer be run."""
        stages, present = (
            self._books.stages,
            [job.reducer.digest for job in self._prepared.config.jobs],
        )
        for stage, span in stages.split(1, stages[-1].slot - 1):
            for job, spec in enumerate(stage.specs):
                if spec.reducer.digest not in ("", *present) and not is_kept(spec.reducer):
                    yield from (WriteOff(node, [span], _NO_CODE, (job,)) for node in stage.nodes)

    async def _see_to_leavers(self, like: RoundRequest, deadline: float) -> None:
        unassigned, gone = self._leavers.call(self._debtors, host.uptime())
        for node in gone:
            self._hopeless.append(WriteOff(node, [(1, self._books.through)], REMOVED))
            self._debtors[node] = Debtor()
        if unassigned and host.uptime() < deadline:
            schedule = self._leavers.added_to(like.schedule)
            request = like._replace(schedule=schedule, replay=frozenset())
            await self._basestation.run_until(request, deadline)

    def _request(self, like: RoundRequest, slot: int, nodes: list[str], jobs: Jobs) -> RoundRequest:
        request = like._replace(number=slot, slot=slot, replay=frozenset(nodes), only_jobs=jobs)
        stage = self._books.stages.at(slot)
        if not self._is_earlier(stage):
            return request
        if not set(nodes).isdisjoint(self._leavers.nodes):
            request = request._replace(schedule=self._leavers.added_to(like.schedule))
        return request._replace(specs=[spec.for_nodes(nodes) for spec in stage.specs])

    def _is_earlier(self, stage: Stage) -> bool:
        return stage is not self._books.stages[-1]

    def _start_sweep(self) -> None:
        self._debtors = {node: Debtor(self._books.owing.get(node)) for node in self._nodes}
        self._failing = FailingJobs(self._debtors)
        self._reports = SpoolReports(
            self._basestation, self._books, self._debtors, self._prepared.config.patience
        )

    def _rebuild(self, damage: Damaged) -> None:
        self._books.rebuild(damage)
        self._start_sweep()

    def _note_debts(self, debts: Sequence[Debt]) -> None:
        for debt in debts:
            for node in debt.owed:
                self._debtors[node].owes((debt.first, debt.last))

    async def _sweep(self, like: RoundRequest, live_s: float, deadline: float) -> None:
        ranks = set(Rank)
        if self._has_hung and deadline < math.inf:
            # The live round after a hang starts the reducer anew, and so is no measure of another.
            ranks = {Rank.SOUND}
        self._has_hung = False
        await self._reports.begin(deadline)
        self._hurry(deadline)
        spare_s = like.cutoff.spare_s if like.cutoff else math.inf
        self._pacer.begin(deadline - host.uptime(), live_s, spare_s)
        while self._pacer.fits(deadline - host.uptime()):
            debtors = self._reports.available()
            if deadline == math.inf:
                debtors = [(n, each) for n, each in debtors if self._in_vain[n] < _MOST_IN_VAIN]
            slot, nodes = choose(debtors, ranks)
            if nodes:
                if not await self._collect(slot, nodes, like, deadline):
                    return
            elif not await self._reports.await_more(deadline):
                self._pacer.caught_up()
                return
            await self._reports.update(deadline)

    def _hurry(self, deadline: float) -> None:
        """Answers that were timed in the outage put off each live Start, which costs idle time."""
        coordinator, now = self._basestation.coordinator, host.uptime()
        is_behind = any(debtor.held for debtor in self._debtors.values())
        if is_behind and coordinator.detector.delay_s > (deadline - now) / 4:
            coordinator.request_status(now)

    async def _collect(
        self, slot: int, nodes: list[str], like: RoundRequest, deadline: float
    ) -> bool:
        """One late round, if any of those nodes can add to the slot. False if time ran out."""
        began, until = host.uptime(), deadline + self._pacer.overrun_s
        debt = self._books.backlog.debt(slot) or Debt(slot, slot, {}, {})
        partial = self._partial(debt)
        wanted, is_restoring = self._wanted(debt, partial)
        is_earlier = self._is_earlier(self._books.stages.at(slot))
        for node in nodes:
            if node in wanted and not (is_restoring or is_earlier):
                wanted[node] = self._failing.to_try(node, wanted[node], slot)
            if not wanted.get(node):
                self._debtors[node].passed()
        nodes = [node for node in nodes if wanted.get(node)]
        if not nodes:
            await asyncio.sleep(0)
            return True
        # A job's result cannot be taken apart, so only nodes that owe the same give together.
        jobs = wanted[nodes[0]]
        nodes = [node for node in nodes if wanted[node] == jobs][: self._pacer.batch]
        if len(nodes) == 1 and debt.tries.get(nodes[0], 0) >= _TRIES - 1:
            # One job's hang must not cost the others their last try.
            jobs = jobs[:1]
        request = self._request(like, slot, nodes, jobs)
        self._in_vain.update(nodes)
        round_result = await self._basestation.run_until(request, until)
        addition = None
        if round_result:
            addition = Addition(debt, partial, nodes, round_result)
            self._never_read += silent_channels(round_result, slot)
        if addition and await self._add(addition, jobs, until):
            self._conclude(addition, nodes, jobs, is_restoring)
            self._pacer.ended(host.uptime() - began)
        elif addition and host.uptime() < deadline:
            self._hung(debt, nodes, jobs, 1.0)
        else:
            self._cut_short(debt, nodes, jobs, host.uptime() - began)
            return False
        return True

    def _partial(self, debt: Debt) -> Partial:
        stored = self._books.backlog.partial(debt.last) if debt.logged else None
        if stored:
            return stored
        slot_at = debt.logged.slot_at if debt.logged else self._clock.began_at(debt.last)
        stage = self._books.stages.at(debt.last)
        return Partial(slot_at, [JobPartial(stage.everyone) for _ in stage.jobs])

    def _wanted(self, debt: Debt, partial: Partial) -> tuple[dict[str, Jobs], bool]:
        """The jobs that each node may add to now, and whether that only restores the partial."""
        behind = debt.unrestored(partial)
        if behind:
            owed = {
                node: tuple(sorted({*debt.owed.get(node, ()), *jobs}))
                for node, jobs in behind.items()
            }
            if not owed.items() <= debt.owed.items():
                debt.owed.update(owed)
                self._books.log_late(debt, None, None)
            for node in behind:
                self._debtors[node].try_again(debt.last)
            return behind, True
        missing = [set(job.missing) for job in partial.jobs]
        if any(node not in missing[job] for node, jobs in debt.owed.items() for job in jobs):
            raise Damaged(f"{self._books.backlog.path} has a debt that has been paid")
        return dict(debt.owed), False

    async def _add(self, addition: Addition, jobs: Jobs, until: float) -> bool:
        """False if the merge took too long. It may hold up the live round, but only briefly."""
        specs = self._books.stages.at(addition.debt.last).specs
        limit_s = max(self._prepared.config.patience, *(job.limit_s or 0 for job in specs))
        left_s = max(until - host.uptime(), self._pacer.usual_s, _SHORTEST_MERGE_S)
        try:
            async with asyncio.timeout(min(limit_s, left_s)):
                await addition.add(jobs, specs, self._basestation.merge)
        except TimeoutError:
            return False
        return True

    def _conclude(
        self, addition: Addition, nodes: list[str], jobs: Jobs, is_restoring: bool
    ) -> None:
        debt, slot = addition.debt, addition.debt.last
        stage = self._books.stages.at(slot)
        is_earlier = self._is_earlier(stage)
        if addition.givers:
            line = None if is_restoring else addition.record(self._prepared, stage, is_earlier)
            if line:
                debt = debt._replace(logged=Logged.of(line, stage.job_names))
            self._books.log_late(debt, to_store(addition.partial), line)
        is_restored = is_restoring and not debt.unrestored(addition.partial)
        for node in debt.owed.keys() if is_restored else debt.owed.keys() & nodes:
            self._debtors[node].try_again(slot)
        unpaid = [node for node in nodes if set(jobs) & set(debt.owed.get(node, ()))]
        for node in addition.givers:
            del self._in_vain[node]
            for job in () if is_earlier else set(jobs).difference(debt.owed.get(node, ())):
                self._failing.counted(node, job)
        for node in set(nodes).difference(unpaid):
            self._debtors[node].passed()
            self._debtors[node].rank = Rank.SOUND
        if len(unpaid) > 1 and any(TIMED_OUT in error for error in addition.errors.values()):
            self._hung(debt, unpaid, jobs, 1.0)
            return
        for node in unpaid:
            self._debtors[node].failed()
            self._debtors[node].rank = Rank.SOUND
        errors = {node: addition.errors[node] for node in unpaid if node in addition.errors}
        self._count_tries(debt, errors, jobs, 1.0)

    def _cut_short(self, debt: Debt, nodes: list[str], jobs: Jobs, took_s: float) -> None:
        # With a short period, a hiccup of the host could cut several rounds in a row.
        weight = min(1.0, took_s / self._prepared.config.patience)
        is_moving = self._basestation.coordinator.detector.is_moving(host.uptime())
        if self._pacer.has_hung(took_s) and not is_moving:
            self._hung(debt, nodes, jobs, weight)
        elif self._pacer.yielded(took_s, len(nodes)):
            if took_s > self._pacer.usual_s:
                self._hung(debt, nodes, jobs, weight)
            else:
                self._debtors[nodes[0]].failed()

    def _hung(self, debt: Debt, nodes: list[str], jobs: Jobs, weight: float) -> None:
        self._has_hung = True
        for node in nodes:
            self._debtors[node].hung(is_alone=len(nodes) == 1)
        blamed = dict.fromkeys(set(nodes).intersection(self._live), _HUNG)
        self._count_tries(debt, blamed, jobs, weight, may_give_up=len(nodes) == 1)

    def _count_tries(
        self,
        debt: Debt,
        errors: dict[str, str],
        jobs: Jobs,
        weight: float,
        may_give_up: bool = True,
    ) -> None:
        if not errors:
            return
        for node, error in errors.items():
            # No further try can find readings that were never kept.
            debt.tries[node] = debt.tries.get(node, 0.0) + (
                _TRIES if error == OTHER_JOBS else weight
            )
        is_earlier = self._is_earlier(self._books.stages.at(debt.last))
        self._books.log_late(debt, None, None)
        write_offs = []
        for node, error in errors.items():
            if may_give_up and debt.tries[node] >= _TRIES:
                write_offs.append(WriteOff(node, [(debt.first, debt.last)], error, jobs))
                for job in () if is_earlier else set(jobs).intersection(debt.uncounted(node)):
                    write_offs += self._failing.given_up(node, job, error)
        self._books.write_off_slots(write_offs)
