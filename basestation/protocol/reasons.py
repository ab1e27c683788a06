"""What users are told of the nodes that a round lacks, and of a round that does not end."""

from collections.abc import Collection

from basestation.common.text import listed
from basestation.protocol.liveness import FailureDetector
from basestation.protocol.roster import Roster

_PACKET_LIMIT = "if the broker limits the size of packets, give that limit as [run] max_message_kb"
RESTARTS = "its agent keeps dying; see that agent's log"
TWINS = "two agents use this id; stop one of them"
UNREADY = "it had not confirmed its part in the round in time for the deadline"
CUT_OFF = f"its packets do not reach its parent; {_PACKET_LIMIT}"
DISCONNECTS = f"the broker keeps ending its connection; {_PACKET_LIMIT}"


def refusals(roster: Roster) -> dict[str, str]:
    """Why nodes cannot take part until they are mended."""
    reasons = {}
    for member in roster.members.values():
        if member.health.has_twin:
            reasons[member.id] = TWINS
        elif member.refusal:
            reasons[member.id] = member.refusal
    return reasons


def why_late(
    detector: FailureDetector, awaited: Collection[str], has_started: bool, now: float
) -> str:
    """`awaited` are the nodes that have yet to finish, or before the start to take their places."""
    if detector.broker_is_silent(now):
        return "the broker does not answer; check that it runs"
    if detector.is_moving(now):
        return "data was still arriving; raise [run] timeout"
    if not has_started:
        return f"still waiting for {listed(sorted(awaited))} to take their places"
    behind = listed(list(awaited)) or "the nodes"
    return f"still waiting for {behind}; if that is normal, raise [run] timeout"
