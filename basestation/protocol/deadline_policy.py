"""Which live rounds have a cut-off: those of a network that has shown that it can meet it.

A network that is too slow would get nothing but partial results, so its rounds wait. It shows in
whole rounds that end late, or in a node that is overdue in every round in which it takes part. A
node that has failed is overdue only once, since the next rounds leave it out.
"""

from collections import Counter, deque
from collections.abc import Collection
from statistics import median

from basestation.protocol.deadline import Cutoff
from basestation.protocol.reasons import UNREADY
from basestation.protocol.round import RoundResult
from node_agent.protocol.interim import OVERDUE

# Making and logging a record gets this share of the deadline, up to this time.
_LOGGING_SHARE, _LONGEST_LOGGING_S = 0.1, 0.2
# So many misses in a row are no longer taken for chance.
_MISSES = 3
_REMEMBERED = 5
# Announcing a round, and gathering the first traces, can each take longer than the round itself.
_FIRST_ROUND_MARGIN = 4


class DeadlinePolicy:
    """Rounds never overlap, so a result is also due before the next slot is over."""

    def __init__(self, deadline_s: float, period: float) -> None:
        limit_s, self._period = min(deadline_s, 2 * period), period
        self._within_s = limit_s - min(_LOGGING_SHARE * limit_s, _LONGEST_LOGGING_S)
        self._latencies: deque[float] = deque(maxlen=_REMEMBERED)
        self._late_rounds = _MISSES
        self._overdue: Counter[str] = Counter()

    def cutoff(self, absent: Collection[str]) -> Cutoff | None:
        """For the next round. None if that is to wait for all."""
        if self._late_rounds >= _MISSES or self._slow_nodes().difference(absent):
            return None
        return Cutoff(self._within_s, median(self._latencies))

    def note(self, result: RoundResult, after_s: float, busy_s: float) -> tuple[str, ...]:
        """A live round has ended `after_s` into its slot, and `busy_s` after it could begin.

        Returns hints for its record.
        """
        if result.root_result is None:
            return ()
        had_slow_node = any(node in result.network.index for node in self._slow_nodes())
        for node in list(self._overdue):
            if node in result.network.index and node not in result.left_out:
                del self._overdue[node]
        self._overdue.update(n for n, why in result.left_out.items() if why in (OVERDUE, UNREADY))
        if result.is_cut_off:
            return ()
        # A basestation's first round begins anywhere in its slot.
        if not self._latencies:
            after_s = min(after_s, _FIRST_ROUND_MARGIN * result.latency_s)
            busy_s = min(busy_s, after_s)
        self._latencies.append(result.latency_s)
        if after_s <= self._within_s and busy_s <= self._period:
            self._late_rounds = 0
        else:
            self._late_rounds += _MISSES if had_slow_node else 1
        allowed_s, limit = min((self._within_s, "deadline"), (self._period, "period"))
        if self._late_rounds < _MISSES or result.attempts > 1 or result.latency_s <= allowed_s:
            return ()
        return (
            f"the network is too slow for the {limit}, which leaves a round "
            f"{allowed_s:.3g} s, so rounds wait for whole results",
        )

    def _slow_nodes(self) -> set[str]:
        return {node for node, times in self._overdue.items() if times >= _MISSES}
