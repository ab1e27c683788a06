"""Gives each node a radio: a tap device, whose frames ns-3 carries."""

import itertools
import subprocess
from collections.abc import Mapping
from dataclasses import replace

from basestation.network.tree import Network
from basestation.scenario.faults import slowdown
from basestation.scenario.keys import Scenario
from emulator.children import how_it_ended
from emulator.ns3.air import SILENT_DB, Air, air_of, mode
from emulator.ns3.program import channel_program, check_host
from emulator.shaped.holdups import Holdups
from emulator.shaped.links import Links
from emulator.shaped.medium import Disturbance, Pair
from emulator.shaped.namespaces import Namespaces
from emulator.shaped.sockets import HUB
from node_agent.errors import BadInput, RootwardError

# ns-3 takes each frame to every radio, on one core.
MAX_RADIOS = 200


class Ns3Links(Links):
    """`air` takes the place of what the scenario's network says, as a site does of its survey."""

    _channel: subprocess.Popen[bytes]

    def __init__(self, scenario: Scenario, air: Air | None = None) -> None:
        self._scenario, self._given = scenario, air
        self._state = Disturbance()
        _check_scenario(scenario)
        check_host()

    def device(self, node: int, neighbour: int) -> str:
        return f"radio{node}"

    def hardware_address(self, node: int) -> str:
        return (node + 1).to_bytes(6).hex(":")

    def build(self, namespaces: Namespaces, network: Network) -> None:
        keys, scratch = self._scenario.network, namespaces.children.scratch
        _check_rates(network, self._scenario)
        self._network = network
        self._air = self._given or air_of(network, keys.link_bits_s or 0, keys.range)
        self._paths = self._present_paths()
        site = scratch / "site"
        heading = self._air.heading(network.ids, self._scenario.seed)
        site.write_text(heading + "".join(self._paths))
        command = str(channel_program()), str(site), "run", str(Holdups(scratch).path)
        self._channel, said = namespaces.children.start_until_ready(
            *namespaces.entering(HUB), *command
        )
        if said != "ready":
            raise RootwardError(f"ns-3's channel did not start ({said})")
        moves = (
            f"link set {self.device(node, 0)} netns {namespaces.path(node)}"
            for node in range(len(network))
        )
        namespaces.configure(HUB, "ip", moves)

    def disturb(self, state: Disturbance) -> None:
        self._state = state
        self._send_changes()

    def set_delivery(self, ratios: Mapping[Pair, float]) -> None:
        ids = self._network.ids
        named = {(ids[sender], ids[to]): ratio for (sender, to), ratio in ratios.items()}
        self._air = replace(self._air, delivery={**(self._air.delivery or {}), **named})
        self._send_changes()

    def check(self) -> None:
        if self._channel.poll() is not None:
            raise RootwardError(f"ns-3's channel {how_it_ended(self._channel)}")

    def _send_changes(self) -> None:
        self.check()
        before, self._paths = self._paths, self._present_paths()
        assert self._channel.stdin
        for old, new in zip(before, self._paths, strict=True):
            if new != old:
                self._channel.stdin.write(new.encode())

    def _present_paths(self) -> list[str]:
        pairs = itertools.permutations(range(len(self._network)), 2)
        return [f"{a} {b} {self._loss_db(a, b)} {self._delay_s(a, b)}\n" for a, b in pairs]

    def _loss_db(self, sender: int, receiver: int) -> float:
        if self._state.parts(sender, receiver):
            return SILENT_DB
        return self._air.loss_db((self._network.ids[sender], self._network.ids[receiver]))

    def _delay_s(self, sender: int, receiver: int) -> float:
        network, (upper, lower) = self._network, sorted((sender, receiver))
        own = network.delay[lower] if network.delay and network.parent[lower] == upper else None
        return self._scenario.network.link_delay_s if own is None else own


def _check_scenario(scenario: Scenario) -> None:
    if (medium := scenario.network.medium) != "wifi":
        raise BadInput(
            f"ns-3's links are Wi-Fi, and the scenario's medium is {medium}; "
            "give --medium wifi, or use --links shaped"
        )
    mode(scenario.network.link_bits_s)
    for number, fault in enumerate(scenario.faults, 1):
        if slowdown([fault])[1] != 1:
            raise BadInput(
                f"fault {number} (slow): ns-3's radios keep one of Wi-Fi's rates; "
                "add only=compute, or use --links shaped"
            )


def _check_rates(network: Network, scenario: Scenario) -> None:
    keys = scenario.network
    for node in range(1, len(network)):
        rate = (network.row(node).rate or keys.link_bits_s or 0) * keys.t_n
        if abs(rate / network.lossless_t_n[node] / (keys.link_bits_s or 1) - 1) > 0.01:
            raise BadInput(
                f"ns-3's radios all send at link_rate, and node {network.ids[node]!r} has a rate "
                "or t_n of its own; give the links' quality in a link table, or use --links shaped"
            )
