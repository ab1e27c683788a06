"""One round as the basestation keeps it: what was asked for, its attempts, and how it ended."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.model import Roles
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.messages import Start


class RoundRequest(NamedTuple):
    """A round to run. Without `roles` the nodes settle their own.

    `counts` are the readings that each node holds, where that is known. A `sliding` timeout counts
    from the last time that data moved.
    """

    number: int
    roles: Roles | None
    counts: Mapping[str, int] | None
    step_s: float
    expected_s: float
    timeout_s: float
    sliding: bool = False


class RoundResult(NamedTuple):
    """A round either has a `root_result`, reached on the tree `network`, or an `error`.

    In a round that an earlier basestation began, `read_s` is how long ago the sensors were read.
    """

    root_result: RootResult | None
    error: str | None
    network: Network
    latency_s: float
    attempts: int
    left_out: dict[str, str]
    hints: tuple[str, ...] = ()
    read_s: float | None = None


@dataclass
class ActiveRound:
    """`start` announced the latest attempt, and `joined` are the nodes that have been in any."""

    request: RoundRequest
    began_at: float
    deadline: float
    attempts: int = 0
    first_start: float | None = None
    start: Start | None = None
    joined: set[str] = field(default_factory=set)
    sitting_out: dict[str, str] = field(default_factory=dict)
    wills: Counter[str] = field(default_factory=Counter)
    read_at: float | None = None
    reducer_error: str | None = None
    result: RoundResult | None = None

    def admit(self, spooled_at: Mapping[str, float | None]) -> list[str]:
        """Let nodes into the next attempt. Returns those that must sit out instead.

        A node that has readings for this round before it has joined it took them for an earlier
        basestation. The round then holds either only such readings, or none of them.
        """
        early = {
            node: at
            for node, at in spooled_at.items()
            if at is not None and node not in self.joined
        }
        if early and not self.attempts:
            self.read_at = min(early.values())
        elif early and self.read_at is None:
            return list(early)
        self.joined.update(spooled_at)
        return []

    def announced(self, start: Start) -> None:
        self.start, self.first_start = start, self.first_start or start.at
        self.attempts += 1

    def miscount(self, root_result: RootResult, read: Collection[str]) -> str | None:
        """What is wrong with the result's count, if the nodes in `read` gave their readings."""
        counts, started_with = self.request.counts, root_result.tally.readings
        expected = sum(counts[node] for node in read) if counts else started_with
        if root_result.readings == started_with == expected:
            return None
        return f"the root has {root_result.readings} readings of {expected}"

    def end(
        self,
        now: float,
        ending: RootResult | str,
        tree: Network,
        left_out: dict[str, str],
        hints: tuple[str, ...],
    ) -> None:
        """`ending` is the root's result, or an error."""
        root_result, error = (None, ending) if isinstance(ending, str) else (ending, None)
        latency_s = max(0.0, now - (self.first_start or self.began_at))
        read_s = None if self.read_at is None else now - self.read_at
        left_out = self.sitting_out | left_out
        self.result = RoundResult(
            root_result, error, tree, latency_s, self.attempts, left_out, hints, read_s
        )
