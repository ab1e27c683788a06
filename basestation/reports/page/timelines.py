"""Traces in the page's compact form, and the choice of those that fit."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from basestation.common.text import listed
from basestation.reports.explain.busiest_link import busiest_link
from basestation.reports.explain.circumstances import circumstances
from basestation.reports.explain.critical_path import CriticalPath, Piece, critical_path
from basestation.reports.explain.diagnosis import diagnose
from basestation.reports.explain.disturbances import held_packets, retry_time, timed_faults
from basestation.reports.explain.link_times import with_link_times
from basestation.reports.formatting import MAX_TEXT, amount, percent
from basestation.reports.page.trees import Places, places_of, traced_tree
from basestation.runlog.history import History
from basestation.runlog.schema import Round, TracedAction
from basestation.runlog.traces import Trace, extra_traffic, load_trace

# A round is drawn in this many parts, or in fewer where a trace would be too large.
_RESOLUTION = 100_000
_MAX_BARS, _MAX_TRACES, _MAX_FAULTS = 60_000, 100, 8
# The place of time on the path that is no node's.
_NO_NODE = -1
# Time on the path that no node's bars show.
_DELAYS = ("overhead", "retries", "untraced")
# Bounds the time spent on decoding: bytes of traces read for each byte that the page may hold.
_READ_PER_BYTE = 1.5

Actions = dict[int, list[TracedAction] | None]


def timelines(history: History, first: int, room: int) -> list[dict[str, Any]]:
    """Traces that fit into `room` bytes, in order of time. `first` has the first claim."""
    kept: dict[int, dict[str, Any]] = {}
    read, readable = 0, _READ_PER_BYTE * room
    for position, why in _by_interest(history, first).items():
        read += len(history.traces[position].nodes)
        if len(kept) == _MAX_TRACES or (kept and read > readable):
            break
        data = _timeline(history, position) | {"at": position, "why": why}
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
    plans = [at for at in traced if rounds[at].replanned or rounds[at].changes]
    faults = [at for at in traced if rounds[at].faults != (rounds[at - 1].faults if at else ())]
    groups = {
        "slowest": ranked[-1:],
        "latest": traced[-1:],
        "typical": [ranked[(len(ranked) - 1) // 2]],
        "new plan": plans[-10:],
        "fault": [at for at in faults if rounds[at].faults][-30:],
        "slow": ranked[-10:] if len(ranked) > _MAX_TRACES else [],
        "": traced[:: math.ceil(len(traced) / _MAX_TRACES)],
    }
    reasons = {first: ""}
    for why, positions in groups.items():
        for at in positions:
            reasons[at] = reasons.get(at) or why
    return reasons


def _timeline(history: History, position: int) -> dict[str, Any]:
    """Times count from the round's first start, so earlier attempts come before the bars."""
    trace = load_trace(history, position)
    path, shift = critical_path(trace), retry_time(trace)
    places = places_of(trace.tree, path.nodes)
    then = history.as_of(trace.record)
    diagnosis, blamed = diagnose(then, trace, path)
    predicted = _predicted(history, trace)
    drawn, busiest = with_link_times(trace), busiest_link(then, trace, None)
    span = max(path.length, predicted or 0, *(shift + drawn.finish(n) for n in places)) or 1.0
    part = span / _RESOLUTION
    actions = _drawable({node: drawn.nodes[node].actions for node in places}, path, span)
    crowded = any(each != drawn.nodes[node].actions for node, each in actions.items())

    def placed(pieces: list[Piece]) -> list[list[Any]]:
        return [
            [kind, _NO_NODE if node is None else places[node], *_parts(part, start, end)]
            for kind, node, start, end, _ in _retries_first(pieces, trace, shift)
        ]

    return {
        "round": str(trace.record.round)[:MAX_TEXT],
        "latency": amount(path.length * trace.scale, trace.unit),
        "status": trace.record.status,
        "late": trace.record.on_time is False,
        "intoSlot": _into_slot(trace.record),
        "unit": trace.unit,
        "part": part * trace.scale,
        "parts": _RESOLUTION,
        "start": round(shift / part),
        "predicted": predicted and predicted * trace.scale,
        "tree": traced_tree(trace, places, then.plan),
        "busiest": busiest and {"node": busiest.node[-MAX_TEXT:], "text": busiest.text},
        "extraTraffic": extra_traffic(history, position),
        "bars": [each and _bars(each, part) for each in actions.values()],
        "jobs": list(trace.nodes[0].roles or ()),
        "barJobs": trace.nodes[0].roles
        and [[a.job for a in each or ()] for each in actions.values()],
        "finish": [round((shift + drawn.finish(node)) / part) for node in places],
        "route": [places[node] for node in path.nodes],
        "path": placed(_joined(path.pieces)),
        "delays": placed([each for each in path.pieces if each.kind in _DELAYS]),
        "held": [
            [places[node], *_parts(part, start, min(end, span))]
            for node, start, end in held_packets(trace)
            if node in places and start < span
        ],
        "faults": _faults(history, trace, places),
        "shares": [
            [kind, time / path.length, percent(time / path.length)]
            for kind, time in path.by_kind().items()
            if path.length
        ],
        "diagnosis": diagnosis.text,
        "bottleneck": None if diagnosis.node is None else places[trace.tree.index[diagnosis.node]],
        "blamed": placed(_joined(blamed)),
        "notes": [*circumstances(trace, path), *_notes(trace, crowded)],
    }


def _predicted(history: History, trace: Trace) -> float | None:
    """In timesteps. A simulation's prediction differs from its latency only under faults."""
    record = trace.record
    if history.measured:
        return record.predicted_s and record.predicted_s / trace.scale
    return record.predicted_steps if record.faults else None


def _into_slot(record: Round) -> float:
    """Seconds from the start of its slot, where a deadline begins, to the start of the round."""
    return record.after_s - record.latency_s if record.after_s and record.latency_s else 0.0


def _retries_first(pieces: list[Piece], trace: Trace, shift: float) -> list[Piece]:
    """A path has the earlier attempts after the root's finish."""
    back = -trace.finish(0)
    moves = ((piece, back if piece.kind == "retries" else shift) for piece in pieces)
    moved = (piece._replace(start=piece.start + by, end=piece.end + by) for piece, by in moves)
    return sorted(moved, key=lambda piece: piece.start)


def _faults(history: History, trace: Trace, places: Places) -> list[dict[str, Any]]:
    """The latest ones. A time is None where it is not known, or the fault has no end."""

    def time(steps: float) -> float | None:
        return steps * trace.scale if math.isfinite(steps) else None

    return [
        {
            "name": timed.name[:MAX_TEXT],
            "node": places.get(trace.tree.index.get(str(timed.fault.get("node")), _NO_NODE)),
            "start": time(timed.start),
            "end": time(timed.end),
        }
        for timed in list(timed_faults(history, trace))[-_MAX_FAULTS:]
    ]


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
    """Actions that begin within `grain` become one of each kind and job, end to end."""
    merged: list[TracedAction] = []
    cells: dict[int, list[TracedAction]] = {}
    for action in actions:
        cells.setdefault(int(action.start / grain), []).append(action)
    for cell in cells.values():
        start = cell[0].start
        for kind, job in dict.fromkeys((action.kind, action.job) for action in cell):
            same = [action for action in cell if (action.kind, action.job) == (kind, job)]
            end = start + sum(action.end - action.start for action in same)
            merged.append(TracedAction(kind, start, end, sum(action.units for action in same), job))
            start = end
    return merged


def _joined(pieces: list[Piece]) -> list[Piece]:
    """A node's pieces that follow one another are drawn as one."""
    joined: list[Piece] = []
    for piece in pieces:
        if joined and (joined[-1].node, joined[-1].end) == (piece.node, piece.start):
            joined[-1] = joined[-1]._replace(end=piece.end)
        else:
            joined.append(piece)
    return joined


def _notes(trace: Trace, crowded: bool) -> Iterator[str]:
    record = trace.record
    if record.jobs:
        yield "A node is drawn as a relay only if it relays every job."
    if record.replanned:
        yield f"New plan: {record.replanned.reason}."
    delayed = record.recovered or any(fault.get("kind") != "slow" for fault in record.faults)
    if delayed and trace.timing == "paced" and record.latency_s and record.attempts == 1:
        yield "With paced timing, the bars keep the model's times, and all real delay follows them."
    if record.recovered:
        yield "A log does not name resent packets, so those that were held up longest are marked."
    if len(record.faults) > _MAX_FAULTS:
        yield f"The last {_MAX_FAULTS} of {len(record.faults):,} faults are drawn."
    if lost := [trace.tree.ids[i] for i, node in enumerate(trace.nodes) if node.actions is None]:
        yield f"Traces lost: {listed(lost, 5)}."
    if crowded:
        yield "Short actions are merged; `rootward explain --trace` exports each one."
