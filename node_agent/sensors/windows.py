"""Cuts a stream into the windows of a spectrum."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from node_agent.model.config import JobSpec
from node_agent.model.work import WorkFailed
from node_agent.reducers.catalog import options_of
from node_agent.sensors.rate import RateMeter
from node_agent.sensors.stream import Stretch
from node_agent.sensors.values import is_nothing, is_pair, is_void


class Windows:
    """Windows overlap by half, and go on from one stretch to the next.

    None spans two groups, a gap, or a sample that is no reading.
    """

    def __init__(self, job: JobSpec, max_samples: int) -> None:
        options = options_of(job.reducer)
        self._job, self._max_samples = job, max_samples
        self._segment, self._grouped = options["segment"], options["grouped"]
        self._sample_rate = options["sample_rate"]
        # By the name of the group, which is "" if there are none.
        self._tails: dict[str, list[Any]] = {}
        self._meters: dict[str, RateMeter] = {}

    def cut(
        self, samples: list[Any], indices: Sequence[int], stretch: Stretch
    ) -> tuple[list[Any], list[int]]:
        """The windows with the index of their last sample, and None for what is skipped.

        `indices` are those of the `samples` in the stretch.
        """
        readings, sources = [], []
        breaks = deque(stretch.breaks)
        for index, sample in zip(indices, samples, strict=True):
            while breaks and breaks[0] <= index:
                breaks.popleft()
                self.interrupt()
            for reading in self._add(sample, stretch.times[index]):
                readings.append(reading)
                sources.append(index)
        if breaks:
            self.interrupt()
        if len(self._tails) + sum(map(len, self._tails.values())) > self._max_samples:
            self._tails.clear()
            self._meters.clear()
            raise WorkFailed("its stream has too many groups; group by something coarser")
        if self._is_in_doubt(stretch.until):
            readings = [None] * len(readings)
        return readings, sources

    def interrupt(self) -> None:
        for name in self._tails:
            self._interrupt(name)

    def _interrupt(self, name: str) -> None:
        if self._tails.get(name):
            self._tails[name].clear()
            self._meters[name].interrupt()

    def _add(self, sample: Any, time: float) -> list[Any]:
        """Gives the reading that this sample makes, if any."""
        group, value = "", sample
        if self._grouped:
            if is_void(sample, self._job) or (is_pair(sample) and is_nothing(sample[0])):
                self.interrupt()
                return [None]
            if not is_pair(sample):
                self.interrupt()
                raise WorkFailed(f"its sample {sample!r:.60} is not a (group, value) pair")
            group, value = sample
        name = str(group)
        if is_void(value, self._job):
            self._interrupt(name)
            return [None]
        if name not in self._tails:
            self._tails[name] = []
            self._meters[name] = RateMeter(self._sample_rate)
        tail = self._tails[name]
        tail.append(value)
        self._meters[name].add(time)
        if len(tail) < self._segment:
            return []
        window = tail[:]
        del tail[: self._segment - self._segment // 2]
        return [[group, window] if self._grouped else window]

    def _is_in_doubt(self, now: float) -> bool:
        """Whether the rate seems wrong, but it is too early to say. Raises if it is wrong."""
        rates = {name: meter.wrong_rate(now) for name, meter in self._meters.items()}
        for name, rate in rates.items():
            if rate and rate.is_sure:
                where = f" in group {name!r:.60}" if self._grouped else ""
                raise WorkFailed(
                    f"its stream gives {rate.per_second:,.5g} samples a second{where}, but "
                    f"sample_rate is {self._sample_rate:,g}, so the frequencies would be wrong; "
                    "correct sample_rate, or pace the stream by the device or by fixed deadlines"
                )
        return any(rates.values())
