"""Which one change would gain most by the scenario's objective, on the simulator.

Changes are screened on a few jitter draws. The best of each kind are then judged on many others,
so that one lucky order of packets is not mistaken for a gain.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.draws import Stream
from basestation.planning.model import Schedule
from basestation.planning.objective import LATENCY, Objective
from basestation.planning.scoring import Scorer, Scores
from basestation.planning.search.comparison import beats
from node_agent.model import rule

KINDS = ("role", "node", "link")
LEAST_GAIN = 0.002
# In simulated packets, for each of the two stages: about a second.
_EFFORT = 50_000_000
_FINALISTS = 6
# So many changes are judged that one would gain two standard errors by chance.
_ERRORS = 3


class Change(NamedTuple):
    """A node's new `role` in a `job`, or its computing ("node") or its "link" twice as fast."""

    kind: str
    node: int
    role: int = -1
    job: int = 0


@dataclass(frozen=True)
class Gain:
    """`kind` is "role", "node" (half its c_n) or "link" (half its t_n).

    `before` and `after` are latencies, and `share` is what the change saves of the `objective`.
    A new role is for the `job` of that name, if jobs have names.
    """

    kind: str
    node: str
    role: str | None
    before: float
    after: float
    share: float
    job: str | None = None
    objective: str = "latency"


@dataclass(frozen=True)
class Trial:
    """Mean timesteps with no change, and the best change of each kind that surely gains."""

    before: float
    gains: list[Gain]
    draws: int
    nodes_tried: int


def try_changes(
    made: Schedule, objective: Objective, suspects: Sequence[int], budget: int | None, scale: float
) -> Trial:
    """`suspects` are tried first, if there is no time for all. `budget` caps reducing nodes.

    The gains' latencies are timesteps times `scale`.
    """
    model, plan = made
    size, scorer = len(model.network), model.scorer(objective)
    # Exact ties are a knife edge: a gain must survive some jitter too.
    shaken = scorer if model.shaken() is model else model.shaken().scorer(objective)
    rounds = _EFFORT // max(scorer.packets(plan) + size, scorer.effort.layout * size)
    screening = Stream.SCREENING.first(max(2, rounds // 24))
    judging = Stream.WHAT_IF.first(max(8, rounds // (len(KINDS) * _FINALISTS)))
    most = rounds // (4 * len(Stream.SCREENING.value) * len(model.jobs))
    nodes = _nodes(model.network, suspects, max(6, most))
    before = {each: _scores(each, plan, None, judging) for each in {scorer, shaken}}
    usual = float(before[scorer].latencies.mean())
    changes, best = list(_changes(plan, nodes, budget)), list[Gain]()
    for kind in KINDS:
        ranked = sorted(
            (change for change in changes if change.kind == kind),
            key=lambda change: _scores(shaken, plan, change, screening).costs.mean(),
        )
        sure = []
        for change in ranked[:_FINALISTS]:
            after = {each: _scores(each, plan, change, judging) for each in before}
            if all(beats(after[e].costs, before[e].costs, LEAST_GAIN, _ERRORS) for e in before):
                share = float(1 - after[scorer].costs.mean() / before[scorer].costs.mean())
                times = usual * scale, float(after[scorer].latencies.mean()) * scale
                node, role, job = model.network.ids[change.node], None, None
                if kind == "role":
                    role, job = rule.ROLE_NAMES[change.role], model.jobs[change.job].name or None
                sure.append(Gain(kind, node, role, *times, share, job, objective.name))
        best += sorted(sure, key=lambda gain: -gain.share)[:1]
    best.sort(key=lambda gain: -gain.share)
    return Trial(usual, best, len(judging), len(nodes))


def _nodes(network: Network, suspects: Sequence[int], most: int) -> list[int]:
    """Suspects in turn with the nodes that carry the most data."""
    loaded = sorted(range(len(network)), key=lambda node: -network.load[node])
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(suspects, loaded))
    return [node for node in dict.fromkeys(in_turn) if node is not None][:most]


def _changes(plan: Plan, nodes: list[int], budget: int | None) -> Iterator[Change]:
    roles, spent = plan.roles, budget is not None and plan.reducers >= budget
    for node in nodes:
        if roles[node] != rule.RELAY:
            yield Change("node", node)
        if node:
            yield Change("link", node)
        if node and not (spent and roles[node] == rule.RELAY):
            for at, job in enumerate(plan.jobs):
                others = {rule.RELAY, rule.REDUCE, rule.HOLD} - {job.roles[node]}
                yield from (Change("role", node, role, at) for role in sorted(others))


def _scores(scorer: Scorer, plan: Plan, change: Change | None, draws: range) -> Scores:
    """One row of them. A traced round has no charge for messages, so latency is its own cost."""
    if change and change.kind == "role":
        plan = plan.with_role(change.job, change.node, change.role)
    elif change:
        kind = rule.COMPUTE if change.kind == "node" else rule.SEND
        scorer = scorer.twice_as_fast(change.node, kind)
    (latencies,), (costs,) = scorer.scores([plan], draws)
    return Scores(latencies, latencies if scorer.objective == LATENCY else costs)
