"""Joules from seconds and the user's watts. Nothing here is measured."""

from typing import NamedTuple

from basestation.scenario.keys import EnergyKeys
from node_agent.errors import BadInput

_POWERS = ("idle_watts", "compute_watts", "send_watts", "receive_watts")


class Power(NamedTuple):
    """The watts that a whole node draws in each state."""

    idle: float
    compute: float
    send: float
    receive: float


def power_of(keys: EnergyKeys) -> Power | None:
    """None if the user has said nothing of energy."""
    watts = {name: getattr(keys, name) for name in _POWERS}
    if keys == EnergyKeys():
        return None
    if missing := [name for name, value in watts.items() if value is None]:
        raise BadInput(f"[energy] computing energy needs your device's {', '.join(missing)}")
    for name, value in watts.items():
        if value < watts["idle_watts"]:
            raise BadInput(
                f"[energy] {name} = {value:g} is below idle_watts = {watts['idle_watts']:g}; "
                "give what the whole node draws, with its idle power"
            )
    return Power(*watts.values())


def joules(
    power: Power, computing: float, sending: float, receiving: float, period: float
) -> float:
    """One node's energy in `period` seconds, of which it spends those on one round.

    A node may do several things at once, so each adds what it draws beyond idling. The result is
    linear in the seconds: sums over nodes may be passed, with the period times their number.
    """
    idle = power.idle
    return (
        idle * period
        + (power.compute - idle) * computing
        + (power.send - idle) * sending
        + (power.receive - idle) * receiving
    )


def battery_seconds(watt_hours: float, joules_a_period: float, period: float) -> float | None:
    """None for a node that draws nothing."""
    return watt_hours * 3600 / joules_a_period * period if joules_a_period else None
