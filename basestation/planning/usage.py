"""What rounds of the physical model take of the links and the batteries."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.energy import battery_seconds, joules, power_of
from basestation.scenario.keys import SERVICE_PERIOD_S, Scenario

DAY_S = 86_400


class Prediction(NamedTuple):
    """Each list has an entry for each node, in the network's order.

    `up_bytes` and `down_bytes` crossed the link to the node's parent, with all headers, and are 0
    for the root. `sending_s` and `receiving_s` are the times for which the node's links carried
    frames from it and to it. A node may compute during either.
    """

    latency_s: float
    up_bytes: list[float]
    down_bytes: list[float]
    computing_s: list[float]
    sending_s: list[float]
    receiving_s: list[float]


class Usage(NamedTuple):
    """A round's mean, under the names of its fields in a record. A link is named by its child.

    Energy is that of the nodes below the root in `energy_period_s`, and None without watts.
    The worst node is the one whose battery ends first, or else the one that uses most.
    """

    link_bytes: int
    busiest_link: str | None
    busiest_link_bytes: int
    energy_j: float | None = None
    energy_period_s: float | None = None
    worst_node: str | None = None
    worst_node_j: float | None = None
    battery_days: float | None = None


def usage_of(scenario: Scenario, network: Network, rounds: Sequence[Prediction]) -> Usage | None:
    """None without rounds, which is what a model gives that knows neither bytes nor seconds."""
    if not rounds:
        return None
    ids, keys = network.ids, scenario.energy
    below, power = range(1, len(ids)), power_of(keys)
    if not below:
        return Usage(0, None, 0)
    carried = {ids[i]: fmean(r.up_bytes[i] + r.down_bytes[i] for r in rounds) for i in below}
    busiest = max(carried, key=carried.__getitem__)
    usage = Usage(round(sum(carried.values())), busiest, round(carried[busiest]))
    if power is None:
        return usage
    period = fmean(_until_next(scenario.run.period, each.latency_s) for each in rounds)
    spent = {
        ids[i]: fmean(
            joules(power, r.computing_s[i], r.sending_s[i], r.receiving_s[i], period)
            for r in rounds
        )
        for i in below
    }
    batteries = {ids[i]: size for i, size in network.batteries(keys.battery_wh).items()}
    if batteries:
        worst = max(batteries, key=lambda node: spent[node] / batteries[node])
        life = battery_seconds(batteries[worst], spent[worst], period)
    else:
        worst, life = max(spent, key=spent.__getitem__), None
    return usage._replace(
        energy_j=sum(spent.values()),
        energy_period_s=period,
        worst_node=worst,
        worst_node_j=spent[worst],
        battery_days=life and life / DAY_S,
    )


def _until_next(period: float | None, latency: float) -> float:
    """From a round's start to the next one's. As in a service, an overrun costs whole periods."""
    period = SERVICE_PERIOD_S if period is None else period
    return period * max(1, math.ceil(latency / period)) if period else latency
