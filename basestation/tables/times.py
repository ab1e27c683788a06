"""A column of dates and times, as microseconds since 1970."""

import functools
import re
from datetime import UTC, date, datetime, time, timedelta

from basestation.tables.columns import Column

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)

_CLOCK = re.compile(
    r"(?P<day>.*?)[ T,]*(?<![\d:])(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?P<half>[AP]M)?\s*(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_DOTTED = re.compile(r"\s*\d\d?\.\d\d?\.\d{4}")
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_ORDERS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}


def looks_like_time(cell: str) -> bool:
    return any(_parse(cell, order) for order in _ORDERS)


def has_no_date(cell: str) -> bool:
    return bool((clock := _CLOCK.fullmatch(cell.strip())) and not clock["day"])


def read_times(column: Column, cells: list[str], order: str | None) -> tuple[list[int], bool]:
    """The instants of these cells, and whether they state a time zone; if so, they are in UTC."""
    orders = [order] if order else list(_ORDERS)
    # Nobody puts the month first in 2024-02-01 or in 01.02.2024.
    if all(cell[4:5] == "-" or _DOTTED.match(cell) for cell in cells):
        orders = orders[:1]
    readings = [[_parse(cell, each) for cell in cells] for each in orders]
    best = min(readings, key=lambda each: each.count(None))
    moments = [moment for moment in best if moment]
    if len(moments) < len(cells):
        raise column.refuse(cells[best.index(None)], "write times as 2024-01-31 18:05:00")
    if None not in readings[0] and None not in readings[-1] and readings[0] != readings[-1]:
        unclear = next(cell for cell, a, b in zip(cells, *readings, strict=True) if a != b)
        raise column.refuse(unclear, 'day or month first? Set dates = "day-first" or "month-first"')
    zoned = moments[0].tzinfo is not None
    for cell, moment in zip(cells, moments, strict=True):
        if (moment.tzinfo is not None) != zoned:
            raise column.refuse(cell, "give a time zone in every row, or in none")
    start = EPOCH.replace(tzinfo=UTC) if zoned else EPOCH
    return [(moment - start) // MICROSECOND for moment in moments], zoned


def _parse(cell: str, order: str) -> datetime | None:
    """A time of day with no date falls on the first day of 1970."""
    cell = cell.strip()
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        clock = _CLOCK.fullmatch(cell) if len(cell) < 80 else None
    if clock is None:
        return datetime.combine(day, time()) if (day := _day(cell, order)) else None
    hour, zone = int(clock["hour"]), (clock["zone"] or "").upper().replace("UTC", "Z")
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].upper() == "PM")
    day = _day(clock["day"], order) if clock["day"] else EPOCH.date()
    try:
        of_day = time.fromisoformat(f"{hour:02}{clock['rest']}{zone}")
    except ValueError:
        return None
    return datetime.combine(day, of_day) if day else None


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
