"""The emulator's own links.

    node 2: tbf, to1  <->  hub: 2to1, hub.py, 1to2  <->  node 1: to2, tbf

The kernel's token bucket limits each direction's rate, and its queue is the sender's. A bucket
lets a frame out as soon as it begins, so alone it would carry a small message in no time.
`hub.py` therefore holds each frame until its last bit would have arrived.

A dense mesh has far more links than routes ever use, so a link gets its devices at its first use.
"""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping

from basestation.network.tree import Network
from basestation.planning.physical import standards
from basestation.scenario.keys import NetworkKeys
from emulator.children import how_it_ended
from emulator.shaped.hub import port
from emulator.shaped.links import Links
from emulator.shaped.medium import QUEUE_FRAMES, Disturbance, Pair, Wire
from emulator.shaped.namespaces import Namespaces
from emulator.shaped.sockets import HUB
from node_agent.errors import BadInput, RootwardError

_FRAME_BYTES = 1514
# The bucket keeps the medium supplied when the kernel's timer is late.
_BUCKET_S = 0.01
_RATES = (1e3, 1e10)


class VethLinks(Links):
    _hub: subprocess.Popen[bytes]

    def __init__(self, network: Network, keys: NetworkKeys, seed: int = 0) -> None:
        self._network, self._keys, self._seed = network, keys, seed
        self._joined: list[Pair] = []
        rates = [_checked_rate(network, keys, node) for node in range(1, len(network))]
        self._radio_bits_s = keys.link_bits_s or min(rates, default=1e6)
        self._mtu = standards.radio(self._radio_bits_s, keys.medium).mss + standards.TCP_IP

    def device(self, node: int, neighbour: int) -> str:
        return f"to{neighbour}"

    def hardware_address(self, node: int) -> str:
        return "02:00:00:00:" + node.to_bytes(2).hex(":")

    def build(self, namespaces: Namespaces, network: Network) -> None:
        ad_hoc = bool(network.delivery)
        medium = json.dumps(
            [self._keys.medium, self._radio_bits_s, len(network), self._seed, ad_hoc]
        )
        command = sys.executable, "-Pm", "emulator.shaped.hub", str(namespaces.children.scratch)
        self._hub, said = namespaces.children.start_until_ready(
            *namespaces.entering(HUB), *command, medium
        )
        if said != "ready":
            raise RootwardError(f"the links did not start ({said})")
        self.set_delivery(delivery_ratios(network))

    def join(self, namespaces: Namespaces, pairs: Iterable[Pair]) -> None:
        wires = {pair: wire_of(self._network, self._keys, *pair) for pair in pairs}
        if not wires:
            return
        self._order("join", *((*pair, wire) for pair, wire in wires.items()))
        devices, buckets = [], defaultdict[int, list[str]](list)
        for (child, parent), wire in wires.items():
            bits_s = max(_RATES[0], wire.bits_s / wire.stretch)
            burst = max(2 * _FRAME_BYTES, round(bits_s / 8 * _BUCKET_S))
            for node, neighbour in (child, parent), (parent, child):
                device = self.device(node, neighbour)
                # Otherwise TCP hands a veth many segments as one.
                peer = f"name {device} mtu {self._mtu} gso_max_segs 1 netns {namespaces.path(node)}"
                devices.append(f"link add {port(node, neighbour)} up type veth peer {peer}")
                buckets[node].append(
                    f"qdisc add dev {device} root tbf rate {round(bits_s)}bit "
                    f"burst {burst} limit {QUEUE_FRAMES * _FRAME_BYTES}"
                )
        namespaces.configure(HUB, "ip", devices)
        for node, lines in buckets.items():
            namespaces.configure(node, "tc", lines)
        self._joined += wires

    def carried(self, namespaces: Namespaces, network: Network) -> list[int]:
        delivered, counts = namespaces.sent_bytes(HUB), [0] * len(network)
        for child, parent in self._joined:
            counts[child] += delivered[port(child, parent)] + delivered[port(parent, child)]
        return counts

    def disturb(self, state: Disturbance) -> None:
        self._order("disturb", list(state.off), list(state.cut), list(state.slow.items()))

    def set_delivery(self, ratios: Mapping[Pair, float]) -> None:
        self._order("delivery", *((*way, ratio) for way, ratio in ratios.items()))

    def check(self) -> None:
        if self._hub.poll() is not None:
            raise RootwardError(f"the process that carries the links {how_it_ended(self._hub)}")

    def _order(self, *order: object) -> None:
        self.check()
        assert self._hub.stdin
        self._hub.stdin.write(json.dumps(order).encode() + b"\n")


def delivery_ratios(network: Network) -> dict[Pair, float]:
    """Of every sender and receiver that hear each other. Empty if all do, and nothing is lost."""
    if not (network.mesh or network.delivery):
        return {}
    ratios = {}
    for node in range(len(network)):
        for other in network.uplinks[node] if network.mesh else range(node):
            ratios[node, other] = ratios[other, node] = 1.0
    for node, measured in enumerate(network.link_pdr):
        ratios |= {(node, other): ratio for other, ratio in measured.items()}
    return ratios


def wire_of(network: Network, keys: NetworkKeys, child: int, parent: int) -> Wire:
    """Any link toward the root has the rate and the delay of the child's row."""
    row, costs = network.row(child), network.uplinks[child]
    usual = costs[network.parent[child]]
    # The transmissions that a delivery ratio accounts for really take place.
    cost = costs.get(parent, usual)
    if parent in network.link_pdr[child]:
        cost = min(cost, 1.0)
    rate = row.rate or keys.link_bits_s
    assert rate
    delay = keys.link_delay_s if row.delay is None else row.delay
    return Wire(rate, delay, row.t_n / keys.t_n * cost / usual)


def _checked_rate(network: Network, keys: NetworkKeys, node: int) -> float:
    row = network.row(node)
    if (row.rate or keys.link_bits_s) is None:
        raise BadInput(
            f"shaped links need a rate, and node {row.id!r} has none; "
            "give --link-rate, such as 250kbit/s"
        )
    wire = wire_of(network, keys, node, network.parent[node])
    if not _RATES[0] <= wire.bits_s / wire.stretch <= _RATES[1]:
        raise BadInput(
            f"the link of node {row.id!r} would carry {wire.bits_s / wire.stretch:g} bit/s; "
            "shaped links take from 1kbit/s to 10Gbit/s"
        )
    return wire.bits_s
