"""What a cell says about a date and a time: in the usual forms, or in one that the user states."""

import functools
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from basestation.tables.columns import Column
from basestation.tables.zones import named_zone

EPOCH = datetime(1970, 1, 1)
_UNIX_EPOCH = EPOCH.replace(tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(days=1)
# How many microseconds each counts.
_UNIX_FORMATS = {"unix": 1e6, "unix-ms": 1e3, "unix-us": 1, "unix-ns": 1e-3}

_CLOCK = re.compile(
    r"(?P<day>.*?)[ T,]*(?<![\d:])(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?P<half>[AP]M(?![A-Z]))?\s*(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?(?P<name>[^:]*(?::\d\d)?)",
    re.IGNORECASE,
)
# fromisoformat would take the minutes of 10.05 for a fraction, and those of 10-05 for an offset.
_FALSE_ISO = re.compile(r"\d{4}-\d\d-\d\d.\d\d(-|(:\d\d)?[.,]0*[1-9])")
_DOTTED_DAY = re.compile(r"\s*\d\d?\.\d\d?\.\d{4}")
_SHORT_DAY = re.compile(r"\s*\d\d[-/.]\w+[-/.]\d\d(?!\d)")
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_ORDERS = {
    "day-first": ("%d %b %y", "%d %m %Y", "%d %m %y"),
    "month-first": ("%d %b %y", "%m %d %Y", "%m %d %y"),
    "year-first": ("%y %b %d", "%y %m %d"),
}
_YEAR_FIRST = 'is the year first or last? Set dates = "year-first", "day-first" or "month-first"'


def looks_like_time(cell: str) -> bool:
    """Zone names also occur in other text, so they do not count."""
    clock = _CLOCK.fullmatch(cell.strip()) if len(cell) < 80 else None
    return not (clock and clock["name"]) and any(_parse(cell, order) for order in _ORDERS)


def has_no_date(cell: str) -> bool:
    clock = _CLOCK.fullmatch(cell.strip()) if len(cell) < 80 else None
    return bool(clock and not clock["day"] and not re.search(r"\d[-/. ]", clock["name"]))


def read_times(
    column: Column, cells: list[str], order: str | None, zone: tzinfo | None
) -> list[datetime]:
    """Times in the usual forms. `zone` tells what an abbreviation such as IST stands for."""

    def read(order: str) -> list[datetime | None]:
        return [_parse(cell, order, zone) for cell in cells]

    orders = [order] if order else ["day-first", "month-first"]
    # Nobody puts the month first in 2024-02-01 or in 01.02.2024.
    if all(cell[4:5] == "-" or _DOTTED_DAY.match(cell) for cell in cells):
        orders = orders[:1]
    readings = list(map(read, orders))
    best = min(readings, key=lambda each: each.count(None))
    if not order and _SHORT_DAY.match(cells[0]):
        # 25/03/30 is a date either way, but read the wrong way, days lie years apart.
        # A single day shows nothing, except in the form that spreadsheets write: 25-Mar-30.
        other = read("year-first")
        close = 2 * _span(other) < _span(best) + (not cells[0].strip()[3].isalpha())
        if None not in other and other != best and (None in best or close):
            raise column.refuse(cells[0], _YEAR_FIRST)
    if None in best:
        raise column.refuse(
            cells[best.index(None)],
            "write times as 2024-01-31 18:05:00, or give their form as time_format; "
            "an abbreviation such as IST needs timezone",
        )
    if None not in readings[0] and None not in readings[-1] and readings[0] != readings[-1]:
        unclear = next(cell for cell, a, b in zip(cells, *readings, strict=True) if a != b)
        raise column.refuse(unclear, 'day or month first? Set dates = "day-first" or "month-first"')
    return list(filter(None, best))


def _span(moments: list[datetime | None]) -> int:
    days = [moment.toordinal() for moment in moments if moment]
    return max(days, default=0) - min(days, default=0)


def _parse(cell: str, order: str, local: tzinfo | None = None) -> datetime | None:
    """A time of day with no date falls on the first day of 1970."""
    cell = cell.strip()
    try:
        return None if _FALSE_ISO.match(cell) else datetime.fromisoformat(cell)
    except ValueError:
        clock = _CLOCK.fullmatch(cell) if len(cell) < 80 else None
    if clock is None:
        return datetime.combine(day, time()) if (day := _day(cell, order)) else None
    text, hour, rest, half, zone, name = clock.groups("")
    if not (day := _day(text, order) if text else EPOCH.date()):
        return None
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    ends_day = hours == 24 and not rest.strip("0:.,")
    offset = zone.upper().replace("UTC", "Z")
    try:
        of_day = time.fromisoformat(f"{0 if ends_day else hours:02}{rest}{offset}")
        moment = datetime.combine(day + _DAY if ends_day else day, of_day)
    except (ValueError, OverflowError):
        return None
    if not name or (zone[:1] in ("+", "-") and name.strip()[:1] not in "+-:0123456789"):
        return moment
    named = named_zone(zone + name, moment.replace(tzinfo=None), local)
    return moment.replace(tzinfo=named) if named else None


@functools.lru_cache(maxsize=4096)
def _day(text: str, order: str) -> date | None:
    words = " ".join(re.split(r"[-/., ]+", text)).strip()
    if words.count(" ") != 2:
        return None
    for pattern in (*_PLAIN_DAYS, *_ORDERS[order]):
        try:
            return datetime.strptime(words, pattern).date()
        except ValueError:
            continue
    return None


def read_formatted(column: Column, cells: list[str], time_format: str) -> list[datetime]:
    """Times in the form that the key `time_format` states."""
    if "%" in time_format:
        parse = _pattern_parser(time_format)
    else:
        numbers = dict(zip(column.cells, column.numbers(), strict=True))

        def parse(cell: str) -> datetime:
            return _counted(cell, numbers[cell] or 0, time_format)

    moments = []
    for cell in cells:
        try:
            moments.append(parse(cell))
        except (ValueError, OverflowError):
            raise column.refuse(cell, f"it does not fit time_format = {time_format!r}") from None
    return moments


def _counted(cell: str, number: float, time_format: str) -> datetime:
    if time_format == "spreadsheet":
        # A fraction of a day is rounded in the file, so that 11:00 may be 10:59:59.7.
        seconds = round(number * 86400, 3 if len(cell.strip()) > 14 else 0)
        return datetime(1899, 12, 30) + timedelta(seconds=seconds)
    if time_format == "unix-ns" and cell.strip().isdecimal():
        return _UNIX_EPOCH + int(cell) // 1000 * MICROSECOND
    return _UNIX_EPOCH + round(number * _UNIX_FORMATS[time_format]) * MICROSECOND


def _pattern_parser(pattern: str) -> Callable[[str], datetime]:
    """strptime is slow, knows no 24:00, and splits a run of digits anywhere that fits.

    So it gets the date alone, which recurs, wherever a pattern ends in a plain clock.
    """

    def by_strptime(cell: str, pattern: str = pattern) -> datetime:
        moment = datetime.strptime(cell.strip(), pattern.strip())
        if re.fullmatch(r"(%[YymdHMSj])+", pattern) and moment.strftime(pattern) != cell.strip():
            raise ValueError(cell)
        return moment if has_day(pattern) else moment.replace(year=EPOCH.year)

    if not (parts := re.fullmatch(r"(.*?)%H(?:([^%]?)%M(?:([^%]?)%S)?)?", pattern)):
        return by_strptime
    head, *marks = parts.groups()
    joined = re.search(r"%\w$", head)
    hour = r"(\d\d)" if joined else r"(?<!\d)(\d\d?)"
    # Small loggers print 9:5:3, but 9.5 may be 9.50 as a spreadsheet saves it.
    rest = "".join(
        r":(\d\d?)" if mark == ":" else rf"{re.escape(mark)}(\d\d)"
        for mark in marks
        if mark is not None
    )
    clock = re.compile(rf"(.*?){hour}{rest}\s*")
    # A clock that is stored as a number has lost its first zeros: 5 is 0005.
    width = 0 if joined or any(marks) else 2 + 2 * marks.count("")
    day_of = functools.cache(lambda text: by_strptime(text, head))

    def parse(cell: str) -> datetime:
        if width and (digits := re.search(r"\d+\s*$", cell)):
            cell = cell[: digits.start()] + digits[0].strip().zfill(width)
        if not (found := clock.fullmatch(cell)):
            raise ValueError(cell)
        text, *fields = found.groups()
        hours, minutes, seconds = (*map(int, fields), 0, 0)[:3]
        if minutes > 59 or seconds > 59 or (hours, minutes, seconds) > (24, 0, 0):
            raise ValueError(cell)
        return day_of(text) + timedelta(0, hours * 3600 + minutes * 60 + seconds)

    return parse


def has_day(time_format: str) -> bool:
    return bool(re.search("%[dj]|%[Yy]", time_format))
