"""Panels, axes, labels and legends, as all figures have them."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Inches: one column of a two-column paper, and both.
COLUMN, PAGE = 3.4, 7.0
# Past this many marks, a layer of a vector file is stored as an image.
MOST_VECTOR_MARKS = 5000
# Past this ratio of the greatest value to the least, a linear axis shows only the greatest.
_WIDE = 20
# Inches, in a legend: a letter, an entry's sample with its gaps, and a line.
_LETTER, _HANDLE, _LINE = 0.056, 0.5, 0.15
# A line to compare the data with, such as a deadline.
REFERENCE_LINE: dict[str, Any] = {"color": "0.35", "linewidth": 0.7, "linestyle": (0, (6, 3))}

Entry = tuple[Artist, str]


def label(text: object, width: int = 36, lines: int = 3) -> str:
    """A user's text in about that many lines. Names and paths differ at their ends, which stay."""
    plain = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(plain) > (most := width * lines):
        plain = f"{plain[: most // 3]}\u2026{plain[most // 3 + 1 - most :]}"
    return textwrap.fill(plain, width)


def plain_number(value: float, _position: object = None) -> str:
    return f"{value:,.10g}"


def scale(panel: Axes, which: str, values: Iterable[float]) -> None:
    """The "x" or "y" axis starts at 0, or is logarithmic if `values` lie far apart.

    Call it once all is drawn, on one of the panels that share the axis.
    """
    known = [value for value in values if value == value]
    low, high = min(known, default=0), max(known, default=0)
    axis: Axis = getattr(panel, f"{which}axis")
    sharing = getattr(panel, f"get_shared_{which}_axes")().get_siblings(panel)
    tops = (getattr(each.dataLim, f"{which}1") for each in sharing)
    top = max(high, *tops) if known else 0
    if low > 0 and high > _WIDE * low:
        logarithmic(panel, which, high / low)
        panel.set(**{f"{which}lim": (low / 1.5, top * 1.3)})
    else:
        linear(axis)
        panel.set(**{f"{which}lim": (0, 1.05 * top or 1)})


def linear(axis: Axis, whole: bool = False) -> None:
    """Few enough round ticks for a narrow panel, on `whole` numbers only if asked."""
    steps = [1, 2, 5, 10] if whole else [1, 2, 2.5, 5, 10]
    bins = 7 if isinstance(axis, YAxis) else 5
    axis.set_major_locator(ticker.MaxNLocator(bins, steps=steps, integer=whole, min_n_ticks=1))
    axis.set_major_formatter(plain_number)


def logarithmic(panel: Axes, which: str, ratio: float = 1) -> None:
    """With plain numbers as labels, and fewer of them if the `ratio` of its ends is large."""
    panel.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(panel, f"{which}axis")
    roomy = ratio < (300 if which == "y" else 30)
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if roomy else (1,)))
    axis.set_major_formatter(plain_number)
    axis.set_minor_formatter(ticker.NullFormatter())


def legend_mark(**look: Any) -> Line2D:
    """For a legend. It is black and has no line, unless `look` says otherwise."""
    look = {"color": "black", "linestyle": "none"} | look
    return Line2D([], [], **look)


def add_legend(figure: Figure, entries: Sequence[Entry], note: str = "") -> None:
    """Below the panels, where it hides no data. The figure grows by its height.

    The `note` says what the marks stand for, so that the figure can be read without its caption.
    """
    if not entries and not note:
        return
    width, height = figure.get_size_inches()
    lines = [text.splitlines() or [""] for _, text in entries]
    longest = max((len(line) for each in lines for line in each), default=0)
    most = max(1, int(width / (_HANDLE + _LETTER * longest)))
    rows = -(-len(entries) // most)
    note = textwrap.fill(note, int(width / _LETTER))
    tall = rows * max(map(len, lines), default=0) + len(note.splitlines())
    figure.set_size_inches(width, height + _LINE * tall + 0.1)
    figure.legend(
        [handle for handle, _ in entries],
        [text for _, text in entries],
        loc="outside lower center",
        ncols=-(-len(entries) // rows) if rows else 1,
        title=note or None,
    ).get_title().set(multialignment="center", color="0.25")
