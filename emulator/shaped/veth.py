"""The emulator's own links.

    child: tbf, veth  <->  hub: childN, medium.py, parentN  <->  parent: veth, tbf

The kernel's token bucket limits each direction's rate, and its queue is the sender's. A bucket
lets a frame out as soon as it begins, so alone it would carry a small message in no time.
`medium.py` therefore holds each frame until its last bit would have arrived.
"""

import json
import subprocess
import sys

from basestation.network.tree import Network
from basestation.planning.physical.standards import is_802_11b
from basestation.scenario.keys import NetworkKeys
from emulator.children import how_it_ended
from emulator.shaped.links import Links
from emulator.shaped.medium import Wire, ports
from emulator.shaped.namespaces import Namespaces
from emulator.shaped.sockets import HUB
from node_agent.errors import BadInput, RootwardError

_FRAME_BYTES = 1514
# As Linux's default for a device.
_QUEUE_FRAMES = 1000
# The bucket keeps the medium supplied when the kernel's timer is late.
_BUCKET_S = 0.01
_RATES = (1e3, 1e10)
# 802.11 adds a header, a checksum and LLC where Ethernet has 14 bytes. Each frame also waits for
# the channel, and has a preamble and an acknowledgement. 802.11g is quicker.
_WIFI_EXTRA_BYTES, _TURN_B_S, _TURN_G_S = 22, 0.0007, 0.00016


class VethLinks(Links):
    _medium: subprocess.Popen[bytes]

    def __init__(self, network: Network, keys: NetworkKeys) -> None:
        self._lines = {node: _line(network, keys, node) for node in range(1, len(network))}

    def device(self, node: int, neighbour: int) -> str:
        return f"to{neighbour}"

    def hardware_address(self, node: int) -> str:
        return "02:00:00:00:" + node.to_bytes(2).hex(":")

    def build(self, namespaces: Namespaces, network: Network) -> None:
        devices, buckets = [], [list[str]() for _ in network.ids]
        for child, line in self._lines.items():
            ends = (child, network.parent[child]), (network.parent[child], child)
            for port, (node, neighbour) in zip(ports(child), ends, strict=True):
                device = self.device(node, neighbour)
                # Otherwise TCP hands a veth many segments as one.
                peer = f"name {device} gso_max_segs 1 netns {namespaces.path(node)}"
                devices.append(f"link add {port} up type veth peer {peer}")
                burst = max(2 * _FRAME_BYTES, round(line.bits_s / 8 * _BUCKET_S))
                buckets[node].append(
                    f"qdisc add dev {device} root tbf rate {round(line.bits_s)}bit "
                    f"burst {burst} limit {_QUEUE_FRAMES * _FRAME_BYTES}"
                )
        namespaces.configure(HUB, "ip", devices)
        for node, lines in enumerate(buckets):
            namespaces.configure(node, "tc", lines)
        scratch = namespaces.children.scratch
        (scratch / "lines.json").write_text(json.dumps(list(self._lines.items())))
        self._medium, said = namespaces.children.start_until_ready(
            *namespaces.entering(HUB), sys.executable, "-Pm", "emulator.shaped.medium", str(scratch)
        )
        if said != "ready":
            raise RootwardError(f"the links did not start ({said})")

    def carried(self, namespaces: Namespaces, network: Network) -> list[int]:
        delivered = namespaces.sent_bytes(HUB)
        return [0, *(sum(delivered[port] for port in ports(link)) for link in self._lines)]

    def disturb(self, link: int, cut: bool, slowdown: float) -> None:
        self.check()
        assert self._medium.stdin
        self._medium.stdin.write(json.dumps([link, cut, slowdown]).encode() + b"\n")

    def check(self) -> None:
        if self._medium.poll() is not None:
            raise RootwardError(f"the process that carries the links {how_it_ended(self._medium)}")


def _line(network: Network, keys: NetworkKeys, node: int) -> Wire:
    row = network.row(node)
    if (rate := row.rate or keys.link_bits_s) is None:
        raise BadInput(
            f"shaped links need a rate, and node {row.id!r} has none; "
            "give --link-rate, such as 250kbit/s"
        )
    # A link that takes more transmissions than a perfect one carries that much less.
    transmissions = row.t_n / keys.t_n
    if not _RATES[0] <= rate / transmissions <= _RATES[1]:
        raise BadInput(
            f"the link of node {row.id!r} would carry {rate / transmissions:g} bit/s; "
            "shaped links take from 1kbit/s to 10Gbit/s"
        )
    delay = keys.link_delay_s if row.delay is None else row.delay
    if keys.medium == "wifi":
        turn_s = _TURN_B_S if is_802_11b(rate) else _TURN_G_S
        frame_s = transmissions * (turn_s + 8 * _WIFI_EXTRA_BYTES / rate)
        return Wire(rate / transmissions, delay, frame_s, shared=True)
    return Wire(rate / transmissions, delay)
