"""A sensor that runs on between rounds: its samples are gathered, and cut into periods."""

import bisect
import threading
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgpack

from node_agent.model.config import RunConfig
from node_agent.model.work import WorkFailed
from node_agent.readings.values import is_code, is_gap, plain
from node_agent.runtime import usercode


class SampleStream:
    """Runs the user's generator on a thread, and holds up to `max_bytes` of packed samples.

    Each sample is taken once, by the first `take` whose instant is after its arrival.
    """

    def __init__(self, samples: Callable[[], Iterable[Any]], max_bytes: int) -> None:
        self._max_bytes, self._lock = max_bytes, threading.Lock()
        self._packed, self._times = bytearray(), array("d")
        self.failure: str | None = None
        self._closed = False
        threading.Thread(target=self._gather, args=(samples,), daemon=True).start()

    def take(self, until: float) -> list[Any]:
        """Raises WorkFailed once the stream has broken off, since the period is not whole."""
        with self._lock:
            if self.failure:
                raise WorkFailed(f"{self.failure}; samples discarded: {len(self._times):,}")
            count = bisect.bisect_left(self._times, until)
            unpacker = msgpack.Unpacker(strict_map_key=False, max_buffer_size=len(self._packed))
            unpacker.feed(self._packed)
            try:
                samples = [unpacker.unpack() for _ in range(count)]
            except (TypeError, ValueError) as error:
                self.failure = f"its samples were refused: {error}"
                raise WorkFailed(self.failure) from None
            del self._packed[: unpacker.tell()], self._times[:count]
        return samples

    def close(self) -> None:
        """The generator is closed when it next yields."""
        self._closed = True

    def _gather(self, samples: Callable[[], Iterable[Any]]) -> None:
        packer, failure = msgpack.Packer(default=plain, buf_size=1024), "its stream ended"
        try:
            for sample in samples():
                packed = packer.pack(sample)
                if self._closed:
                    return
                if len(self._packed) + len(packed) > self._max_bytes:
                    failure = (
                        f"its stream gave more in one period than the {self._max_bytes:,} bytes "
                        "of its spool, so give fewer samples or raise --spool-mb"
                    )
                    break
                with self._lock:
                    self._packed += packed
                    self._times.append(time.monotonic())
        except BaseException as error:
            failure = f"its stream gave {usercode.describe(error)}"
        self.failure = failure


class Windows:
    """Cuts samples into windows that overlap by half, and go on from one period to the next.

    A window belongs to the period of its last sample. None spans two groups, or a gap.
    """

    def __init__(self, segment: int, grouped: bool, max_samples: int) -> None:
        self._segment, self._grouped, self._max_samples = segment, grouped, max_samples
        self.shape = segment, grouped, max_samples
        self._tails: dict[str, list[Any]] = {}

    def screen_and_cut(self, samples: list[Any], config: RunConfig) -> list[Any]:
        """The windows, and None for each sample that is a gap or an error code."""
        grouped = self._grouped
        for i, sample in enumerate(samples):
            if is_code(sample, config, grouped):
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
