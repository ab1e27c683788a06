"""When a round gives up waiting for a whole result, and takes the root's latest interim one.

That is only where late rounds can complete the slot, and only while the network has shown that it
can meet the deadline. For the nodes' side, see node_agent/protocol/interim.py.
"""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.protocol.roster import Roster
from basestation.protocol.verdicts import by_id
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.interim import OVERDUE
from node_agent.protocol.messages import InterimTimes

# Making and logging a record gets this share of the deadline, up to this time.
_LOGGING_SHARE, _LONGEST_LOGGING_S = 0.1, 0.2
# Where there is time, interim results wait until a round has taken this many times the usual.
_SLOW = 1.25
# After so many rounds in a row that were too slow without a failure, rounds wait.
_MISSES = 3
_REMEMBERED = 5
_BEHIND = "its way to the root is through {!r}, whose readings had not come by the deadline"


class Cutoff(NamedTuple):
    """A round ends `within_s` of its slot's start. Whole rounds have been taking `usual_s`."""

    within_s: float
    usual_s: float

    @property
    def spare_s(self) -> float:
        """How late a round may begin, and still have time for interim results."""
        return max(0.0, self.within_s / 2 - self.usual_s)

    def first_interim_s(self, left_s: float) -> float:
        """In an attempt that has `left_s`: at half of that, or later if rounds take that long."""
        if self.usual_s >= left_s:
            return left_s / 2
        return max(left_s / 2, min(_SLOW * self.usual_s, (self.usual_s + left_s) / 2))

    def interim_times(self, left_s: float, height: int) -> InterimTimes:
        """The deepest nodes are first, and the root follows when half of the rest is over.

        The other half is for results that were held up on their way.
        """
        first_s = self.first_interim_s(left_s)
        step_ms = math.floor(1000 * (left_s - first_s) / 2 / height)
        return InterimTimes(math.floor(1000 * first_s) + height * step_ms, step_ms)


class DeadlinePolicy:
    """Rounds never overlap, so a result is also due before the next slot begins."""

    def __init__(self, deadline_s: float, period: float) -> None:
        limit_s = min(deadline_s, period)
        self._limit = "deadline" if deadline_s <= period else "period"
        self._within_s = limit_s - min(_LOGGING_SHARE * limit_s, _LONGEST_LOGGING_S)
        self._latencies: deque[float] = deque(maxlen=_REMEMBERED)
        self._misses = _MISSES

    @property
    def cutoff(self) -> Cutoff | None:
        """For the next round. None if that is to wait for all."""
        if self._misses >= _MISSES:
            return None
        return Cutoff(self._within_s, median(self._latencies))

    def note_whole(self, latency_s: float, after_s: float) -> str | None:
        """A round was not cut off, and ended `after_s` into its slot. Returns a hint."""
        # A basestation's first round begins anywhere in its slot.
        took_s = after_s if self._latencies else latency_s
        if took_s <= self._within_s:
            self._misses = 0
        else:
            self._misses += 1
        self._latencies.append(latency_s)
        if self.cutoff or latency_s <= self._within_s:
            return None
        return (
            f"the network is too slow for the {self._limit}, which leaves a round "
            f"{self._within_s:.3g} s, so rounds wait for whole results"
        )

    def note_slow(self) -> None:
        """A round was cut off, though no node that it waited for had failed."""
        self._misses += 1


def overdue_nodes(interim: RootResult, tree: Network) -> dict[str, str]:
    """Why that result lacks each node of the subtrees of which nothing whole had come."""
    named = {node for node, why in by_id(interim.tally.lacking, tree.ids).items() if why == OVERDUE}
    reasons: dict[str, str] = {}
    for node, parent in zip(tree.ids[1:], tree.parent[1:], strict=True):
        above = tree.ids[parent]
        if node in named:
            reasons[node] = OVERDUE
        elif above in reasons:
            reasons[node] = _BEHIND.format(above) if above in named else reasons[above]
    return reasons


def has_failed(roster: Roster, node: str, since: float) -> bool:
    """Whether a node that a round has waited for, and probed, since that instant seems down."""
    member = roster[node]
    return member.health.gone or member.health.silent_s > 0 or member.heard_at < since
