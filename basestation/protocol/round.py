"""One round as the basestation keeps it: what was asked for, its attempts, and how it ended."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.model import Schedule
from basestation.protocol.deadline import Cutoff
from basestation.protocol.verdicts import Verdicts, by_id, error_of
from node_agent.model.config import JobSpec
from node_agent.model.work import INCOMPLETE
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.booking import BUSY_SHARE
from node_agent.protocol.messages import Start

# Ends the hint of a round in which packets went around a parent's broker.
DETOUR = "could not be used; the basestation's stood in"
# A smaller error of a clock is counted, but is not worth a hint.
_EARLY_S = 1e-3


class RoundRequest(NamedTuple):
    """A round to run, by the `schedule` that is in force. Its roles go unused if nodes negotiate.

    `counts` are each job's readings by node, where that is known. A `sliding` timeout counts
    from the last time that data moved. With `replay`, those nodes give what they spooled for
    `slot`, to all jobs or to `only_jobs`, and the others give nothing. `specs` are the jobs of that
    slot, if they were other ones. Only then may the schedule have nodes that have been removed.
    With a period, the slot begins `at` that instant, and the round does not begin before it.
    With a `cutoff`, no round waits for a node that is known to be down, and a live one ends then.
    """

    number: int
    schedule: Schedule
    counts: Sequence[Mapping[str, int]] | None
    step_s: float
    expected_s: float
    timeout_s: float
    sliding: bool = False
    slot: int = 0
    replay: frozenset[str] | None = None
    only_jobs: tuple[int, ...] = ()
    specs: list[JobSpec] | None = None
    at: float = -math.inf
    cutoff: Cutoff | None = None


class RoundResult(NamedTuple):
    """A round either has a `root_result`, reached on the tree `network`, or an `error`.

    `left_out` and `incomplete` say why nodes gave no readings, or those of a part of the period.
    `failures` has the error of each job that failed, by its index. If all did, so did the round.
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
    failures: Mapping[int, str] = MappingProxyType({})

    @classmethod
    def of(
        cls, ending: RootResult | str, tree: Network, attempts: int, absent: Mapping[str, str]
    ) -> "RoundResult":
        """`ending` is the root's result, or an error. `absent` says why nodes took no part."""
        if isinstance(ending, str):
            return cls(None, ending, tree, 0.0, attempts, dict(absent))
        jobs = enumerate(ending.jobs)
        failures = {at: error_of(job, tree.ids) for at, job in jobs if job.account.failure}
        if len(failures) == len(ending.jobs):
            error = failures[0] if len(failures) == 1 else "every job failed"
            return cls(None, error, tree, 0.0, attempts, dict(absent), failures=failures)
        reasons = {**absent, **by_id(ending.tally.lacking, tree.ids)}
        incomplete = {node: why for node, why in reasons.items() if why.startswith(INCOMPLETE)}
        left_out = {node: why for node, why in reasons.items() if node not in incomplete}
        return cls(
            ending, None, tree, 0.0, attempts, left_out, incomplete=incomplete, failures=failures
        )

    @property
    def is_cut_off(self) -> bool:
        return bool(self.root_result and self.root_result.is_interim)

    def is_steady(self, period: float) -> bool:
        """Whether the next rounds can be left to begin by themselves, one in each period."""
        is_whole = bool(self.root_result) and not self.is_cut_off
        return is_whole and self.attempts == 1 and self.latency_s < BUSY_SHARE * period

    @property
    def disturbed(self) -> bool:
        resent = self.root_result.tally.recovered if self.root_result else 0
        return self.is_cut_off or is_disturbed(self.attempts, resent, self.hints)


def is_disturbed(attempts: int, resent: int, hints: Collection[str]) -> bool:
    """Whether a round's times include retries, resends or detours, and so show no speeds."""
    return attempts > 1 or resent > 0 or any(hint.endswith(DETOUR) for hint in hints)


@dataclass
class ActiveRound:
    """`start` announced the latest attempt.

    From `cut_at` on, the round ends as soon as it has an `interim` result. That is the best of any
    attempt, with its tree and the reasons of the nodes that it lacks. An attempt that
    `needs_retry` runs on until then, once its interim results have begun.
    """

    request: RoundRequest
    began_at: float
    deadline: float
    verdicts: Verdicts
    attempts: int = 0
    first_start: float | None = None
    start: Start | None = None
    sitting_out: dict[str, str] = field(default_factory=dict)
    wills: Counter[str] = field(default_factory=Counter)
    result: RoundResult | None = None
    cut_at: float = math.inf
    needs_retry: bool = False
    interim: tuple[RootResult, Network, dict[str, str]] | None = None

    def __post_init__(self) -> None:
        if self.request.cutoff and self.request.replay is None:
            self.cut_at = self.request.at + self.request.cutoff.within_s

    @property
    def interims_at(self) -> float:
        """When the latest attempt's interim results begin."""
        start, cutoff = self.start, self.request.cutoff
        if not (start and start.interim and cutoff):
            return math.inf
        return start.at + cutoff.first_interim_s(self.cut_at - start.at)

    def time_left(self, at: float) -> float:
        """For an attempt that begins then. One that is too late anyway gets half the usual."""
        assert self.request.cutoff is not None
        if at >= self.cut_at:
            self.cut_at = at + self.request.cutoff.within_s / 2
        return self.cut_at - at

    def offer(self, interim: RootResult, tree: Network, lacking: dict[str, str]) -> None:
        """An attempt's results only grow, but a new attempt begins with nothing."""
        if self.interim is None or interim.readings >= self.interim[0].readings:
            self.interim = interim, tree, lacking

    def announced(self, start: Start) -> None:
        self.start, self.first_start = start, self.first_start or start.at
        self.attempts, self.needs_retry = self.attempts + 1, False

    def end(
        self,
        now: float,
        ending: RootResult | str,
        tree: Network,
        left_out: dict[str, str],
        hints: tuple[str, ...],
    ) -> None:
        """`ending` is the root's result, or an error."""
        result = RoundResult.of(ending, tree, self.attempts, left_out)
        began = self.first_start or self.began_at
        if self.start and isinstance(ending, RootResult) and ending.early_s:
            began = min(began, self.start.at - ending.early_s)
            if ending.early_s >= _EARLY_S:
                hints += (f"a node began {ending.early_s:.3g} s early, which the latency includes",)
        self.result = result._replace(
            latency_s=max(0.0, now - began),
            hints=hints,
            slot=self.start.slot if self.start else self.request.slot,
        )
