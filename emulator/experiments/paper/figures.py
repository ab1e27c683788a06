"""The paper's three figures, each as wide as a page."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from basestation.display.layout import PAGE, add_legend, logarithmic
from basestation.display.saving import save_figures
from basestation.display.series import STYLES
from basestation.planning.baselines import COVERAGES
from basestation.planning.paper.kernel import Floats
from emulator.experiments.intervals import interval
from emulator.experiments.paper.curves import (
    FIGURE_1,
    FIGURE_2,
    FIGURE_2_COVERAGES,
    FIGURE_3,
    ROOT_LABELS,
    Curves,
    Setting,
    column,
    relative,
    speed_label,
)
from emulator.experiments.points import Row

FIGURES = ("figure1", "figure2", "figure3")

Real = dict[Setting, list[Row]]

_COVERAGE = "Coverage (share of nodes that reduce)"


def draw_paper(curves: Curves, emulated: list[Row], folder: Path, formats: Sequence[str]) -> None:
    real: Real = {}
    for row in emulated:
        real.setdefault(Setting(row["nodes"], row["c_n"], row["c_r_over_c_n"]), []).append(row)
    for name, draw in zip(FIGURES, (_figure_1, _figure_2, _figure_3), strict=True):
        save_figures(partial(_finished, draw, curves, real), folder, name, formats)


def _finished(draw: Callable[[Curves, Real], Figure], curves: Curves, real: Real) -> Figure:
    figure = draw(curves, real)
    handles: dict[str, Any] = {}
    for panel in figure.axes:
        panel.label_outer()
        panel.set_title(_subscripts(panel.get_title()))
        handles |= {
            name: each for each, name in zip(*panel.get_legend_handles_labels(), strict=True)
        }
    names = sorted(handles, key=lambda name: "one tree" in name)
    trees = len(next(iter(curves.values())))
    note = f"Means of {trees:,} random trees, with 95% confidence bands."
    add_legend(figure, [(handles[name], _subscripts(name)) for name in names], note)
    return figure


def _subscripts(text: str) -> str:
    """As letters of the font, which stay text where a formula would not."""
    return text.replace("_n", "\u2099").replace("_r", "\u1d63")


def _figure_1(curves: Curves, real: Real) -> Figure:
    sizes, speeds, roots = FIGURE_1
    figure, panels = _panels(len(roots), len(sizes), 4.2, sharey="all")
    for setting in FIGURE_1.settings:
        panel = panels[roots.index(setting.root), sizes.index(setting.nodes)]
        style, steps = speeds.index(setting.c_n), curves[setting]
        _curve(panel, COVERAGES, relative(steps).T, style, speed_label(setting.c_n))
        for row in real.get(setting, []):
            _measured(panel, row["coverage"], row, style, 0, 1 / steps[:, 0].mean())
        panel.set_title(f"{setting.nodes} nodes, {ROOT_LABELS[setting.root]}")
    figure.supylabel("Latency relative to coverage 0")
    panels[-1, 1].set_xlabel(_COVERAGE)
    panels[0, 0].set_ylim(bottom=0)
    return figure


def _figure_2(curves: Curves, real: Real) -> Figure:
    sizes, speeds, (root,) = FIGURE_2
    figure, panels = _panels(1, 4, 2.2, sharey="all")
    for panel, c_n in zip(panels.flat, speeds, strict=True):
        settings = [Setting(nodes, c_n, root) for nodes in sizes]
        for style, coverage in enumerate(FIGURE_2_COVERAGES):
            shares = [relative(curves[each])[:, column(coverage)] for each in settings]
            _curve(panel, sizes, 1 - np.array(shares), style, f"coverage {coverage}")
            for each in settings:
                for row in (row for row in real.get(each, []) if row["coverage"] == coverage):
                    _measured(panel, each.nodes, row, style, 1, -1 / curves[each][:, 0].mean())
        panel.set(xlabel="Nodes", ylabel="Share of latency saved", xscale="log")
        panel.set_title(f"{speed_label(c_n)}, {ROOT_LABELS[root]}")
        panel.set_xticks(sizes, [str(nodes) for nodes in sizes])
        panel.minorticks_off()
        panel.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return figure


def _figure_3(curves: Curves, real: Real) -> Figure:
    sizes, speeds, roots = FIGURE_3
    figure, panels = _panels(len(sizes), len(speeds), 5.4, sharey="row")
    for setting in FIGURE_3.settings:
        panel = panels[sizes.index(setting.nodes), speeds.index(setting.c_n)]
        style = roots.index(setting.root)
        _curve(panel, COVERAGES, curves[setting].T, style, ROOT_LABELS[setting.root])
        for row in real.get(setting, []):
            _measured(panel, row["coverage"], row, style, 0, 1)
        panel.set_title(f"{setting.nodes} nodes, {speed_label(setting.c_n)}")
        panel.set_xlabel("Coverage")
    for row in panels:
        logarithmic(row[0], "y")
        # With few trees a band may reach almost to 0, and would squeeze the curves.
        row[0].set_ylim(
            bottom=0.7 * min(min(line.get_ydata()) for each in row for line in each.lines)
        )
    figure.supylabel("Latency (timesteps)")
    return figure


def _panels(rows: int, columns: int, height: float, sharey: Any) -> tuple[Figure, Any]:
    figure = Figure((PAGE, height))
    return figure, figure.subplots(rows, columns, sharex=True, sharey=sharey, squeeze=False)


def _curve(panel: Axes, x: Sequence[float], samples: Floats, style: int, label: str) -> None:
    mean, low, high = np.array([interval(sample) for sample in samples]).T
    panel.fill_between(x, low, high, color=STYLES[style].colour, alpha=0.2, linewidth=0)
    panel.plot(x, mean, markersize=3, label=label, **STYLES[style].line)


def _measured(panel: Axes, x: float, row: Row, style: int, offset: float, scale: float) -> None:
    """One tree may lie far from the mean of all, so its own prediction is drawn too."""
    predicted, measured = (
        offset + scale * row[f"{kind}_steps"] for kind in ("predicted", "measured")
    )
    ring: dict[str, Any] = {
        "markersize": 8,
        "markerfacecolor": "none",
        "markeredgecolor": STYLES[style].colour,
    }
    panel.plot(x, predicted, "o", label="one tree, simulated", **ring)
    panel.plot(x, measured, "kx", markersize=4.5, label="one tree, real agents")
