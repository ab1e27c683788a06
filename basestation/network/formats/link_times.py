"""The time column that makes a link table a trace."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from statistics import fmean

from basestation.network.formats.metrics import Measured
from basestation.network.routing import Link
from basestation.network.trace import LinkTrace
from basestation.tables.cells import folded, is_missing, is_number
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from basestation.tables.times import read_times
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

_OF_TIMES = ("time", "timestamp", "datetime", "ts", "t", "time_s", "seconds", "time_ms", "date")
_OF_ROUNDS = ("round", "epoch", "step")
# Unix time has passed 10**9 seconds, so greater numbers than these count smaller units.
_UNIX_UNITS_S = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3))
# As a spreadsheet counts days, these are the years 1982 to 2064.
_SERIAL_DAYS, _DAY_S = (30_000, 60_000), 86_400


def time_columns(table: Table) -> list[int]:
    """None, one, or a date's and a time's."""
    names = list(map(folded, table.names))
    known = (folded(name) for name in (*_OF_TIMES, *_OF_ROUNDS))
    name = next((name for name in known if name in names), None)
    if name == "time" and "date" in names:
        return [names.index("date"), names.index("time")]
    return [] if name is None else [names.index(name)]


def read_trace(
    columns: Sequence[Column], links: Sequence[Link], measured: Measured, both_ways: bool
) -> LinkTrace | None:
    """A table that measures each link at only one time is a survey, and no trace."""
    if len(set(links)) == len(links):
        return None
    column = columns[-1]
    if len(columns) == 2:
        rows = zip(columns[0].cells, column.cells, strict=True)
        column = replace(column, cells=[" ".join(map(str.strip, row)) for row in rows])
    try:
        seconds = _seconds(column)
    except BadInput as error:
        # Such a table is still good for its average.
        problem = str(error).partition("; ")[0]
        log.warning(f"{problem}; the links' average is used. For a trace, give seconds or ISO 8601")
        return None
    samples: defaultdict[Link, dict[float, list[float]]] = defaultdict(dict)
    for link, at, value in zip(links, seconds, measured.values, strict=True):
        if value is not None:
            samples[link].setdefault(at, []).append(value)
    if all(len(by_time) == 1 for by_time in samples.values()):
        return None
    times = sorted({at for by_time in samples.values() for at in by_time})
    index, changes = {at: i for i, at in enumerate(times)}, {}
    for link, by_time in samples.items():
        when = sorted(by_time)
        costs = [_cost(fmean(by_time[at]), measured.is_pdr) for at in when]
        changes[link] = [index[at] for at in when], costs
    if both_ways:
        changes = {(to, sender): each for (sender, to), each in changes.items()} | changes
    of_rounds = folded(column.name) in _OF_ROUNDS and times[0] < 1e9
    extent = "rounds" if of_rounds else f"times over {times[-1] - times[0]:g} s"
    log.warning(
        f"{column.path} is a trace of {len(times):,} {extent}. The tree and the plan are made for "
        "its average; `simulate` and `emulate` replay it"
    )
    return LinkTrace([at - times[0] for at in times], of_rounds, changes, not measured.is_pdr)


def _cost(mean: float, is_pdr: bool) -> float:
    if not is_pdr:
        return mean
    return 1 / mean if mean else math.inf


def _seconds(column: Column) -> list[float]:
    distinct = list(dict.fromkeys(column.cells))
    if empty := [cell for cell in distinct if is_missing(cell)]:
        raise column.refuse(empty[0], "give every row a time")
    if is_number(distinct[0]):
        numbers = [number or 0.0 for number in column.numbers()]
        is_dated = folded(column.name) in ("timestamp", "datetime", "date")
        if is_dated and _SERIAL_DAYS[0] <= min(numbers) <= max(numbers) < _SERIAL_DAYS[1]:
            # A fraction of a day is rounded in the file.
            return [round(days * _DAY_S) for days in numbers]
        usual_s = 1e-3 if folded(column.name) == folded("time_ms") else 1.0
        unit_s = next((unit for least, unit in _UNIX_UNITS_S if numbers[0] > least), usual_s)
        return [number * unit_s for number in numbers]
    moments = read_times(column, distinct, None, None)
    stamps = (moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments)
    by_cell = dict(zip(distinct, stamps, strict=True))
    return [by_cell[cell] for cell in column.cells]
