"""Whether samples came at a stated rate, by times that may be coarse, unsteady or interrupted.

A signal is cut into spans of about a quarter of a window. Three things make a span's time differ
from its samples' without making a spectrum wrong:

- A gap, or a clock that is set, spoils one span. It lies far from the others, and is left out.
- A time that is rounded or late lengthens one span and shortens the next, so it cancels in a sum.
- Samples that are delivered in batches look fast between the pauses, and right over longer spans.

Rows that are lost in most windows do shift the frequencies, and so they count as a lower rate.
"""

import math
from collections import Counter
from itertools import groupby
from statistics import median, pstdev
from typing import NamedTuple

from node_agent.sensors.rate import TOLERANCE

_FEWEST_SPANS, _FEW_TICKS = 3, 8
# As many samples as a sensor's own buffer commonly holds.
_LARGEST_BATCH = 32
# A part of a signal has a rate of its own once this many spans, and samples, are off the same way.
_PART_SPANS, _PART_SAMPLES = 12, 500


class Span(NamedTuple):
    """From `row` on, `samples` took this `time`, in which the clock changed `ticks` times."""

    row: int
    samples: int
    ticks: int
    time: float


class Deviation(NamedTuple):
    """From `row` on, the samples come at `rate`."""

    row: int
    rate: float


def span_samples(segment: int) -> int:
    """With a gap in every window, most spans still have none."""
    return max(segment // 4, 2)


def forwards(spans: list[Span]) -> list[Span]:
    """The spans in which time passes, whichever end comes first. Empty if they are no clock's."""
    for direction in (1, -1):
        passing = [s._replace(time=direction * s.time) for s in spans if direction * s.time > 0]
        if len(passing) >= max(_FEWEST_SPANS, 0.8 * len(spans)):
            return passing
    return []


def counts_rows(spans: list[Span]) -> bool:
    return median(span.time / span.samples for span in spans) == 1


def usual_rate(spans: list[Span]) -> float:
    return _rate(_without_gaps(spans))


def deviation(spans: list[Span], rate: float) -> Deviation | None:
    """None unless the spans, with times in seconds, are surely off by over `TOLERANCE`."""
    steady = _without_gaps(spans)
    if _is_near(_rate(steady), rate, TOLERANCE + _uncertainty(steady, spans)):
        return _deviating_part(spans, rate)
    if _are_batches(spans, rate):
        return None
    return Deviation(steady[0].row, _rate(steady))


def _rate(spans: list[Span]) -> float:
    return sum(span.samples for span in spans) / sum(span.time for span in spans)


def _is_near(measured: float, rate: float, tolerance: float) -> bool:
    return abs(measured / rate - 1) <= tolerance


def _grain(spans: list[Span]) -> float:
    """The samples by which a coarse clock may put a span off: one, or a batch of them."""
    sizes = [size for size, _ in Counter(span.samples for span in spans).most_common(2)]
    batch = math.gcd(*sizes) if len(sizes) > 1 else math.gcd(*sizes, _LARGEST_BATCH)
    return min(batch, _LARGEST_BATCH, median(span.samples / span.ticks for span in spans))


def _without_gaps(spans: list[Span]) -> list[Span]:
    intervals = [span.time / span.samples for span in spans]
    usual = median(intervals)
    scatter = median(abs(interval - usual) for interval in intervals)
    rounding = 1.5 * _grain(spans) * usual
    return [
        span
        for span, interval in zip(spans, intervals, strict=True)
        if abs(interval - usual) <= max(6 * scatter, rounding / span.samples)
    ]


def _uncertainty(steady: list[Span], spans: list[Span]) -> float:
    """Of their rate, as a share of it. Errors remain only where a stretch of them ends."""
    if _joined(steady).ticks < _FEW_TICKS:
        # Too few to tell gaps and batches from the rate.
        rates = [_rate([span]) for span in spans]
        return max(rates) / min(rates) - 1 + _LARGEST_BATCH / _joined(steady).samples
    stretches = min(len(steady), len(spans) - len(steady) + 1)
    interval = 1 / _rate(steady)
    scatter = pstdev(span.time - span.samples * interval for span in steady)
    error = max(3 * scatter, _grain(spans) * interval) * math.sqrt(stretches)
    return error / sum(span.time for span in steady)


def _are_batches(spans: list[Span], rate: float) -> bool:
    """Whether the rate is right once the pauses are counted in."""
    at_once = [span for span in spans if _rate([span]) > 4 * rate]
    pauses = [span.time for span in spans if _rate([span]) < rate]
    is_uneven = len(spans) - len(_without_gaps(spans)) > _FEWEST_SPANS
    if not at_once and not is_uneven and _grain(spans) == 1:
        # A few gaps may make up for a high rate by chance.
        return False
    tolerance = TOLERANCE
    if len(pauses) >= _FEWEST_SPANS and 10 * len(at_once) >= len(spans):
        # The signal begins and ends within a batch.
        tolerance += median(pauses) / _joined(spans).time
    if _is_near(_rate(spans), rate, tolerance):
        return True
    while len(spans) > 2 * _FEWEST_SPANS:
        spans = [_joined(spans[start : start + 2]) for start in range(0, len(spans), 2)]
        if _is_near(usual_rate(spans), rate, TOLERANCE):
            return True
    return False


def _joined(spans: list[Span]) -> Span:
    _, samples, ticks, times = zip(*spans, strict=True)
    return Span(spans[0].row, sum(samples), sum(ticks), sum(times))


def _deviating_part(spans: list[Span], rate: float) -> Deviation | None:
    """As when a logger was restarted with another setting."""

    def delay(span: Span) -> float:
        return span.time - span.samples / rate

    def side(index: int) -> float:
        span = spans[index]
        return 0 if _is_near(_rate([span]), rate, TOLERANCE) else math.copysign(1, delay(span))

    for is_off, alike in groupby(range(len(spans)), key=side):
        indices = list(alike)
        first, last = indices[0], indices[-1]
        part = spans[first : last + 1]
        if not is_off or len(part) < _PART_SPANS or _joined(part).samples < _PART_SAMPLES:
            continue
        gained = -delay(_joined(part))
        beside = [spans[at] for at in (first - 1, last + 1) if 0 <= at < len(spans)]
        # After a pause, the samples that waited come at once.
        if not any(gained / 2 < delay(span) < 2 * gained for span in beside):
            return Deviation(_without_gaps(part)[0].row, usual_rate(part))
    return None
