"""Which rounds' traces are worth their bytes on the links, and their room on a disk.

Sparse traces are those of the first and last rounds, and of one in N, where N is 50 times the
tree's mean depth. A round that is retried, or takes 1.5 times as long as any of the last N, is
traced too, and so is the next.
"""

from collections import deque

from basestation.network.tree import Network
from basestation.runlog.schema import Round

# A service spares its disk: after its first rounds, it keeps an ordinary trace now and then.
_KEPT_ROUNDS, _KEEP_PERIOD_S = 100, 60.0
# A node's trace costs as much as two or three small rounds, on every link of its way to the root.
_ROUNDS_A_LINK = 50
_SLOW = 1.5
_FOR_A_FIT = 6


def rounds_between_traces(network: Network) -> int:
    return round(_ROUNDS_A_LINK * max(1, sum(network.depth) / len(network)))


class TraceSampler:
    """With `sparse`, traces are asked for so rarely that they add about 5% to the links' bytes."""

    def __init__(self, network: Network, sparse: bool, service: bool) -> None:
        self._sparse, self._service = sparse, service
        self._every = rounds_between_traces(network)
        self._recent: deque[float] = deque(maxlen=self._every)
        self._rounds = self._next = self._asked_until = 0
        self._kept_at = self._slowest = 0.0

    def ask_for_more(self) -> None:
        """The next few rounds' traces are all wanted, so that a fit has something to go by."""
        self._asked_until = self._rounds + _FOR_A_FIT

    def wants(self, record: Round) -> bool:
        """Call once a round. True if the nodes are to be asked for their traces."""
        self._rounds += 1
        latency_s = record.latency_s or 0.0
        slow = latency_s > _SLOW * max(self._recent, default=latency_s) or record.attempts > 1
        self._recent.append(latency_s)
        if self._sparse and not slow and self._asked_until < self._rounds < self._next:
            return False
        # A change of speed counts once it shows in two traces running.
        self._next = self._rounds + (1 if slow else self._every)
        return True

    def keeps(self, record: Round, now: float) -> bool:
        """True if the traces that came are to be logged."""
        slowest, latency_s = self._slowest, record.latency_s or 0.0
        self._slowest = max(slowest, latency_s)
        notable = latency_s > slowest or record.attempts > 1 or record.replanned
        due = self._rounds <= _KEPT_ROUNDS or now - self._kept_at > _KEEP_PERIOD_S
        if self._service and not (self._sparse or notable or due):
            return False
        self._kept_at = now
        return True
