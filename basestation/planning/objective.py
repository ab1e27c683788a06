"""What planners keep low."""

import heapq
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.energy import Power, joules
from basestation.planning.usage import Prediction
from basestation.scenario.keys import SERVICE_PERIOD_S

# Far more than the bytes or joules of any round, so that no saving makes up for being late.
LATE = 1e15
# Where several batteries end together, sparing one of them gains nothing yet. So that a search
# still takes that step, this many of the next batteries count too, each with this weight.
_RUNNERS_UP, _RUNNER_UP_WEIGHT = 8, 1e-4


class Objective(NamedTuple):
    """`name` is latency, traffic, energy or lifetime. Any is subject to the deadline."""

    name: str = "latency"
    deadline_s: float | None = None
    power: Power | None = None
    battery_wh: float | None = None
    period_s: float | None = None

    def lateness(self, latency_s: float) -> float:
        """The cost of a late round, or else 0. Of two late ones, the earlier wins."""
        if self.deadline_s is None or latency_s <= self.deadline_s:
            return 0.0
        return LATE * latency_s / self.deadline_s

    def cost(self, round_: Prediction, network: Network, wait_s: float = 0.0) -> float:
        """For an objective other than latency, of a round that begins `wait_s` after its slot."""
        if lateness := self.lateness(wait_s + round_.latency_s):
            return lateness
        if self.name == "traffic":
            return sum(round_.up_bytes) + sum(round_.down_bytes)
        if self.name == "lifetime":
            return self._quickest_drain(round_, network)
        assert self.name == "energy" and self.power is not None
        # Idling costs every plan the same in a period, so it is left out.
        busy = round_.computing_s, round_.sending_s, round_.receiving_s
        computing, sending, receiving = map(sum, busy)
        return joules(self.power, computing, sending, receiving, 0.0)

    def _quickest_drain(self, round_: Prediction, network: Network) -> float:
        """In percent of a battery a day. No plan is credited with the rounds that it overruns."""
        assert self.power is not None
        period = SERVICE_PERIOD_S if self.period_s is None else self.period_s or round_.latency_s
        drains = [0.0]
        for i, watt_hours in network.batteries(self.battery_wh).items():
            busy = round_.computing_s[i], round_.sending_s[i], round_.receiving_s[i]
            watts = joules(self.power, *busy, period) / period
            drains.append(100 * 24 * watts / watt_hours)
        quickest, *others = heapq.nlargest(1 + _RUNNERS_UP, drains)
        return quickest + _RUNNER_UP_WEIGHT * sum(others)


LATENCY = Objective()
