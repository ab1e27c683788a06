"""One round of several jobs in virtual time, on the agents' own state machine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from basestation.network.tree import Network
from basestation.planning.model import Model, Roles
from basestation.planning.simulator import Simulated
from node_agent.model.buffer import Chunk, Packet
from node_agent.model.config import JobRole
from node_agent.model.inbox import NEVER
from node_agent.model.names import token
from node_agent.model.node import JobResult, Node
from node_agent.model.work import WorkFailed
from node_agent.protocol import wire
from node_agent.protocol.messages import NodeTrace
from node_agent.protocol.packing import ReadingsCodec

# Each node's part in each job, by the node's id.
JobRoles = dict[str, list[JobRole]]
# Does a step of the job with that index, as `reducers.process.perform` does.
Perform = Callable[[int, str, Any], Any]
# A node's readings for each job, or the reason why it has none.
Held = Sequence[list[Any] | str]


def job_roles(models: Sequence[Model], plans: Sequence[Roles]) -> JobRoles:
    jobs = list(zip(models, plans, strict=True))
    return {
        node: [JobRole(roles[i], model.node_params[i]) for model, roles in jobs]
        for i, node in enumerate(models[0].network.ids)
    }


def sharing(tree: Network, models: Sequence[Model]) -> Model:
    """The physical model of those jobs on that tree, which may lack some of their nodes."""
    networks = [model.network for model in models]
    units = tuple(sum(each.units[each.index[node]] for each in networks) for node in tree.ids)
    return replace(models[0], network=replace(tree, units=units), jobs=tuple(models))


def on_tree(roles: Mapping[str, list[JobRole]], whole: Network, tree: Network) -> JobRoles:
    """For a part of the `whole` network, in which an orphan may have a link of another speed."""
    placed = {}
    for node, t_n in zip(tree.ids, tree.t_n, strict=True):
        placed[node] = roles[node]
        if t_n != (planned := whole.t_n[whole.index[node]]):
            placed[node] = [
                JobRole(role, params._replace(send=max(1, round(params.send * t_n / planned))))
                for role, params in roles[node]
            ]
    return placed


def run_node(
    jobs: Sequence[JobRole],
    children: Sequence[list[Packet]],
    round_number: int,
    content: tuple[str, Held, Perform] | None = None,
) -> Node:
    """The node after it has finished, given all that its children send."""
    own: list[Chunk | str] = [Chunk(job.params.units, 0, None) for job in jobs]
    if content:
        own = [each if isinstance(each, str) else Chunk.raw(each) for each in content[1]]
    node = Node(content[0] if content else "", jobs, len(children), own, round_number, "paced")
    for rank, packets in enumerate(children):
        codec = ReadingsCodec() if content else None
        for packet in packets:
            size = len(wire.encode_packet(packet, codec)) if codec else 0
            node.inbox.add(rank, packet, packet.stamp, size)
    node.advance(NEVER)
    while node.to_reduce is not None:
        try:
            node.reduced(content[2](node.job, "reduce", node.to_reduce) if content else None, NEVER)
        except WorkFailed as failure:
            node.failed(str(failure), NEVER)
        node.advance(NEVER)
    return node


def simulate_jobs(
    tree: Network,
    roles: JobRoles,
    round_number: int = 1,
    content: tuple[Perform, Mapping[str, Held]] | None = None,
) -> Simulated:
    """With `content`, the result is a list of `JobResult`. Without, only units are followed."""
    sent: dict[int, list[Packet]] = {}
    reports = []
    for i, name in reversed(list(enumerate(tree.ids))):
        own = content and (token(name), content[1][name], content[0])
        node = run_node(roles[name], [sent.pop(c) for c in tree.children[i]], round_number, own)
        sent[i], units = node.sent, sum(job.params.units for job in roles[name])
        if own:
            units = sum(len(each) for each in own[1] if not isinstance(each, str))
        reports.append(NodeTrace(0, 0, units, node.actions, list(node.inbox.arrivals), 0))
    results = content and [
        _finished(content[0], at, each, token(tree.ids[0]))
        for at, each in enumerate(node.results())
    ]
    return Simulated(node.clock, results, node.tally(), reports[::-1])


def _finished(perform: Perform, at: int, job: JobResult, root: str) -> JobResult:
    try:
        return job._replace(result=perform(at, "finish", job.state))
    except WorkFailed as failure:
        return job.failed({root: str(failure)})
