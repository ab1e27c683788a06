"""Rounds from a column of times.

A clock shows the same time again after midnight, and in the hour that ends summer time. Only the
order of the rows tells such times apart, and only within a series: the rows of one node and group.
Times are whole microseconds since 1970; a `wall` time is what the local clock showed.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import accumulate, groupby, pairwise

from basestation.common.text import shown
from basestation.readings import restarts
from basestation.scenario.keys import ReadingsKeys
from basestation.scenario.values import span
from basestation.tables import times, zones
from basestation.tables.columns import Column
from basestation.tables.times import EPOCH, MICROSECOND
from node_agent.errors import BadInput

_MINUTE = 60 * 10**6
_HOUR, _DAY = 60 * _MINUTE, 24 * 60 * _MINUTE
# Readings of several sensors reach one file a little out of order.
_JITTER = _MINUTE
# A window round year 1, which some loggers write for an unset clock, starts before it.
_FIRST, _LAST = ((end - EPOCH) // MICROSECOND for end in (datetime.min, datetime.max))

Rows = Sequence[int]


def rounds_by_time(
    column: Column, cells: list[str], keys: ReadingsKeys, series: Sequence[Column] | None
) -> tuple[list[str], list[int]]:
    """The labels, and each row's round from 1. The column has no empty cell.

    `cells` are its different cells. The `series` columns tell series apart; with None, the order
    of the rows means nothing.
    """
    zone = _zone(keys)
    if keys.time_format:
        moments = times.read_formatted(column, cells, keys.time_format)
        clock_only = "%" in keys.time_format and not times.has_day(keys.time_format)
    else:
        moments = times.read_times(column, cells, keys.dates, zone)
        clock_only = times.has_no_date(cells[0])
    if clock_only and zone:
        raise BadInput(f"{column.path}: timezone needs dates, and {column.name} has none; set date")
    step, zoned = _step(column, keys), moments[0].tzinfo is not None
    for cell, moment in zip(cells, moments, strict=True):
        if (moment.tzinfo is not None) != zoned:
            raise column.refuse(cell, "give a time zone in every row, or in none")
    start = EPOCH.replace(tzinfo=UTC) if zoned else EPOCH
    instants = [(moment - start) // MICROSECOND for moment in moments]
    # A time that ends its interval belongs with the instant before it.
    before = int(keys.time_marks == "end")
    if zoned and not zone and not clock_only:
        _check_local_windows(column, moments, [at - before for at in instants], step)
    if len(cells) < len(column.cells):
        instants = list(map(dict(zip(cells, instants, strict=True)).__getitem__, column.cells))
    in_order = None if keys.time_order == "any" else series
    sensors = restarts.Series(in_order, len(instants))
    if in_order is not None and not clock_only:
        restarts.check_dated(column, [at / 10**6 for at in instants], sensors)
    order = _Order(column, instants, sensors)
    if clock_only:
        instants = order.past_midnight(keys.time_order == "rising")
    elif zone and not zoned:
        instants = order.in_utc(zone, step <= _HOUR)
    elif not zoned and step <= _HOUR:
        order.refuse_repeated_hours()
    if before:
        instants = [at - before for at in instants]
    starts = _local_starts(instants, step, zone) if zone else [at // step * step for at in instants]
    number = {at: n for n, at in enumerate(sorted(set(starts)), 1)}
    labels = _labels(list(number), zone, zoned, clock_only)
    return labels, list(map(number.__getitem__, starts))


def _zone(keys: ReadingsKeys) -> tzinfo | None:
    zone = zones.find_zone(keys.timezone) if keys.timezone else None
    if keys.timezone and not zone:
        raise BadInput(
            f"[readings] timezone cannot be {shown(keys.timezone)}; give a name such as "
            "Europe/Berlin, UTC, or an offset such as +01:00"
        )
    return zone


def _step(column: Column, keys: ReadingsKeys) -> int:
    if not keys.window:
        return 1
    length, of_time = span(keys.window)
    if not of_time:
        raise BadInput(
            f"{column.path}: {column.name} holds times, so window needs a unit; "
            f"write it as {keys.window}s, {keys.window}min or {keys.window}h"
        )
    return max(round(length * 10**6), 1)


def _check_local_windows(
    column: Column, moments: list[datetime], instants: list[int], step: int
) -> None:
    """Days, and parts of a day, may be meant by the file's clock or by UTC."""
    if (15 * _MINUTE) % step == 0 or (_DAY % step and step % _DAY):
        return
    offsets = [moment.utcoffset() for moment in moments]
    shift = {offset: (offset or timedelta(0)) // MICROSECOND % step for offset in set(offsets)}
    if not any(shift.values()):
        return
    pairs = {
        (at // step, (at + shift[offset]) // step)
        for at, offset in zip(instants, offsets, strict=True)
    }
    if any(len(set(windows)) < len(pairs) for windows in zip(*pairs, strict=True)):
        raise BadInput(
            f"{column.path}: windows by the local times in {column.name} differ from those by "
            'UTC; set timezone to your own, such as "Europe/Berlin", or to "UTC"'
        )


class _Order:
    """The wall time of each row, and what the order of the rows says about it."""

    def __init__(self, column: Column, walls: list[int], sensors: restarts.Series) -> None:
        self._column, self._walls, self._sensors = column, walls, sensors

    @property
    def _series(self) -> list[list[int]]:
        return self._sensors.rows

    def _falls(self, rows: Rows) -> list[int]:
        """The positions among these rows at which the clock has gone back."""
        walls = map(self._walls.__getitem__, rows)
        return [i for i, (a, b) in enumerate(pairwise(walls), 1) if b < a - _JITTER]

    def _refuse(self, row: int, why: str) -> BadInput:
        column = self._column
        return BadInput(f"{column.place(row)}: {column.name} {shown(column.cells[row])} {why}")

    def past_midnight(self, rising: bool) -> list[int]:
        """For times of day: if rows are `rising`, each fall starts the next day."""
        walls = self._walls
        falls = [self._falls(rows) for rows in self._series]
        if not rising:
            for rows, found in zip(self._series, falls, strict=True):
                steps = (walls[a] - walls[b] for a, b in pairwise(rows))
                if found and not all(-_JITTER <= step < _DAY // 2 for step in steps):
                    raise self._refuse(
                        rows[found[0]],
                        "is earlier than the time before it, and has no date; set date to the "
                        'column of dates, or time_order = "rising" if midnight has passed, or '
                        '"any" if rows are out of order',
                    )
            return walls
        everyone = range(len(walls))
        parts: Iterable[tuple[Rows, list[int]]] = zip(self._series, falls, strict=True)
        firsts = [walls[rows[0]] for rows in self._series] or [0]
        # Series that are interleaved pass midnight together, even those that start after it.
        shared = self._falls(everyone)
        if 0 < len(shared) <= max(map(len, falls), default=0) or len(falls) == len(walls):
            parts = [(everyone, shared)]
        elif max(firsts) - min(firsts) >= _DAY // 2:
            raise BadInput(
                f"{self._column.path}: nothing shows on which day each node's rows begin; "
                "add a column of dates"
            )
        instants = walls.copy()
        for part, found in parts:
            midnights = set(found)
            passed = accumulate(int(i in midnights) for i in range(len(part)))
            for row, days in zip(part, passed, strict=True):
                instants[row] += days * _DAY
        return instants

    def refuse_repeated_hours(self) -> None:
        hours = {wall // _HOUR for wall in self._walls}
        suspect = {hour for hour in hours if zones.repeats_somewhere(_moment(hour * _HOUR))}
        if again := self._second_passes(suspect, self._refuse_repeat):
            raise self._refuse_repeat(min(again))

    def _refuse_repeat(self, row: int) -> BadInput:
        return self._refuse(
            row,
            "may be in the hour that repeats when summer time ends; set timezone, such as "
            '"Europe/Berlin", or time_order = "any" if equal times are one time',
        )

    def in_utc(self, zone: tzinfo, exact: bool) -> list[int]:
        """Unless it is to be `exact`, both passes of a repeated hour are taken for the first."""
        quarter = 15 * _MINUTE
        offsets, changes = dict[int, int](), dict[int, int]()
        for each in {wall // quarter for wall in self._walls}:
            moment = _moment(each * quarter)
            offsets[each] = (zone.utcoffset(moment) or timedelta(0)) // MICROSECOND
            if change := zones.change_at(moment, zone) // MICROSECOND:
                changes[each] = change
        if skipped := {each for each, change in changes.items() if change < 0}:
            row = next(i for i, wall in enumerate(self._walls) if wall // quarter in skipped)
            raise self._refuse(
                row,
                f"does not exist in {zone}; if the clock keeps no summer time, "
                'set timezone to its offset, such as "+01:00"',
            )
        instants = [wall - offsets[wall // quarter] for wall in self._walls]

        def unclear(row: int) -> BadInput:
            return self._refuse(
                row,
                "is in the hour that repeats, and the order of the rows does not show in which "
                'pass; add offsets to the times, or set time_order = "any" to merge the two',
            )

        for row in self._second_passes({each // 4 for each in changes if exact}, unclear):
            instants[row] += changes.get(self._walls[row] // quarter, 0)
        return instants

    def _second_passes(self, hours: set[int], unclear: Callable[[int], BadInput]) -> list[int]:
        """The rows that show a time in one of these hours for the second time."""
        if not hours:
            return []
        again = [row for rows in self._series for row in self._again(rows, hours, unclear)]
        if again and len(self._series) > 1:
            # Where the series are interleaved, the others place a node that has few readings.
            for visit, _ in self._visits(range(len(self._walls)), hours):
                if len(falls := self._falls(visit)) == 1 and set(again) & set(visit):
                    again += visit[falls[0] :]
        return list(set(again))

    def _again(self, rows: Rows, hours: set[int], unclear: Callable[[int], BadInput]) -> list[int]:
        again: list[int] = []
        for visit, usual in self._visits(rows, hours):
            falls, counts = self._falls(visit), Counter(map(self._walls.__getitem__, visit))
            doubled = not falls and set(counts.values()) == {2 * usual}
            if len(falls) > 1 or (doubled and len(counts) > 1):
                raise unclear(visit[falls[0] if falls else 1])
            again += visit[falls[0] :] if falls else visit[usual:] if doubled else []
        return again

    def _visits(self, rows: Rows, hours: set[int]) -> Iterable[tuple[Rows, int]]:
        """Each run of rows in one of the hours, oldest first, and the rows to a time beside it."""
        walls = self._walls
        first, last = walls[rows[0]], walls[rows[-1]]
        if first > last and len(self._falls(rows)) > len(self._falls(rows[::-1])):
            rows = rows[::-1]
        start = 0
        for hour, run in groupby(walls[row] // _HOUR for row in rows):
            end = start + len(list(run))
            if hour in hours:
                sides = range(start - 1, -1, -1), range(end, len(rows))
                beside = (_run_length(walls[rows[i]] for i in side) for side in sides)
                yield rows[start:end], max(beside)
            start = end


def _run_length(values: Iterable[int]) -> int:
    return next((len(list(run)) for _, run in groupby(values)), 0)


def _moment(at: int) -> datetime:
    return EPOCH + MICROSECOND * min(max(at, _FIRST), _LAST)


def _local(at: int, zone: tzinfo) -> datetime:
    return _moment(min(max(at, _FIRST + _DAY), _LAST - _DAY)).replace(tzinfo=UTC).astimezone(zone)


def _local_starts(instants: list[int], step: int, zone: tzinfo) -> list[int]:
    """Windows follow the local clock. Those of over an hour grow or shrink when it is reset."""
    quarter = 15 * _MINUTE

    @functools.cache
    def offset(quarters: int) -> int:
        return (_local(quarters * quarter, zone).utcoffset() or timedelta(0)) // MICROSECOND

    @functools.cache
    def in_utc(wall: int) -> int:
        return wall - (zone.utcoffset(_moment(wall)) or timedelta(0)) // MICROSECOND

    if step <= _HOUR:
        return [at - (at + offset(at // quarter)) % step for at in instants]
    return [in_utc((at + offset(at // quarter)) // step * step) for at in instants]


def _labels(starts: list[int], zone: tzinfo | None, zoned: bool, clock_only: bool) -> list[str]:
    if zone:
        return [_local(at, zone).isoformat().replace("+00:00", "Z") for at in starts]
    mark = "Z" if zoned else ""
    if not clock_only:
        return [_moment(at).isoformat() + mark for at in starts]
    clocks = [_moment(at).time().isoformat() + mark for at in starts]
    if starts[-1] - starts[0] < _DAY and (zoned or starts[-1] < _DAY):
        return clocks
    return [f"day {at // _DAY + 1} {clock}" for at, clock in zip(starts, clocks, strict=True)]
