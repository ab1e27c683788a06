"""Time zones by name, and the hours that clocks repeat when summer time ends."""

import contextlib
import functools
import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

# Only abbreviations with one meaning: CST, IST, BST and PST each have several.
_HOURS = {
    **{"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"MEZ": 1, "MESZ": 2, "MSK": 3, "SAST": 2, "JST": 9, "KST": 9, "HKT": 8, "SGT": 8},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])([01]?\d)(?::?([0-5]\d))?")
# One place for each rule in wide use.
_WITH_SUMMER_TIME = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "America/Santiago"),
    *("America/Mexico_City", "America/Sao_Paulo", "Australia/Sydney", "Pacific/Auckland"),
    *("Africa/Cairo", "Asia/Jerusalem"),
)


@functools.lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo | None:
    """A zone of the tz database, such as Europe/Berlin, or an offset, such as +01:00."""
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(int(sign + "1") * timedelta(hours=int(hours), minutes=int(minutes)))
    if name.upper() == "UTC":
        return timezone(timedelta(0))
    with contextlib.suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name)
    return None


def named_zone(name: str, moment: datetime, local: tzinfo | None) -> tzinfo | None:
    """The offset that a name after a time stands for. The `local` zone's abbreviations win."""
    name = name.strip(" ()[]")
    for fold in (0, 1) if local else ():
        there = moment.replace(tzinfo=local, fold=fold)
        if there.tzname() == name:
            return timezone(there.utcoffset() or timedelta(0))
    if name.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[name.upper()]))
    if (zone := find_zone(name)) is None or change_at(moment, zone):
        return None
    return timezone(zone.utcoffset(moment) or timedelta(0))


def change_at(moment: datetime, zone: tzinfo) -> timedelta:
    """Above zero if the zone's clocks show this time twice, and below if they skip it."""
    first, second = (zone.utcoffset(moment.replace(fold=fold)) for fold in (0, 1))
    return (first or timedelta(0)) - (second or timedelta(0))


def repeats_somewhere(moment: datetime) -> bool:
    zones = filter(None, map(find_zone, _WITH_SUMMER_TIME))
    return moment.hour in (23, 0, 1, 2, 3) and any(
        change_at(moment, z) > timedelta(0) for z in zones
    )
