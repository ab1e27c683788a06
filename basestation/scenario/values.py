"""Checks for single values of a scenario. Each takes what TOML gives, or the text of a flag."""

import codecs
import contextlib
import io
import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from node_agent.runtime import usercode

Check = Callable[[Any], Any]

_SECONDS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), Fraction(1, 1000)),
    **dict.fromkeys(("s", "sec", "second", "seconds"), Fraction(1)),
    **dict.fromkeys(("m", "min", "minute", "minutes"), Fraction(60)),
    **dict.fromkeys(("h", "hr", "hour", "hours"), Fraction(3600)),
    **dict.fromkeys(("d", "day", "days"), Fraction(86400)),
}
_AMOUNT = r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*"
_RATE = re.compile(_AMOUNT + r"([kKMG]?)(bits?|b|B|[bB]ytes?)(?:/s|ps)\s*")
_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_DELAY = re.compile(_AMOUNT + r"(s|ms|[u\u00b5\u03bc]s)\s*")


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    known = list(known)
    close = get_close_matches(word.lower().replace("-", "_"), known, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(known)}"


def number(low: float = 0, high: float = 1e12, *, above: bool = False) -> Check:
    wanted = f"a number {'above' if above else 'of at least'} {low:g} and at most {high:g}"

    def check(value: Any) -> float:
        try:
            parsed = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            parsed = math.nan
        if not low <= parsed <= high or (above and parsed == low):
            raise ValueError(f"give {wanted}")
        return parsed

    return check


def zero_or(low: float, high: float) -> Check:
    """For a number that others are divided by, unless it is 0."""

    def check(value: Any) -> float:
        with contextlib.suppress(ValueError):
            if not 0 < (parsed := float(number(0, high)(value))) < low:
                return parsed
        raise ValueError(f"give 0, or a number of at least {low:g} and at most {high:g}")

    return check


def whole(low: int, high: int = 10**9) -> Check:
    def check(value: Any) -> int:
        with contextlib.suppress(ValueError):
            if (parsed := number(low, high)(value)).is_integer():
                return int(parsed)
        raise ValueError(f"give a whole number from {low} to {high:,}")

    return check


def text(value: Any) -> str:
    if type(value) not in (str, int) or value == "":
        raise ValueError("give some text, in quotes")
    return str(value)


def texts(value: Any) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise ValueError('give a list, such as ["a", "b"]')
    return tuple("" if item == "" else text(item).strip() for item in items)


def text_or_list(value: Any) -> str:
    """A list is kept as a flag gives it, with commas."""
    return text(",".join(texts(value)) if isinstance(value, list | tuple) else value)


def several(check: Check) -> Check:
    def each(value: Any) -> tuple[Any, ...]:
        items = value.split(",") if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple) else [items]
        if not items:
            raise ValueError("give a list that is not empty")
        return tuple(map(check, items))

    return each


def span(window: str) -> tuple[Fraction, bool]:
    """A window's length, and whether that is in seconds."""
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e[-+]?\d\d?)?|\.\d+)\s*([A-Za-z]*)\s*", window)
    # A capital M is a month in some tools.
    unit = found[2].lower() if found and found[2] != "M" else "?"
    if not found or not Fraction(found[1]) or (unit and unit not in _SECONDS):
        raise ValueError("give a number above 0, or a time such as 30s, 10min, 2h or 1d")
    if not 1e-300 <= Fraction(found[1]) <= 1e300:
        raise ValueError("give a number of at least 1e-300 and at most 1e+300")
    return Fraction(found[1]) * _SECONDS.get(unit, 1), bool(unit)


def window(value: Any) -> str:
    span(str(value))
    return str(value)


def limit_seconds(limit: str) -> float:
    """A bare number is refused, as for a delay: 3000 may well be meant as milliseconds."""
    with contextlib.suppress(ValueError):
        seconds, has_unit = span(limit)
        if has_unit and 1e-6 <= seconds <= 1e7:
            return float(seconds)
    raise ValueError("give a time such as 500ms, 3s or 2min, from a microsecond to 100 days")


def bits_a_second(rate: str) -> float:
    """A small b is a bit, and a capital B a byte."""
    found = _RATE.fullmatch(re.sub(r"^([\d. ]+)([mg])(?=bit|bps)", lambda m: m[0].upper(), rate))
    if found:
        size = 1 if found[3] in ("b", "bit", "bits") else 8
        if 1e-3 <= (bits := float(found[1]) * _PREFIXES[found[2]] * size) <= 1e13:
            return bits
    raise ValueError("write it as 250kbit/s, 1Mbps or 30kB/s")


def delay_seconds(delay: str) -> float:
    if delay.strip() == "0":
        return 0.0
    found = _DELAY.fullmatch(delay)
    if found and (seconds := float(found[1]) / {"s": 1, "ms": 1e3}.get(found[2], 1e6)) <= 3600:
        return seconds
    raise ValueError("write it as 5ms, 200us or 0.3s, up to an hour")


def with_unit(parse: Callable[[str], float]) -> Check:
    """The key keeps its text, so that a scenario is written as it was read."""

    def check(value: Any) -> str:
        parse(str(value))
        return str(value).strip()

    return check


def encoding(value: Any) -> str:
    try:
        # The wrapper refuses codecs that give no text, such as base64.
        return io.TextIOWrapper(io.BytesIO(), codecs.lookup(text(value)).name).encoding
    except (LookupError, ValueError):
        raise ValueError("name an encoding, such as cp1252, latin-1 or utf-16") from None


def time_format(value: Any) -> str:
    """A pattern for strptime, or the name of a count of time."""
    counts = ("unix", "unix-ms", "unix-us", "unix-ns", "spreadsheet")
    if "%" not in text(value):
        if value not in counts:
            raise ValueError(f'give a pattern such as "%Y%m%d%H%M", or one of {", ".join(counts)}')
        return str(value)
    codes = set(re.findall("%(.)", value))
    # strptime fills in what a pattern lacks, and drops a zone's name.
    needs = {"d": "mbB", "m": "Yy", "b": "Yy", "B": "Yy", "j": "Yy", "I": "p", "p": "I", "M": "HI"}
    for code, others in needs.items():
        if code in codes and codes.isdisjoint(others):
            raise ValueError(f"%{code} needs %{others[0]} as well")
    with contextlib.suppress(ValueError, re.error):
        datetime.strptime(datetime(2024, 1, 31, tzinfo=UTC).strftime(value), value)
        if codes <= set("YymbBdjaAHIpMSfz%"):
            return str(value)
    raise ValueError("use each of %Y %y %m %b %B %d %j %a %A %H %I %p %M %S %f %z once at most")


def code(value: Any) -> str:
    """A number or a word that stands for no reading."""
    return text(repr(value) if type(value) is float else value).strip()


def interval(value: Any) -> tuple[float, ...]:
    with contextlib.suppress(ValueError):
        low, high = several(number(-1e300, 1e300))(value)
        if low <= high:
            return low, high
    raise ValueError("give the least and the greatest number, such as [-40, 85]")


def boolean(value: Any) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError("give true or false")
    return str(value).lower() == "true"


class LinkMetric(NamedTuple):
    """A link's number, over `scale`, is the share delivered or else the expected transmissions."""

    is_pdr: bool
    scale: float


def as_link_metric(name: str) -> LinkMetric:
    kind, _, scale = ("pdr/255" if name in ("tq", "lqi") else name).partition("/")
    return LinkMetric(kind == "pdr", float(scale or 1))


def link_metric(value: Any) -> str:
    name = str(value).lower().replace(" ", "")
    if not re.fullmatch(r"(etx|pdr)(/[1-9][0-9]{0,8})?|tq|lqi|hops", name):
        raise ValueError('give etx, pdr, either with its scale as in "etx/128", tq, lqi or hops')
    return name


def choice(*names: str) -> Check:
    def check(value: Any) -> str:
        if value not in names:
            raise ValueError(nearest(str(value), names))
        return str(value)

    return check


def auto_or(check: Check) -> Check:
    """`auto` is held as None."""

    def either(value: Any) -> Any:
        try:
            return None if value == "auto" else check(value)
        except ValueError as error:
            raise ValueError(f'{error}, or "auto"') from None

    return either


def path(value: Any) -> Path:
    if "\0" in str(value):
        raise ValueError("give a file's path")
    try:
        return Path(value if isinstance(value, Path) else text(value)).expanduser()
    except RuntimeError:
        raise ValueError("no user has that home folder; give the full path") from None


def code_or(*names: str) -> Check:
    """One of the names, or `file.py:name`."""

    def check(value: Any) -> str:
        if value in names or usercode.is_reference(str(value)):
            return str(value)
        if str(value).endswith(".py"):
            raise ValueError(f"add a colon and a name that the file defines, as in {value}:name")
        own = "name your own as file.py:name"
        raise ValueError(f"{nearest(str(value), names)} (or {own})" if names else own)

    return check
