"""Places the basestation's clock on ours. No wall clock is involved."""

from node_agent.model.slots import DRIFT
from node_agent.protocol.messages import Clock, ClockCheck

_DRIFT = 1e-4
_TRUSTED_S = 120.0
# A clock that is off by no more than this, or by this share of a round trip, counts as right.
_TOLERANCE_S, _TOLERANCE_SHARE = 1e-3, 0.05
# Drift needs this long to reach the tolerance.
_SHORTEST_HOLD_S = _TOLERANCE_S / _DRIFT
_FEWEST_ANSWERS = 3


class BasestationClock:
    """Each message from the basestation overstates the offset by its delay; the least is best.

    So a node errs toward starting late, which a latency shows, and never early. Agents in one
    process share this, and the last to hear a broadcast gains from the first.
    """

    def __init__(self) -> None:
        self._boot: int | None = None
        self._offset = self._taken = 0.0

    def observe(self, clock: Clock, now: float) -> None:
        age, offset = now - self._taken, now - clock.now
        if clock.boot != self._boot or age > _TRUSTED_S or offset <= self._offset + age * _DRIFT:
            self._boot, self._offset, self._taken = clock.boot, offset, now

    def forget(self) -> None:
        """The basestation's clock has stood still, so what is known of it is wrong."""
        self._boot = None

    def local(self, instant: float) -> float:
        return instant + self._offset

    def reading(self, now: float) -> Clock:
        """The basestation's clock, as far as it is known to have come."""
        return Clock(self._boot or 0, now - self.local(0))


class SameClock(BasestationClock):
    """For the root, which runs in the basestation's process."""

    def local(self, instant: float) -> float:
        return instant


class RoundTripClock:
    """The basestation's clock without the delay of the way, from questions to the parent.

    An answer bounds the offset from both sides, and the middle is right if both directions take
    equally long. Bounds widen as they age, and each answer narrows them again. An answer outside
    them shows that one of the clocks has jumped, and replaces all that was known.

    A first answer may have queued in one direction only. So until the bounds `are_settled`, and
    answers no longer narrow them, the clock goes by the bound that cannot be early. They may also
    have stood still only because the parent's did, so they `are_final` only once the parent's are.

    From then on, the clock learns its rate, and should be checked again after `holds_s`. That time
    doubles whenever it is found right.
    """

    def __init__(self) -> None:
        self.are_settled = self.are_final = False
        self._answers = 0
        self.holds_s = _SHORTEST_HOLD_S
        self._at = self._offset = self._error_s = self._rate = 0.0
        # The time and the offset from which the rate is measured.
        self._mark = 0.0, 0.0

    def local(self, instant: float) -> float:
        middle = instant + self._offset_at(instant + self._offset)
        return middle if self.are_settled else middle + self._error_s

    def bounds(self, now: float) -> tuple[float, float]:
        """The least and the most that the basestation's clock can show."""
        reading = now - self._offset_at(now)
        error_s = self._error_s + abs(now - self._at) * DRIFT
        return reading - error_s, reading + error_s

    def cautious(self, now: float) -> float:
        """A reading that is behind by the delay of the way, like one from a Start."""
        return now - self._offset_at(now) - self._error_s

    def observe(self, answer: ClockCheck, now: float) -> None:
        low, high = answer.asked_at - answer.latest, now - answer.earliest
        least, most = self.bounds(now)
        narrowed = max(low, now - most), min(high, now - least)
        if self._answers and narrowed[0] <= narrowed[1]:
            low, high = narrowed
        else:
            self._answers, self.are_settled, self.are_final = 0, False, False
            self.holds_s, self._rate = _SHORTEST_HOLD_S, 0.0
        offset, error_s = (low + high) / 2, abs(high - low) / 2
        tolerance_s = max(_TOLERANCE_S, 2 * _TOLERANCE_SHARE * error_s)
        if not self.are_final:
            self._mark = now, offset
        elif now - self._mark[0] >= _SHORTEST_HOLD_S:
            self._learn(offset, tolerance_s, now)
            self._mark = now, offset
        self._answers += 1
        if self._answers >= _FEWEST_ANSWERS and self._error_s - error_s <= tolerance_s / 2:
            self.are_settled = True
            self.are_final |= answer.is_final
        self._at, self._offset, self._error_s = now, offset, error_s

    def _learn(self, offset: float, tolerance_s: float, now: float) -> None:
        elapsed_s, missed_s = now - self._mark[0], offset - self._offset_at(now)
        if abs(missed_s) <= tolerance_s:
            self.holds_s = max(self.holds_s, 2 * elapsed_s)
        else:
            self.holds_s = max(_SHORTEST_HOLD_S, elapsed_s / 2)
        # An error within half of the tolerance may be the links' own noise.
        if abs(missed_s) > tolerance_s / 2:
            self._rate = min(max((offset - self._mark[1]) / elapsed_s, -DRIFT), DRIFT)

    def _offset_at(self, now: float) -> float:
        return self._offset + (now - self._at) * self._rate
