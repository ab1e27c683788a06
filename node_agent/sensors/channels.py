"""Deals what a sensor gave out to the jobs: to each its readings, or the reason why it has none.

A job with the channel "" takes all that the sensor gives. Any other takes its key of each dict.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgpack

from node_agent.model.config import JobSpec
from node_agent.model.work import WorkFailed
from node_agent.reducers.catalog import options_of
from node_agent.sensors.batch import Batch, ByJob, Gap
from node_agent.sensors.stream import ChannelPace, Stretch
from node_agent.sensors.values import (
    as_plain_data,
    checked,
    in_group,
    is_nothing,
    or_reason,
    screened,
    several,
    unpacked,
)
from node_agent.sensors.windows import Windows

_FLOAT_BYTES = 9
# For a reason in place of a job's readings, and for the rest of a spool's entry.
_ROOM = 100


def deal_call(given: Iterable[Any], jobs: list[JobSpec], max_bytes: int, node: str = "") -> ByJob:
    """A channel has what the sensor of a lone job would return."""
    if jobs[0].channel:
        given = _dicts(given, max_bytes)

    def readings(job: JobSpec) -> list[Any]:
        values = _returned_on(job.channel, given) if job.channel else given
        values = in_group(as_plain_data(values, max_bytes), job, node)
        return checked(job.reducer, screened(values, job))

    return _within_spool([or_reason(partial(readings, job)) for job in jobs], max_bytes)


class Channels:
    """Deals a stream out, in which a channel has single samples. It keeps unfinished windows."""

    def __init__(self, jobs: list[JobSpec], max_bytes: int, node: str = "") -> None:
        self.jobs, self._max_bytes, self._node = jobs, max_bytes, node
        most = max_bytes // _FLOAT_BYTES
        self._windows = [
            Windows(job, most) if "segment" in options_of(job.reducer) else None for job in jobs
        ]
        self._paces = [ChannelPace(number, job.channel) for number, job in enumerate(jobs)]

    def deal(self, stretch: Stretch, patience: float) -> Batch:
        by_job: ByJob = []
        sources: list[Sequence[int] | None] = []
        gaps = list(stretch.gaps)
        for number in range(len(self.jobs)):
            try:
                readings, indices = self._streamed(number, stretch, patience, gaps)
            except WorkFailed as error:
                by_job.append(str(error))
                sources.append(None)
            else:
                by_job.append(readings)
                sources.append(indices)
        by_job = _within_spool(by_job, self._max_bytes)
        for number, given in enumerate(by_job):
            if isinstance(given, str) or sources[number] == range(len(stretch.times)):
                sources[number] = None
        return Batch(
            stretch.since, stretch.until, by_job, stretch.times, sources, gaps, stretch.lost
        )

    def _streamed(
        self, number: int, stretch: Stretch, patience: float, gaps: list[Gap]
    ) -> tuple[list[Any], Sequence[int]]:
        """That job's readings, and for each its index in the stretch. Adds its channel's gaps."""
        job, windows = self.jobs[number], self._windows[number]
        try:
            samples = unpacked(stretch.packed, len(stretch.times))
            indices, samples = _yielded_on(job.channel, samples)
        except WorkFailed:
            if windows:
                windows.interrupt()
            raise
        if job.channel:
            stalls = self._paces[number].gaps(stretch, indices, samples, patience)
            gaps += stalls.values()
            stretch = stretch._replace(breaks=sorted({*stretch.breaks, *stalls}))
        samples = in_group(samples, job, self._node)
        if windows:
            readings, indices = windows.cut(samples, indices, stretch)
        else:
            readings = screened(samples, job)
        return checked(job.reducer, readings), indices


def _yielded_on(channel: str, samples: list[Any]) -> tuple[Sequence[int], list[Any]]:
    """None in place of a dict is None on every channel."""
    if not channel:
        return range(len(samples)), samples
    indices, values = [], []
    for index, sample in enumerate(samples):
        if is_nothing(sample):
            sample = {channel: None}
        if channel in _by_channel(sample):
            indices.append(index)
            values.append(sample[channel])
    return indices, values


def _returned_on(channel: str, dicts: Iterable[dict[Any, Any]]) -> Iterator[Any]:
    values = (each[channel] for each in dicts if channel in each)
    return itertools.chain.from_iterable(map(several, values))


def _dicts(given: Iterable[Any], max_bytes: int) -> list[dict[Any, Any]]:
    dicts, least_bytes = [], 0
    for each in given:
        dicts.append({} if is_nothing(each) else _by_channel(each))
        # This bounds an endless generator. A reading that cannot be packed fails its job later.
        least_bytes += _FLOAT_BYTES
        if least_bytes > max_bytes:
            raise WorkFailed(
                f"its sensor gave more in one round than the {max_bytes:,} bytes of its spool; "
                "give fewer readings, or raise --spool-mb"
            )
    return dicts


def _by_channel(given: Any) -> dict[Any, Any]:
    if not isinstance(given, dict):
        raise WorkFailed(
            f"its sensor gave {given!r:.60}, but several jobs need a dict by channel name"
        )
    return given


def _within_spool(by_job: ByJob, max_bytes: int) -> ByJob:
    """The jobs with the most bytes give way."""
    sizes = [0 if isinstance(each, str) else len(msgpack.packb(each)) for each in by_job]
    while max(sizes) and sum(sizes) + _ROOM * len(sizes) > max_bytes:
        largest = sizes.index(max(sizes))
        by_job[largest] = "the readings do not fit its spool; give fewer, or raise --spool-mb"
        sizes[largest] = 0
    return by_job
