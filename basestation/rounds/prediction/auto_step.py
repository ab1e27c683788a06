"""Picks a step that the hosts and the broker can keep up with.

It times one hop through the broker, and a roll call of all agents. It picks the shortest step at
which the deepest path's hops cost at most 1% of the round, and the host can serve the round's
busiest stretch in time. That stretch is one packet's time, and at least 4% of a paced round or 0.2%
of a free one.
"""

import bisect
import math
from typing import NamedTuple

from basestation.planning.model import Model
from basestation.planning.simulator import Simulated
from node_agent.model.rule import TICKS

# A timer can be this late, on top of the broker's delay.
_TIMER_S = 0.001


class HostCosts(NamedTuple):
    """Measured seconds: one hop through an idle broker, and one message of a burst."""

    hop_s: float
    message_s: float


def choose_step_ms(model: Model, simulated: Simulated, timing: str, costs: HostCosts) -> float:
    stamps = sorted(at / TICKS for report in simulated.reports for _, _, at, _ in report.arrivals)
    latency = simulated.steps
    if latency == 0:
        return 1.0
    # The busiest stretch of a round must be served within its own length. A paced run catches
    # up afterwards, so its stretch may be longer than the packet time that decides a free one.
    stretch = min(packet_steps(model), latency)
    stretch = max(stretch, latency * (0.04 if timing == "paced" else 0.002))
    busiest = max((bisect.bisect(stamps, t + stretch) - i for i, t in enumerate(stamps)), default=0)
    for_bursts = busiest * costs.message_s / stretch
    # The last packet really has to make every hop, which may cost 1% of the round.
    hops = max(model.network.depth) + 1
    for_hops = hops * (costs.hop_s + _TIMER_S) / (0.01 * latency)
    return _round_up(1000 * max(for_bursts, for_hops))


def packet_steps(model: Model) -> float:
    """How long a typical node takes to send a packet of its own units."""
    network, middle = model.network, len(model.network) // 2
    sent = (
        min(job.sizes.packet, max(1, sorted(job.units)[middle])) * job.t_d for job in model.jobs
    )
    return max(sent) * sorted(network.t_n)[middle]


def _round_up(value: float) -> float:
    exponent = math.floor(math.log10(value))
    digit = next(d for d in (1, 1.5, 2, 3, 5, 7, 10, 15) if d * 10.0**exponent >= value)
    return min(max(float(f"{digit}e{exponent}"), 1e-6), 1e6)
