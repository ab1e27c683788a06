"""Draws a routing tree: as a map where its nodes have positions, and otherwise by depth."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from basestation.common.text import listed
from basestation.display.layout import (
    COLUMN,
    MOST_VECTOR_MARKS,
    PAGE,
    add_legend,
    label,
    legend_mark,
)
from basestation.network.marks import Mark
from basestation.network.tree import Network
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT

Place = tuple[float, float]

_MOST_LABELLED = 160
_MOST_FAINT_LINKS = 100_000
_MARKS = {
    ROOT: ("root", "s", "#222222"),
    RELAY: ("relay", "o", "#9aa5b1"),
    REDUCE: ("reduce", "D", "#d55e00"),
    HOLD: ("hold", "^", "#0072b2"),
}
# A ring's shape, colour and area. They differ in size, since one node may have several.
_RINGS = {
    "weak": ("o", "#cc0000", 130),
    "late": ("s", "#e69f00", 210),
    "node": ("D", "#009e73", 230),
    "battery": ("h", "#cc79a7", 380),
}


def tree_figure(network: Network, title: str, marks: Sequence[Mark] = ()) -> Figure:
    if network.points:
        places = [(x, y) for x, y, *_ in network.points]
        figure = _map(network, places)
    else:
        places = list(zip(network.depth, _rows(network), strict=True))
        figure = _by_depth(network, places)
    entries = list(zip(*figure.axes[0].get_legend_handles_labels(), strict=True))
    for mark in marks:
        sample = _draw_mark(figure.axes[0], network, places, mark)
        entries.append((sample, label(mark.text, 52, 2)))
    if network.unreachable:
        title += f"\nUnreachable: {listed(network.unreachable, 4)}"
    (panel, *_), letters = figure.axes, round(13 * figure.get_figwidth())
    panel.set_title("\n".join(label(line, letters) for line in title.split("\n")))
    panel.grid(False)
    if network.given_roles or network.points:
        add_legend(figure, entries)
    return figure


def _by_depth(network: Network, places: Sequence[Place]) -> Figure:
    """The root is on the left, and each leaf has a row of its own, so that ids have room."""
    leaves, deepest = int(max(row for _, row in places)) + 1, max(network.depth)
    labelled = leaves <= _MOST_LABELLED and deepest <= 40
    names = [_label(node) for node in network.ids] if labelled else []
    hop = max(0.3, 0.06 * max(map(len, names), default=0) + 0.15)
    width = max(COLUMN, hop * (deepest + 1.5) + 0.7 * (len(set(network.t_n[1:])) > 1))
    figure = Figure((width, max(2, 0.2 * leaves + 0.9)) if labelled else (PAGE, 5))
    axes = figure.add_subplot()
    _draw_links(figure, network, places, labelled, "#9aa5b1")
    _draw_nodes(axes, network, places, labelled)
    for node, name in enumerate(names):
        _name(axes, name, places[node], above=bool(network.children[node]))
    axes.set(xlabel="Hops from the root", yticks=[], xlim=(-0.5, deepest + 0.9), ylim=(leaves, -1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "left", "right"]].set_visible(False)
    return figure


def _map(network: Network, places: Sequence[Place]) -> Figure:
    """From above and to scale, with the links that the tree does not use behind it."""
    figure = Figure((PAGE, 6.5))
    axes = figure.add_subplot()
    known = {node: (x, y) for node, (x, y, *_) in network.positions}
    labelled = len(known) <= _MOST_LABELLED
    _draw_links(figure, network, places, labelled, "#3d4852").set_label("tree link")
    pairs = {(min(a, b), max(a, b)) for a, b, _ in network.mesh if a in known and b in known}
    if 0 < len(pairs) <= _MOST_FAINT_LINKS:
        others = LineCollection([[known[a], known[b]] for a, b in sorted(pairs)], zorder=0)
        others.set(color="#d5dbe1", linewidth=0.5, label="other link")
        others.set_rasterized(len(pairs) > MOST_VECTOR_MARKS)
        axes.add_collection(others)
    _draw_nodes(axes, network, places, labelled)
    if lost := [known[node] for node in network.unreachable if node in known]:
        x, y = zip(*lost, strict=True)
        axes.scatter(x, y, 26, "#cc0000", marker="x", label="unreachable")
    for node, place in known.items() if labelled else ():
        _name(axes, _label(node), place, above=True)
    axes.set(xlabel="x", ylabel="y")
    axes.set_aspect("equal", adjustable="datalim")
    return figure


def _draw_links(
    figure: Figure, network: Network, places: Sequence[Place], labelled: bool, colour: str
) -> LineCollection:
    axes, dense = figure.axes[0], len(network) > MOST_VECTOR_MARKS
    links = [[places[parent], places[node]] for node, parent in enumerate(network.parent) if node]
    lines = LineCollection(links, linewidths=1.3 if labelled else 0.5, zorder=1, rasterized=dense)
    if len(set(network.t_n[1:])) > 1:
        lines.set(array=network.t_n[1:], cmap="viridis", norm=LogNorm())
        bar = figure.colorbar(
            lines, ax=axes, label="t_n (timesteps per unit)", shrink=0.6, aspect=35
        )
        plain = FuncFormatter(lambda value, _: f"{value:g}")
        bar.ax.yaxis.set(major_formatter=plain)
        if max(network.t_n[1:]) < 20 * min(network.t_n[1:]):
            bar.ax.yaxis.set(minor_formatter=plain)
    else:
        lines.set_color(colour)
    axes.add_collection(lines)
    return lines


def _draw_nodes(axes: Axes, network: Network, places: Sequence[Place], labelled: bool) -> None:
    roles = network.given_roles or (ROOT, *[RELAY] * (len(network) - 1))
    for role, (name, marker, colour) in _MARKS.items():
        if marked := [place for place, each in zip(places, roles, strict=True) if each == role]:
            x, y = zip(*marked, strict=True)
            area = 50 if role == ROOT else 26 if labelled else 4
            marks = axes.scatter(x, y, area, colour, marker=marker, zorder=2 + (role == ROOT))
            marks.set_label(name if network.given_roles or role == ROOT else "node")
            marks.set_rasterized(len(network) > MOST_VECTOR_MARKS)


def _draw_mark(axes: Axes, network: Network, places: Sequence[Place], mark: Mark) -> Artist:
    """Returns its sample for the legend."""
    nodes = [network.index[node] for node in mark.nodes]
    if mark.kind == "link":
        links = [[places[network.parent[node]], places[node]] for node in nodes]
        band = LineCollection(links, linewidths=7, colors="#009e73", alpha=0.45, zorder=0.5)
        return axes.add_collection(band)
    marker, colour, area = _RINGS[mark.kind]
    x, y = zip(*(places[node] for node in nodes), strict=True)
    axes.scatter(x, y, area, "none", marker=marker, edgecolors=colour, zorder=2.5)
    return legend_mark(marker=marker, markersize=7, color=colour, markerfacecolor="none")


def _name(axes: Axes, name: str, place: Place, above: bool) -> None:
    axes.annotate(
        name,
        place,
        (0, 5) if above else (5, -2),
        textcoords="offset points",
        ha="center" if above else "left",
        fontsize=7,
        bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3},
    )


def _rows(network: Network) -> list[float]:
    """A node is level with the middle of the leaves below it."""
    leaves = [0] * len(network)
    for node in reversed(range(len(network))):
        leaves[node] = sum(leaves[child] for child in network.children[node]) or 1
    first = [0] * len(network)
    for node, children in enumerate(network.children):
        row = first[node]
        for child in children:
            first[child], row = row, row + leaves[child]
    return [start + (count - 1) / 2 for start, count in zip(first, leaves, strict=True)]


def _label(node: str) -> str:
    """Long ids, such as MAC addresses, differ at their end."""
    text = "".join(letter if letter.isprintable() else " " for letter in node)
    return text if len(text) <= 16 else "\u2026" + text[-11:]
