"""Which one change would gain most by the scenario's objective, for `plan` and `explain`.

Changes are screened on a few jitter draws. The best of each kind are then judged on many others,
so that one lucky order of packets is not mistaken for a gain.

A gain must exceed 1% and three standard errors. It must also hold with a jitter of at least 5%,
because exact ties are fragile. In a large network, `explain` tries only the nodes near the critical
path and those that carry most. With `real` timing, it leaves out an upgrade that would save more
than the path spent on such work.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from basestation.network.tree import Network
from basestation.planning.draws import Stream
from basestation.planning.model import Model, Schedule
from basestation.planning.objective import LATE, LATENCY, Objective
from basestation.planning.scoring import Scorer, Scores
from basestation.planning.search.comparison import beats
from basestation.scenario.keys import ScheduleKeys
from node_agent.errors import BadInput
from node_agent.model import rule

UPGRADES = ("node", "link", "loss")
LEAST_GAIN = 0.01
# In simulated packets, for each of the two stages: a second or two.
_EFFORT = 75_000_000
# For adding up a node's bytes and joules in a round.
_COSTING_EFFORT = 200
_FINALISTS, _FEWEST_NODES, _FEWEST_DRAWS = 6, 4, 8
# So many changes are judged that one would gain two standard errors by chance.
_ERRORS = 3
# Few draws misjudge that error. This over their number is added, which is about Student's t.
_FEW_DRAWS = 12


class Change(NamedTuple):
    """`role` and `job` are for a change of the kind "role"."""

    kind: str
    node: int
    role: int = -1
    job: int = 0


@dataclass(frozen=True)
class Gain:
    """`kind` is "role", "node" (half its c_n), "link" (half its t_n) or "loss" (none on its link).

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

    @property
    def change(self) -> float:
        """Of the objective's figure. What is saved of a battery's drain adds to its life."""
        return self.share / (1 - self.share) if self.objective == "lifetime" else -self.share


@dataclass(frozen=True)
class Trial:
    """Mean timesteps with no change, and the best change of each kind that surely gains."""

    before: float
    gains: list[Gain]
    draws: int
    nodes_tried: int


def objective_of(model: Model, keys: ScheduleKeys) -> Objective:
    """Only a scheduler that follows the objective refuses one that the model cannot tell."""
    try:
        return model.objective(keys)
    except BadInput:
        return LATENCY


def try_changes(
    made: Schedule,
    objective: Objective,
    suspects: Sequence[int],
    kinds: Sequence[str],
    budget: int | None = None,
) -> Trial | None:
    """None if rounds are too large to try any. The gains' latencies are timesteps.

    `suspects` are tried first, if there is no time for all. `budget` caps reducing nodes. While
    the plan misses a deadline, changes are judged by latency.
    """
    model, plan = made
    scorer = model.scorer(objective)
    set_up, a_round = scorer.set_up(plan), scorer.packets(plan) + len(model.network)
    if objective.name != "latency":
        a_round += _COSTING_EFFORT * len(model.network)
    if set_up + _FEWEST_DRAWS * a_round > _EFFORT:
        return None
    finalists = _EFFORT // (len(kinds) * (set_up + 4 * _FEWEST_DRAWS * a_round))
    finalists = min(max(finalists, 1), _FINALISTS)
    draws = (_EFFORT // (len(kinds) * finalists) - set_up) // a_round
    judging = Stream.WHAT_IF.first(max(_FEWEST_DRAWS, draws))
    screening = Stream.SCREENING.first(max(2, _EFFORT // (100 * a_round)))
    # Exact ties are a knife edge: a gain must survive some jitter too.
    exact = _Simulator(made, scorer)
    shaken = exact
    if model.shaken() is not model:
        shaken = _Simulator(Schedule(model.shaken(), plan), model.shaken().scorer(objective))
    before = {each: each.scores(None, judging) for each in (exact, shaken)}
    if before[exact].costs.max() > LATE:
        return try_changes(made, LATENCY, suspects, kinds, budget)
    affordable = _EFFORT // (set_up + len(screening) * a_round)
    changes = _changes(made, _nodes(model.network, suspects), kinds, budget, affordable)
    usual, best = float(before[exact].latencies.mean()), list[Gain]()
    errors = _ERRORS + _FEW_DRAWS / len(judging)
    for kind in kinds:
        ranked = sorted(
            (change for node in changes for change in node if change.kind == kind),
            key=lambda change: shaken.scores(change, screening).costs.mean(),
        )
        sure = []
        for change in ranked[:finalists]:
            after = {each: each.scores(change, judging) for each in before}
            if all(beats(after[e].costs, before[e].costs, LEAST_GAIN, errors) for e in before):
                share = float(1 - after[exact].costs.mean() / before[exact].costs.mean())
                latency = float(after[exact].latencies.mean())
                node, role, job = model.network.ids[change.node], None, None
                if kind == "role":
                    role, job = rule.ROLE_NAMES[change.role], model.jobs[change.job].name or None
                sure.append(Gain(kind, node, role, usual, latency, share, job, objective.name))
        best += sorted(sure, key=lambda gain: -gain.share)[:1]
    best.sort(key=lambda gain: -gain.share)
    return Trial(usual, best, len(judging), len(changes))


def _nodes(network: Network, suspects: Sequence[int]) -> list[int]:
    """Suspects in turn with the nodes that carry the most data."""
    loaded = sorted(range(len(network)), key=lambda node: -network.load[node])
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(suspects, loaded))
    return [node for node in dict.fromkeys(in_turn) if node is not None]


def _changes(
    made: Schedule, nodes: list[int], kinds: Sequence[str], budget: int | None, most: int
) -> list[list[Change]]:
    """By node, for as many of the first nodes as keep them to about `most`."""
    model, plan = made
    roles, spent = plan.roles, budget is not None and plan.reducers >= budget

    def at(node: int) -> Iterator[Change]:
        if roles[node] != rule.RELAY:
            yield Change("node", node)
        if node:
            yield Change("link", node)
        if node and model.hardware and _loses_frames(model.network, node):
            yield Change("loss", node)
        if node and not (spent and roles[node] == rule.RELAY):
            for index, job in enumerate(plan.jobs):
                others = {rule.RELAY, rule.REDUCE, rule.HOLD} - {job.roles[node]}
                yield from (Change("role", node, role, index) for role in sorted(others))

    by_node = list[list[Change]]()
    for node in nodes:
        if most <= 0 and len(by_node) >= _FEWEST_NODES:
            break
        by_node.append([change for change in at(node) if change.kind in kinds])
        most -= len(by_node[-1])
    return by_node


def _loses_frames(network: Network, node: int) -> bool:
    parent = network.parent[node]
    return min(network.link_pdr[node].get(parent, 1), network.link_pdr[parent].get(node, 1)) < 1


def _without_loss(model: Model, node: int) -> Model:
    """On the link to that node's parent, in both directions."""
    network = model.network
    ends = {network.ids[node], network.ids[network.parent[node]]}
    delivery = tuple((a, b, 1.0 if {a, b} == ends else share) for a, b, share in network.delivery)
    return replace(model, network=replace(network, delivery=delivery))


@dataclass(frozen=True, eq=False)
class _Simulator:
    made: Schedule
    scorer: Scorer

    def scores(self, change: Change | None, draws: range) -> Scores:
        """One row. A traced round has no charge for messages, so latency is its own cost."""
        (model, plan), scorer = self.made, self.scorer
        if change and change.kind == "role":
            plan = plan.with_role(change.job, change.node, change.role)
        elif change and change.kind == "loss":
            scorer = _without_loss(model, change.node).scorer(scorer.objective)
        elif change:
            kind = rule.COMPUTE if change.kind == "node" else rule.SEND
            scorer = scorer.twice_as_fast(change.node, kind)
        (latencies,), (costs,) = scorer.scores([plan], draws)
        return Scores(latencies, latencies if scorer.objective.name == "latency" else costs)
