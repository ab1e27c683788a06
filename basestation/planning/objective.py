"""What planners keep low."""

from typing import NamedTuple

from basestation.planning.energy import Power, joules
from basestation.planning.usage import Prediction

# Far more than the bytes or joules of any round, so that no saving makes up for being late.
LATE = 1e15


class Objective(NamedTuple):
    """`name` is latency, traffic or energy. The last two are subject to the deadline, if any."""

    name: str = "latency"
    deadline_s: float | None = None
    power: Power | None = None

    def cost(self, round_: Prediction) -> float:
        """Of one round, for an objective other than latency. Of two late ones, the earlier wins."""
        if self.deadline_s is not None and round_.latency_s > self.deadline_s:
            return LATE * round_.latency_s / self.deadline_s
        if self.name == "traffic":
            return sum(round_.up_bytes) + sum(round_.down_bytes)
        assert self.name == "energy" and self.power is not None
        # Idling costs every plan the same in a period, so it is left out.
        busy = round_.computing_s, round_.sending_s, round_.receiving_s
        computing, sending, receiving = map(sum, busy)
        return joules(self.power, computing, sending, receiving, 0.0)


LATENCY = Objective()
