"""A slot's partial aggregate: kept from its live round, added to by late ones, and logged."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from basestation.planning.prepared import PreparedRun
from basestation.protocol.round import RoundResult
from basestation.protocol.verdicts import by_id
from basestation.runlog.debts import Debt, JobPartial, Logged, Partial, WriteOff
from basestation.runlog.logfile import Record
from basestation.runlog.records import make_record, note_versions
from basestation.runlog.stages import Stage
from node_agent.model.buffer import Account
from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.model.names import token
from node_agent.model.node import JobResult
from node_agent.model.work import INCOMPLETE, SILENT_CHANNEL, WorkFailed

Merge = Callable[
    [Iterable[tuple[int, bytes | None]], ReducerSpec], Awaitable[tuple[bytes | None, Any]]
]

_EARLIER = "see the slot's earlier records"
_LESS = "its spool has less of this slot than it had"


def live_partial(line: Record, round_result: RoundResult, specs: Sequence[JobSpec]) -> Partial:
    logged, root = Logged.of(line, [spec.name for spec in specs]), round_result.root_result
    jobs = [JobPartial(missing) for missing in logged.missing]
    for at, job in enumerate(root.jobs if root else ()):
        jobs[at] = JobPartial(logged.missing[at], job.readings, job.state, json.dumps(job.result))
    return to_store(
        Partial(logged.slot_at, jobs, logged.incomplete, line.get("skipped_readings", 0))
    )


def to_store(partial: Partial) -> Partial:
    """A lone job's result is not worth its room, since each late record has a new one."""
    if len(partial.jobs) > 1:
        return partial
    return partial._replace(jobs=[partial.jobs[0]._replace(result="null")])


def silent_channels(round_result: RoundResult, slot: int) -> list[WriteOff]:
    """A channel that gave nothing has lost nothing, though its node's spool has the slot."""
    root, silent = round_result.root_result, []
    for job, result in enumerate(root.jobs if root else ()):
        reasons = round_result.left_out | by_id(result.account.lacking, round_result.network.ids)
        for node, reason in reasons.items():
            if reason.startswith(SILENT_CHANNEL):
                silent.append(WriteOff(node, [(slot, slot)], "", (job,)))
    return silent


class Addition:
    """Adds a late round to a slot, job by job. All of `nodes` were to give to each of `jobs`.

    `debt` and `partial` become the slot's new ones. `givers` have added to some job. `errors` says
    by node why its readings were not added to one, unless it was just away.
    """

    def __init__(
        self, debt: Debt, partial: Partial, nodes: Sequence[str], round_result: RoundResult
    ) -> None:
        self.debt, self.partial = debt.part(debt.first, debt.last), partial
        self.errors: dict[str, str] = {}
        self.givers: set[str] = set()
        self._nodes, self._round_result = nodes, round_result
        self._reasons: dict[int, dict[str, str]] = {}
        self._failures: dict[int, str] = {}

    async def add(self, jobs: Collection[int], specs: Sequence[JobSpec], merge: Merge) -> None:
        before, root = self.partial, self._round_result.root_result
        for job in jobs:
            try:
                await self._add_job(job, specs[job].reducer, merge)
            except WorkFailed as failure:
                self._failures[job] = str(failure)
                self.errors |= dict.fromkeys(self._nodes, str(failure))
        if root and self.givers:
            incomplete = dict.fromkeys((*before.incomplete, *self._round_result.incomplete))
            self.partial = self.partial._replace(incomplete=list(incomplete))
            # A node's count is for all jobs, so it is taken when the node first gives to any.
            if all(node in job.missing for job in before.jobs for node in self._nodes):
                self.partial = self.partial._replace(skipped=before.skipped + root.tally.skipped)

    def record(self, prepared: PreparedRun, stage: Stage, is_earlier: bool) -> Record:
        """Of the whole slot, which is of that stage."""
        round_result, partial, logged = self._round_result, self.partial, self.debt.logged
        assert round_result.root_result is not None
        absent = set.intersection(*(set(job.missing) for job in partial.jobs))
        results, failures = [], {}
        for at, job in enumerate(partial.jobs):
            reasons = self._reasons.get(at, {})
            lacking = {token(n): reasons.get(n, _EARLIER) for n in job.missing if n not in absent}
            account = Account(job.readings, lacking, {})
            results.append(JobResult(account, job.readings, job.state, json.loads(job.result)))
            error = self._failures.get(at) or (logged.errors[at] if logged else "")
            if error and set(stage.nodes) <= set(job.missing):
                failures[at] = error
        earlier = dict.fromkeys(partial.incomplete, INCOMPLETE + _EARLIER)
        whole = round_result._replace(
            root_result=round_result.root_result._replace(jobs=results),
            left_out={node: why for node, why in round_result.left_out.items() if node in absent},
            incomplete=earlier | dict(round_result.incomplete),
            failures=failures,
        )
        number, earlier_stage = logged.number if logged else 0, stage if is_earlier else None
        record = replace(
            make_record(prepared, number, whole, 0, None, absent, earlier_stage),
            slot=self.debt.last,
            slot_at=partial.slot_at,
            predicted_steps=None,
            skipped_readings=partial.skipped,
            late=True,
        )
        note_versions(record, stage)
        return record.as_json()

    async def _add_job(self, job: int, reducer: ReducerSpec, merge: Merge) -> None:
        round_result, root = self._round_result, self._round_result.root_result
        if root is None or job in round_result.failures:
            raise WorkFailed(round_result.failures.get(job) or round_result.error)
        old, new = self.partial.jobs[job], root.jobs[job]
        gave = self._counted(job, root.tally.lacking | new.account.lacking)
        if not gave:
            return
        state, result = new.state, new.result
        if old.state is not None:
            state, result = await merge([(old.readings, old.state), (new.readings, state)], reducer)
        missing = [node for node in old.missing if node not in gave]
        jobs = list(self.partial.jobs)
        jobs[job] = JobPartial(missing, old.readings + new.readings, state, json.dumps(result))
        self.partial = self.partial._replace(jobs=jobs)
        self.givers |= gave
        for node in gave:
            rest = tuple(each for each in self.debt.owed.pop(node) if each != job)
            if rest:
                self.debt.owed[node] = rest

    def _counted(self, job: int, lacking: Mapping[str, str]) -> set[str]:
        """The nodes whose readings are in the round's result of that job."""
        round_result, logged, gave = self._round_result, self.debt.logged, set()
        for node in self._nodes:
            reason = lacking.get(token(node), "")
            if reason and not reason.startswith(INCOMPLETE):
                self.errors[node] = self._reasons.setdefault(job, {})[node] = reason
            elif node in round_result.network.index and node not in round_result.left_out:
                gave.add(node)
        for node in gave.intersection(round_result.incomplete):
            if logged and logged.counts(node, job) and node not in logged.incomplete:
                raise WorkFailed(f"node {node!r}: {_LESS}")
        return gave
