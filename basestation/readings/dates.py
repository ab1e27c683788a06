"""Finds the dates that a column of rounds lacks or hides, so that days do not merge."""

import functools
import re
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from basestation.common.text import listed, shown
from basestation.scenario.keys import ReadingsKeys
from basestation.scenario.values import span
from basestation.tables import times
from basestation.tables.cells import as_number, folded, is_missing, is_number
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from node_agent.errors import BadInput

_DOTTED = re.compile(r"\s*([01]?\d|2[0-4])\.[0-5]\d(?P<seconds>\.[0-5]\d)?\s*")
# 10h05, 10-05-00, 10.05 and the like.
_ANY_CLOCK = re.compile(r"\s*([01]?\d|2[0-4])[.h_ -][0-5]\d(\D[0-5]\d(\D\d*)?)?\s*")
_PADDED_CLOCK = re.compile(r"([01]\d|2[0-3])([0-5]\d){1,2}")
_DIGITS = re.compile(r"\s*\d{1,6}\s*")
_CLOCK_NAMES = ("time", "hhmm", "hhmmss", "hour", "clock", "hora", "heure", "zeit", "uhrzeit")
_DAY_NAMES = ("day", "doy", "dayofyear", "weekday")
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_COMPACT_DAY = re.compile(r"\s*(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}\s*")
# As a spreadsheet counts days, these are the years 1982 to 2064.
_SERIAL_DAYS = (30_000, 60_000)


def _is_dotted_clock(cell: str) -> bool:
    return bool((found := _DOTTED.fullmatch(cell)) and found["seconds"])


def are_dotted_clocks(column: Column, sample: list[str]) -> bool:
    """10.05.24 may be either. It is a date unless its end is 00, or is what changes most."""
    if not all(map(_is_dotted_clock, sample)):
        return False
    if not all(map(times.looks_like_time, sample)):
        return True
    starts, _, ends = zip(*(cell.strip().rpartition(".") for cell in sample), strict=True)
    if "00" in ends or len(set(starts)) < len(set(ends)):
        raise column.refuse(
            sample[0], 'a time or a date? Set time_format = "%H.%M.%S", or dates = "day-first"'
        )
    return False


def padded_clock(cells: list[str]) -> str | None:
    """The format of times of day such as 0030, which are numbers but for their leading zero."""
    form = {4: "%H%M", 6: "%H%M%S"}.get(len(cells[0]))
    alike = (len(c) == len(cells[0]) and _PADDED_CLOCK.fullmatch(c) for c in cells)
    return form if form and all(alike) and min(cells) < "1" and max(cells) >= "01" else None


def date_columns(table: Table, round_at: int, keys: ReadingsKeys) -> list[int]:
    """If the rounds look like times of day, the columns that may hold their dates."""

    def sample(at: int) -> list[str]:
        rows = (row.cells for row in table.dialect.sample)
        return [row[at] for row in rows if at < len(row) and not is_missing(row[at])]

    def is_clock(cell: str) -> bool:
        named = folded(table.names[round_at]) in _CLOCK_NAMES
        digits = (named and _DIGITS.fullmatch(cell)) or _ANY_CLOCK.fullmatch(cell)
        return bool(digits) or times.has_no_date(cell)

    def is_date(cell: str) -> bool:
        written = not is_number(cell) and times.looks_like_time(cell) and not is_clock(cell)
        of_day = re.search(r"\d:\d", cell) and not re.search(r"[ T]0?0:00", cell)
        return (written and not of_day) or bool(_COMPACT_DAY.fullmatch(cell))

    clocks = sample(round_at)
    if keys.time_format:
        lacking = "%" in keys.time_format and not times.has_day(keys.time_format)
    else:
        lacking = 2 * sum(map(is_clock, clocks)) >= len(clocks)
    if not lacking:
        return []
    if (named := table.find("date")) not in (None, round_at):
        return [named or 0]
    others = (at for at in range(len(table.names)) if at != round_at)
    return [
        at
        for at in others
        if folded(table.names[at]) in _DAY_NAMES
        or 2 * sum(map(is_date, cells := sample(at)[:9])) > len(cells)
    ]


def with_dates(clock: Column, days: list[Column], keys: ReadingsKeys) -> Column:
    """The column that `date` names, or that is called so, is joined on. Others are a question."""
    cells = [cell for cell in dict.fromkeys(clock.cells) if not is_missing(cell)][:100]
    changing = [day for day in days if sum(not is_missing(c) for c in set(day.cells)) > 1]
    if not keys.date:
        plain = any(map(times.has_no_date, cells))
        dotted = all(map(_is_dotted_clock, cells)) and bool(changing or keys.window)
        if keys.time_format or folded(days[0].name) != "date" or not (plain or dotted):
            stated = plain or keys.time_format or folded(clock.name) in _CLOCK_NAMES
            likely = stated or all(
                _ANY_CLOCK.fullmatch(c) or is_missing(c) for c in set(clock.cells)
            )
            if likely and changing and not keys.time_order and not _runs_on(clock, changing[0]):
                raise BadInput(
                    f"{clock.path}: {clock.name} has no date, so the days in "
                    f"{listed(day.name for day in changing)} would merge; set date to that column, "
                    'or time_order = "any" to merge them'
                )
            return clock
    if keys.time_format and not times.has_day(keys.time_format):
        raise BadInput(
            "[readings] with a date column, time_format describes the date, a space and the time, "
            'as in "%Y-%m-%d %H%M"'
        )
    day, tidy = days[0], str.strip if keys.time_format else functools.cache(times.with_colons)
    joined = [
        "" if is_missing(c) or is_missing(d) else f"{d.strip()} {tidy(c)}"
        for d, c in zip(day.cells, clock.cells, strict=True)
    ]
    return replace(clock, name=f"{day.name} and {clock.name}", cells=joined)


def _runs_on(clock: Column, day: Column) -> bool:
    """Whether each day's numbers lie above those of the day before, as elapsed time does."""
    counts: dict[str, list[float]] = {}
    for name, cell in dict.fromkeys(zip(day.cells, clock.cells, strict=True)):
        if not is_missing(cell) and not is_missing(name):
            if (number := as_number(cell, "point")) is None:
                return False
            counts.setdefault(name, []).append(number)
    return all(max(before) < min(after) for before, after in pairwise(counts.values()))


def check_numeric_window(column: Column, sample: list[str], window: str) -> None:
    """Refuse a window that takes dates which are written as numbers for a count of seconds."""
    length, of_time = span(window)
    first = sample[0].strip()
    if all(map(_COMPACT_DAY.fullmatch, sample)) and _is_compact(first):
        # Cutting off whole digits does give hours or days.
        wrong, form = str(length).rstrip("0") != "1" and len(first) > 8, _COMPACT[len(first)]
        wrong |= len(first) == 8 and length not in (1, 100, 10_000)
    elif all(_is_serial(cell) for cell in sample):
        dated = "date" in folded(column.name) or not all(c.strip().isdecimal() for c in sample)
        wrong, form = dated and length >= 60, "spreadsheet"
    else:
        digits = len(re.split(r"[.,]", first)[0])
        wrong, form = False, {13: "unix-ms", 16: "unix-us", 19: "unix-ns"}.get(digits, "")
        form = "unix" if digits in (9, 10) else form
    if form and (wrong or of_time):
        raise BadInput(
            f"{column.path}: {column.name} holds numbers, not dates, unless you say how they are "
            f'written; if {shown(first)} is a time, set time_format = "{form}" and a window with '
            "a unit, such as 1h"
        )
    if of_time:
        raise BadInput(
            f"{column.path}: {column.name} holds numbers, not dates, so window cannot be "
            f"{window!r}; give it in the column's own unit, or set time_format if they are times"
        )


def _is_compact(cell: str) -> bool:
    try:
        return bool(datetime.strptime(cell[:8], _COMPACT[8])) and cell[8:10] <= "24"
    except ValueError:
        return False


def _is_serial(cell: str) -> bool:
    found = re.fullmatch(r"\s*(\d{5})([.,]\d+)?\s*", cell)
    return bool(found and _SERIAL_DAYS[0] <= int(found[1]) < _SERIAL_DAYS[1])
