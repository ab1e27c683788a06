"""The `local` scheduler without agents."""

from basestation.planning.model import Model, Roles
from node_agent.scheduler import distributed


def negotiate(model: Model) -> Roles:
    """The roles that agents reach among themselves, by the functions that they run."""
    children, node_params = model.network.children, model.node_params
    summaries: dict[int, list[float]] = {}
    for node in range(len(node_params) - 1, 0, -1):
        below = [summaries[child] for child in children[node]]
        summaries[node] = distributed.summarize(node_params[node], below)
    roles, advice = [], dict[int, list[float]]()
    for node, params in enumerate(node_params):
        below = [summaries.pop(child) for child in children[node]]
        role, told = distributed.choose(params, advice.pop(node, None), below)
        roles.append(role)
        advice.update(zip(children[node], told, strict=True))
    return tuple(roles)
