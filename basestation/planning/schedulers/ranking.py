"""Ranks whole plans by simulating them, on jitter draws that no run meets."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from basestation.planning.evaluate import KernelModel
from basestation.planning.model import Model, Roles
from basestation.planning.schedulers.baselines import count_reducers
from node_agent.scheduler.pareto import LEAST_JITTER

# Runs count their rounds from 1, so none of them meets these draws.
SEARCH_ROUNDS = range(-1, -257, -1)
_FINAL_ROUNDS = range(-2001, -4001, -1)

# Packets to simulate in one ranking.
EFFORT = 15_000_000
_PHYSICAL_DRAWS = 100


class Candidate(NamedTuple):
    """`triggers` has one for each node, with 0 for the job's, or is empty if all are the job's."""

    roles: Roles
    triggers: tuple[int, ...] = ()


def with_least_jitter(model: Model) -> Model:
    return model if model.jitter >= LEAST_JITTER else replace(model, jitter=LEAST_JITTER)


def within(plans: Iterable[Candidate], budget: int | None) -> list[Candidate]:
    return [plan for plan in plans if budget is None or count_reducers(plan.roles) <= budget]


def best(arrays: KernelModel, plans: list[Candidate], effort: int = EFFORT) -> Candidate:
    """Judged on fresh draws. A plan far too costly to simulate drops out."""
    costs = {plan: arrays.packets(plan.roles) for plan in plans}
    limit = max(effort, 2 * min(costs.values()))
    plans = [plan for plan, cost in costs.items() if cost <= limit]
    if len(plans) == 1:
        return plans[0]
    return ranked(arrays, plans, final_rounds(arrays, sum(map(costs.__getitem__, plans)), effort))[
        0
    ]


def final_rounds(arrays: KernelModel, packets: int, effort: int = EFFORT) -> range:
    """As many draws as the effort allows, if each takes that many packets."""
    draws = max(2, min(effort, 200_000 * len(arrays.order)) // packets)
    return _FINAL_ROUNDS[: min(draws, _PHYSICAL_DRAWS) if arrays.model.hardware else draws]


def ranked(arrays: KernelModel, plans: list[Candidate], rounds: range) -> list[Candidate]:
    """Of equal plans, the one with fewer reducers comes first."""
    alike = defaultdict(list)
    for plan in plans:
        alike[plan.triggers].append(plan)
    scored = []
    for triggers, group in alike.items():
        costs = arrays.with_triggers(triggers).costs([plan.roles for plan in group], rounds)
        for mean, plan in zip(costs.mean(axis=1).tolist(), group, strict=True):
            scored.append((mean, count_reducers(plan.roles), plan))
    return [plan for *_, plan in sorted(scored)]
