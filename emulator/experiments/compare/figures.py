"""The figures of `compare`: a row for each scheduler, in panels that fit one column."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from basestation.display.layout import COLUMN, MOST_VECTOR_MARKS, add_legend, label, scale
from basestation.display.saving import save_figures
from basestation.display.series import Style, scheduler_styles
from basestation.reports.formatting import percent
from emulator.experiments.compare.standings import Standing
from emulator.experiments.quantities import ON_TIME, USAGE

FIGURES = ("compare", "usage")

_OVER = "\u2020"


def draw_comparison(
    standings: Sequence[Standing], latency: str, runs: str, folder: Path, formats: Sequence[str]
) -> None:
    """`latency` labels that axis, and `runs` says what was run, as "20 trees"."""
    save_figures(partial(_latencies, standings, latency, runs), folder, "compare", formats)
    if standings[0].usage:
        save_figures(partial(_usage, standings, runs), folder, "usage", formats)


def _latencies(standings: Sequence[Standing], latency: str, runs: str) -> Figure:
    shares = [each.on_time for each in standings if each.on_time is not None]
    figure, (times, ratios, *others), styles = _panels(standings, 2 + bool(shares))
    for y, (standing, style) in enumerate(zip(standings, styles, strict=True)):
        by_tree, (mean, low, high) = standing.by_tree, standing.ratio
        dots = {"color": style.colour, "alpha": 0.8, "markeredgewidth": 0, "markersize": 3.5}
        (trees,) = times.plot(by_tree, y + np.linspace(-0.25, 0.25, len(by_tree)), style.marker)
        trees.set(**dots, rasterized=len(by_tree) * len(standings) > MOST_VECTOR_MARKS)
        times.plot(standing.latency.mean, y, "k|", markersize=11)
        spread = [[mean - low], [high - mean]]
        ratios.errorbar(mean, y, xerr=spread, fmt=style.marker, color=style.colour, capsize=2.5)
    _write_values(ratios, [f"{each.ratio.mean:#.3g}".rstrip(".") for each in standings])
    ratios.axvline(1, color="0.4", linewidth=0.6, zorder=1)
    times.set_xlabel(latency)
    first = standings[0].scheduler
    ratios.set_xlabel(f"Latency relative to {label(first) if len(first) < 20 else 'the first'}")
    scale(times, "x", (value for each in standings for value in each.by_tree))
    scale(ratios, "x", (value for each in standings for value in each.ratio))
    for panel in others:
        title, factor = ON_TIME.axis(shares)
        _bars(panel, [factor * share for share in shares], styles, title)
        _write_values(panel, [percent(share) for share in shares])
        panel.set_xlim(0, 100)
    note = f"Latency on each of {runs}, and the mean (|). "
    add_legend(figure, [], note + "Ratios have paired 95% confidence intervals." + _mark(standings))
    return figure


def _usage(standings: Sequence[Standing], runs: str) -> Figure:
    known = [each for each in USAGE if all(each.column in s.usage for s in standings)]
    figure, panels, styles = _panels(standings, len(known))
    for panel, quantity in zip(panels, known, strict=True):
        values = [standing.usage[quantity.column] for standing in standings]
        title, factor = quantity.axis(values)
        values = [factor * value for value in values]
        _bars(panel, values, styles, title)
        _write_values(panel, [f"{float(f'{value:.4g}'):,.10g}" for value in values])
        # A bar's length means nothing on a logarithmic axis.
        scale(panel, "x", [0, *values])
    add_legend(figure, [], f"Means over {runs}." + _mark(standings))
    return figure


def _panels(standings: Sequence[Standing], count: int) -> tuple[Figure, list[Axes], list[Style]]:
    names = [label(each.scheduler, 22) + _OVER * bool(each.over_max_children) for each in standings]
    row = 0.09 + 0.11 * max(name.count("\n") + 1 for name in names)
    figure = Figure((COLUMN, count * (0.5 + row * len(names))))
    figure.subplots(count)
    for panel in figure.axes:
        panel.set_yticks(range(len(names)), names)
        panel.set_ylim(len(names) - 0.5, -0.5)
        panel.grid(False, axis="y")
    return figure, figure.axes, scheduler_styles([each.scheduler for each in standings])


def _bars(panel: Axes, values: Sequence[float], styles: Sequence[Style], title: str) -> None:
    panel.barh(range(len(values)), values, 0.6, color=[style.colour for style in styles])
    panel.set_xlabel(title)


def _write_values(panel: Axes, texts: Sequence[str]) -> None:
    """Beside the panel, where they cover no mark."""
    for y, text in enumerate(texts):
        panel.text(1.03, y, text, transform=panel.get_yaxis_transform(), va="center", size=7)


def _mark(standings: Sequence[Standing]) -> str:
    return f" {_OVER}Exceeds max_children." * any(each.over_max_children for each in standings)
