"""Trees and traces in the page's compact form, and the choice of those that fit."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from basestation.common.text import listed
from basestation.network.tree import Network
from basestation.reports.explain.critical_path import CriticalPath, Piece, critical_path
from basestation.reports.formatting import amount, percent
from basestation.runlog.history import History
from basestation.runlog.schema import TracedAction
from basestation.runlog.traces import Trace, load_trace
from basestation.scenario.faults import fault_text

# A round is drawn in this many parts, or in fewer where a trace would be too large.
_RESOLUTION = 100_000
_MAX_NODES, _MAX_BARS, _MAX_TRACES, _MAX_ID = 10_000, 60_000, 100, 200
# Bounds the time spent on decoding: bytes of traces read for each byte that the page may hold.
_READ_PER_BYTE = 1.5

Actions = dict[int, list[TracedAction] | None]


def tree_data(network: Network, path: Iterable[int] = ()) -> tuple[dict[str, Any], dict[int, int]]:
    """Also each node's place in the data. A huge tree keeps its top, and the path."""
    kept = sorted({*range(min(len(network), _MAX_NODES)), *path})
    places = {node: place for place, node in enumerate(kept)}
    roles = network.roles or (0,) * len(network)
    data = {
        "ids": [network.ids[node][-_MAX_ID:] for node in kept],
        "parent": [places.get(network.parent[node], -1) for node in kept],
        "roles": [roles[node] for node in kept],
        "omitted": len(network) - len(kept),
    }
    return data, places


def timelines(history: History, first: int, room: int) -> list[dict[str, Any]]:
    """Traces that fit into `room` bytes, in order of time. `first` has the first claim."""
    kept: dict[int, dict[str, Any]] = {}
    read, readable = 0, _READ_PER_BYTE * room
    for position, why in _by_interest(history, first).items():
        read += len(history.traces[position].nodes)
        if len(kept) == _MAX_TRACES or (kept and read > readable):
            break
        data = _timeline(load_trace(history, position)) | {"at": position, "why": why}
        if (room := room - len(to_script(data))) < 0:
            break
        kept[position] = data
    return [kept[position] for position in sorted(kept)]


def to_script(data: Any) -> str:
    """JSON in which no text can close the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _by_interest(history: History, first: int) -> dict[int, str]:
    """Positions of traced rounds, each with what is special about it."""
    traced, rounds = list(history.traces), history.rounds
    ranked = [traced[i] for i in np.argsort(history.latencies[traced], kind="stable")]
    plans = [at for at in traced if rounds[at].replanned]
    faults = [at for at in traced if rounds[at].faults != (rounds[at - 1].faults if at else ())]
    groups = {
        "slowest": ranked[-1:],
        "latest": traced[-1:],
        "typical": [ranked[(len(ranked) - 1) // 2]],
        "new plan": plans[-10:],
        "fault": [at for at in faults if rounds[at].faults][-10:],
        "slow": ranked[-10:] if len(ranked) > _MAX_TRACES else [],
        "": traced[:: math.ceil(len(traced) / _MAX_TRACES)],
    }
    reasons = {first: ""}
    for why, positions in groups.items():
        for at in positions:
            reasons[at] = reasons.get(at) or why
    return reasons


def _timeline(trace: Trace) -> dict[str, Any]:
    path = critical_path(trace)
    tree, places = tree_data(trace.tree, path.nodes)
    span = max(path.length, *map(trace.finish, places)) or 1.0
    part = span / _RESOLUTION
    actions = _drawable({node: trace.nodes[node].actions for node in places}, path, span)
    crowded = any(each != trace.nodes[node].actions for node, each in actions.items())
    return {
        "round": str(trace.record.round)[:_MAX_ID],
        "latency": amount(path.length * trace.scale, trace.unit),
        "unit": trace.unit,
        "part": part * trace.scale,
        "parts": _RESOLUTION,
        "tree": tree,
        "bars": [each and _bars(each, part) for each in actions.values()],
        "finish": [round(trace.finish(node) / part) for node in places],
        "route": [places[node] for node in path.nodes],
        "path": [
            [places[node or 0], *_parts(part, start, end)]
            for _, node, start, end in _joined(path.pieces)
        ],
        "delays": [
            [kind, places[node or 0], *_parts(part, start, end)]
            for kind, node, start, end in path.pieces
            if kind in ("overhead", "retries", "untraced")
        ],
        "shares": [
            [kind, time / path.length, percent(time / path.length)]
            for kind, time in path.by_kind().items()
            if path.length
        ],
        "bottleneck": _bottleneck(path, places),
        "notes": list(_notes(trace, crowded)),
    }


def _parts(part: float, *times: float) -> list[int]:
    return [round(time / part) for time in times]


def _bars(actions: list[TracedAction], part: float) -> list[int]:
    """Three numbers an action: the gap before it, its length, and its units, negated if sent."""
    numbers, free = [], 0
    for action in actions:
        start, end = _parts(part, action.start, action.end)
        numbers += [start - free, end - start, action.units * (-1 if action.kind == "send" else 1)]
        free = end
    return numbers


def _drawable(actions: Actions, path: CriticalPath, span: float) -> Actions:
    """Too many actions are merged, those of the path's nodes last."""

    def too_many(nodes: Iterable[int]) -> bool:
        return sum(len(actions[node] or ()) for node in nodes) > _MAX_BARS

    if not too_many(actions):
        return actions
    exact = set() if too_many(path.nodes) else set(path.nodes)
    grain = span / max(10, _MAX_BARS // len(actions))
    return {
        node: each if node in exact or not each else _merged(each, grain)
        for node, each in actions.items()
    }


def _merged(actions: list[TracedAction], grain: float) -> list[TracedAction]:
    """Actions that begin within `grain` become one of each kind, end to end."""
    merged: list[TracedAction] = []
    cells: dict[int, list[TracedAction]] = {}
    for action in actions:
        cells.setdefault(int(action.start / grain), []).append(action)
    for cell in cells.values():
        start = cell[0].start
        for kind in dict.fromkeys(action.kind for action in cell):
            same = [action for action in cell if action.kind == kind]
            end = start + sum(action.end - action.start for action in same)
            merged.append(TracedAction(kind, start, end, sum(action.units for action in same)))
            start = end
    return merged


def _joined(pieces: list[Piece]) -> list[Piece]:
    """The page draws the path as a line, so a node's pieces are one."""
    joined: list[Piece] = []
    for piece in pieces:
        if joined and joined[-1].node == (piece.node or 0):
            joined[-1] = joined[-1]._replace(end=piece.end)
        else:
            joined.append(piece)
    return joined


def _bottleneck(path: CriticalPath, places: dict[int, int]) -> list[Any] | None:
    heaviest = path.by_node()[:1]
    return next(([places[node], percent(time / path.length)] for node, time in heaviest), None)


def _notes(trace: Trace, crowded: bool) -> Iterator[str]:
    record = trace.record
    if record.attempts > 1:
        yield f"The last of {record.attempts} attempts; the earlier ones' time is drawn at the end."
    if record.jobs:
        yield "Bars are of all jobs. A node is drawn as a relay only if it relays every job."
    if record.faults:
        yield f"Faults: {'; '.join(map(fault_text, record.faults[:5]))}."
    if record.replanned:
        yield f"New plan: {record.replanned.reason}."
    if record.missing:
        yield f"Missing: {listed(record.missing, 5)}."
    if lost := [trace.tree.ids[i] for i, node in enumerate(trace.nodes) if node.actions is None]:
        yield f"Traces lost: {listed(lost, 5)}."
    if crowded:
        yield "Short actions are merged; `rootward explain --trace` exports each one."
