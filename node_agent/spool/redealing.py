"""Gives an entry's readings to other jobs than those that they were spooled for.

An entry has a list of readings for each job of its time. A node that hears late of a change has
spooled for the old jobs in slots of the new ones. A job can take the list of any job that read the
same channel in the same form, whatever their names and reducers.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from node_agent.model.config import JobSpec
from node_agent.model.work import OTHER_JOBS
from node_agent.reducers.catalog import options_of
from node_agent.sensors.batch import Batch, ByJob, Gap
from node_agent.sensors.values import checked, in_group, is_pair, or_reason, screened
from node_agent.spool.entries import Entry
from node_agent.spool.notes import Followed


def batch_for(node: str, jobs: Sequence[JobSpec], log: Followed, entry: Entry) -> Batch:
    batch, dealt = entry.batch(), log.jobs_of(entry.number)
    if dealt is None:
        dealt = jobs
    if len(dealt) != len(batch.readings):
        dealt = []
    if dealt == jobs:
        return batch
    readings: ByJob = []
    sources: list[Sequence[int] | None] = []
    gaps = [gap for gap in batch.gaps if gap.job is None]
    for at, job in enumerate(jobs):
        source = _source_of(job, dealt)
        if source is None:
            readings.append([])
            sources.append([])
            gaps.append(Gap(batch.since, batch.until, OTHER_JOBS, at))
            continue
        readings.append(_taken_over(node, batch.readings[source], dealt[source], job))
        sources.append(batch.sources[source] if batch.sources else None)
        gaps += (gap._replace(job=at) for gap in batch.gaps if gap.job == source)
    return batch._replace(readings=readings, sources=sources, gaps=gaps)


def _source_of(job: JobSpec, dealt: Sequence[JobSpec]) -> int | None:
    """Another job's error codes must not have taken readings that this one would keep."""
    for at, each in enumerate(dealt):
        if each.name == job.name and _suits(each, job):
            return at
    for at, each in enumerate(dealt):
        if _suits(each, job) and _codes(each) in (_codes(job), (None, None)):
            return at
    return None


def _suits(source: JobSpec, job: JobSpec) -> bool:
    """A job that groups by node takes plain values and a sensor's own pairs alike."""
    if _signal(source) != _signal(job):
        return False
    return job.node_groups is not None or _has_pairs(source) == _has_pairs(job)


def _signal(job: JobSpec) -> list[Any]:
    options = options_of(job.reducer)
    return [job.channel, options.get("segment"), options.get("sample_rate")]


def _has_pairs(job: JobSpec) -> bool:
    return options_of(job.reducer)["grouped"] and job.node_groups is None


def _codes(job: JobSpec) -> tuple[Any, Any]:
    return job.missing_values, job.valid_range


def _taken_over(
    node: str, readings: list[Any] | str, source: JobSpec, job: JobSpec
) -> list[Any] | str:
    if isinstance(readings, str):
        return readings
    group = source.group_of(node)
    if group != job.group_of(node):
        is_added = [group is not None and is_pair(each) and each[0] == group for each in readings]
        bare = [each[1] if added else each for each, added in zip(readings, is_added, strict=True)]
        readings = in_group(bare, job, node)
    return or_reason(partial(checked, job.reducer, screened(readings, job)))
