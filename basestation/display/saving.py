"""The one way in which a figure is styled and written.

A figure is drawn at the size at which a two-column paper prints it, so its type needs no scaling.
The user's Matplotlib settings are neither used nor changed, and no window opens.

Its type is 7 or 8 points at that size. A scheduler has the same colour in every figure, and users'
own schedulers share five more. A layer of over 5,000 marks is stored as an image.
"""

import io
import logging
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from basestation.common.writing import write_bytes
from basestation.display.formats import CREATOR

log = logging.getLogger("rootward")

Drawing = Callable[[], Figure]

_DPI, _MOST_PIXELS = 300, 5000
_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "hatch.linewidth": 0.4,
    "figure.constrained_layout.use": True,
    # The page grows to hold whatever the layout could not fit.
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.04,
    # A `$` in a user's name is a dollar sign.
    "text.parse_math": False,
    # TrueType, since publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    # Ids in an SVG file are otherwise random.
    "svg.hashsalt": "rootward",
}
# Without dates, the same numbers give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": CREATOR},
    "svg": {"Creator": CREATOR, "Date": None},
    "pdf": {"Creator": CREATOR, "CreationDate": None},
}


def save_figures(draw: Drawing, folder: Path, name: str, formats: Iterable[str]) -> None:
    """Each format gets a new drawing, as a layout depends on the one before it."""
    for each in formats:
        save_figure(draw, folder / f"{name}.{each}")


def save_figure(draw: Drawing, path: Path) -> None:
    """In the format that the name ends in."""
    kind, content = path.suffix[1:].lower(), io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure = draw()
        dpi = min(_DPI, _MOST_PIXELS // max(figure.get_size_inches()))
        held = [*figure.get_default_bbox_extra_artists(), *_labels(figure)]
        figure.savefig(
            content, format=kind, dpi=dpi, metadata=_METADATA[kind], bbox_extra_artists=held
        )
    write_bytes(path, content.getvalue())
    others = [each for each in caught if not str(each.message).startswith("Glyph")]
    for each in others:
        warnings.warn(each.message, stacklevel=2)
    if len(others) < len(caught) and kind != "svg":
        log.warning(f"{path}: the font lacks some letters, which show as boxes; SVG keeps them")


def _labels(figure: Figure) -> list[Artist]:
    """Matplotlib would otherwise cut off the ends of a label that is longer than its axis."""
    return [
        text
        for panel in figure.axes
        for text in (panel.xaxis.label, panel.yaxis.label, panel.title)
    ]
