"""Which one change would gain most, by the simulator.

Changes are screened on a few jitter draws. The best of each kind are then judged on many others,
so that one lucky order of packets is not mistaken for a gain.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from basestation.planning import kernel
from basestation.planning.evaluate import KernelModel
from basestation.planning.kernel import Floats
from basestation.planning.model import Model, Roles
from node_agent.model import rule
from node_agent.scheduler.pareto import LEAST_JITTER

KINDS = ("role", "node", "link")
LEAST_GAIN = 0.002
_COLUMNS = {"node": kernel.COMPUTE_TICKS, "link": kernel.SEND_TICKS}
# In simulated packets, for each of the two stages: about a second.
_EFFORT = 50_000_000
_SCREENING_DRAWS, _FINALISTS = 8, 6
_LAYOUT_EFFORT = 500


class Change(NamedTuple):
    """A new `role` for a node, or its computing ("node") or sending ("link") twice as fast."""

    kind: str
    node: int
    role: int = -1


@dataclass(frozen=True)
class Trial:
    """Mean timesteps with no change, and with the best change of each kind that surely gains."""

    before: float
    after: dict[Change, float]
    draws: int
    nodes_tried: int


def try_changes(model: Model, roles: Roles, suspects: Sequence[int], budget: int | None) -> Trial:
    """`suspects` are tried first, if there is no time for all. `budget` caps reducing nodes."""
    tree = KernelModel(model)
    rounds = _EFFORT // (tree.packets(roles) + len(roles))
    if model.hardware:
        # Each faster node or link is a model of its own, which takes long to lay out.
        rounds = min(rounds, _EFFORT // (_LAYOUT_EFFORT * len(roles)))
    nodes = _nodes(tree, suspects, max(6, rounds // (4 * _SCREENING_DRAWS)))
    screening = range(1, 1 + min(_SCREENING_DRAWS, max(2, rounds // 24)))
    judging = range(1000, 1000 + min(200, max(8, rounds // (len(KINDS) * _FINALISTS))))
    # Exact ties are a knife edge: a gain must survive some jitter too.
    shaken = (
        KernelModel(replace(model, jitter=LEAST_JITTER)) if model.jitter < LEAST_JITTER else tree
    )
    before = {each: each.latencies([roles], judging)[0] for each in {tree, shaken}}
    changes, best = list(_changes(roles, nodes, budget)), dict[Change, float]()
    for kind in KINDS:
        ranked = sorted(
            (change for change in changes if change.kind == kind),
            key=lambda change: _latencies(shaken, roles, change, screening).mean(),
        )
        sure = {}
        for change in ranked[:_FINALISTS]:
            after = {each: _latencies(each, roles, change, judging) for each in before}
            if all(_gains(before[each], after[each]) for each in before):
                sure[change] = float(after[tree].mean())
        best.update(sorted(sure.items(), key=lambda each: each[1])[:1])
    in_order = dict(sorted(best.items(), key=lambda each: each[1]))
    return Trial(float(before[tree].mean()), in_order, len(judging), len(nodes))


def _nodes(tree: KernelModel, suspects: Sequence[int], most: int) -> list[int]:
    """Suspects in turn with the nodes that carry the most data."""
    loaded = np.argsort(-tree.load, kind="stable").tolist()
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(suspects, loaded))
    return [node for node in dict.fromkeys(in_turn) if node is not None][:most]


def _changes(roles: Roles, nodes: list[int], budget: int | None) -> Iterator[Change]:
    spent = budget is not None and sum(role != rule.RELAY for role in roles[1:]) >= budget
    for node in nodes:
        if roles[node] != rule.RELAY:
            yield Change("node", node)
        if node:
            yield Change("link", node)
        if node and not (spent and roles[node] == rule.RELAY):
            others = {rule.RELAY, rule.REDUCE, rule.HOLD} - {roles[node]}
            yield from (Change("role", node, role) for role in sorted(others))


def _latencies(tree: KernelModel, roles: Roles, change: Change, draws: range) -> Floats:
    plan, cell = np.array(roles, np.int8), (change.node, _COLUMNS.get(change.kind, 0))
    usual = tree.nodes[cell]
    if change.kind == "role":
        plan[change.node] = change.role
    elif tree.model.hardware:
        return KernelModel(_twice_as_fast(tree.model, change)).latencies([plan], draws).ravel()
    else:
        tree.nodes[cell] = (usual + 1) // 2
    steps: Floats = tree.latencies([plan], draws)[0]
    tree.nodes[cell] = usual
    return steps


def _twice_as_fast(model: Model, change: Change) -> Model:
    name = "c_n" if change.kind == "node" else "t_n"
    column = list(getattr(model.network, name))
    column[change.node] /= 2
    halved: dict[str, Any] = {name: tuple(column)}
    return replace(model, network=replace(model.network, **halved))


def _gains(before: Floats, after: Floats) -> bool:
    """By more than chance would give on these draws, and by enough to be worth a line."""
    saved = before - after
    noise = 3 * saved.std(ddof=1) / np.sqrt(len(saved))
    return bool(saved.mean() > max(noise, LEAST_GAIN * before.mean()))
