"""The critical path: the unbroken chain of causes from a round's start to its result.

It is found backwards. An action began when its node's previous action ended, or when a packet
came, whichever was later; a packet came because a child's send ended. On a real link, the path
stays with the link for as long as each packet had to wait for the one before. The pieces never
overlap and leave no gap, even where nodes' clocks disagree a little, so they add up to the latency.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from basestation.reports.explain.link_times import crossings
from basestation.runlog.traces import Trace

_KINDS = ("computing", "sending", "waiting", "overhead", "retries", "untraced")
_ALWAYS_SHOWN = _KINDS[:4]
_DOING = {"compute": "computing", "send": "sending"}
_AT = attrgetter("at")


class Piece(NamedTuple):
    """`node` is None for time that no node accounts for. Times are the trace's.

    `job` is the named job that an action served.
    """

    kind: str
    node: int | None
    start: float
    end: float
    job: str | None = None


class CriticalPath(NamedTuple):
    """`nodes` go from where the path begins to the root."""

    pieces: list[Piece]
    nodes: list[int]

    @property
    def length(self) -> float:
        return self.pieces[-1].end if self.pieces else 0.0

    def by_kind(self, scale: float = 1.0) -> dict[str, float]:
        """Timesteps on the path, times `scale`."""
        times = dict.fromkeys(_KINDS, 0.0)
        for piece in self.pieces:
            times[piece.kind] += piece.end - piece.start
        return {kind: t * scale for kind, t in times.items() if t or kind in _ALWAYS_SHOWN}

    def by_node(self) -> list[tuple[int, float]]:
        """An untraced stretch is nobody's."""
        return time_by("node", (piece for piece in self.pieces if piece.kind != "untraced"))


def time_by(field: str, pieces: Iterable[Piece]) -> list[tuple[Any, float]]:
    """Timesteps for each value of that field but None, most first."""
    times: dict[Any, float] = defaultdict(float)
    for piece in pieces:
        times[getattr(piece, field)] += piece.end - piece.start
    times.pop(None, None)
    return sorted(times.items(), key=lambda each: -each[1])


def critical_path(trace: Trace) -> CriticalPath:
    pieces, nodes, cursor = [], [0], trace.latency
    for kind, node, start, job in _causes(trace):
        if node is not None and node != nodes[-1]:
            nodes.append(node)
        if start < cursor:
            pieces.append(Piece(kind, node, start, cursor, job))
            cursor = start
    return CriticalPath(pieces[::-1], nodes[::-1])


def _causes(trace: Trace) -> Iterator[tuple[str, int | None, float, str | None]]:
    """Latest first: what went on, where, since when, and for which job."""
    if (actions := trace.nodes[0].actions) is not None:
        # Earlier attempts came before the trace began, and cannot be told from overhead.
        yield "retries" if trace.record.attempts > 1 else "overhead", None, trace.finish(0), None
    # Where links count their bytes, they take real time, and that is no overhead.
    on_its_way = "overhead" if trace.record.link_bytes is None else "sending"
    turns = crossings(trace)
    node, done, instant = 0, len(actions or ()), trace.finish(0)
    while (actions := trace.nodes[node].actions) is not None:
        arrivals = sorted(trace.nodes[node].arrivals, key=_AT)
        while True:
            free = actions[done - 1].end if done else 0.0
            come = bisect.bisect_right(arrivals, instant, key=_AT)
            if come and arrivals[come - 1].at > free:
                break
            yield "waiting", node, free, None
            if not done:
                return
            done -= 1
            instant = actions[done].start
            yield _DOING[actions[done].kind], node, instant, trace.nodes[node].job_of(actions[done])
        packet = arrivals[come - 1]
        yield "waiting", node, packet.at, None
        node = trace.tree.index[packet.child]
        if (actions := trace.nodes[node].actions) is None:
            break
        sends = [i for i, action in enumerate(actions) if action.kind == "send"]
        seq = packet.seq
        while seq in turns[node] and turns[node][seq].queued:
            job = trace.nodes[node].job_of(actions[sends[seq]]) if seq < len(sends) else None
            yield "sending", node, turns[node][seq].start, job
            seq -= 1
        if seq < len(sends):
            done = sends[seq]
            instant = actions[done].start
            job = trace.nodes[node].job_of(actions[done])
            yield on_its_way, node, actions[done].end, job
            yield "sending", node, instant, job
        else:
            done, instant = len(actions), trace.finish(node)
            yield on_its_way, node, instant, None
    yield "untraced", node, 0.0, None
