"""Sets of slots, as lists of spans. Each function is linear in time for spans that are in order."""

import bisect
from collections.abc import Iterable
from operator import itemgetter

# The first and the last of some consecutive slots.
Span = tuple[int, int]


def merged(spans: Iterable[Span]) -> list[Span]:
    """The same slots, in order, in as few spans as possible."""
    result: list[Span] = []
    for first, last in sorted(spans):
        if result and first <= result[-1][1] + 1:
            result[-1] = result[-1][0], max(last, result[-1][1])
        elif first <= last:
            result.append((first, last))
    return result


def without(these: Iterable[Span], those: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    gaps = merged(those)[::-1]
    for first, last in merged(these):
        while gaps and gaps[-1][0] <= last:
            start, end = gaps[-1]
            if first < start:
                result.append((first, start - 1))
            first = max(first, end + 1)
            if end > last:
                # It may reach into the next span too.
                break
            gaps.pop()
        if first <= last:
            result.append((first, last))
    return result


def common(these: Iterable[Span], those: Iterable[Span]) -> list[Span]:
    spans = list(these)
    return without(spans, without(spans, those))


def length(spans: Iterable[Span]) -> int:
    """The number of slots in spans that do not overlap."""
    return sum(last - first + 1 for first, last in spans)


def clipped(spans: list[Span], first: int, last: int) -> list[Span]:
    """The part from `first` to `last` of spans that are merged, in time linear in that part."""
    start = bisect.bisect_left(spans, first, key=itemgetter(1))
    end = bisect.bisect_right(spans, last, key=itemgetter(0))
    part = spans[start:end] if first <= last else []
    if part:
        part[0] = max(first, part[0][0]), part[0][1]
        part[-1] = part[-1][0], min(last, part[-1][1])
    return part
