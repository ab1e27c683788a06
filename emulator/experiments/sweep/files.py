"""Which curves a sweep draws, and the folder that they and their numbers go into."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from pathlib import Path

from basestation.common.writing import write_csv
from basestation.display.formats import remove_figures
from basestation.display.saving import save_figures
from emulator.experiments.latency import LatencyUnit
from emulator.experiments.points import Row, by_slot
from emulator.experiments.quantities import COMPLETE_ON_TIME, MESSAGE_BYTES, ON_TIME, USAGE
from emulator.experiments.sweep.arrangement import arrange
from emulator.experiments.sweep.curves import SEED, Mean, means
from emulator.experiments.sweep.figures import Chart, chart_figure

log = logging.getLogger("rootward")

_SHARES = ON_TIME, COMPLETE_ON_TIME
_QUANTITIES = (*_SHARES, *USAGE, MESSAGE_BYTES)
_NUMBERS = "curves.csv"


def remove_curves(folder: Path) -> None:
    remove_figures(folder, ["latency", *(each.figure for each in _QUANTITIES)])
    (folder / _NUMBERS).unlink(missing_ok=True)


def draw_curves(
    rows: Sequence[Row],
    keys: Sequence[str],
    latency: LatencyUnit,
    scheduler: str | None,
    folder: Path,
    formats: Sequence[str],
) -> None:
    """`keys` are the varied columns. `scheduler` is that of all rows, if they have one."""
    arrangement = arrange(rows, keys)
    keys = [key for key in keys if key != SEED or key == arrangement.x.key]
    column = f"latency_{'s' if latency.in_seconds else 'steps'}"
    charts = {(column, "latency"): Chart(latency.title, 1, keys, means(rows, keys, latency.of))}
    for each in _QUANTITIES:
        is_share = each in _SHARES
        counted, most = (by_slot(rows), 1) if is_share else (rows, math.inf)
        points = means(counted, keys, methodcaller("get", each.column), most)
        if known := [point.mean for point in points.values() if point.mean is not None]:
            chart = Chart(*each.axis(known), keys, points, is_share)
            charts[each.column, each.figure] = chart
    folder.mkdir(exist_ok=True)
    numbers = (
        [*setting, column, *point]
        for (column, _), chart in charts.items()
        for setting, point in chart.points.items()
    )
    write_csv(folder / _NUMBERS, [*keys, "quantity", *Mean._fields], numbers)
    for (_, name), chart in charts.items():
        save_figures(partial(chart_figure, chart, arrangement, scheduler), folder, name, formats)
    if arrangement.left_out:
        log.warning(
            f"the figures show {' and '.join(arrangement.left_out)}; {_NUMBERS} has them all"
        )
    if len({row.get(SEED) for row in rows}) == 1:
        log.info("one seed gives no confidence bands; add --vary seed=1..10 for them")
