"""A run's shaped network: it is built, disturbed by faults, and measured in each round."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from basestation.network.replay import Moment
from basestation.network.tree import Network
from basestation.planning.prepared import PreparedRun
from basestation.rounds.observer import Observer
from basestation.runlog.schema import HOST_LIMIT, Round, RoundTrace
from basestation.scenario.faults import Fault, slowdown
from basestation.scenario.keys import Scenario
from emulator.children import Children, how_it_ended
from emulator.shaped.holdups import Holdups
from emulator.shaped.links import Links
from emulator.shaped.medium import Disturbance, Pair, link_between
from emulator.shaped.namespaces import Namespaces, check_host
from emulator.shaped.routes import Router, next_hops
from emulator.shaped.sockets import BrokerFromNode
from emulator.shaped.veth import VethLinks, delivery_ratios
from node_agent.errors import BadInput, RootwardError
from node_agent.mqtt.broker import Broker

MAX_NODES = 1000
# IP's limit on hops.
_MAX_DEPTH = 255
# A wait matters when it is over this share of the round, and over the scheduler's usual noise.
_LATE, _NOISE_S = 0.05, 0.005
_ROUTING_S = 0.05


def check_scenario(scenario: Scenario) -> None:
    if scenario.run.timing != "real":
        raise BadInput("shaped links take real time; use --timing real, or --links sleeps")
    if scenario.run.broker not in (None, "mosquitto"):
        raise BadInput("shaped links have Mosquittos of their own, and no way out; drop --broker")
    check_host()


class Testbed(Observer):
    """`held_up` of its `rounds` that met no fault were limited by the host."""

    def __init__(self, prepared: PreparedRun, children: Children, links: Links | None) -> None:
        self._network = network = prepared.model.network
        self._keys = prepared.scenario.network
        if max(network.depth) > _MAX_DEPTH:
            raise BadInput(f"IP crosses at most {_MAX_DEPTH} links; use a shallower tree")
        self.links = links or VethLinks(network, self._keys, prepared.scenario.seed)
        self.namespaces = Namespaces(children, len(network))
        self.links.build(self.namespaces, network)
        self._router = Router(self.namespaces, len(network), self.links)
        self._router.install(next_hops(network, network, Disturbance()))
        self._reroute_after = prepared.scenario.run.reroute_after
        self._faults: list[Fault] = []
        self._cuts: dict[Fault, Pair] = {}
        self._down: frozenset[Pair] = frozenset()
        self._state = Disturbance()
        # The states that routes are still to follow, each with the instant at which they do.
        self._unnoticed: deque[tuple[float, Disturbance]] = deque()
        self.holdups = Holdups(children.scratch)
        self.rounds = self.held_up = 0
        self._counts = self._in_round = [0] * len(network)
        self._started, self._was_held_up = math.inf, False

    def seen_from(self, node: int, broker: Broker) -> BrokerFromNode:
        scratch = str(self.namespaces.children.scratch)
        return BrokerFromNode(broker.host, broker.port, scratch=scratch, node=node)

    def slowdown(self, node: int) -> float:
        """A node whose c_n is twice the scenario's computes half as fast."""
        keys = self._keys
        factor, usual = (keys.slowdown, keys.c_n) if node else (keys.root_slowdown, keys.root_c_n)
        return factor * (self._network.c_n[node] / usual if usual else 1.0)

    def suffer(self, faults: list[Fault]) -> None:
        """Put the links under exactly these faults. A cut stays on the link that it first met."""
        index = self._network.index
        self._faults = [f for f in faults if f.node and index[f.node]]
        self._cuts = {
            fault: self._cuts.get(fault) or self._uplink(fault)
            for fault in self._faults
            if fault.kind == "cut"
        }
        off = {index[f.node] for f in faults if f.node and f.kind == "power-off"}
        slow: dict[Pair, float] = {}
        for fault in self._faults:
            if (factor := slowdown([fault])[1]) != 1:
                slow[self._uplink(fault)] = factor * slow.get(self._uplink(fault), 1.0)
        state = Disturbance(frozenset(off), self._down.union(self._cuts.values()), slow)
        if state != self._state:
            self._state = state
            self.links.disturb(state)
            self._unnoticed.append((time.monotonic() + self._reroute_after, state))

    def replay(self, moment: Moment) -> None:
        """A link that the trace has down is cut, so routes go around it."""
        index = self._network.index
        ends = ((index[a], index[b]) for a, b in moment.down if a in index and b in index)
        self._down = frozenset(link_between(a, b) for a, b in ends)
        self.links.set_delivery(delivery_ratios(moment.of(self._network)))
        self.suffer(self._faults)

    def _uplink(self, fault: Fault) -> Pair:
        """The link on which the fault's node now sends toward the root."""
        node = self._network.index[str(fault.node)]
        return link_between(node, self._router.tables[node][0])

    async def keep_routes(self, agents_tree: Callable[[], Network]) -> None:
        """Routes follow the agents' tree at once, and a fault's start or end after the delay."""
        noticed = Disturbance()
        routed = self._network, noticed
        while True:
            await asyncio.sleep(_ROUTING_S)
            tree = agents_tree()
            while self._unnoticed and self._unnoticed[0][0] <= time.monotonic():
                _, noticed = self._unnoticed.popleft()
            if (tree, noticed) != routed:
                routed = tree, noticed
                self._router.install(next_hops(self._network, tree, noticed))
                # A slow node is slow on its new link too.
                self.suffer(self._faults)

    def check(self) -> None:
        if (keeper := self.namespaces.keeper).poll() is not None:
            raise RootwardError(f"the process that holds the namespaces {how_it_ended(keeper)}")
        self.links.check()

    def agents_ready(self, step_ms: float | None) -> None:
        self._counts = self.links.carried(self.namespaces, self._network)

    def started(self, number: int, at: float, predicted_s: float | None) -> None:
        self._started = at

    def amended(self, record: Round) -> Round:
        before, self._counts = self._counts, self.links.carried(self.namespaces, self._network)
        self._in_round = [now - then for now, then in zip(self._counts, before, strict=True)]
        most, hints = max(self._in_round), self._host_hints(record)
        self._was_held_up = bool(hints)
        return replace(
            record,
            link_bytes=sum(self._in_round),
            busiest_link=self._network.ids[self._in_round.index(most)] if most else None,
            busiest_link_bytes=most,
            hints=(*record.hints, *hints),
        )

    def distorted(self) -> bool:
        return self._was_held_up

    def amend_trace(self, trace: RoundTrace) -> None:
        for node, entry in trace.nodes.items():
            entry.link_bytes = self._in_round[self._network.index[node]]

    def _host_hints(self, record: Round) -> list[str]:
        seconds, what = self.holdups.take_worst(self._started)
        self._started = math.inf
        if record.faults:
            return []
        self.rounds += 1
        if seconds <= max(_LATE * (record.latency_s or 0), _NOISE_S):
            return []
        self.held_up += 1
        how = (
            f"lost {what}" if math.isinf(seconds) else f"held up {what} for {seconds * 1e3:.0f} ms"
        )
        return [f"{HOST_LIMIT}: it {how}"]
