"""One round as a figure: what each node did when, and the critical path through it."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from basestation.display import layout
from basestation.display.layout import MOST_VECTOR_MARKS, PAGE, Entry, label, legend_mark
from basestation.reports.explain.critical_path import critical_path
from basestation.reports.explain.link_times import with_link_times
from basestation.runlog.schema import SECONDS
from basestation.runlog.traces import Trace
from node_agent.model.rule import ROLE_NAMES

_MOST_NODES = 40
# One is dark and one is light, so that they differ in greyscale too. The later lies on top.
_ACTIONS = {"send": ("sending", "#8FCDF0"), "compute": ("reducing", "#B34700")}
_PATH: dict[str, Any] = {"color": "black", "linewidth": 1.2}


def timeline_figure(trace: Trace) -> Figure:
    path, tree = critical_path(trace), trace.tree
    trace = with_link_times(trace)
    # The critical path comes first, and then the nodes that are nearest to the root.
    chosen = set(list(dict.fromkeys([*path.nodes[::-1], *range(len(tree))]))[:_MOST_NODES])
    rows = {node: y for y, node in enumerate(_depth_first(trace, chosen))}
    figure = Figure((PAGE, 0.7 + 0.135 * len(rows)))
    panel = figure.add_subplot()
    dense = sum(len(trace.nodes[node].actions or ()) for node in rows) > MOST_VECTOR_MARKS
    for node, y in rows.items():
        for kind, (_, colour) in _ACTIONS.items():
            actions = (each for each in trace.nodes[node].actions or () if each.kind == kind)
            spans = [(a.start * trace.scale, (a.end - a.start) * trace.scale) for a in actions]
            panel.broken_barh(spans, (y - 0.35, 0.6), color=colour, linewidth=0, rasterized=dense)
    pieces = [piece for piece in path.pieces if piece.node is not None and piece.node in rows]
    panel.hlines(
        [rows[piece.node or 0] + 0.36 for piece in pieces],
        [piece.start * trace.scale for piece in pieces],
        [piece.end * trace.scale for piece in pieces],
        rasterized=dense,
        **_PATH,
    )
    result = panel.axvline(trace.latency * trace.scale, **layout.REFERENCE_LINE)
    roles = ["root", *(ROLE_NAMES[role] for role in (tree.given_roles or ())[1:])]
    panel.set_yticks(
        range(len(rows)), [f"{label(tree.ids[n], 24, lines=1)} ({roles[n]})" for n in rows]
    )
    panel.set(ylim=(len(rows) - 0.4, -0.6), ylabel="Node (role)")
    panel.set_xlabel(f"Time ({'s' if trace.unit == SECONDS else 'timesteps'})")
    panel.grid(False, axis="y")
    layout.scale(panel, "x", [0, trace.latency * trace.scale])
    entries: list[Entry] = [(Patch(color=colour), name) for name, colour in _ACTIONS.values()]
    entries += (legend_mark(linestyle="-", **_PATH), "critical path"), (result, "result")
    layout.add_legend(figure, entries, _note(trace, list(rows)))
    return figure


def _depth_first(trace: Trace, chosen: set[int]) -> list[int]:
    """Each chosen node's parent is chosen too, so each subtree stays together."""
    order, waiting = [], [0]
    while waiting:
        order.append(node := waiting.pop())
        waiting += [child for child in trace.tree.children[node][::-1] if child in chosen]
    return order


def _note(trace: Trace, drawn: list[int]) -> str:
    record = trace.record
    kind = "simulated" if record.latency_s is None else "measured"
    note = f"Round {label(record.round)}, {kind}."
    if record.attempts > 1:
        note += f" The bars are of the last of {record.attempts} attempts."
    if len(drawn) < len(trace.tree):
        note += f" {len(drawn)} of {len(trace.tree):,} nodes: those on the critical path, and those"
        note += " nearest to the root."
    if untraced := sum(trace.nodes[node].actions is None for node in drawn):
        note += f" {untraced} of the nodes sent no trace."
    return note
