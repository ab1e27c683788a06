"""One round in virtual time, on the agents' own state machine.

Data only flows up, so a node's departures follow from its children's: one pass from the leaves
is the whole simulation, with no event queue. A model with `hardware` is handed to `physical/`.
"""

from typing import Any, NamedTuple

from basestation.planning.model import Model, Roles
from basestation.planning.physical.prediction import trace_round
from node_agent.model import rule
from node_agent.model.buffer import Chunk, Tally
from node_agent.model.config import JobRole
from node_agent.model.inbox import NEVER
from node_agent.model.node import Node
from node_agent.protocol.messages import NodeTrace


class Simulated(NamedTuple):
    """`reports` are what the agents would send after the round, in the network's order."""

    ticks: int
    result: Any
    tally: Tally
    reports: list[NodeTrace]

    @property
    def steps(self) -> float:
        return self.ticks / rule.TICKS


def simulate_round(model: Model, roles: Roles, round_number: int = 1) -> Simulated:
    """Only the units are followed."""
    if model.hardware:
        ticks, tally, traced = trace_round(model, roles, round_number)
        return Simulated(ticks, None, tally, traced)
    network = model.network
    waiting: dict[int, Node] = {}
    reports = []
    for i in reversed(range(len(network))):
        params, children = model.node_params[i], network.children[i]
        jobs, own = [JobRole(roles[i], params)], [Chunk(params.units, 0, None)]
        node = waiting[i] = Node("", jobs, len(children), own, round_number, "paced")
        for rank, child in enumerate(children):
            for packet in waiting.pop(child).sent:
                node.inbox.add(rank, packet, packet.stamp, 0)
        node.advance(NEVER)
        while node.to_reduce is not None:
            node.reduced(None, NEVER)
            node.advance(NEVER)
        reports.append(NodeTrace(0, 0, params.units, node.actions, list(node.inbox.arrivals), 0))
    root = waiting[0]
    return Simulated(root.clock, None, root.tally(), reports[::-1])
