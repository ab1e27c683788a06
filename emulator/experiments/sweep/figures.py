"""Draws one quantity of a sweep: its panels, curves, bands and legend."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from basestation.common.text import short_name
from basestation.display import layout
from basestation.display.layout import COLUMN, PAGE, Entry, label, legend_mark
from basestation.display.series import STYLES, Style, scheduler_styles
from emulator.experiments.intervals import interval
from emulator.experiments.points import Row
from emulator.experiments.sweep.arrangement import SCHEDULER, Arrangement, XAxis
from emulator.experiments.sweep.curves import SEED, Mean, Setting, hashable

_MOST_MARKERS, _MOST_TICKS = 25, 7
_NO_RESULT = {"marker": "x", "markersize": 4.5, "clip_on": False}


class Chart(NamedTuple):
    """`points` go by the values of `keys`. Times `factor`, they are in the unit of `title`."""

    title: str
    factor: float
    keys: list[str]
    points: dict[Setting, Mean]
    is_share: bool = False


def chart_figure(chart: Chart, arrangement: Arrangement, scheduler: str | None) -> Figure:
    figure, panels = _panels(arrangement)
    styles, drawn = _styles(arrangement, scheduler), list[Mean]()
    for panel, shared in zip(panels, arrangement.panels, strict=True):
        for n, (curve, style) in enumerate(zip(arrangement.curves, styles, strict=True)):
            points = [
                _point(chart, shared | curve | {arrangement.x.key: x}) for x in arrangement.x.places
            ]
            # Intervals of one category stand side by side.
            shift = 0 if arrangement.x.numeric else 0.7 * ((n + 0.5) / len(styles) - 0.5)
            _draw(panel, arrangement.x, shift, points, chart.factor, style)
            drawn += points
        panel.set_title(
            "\n".join(label(f"{key} = {_text(value)}", 30) for key, value in shared.items())
        )
    _x_axis(panels, arrangement.x)
    if chart.is_share:
        panels[0].set_ylim(0, 104)
    else:
        values = (chart.factor * each.mean for each in drawn if each.mean is not None)
        layout.scale(panels[0], "y", values)
    if len(panels) == 1:
        panels[0].set_ylabel(chart.title)
    else:
        figure.supylabel(chart.title)
    layout.add_legend(figure, _entries(arrangement, styles, drawn), _note(arrangement, drawn))
    return figure


def _point(chart: Chart, values: Row) -> Mean:
    """A key that is not among `values` has only one."""
    first = dict(zip(chart.keys, next(iter(chart.points)), strict=True))
    return chart.points[tuple(hashable(each) for each in (first | values).values())]


def _panels(arrangement: Arrangement) -> tuple[Figure, list[Axes]]:
    count = len(arrangement.panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    slanted = 0.04 * max(map(len, _categories(arrangement.x))) * _is_slanted(arrangement.x, count)
    figure = Figure((COLUMN, 2.35 + slanted) if count == 1 else (PAGE, 0.4 + slanted + 1.75 * rows))
    figure.subplots(rows, columns, sharex=True, sharey=True)
    for spare in figure.axes[count:]:
        spare.remove()
    for panel in figure.axes[-columns:]:
        panel.tick_params(labelbottom=True)
        panel.set_xlabel(label(arrangement.x.title))
    return figure, figure.axes


def _styles(arrangement: Arrangement, scheduler: str | None) -> list[Style]:
    if SCHEDULER in arrangement.curves[0]:
        return scheduler_styles([curve[SCHEDULER] for curve in arrangement.curves])
    if arrangement.x.key == SCHEDULER:
        # Colour stands for the scheduler, so only the marker is left to the curve.
        return [style._replace(colour="black") for style in STYLES[: len(arrangement.curves)]]
    if scheduler and len(arrangement.curves) == 1:
        return scheduler_styles([scheduler])
    return list(STYLES[: len(arrangement.curves)])


def _draw(
    panel: Axes, axis: XAxis, shift: float, points: list[Mean], factor: float, style: Style
) -> None:
    """A point without a result is a gap in its curve, and a cross on the axis."""
    x = np.array(list(axis.places.values())) + shift
    mean, low, high = factor * np.array([point[:3] for point in points], float).T
    colours = np.array([style.colour] * len(x))
    if axis.key == SCHEDULER:
        colours = np.array([each.colour for each in scheduler_styles(list(axis.places))])
    known, bounded = ~np.isnan(mean), ~np.isnan(low)
    is_curve = axis.numeric and axis.key != SEED
    if is_curve:
        panel.fill_between(x, low, high, color=style.colour, alpha=0.2, linewidth=0)
        panel.plot(x, mean, color=style.colour, linestyle=(0, style.dashes))
    # A band needs two neighbouring points, so the others get a bar.
    barred = bounded & _is_alone(bounded) if is_curve else bounded
    panel.vlines(x[barred], low[barred], high[barred], list(colours[barred]), linewidth=1)
    if axis.key == SEED and known.sum() > 1:
        overall, *ends = interval(mean[known])
        panel.axhspan(*ends, color=style.colour, alpha=0.2, linewidth=0)
        panel.axhline(overall, color=style.colour)
    hollow = np.array([bool(point.incomplete) for point in points])
    regular = np.arange(len(x)) % math.ceil(len(x) / _MOST_MARKERS if is_curve else 1) == 0
    marked = known & (regular | hollow | _is_alone(known))
    faces = np.where(hollow, "white", colours)[marked]
    look = {"edgecolors": colours[marked], "linewidths": 0.8, "zorder": 3, "clip_on": False}
    panel.scatter(x[marked], mean[marked], 13, faces, marker=style.marker, **look)
    for place, colour in zip(x[~known], colours[~known], strict=True):
        (cross,) = panel.plot(place, 0, color=colour, transform=panel.get_xaxis_transform())
        cross.set(**_NO_RESULT)


def _is_alone(present: np.ndarray) -> np.ndarray:
    padded = np.pad(present, 1)
    return np.asarray(~padded[:-2] & ~padded[2:])


def _x_axis(panels: list[Axes], axis: XAxis) -> None:
    first, places = panels[0], list(axis.places.values())
    if not axis.numeric:
        first.set_xticks(places, _categories(axis))
        first.set_xlim(-0.5, len(places) - 0.5)
        for panel in panels:
            panel.grid(False, axis="x")
            for text in panel.get_xticklabels() if _is_slanted(axis, len(panels)) else ():
                text.set(rotation=40, ha="right", rotation_mode="anchor")
        return
    # Points without a result count too.
    first.update_datalim([(places[0], 1), (places[-1], 1)], updatey=False)
    if axis.logarithmic:
        layout.logarithmic(first, "x", places[-1] / places[0])
    else:
        layout.linear(first.xaxis, whole=all(place == int(place) for place in places))
    if _have_room(np.log(places) if axis.logarithmic else np.array(places)):
        first.set_xticks(places)
        first.xaxis.set_minor_locator(ticker.NullLocator())
    if places[-1] >= 100_000:
        first.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    first.autoscale_view(scaley=False)


def _have_room(positions: np.ndarray) -> bool:
    """Whether each value can have a tick of its own."""
    return bool((np.diff(positions) > np.ptp(positions) / _MOST_TICKS).all())


def _categories(axis: XAxis) -> list[str]:
    return [label(name, 28, lines=1) for name in _names(axis.key, list(axis.places))]


def _is_slanted(axis: XAxis, panels: int) -> bool:
    letters = max(map(len, _categories(axis))) + 1
    return not axis.numeric and letters * len(axis.places) > (46 if panels < 3 else 32)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _names(key: str, values: list[object]) -> list[str]:
    """Schedulers lose their folders, unless those tell them apart."""
    texts = list(map(_text, values))
    short = list(map(short_name, texts))
    return short if key == SCHEDULER and len(set(short)) == len(short) else texts


def _entries(arrangement: Arrangement, styles: list[Style], drawn: list[Mean]) -> list[Entry]:
    line = {} if arrangement.x.numeric else {"linestyle": "none"}
    entries: list[Entry] = []
    for key in arrangement.curves[0]:
        for name, style in zip(
            _names(key, [each[key] for each in arrangement.curves]), styles, strict=True
        ):
            text = name if key == SCHEDULER else f"{key} = {name}"
            entries.append((legend_mark(**style.line | line), label(text)))
    if any(point.incomplete and point.mean is not None for point in drawn):
        entries.append(
            (legend_mark(marker="o", markerfacecolor="white"), "not all rounds complete")
        )
    if any(point.mean is None for point in drawn):
        entries.append((legend_mark(**_NO_RESULT), "no result"))
    return entries


def _note(arrangement: Arrangement, drawn: list[Mean]) -> str:
    counts = sorted({point.seeds for point in drawn if point.seeds})
    if arrangement.x.key == SEED and sum(point.seeds for point in drawn) > 1:
        note = "Each seed's mean, and the mean of all with its 95% confidence band."
    elif not counts or counts[-1] == 1:
        note = "Each point is the mean of one seed's rounds."
    else:
        seeds = f"{counts[0]:,} to " * (len(counts) > 1) + f"{counts[-1]:,} seeds"
        spread = "bands" if arrangement.x.numeric else "intervals"
        note = f"Means of {seeds}, with 95% confidence {spread}."
    shown = " and ".join(arrangement.left_out)
    return f"{note} Shown are {shown}." if shown else note
