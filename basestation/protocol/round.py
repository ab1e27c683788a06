"""One round as the basestation keeps it: what was asked for, its attempts, and how it ended."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.model import Model, Roles
from node_agent.model.config import JobRole
from node_agent.model.work import INCOMPLETE
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.messages import Start

# Ends the hint of a round in which packets went around a parent's broker.
DETOUR = "could not be used; the basestation's stood in"


class RoundRequest(NamedTuple):
    """A round to run. Without `roles` the nodes settle their own.

    `counts` are the readings that each node holds, where that is known. A `sliding` timeout counts
    from the last time that data moved. With `replay`, those nodes give what they spooled for
    `slot`, and the others nothing. `model` has the triggers and flush times of the plan in force,
    which may be another than the run began with.
    """

    number: int
    roles: Roles | None
    counts: Mapping[str, int] | None
    step_s: float
    expected_s: float
    timeout_s: float
    sliding: bool = False
    model: Model | None = None
    slot: int = 0
    replay: frozenset[str] | None = None
    # With several jobs: each node's part in each.
    jobs: Mapping[str, list[JobRole]] | None = None


class RoundResult(NamedTuple):
    """A round either has a `root_result`, reached on the tree `network`, or an `error`.

    `left_out` and `incomplete` say why nodes gave no readings, or those of a part of the period.
    """

    root_result: RootResult | None
    error: str | None
    network: Network
    latency_s: float
    attempts: int
    left_out: dict[str, str]
    hints: tuple[str, ...] = ()
    slot: int = 0
    incomplete: Mapping[str, str] = MappingProxyType({})

    @property
    def disturbed(self) -> bool:
        resent = self.root_result.tally.recovered if self.root_result else 0
        return is_disturbed(self.attempts, resent, self.hints)


def is_disturbed(attempts: int, resent: int, hints: Collection[str]) -> bool:
    """Whether a round's times include retries, resends or detours, and so show no speeds."""
    return attempts > 1 or resent > 0 or any(hint.endswith(DETOUR) for hint in hints)


@dataclass
class ActiveRound:
    """`start` announced the latest attempt."""

    request: RoundRequest
    began_at: float
    deadline: float
    attempts: int = 0
    first_start: float | None = None
    start: Start | None = None
    sitting_out: dict[str, str] = field(default_factory=dict)
    wills: Counter[str] = field(default_factory=Counter)
    reducer_error: str | None = None
    result: RoundResult | None = None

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
        slot = self.start.slot if self.start else self.request.slot
        reasons = self.sitting_out | left_out
        incomplete = {node: why for node, why in reasons.items() if why.startswith(INCOMPLETE)}
        left_out = {node: why for node, why in reasons.items() if node not in incomplete}
        self.result = RoundResult(
            root_result, error, tree, latency_s, self.attempts, left_out, hints, slot, incomplete
        )
