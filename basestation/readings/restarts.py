"""Clocks that start again from their origin, so that rows of different times look like one time.

`time_order` is required if times with no date go back by over a minute, or if a count loses over
half its value. Only numbers with a `window`, or a name such as `uptime`, are taken for a count of
time.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from datetime import timedelta
from itertools import pairwise
from statistics import median_low

from basestation.common.text import shown
from basestation.tables.columns import Column
from basestation.tables.times import EPOCH
from node_agent.errors import BadInput

_DAY_S = 86_400
_YEAR_S = 365 * _DAY_S
# Where the clocks of operating systems, spreadsheets, GPS receivers and clock chips begin.
_ORIGIN_YEARS = (1, 1601, 1900, 1904, 1970, 1980, 2000, 2001)
_ORIGINS_S = [(EPOCH.replace(year=year) - EPOCH).total_seconds() for year in _ORIGIN_YEARS]
# A zone, a spreadsheet's origin or GPS's moves the start by days.
_NEAR_S = timedelta(days=7).total_seconds()
# Rows of an unset clock lie this many times further from the rest than they last. The gap is also
# so many of the rest's steps long, which one in a yearly record is not.
_APART, _STEPS_APART = 3, 100


class Series:
    """The rows of each sensor, in the file's order. With no `columns`, that order means nothing."""

    def __init__(self, columns: Sequence[Column] | None, count: int) -> None:
        self._columns, self._count = columns, count

    @functools.cached_property
    def rows(self) -> list[list[int]]:
        if self._columns is None:
            return []
        rows = defaultdict[Hashable, list[int]](list)
        names = zip(*(each.cells for each in self._columns), strict=True)
        for row in range(self._count):
            rows[next(names, None)].append(row)
        return list(rows.values())


def boots(elapsed: Sequence[float | None], series: Series) -> dict[int, int]:
    """For a clock that counts up from zero: by row, which later boot it is of, from 2.

    A clock has started again if it has lost over half of its count. Rows that are slightly out of
    order lose less. A series may also have its newest rows first.
    """
    later: dict[int, int] = {}
    for rows in series.rows:
        timed = [(row, count) for row in rows if (count := elapsed[row]) is not None]
        steps = [after - before for (_, before), (_, after) in pairwise(timed)]
        if sum(step < 0 for step in steps) > sum(step > 0 for step in steps):
            timed.reverse()
        boot = 1
        for (_, before), (row, after) in pairwise(timed):
            boot += 0 <= after < before / 2
            if boot > 1:
                later[row] = boot
    return later


def refuse_restart(column: Column, row: int, can_follow: bool) -> BadInput:
    rising = '"rising" if the clock has restarted, which keeps its boots apart, or ' * can_follow
    return BadInput(
        f"{column.place(row)}: {column.name} starts again at {shown(column.cells[row].strip())}, "
        f'so different times would share a round; set time_order = {rising}"any" if equal times '
        "are one time"
    )


def check_dated(column: Column, seconds: Sequence[float], series: Series) -> None:
    """Refuses dates that come from a clock which was never set. `seconds` count from 1970."""
    first = min(seconds)
    origins = (each for each in _ORIGINS_S if abs(first - each) <= _NEAR_S)
    if next(origins, None) is None:
        return
    if _lie_apart(seconds, _YEAR_S):
        raise _refuse_unset(column, seconds.index(first))
    if max(seconds) - first < _YEAR_S and (later := boots([at - first for at in seconds], series)):
        raise refuse_restart(column, min(later), can_follow=False)


def check_counted(column: Column, numbers: Sequence[float | None]) -> None:
    """The same for Unix times that are read as plain numbers, in any unit."""
    filled = [number for number in numbers if number is not None]
    last = max(filled)
    if min(filled) < last / 1000 and last > 1e9 and _lie_apart(filled, last / 10):
        raise _refuse_unset(column, numbers.index(min(filled)))


def _lie_apart(times: Iterable[float], least_gap: float) -> bool:
    """Whether the first long gap is far longer than the rows before it, and the steps after it."""
    in_order = sorted(set(times))
    steps = [after - before for before, after in pairwise(in_order)]
    at = next((at for at, step in enumerate(steps) if step > least_gap), None)
    if at is None:
        return False
    early_part, usual_step = in_order[at] - in_order[0], median_low(steps[at + 1 :] or [0])
    return steps[at] > _APART * early_part and steps[at] > _STEPS_APART * usual_step


def _refuse_unset(column: Column, row: int) -> BadInput:
    return BadInput(
        f"{column.place(row)}: {column.name} {shown(column.cells[row].strip())} is years before "
        "the other rows, as from a clock that was not set; correct or delete such rows, or set "
        'time_order = "any" to take their times as they stand'
    )
