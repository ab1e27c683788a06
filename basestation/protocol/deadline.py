"""When a round gives up waiting for a whole result, and takes the root's latest interim one.

deadline_policy.py says which rounds have such a cut-off. For the nodes' side, see
node_agent/protocol/interim.py.
"""

import math
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.protocol.roster import Roster
from basestation.protocol.verdicts import by_id
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.interim import OVERDUE
from node_agent.protocol.messages import InterimTimes

# Where there is time, interim results wait until a round has taken this many times the usual.
_SLOW = 1.25
# Nodes that are slow to take their places get up to this many times a round's usual time.
_READYING = 3
_BEHIND = "its way to the root is through {!r}, whose readings had not come by the deadline"


class Cutoff(NamedTuple):
    """A round ends `within_s` of its slot's start. Whole rounds have been taking `usual_s`."""

    within_s: float
    usual_s: float

    @property
    def spare_s(self) -> float:
        """How late a round may begin, and still have time for interim results."""
        return max(0.0, self.within_s / 2 - self.usual_s)

    def readying_s(self, left_s: float) -> float:
        """How long a round that has `left_s` waits for nodes to take their places."""
        left_s = max(left_s, self.within_s / 2)
        return max(left_s / 4, min(_READYING * self.usual_s, left_s / 2))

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
