"""Checks a spectrum's `sample_rate` against the times in its table.

No column needs to be declared for this, so a column that cannot be read as a clock shows nothing,
and is no error.

The times are those of the round column, and of columns with names such as `t`, `time`, `timestamp`
or `time_ms`. Numbers may be in any unit from nanoseconds to days, unless the name gives one.
Without a unit, numbers that rise by 1 with each row are taken for a count, and show no rate.

A segment's worth of rows with one time may be a burst, if the next time is over a second later or
begins another round. Such rows cannot show a lower rate, so they only get a notice.
"""

import contextlib
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC
from itertools import groupby, repeat
from typing import Any, NamedTuple

from basestation.common.text import shown
from basestation.readings import sample_rate
from basestation.readings.sample_rate import Span
from basestation.scenario.keys import ReadingsKeys
from basestation.tables import times
from basestation.tables.cells import is_missing, is_number
from basestation.tables.columns import Column
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

_CLOCK_NAME = re.compile(
    r"(elapsed|unix|utc|local|sample|rel|up|date)?(time|timestamp|ts|t)|elapsed|unix|date|zeit"
)
# By the seconds in a unit: its name, and other words for it.
_UNITS = {
    1.0: ("seconds", "second", "secs", "sec", "s"),
    1e-3: ("milliseconds", "millis", "msec", "ms"),
    1e-6: ("microseconds", "micros", "usec", "us", "\u03bcs"),
    1e-9: ("nanoseconds", "nanos", "ns"),
    60.0: ("minutes", "min"),
    3600.0: ("hours", "h"),
    86400.0: ("days", "d"),
}
# Alone, `ms` may be a speed, and `minutes` a part of a time.
_UNIT_AS_NAME = re.compile(r"secs?|(milli|micro|nano)?seconds|millis|micros")
# A time of day cannot measure a window that may take a large part of a day.
_LONGEST_WITHOUT_DATE_S = 6 * 3600

# The rows of each unbroken run of samples, by node and group.
Signals = dict[tuple[str, str], list[list[int]]]


class Samples(NamedTuple):
    """Each row's node, round, group and value."""

    nodes: Iterable[str]
    rounds: Iterable[int | None]
    groups: list[str | None] | None
    values: list[Any]


class Sampling(NamedTuple):
    """A spectrum takes windows of `segment` samples, of which `rate` come in a second."""

    segment: int
    rate: float


def may_be_clock(name: str) -> bool:
    """By its name. A capital T is more often a temperature."""
    return name.strip() != "T" and bool(_units(name))


def _units(name: str) -> list[float]:
    """The seconds that a number may stand for in a column of this name. Empty if it is no time."""
    letters = re.sub(r"[\W_]", "", name.casefold())
    if _CLOCK_NAME.fullmatch(letters):
        return list(_UNITS)
    for seconds, words in _UNITS.items():
        if letters in words and _UNIT_AS_NAME.fullmatch(letters):
            return [seconds]
        found = re.fullmatch(rf"({_CLOCK_NAME.pattern})(in)?({'|'.join(words)})", letters)
        # `t_min` is more often a temperature.
        if found and (found[1] != "t" or seconds <= 1):
            return [seconds]
    return []


def check_rate(
    samples: Samples,
    of_rounds: Column | None,
    others: Sequence[Column],
    keys: ReadingsKeys,
    sampling: Sampling,
) -> None:
    """Raises BadInput if the column of rounds, or one of the others, shows another rate.

    A table may have a device's time and a server's. One that agrees with the rate settles it.
    """
    agreed, complaints = set(), dict[tuple[str, str], str]()
    for column in filter(None, (of_rounds, *others)):
        is_round = column is of_rounds
        by_signal = _signals(samples, sampling.segment, across_rounds=is_round)
        clock = _Clock(column, keys, is_round, sampling)
        for signal, spans in clock.spans(by_signal).items():
            complaint = clock.complaint(signal, spans)
            if complaint:
                complaints.setdefault(signal, complaint)
            elif complaint is not None:
                agreed.add(signal)
        if clock.notice:
            log.info("%s", clock.notice)
    for signal, complaint in complaints.items():
        if signal not in agreed:
            raise BadInput(complaint)


def _signals(samples: Samples, segment: int, across_rounds: bool) -> Signals:
    """The runs that are long enough for a window. Rounds end them, unless time runs across."""
    nodes, rounds, groups, values = samples
    rows_of = defaultdict[tuple[str, str, int | None], list[int]](list)
    for row, node, number, group in zip(
        range(len(values)), nodes, rounds, groups or repeat(""), strict=False
    ):
        if number is not None and group is not None:
            rows_of[node, group, None if across_rounds else number].append(row)
    found: Signals = {}
    for (node, group, _), rows in rows_of.items():
        for is_gap, alike in groupby(rows, key=lambda row: values[row] is None):
            run = list(alike)
            if not is_gap and len(run) >= segment:
                found.setdefault((node, group), []).append(run)
    return found


class _Clock:
    """One column, as a measure of time."""

    def __init__(
        self, column: Column, keys: ReadingsKeys, is_round: bool, sampling: Sampling
    ) -> None:
        self._column, self._keys, self._is_round = column, keys, is_round
        self._segment, self._rate = sampling
        self._units = [1.0]
        self.notice = ""

    def spans(self, by_signal: Signals) -> dict[tuple[str, str], list[Span]]:
        """A span runs from one change of the clock to another, so a coarse one is exact there."""
        bounds = {
            signal: [bound for run in runs for bound in self._bounds(run)]
            for signal, runs in by_signal.items()
        }
        cells = self._column.cells
        ends = (
            cells[row]
            for each in bounds.values()
            for first, last, *_ in each
            for row in (first, last)
        )
        at = self._read(list(dict.fromkeys(ends)))
        if not at:
            return {}
        return {
            signal: [
                Span(first, samples, ticks, at[cells[last]] - at[cells[first]])
                for first, last, samples, ticks in each
            ]
            for signal, each in bounds.items()
        }

    def complaint(self, signal: tuple[str, str], spans: list[Span]) -> str | None:
        """Empty if the times agree with the rate, and None if they show nothing."""
        spans = sample_rate.forwards(spans)
        is_unitless = len(self._units) > 1
        if not spans or (is_unitless and sample_rate.counts_rows(spans)):
            return None
        # The unit that fits best is the likeliest, but only a close fit suggests a long one.
        usual = sample_rate.usual_rate(spans)
        misfit = {unit: abs(math.log(usual / unit / self._rate)) for unit in self._units}
        likely = [u for u in self._units if u <= 1 or misfit[u] < 0.1 or not is_unitless]
        unit = min(likely, key=misfit.__getitem__)
        timed = [span._replace(time=span.time * unit) for span in spans]
        deviation = sample_rate.deviation(timed, self._rate)
        if deviation is None:
            return ""
        column = self._column
        whose = "".join(
            f" of {role} {shown(name)}"
            for role, name in zip(("node", "group"), signal, strict=True)
            if name
        )
        found = (
            f"by {column.name}, the samples{whose} come at {deviation.rate:.5g} Hz, "
            f"but sample_rate is {self._rate:g}"
        )
        if deviation.rate < self._rate and self._may_label_bursts(spans):
            self.notice = (
                f"{column.path}: taking the rows of one time for a burst; otherwise, {found}"
            )
            return None
        if is_unitless:
            found += f" (taking {column.name} for {_UNITS[unit][0]})"
        fix = "set sample_rate to the real rate, or resample signals whose rates differ"
        if not self._is_round:
            fix += f"; if {column.name} is not their time, leave its name empty in `columns`"
        return f"{column.path}, line {column.lines[deviation.row]}: {found}; {fix}"

    def _may_label_bursts(self, spans: list[Span]) -> bool:
        """Some loggers give all rows of a recording the time at which it began."""
        span = sorted(spans, key=lambda each: each.samples / each.ticks)[len(spans) // 2]
        if span.samples < self._segment * span.ticks:
            return False
        step = span.time * (self._units[0] if len(self._units) == 1 else 1)
        return step > 1 or (self._is_round and not self._keys.window)

    def _bounds(self, run: list[int]) -> Iterable[tuple[int, int, int, int]]:
        """Each span's first and last row, its samples, and how often the clock changes in it."""
        cells, least = self._column.cells, sample_rate.span_samples(self._segment)
        shown_now, start, ticks = cells[run[0]], None, 0
        for position, row in enumerate(run):
            cell = cells[row]
            if cell == shown_now or not cell:
                continue
            shown_now, ticks = cell, ticks + 1
            if (start is None or position - start >= least) and not is_missing(cell):
                if start is not None:
                    yield run[start], row, position - start, ticks
                start, ticks = position, 0

    def _read(self, cells: list[str]) -> dict[str, float]:
        """Empty unless they are all times. Few are read, unless that leaves their dates unclear."""
        if not cells:
            return {}
        with contextlib.suppress(BadInput):
            return self._times(cells)
        if not times.looks_like_time(cells[0]):
            return {}
        with contextlib.suppress(BadInput):
            return self._times([c for c in dict.fromkeys(self._column.cells) if not is_missing(c)])
        return {}

    def _times(self, cells: list[str]) -> dict[str, float]:
        column = replace(self._column, cells=cells, lines=range(len(cells)))
        form = self._keys.time_format if self._is_round else None
        if form:
            moments = times.read_formatted(column, cells, form)
            is_dated = "%" not in form or times.has_day(form)
        elif is_number(cells[0]):
            self._units = _units(column.name)
            numbers = [number or 0.0 for number in column.numbers()]
            return dict(zip(cells, numbers, strict=True)) if self._units else {}
        else:
            moments = times.read_times(column, cells, self._keys.dates, None)
            is_dated = not times.has_no_date(cells[0])
            if not is_dated and not self._is_round and cells[0].count(":") == 1:
                # These may be minutes and seconds.
                return {}
        if not is_dated and self._segment / self._rate > _LONGEST_WITHOUT_DATE_S:
            return {}
        instants = (each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in moments)
        return dict(zip(cells, instants, strict=True))
