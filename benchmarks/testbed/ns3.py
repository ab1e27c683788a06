"""Links for the emulator that are one 802.11b channel, which ns-3 simulates in real time."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from emulator.children import how_it_ended
from emulator.shaped.links import Links
from emulator.shaped.sockets import HUB
from node_agent.errors import RootwardError

# Metres. ns-3's default radios reach about twice as far, so distance alone loses no frame.
RANGE = 25
_MODULES = ("core", "network", "wifi", "mobility", "propagation")


def why_unavailable() -> str | None:
    if not shutil.which("g++") or not Path("/usr/include/ns3/wifi-module.h").exists():
        return "it needs Debian's libns3-dev and g++"
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        return "this user may not open /dev/net/tun"
    return None


@functools.cache
def _built() -> tempfile.TemporaryDirectory:
    folder, source = tempfile.TemporaryDirectory(), Path(__file__).with_name("channel.cc")
    libraries = [f"-lns3-{module}" for module in _MODULES]
    command = ["g++", "-O1", "-std=c++17", "-pthread", source, "-o", "channel", *libraries]
    subprocess.run(command, cwd=folder.name, check=True)
    return folder


class Ns3Links(Links):
    """`positions` has metres by node id. Without it, all nodes are within range of each other."""

    def __init__(self, bits_s: float, positions: dict[str, tuple[float, float]] | None = None):
        self._mbit, self._positions = f"{bits_s / 1e6:g}", positions
        self._program = f"{_built().name}/channel"

    def device(self, node, neighbour):
        return f"radio{node}"

    def hardware_address(self, node):
        return (node + 1).to_bytes(6).hex(":")

    def build(self, namespaces, network):
        radios, moves = [], []
        for node, name in enumerate(network.ids):
            x, y = self._positions[name] if self._positions else divmod(node, 8)
            radios += self.device(node, 0), str(x), str(y)
            moves.append(f"link set {self.device(node, 0)} netns {namespaces.path(node)}")
        self._channel, said = namespaces.children.start_until_ready(
            *namespaces.entering(HUB), self._program, self._mbit, str(RANGE), *radios
        )
        if said != "ready":
            raise RootwardError(f"ns-3's channel did not start ({said})")
        namespaces.configure(HUB, "ip", moves)

    def check(self):
        if self._channel.poll() is not None:
            raise RootwardError(f"ns-3's channel {how_it_ended(self._channel)}")
