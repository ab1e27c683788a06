"""Speeds in the paper's model, where each action's time follows from its own size."""

from collections.abc import Iterable, Sequence

from basestation.network.tree import Network
from basestation.planning.model import Factors, Model, Reports
from node_agent.model import rule
from node_agent.model.config import NodeParams
from node_agent.model.rule import Action


def observed_factors(
    model: Model, number: int, reports: Reports, is_real: bool, noise: float
) -> Factors:
    """With real timing, a difference of up to `noise` ticks is none."""
    factors, arrived = {}, _arrivals(model.network, reports)
    for name, report in reports.items():
        node = model.network.index[name]
        jobs = [params[node] for params in model.params]
        ends = arrived[node] if is_real else None
        for kind, (taken, given) in enumerate(_times(jobs, number, report.actions, ends)):
            if taken and given:
                is_noise = is_real and abs(taken - given) <= noise
                factors[node, kind] = 1.0 if is_noise else taken / given
    return factors


def _times(
    jobs: Sequence[NodeParams], number: int, actions: Iterable[Action], arrivals: list[int] | None
) -> Iterable[tuple[int, int]]:
    """The ticks that a node took and those that its parameters give, for each kind of action.

    `arrivals` are for real timing, which has no jitter, and where a send ends on arrival. A
    packet's wait for the one before it is no time of its own.
    """
    taken, given, link_free = [0, 0], [0, 0], 0
    key, ends = rule.jitter_key(jobs[0], number), iter(arrivals or ())
    if arrivals is not None:
        jobs = [params._replace(jitter=0) for params in jobs]
    for n, action in enumerate(actions):
        params, start, end = jobs[action.job], action.start, action.end
        if arrivals is not None and action.kind == rule.SEND:
            start, end = max(start, link_free), next(ends, action.start)
            link_free = max(link_free, end)
            # A small packet's time is all overhead, and says nothing of speed.
            if end <= action.start or 2 * action.units < params.job.packet:
                continue
        taken[action.kind] += max(0, end - start)
        given[action.kind] += rule.duration(params, action.kind, action.units, key, n)
    return zip(taken, given, strict=True)


def _arrivals(tree: Network, reports: Reports) -> list[list[int]]:
    """When each node's packets reached its parent, in order."""
    arrived: list[list[int]] = [[] for _ in tree.ids]
    for name, report in reports.items():
        children = tree.children[tree.index[name]]
        for rank, _, _, seen in report.arrivals:
            if rank < len(children):
                arrived[children[rank]].append(seen)
    return arrived
