"""How well each radio hears each other one, in the terms of ns-3's channel.

A frame arrives when its signal, after fading, is over the threshold of its rate. Under Nakagami
fading the signal's power has a gamma distribution, so each delivery ratio has one mean signal.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scipy.special import gammainccinv

from basestation.network.tree import Network
from emulator.shaped.veth import delivery_ratios
from node_agent.errors import BadInput

Pair = tuple[str, str]

# By Mbit/s, the signal in dBm at which ns-3 3.37 receives half of all full frames. It neither
# receives nor senses a frame under -82 dBm, and the higher rates need more against the noise.
_THRESHOLDS_B = dict.fromkeys((1, 2, 5.5, 11), -82.0)
_THRESHOLDS_G = dict.fromkeys((6.0, 9, 12, 18, 24), -82.0) | {36: -81.7, 48: -77.6, 54: -76.3}
# ns-3's defaults: the signal within a metre of a radio, and how it weakens beyond.
_NEAR_DBM, _DB_A_DECADE = 16.0206 - 46.6777, 30
_NAKAGAMI_M = 3
# A fading link cannot be perfect.
_BEST_DELIVERY = 0.999
_DELIVERY_AT_RANGE = 0.9
SILENT_DB = 1000.0


@dataclass(frozen=True)
class Air:
    """Radios are at their `points`, in metres, or else all in one place.

    With `delivery`, only its pairs of sender and receiver hear each other. If signals are `fading`,
    each pair gets its share of the frames, and otherwise all.
    """

    bits_s: float
    points: Mapping[str, Sequence[float]] = field(default_factory=dict)
    delivery: Mapping[Pair, float] | None = None
    fading: bool = False

    def loss_db(self, pair: Pair) -> float:
        """Besides what distance takes."""
        if self.delivery is None:
            return 0.0
        if not self.delivery.get(pair):
            return SILENT_DB
        return _NEAR_DBM - _mean_dbm(self.bits_s, self.delivery[pair]) if self.fading else 0.0

    def heading(self, ids: Sequence[str], seed: int) -> str:
        """The lines of channel.cc's site that come before the paths."""
        lines = [f"{mode(self.bits_s)} {_NAKAGAMI_M * self.fading} {seed % 2**32} {len(ids)}"]
        for node in ids:
            x, y, z, *_ = *self.points.get(node, ()), 0, 0, 0
            lines.append(f"{x} {y} {z}")
        return "".join(f"{line}\n" for line in lines)


def mode(bits_s: float | None) -> str:
    """ns-3's name for the rate."""
    mbit = (bits_s or 0) / 1e6
    if mbit in _THRESHOLDS_B:
        return f"DsssRate{mbit:g}Mbps".replace(".", "_")
    if mbit in _THRESHOLDS_G:
        return f"ErpOfdmRate{mbit:g}Mbps"
    b, g = (", ".join(f"{rate:g}" for rate in rates) for rates in (_THRESHOLDS_B, _THRESHOLDS_G))
    raise BadInput(
        f"ns-3's links need one of Wi-Fi's rates, in Mbit/s: {b} (802.11b) or {g} (802.11g); "
        "give one such as --link-rate 2Mbit/s"
    )


def air_of(network: Network, bits_s: float, reach: float | None) -> Air:
    """The air that the user described. `reach` is the `range` of a position table."""
    if not network.mesh and not network.delivery:
        # At different distances, the nearer of two frames would survive their collision.
        return Air(bits_s)
    longest = _longest_link_of_disc(network)
    if not longest:
        ids, ratios = network.ids, delivery_ratios(network)
        delivery = {(ids[sender], ids[to]): ratio for (sender, to), ratio in ratios.items()}
        return Air(bits_s, delivery=delivery, fading=not network.is_lossless)
    # Positions have any unit, so they are scaled to give ns-3's radios the user's range.
    metres = 10 ** ((_NEAR_DBM - _mean_dbm(bits_s, _DELIVERY_AT_RANGE)) / _DB_A_DECADE)
    scale = metres / (reach or longest)
    points = {node: [scale * axis for axis in point] for node, point in network.positions}
    return Air(bits_s, points, fading=True)


def _longest_link_of_disc(network: Network) -> float | None:
    """Only if the links say no more than the positions: perfect up to some length, and no other."""
    if not (network.is_lossless and network.points):
        return None
    linked, others = [0.0], [math.inf]
    for (a, here), (b, there) in itertools.permutations(enumerate(network.points), 2):
        (linked if b in network.link_costs[a] else others).append(math.dist(here, there))
    return max(linked) if max(linked) < min(others) else None


def _mean_dbm(bits_s: float, delivery: float) -> float:
    threshold = {**_THRESHOLDS_B, **_THRESHOLDS_G}[bits_s / 1e6]
    share_of_mean = gammainccinv(_NAKAGAMI_M, min(delivery, _BEST_DELIVERY)) / _NAKAGAMI_M
    return threshold - 10 * math.log10(share_of_mean)
