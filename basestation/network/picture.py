"""Draws a routing tree."""

from pathlib import Path

from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from basestation.common.text import listed
from basestation.network.tree import Network
from node_agent.model.rule import HOLD, REDUCE, RELAY, ROOT

_MOST_LABELLED_ROWS = 160
_MOST_VECTOR_NODES = 5000
_MARKS = {
    ROOT: ("root", "s", "#222222"),
    RELAY: ("relay", "o", "#9aa5b1"),
    REDUCE: ("reduce", "D", "#d55e00"),
    HOLD: ("hold", "^", "#0072b2"),
}


def draw_tree(path: Path, network: Network, title: str) -> None:
    """The root is on the left, and each leaf has a row of its own, so that ids have room."""
    rows, depth = _rows(network), network.depth
    leaves, deepest = int(max(rows)) + 1, max(depth)
    labelled = leaves <= _MOST_LABELLED_ROWS and deepest <= 40
    names = [_label(node) for node in network.ids] if labelled else []
    hop = max(0.6, 0.065 * max(map(len, names), default=0) + 0.2)
    size = (max(7, hop * (deepest + 1) + 2), max(4, 0.22 * leaves + 1.5)) if labelled else (11, 8)
    figure = Figure(figsize=size, layout="constrained")
    axes, dense = figure.add_subplot(), len(network) > _MOST_VECTOR_NODES
    links = [
        [(depth[parent], rows[parent]), (depth[node], rows[node])]
        for node, parent in enumerate(network.parent)
        if node
    ]
    lines = LineCollection(links, linewidths=1.3 if labelled else 0.5, zorder=1, rasterized=dense)
    if len(set(network.t_n[1:])) > 1:
        lines.set(array=network.t_n[1:], cmap="viridis", norm=LogNorm())
        bar = figure.colorbar(lines, ax=axes, label="t_n of the link", shrink=0.6, aspect=35)
        plain = FuncFormatter(lambda value, _: f"{value:g}")
        bar.ax.yaxis.set(major_formatter=plain)
        if max(network.t_n[1:]) < 20 * min(network.t_n[1:]):
            bar.ax.yaxis.set(minor_formatter=plain)
    else:
        lines.set_color("#9aa5b1")
    axes.add_collection(lines)
    roles = network.roles or (ROOT, *[RELAY] * (len(network) - 1))
    for role, (name, marker, colour) in _MARKS.items():
        if nodes := [node for node, each in enumerate(roles) if each == role]:
            x, y = [depth[node] for node in nodes], [rows[node] for node in nodes]
            area = 26 if labelled or role == ROOT else 4
            axes.scatter(x, y, area, colour, marker=marker, label=name, rasterized=dense)
    for node, name in enumerate(names):
        above = bool(network.children[node])
        axes.annotate(
            name,
            (depth[node], rows[node]),
            (0, 5) if above else (5, -2),
            textcoords="offset points",
            ha="center" if above else "left",
            fontsize=7,
            parse_math=False,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3},
        )
    if network.unreachable:
        title += f"\nUnreachable: {listed(network.unreachable, 4)}"
    axes.set_title(title, parse_math=False, fontsize=10)
    axes.set(xlabel="Hops from the root", yticks=[], xlim=(-0.5, deepest + 0.9), ylim=(leaves, -1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "left", "right"]].set_visible(False)
    if network.roles:
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=120)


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
