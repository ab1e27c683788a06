"""Places the basestation's clock on ours. No wall clock is involved."""

from node_agent.protocol.messages import Clock

_DRIFT = 1e-4
_TRUSTED_S = 120.0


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
