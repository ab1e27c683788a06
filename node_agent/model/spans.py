"""Sets of slots, as lists of spans. Each function is linear in time for spans that are in order."""

from collections.abc import Iterable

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
