"""The latencies of runs as figures: by round, as a distribution, and against the prediction."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from basestation.display import layout
from basestation.display.layout import COLUMN, MOST_VECTOR_MARKS, Entry, label, legend_mark
from basestation.display.saving import Drawing
from basestation.display.series import STYLES, Style, scheduler_styles
from basestation.reports.ranks import known
from basestation.runlog.history import Floats, History
from basestation.runlog.schema import SECONDS

# Rounds that are joined by a line, and steps of a distribution.
_MOST_JOINED, _MOST_STEPS = 60, 2000
_EVENTS: dict[str, dict[str, Any]] = {
    "partial round": {
        "marker": "o",
        "markersize": 7,
        "markerfacecolor": "none",
        "markeredgecolor": "black",
    },
    "late round": {
        "marker": "^",
        "markersize": 9,
        "markerfacecolor": "none",
        "markeredgewidth": 0.6,
    },
    "fault": {"marker": "1", "markersize": 7},
    "failed round": {"marker": "x", "markersize": 4.5},
}
_PREDICTED: dict[str, Any] = {"marker": "_", "markersize": 7, "markeredgewidth": 0.8}


class _Run(NamedTuple):
    history: History
    style: Style

    @property
    def entry(self) -> Entry:
        return legend_mark(**self.style.line), label(self.history.name, 44)


def latency_figures(histories: Sequence[History]) -> Iterator[tuple[str, Drawing]]:
    """Those that the runs have data for, by name."""
    runs = [_Run(*each) for each in zip(histories, _styles(histories), strict=True)]
    if logged := [run for run in runs if run.history.rounds]:
        yield "latency", partial(_over_time, logged)
    units = {run.history.unit for run in runs if len(known(run.history.latencies))}
    if compared := [run for run in logged if run.history.unit in units]:
        yield "distribution", partial(_distribution, compared)
    if paired := [run for run in runs if run.history.paired.any()]:
        yield "prediction", partial(_prediction, paired)


def _styles(histories: Sequence[History]) -> list[Style]:
    """Runs have their schedulers' colours, unless it is not the scheduler that sets them apart."""
    names = [history.scenario and history.scenario.schedule.scheduler for history in histories]
    named = [name for name in names if name]
    if len(named) < len(names) or len(set(named)) == 1 < len(names):
        return list(STYLES[: len(names)])
    return scheduler_styles(named)


def _by_unit(runs: list[_Run]) -> tuple[Figure, list[tuple[Axes, list[_Run]]]]:
    """Seconds and timesteps share no axis, so each gets a panel."""
    units = list(dict.fromkeys(run.history.unit for run in runs))
    figure = Figure((COLUMN, 2.25 * len(units)))
    figure.subplots(len(units))
    groups = ([run for run in runs if run.history.unit == unit] for unit in units)
    return figure, list(zip(figure.axes, groups, strict=True))


def _title(runs: list[_Run]) -> str:
    kinds = {"Measured latency" if run.history.measured else "Simulated latency" for run in runs}
    unit = "s" if runs[0].history.unit == SECONDS else "timesteps"
    return f"{kinds.pop() if len(kinds) == 1 else 'Latency'} ({unit})"


def _over_time(runs: list[_Run]) -> Figure:
    figure, groups = _by_unit(runs)
    keys: dict[str, Entry] = {}
    for panel, alike in groups:
        for run in alike:
            keys |= _rounds(panel, run)
        deadlines = _deadlines(alike)
        for deadline in deadlines:
            keys["deadline"] = panel.axhline(deadline, **layout.REFERENCE_LINE), "deadline"
        times = [each for run in alike for each in (run.history.latencies, run.history.predictions)]
        layout.scale(panel, "y", [*_ends(times), *deadlines])
        layout.linear(panel.xaxis, whole=True)
        panel.set(xlabel="Round", ylabel=_title(alike))
    layout.add_legend(figure, [*(run.entry for run in runs), *keys.values()])
    return figure


def _rounds(panel: Axes, run: _Run) -> dict[str, Entry]:
    """Draws every round, and gives the legend's entries for the marks that it used."""
    history, colour = run.history, run.style.colour
    x, y = np.array([record.number for record in history.rounds]), history.latencies
    dense = len(x) > MOST_VECTOR_MARKS
    look, predicted = run.style.line, dict(_PREDICTED)
    if len(x) > _MOST_JOINED:
        look.update(markersize=1.8, linestyle="none", markeredgewidth=0)
        predicted.update(markersize=2)
    panel.plot(x, y, rasterized=dense, **look)
    used: dict[str, Entry] = {}
    if len(known(history.predictions)):
        panel.plot(x, history.predictions, "k", linestyle="", rasterized=dense, **predicted)
        used["predicted"] = legend_mark(**_PREDICTED), "predicted"
    statuses = np.array([record.status for record in history.rounds])
    faulty = np.array([bool(record.faults) for record in history.rounds])
    late = np.array([record.on_time is False for record in history.rounds]) & ~np.isnan(y)
    on_edge = panel.get_xaxis_transform()
    for name, where, heights, transform in (
        ("partial round", statuses == "partial", y, panel.transData),
        ("late round", late, y, panel.transData),
        ("fault", faulty, np.full(len(x), 1.04), on_edge),
        ("failed round", statuses == "failed", np.zeros(len(x)), on_edge),
    ):
        if where.any():
            (marks,) = panel.plot(x[where], heights[where], linestyle="", transform=transform)
            marks.set(color=colour, clip_on=False, rasterized=dense, **_EVENTS[name])
            used[name] = legend_mark(**_EVENTS[name]), name
    return used


def _distribution(runs: list[_Run]) -> Figure:
    figure, groups = _by_unit(runs)
    keys: dict[str, Entry] = {}
    for panel, alike in groups:
        deadlines = _deadlines(alike)
        for deadline in deadlines:
            keys["deadline"] = panel.axvline(deadline, **layout.REFERENCE_LINE), "deadline"
        ends = [*_ends([run.history.latencies for run in alike]), *deadlines]
        for run in alike:
            _share_done(panel, run, min(ends), max(ends))
        _spread(panel, ends)
        panel.set(xlabel=_title(alike), ylabel="Rounds within that time (%)", ylim=(0, 104))
    layout.add_legend(figure, [*(run.entry for run in runs), *keys.values()])
    return figure


def _share_done(panel: Axes, run: _Run, first: float, last: float) -> None:
    """A failed round never ends, so a curve with failures goes on below 100% to the axis's end."""
    times, rounds = np.sort(known(run.history.latencies)), len(run.history.rounds)
    if not len(times):
        panel.plot([first, last], [0, 0], clip_on=False, **run.style.line)
        return
    ranks = np.unique(np.linspace(0, len(times) - 1, _MOST_STEPS).round().astype(int))
    x, y = times[[0, *ranks]], np.array([0, *(ranks + 1)]) * 100 / rounds
    marked = slice(1, len(x), max(1, len(ranks) // 8))
    if len(times) < rounds and x[-1] < last:
        x, y = np.append(x, last), np.append(y, y[-1])
    panel.plot(x, y, drawstyle="steps-post", markevery=marked, **run.style.line)


def _prediction(runs: list[_Run]) -> Figure:
    figure = Figure((COLUMN, 3.1))
    panel, entries = figure.add_subplot(), list[Entry]()
    for history, style in runs:
        x, y = _pairs(history)
        look = style.line
        look.update(linestyle="none")
        panel.plot(x, y, alpha=0.7, rasterized=len(x) > MOST_VECTOR_MARKS, **look)
        entries.append((legend_mark(**look), label(history.name, 44)))
    ends = _ends([values for run in runs for values in _pairs(run.history)])
    for which in "xy":
        layout.scale(panel, which, ends)
    limits = (
        min(panel.get_xlim()[0], panel.get_ylim()[0]),
        max(*panel.get_xlim(), *panel.get_ylim()),
    )
    (diagonal,) = panel.plot(limits, limits, zorder=1, **layout.REFERENCE_LINE)
    panel.set(xlabel="Predicted latency (s)", ylabel="Measured latency (s)")
    panel.set(xlim=limits, ylim=limits)
    layout.add_legend(figure, [*entries, (diagonal, "as predicted")], "Each point is one round.")
    return figure


def _spread(panel: Axes, ends: list[float]) -> None:
    """An axis from 0 would leave a narrow distribution no room."""
    if min(ends) < 0.5 * max(ends):
        layout.scale(panel, "x", ends)
    else:
        layout.linear(panel.xaxis)


def _deadlines(runs: list[_Run]) -> list[float]:
    scenarios = (run.history.scenario for run in runs if run.history.unit == SECONDS)
    return sorted({each.schedule.deadline_s or 0 for each in scenarios if each} - {0})


def _pairs(history: History) -> tuple[Floats, Floats]:
    return history.predictions[history.paired], history.latencies[history.paired]


def _ends(columns: list[Floats]) -> list[float]:
    values = known(np.concatenate(columns))
    return [float(values.min()), float(values.max())] if len(values) else []
