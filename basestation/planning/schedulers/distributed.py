"""The distributed schedulers without agents."""

from basestation.planning.model import Model, Schedule
from node_agent.model.rule import TICKS
from node_agent.scheduler.sweeps import Said, Sweeps


def negotiate(model: Model, sweeps: Sweeps[Said]) -> Schedule:
    """The plan that agents reach among themselves, by the functions that they run."""
    children, node_params = model.network.children, model.node_params
    summaries: dict[int, Said] = {}
    for node in range(len(node_params) - 1, 0, -1):
        below = [summaries[child] for child in children[node]]
        summaries[node] = sweeps.summarize(node_params[node], below)
    choices, advice = [], dict[int, Said]()
    for node, params in enumerate(node_params):
        below = [summaries.pop(child) for child in children[node]]
        choice, told = sweeps.choose(params, advice.pop(node, None), below)
        choices.append(choice)
        advice.update(zip(children[node], told, strict=True))
    roles, triggers, ticks = zip(*choices, strict=True)
    flushes = (None if tick is None else tick / TICKS for tick in ticks)
    return Schedule(model.on(model.network.tuned(triggers, flushes)), roles)
