"""Finds the numbers that a logger may have written where it had no reading.

Any of them could also be true, so none is dropped here: the table is refused until a key decides.

Without `valid_range`, a table is refused if one of its groups has:

- a well-known code, such as -9999, 999.9, 99.0, 85 or -127, that is over twice as far from zero as
  the other values of that sign, or that repeats alone in a group while no other group is close to
  it;
- another number such as -200, 888.8 or 4095 that is as far out, comes three times or more, and is
  clearly apart from at least ten other values.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from basestation.tables.columns import Column

_NINES = (999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
_RARE_READINGS = frozenset(
    {*_NINES, *(-code for code in _NINES), -99, -99.9, -99.99, -888, -8888, -7777}
    # The ends of integer types, bare and scaled; a DS18B20 that is unplugged; netCDF's fill value.
    | {-32768, -32767, 32767, 65535, 2**31 - 1, -(2**31), 2**32 - 1}
    | {-3276.8, 3276.7, -327.68, 327.67, 6553.5, 655.35, -127, -196.6, 9.96921e36}
    # Fill values of climate data, and the ends of a 32-bit float as they are printed.
    | {1e30, -1e30, 3.4028235e38, -3.4028235e38, 3.402823e38, -3.402823e38}
)
# NOAA's fill values for wind, waves and rain, and what a DS18B20 gives when it has just started.
# They are everyday readings too, so a small group is not enough to judge them by.
_COMMON_READINGS = frozenset({99, 99.9, 99.99, 85})
_KNOWN = _RARE_READINGS | _COMMON_READINGS
# Different values that show what a group's readings are like.
_ENOUGH = 10
# Another number is suspect if it comes this often, beyond a gap of so many times the widest other.
_REPEATS, _GAP = 3, 4
# As shares of a code: how near others must lie on both sides of it, or else on one.
_AROUND, _BESIDE = 0.05, 0.005


def check_codes(
    column: Column, numbers: Sequence[float | None], groups: Sequence[str | None] | None
) -> None:
    by_group = defaultdict[str | None, list[float]](list)
    if groups is None:
        by_group[""] = [number for number in numbers if number is not None]
    for group, number in zip(groups or (), numbers, strict=False):
        if number is not None:
            by_group[group].append(number)
    ends = () if _COMMON_READINGS.isdisjoint(numbers) else _outermost(numbers)
    for group, values in by_group.items():
        for code, why in (*_known(values, ends), *_repeated(values)):
            if set(values) == {code} and _has_neighbour(code, numbers):
                continue
            rows = enumerate(numbers)
            row = next(i for i, x in rows if x == code and (not groups or groups[i] == group))
            raise column.refuse_row(
                row,
                f"{why}; list it in missing_values, as [{code:.12g}], "
                "or set valid_range to the true range",
            )


def _has_neighbour(code: float, numbers: Sequence[float | None]) -> bool:
    """Another group's 998 shows that a steady 999 is a reading."""
    offsets = {x / code - 1 for x in numbers if x is not None and x not in _KNOWN}
    near = [offset for offset in offsets if abs(offset) <= _AROUND]
    is_between = bool(near) and min(near) < 0 < max(near)
    return is_between or any(abs(offset) <= _BESIDE for offset in near)


def _outermost(numbers: Sequence[float | None]) -> Sequence[float]:
    """Of the whole column, the readings that a common code is measured against."""
    plain = [x for x in numbers if x is not None and x not in _KNOWN]
    return [min(plain), max(plain)] if plain else []


def _known(values: list[float], ends: Sequence[float]) -> Iterator[tuple[float, str]]:
    if not (codes := _KNOWN.intersection(values)):
        return
    plain = set(values) - _RARE_READINGS
    for code in sorted(codes):
        others = plain - {code}
        if code in _COMMON_READINGS and len(others) < _ENOUGH:
            others.update(ends)
        if (others or code < 0) and _is_far(code, others):
            yield code, "it is a usual code for an error, far from the other values"
        elif not others and values.count(code) > 1:
            yield code, "it is a usual code for an error, and there is no other reading"


def _repeated(values: list[float]) -> Iterator[tuple[float, str]]:
    """Each logger has codes of its own, but true readings seldom pile up alone on one value."""
    for end in (min(values, default=0), max(values, default=0)):
        if not _is_chosen(end) or values.count(end) < _REPEATS:
            continue
        others = set(values) - {end}
        if len(others) >= _ENOUGH and _is_far(end, others):
            widest = max(above - below for below, above in pairwise(sorted(others)))
            if min(abs(end - each) for each in others) > _GAP * widest:
                yield end, "it repeats far from the other values, as a code for an error does"


def _is_chosen(number: float) -> bool:
    """Such as -200, 888.8 or 4095. A round number above zero is more often a rating, as 2000 W."""
    digits = f"{abs(number):g}".replace(".", "")
    is_whole = number % 1 == 0
    has_all_bits = is_whole and number >= 255 and int(number) & (int(number) + 1) == 0
    has_one_digit = len(digits) > 2 and len(set(digits)) == 1
    return (number < 0 and is_whole) or has_one_digit or has_all_bits


def _is_far(code: float, others: set[float]) -> bool:
    """Over twice as far from zero as the others; for a negative code, as those on its side."""
    low, high = min(others, default=0), max(others, default=0)
    return code < 2 * min(low, 0) if code < 0 else code > 2 * max(high, -low)
