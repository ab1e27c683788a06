"""The distributed schedulers without agents."""

from basestation.network.plan import JobPlan, Plan
from basestation.planning.model import Model
from node_agent.model.config import NodeParams
from node_agent.model.rule import TICKS
from node_agent.scheduler.sweeps import Said, Sweeps


def negotiate(model: Model, sweeps: Sweeps[Said]) -> Plan:
    """The plan that agents reach among themselves, job by job, by the functions that they run."""
    return Plan(tuple(_settle(model.network.children, each, sweeps) for each in model.params))


def _settle(children: list[list[int]], nodes: list[NodeParams], sweeps: Sweeps[Said]) -> JobPlan:
    summaries: dict[int, Said] = {}
    for node in range(len(nodes) - 1, 0, -1):
        below = [summaries[child] for child in children[node]]
        summaries[node] = sweeps.summarize(nodes[node], below)
    choices, advice = [], dict[int, Said]()
    for node, params in enumerate(nodes):
        below = [summaries.pop(child) for child in children[node]]
        choice, told = sweeps.choose(params, advice.pop(node, None), below)
        choices.append(choice)
        advice.update(zip(children[node], told, strict=True))
    roles, triggers, ticks = zip(*choices, strict=True)
    return JobPlan.of(roles, triggers, (None if tick is None else tick / TICKS for tick in ticks))
