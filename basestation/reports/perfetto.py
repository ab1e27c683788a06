"""A round in the Chrome trace format: a track for each node, and one for the critical path."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from basestation.common.writing import write_text
from basestation.reports.explain.critical_path import critical_path
from basestation.reports.explain.link_times import has_real_links, with_link_times
from basestation.runlog.traces import Trace

Event = dict[str, Any]
OPENING = '{"traceEvents":[{"ph":"M","name":"process_name","args":{"name":"Rootward nodes"}'
_PATH, _NODES = 1, 2


def write_trace(path: Path, trace: Trace) -> None:
    """A simulated round with no step_ms is shown at a millisecond a timestep."""
    document = {"traceEvents": list(_events(trace)), "displayTimeUnit": "ms"}
    write_text(path, msgspec.json.encode(document).decode() + "\n")


def _events(trace: Trace) -> Iterator[Event]:
    tree, unit = trace.tree, "" if trace.step_ms else " (1 ms is a timestep)"
    yield _name("process", _NODES, 0, "Rootward nodes")
    yield _name("process", _PATH, 0, f"Round {trace.record.round}{unit}")
    yield _name("thread", _PATH, _PATH, "critical path")
    for kind, node, start, end, job in critical_path(trace).pieces:
        where = {} if node is None else {"node": tree.ids[node]}
        yield _of_job(_slice(trace, kind, start, end, where), job) | {"pid": _PATH, "tid": _PATH}
    for node, entry in enumerate(trace.nodes):
        role = trace.role_text(node)
        lost = ", trace lost" if entry.actions is None else ""
        yield _name("thread", _NODES, _track(node)["tid"], f"{tree.ids[node]} ({role}{lost})")
        yield _track(node) | {"ph": "M", "name": "thread_sort_index", "args": {"sort_index": node}}
        yield from (event | _track(node) for event in _activity(trace, node))
    yield from _packets(trace)
    if has_real_links(trace):
        yield from _links(with_link_times(trace))


def _track(node: int) -> Event:
    # Viewers keep ids of threads and of processes in one space, and 0 for the idle task.
    return {"pid": _NODES, "tid": node + _NODES + 1}


def _name(what: str, pid: int, tid: int, name: str) -> Event:
    return {"ph": "M", "name": f"{what}_name", "args": {"name": name}, "pid": pid, "tid": tid}


def _activity(trace: Trace, node: int) -> Iterator[Event]:
    entry, free = trace.nodes[node], 0.0
    for action in entry.actions or ():
        kind, start, end, units, _ = action
        if start > free:
            yield _slice(trace, "wait", free, start, {})
        yield _of_job(_slice(trace, kind, start, end, {"units": units}), entry.job_of(action))
        free = end
    if trace.finish(node) > free:
        yield _slice(trace, "wait", free, trace.finish(node), {})


def _links(trace: Trace) -> Iterator[Event]:
    """A real link works while its node computes, so it needs a track of its own."""
    for node, entry in enumerate(trace.nodes[1:], 1):
        track = _track(len(trace.nodes) + node)
        yield _name("thread", _NODES, track["tid"], f"link from {trace.tree.ids[node]}")
        for action in entry.actions or ():
            if action.kind == "send":
                busy = _slice(trace, "busy", action.start, action.end, {"units": action.units})
                yield _of_job(busy, entry.job_of(action)) | track


def _packets(trace: Trace) -> Iterator[Event]:
    """An arrow from each send to whatever its parent did when the packet came."""
    sends = [[a for a in entry.actions or () if a.kind == "send"] for entry in trace.nodes]
    for node, entry in enumerate(trace.nodes):
        for child, seq, at, _ in entry.arrivals:
            if seq < len(sends[sender := trace.tree.index[child]]):
                send = sends[sender][seq]
                flow = {"name": "packet", "cat": "packet", "id": sender << 26 | seq}
                middle = _microseconds(trace, (send.start + send.end) / 2)
                arrival = max(middle, _microseconds(trace, at))
                yield flow | _track(sender) | {"ph": "s", "ts": middle}
                yield flow | _track(node) | {"ph": "f", "bp": "e", "ts": arrival}


def _slice(trace: Trace, name: str, start: float, end: float, args: Event) -> Event:
    # Whole microseconds: slices that touch must not overlap by a rounding error.
    begun, ended = _microseconds(trace, start), _microseconds(trace, end)
    return {"ph": "X", "name": name, "cat": name, "ts": begun, "dur": ended - begun, "args": args}


def _of_job(event: Event, job: str | None) -> Event:
    """Viewers colour slices by their names."""
    if job is None:
        return event
    return event | {"name": f"{event['name']} {job}", "args": event["args"] | {"job": job}}


def _microseconds(trace: Trace, steps: float) -> int:
    return round(1000 * steps * (trace.step_ms or 1.0))
