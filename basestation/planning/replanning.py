"""Decides whether a change of speeds is worth a new plan."""

import heapq
from dataclasses import replace
from typing import NamedTuple

from basestation.network.plan import Plan
from basestation.planning.draws import Stream
from basestation.planning.model import Model, Schedule
from basestation.planning.objective import LATENCY
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys

# The share of the cost that a new plan must save. Going back must then pay as much again,
# which keeps two plans that are about as good from taking turns.
LEAST_GAIN = 0.10
# Speeds within this factor of each other count as the same.
_SAME = 1.15
_NAMED = 3


class Replan(NamedTuple):
    """`model` is the measured one that the plan was made for."""

    model: Model
    plan: Plan
    reason: str
    before_steps: float
    after_steps: float


class _Change(NamedTuple):
    factor: float
    node: str
    what: str


class Replanner:
    def __init__(self, keys: ScheduleKeys) -> None:
        self._keys = replace(keys, restructure=False)
        self._refused: Schedule | None = None

    def consider(self, measured: Model, planned_for: Model, plan: Plan) -> Replan | None:
        """A plan for the measured speeds on the same tree, if it clearly beats the one in force."""
        from basestation.planning.search.comparison import beats, judge

        refused, in_force = self._refused, Schedule(measured, plan)
        if refused and refused.plan == plan and not _changes(refused.model, measured):
            return None
        fresh, objective = schedule(measured, self._keys), measured.objective(self._keys)
        latencies, costs = judge([in_force, fresh], objective, Stream.REPLANNING)
        if not beats(costs[1], costs[0], LEAST_GAIN):
            self._refused = in_force
            return None
        self._refused = None
        before, after = (costs if objective == LATENCY else latencies).mean(axis=1).tolist()
        gain = f"cuts the expected latency by {1 - after / before:.0%},"
        if objective.name != "latency":
            gain = f"suits the objective `{objective.name}` better. The expected latency goes"
        span = f"{measured.shown(before)} to {measured.shown(after)} {measured.unit}"
        reason = f"{describe_changes(planned_for, measured)}, so a new plan {gain} from {span}"
        return Replan(*fresh, reason, before, after)


def ask(
    replanner: Replanner, measured: Model, planned_for: Model, plan: Plan
) -> tuple[Replanner, Replan | None]:
    """For another process. The replanner comes back too, since it remembers what it has refused."""
    return replanner, replanner.consider(measured, planned_for, plan)


def _changes(old: Model, new: Model) -> list[_Change]:
    changes = []
    for i, node in enumerate(new.network.ids):
        for verb, field in (("computes", "compute"), ("sends", "send")):
            # Any one job may take no time, and so show no change.
            before, after = (
                max(1, sum(getattr(job[i], field) for job in model.params)) for model in (old, new)
            )
            factor = max(after / before, before / after)
            if factor > _SAME and (i or field == "compute"):
                amount = f"{factor:,.1f} times" if min(before, after) > 1 else "far"
                way = "slower" if after > before else "faster"
                changes.append(_Change(factor, node, f"{verb} {amount} {way}"))
    return changes


def describe_changes(old: Model, new: Model) -> str:
    largest = {change.node: change for change in sorted(_changes(old, new))}
    named = [f"node {each.node!r} {each.what}" for each in heapq.nlargest(_NAMED, largest.values())]
    if (more := len(largest) - len(named)) > 0:
        return f"{', '.join(named)} and {more} more changed speed"
    return " and ".join(named) or "speeds have drifted"
