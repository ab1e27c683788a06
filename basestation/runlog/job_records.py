"""The record of a round of several jobs: a result and a status for each. See docs/jobs.md."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from basestation.planning.joint.prepared import JointRun
from basestation.runlog.schema import JobStatus, RoleName, Round, RoundStatus, RoundTrace
from node_agent.model.joint import JobResult
from node_agent.model.names import token
from node_agent.model.rule import ROLE_NAMES

_MAX_REASONS = 10


def by_job(record: Round, run: JointRun) -> Round:
    """In `record`, `result` is the root's list of `JobResult`, and `missing` gave to no job."""
    network = run.model.network
    everyone, absent = (*network.ids, *network.outside), set(record.missing)
    given: Sequence[JobResult | None] = record.result or [None] * len(run.jobs)
    jobs, results, hints = dict[str, JobStatus](), dict[str, Any](), list[str]()
    for named, own, job in zip(run.scenario.jobs, run.jobs, given, strict=True):
        name, counts = named.name, own.counts(record.number)
        holders = [node for node in everyone if counts is None or counts[node]]
        reasons = _by_id(job.account.lacking, everyone) if job else {}
        missing = tuple(node for node in holders if node in absent or node in reasons)
        hints += (f"job {name!r}, node {node!r}: {why}" for node, why in reasons.items())
        error = _error(job, counts, set(missing), everyone) if job else record.error
        if job is None or error:
            jobs[name], results[name] = JobStatus("failed", tuple(holders), error), None
            continue
        jobs[name] = JobStatus("partial" if missing or record.incomplete else "complete", missing)
        results[name] = job.result
        # Without a period, a stream has only just begun in the first round.
        if counts is None and not (job.readings or missing) and record.number != 1:
            hints.append(f"job {name!r}: no node had a reading on the channel {named.channel!r}")
    statuses = {job.status for job in jobs.values()}
    status: RoundStatus = statuses.pop() if len(statuses) == 1 else "partial"
    # A job that failed lacks every node, which would hide those that the other jobs lack.
    counted = [job for job in jobs.values() if job.status != "failed" or status == "failed"]
    lacked = {node for job in counted for node in job.missing}
    return replace(
        record,
        status=status,
        result=results,
        jobs=jobs,
        missing=tuple(node for node in everyone if node in lacked),
        error=record.error or ("every job failed" if status == "failed" else ""),
        hints=(*record.hints, *hints[:_MAX_REASONS]),
    )


def _error(
    job: JobResult, counts: dict[str, int] | None, missing: set[str], nodes: Sequence[str]
) -> str:
    if job.account.failure:
        failures = _by_id(job.account.failure, nodes).items()
        return next((f"node {node!r}: {why}" for node, why in failures), "its reducer failed")
    expected = job.account.readings
    if counts:
        expected = sum(count for node, count in counts.items() if node not in missing)
    if job.readings == job.account.readings == expected:
        return ""
    return f"the root has {job.readings} readings of {expected}"


def _by_id(by_token: dict[str, str], nodes: Sequence[str]) -> dict[str, str]:
    named = ((node, by_token.get(token(node))) for node in (nodes if by_token else ()))
    return {node: why for node, why in named if why is not None}


def name_roles(trace: RoundTrace, run: JointRun) -> None:
    """Give each node its role in each job, and as its one `role` the fullest of them."""
    by_job, index, fullest = run.roles_by_job, run.model.network.index, run.fullest_roles
    for node, entry in trace.nodes.items():
        entry.role = cast(RoleName, ROLE_NAMES[fullest[index[node]]])
        entry.roles = {job: cast(RoleName, ROLE_NAMES[own[node]]) for job, own in by_job.items()}
