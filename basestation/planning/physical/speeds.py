"""Speeds in a physical scenario: what the nodes' traces show, over what the model's own would."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.model import Factors, Model, Reports
from basestation.planning.physical.prediction import expected, trace_round
from node_agent.model import rule
from node_agent.protocol.messages import NodeTrace

# A difference below this share of the round is chance.
_LEAST_SHARE = 0.1

Span = tuple[int, int]


def observed_factors(
    model: Model, plan: Plan, number: int, reports: Reports, noise_s: float
) -> Factors:
    """Where links are shared, one packet's time is mostly its place in a queue, which is chance.

    They then get one factor in common, from the time in which any packet was on its way.
    """
    if any(node not in reports for node in model.network.ids):
        return {}
    seen = [reports[node] for node in model.network.ids]
    model = as_reported(model, seen)
    drawn = trace_round(model, plan, number)
    least = max(_LEAST_SHARE * drawn.ticks, noise_s * rule.TICKS / model.scale)

    def factor(taken: float, given: float) -> float:
        return taken / given if abs(taken - given) > least and min(taken, given) > 0 else 1.0

    factors = {
        (i, rule.COMPUTE): factor(_computing(seen[i]), given)
        for i, given in enumerate(map(_computing, drawn.reports))
        if given
    }
    if any(each != 1 for each in factors.values()):
        # Nodes that finish at other times meet other queues, with no change in the links.
        model = model.slowed(factors)
        drawn = trace_round(model, plan, number)
    taken, given_on = journeys(model.network, seen), journeys(model.network, drawn.reports)
    links = range(1, len(seen))
    if model.loses_frames:
        slower = covered(chain(*taken)) / (covered(chain(*given_on)) or math.inf)
        common = _beyond_chance(model, plan, slower * drawn.ticks / rule.TICKS * model.scale)
        return factors | {(i, rule.SEND): common for i in links}
    if model.shares_links:
        common = factor(covered(chain(*taken)), covered(chain(*given_on)))
        return factors | {(i, rule.SEND): common for i in links}
    return factors | {
        (i, rule.SEND): factor(covered(taken[i]), covered(given_on[i])) for i in links
    }


def _beyond_chance(model: Model, plan: Plan, seconds: float) -> float:
    """Lost frames make any round slow now and then, so one within the range shows no change."""
    typical_s, least_s, most_s = expected(model, plan)
    return 1.0 if not seconds or least_s <= seconds <= most_s else seconds / typical_s


def as_reported(model: Model, reports: Sequence[NodeTrace]) -> Model:
    """With the units that the nodes really began with."""
    jobs = range(len(model.jobs))
    return model.with_units([[report.jobs[at].units for report in reports] for at in jobs])


def _computing(report: NodeTrace) -> int:
    return sum(end - start for kind, start, end, *_ in report.actions if kind == rule.COMPUTE)


def journeys(network: Network, reports: Sequence[NodeTrace]) -> list[list[Span]]:
    """When each of a node's packets was sent, and when it reached the parent."""
    spans: list[list[Span]] = [[] for _ in reports]
    for report, children in zip(reports, network.children, strict=True):
        arrivals: dict[int, list[int]] = {}
        for rank, _, _, seen in report.arrivals:
            arrivals.setdefault(rank, []).append(seen)
        for rank, child in enumerate(children):
            sends = [action.start for action in reports[child].actions if action.kind == rule.SEND]
            spans[child] = list(zip(sends, arrivals.get(rank, ()), strict=False))
    return spans


def covered(spans: Iterable[Span]) -> int:
    """The ticks that lie in at least one of the spans."""
    total = until = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, until))
        until = max(until, end)
    return total
