"""A node's readings for several jobs: for each job a list, or the reason why it has none."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgpack

from node_agent.model.config import JobSpec, RunConfig
from node_agent.model.work import Read, WorkFailed
from node_agent.readings.stream import Windows
from node_agent.readings.synthetic import synthetic_readings
from node_agent.readings.values import as_readings, checked, is_gap, plain
from node_agent.reducers.catalog import options_of

ByJob = list[list[Any] | str]
_FLOAT_BYTES = 9
# For a reason in place of a job's readings, and for the rest of a spool's entry.
_ROOM = 100


def stored_by_job(read: Read, shard: list[list[Any]] | None) -> ByJob:
    """`shard` is what the node holds of a table in this round."""
    specs = [job.reducer for job in read.config.jobs]
    if read.config.source == "synthetic":
        each = zip(read.params, specs, strict=True)
        return [synthetic_readings(params, read.round, spec) for params, spec in each]
    if shard is not None and not read.config.jobs[0].name:
        shard = [shard]
    held = zip(specs, shard or [[] for _ in specs], strict=True)
    return [_or_reason(partial(checked, spec, readings)) for spec, readings in held]


class Channels:
    """Deals a sensor's dicts out to the jobs. It keeps a stream's unfinished windows."""

    def __init__(self, config: RunConfig, max_bytes: int) -> None:
        self.config, self.jobs, self._max_bytes = config, config.jobs, max_bytes
        self._windows: dict[str, Windows] = {}

    def of_call(self, given: Iterable[Any]) -> ByJob:
        """From dicts in which each channel has what a sensor of one job would return."""
        dicts, size = [], 0
        for each in given:
            dicts.append({} if is_gap(each) else _by_channel(each))
            # This bounds an endless generator. A reading that cannot be packed fails its job later.
            size += 1 + _FLOAT_BYTES * len(dicts[-1])
            if size > self._max_bytes * len(self.jobs):
                raise WorkFailed(
                    f"its sensor gave more in one round than the {self._max_bytes:,} bytes of its "
                    "spool; give fewer readings, or raise --spool-mb"
                )
        return self._within_spool(
            [_or_reason(partial(self._returned, job, dicts)) for job in self.jobs]
        )

    def of_stream(self, samples: list[Any]) -> ByJob:
        """From dicts of one sample a channel. None in place of a dict is a gap in every channel."""
        # Windows are kept only by a job that gets through, so that none spans lost samples.
        begun, self._windows = self._windows, {}
        dicts = [None if is_gap(each) else _by_channel(each) for each in samples]
        return self._within_spool(
            [_or_reason(partial(self._streamed, job, dicts, begun)) for job in self.jobs]
        )

    def _returned(self, job: JobSpec, dicts: list[dict[Any, Any]]) -> list[Any]:
        values = (each[job.channel] for each in dicts if job.channel in each)
        return self._readings(job, (x for value in values for x in _several(value)))

    def _streamed(
        self, job: JobSpec, dicts: list[dict[Any, Any] | None], begun: dict[str, Windows]
    ) -> list[Any]:
        name, options = job.channel, options_of(job.reducer)
        samples = [each and each[name] for each in dicts if each is None or name in each]
        if "segment" in options:
            shape = options["segment"], options["grouped"], self._max_bytes // _FLOAT_BYTES
            windows = begun.get(job.name) or Windows(*shape)
            samples = windows.screen_and_cut(samples, job)
            self._windows[job.name] = windows
        return self._readings(job, samples)

    def _readings(self, job: JobSpec, given: Iterable[Any]) -> list[Any]:
        return checked(job.reducer, as_readings(given, job, self._max_bytes))

    def _within_spool(self, by_job: ByJob) -> ByJob:
        """The jobs with the most bytes give way."""
        sizes = [len(msgpack.packb(each, default=plain)) for each in by_job]
        while max(sizes) and sum(sizes) + _ROOM * len(sizes) > self._max_bytes:
            at = sizes.index(max(sizes))
            by_job[at], sizes[at] = "the jobs' readings do not fit its spool; raise --spool-mb", 0
        return by_job


def _by_channel(given: Any) -> dict[Any, Any]:
    if not isinstance(given, dict):
        raise WorkFailed(
            f"its sensor gave {given!r:.60}, but several jobs need a dict by channel name"
        )
    return given


def _several(value: Any) -> Iterable[Any]:
    single = isinstance(value, str | bytes | dict) or getattr(value, "shape", None) == ()
    return [value] if single or not isinstance(value, Iterable) else value


def _or_reason(get: Callable[[], list[Any]]) -> list[Any] | str:
    try:
        return get()
    except WorkFailed as error:
        return str(error)
