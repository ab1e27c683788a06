"""The pictures of `reproduce` and `compare`. No window or global state of Matplotlib is used."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from basestation.planning.kernel import Floats
from basestation.planning.schedulers.baselines import COVERAGES
from emulator.experiments.intervals import Interval, interval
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

# Told apart without colour vision too, and by the markers in print.
_STYLES = (("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "v"))
_DPI = 130


def draw_paper(curves: Curves, emulated: list[Row], folder: Path) -> None:
    real: dict[Setting, list[Row]] = {}
    for row in emulated:
        real.setdefault(Setting(row["nodes"], row["c_n"], row["c_r_over_c_n"]), []).append(row)
    trees = len(next(iter(curves.values())))
    for number, draw in enumerate((_figure_1, _figure_2, _figure_3), 1):
        figure, title = draw(curves, real)
        figure.suptitle(f"{title}\nmeans of {trees} random trees, with 95% confidence bands")
        entries: dict[str, Any] = {}
        for panel in figure.axes:
            panel.label_outer()
            handles, labels = panel.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        labels = sorted(entries, key=lambda label: "one tree" in label)
        handles = [entries[label] for label in labels]
        figure.legend(
            handles, labels, loc="outside lower center", ncols=6, frameon=False, columnspacing=1
        )
        figure.savefig(folder / f"figure{number}.png", dpi=_DPI)


def _figure_1(curves: Curves, real: dict[Setting, list[Row]]) -> tuple[Figure, str]:
    sizes, speeds, roots = FIGURE_1
    figure, panels = _panels(len(sizes), len(roots), (9.5, 9.5), sharey="all")
    for setting in FIGURE_1.settings:
        panel = panels[sizes.index(setting.nodes), roots.index(setting.root)]
        style, steps = speeds.index(setting.c_n), curves[setting]
        _curve(panel, COVERAGES, relative(steps).T, style, speed_label(setting.c_n))
        for row in real.get(setting, []):
            _measured(panel, row["coverage"], row, style, 0, 1 / steps[:, 0].mean())
        panel.set_title(f"{setting.nodes} nodes, {ROOT_LABELS[setting.root]}")
        panel.set(xlabel="coverage", ylabel="latency / latency at coverage 0")
    panels[0, 0].set_ylim(bottom=0)
    return figure, "Latency against coverage"


def _figure_2(curves: Curves, real: dict[Setting, list[Row]]) -> tuple[Figure, str]:
    sizes, speeds, (root,) = FIGURE_2
    figure, panels = _panels(2, 2, (9.5, 7), sharey="all")
    for panel, c_n in zip(panels.flat, speeds, strict=True):
        settings = [Setting(nodes, c_n, root) for nodes in sizes]
        for style, coverage in enumerate(FIGURE_2_COVERAGES):
            shares = [relative(curves[each])[:, column(coverage)] for each in settings]
            _curve(panel, sizes, 1 - np.array(shares), style, f"coverage {coverage}")
            for each in settings:
                for row in (row for row in real.get(each, []) if row["coverage"] == coverage):
                    _measured(panel, each.nodes, row, style, 1, -1 / curves[each][:, 0].mean())
        panel.set(title=speed_label(c_n), xlabel="nodes", ylabel="latency saved", xscale="log")
        panel.set_xticks(sizes, [str(nodes) for nodes in sizes])
        panel.minorticks_off()
        panel.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return figure, "Benefit over coverage 0 against network size, c_r = c_n"


def _figure_3(curves: Curves, real: dict[Setting, list[Row]]) -> tuple[Figure, str]:
    sizes, speeds, roots = FIGURE_3
    figure, panels = _panels(len(sizes), len(speeds), (12, 9), sharey="row")
    for setting in FIGURE_3.settings:
        panel = panels[sizes.index(setting.nodes), speeds.index(setting.c_n)]
        style = roots.index(setting.root)
        _curve(panel, COVERAGES, curves[setting].T, style, ROOT_LABELS[setting.root])
        for row in real.get(setting, []):
            _measured(panel, row["coverage"], row, style, 0, 1)
        panel.set_title(f"{setting.nodes} nodes, {speed_label(setting.c_n)}")
        panel.set(xlabel="coverage", ylabel="latency (timesteps)", yscale="log")
        _plain_log(panel.yaxis)
    return figure, "Latency against coverage, as the root gets faster"


def _panels(
    rows: int, columns: int, inches: tuple[float, float], sharey: Any
) -> tuple[Figure, Any]:
    figure = Figure(inches, layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=sharey, squeeze=False)
    for panel in figure.axes:
        _tidy(panel)
    return figure, panels


def _tidy(panel: Axes) -> None:
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(color="0.92")
    panel.set_axisbelow(True)


def _plain_log(axis: Any) -> None:
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_locator(ticker.NullLocator())


def _curve(panel: Axes, x: Sequence[float], samples: Floats, style: int, label: str) -> None:
    colour, marker = _STYLES[style]
    mean, low, high = np.array([interval(sample) for sample in samples]).T
    panel.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    panel.plot(x, mean, color=colour, marker=marker, markersize=3.5, label=label)


def _measured(panel: Axes, x: float, row: Row, style: int, offset: float, scale: float) -> None:
    """One tree may lie far from the mean of all, so its own prediction is drawn too."""
    predicted, measured = (
        offset + scale * row[f"{kind}_steps"] for kind in ("predicted", "measured")
    )
    ring: dict[str, Any] = {
        "markersize": 10,
        "markerfacecolor": "none",
        "markeredgecolor": _STYLES[style][0],
    }
    panel.plot(x, predicted, "o", label="one tree, simulated", **ring)
    panel.plot(x, measured, "kx", markersize=6, label="one tree, real agents")


def draw_comparison(
    bars: Sequence[tuple[str, list[float], Interval]], measure: str, path: Path
) -> None:
    """Each bar is a scheduler's name, its latency by tree, and its ratio to the first."""
    figure = Figure((9, 1.6 + 0.45 * len(bars)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    colour = _STYLES[0][0]
    for y, (_, by_tree, ratio) in enumerate(bars):
        scatter = y + np.linspace(-0.18, 0.18, len(by_tree))
        left.plot(by_tree, scatter, ".", color=colour, alpha=0.5)
        left.plot(np.mean(by_tree), y, "k|", markersize=18)
        spread = [[ratio.mean - ratio.low], [ratio.high - ratio.mean]]
        right.errorbar(ratio.mean, y, xerr=spread, fmt="o", color=colour, capsize=4, markersize=4)
        above: dict[str, Any] = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
        right.annotate(f"{ratio.mean:.2f}", (ratio.mean, y), **above)
    right.axvline(1, color="0.5", linewidth=1, zorder=1)
    left.set_yticks(range(len(bars)), [name for name, _, _ in bars], parse_math=False)
    left.set(xlabel=f"{measure}\neach tree, and the mean", ylim=(len(bars) - 0.5, -0.7))
    right.set_xlabel("ratio to the first\nwith its paired 95% interval")
    for panel in (left, right):
        _tidy(panel)
        low, high = panel.dataLim.intervalx
        if high > 10 * low:
            panel.set_xscale("log")
            _plain_log(panel.xaxis)
        else:
            panel.set_xlim(0, 1.08 * high)
    figure.savefig(path, dpi=_DPI)
