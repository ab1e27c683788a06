"""What is logged of a round: its record, and its trace. See docs/logs.md."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

from basestation.common.text import counted, listed
from basestation.network.tree import Network
from basestation.planning.model import Schedule
from basestation.planning.prepared import PreparedRun
from basestation.protocol.round import RoundResult
from basestation.protocol.verdicts import by_id
from basestation.runlog.schema import (
    JobStatus,
    RoleName,
    Round,
    RoundStatus,
    RoundTrace,
    Timing,
    TracedAction,
    TracedArrival,
    TracedJob,
    TracedNode,
    TracedSizes,
    TracedTcp,
    steps,
)
from basestation.runlog.stages import Stage
from basestation.scenario.planned import SOURCES
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.model.config import JobSpec
from node_agent.protocol.messages import SIZED_READINGS, JobTrace, NodeTrace

_MAX_REASONS = 10


def timestamp(wall: float) -> str:
    moment = datetime.fromtimestamp(wall, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def make_record(
    prepared: PreparedRun,
    number: int,
    round_result: RoundResult,
    predicted_steps: float,
    step_ms: float | None,
    absent: Collection[str] | None = None,
    earlier: Stage | None = None,
) -> Round:
    """`absent` are the nodes that no job has, if that differs from this round's own.

    A slot of an `earlier` stage has that stage's nodes and jobs.
    """
    root_result, network = round_result.root_result, prepared.model.network
    everyone = earlier.everyone if earlier else [*network.ids, *network.outside]
    specs = earlier.specs if earlier else prepared.config.jobs
    if absent is None:
        absent = set(everyone) - set(round_result.network.ids) | set(round_result.left_out)
    jobs, job_hints = _job_statuses(prepared, number, round_result, absent, everyone, specs)
    statuses = {job.status for job in jobs.values()}
    status: RoundStatus = statuses.pop() if len(statuses) == 1 else "partial"
    # A job that failed lacks every node, which would hide those that the other jobs lack.
    telling = [job for job in jobs.values() if job.status != "failed" or status == "failed"]
    lacked = {node for job in telling for node in job.missing}
    missing = [node for node in everyone if node in lacked]
    results: dict[str, Any] = dict.fromkeys(jobs)
    if root_result:
        results = {name: job.result for name, job in zip(jobs, root_result.jobs, strict=True)}
    started_at = timestamp(time.time() - round_result.latency_s)
    timed = root_result and prepared.config.timing != "real"
    incomplete = [node for node in everyone if node in round_result.incomplete]
    reasons = *round_result.left_out.items(), *round_result.incomplete.items()
    hints = [f"node {node!r}: {why}" for node, why in reasons[:_MAX_REASONS]]
    hints += round_result.hints
    if prepared.lacking_source:
        hints.append(
            "this result is from synthetic readings, though the plan was made for "
            f"{SOURCES[prepared.lacking_source]}; give --readings or --sensor"
        )
    unreachable = set(network.unreachable)
    if cut_off := [node for node in missing if node in unreachable]:
        hints.append(f"no path to the root: {listed(cut_off)}")
    elif network.unreachable and prepared.config.source == "synthetic":
        hints.append(f"no path to the root, so no readings made: {listed(network.unreachable)}")
    if not earlier:
        hints += _tree_hints(network, missing)
    unknown = prepared.table.unknown if prepared.table else None
    unknown_rows, unknown_nodes = (unknown.by_round if unknown else {}).get(number, (0, []))
    skipped = root_result.tally.skipped if root_result else 0
    if recovered := root_result.tally.recovered if root_result else 0:
        hints.append(
            f"{counted(recovered, 'packet')} had to be sent again; unless a "
            "link or the broker failed, the broker drops messages "
            "(Mosquitto: set max_queued_messages 0)"
        )
    hints += job_hints[:_MAX_REASONS]
    # The one job of a scenario without `[[jobs]]` has no name, and stands for the round.
    is_named = "" not in jobs
    return Round(
        round=prepared.label(number),
        number=number,
        slot=round_result.slot or number,
        slot_at=started_at,
        status=status,
        latency_s=round(round_result.latency_s, 6),
        latency_steps=root_result.ticks / rule.TICKS if root_result and timed else None,
        predicted_s=None if step_ms is None else round(predicted_steps * step_ms / 1000, 9),
        predicted_steps=predicted_steps,
        step_ms=step_ms,
        result=results if is_named else results[""],
        jobs=jobs if is_named else None,
        missing=tuple(missing),
        incomplete=tuple(incomplete),
        attempts=round_result.attempts,
        messages=root_result.tally.messages if root_result else 0,
        bytes=root_result.tally.size if root_result else 0,
        started_at=started_at,
        skipped_readings=prepared.table.skipped.get(number, 0) if prepared.table else skipped,
        unknown_rows=unknown_rows,
        unknown_nodes=tuple(unknown_nodes),
        recovered=recovered,
        error=round_result.error or "",
        hints=tuple(hints),
    )


def _job_statuses(
    prepared: PreparedRun,
    number: int,
    round_result: RoundResult,
    absent: Collection[str],
    everyone: Sequence[str],
    specs: Sequence[JobSpec],
) -> tuple[dict[str, JobStatus], list[str]]:
    """Each job's status by its name, and hints on what only some jobs lack."""
    root_result = round_result.root_result
    counts = prepared.counts_by_job(number)
    statuses, hints = {}, list[str]()
    for at, spec in enumerate(specs):
        holders = [node for node in everyone if counts is None or counts[at][node]]
        if root_result is None or at in round_result.failures:
            error = round_result.failures.get(at, round_result.error or "")
            statuses[spec.name] = JobStatus("failed", tuple(holders), error)
            continue
        job = root_result.jobs[at]
        reasons = by_id(job.account.lacking, everyone)
        hints += (f"job {spec.name!r}, node {node!r}: {why}" for node, why in reasons.items())
        missing = tuple(node for node in holders if node in absent or node in reasons)
        is_partial = missing or round_result.incomplete
        statuses[spec.name] = JobStatus("partial" if is_partial else "complete", missing)
        # Without a period, a stream has only just begun in the first round.
        if spec.channel and counts is None and not (job.readings or missing) and number != 1:
            hints.append(
                f"job {spec.name!r}: no node had a reading on the channel {spec.channel!r}"
            )
    return statuses, hints


def note_versions(record: Round, stage: Stage) -> None:
    for name, job in zip(stage.job_names, stage.jobs, strict=True):
        if record.jobs:
            record.jobs[name] = replace(record.jobs[name], version=job.version)
        else:
            record.version = job.version


def is_on_time(prepared: PreparedRun, record: Round) -> bool | None:
    """Whether the slot had a result by the deadline. None without one."""
    if (deadline_s := prepared.scenario.schedule.deadline_s) is None:
        return None
    if record.latency_s is not None:
        # Without a period, a slot begins with its round.
        return record.status != "failed" and (record.after_s or record.latency_s) <= deadline_s
    check_timed(prepared)
    step_s = (record.step_ms or 0) / 1000
    seconds = (record.latency_steps or record.predicted_steps or 0) * step_s
    seconds += prepared.model.wait_s(seconds)
    # A simulated latency is the last attempt's alone, so it cannot show a retried round in time.
    return record.status != "failed" and record.attempts == 1 and seconds <= deadline_s


def check_timed(prepared: PreparedRun) -> None:
    """A simulation in bare timesteps cannot be held against a deadline."""
    scenario = prepared.scenario
    if scenario.schedule.deadline and not scenario.run.step_ms:
        raise BadInput(
            "a deadline needs a scenario in seconds; set step_ms, or run `rootward calibrate`"
        )


def _tree_hints(planned: Network, missing: list[str]) -> Iterator[str]:
    if pruned := [node for node in missing if node in planned.pruned]:
        yield f"pruned by a plan in which they had no readings: {listed(pruned)}; plan again"


def make_trace(
    record: Round,
    timing: str,
    believed: Schedule,
    roles: Mapping[str, Sequence[int]],
    reports: Mapping[str, NodeTrace],
) -> RoundTrace:
    """`believed` is what the prediction used. `roles` are the nodes' own, by job.

    Times are in timesteps.
    """
    tree, nodes = believed.model.network, {}
    names = [job.name for job in believed.model.jobs]
    for i, node in enumerate(tree.ids):
        parent = tree.ids[tree.parent[i]] if i else None
        # A node holds if it does for any job, and relays only if it does for all.
        role = _role_name(max(roles[node]))
        nodes[node] = entry = TracedNode(parent, role, tree.c_n[i], tree.t_n[i], tree.units[i])
        report = reports.get(node)
        jobs = _traced_jobs(believed, i, report)
        if any(names):
            entry.roles = dict(zip(names, map(_role_name, roles[node]), strict=True))
            entry.jobs = dict(zip(names, jobs, strict=True))
        else:
            entry.trigger, entry.flush = jobs[0].trigger, jobs[0].flush
        if report:
            children = [tree.ids[child] for child in tree.children[i]]
            entry.units = report.units
            entry.actions = list(map(TracedAction.of, report.actions))
            entry.arrivals = [
                TracedArrival(children[rank], seq, steps(at), steps(seen))
                for rank, seq, at, seen in report.arrivals
                if rank < len(children)
            ]
            if any(job.sample_bytes or job.partial_bytes for job in report.jobs):
                entry.sizes = list(map(_traced_sizes, report.jobs))
            if tcp := report.tcp:
                round_trip_s = tcp.least_round_trip_us / 1e6
                entry.tcp = TracedTcp(round_trip_s, tcp.segments, tcp.retransmitted)
    return RoundTrace(
        round=record.round,
        number=record.number,
        latency_s=record.latency_s,
        timing=cast(Timing, timing),
        step_ms=record.step_ms,
        nodes=nodes,
    )


def _traced_jobs(believed: Schedule, node: int, report: NodeTrace | None) -> list[TracedJob]:
    """What the node has reported of each job, or else what was planned."""
    planned = zip(believed.model.jobs, believed.plan.jobs, strict=True)
    jobs = [TracedJob(job.units[node], own.trigger(node), own.flush(node)) for job, own in planned]
    for at, (units, trigger, tick, *_) in enumerate(report.jobs[: len(jobs)] if report else ()):
        flush = jobs[at].flush if tick is None else tick / rule.TICKS
        jobs[at] = TracedJob(units, trigger or jobs[at].trigger, flush)
    return jobs


def _traced_sizes(job: JobTrace) -> TracedSizes:
    sized = max(1, min(job.units, SIZED_READINGS))
    return TracedSizes(round(job.sample_bytes / sized, 2), job.partial_bytes)


def _role_name(role: int) -> RoleName:
    return cast(RoleName, rule.ROLE_NAMES[role])
