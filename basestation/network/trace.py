"""Links whose quality was measured again and again."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# A round that begins at a measurement's time gets it, whatever rounding does to the two.
_SLACK_S = 1e-6


@dataclass(frozen=True)
class LinkTrace:
    """`times` are two or more, in order, and count seconds from the first unless `of_rounds`.

    `changes` has, for each sender and receiver, the indices of the times at which their link was
    measured, and its cost at each. Those costs are `round_trip` as a `Mesh`'s are.
    """

    times: Sequence[float]
    of_rounds: bool
    changes: Mapping[tuple[str, str], tuple[Sequence[int], Sequence[float]]]
    round_trip: bool

    def rounds(self, period_s: float | None) -> int:
        """How many a run takes to get through it."""
        if self.of_rounds or not period_s:
            return len(self.times)
        return math.ceil((self._length_s - _SLACK_S) / period_s)

    def costs(self, number: int, period_s: float | None) -> dict[tuple[str, str], float]:
        """In that round. A measurement holds until the next, and the first from the start."""
        if self.of_rounds or not period_s:
            now = (number - 1) % len(self.times)
        else:
            seconds = ((number - 1) * period_s + _SLACK_S) % self._length_s
            now = bisect_right(self.times, seconds) - 1
        return {
            link: costs[max(bisect_right(measured_at, now) - 1, 0)]
            for link, (measured_at, costs) in self.changes.items()
        }

    @property
    def _length_s(self) -> float:
        """The last measurement lasts as long as the one before. Then the trace starts over."""
        return 2 * self.times[-1] - self.times[-2]
