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
        if objective != LATENCY:
            gain = f"suits the objective `{objective.name}` better. The expected latency goes"
        span = f"{measured.shown(before)} to {measured.shown(after)} {measured.unit}"
        reason = f"{describe_changes(planned_for, measured)}, so a new plan {gain} from {span}"
        return Replan(*fresh, reason, before, after)


class Question(NamedTuple):
    """A call of `consider` that another process can make."""

    replanner: Replanner
    measured: Model
    planned_for: Model
    plan: Plan

    def answer(self) -> tuple[Replanner, Replan | None]:
        """The replanner comes back too, since it remembers what it has refused."""
        return self.replanner, self.replanner.consider(self.measured, self.planned_for, self.plan)


def _changes(old: Model, new: Model) -> list[_Change]:
    """A node's speed is the same for all jobs, so the first job shows it."""
    changes = []
    for i, (node, was, now) in enumerate(
        zip(new.network.ids, old.params[0], new.params[0], strict=True)
    ):
        times = [("computes", max(was.compute, 1), max(now.compute, 1))]
        times += [("sends", was.send, now.send)] if i else []
        for verb, before, after in times:
            if (factor := max(after / before, before / after)) > _SAME:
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
