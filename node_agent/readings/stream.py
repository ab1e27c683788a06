"""A sensor that runs on between rounds: its samples are gathered, and cut into periods."""

import bisect
import math
import threading
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgpack

from node_agent.model.config import JobSpec
from node_agent.model.work import WorkFailed
from node_agent.readings.values import is_code, is_gap, plain
from node_agent.runtime import usercode

# A stream has stalled if it pauses for this many times as long as it ever has before, and for
# this share of `patience`.
_STALL, _OF_PATIENCE = 10, 0.2


class PeriodSamples(NamedTuple):
    """`gap` says why the stream did not run throughout, if so. None stands in for a stall."""

    samples: list[Any]
    gap: str = ""


class SampleStream:
    """Runs the user's generator on a thread, and holds up to `max_bytes` of packed samples.

    Each sample is taken once, by the first `take` whose instant is after its arrival.

    A stream of rare events and a driver that hangs are both silent. Only a stream's own past tells
    them apart, so the pauses that begin in its first `patience` seconds are taken to be normal.
    """

    def __init__(self, samples: Callable[[], Iterable[Any]], max_bytes: int) -> None:
        self._max_bytes, self._lock = max_bytes, threading.Lock()
        self._packed, self._times = bytearray(), array("d")
        self.began = self._sampled_at = time.monotonic()
        self.taken_until = -math.inf
        self.failure: str | None = None
        # Whether its failure has been reported, and nothing is left to take.
        self.is_spent = False
        self._failed_at, self._normal_pause_s = math.inf, 0.0
        self._closed = False
        threading.Thread(target=self._gather, args=(samples,), daemon=True).start()

    def take(self, until: float, patience: float) -> PeriodSamples:
        """Raises WorkFailed if the samples cannot be used."""
        if until <= self.taken_until:
            raise WorkFailed("its stream's samples of this period are no longer in memory")
        self.taken_until = until
        with self._lock:
            count = bisect.bisect_left(self._times, until)
            times, samples = self._times[:count], self._unpack(count)
        if self.failure and self._failed_at <= until:
            self.is_spent = True
            return PeriodSamples(samples, self.failure)
        stalls = list(self._stalls(times, until, patience))
        for index, _ in reversed(stalls):
            samples.insert(index, None)
        longest_s = max((pause_s for _, pause_s in stalls), default=0)
        return PeriodSamples(
            samples, f"its stream stalled for {longest_s:,.1f} s" if stalls else ""
        )

    def take_rest(self, patience: float) -> PeriodSamples:
        until = math.nextafter(max(time.monotonic(), self.taken_until), math.inf)
        return self.take(until, patience)

    def close(self) -> None:
        """No more samples come in. The generator is closed when it next yields."""
        with self._lock:
            self._closed = True

    def _unpack(self, count: int) -> list[Any]:
        if len(self._packed) > self._max_bytes:
            self.is_spent = True
            raise WorkFailed(
                f"its stream gave more in one period than the {self._max_bytes:,} bytes of its "
                "spool, so give fewer samples or raise --spool-mb; "
                f"samples discarded: {len(self._times):,}"
            )
        unpacker = msgpack.Unpacker(strict_map_key=False, max_buffer_size=len(self._packed))
        unpacker.feed(self._packed)
        try:
            samples = [unpacker.unpack() for _ in range(count)]
        except (TypeError, ValueError) as error:
            self.is_spent = True
            raise WorkFailed(f"its samples were refused: {error}") from None
        del self._packed[: unpacker.tell()], self._times[:count]
        return samples

    def _stalls(
        self, times: Sequence[float], until: float, patience: float
    ) -> Iterator[tuple[int, float]]:
        """Each with the index of the sample after it, and its length so far."""
        for index, at in enumerate((*times, until)):
            pause_s, is_early = at - self._sampled_at, self._sampled_at < self.began + patience
            limit_s = max(_OF_PATIENCE * patience, _STALL * self._normal_pause_s)
            if pause_s > limit_s and not is_early:
                yield index, pause_s
            elif index < len(times):
                self._normal_pause_s = max(self._normal_pause_s, pause_s)
            if index < len(times):
                self._sampled_at = at

    def _gather(self, samples: Callable[[], Iterable[Any]]) -> None:
        packer, failure = msgpack.Packer(default=plain, buf_size=1024), "its stream ended"
        try:
            for sample in samples():
                packed = packer.pack(sample)
                with self._lock:
                    if self._closed:
                        return
                    self._packed += packed[: self._max_bytes + 1]
                    self._times.append(time.monotonic())
                    if len(self._packed) > self._max_bytes:
                        break
        except BaseException as error:
            failure = f"its stream gave {usercode.describe(error)}"
        self._failed_at, self.failure = time.monotonic(), failure


class Windows:
    """Cuts samples into windows that overlap by half, and go on from one period to the next.

    A window belongs to the period of its last sample. None spans two groups, or a gap.
    """

    def __init__(self, segment: int, grouped: bool, max_samples: int) -> None:
        self._segment, self._grouped, self._max_samples = segment, grouped, max_samples
        self.shape = segment, grouped, max_samples
        self._tails: dict[str, list[Any]] = {}

    def screen_and_cut(self, samples: list[Any], job: JobSpec) -> list[Any]:
        """The windows, and None for each sample that is a gap or an error code."""
        grouped = self._grouped
        for i, sample in enumerate(samples):
            if is_code(sample, job, grouped):
                samples[i] = [sample[0], None] if grouped and isinstance(sample, list) else None
        return self.cut(samples) + [None for each in samples if is_gap(each, grouped)]

    def cut(self, samples: list[Any]) -> list[Any]:
        windows = list(self._windows(samples))
        if len(self._tails) + sum(map(len, self._tails.values())) > self._max_samples:
            self._tails.clear()
            raise WorkFailed("its stream has too many groups; group by something coarser")
        return windows

    def _windows(self, samples: list[Any]) -> Iterator[Any]:
        for sample in samples:
            if self._grouped and is_gap(sample):
                self._tails.clear()
                continue
            if self._grouped and not (isinstance(sample, list) and len(sample) == 2):
                raise WorkFailed(f"its sample {sample!r:.60} is not a (group, value) pair")
            group, value = sample if self._grouped else ("", sample)
            tail = self._tails.setdefault(str(group), [])
            if is_gap(value):
                tail.clear()
                continue
            tail.append(value)
            if len(tail) == self._segment:
                yield [group, tail[:]] if self._grouped else tail[:]
                del tail[: self._segment - self._segment // 2]
