"""Measures a device's sample rate from the times at which its samples were yielded.

A sample is yielded some time after it was taken: a little if the host is busy, and a lot if it
waited in a FIFO. So only the samples after which the stream had to wait are *marks*, and of
neighbouring marks only the least delayed one counts. Two of those a few seconds apart give a
*span*, with a rate. Most of the recent spans must agree that the rate is wrong, so a single jump,
as when samples were lost, is outvoted. No span crosses an interruption.
"""

import itertools
from array import array
from collections import deque
from typing import NamedTuple

TOLERANCE = 0.01

# Spans come from the last batch, or from this long if that is more.
_HISTORY_S = 10.0
_MIN_MARKS, _MAX_MARKS, _MAX_SPANS = 32, 128, 64
# The marks are divided into parts, and a span reaches from one part to the next but one.
_PARTS = 8
# How late a busy host may yield a sample. The least delayed of several marks is far less late.
_JITTER_S = 0.2
# The share of the spans' time that must agree, and how many spans it takes to be sure.
_MAJORITY, _QUORUM = 0.6, 4
# A driver may take this long to hand over one burst, at whatever rate its bus has.
_BURST_S = 1.0


class WrongRate(NamedTuple):
    per_second: float
    is_sure: bool


class _Mark(NamedTuple):
    number: int
    time: float


class _Span(NamedTuple):
    """`seconds` may be off by `error_s`. It ended `at` that time."""

    samples: int
    seconds: float
    error_s: float
    at: float


class RateMeter:
    """For one group of one channel, whose rate should be `nominal`."""

    def __init__(self, nominal: float) -> None:
        self._nominal = nominal
        self._began = self._judged_at = 0.0
        self._count = self._marked = 0
        # Of the samples since the last interruption: the marks, and those still to be looked at.
        self._marks: list[_Mark] = []
        self._times = array("d")
        self._earlier: deque[_Span] = deque(maxlen=_MAX_SPANS)
        self._has_news = False

    def add(self, time: float) -> None:
        if not self._count:
            self._began = self._judged_at = time
        self._count += 1
        self._times.append(time)
        self._has_news = True

    def interrupt(self) -> None:
        """An unknown number of samples is missing here."""
        if self._times:
            self._mark(self._times[-1])
        self._earlier += self._spans()
        self._marks, self._times = [], array("d")

    def wrong_rate(self, now: float) -> WrongRate | None:
        """None also if no sample has come since the last call, or the rate cannot be measured."""
        if not self._has_news:
            return None
        oldest = min(self._judged_at, now - _HISTORY_S)
        self._has_news, self._judged_at = False, now
        self._mark(now)
        while len(self._marks) > _MIN_MARKS and self._marks[0].time < oldest:
            del self._marks[0]
        spans = [span for span in self._earlier if span.at >= oldest] + self._spans()
        if len(self._marks) > _MAX_MARKS:
            self._marks = self._least_delayed(_MAX_MARKS)
        age_s = now - self._began
        # A span that is much faster than the stream as a whole lies within one burst.
        fastest = 2 * max(self._nominal, self._count / age_s)
        spans = [span for span in spans if span.samples < fastest * span.seconds]
        wrong = self._wrong(spans)
        if len(wrong) >= _QUORUM and age_s >= _BURST_S:
            return WrongRate(_rate(wrong), is_sure=True)
        if self._marked < _MIN_MARKS or age_s < _HISTORY_S:
            # The spans are still so short that their errors could hide a wrong rate.
            wrong = self._wrong([span._replace(error_s=0) for span in spans])
        return WrongRate(_rate(wrong), is_sure=False) if wrong else None

    def _wrong(self, spans: list[_Span]) -> list[_Span]:
        """Those that are too slow, or those that are too fast, if they are the majority."""
        low, high = self._nominal * (1 - TOLERANCE), self._nominal * (1 + TOLERANCE)
        slow = [span for span in spans if span.samples < low * (span.seconds - span.error_s)]
        fast = [span for span in spans if span.samples > high * (span.seconds + span.error_s)]
        wrong = max(slow, fast, key=_seconds)
        return wrong if _seconds(wrong) > _MAJORITY * _seconds(spans) else []

    def _mark(self, now: float) -> None:
        """The last sample stays to be looked at, unless the stream has already waited after it."""
        if not self._times:
            return
        mean_pause_s = (now - self._began) / self._count
        wait_s = min(1 / self._nominal, mean_pause_s) / 2
        first = self._count - len(self._times)
        pauses = itertools.pairwise(itertools.chain(self._times, [now]))
        for number, (time, following) in enumerate(pauses, first):
            if following - time > wait_s:
                self._marks.append(_Mark(number, time))
                self._marked += 1
        kept = 0 if now - self._times[-1] > wait_s else 1
        del self._times[: len(self._times) - kept]

    def _spans(self) -> list[_Span]:
        best = self._least_delayed(_PARTS)
        if len(best) < 2:
            return []
        choices = len(self._marks) / len(best)
        # A driver that polls finds its newest sample up to one sample's time late.
        error_s = _JITTER_S / choices**2 + 1 / self._nominal / choices
        step = 2 if len(best) > 2 else 1
        return [
            _Span(last.number - first.number, last.time - first.time, error_s, last.time)
            for first, last in zip(best, best[step:], strict=False)
        ]

    def _least_delayed(self, parts: int) -> list[_Mark]:
        """One mark from each of so many equal parts of their time, where a part has any."""
        marks = self._marks
        if len(marks) < 2:
            return marks
        start, length_s = marks[0].time, marks[-1].time - marks[0].time

        def part(mark: _Mark) -> int:
            return min(parts - 1, int(parts * (mark.time - start) / length_s))

        def delay(mark: _Mark) -> float:
            return mark.time - mark.number / self._nominal

        return [min(some, key=delay) for _, some in itertools.groupby(marks, part)]


def _seconds(spans: list[_Span]) -> float:
    return sum(span.seconds for span in spans)


def _rate(spans: list[_Span]) -> float:
    return sum(span.samples for span in spans) / _seconds(spans)
