"""One round in virtual time, on the agents' own state machine.

Data only flows up, so a node's departures follow from its children's: one pass from the leaves
is the whole simulation, with no event queue.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from basestation.network.tree import Network
from node_agent.model import rule
from node_agent.model.buffer import Chunk, Packet, Tally
from node_agent.model.config import JobRole
from node_agent.model.inbox import NEVER
from node_agent.model.names import token
from node_agent.model.node import JobResult, Node
from node_agent.model.work import WorkFailed
from node_agent.protocol import wire
from node_agent.protocol.messages import JobTrace, NodeTrace
from node_agent.protocol.packing import ReadingsCodec, Relayed

# Each node's part in each job, by the node's id.
Parts = dict[str, list[JobRole]]


class Content(NamedTuple):
    """`perform` does a step of the job with that index, as `reducers.process.perform` does.

    `held` has each node's readings for each job, or the reason why it has none.
    """

    perform: Callable[[int, str, Any], Any]
    held: Mapping[str, Sequence[list[Any] | str]]


class Simulated(NamedTuple):
    """`reports` are what the agents would send after the round, in the network's order."""

    ticks: int
    results: list[JobResult]
    tally: Tally
    reports: list[NodeTrace]

    @property
    def steps(self) -> float:
        return self.ticks / rule.TICKS


def simulate_round(
    tree: Network, parts: Parts, number: int = 1, content: Content | None = None
) -> Simulated:
    """Without `content`, only the units are followed, and there are no results."""
    sent: dict[int, list[Packet]] = {}
    reports = []
    for i in reversed(range(len(tree))):
        name, children = tree.ids[i], tree.children[i]
        own = _own(parts[name], content.held[name] if content else None)
        node = Node(
            token(name) if content else "", parts[name], len(children), own, number, "paced"
        )
        for rank, child in enumerate(children):
            codec = ReadingsCodec() if content else None
            for packet in sent.pop(child):
                size = len(wire.encode_packet(packet, codec)) if codec else 0
                node.inbox.add(rank, packet, packet.stamp, size)
        _run(node, content)
        sent[i] = node.sent
        units = [0 if isinstance(each, str) else each.units for each in own]
        reports.append(report(units, node.actions, list(node.inbox.arrivals)))
    results = _results(node, token(tree.ids[0]), content) if content else []
    return Simulated(node.clock, results, node.tally(), reports[::-1])


def report(
    units: Sequence[int], actions: list[rule.Action], arrivals: list[tuple[int, int, int, int]]
) -> NodeTrace:
    """Of a node that began with those units, by job."""
    return NodeTrace(0, 0, sum(units), actions, arrivals, 0, [JobTrace(each) for each in units])


def _own(jobs: list[JobRole], held: Sequence[list[Any] | str] | None) -> list[Chunk | str]:
    if held is None:
        return [Chunk(job.params.units, 0, None) for job in jobs]
    return [each if isinstance(each, str) else Chunk.raw(Relayed(each)) for each in held]


def _run(node: Node, content: Content | None) -> None:
    node.advance(NEVER)
    while node.to_reduce is not None:
        try:
            state = content.perform(node.job, "reduce", node.to_reduce) if content else None
            node.reduced(state, NEVER)
        except WorkFailed as failure:
            node.failed(str(failure), NEVER)
        node.advance(NEVER)


def _results(root: Node, name: str, content: Content) -> list[JobResult]:
    results = []
    for at, job in enumerate(root.results()):
        try:
            results.append(job._replace(result=content.perform(at, "finish", job.state)))
        except WorkFailed as failure:
            results.append(job.failed({name: str(failure)}))
    return results
