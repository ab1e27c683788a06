"""When to ask for the next piece of samples, and for how much, so that live rounds do not wait.

One piece is on its way at a time. It is asked for only between the end of a round and the next
slot, early enough to arrive before that. Where rounds leave no such time, small pieces take turns
with long pauses.
"""

SMALLEST = 1000
# A piece should take about this long, and at most this share of the time between rounds.
_PIECE_S, _PIECE_SHARE = 0.25, 1 / 8
# A round is taken to last this much longer than recent ones, and is announced this much ahead.
_ROUND_FACTOR, _MARGIN_S, _MARGIN_SHARE = 1.25, 0.1, 1 / 10
# Without idle time, a pause is so many times as long as the piece before it took.
_PAUSE_FACTOR = 15


class Pace:
    """Recent rounds took up to `round_s`. No piece has more than `largest` bytes."""

    def __init__(self, round_s: float, largest: int) -> None:
        self._round_s, self._largest = round_s, largest
        self._period = self._instant = self._came_at = self._took_s = 0.0
        # By node, the size of its next piece, and the seconds that its last one took.
        self._sizes: dict[str, int] = {}
        self._times: dict[str, float] = {}

    def size(self, node: str) -> int:
        return self._sizes.get(node, SMALLEST)

    def wait_s(self, node: str, now: float) -> float:
        if not self._has_idle_time:
            return max(0.0, self._came_at + _PAUSE_FACTOR * self._took_s - now)
        into_slot = (now - self._instant) % self._period
        needed_s = 2 * max(self._piece_s, self._times.get(node, 0.0))
        if into_slot < self._busy_s:
            return self._busy_s - into_slot
        if into_slot - self._busy_s > self._idle_s - min(needed_s, 0.9 * self._idle_s):
            return self._period - into_slot + self._busy_s
        return 0.0

    def set_clock(self, instant: float, period: float) -> None:
        """A slot begins at that instant."""
        self._instant, self._period = instant, period

    def came(self, node: str, size: int, asked_at: float, now: float) -> None:
        took_s = now - asked_at
        self._came_at, self._took_s, self._times[node] = now, took_s, took_s
        if not self._has_idle_time:
            self._sizes[node] = SMALLEST
        elif size == self.size(node):
            fitting = int(size * min(2.0, self._piece_s / max(took_s, 1e-6)))
            self._sizes[node] = max(SMALLEST, min(fitting, self._largest))

    @property
    def _margin_s(self) -> float:
        return min(_MARGIN_S, _MARGIN_SHARE * self._period)

    @property
    def _busy_s(self) -> float:
        return _ROUND_FACTOR * self._round_s + self._margin_s

    @property
    def _idle_s(self) -> float:
        return self._period - self._busy_s - self._margin_s

    @property
    def _has_idle_time(self) -> bool:
        return self._idle_s > self._margin_s

    @property
    def _piece_s(self) -> float:
        return min(_PIECE_S, _PIECE_SHARE * self._idle_s)
