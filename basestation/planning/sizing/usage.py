"""What rounds of the physical model take of the links and the batteries."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from basestation.planning.model import Model, Roles
from basestation.planning.physical.prediction import Prediction
from basestation.planning.sizing.energy import battery_seconds, joules, power_of
from basestation.scenario.keys import SERVICE_PERIOD_S, Scenario

_DAY_S = 86_400


class Usage(NamedTuple):
    """A round's mean, under the names of its fields in a record. A link is named by its child.

    Energy is that of the nodes below the root in `energy_period_s`, and None without watts.
    """

    link_bytes: int
    busiest_link: str | None
    busiest_link_bytes: int
    energy_j: float | None = None
    energy_period_s: float | None = None
    worst_node: str | None = None
    worst_node_j: float | None = None
    battery_days: float | None = None


def usage_in_round(scenario: Scenario, model: Model, roles: Roles, number: int) -> Usage | None:
    """None in the paper's model, which knows neither bytes nor seconds."""
    if model.hardware is None:
        return None
    from basestation.planning.evaluate import KernelModel

    return usage_of(scenario, model, KernelModel(model).predict(roles, [number]))


def usage_of(scenario: Scenario, model: Model, rounds: Sequence[Prediction]) -> Usage:
    ids, keys = model.network.ids, scenario.energy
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
    worst = max(spent, key=spent.__getitem__)
    life = keys.battery_wh and battery_seconds(keys.battery_wh, spent[worst], period)
    return usage._replace(
        energy_j=sum(spent.values()),
        energy_period_s=period,
        worst_node=worst,
        worst_node_j=spent[worst],
        battery_days=life and life / _DAY_S,
    )


def _until_next(period: float | None, latency: float) -> float:
    """From a round's start to the next one's. As in a service, an overrun costs whole periods."""
    period = SERVICE_PERIOD_S if period is None else period
    return period * max(1, math.ceil(latency / period)) if period else latency
