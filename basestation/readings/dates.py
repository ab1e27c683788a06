"""Finds the dates that a column of rounds lacks or hides, so that days do not merge.

Numbers in a `year`, `month`, `week` or `day` column, or under 100 in `round` or `epoch`, are never
times of day.
"""

import re
from dataclasses import replace
from itertools import pairwise

from basestation.common.text import listed, shown
from basestation.scenario.keys import ReadingsKeys
from basestation.scenario.values import span
from basestation.tables import times
from basestation.tables.cells import as_number, folded, is_missing, is_number
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from node_agent.errors import BadInput

_DOTTED = re.compile(r"\s*([01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d\s*")
# 10h05, 10-05-00, 10.05 and the like.
_ANY_CLOCK = re.compile(r"\s*([01]?\d|2[0-4])[.h_ -][0-5]\d(\D[0-5]\d(\D\d*)?)?\s*")
_PADDED_CLOCK = re.compile(r"([01]\d|2[0-3])([0-5]\d){1,2}")
_DIGITS = re.compile(r"\s*\d{1,6}\s*")
# An hour, or a clock that is stored as a number: 9, 930 or 93000.
_NUMERIC_CLOCK = re.compile(r"\s*(\d|([01]?\d|2[0-4])?([0-5]\d){1,2})(\.0)?\s*")
_CLOCK_NAMES = ("time", "hhmm", "hhmmss", "hour", "clock", "hora", "heure", "zeit", "uhrzeit")
_DAY_NAMES = ("day", "dd", "dy", "doy", "dayofyear", "jday", "julianday", "weekday")
_AFTER_YEAR = r"(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?(\.\d+)?\s*"
_STAMPS = {
    "%Y": re.compile(rf"\s*(19|20)\d\d{_AFTER_YEAR}"),
    # Ten digits that begin with 1 are Unix time.
    "%y": re.compile(rf"\s*([23]\d|(?=\d{{12}})\d\d){_AFTER_YEAR}"),
}
# As a spreadsheet counts days, these are the years 1982 to 2064.
_SERIAL_DAYS = (30_000, 60_000)


def are_dotted_clocks(column: Column, sample: list[str]) -> bool:
    """10.05.24 may be either. It is a date unless its end is 00, or is what changes most."""
    if not all(map(_DOTTED.fullmatch, sample)):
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
        return (written and not of_day) or bool(_STAMPS["%Y"].fullmatch(cell))

    clocks = sample(round_at)
    if keys.time_format:
        lacking = "%" in keys.time_format and not times.has_day(keys.time_format)
    else:
        lacking = 2 * sum(map(is_clock, clocks)) >= len(clocks)
    if not lacking and (keys.time_format or not _may_be_clocks(table.names[round_at], clocks)):
        return []
    if lacking and (named := table.find("date")) not in (None, round_at):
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
    if not keys.date:
        cells = [cell for cell in dict.fromkeys(clock.cells) if not is_missing(cell)]
        plain = any(map(times.has_no_date, cells[:100]))
        if keys.time_format or folded(days[0].name) != "date" or not plain:
            stated = bool(plain or keys.time_format or folded(clock.name) in _CLOCK_NAMES)
            if not keys.time_order and (stated or _may_be_clocks(clock.name, cells)):
                _check_days_apart(clock, days, stated)
            return clock
        days = days[:1]
    widths = {len(cell.strip()) for cell in set(clock.cells) if _DIGITS.fullmatch(cell)}
    if not times.has_day(keys.time_format) if keys.time_format else len(widths) > 1:
        raise BadInput(
            "[readings] with a date column, set time_format to describe the date, a space and "
            'the time, as in "%Y-%m-%d %H%M"'
        )
    joined = [
        "" if any(map(is_missing, row)) else " ".join(map(str.strip, row))
        for row in zip(*(each.cells for each in (*days, clock)), strict=True)
    ]
    return replace(clock, name=" and ".join(each.name for each in (*days, clock)), cells=joined)


def _may_be_clocks(name: str, cells: list[str]) -> bool:
    small = (len(cell.strip().removesuffix(".0")) < 3 for cell in cells)
    counted = folded(name) in ("round", "epoch") and all(small)
    if counted or folded(name) in ("year", "month", "week", *_DAY_NAMES):
        return False
    return all(_NUMERIC_CLOCK.fullmatch(cell) or _ANY_CLOCK.fullmatch(cell) for cell in cells)


def _check_days_apart(clock: Column, days: list[Column], stated: bool) -> None:
    changing = [day for day in days if sum(not is_missing(c) for c in set(day.cells)) > 1]
    if changing and not _runs_on(clock, changing[0], stated):
        raise BadInput(
            f"{clock.path}: {clock.name} has no date, so the days in "
            f"{listed(day.name for day in changing)} would merge; set date to that column "
            '(or to several, as "year + day"), or time_order = "any" to merge them'
        )


def _runs_on(clock: Column, day: Column, stated: bool) -> bool:
    """Whether each day's numbers lie above those of the day before, as elapsed time does.

    Unless they are `stated` to be times, they may count rounds, of which one spans midnight.
    """
    counts: dict[str, list[float]] = {}
    for name, cell in dict.fromkeys(zip(day.cells, clock.cells, strict=True)):
        if not is_missing(cell) and not is_missing(name):
            if (number := as_number(cell, "point")) is None:
                return False
            counts.setdefault(name, []).append(number)
    days = list(counts.values())
    if not stated and all(a > b for each in days for a, b in pairwise(each)):
        # The newest rows come first, unless each day has only one number.
        days = days[::-1] if any(len(each) > 1 for each in days) else days
    values = set[float]().union(*days)
    counter = not stated and 1 < len(values) == max(values) - min(values) + 1
    return all(max(before) < min(after) + counter for before, after in pairwise(days))


def check_numeric_window(column: Column, sample: list[str], window: str) -> None:
    """Refuse a window that takes dates which are written as numbers for a count of seconds."""
    length, of_time = span(window)
    first = sample[0].strip()
    digits = len(re.split(r"[.,]", first)[0])
    if year := next((y for y, stamp in _STAMPS.items() if all(map(stamp.fullmatch, sample))), ""):
        rest = "%m%d%H%M%S"[: digits - (4 if year == "%Y" else 2)]
        # Cutting off whole digits does give hours or days.
        whole = str(length).rstrip("0") == "1" if "%H" in rest else length in (1, 100, 10_000)
        wrong, form = not whole, year + rest + ".%f" * ("." in first)
    elif all(days := list(map(_serial_day, sample))):
        # Whole numbers in this range may as well count seconds, if they fill a window.
        named = "date" in folded(column.name) or folded(column.name) in _DAY_NAMES
        dated = named or not all(c.strip().isdecimal() for c in sample)
        wrong, form = length >= 60 and bool(dated or max(days) - min(days) < length), "spreadsheet"
    else:
        units = {9: "unix", 10: "unix", 13: "unix-ms", 16: "unix-us", 19: "unix-ns"}
        wrong, form = False, units.get(digits, "")
    if form and (wrong or of_time):
        raise BadInput(
            f"{column.path}: {column.name} holds numbers, not dates, unless you say how they are "
            f'written; if {shown(first)} is a time, set time_format = "{form}" and a window with '
            "a unit, such as 1h" + '; if it counts seconds, the format is "unix"' * wrong
        )
    if of_time:
        raise BadInput(
            f"{column.path}: {column.name} holds numbers, not dates, so window cannot be "
            f"{window!r}; give it in the column's own unit, or set time_format if they are times"
        )


def _serial_day(cell: str) -> int:
    """The day that a spreadsheet would mean by this number, or 0."""
    found = re.fullmatch(r"\s*(\d{5})([.,]\d+)?\s*", cell)
    return int(found[1]) if found and _SERIAL_DAYS[0] <= int(found[1]) < _SERIAL_DAYS[1] else 0
