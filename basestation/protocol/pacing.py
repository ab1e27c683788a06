"""How much of the backlog to take on in the time between two live rounds.

A late round that is not done when the next slot begins is thrown away, and its data may still be
in the links' queues. So each is made to fit: on slow links, only some of a slot's missing nodes
contribute at a time.

Where not even one node's readings fit, the backlog would wait until the spools drop it. A late
round may then run over into the next slot. That slot's live round starts late but is not skipped,
and the live rounds after it make up the time before another late round runs over.
"""

import math

_MARGIN = 1.5
_LONGEST_REST = 8
# A late round that takes this many times as long as the last rounds is not merely slow.
_HANG = 3
# A round's time may hardly depend on its contributors, so more are tried after so many have fitted.
_FITS_BEFORE_GROWING = 16
# The share of a slot that a late round may take from its live round.
_OVERRUN = 0.9


class Pacer:
    """`batch` is the number of nodes that may contribute to the next late round.

    That round may end `overrun_s` after the idle time. It should end within `usual_s`.
    """

    def __init__(self, nodes: int, period: float) -> None:
        self._nodes, self._period, self._share = nodes, period, math.inf
        self._is_starved, self.overrun_s = False, 0.0
        self._idle_s = self._took_s = self._live_s = 0.0
        self._is_first = True
        self._rest = self._resting = self._fitted = 0

    @property
    def batch(self) -> int:
        return max(1, math.floor(min(1.0, self._share) * self._nodes))

    @property
    def usual_s(self) -> float:
        return _MARGIN * self._live_s

    def begin(self, idle_s: float, live_s: float, spare_s: float = math.inf) -> None:
        """There are `idle_s` until the next live round, and the last one took `live_s`.

        A deadline lets it begin `spare_s` late. That yields only if the backlog could never shrink.
        """
        # Live rounds that take a whole period could never make up the time.
        may_run_over = self._is_starved and live_s < self._period
        self.overrun_s = _OVERRUN * self._period if may_run_over else 0.0
        if _HANG * live_s < self._period:
            self.overrun_s = min(self.overrun_s, spare_s)
        self._idle_s, self._is_first = idle_s + self.overrun_s, True
        self._live_s = live_s
        self._resting = max(0, self._resting - 1)
        if idle_s > 0 and (self._share == math.inf or idle_s == math.inf):
            self._share = min(1.0, self._idle_s / max(_MARGIN * live_s, 1e-9))

    def caught_up(self) -> None:
        self._is_starved = False

    def fits(self, left_s: float) -> bool:
        """The first round of an idle time is tried whatever the last one took, to find out."""
        if left_s == math.inf:
            return True
        return left_s > (0 if self._is_first else _MARGIN * self._took_s) and not self._resting

    def ended(self, took_s: float) -> None:
        self._took_s, self._is_first, self._rest = took_s, False, 0
        self._fitted += 1
        if 2 * _MARGIN * took_s < self._idle_s or self._fitted % _FITS_BEFORE_GROWING == 0:
            self._share = min(1.0, 2 * self.batch / self._nodes + 1e-9)

    def has_hung(self, took_s: float) -> bool:
        """Whether a round that was cut short after that long had all the time that it needed."""
        return 2 * took_s >= self._idle_s and took_s > _HANG * max(self._live_s, self._took_s)

    def yielded(self, took_s: float, nodes: int) -> bool:
        """A round with so many contributors was cut short. True if nothing is left to try."""
        if 2 * took_s < self._idle_s:
            return False
        if nodes == 1 and not self._is_starved:
            self._is_starved, self._share = True, math.inf
            return False
        self._share = nodes / 2 / self._nodes
        if nodes == 1:
            self._resting = self._rest = min(_LONGEST_REST, max(1, 2 * self._rest))
        return nodes == 1
