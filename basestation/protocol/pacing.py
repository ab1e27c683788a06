"""How much of the backlog to take on in the time between two live rounds.

A late round that is not done when the next slot begins is thrown away, and its data may still be
in the links' queues. So each is made to fit: on slow links, only some of a slot's missing nodes
contribute at a time.
"""

import math

_MARGIN = 1.5
_LONGEST_REST = 8


class Pacer:
    """`batch` is the number of nodes that may contribute to the next late round."""

    def __init__(self, nodes: int) -> None:
        self._nodes, self._share = nodes, math.inf
        self._idle_s = self._took_s = 0.0
        self._is_first = True
        self._rest = self._resting = 0

    @property
    def batch(self) -> int:
        return max(1, math.floor(min(1.0, self._share) * self._nodes))

    def begin(self, idle_s: float, live_s: float) -> None:
        """There are `idle_s` until the next live round, and the last one took `live_s`."""
        self._idle_s, self._is_first = idle_s, True
        self._resting = max(0, self._resting - 1)
        if self._share == math.inf or idle_s == math.inf:
            self._share = min(1.0, idle_s / max(_MARGIN * live_s, 1e-9))

    def fits(self, left_s: float) -> bool:
        """The first round of an idle time is tried whatever the last one took, to find out."""
        if left_s == math.inf:
            return True
        return left_s > (0 if self._is_first else _MARGIN * self._took_s) and not self._resting

    def ended(self, took_s: float) -> None:
        self._took_s, self._is_first, self._rest = took_s, False, 0
        if 2 * _MARGIN * took_s < self._idle_s:
            self._share = min(1.0, 2 * self.batch / self._nodes + 1e-9)

    def yielded(self, took_s: float, nodes: int) -> bool:
        """A round with so many contributors was cut short. True if fewer cannot be tried."""
        if 2 * took_s < self._idle_s:
            return False
        self._share = nodes / 2 / self._nodes
        if nodes == 1:
            self._resting = self._rest = min(_LONGEST_REST, max(1, 2 * self._rest))
        return nodes == 1
