"""The look of each series in a figure.

Colours are from the palettes of Okabe and Ito and of Paul Tol, which were made for colour-blind
readers. Markers and dashes tell the series apart without any colour.
"""

import itertools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from basestation.common.text import short_name

_BLUE, _VERMILION, _GREEN, _PINK, _ORANGE = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
_SKY, _BLACK, _WINE, _GREY, _INDIGO = "#56B4E9", "#000000", "#882255", "#777777", "#332288"
_OWN_COLOURS = "#999933", "#44AA99", "#AA4499", "#117733", "#CC6677"
_OWN_MARKERS = "p", "d", "*", "p", "d"


class Style(NamedTuple):
    """`dashes` are lengths of ink and of gaps, and are empty for a solid line."""

    colour: str
    marker: str
    dashes: tuple[float, ...]

    @property
    def line(self) -> dict[str, Any]:
        """Arguments for `plot`."""
        return {"color": self.colour, "marker": self.marker, "linestyle": (0, self.dashes)}


_SCHEDULERS = {
    "optimized": Style(_BLUE, "o", ()),
    "local": Style(_VERMILION, "s", (4, 1.5)),
    "hold-all": Style(_GREEN, "^", (1, 1.2)),
    "heuristic": Style(_PINK, "v", (5, 1.2, 1, 1.2)),
    "random": Style(_ORANGE, "D", (8, 2)),
    "all": Style(_SKY, "P", (2.5, 1)),
    "root-only": Style(_BLACK, "X", (4, 1, 1, 1, 1, 1)),
    "threshold": Style(_WINE, "<", (1, 2.5)),
    "given": Style(_GREY, ">", (7, 1, 2.5, 1)),
    "exact": Style(_INDIGO, "H", (3, 3)),
}
# For series that are not schedulers.
STYLES = tuple(_SCHEDULERS.values())


def scheduler_styles(names: Sequence[str]) -> list[Style]:
    """A scheduler has one colour in every figure, whatever its settings.

    Where it appears twice, as `random:0.3` and `random:0.6`, the marker and the dashes differ.
    """
    own = [_style(name) for name in names]
    styles: list[Style] = []
    for style in own:
        for marker, dashes in itertools.chain([style[1:]], (each[1:] for each in STYLES)):
            rivals = styles if (marker, dashes) == style[1:] else [*styles, *own]
            if all(marker != each.marker and dashes != each.dashes for each in rivals):
                style = Style(style.colour, marker, dashes)
                break
        styles.append(style)
    return styles


def _style(name: str) -> Style:
    if known := _SCHEDULERS.get(name.partition(":")[0]):
        return known
    # A user's scheduler is known by its file and function, without folder or parameters.
    file, _, rest = short_name(name).partition(":")
    pick = zlib.crc32(f"{file}:{rest.partition(':')[0]}".encode(errors="replace"))
    pick %= len(_OWN_COLOURS)
    return Style(_OWN_COLOURS[pick], _OWN_MARKERS[pick], (6, 1, *[2, 1] * (pick + 2)))
