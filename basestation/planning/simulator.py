"""One round in virtual time, on the agents' own state machine.

Data only flows up, so a node's departures follow from its children's: one pass from the leaves
is the whole simulation, with no event queue. A model with `hardware` is handed to `physical/`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from basestation.planning.model import Model, Roles
from basestation.planning.physical.prediction import trace_round
from node_agent.model import rule
from node_agent.model.buffer import Chunk, Tally
from node_agent.model.inbox import NEVER
from node_agent.model.node import Node
from node_agent.protocol import wire
from node_agent.protocol.messages import NodeTrace
from node_agent.protocol.packing import ReadingsCodec
from node_agent.reducers.aggregator import Aggregator
from node_agent.runtime import usercode


class Simulated(NamedTuple):
    """`reports` are what the agents would send after the round, in the network's order."""

    ticks: int
    result: Any
    tally: Tally
    reports: list[NodeTrace]

    @property
    def steps(self) -> float:
        return self.ticks / rule.TICKS


class ReduceFailed(Exception):
    """The reducer raised its `__cause__` on the node that the argument names."""


def simulate_round(
    model: Model,
    roles: Roles,
    round_number: int = 1,
    content: tuple[Aggregator, Sequence[list[Any]]] | None = None,
) -> Simulated:
    """Without `content`, a reducer and each node's readings, only the units are followed."""
    if model.hardware is None:
        return _in_timesteps(model, roles, round_number, content)
    ticks, tally, reports = trace_round(model, roles, round_number)
    # The physical model follows sizes only. The same roles reduce the content, in timesteps.
    paper = replace(model, hardware=None)
    result = content and _in_timesteps(paper, roles, round_number, content).result
    return Simulated(ticks, result, tally, reports)


def _in_timesteps(
    model: Model,
    roles: Roles,
    round_number: int,
    content: tuple[Aggregator, Sequence[list[Any]]] | None,
) -> Simulated:
    network = model.network
    waiting: dict[int, Node] = {}
    reports = []
    for i in reversed(range(len(network))):
        params, children = model.node_params[i], network.children[i]
        own = Chunk.raw(content[1][i]) if content else Chunk(params.units, 0, None)
        node = waiting[i] = Node(params, roles[i], len(children), own, round_number, "paced")
        for rank, child in enumerate(children):
            codec = ReadingsCodec()
            for packet in waiting.pop(child).sent:
                size = len(wire.encode_packet(packet, codec)) if content else 0
                node.inbox.add(rank, packet, packet.stamp, size)
        try:
            result = _run(node, content[0] if content else None, is_root=i == 0)
        except usercode.FAILURES as error:
            raise ReduceFailed(network.ids[i]) from error
        reports.append(NodeTrace(0, 0, own.units, node.actions, list(node.inbox.arrivals), 0))
    root = waiting[0]
    return Simulated(root.clock, result, root.tally(), reports[::-1])


def _run(node: Node, aggregator: Aggregator | None, is_root: bool) -> Any:
    node.advance(NEVER)
    while node.to_reduce is not None:
        node.reduced(aggregator.reduce(node.to_reduce) if aggregator else None, NEVER)
        node.advance(NEVER)
    return aggregator.finish(node.aggregate().state) if aggregator and is_root else None
