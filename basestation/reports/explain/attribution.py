"""Charges each stretch of a critical path to one cause.

A node is charged only for its own computing, sending and late starting. Time that a packet lost to
a fault, a broker or other nodes' traffic is not its sender's, although it lies on the sender's part
of the path.
"""

import math
from collections import defaultdict
from typing import Literal, NamedTuple

from basestation.planning.hardware import has_hop_brokers
from basestation.reports.explain.critical_path import CriticalPath, Piece
from basestation.reports.explain.disturbances import TimedFault, retry_time, timed_faults
from basestation.runlog.history import History
from basestation.runlog.traces import Trace

Cause = Literal["node", "fault", "retries", "resends", "overhead", "links", "untraced", "none"]
# After an outage, agents reconnect within this time, and TCP within the outage's own length.
_RECONNECT_S = 2.0
# A round that is within this factor of its prediction lost little to resends.
_AS_PREDICTED = 1.25


class Charge(NamedTuple):
    cause: Cause
    node: int | None = None


class Attribution:
    """The pieces of a critical path, by what they are charged to."""

    def __init__(self, history: History, trace: Trace, path: CriticalPath) -> None:
        self._trace, self._length, self._shift = trace, path.length or 1.0, retry_time(trace)
        met = list(timed_faults(history, trace))
        self._slowdowns = [each for each in met if each.fault.get("kind") == "slow"]
        self._outages = [each for each in met if self._is_outage(each)]
        self._shared = _shares_links(history, trace)
        self._culprits: dict[str, None] = {}
        self.pieces: dict[Charge, list[Piece]] = defaultdict(list)
        for piece in path.pieces:
            self._enter(piece)

    def share(self, charge: Charge) -> float:
        return total_time(self.pieces.get(charge, [])) / self._length

    def faults(self, charge: Charge) -> list[str]:
        """The injected faults that have a part in the charge."""
        if charge.cause == "fault":
            return list(self._culprits)
        if charge.node is not None:
            node = self._trace.tree.ids[charge.node]
            return [each.name for each in self._slowdowns if each.fault.get("node") == node]
        on_links = (each for each in self._slowdowns if each.fault.get("only") != "compute")
        return [each.name for each in on_links if charge.cause == "links"]

    def _is_outage(self, timed: TimedFault) -> bool:
        """A node or worker that was gone before the round began has no part in it."""
        fault, record = timed.fault, self._trace.record
        if fault.get("kind") == "slow" or timed.end < 0:
            return False
        if fault.get("kind") == "drop":
            return bool(record.recovered) or record.attempts > 1
        if fault.get("round") == record.number or timed.start >= 0:
            return True
        if fault.get("kind") == "cut" and min(-timed.start, timed.end) > self._trace.latency:
            # It began long before and outlasts the round, so routes have gone around it.
            return False
        return "worker" not in fault and ("node" not in fault or self._target(timed) is not None)

    def _target(self, timed: TimedFault) -> int | None:
        return self._trace.tree.index.get(str(timed.fault.get("node")))

    def _enter(self, piece: Piece) -> None:
        """The part of the piece that outages held up is theirs, and the rest is as usual."""
        usual, held = self._usual_charge(piece), []
        for timed in self._outages:
            start, end = self._held_by(timed, piece)
            if start < end:
                held.append((start, end))
                self._culprits[timed.name] = None
        done = piece.start
        for start, end in sorted(held):
            self._add(usual, piece, done, start)
            self._add(Charge("fault"), piece, max(done, start), end)
            done = max(done, end)
        self._add(usual, piece, done, piece.end)

    def _add(self, charge: Charge, piece: Piece, start: float, end: float) -> None:
        if start < end:
            self.pieces[charge].append(piece._replace(start=start, end=end))

    def _usual_charge(self, piece: Piece) -> Charge:
        record = self._trace.record
        if piece.kind in ("retries", "untraced"):
            return Charge("retries" if piece.kind == "retries" else "untraced")
        if piece.kind == "overhead":
            return Charge("resends" if record.recovered else "overhead")
        if self._is_on_a_link(piece):
            latency_s, predicted_s = record.latency_s or 0, record.predicted_s or 0
            if record.recovered and latency_s > _AS_PREDICTED * predicted_s:
                return Charge("resends")
            if self._shared:
                return Charge("links")
        return Charge("node", piece.node)

    def _is_on_a_link(self, piece: Piece) -> bool:
        return piece.kind == "sending" and self._trace.timing == "real"

    def _held_by(self, timed: TimedFault, piece: Piece) -> tuple[float, float]:
        """The part of the piece that the outage accounts for. It may be empty."""
        nothing, whole = (0.0, 0.0), (piece.start, piece.end)
        start, end = timed.start - self._shift, timed.end - self._shift
        if piece.kind == "retries":
            return whole if start < 0 else nothing
        # With paced timing, actions keep the model's times, and all real delay comes last.
        if piece.node is None:
            return whole if self._trace.timing == "paced" else self._lasting(piece, start, end)
        if self._trace.timing == "paced" or not self._reaches(timed, piece, piece.node):
            return nothing
        if piece.kind in ("overhead", "waiting"):
            return self._lasting(piece, start, end)
        if self._is_on_a_link(piece) and end > piece.start:
            end += max(end - start, _RECONNECT_S / self._trace.scale)
        return max(start, piece.start), min(end, piece.end)

    @staticmethod
    def _lasting(piece: Piece, start: float, end: float) -> tuple[float, float]:
        """A wait that meets an outage lasts until all has recovered."""
        return max(start, piece.start), piece.end if end > piece.start else -math.inf

    def _reaches(self, timed: TimedFault, piece: Piece, node: int) -> bool:
        kind, target = str(timed.fault.get("kind")), self._target(timed)
        if piece.kind == "untraced":
            return False
        if piece.kind not in ("overhead", "waiting") and not self._is_on_a_link(piece):
            # Only a pause stops a node in the middle of an action.
            return kind == "pause" and ("node" not in timed.fault or target == node)
        if kind == "drop" or "node" not in timed.fault:
            return "node" not in timed.fault or target == node
        # Messages to and from a node may pass any of its ancestors.
        while node > 0 and node != target:
            node = self._trace.tree.parent[node]
        return node == target


def total_time(pieces: list[Piece]) -> float:
    return sum(piece.end - piece.start for piece in pieces)


def _shares_links(history: History, trace: Trace) -> bool:
    """Whether packets of different nodes meet on a channel, or on their way through one broker."""
    scenario, tree, plan = history.scenario, trace.tree, history.plan
    if scenario is None or len(tree) <= 2:
        return False
    own_brokers = has_hop_brokers(scenario, plan) or bool(plan and any(plan.brokers or ()))
    return scenario.network.medium != "separate" or (max(tree.parent) > 0 and not own_brokers)
