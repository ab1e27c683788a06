"""Holds a stream's samples until they are taken, and finds the times in which it did not run.

A hung driver and a slow stream are both silent, so a pause counts as a stall unless the stream has
shown that such pauses are its habit. The wait for its first sample shows nothing, and nor does a
pause in which it was restarted. So neither a slow start nor an early hang can excuse a later one.

A slow stream may pause for three times as long as it usually does, once two such pauses take nine
tenths of its time, or five take two thirds. If a steady stream falls silent just before a period
ends, its node waits to see whether that is a stall.

Of several channels, one can stall by itself once it has come three times since the agent started.
Its pause must also be three times as long as any before, stalls aside.
"""

import bisect
import itertools
from array import array
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from node_agent.model.work import SILENT_CHANNEL, WorkFailed
from node_agent.sensors.batch import Gap

# A pause is no stall up to this share of `patience`, or up to this many of the usual pauses.
_OF_PATIENCE, _OF_USUAL = 0.2, 3
_PAUSES_REMEMBERED = 32
_SAMPLES_FOR_A_PACE = 3
# The longest recent pause shrinks by this share of the time that passes.
_FADING = 0.05
# Begins the reason of the gap before a stream's first sample.
NOT_YET = "its stream gave nothing in its first"


class Stretch(NamedTuple):
    """A stream's packed samples, from `since` until just before `until`.

    `breaks` has the index of the sample after each gap, even if that sample has yet to come.
    """

    since: float
    until: float
    times: Sequence[float]
    packed: bytes
    gaps: list[Gap]
    breaks: list[int]
    lost: str


class _Failure(NamedTuple):
    at: float
    reason: str


class Habit:
    """Long pauses are usual if two take nine tenths of a stream's time, or five two thirds."""

    def __init__(self) -> None:
        # Each of the last long pauses, and for how long the stream ran steadily before it.
        self._pauses: deque[tuple[float, float]] = deque(maxlen=_PAUSES_REMEMBERED)
        self._steady_s = 0.0
        # Of the recent pauses, none of which counts as longer than a stall's least length.
        self.longest_s = 0.0

    def learn(self, pause_s: float, patience: float) -> None:
        faded_s = self.longest_s - _FADING * pause_s
        self.longest_s = max(faded_s, min(pause_s, _OF_PATIENCE * patience))
        if pause_s > _OF_PATIENCE * patience / 2:
            self._pauses.append((pause_s, self._steady_s))
            self._steady_s = 0.0
        else:
            self._steady_s += pause_s

    def stall_s(self, patience: float) -> float:
        """A longer pause is a stall."""
        least_s = _OF_PATIENCE * patience
        pauses = sorted((pause_s for pause_s, _ in self._pauses), reverse=True)
        if len(pauses) < 2:
            return least_s
        # The longest ones may have been stalls themselves.
        usual_s = pauses[max(1, len(pauses) // 4)]
        paused_s = sum(min(pause_s, usual_s) for pause_s in pauses)
        steady_s = self._steady_s + sum(before_s for _, before_s in self._pauses)
        # Two stalls can follow each other by chance.
        times_steady = 2 if len(pauses) >= 5 else 9
        if paused_s < times_steady * steady_s:
            return least_s
        return max(least_s, _OF_USUAL * usual_s)


class ChannelPace:
    """Finds the stalls of one job's channel, in a stream whose other channels may go on.

    A node need not have every channel, and one may be slow or irregular. So a channel is judged
    only after its third sample, and may also pause for three times as long as it has done before.
    """

    def __init__(self, job: int, channel: str) -> None:
        self._job, self._channel = job, channel
        self._habit, self._longest_s = Habit(), 0.0
        self._samples, self._last = 0, 0.0

    def gaps(
        self, stretch: Stretch, indices: Sequence[int], values: list[Any], patience: float
    ) -> dict[int, Gap]:
        """By the index of the sample that follows. `values` are at those `indices`."""
        gaps = {}
        for index, value in zip(indices, values, strict=True):
            # None may have stood for a whole dict, and so does not show that the channel exists.
            if value is None and not self._samples:
                continue
            time = stretch.times[index]
            gap = self._gap(stretch.since, time, patience)
            if gap:
                gaps[index] = gap
            if self._samples:
                self._habit.learn(time - self._last, patience)
            if self._samples and not gap:
                self._longest_s = max(self._longest_s, time - self._last)
            self._samples, self._last = self._samples + 1, time
        gap = self._gap(stretch.since, stretch.until, patience)
        if gap:
            gaps[len(stretch.times)] = gap
        return gaps

    def _gap(self, since: float, until: float, patience: float) -> Gap | None:
        """If the pause from the last sample to `until` is a stall, its part from `since` on."""
        pause_s = until - self._last
        if self._samples < _SAMPLES_FOR_A_PACE or pause_s <= _OF_USUAL * self._longest_s:
            return None
        if pause_s <= self._habit.stall_s(patience):
            return None
        reason = f"{SILENT_CHANNEL} {self._channel!r} for {pause_s:,.1f} s"
        return Gap(max(since, self._last), until, reason, self._job)


class SampleBuffer:
    """The samples of a stream that was first started at `began`, through all its restarts.

    Each sample is taken once, by the first `take` whose instant is after the sample's time.
    """

    def __init__(self, began: float, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._taken_until = began
        # A sample's bytes end at its entry in `_ends`.
        self._packed, self._times, self._ends = bytearray(), array("d"), array("I")
        # By the index of the sample that follows.
        self._failures: dict[int, _Failure] = {}
        # The time of the last sample that was taken, or of the start if there is none.
        self._previous, self._has_sampled = began, False
        self._habit = Habit()
        self._lost = ""

    def add(self, time: float, sample: bytes) -> None:
        """If it overflows, it drops all that it held, and raises WorkFailed."""
        if len(self._packed) + len(sample) > self._max_bytes:
            self._overflow(time)
            raise WorkFailed(self._lost)
        # The stream may have been held up between reading the clock and handing the sample over.
        self._times.append(max(time, self._taken_until))
        self._packed += sample
        self._ends.append(len(self._packed))

    def fail(self, time: float, reason: str) -> None:
        """The stream does not run from then until its next sample."""
        first = self._failures.get(len(self._times))
        self._failures[len(self._times)] = _Failure(first.at if first else time, reason)

    def may_be_stalling(self, until: float, now: float, patience: float) -> bool:
        """Whether an unusual pause began before `until`, and may yet turn out to be a stall."""
        if len(self._times) in self._failures or not (self._times or self._has_sampled):
            return False
        last = self._times[-1] if self._times else self._previous
        is_unusual = until - last > 2 * self._habit.longest_s
        return is_unusual and now - last <= _OF_PATIENCE * patience

    def take(self, until: float, now: float, patience: float) -> Stretch:
        since = self._taken_until
        if until <= since:
            return Stretch(since, since, array("d"), b"", [], [], "")
        count = bisect.bisect_left(self._times, until)
        times = self._times[:count]
        self._learn(times, patience)
        gaps = self._gaps(times, until, now, patience)
        clipped = [
            Gap(max(gap.since, since), min(gap.until, until), gap.reason) for gap in gaps.values()
        ]
        lost, self._lost = self._lost, ""
        self._taken_until = until
        if times:
            self._previous, self._has_sampled = times[-1], True
        return Stretch(since, until, times, self._remove(count), clipped, list(gaps), lost)

    def _learn(self, times: Sequence[float], patience: float) -> None:
        pauses = itertools.pairwise(itertools.chain([self._previous], times))
        for index, (start, end) in enumerate(pauses):
            if (index or self._has_sampled) and index not in self._failures:
                self._habit.learn(end - start, patience)

    def _gaps(
        self, times: Sequence[float], until: float, now: float, patience: float
    ) -> dict[int, Gap]:
        """By the index of the sample that follows. The last pause is judged by all its length."""
        gaps, stall_s = {}, self._habit.stall_s(patience)
        following = self._times[len(times)] if len(times) < len(self._times) else now
        pauses = itertools.pairwise(itertools.chain([self._previous], times, [following]))
        for index, (start, end) in enumerate(pauses):
            pause_s, failure = end - start, self._failures.get(index)
            if failure and failure.at >= until:
                pause_s = failure.at - start
            if failure and failure.at < until:
                has_stalled = failure.at - start > stall_s
                gaps[index] = Gap(start if has_stalled else failure.at, end, failure.reason)
            elif pause_s > stall_s and (index or self._has_sampled):
                gaps[index] = Gap(start, end, f"its stream stalled for {pause_s:,.1f} s")
            elif pause_s > stall_s:
                gaps[index] = Gap(start, end, f"{NOT_YET} {pause_s:,.1f} s")
        return gaps

    def _remove(self, count: int) -> bytes:
        size = self._ends[count - 1] if count else 0
        packed = bytes(self._packed[:size])
        del self._packed[:size], self._times[:count]
        self._ends = array("I", (end - size for end in self._ends[count:]))
        self._failures = {
            index - count: failure for index, failure in self._failures.items() if index >= count
        }
        return packed

    def _overflow(self, time: float) -> None:
        self._lost = (
            f"its stream gave more at a time than the {self._max_bytes:,} bytes of its spool, so "
            f"give fewer samples or raise --spool-mb; samples discarded: {len(self._times) + 1:,}"
        )
        starts = [time, *self._times[:1], *(failure.at for failure in self._failures.values())]
        self._packed, self._times, self._ends = bytearray(), array("d"), array("I")
        self._failures = {0: _Failure(min(starts), self._lost)}
