"""Decides whether a change of speeds is worth a new plan."""

import heapq
import math
import statistics
from dataclasses import replace
from typing import NamedTuple

from basestation.planning.model import Model, Roles, Schedule
from basestation.planning.schedulers.registry import schedule
from basestation.planning.sizing.objective import LATENCY, Objective, objective_of
from basestation.scenario.keys import ScheduleKeys

# The share of the latency that a new plan must save. Going back must then pay as much again,
# which keeps two plans that are about as good from taking turns.
LEAST_GAIN = 0.10
# Speeds within this factor of each other count as the same.
_SAME = 1.15
# Draws that neither a run nor the search has met, and packets to simulate on them.
_ROUNDS, _EFFORT = range(-1001, -1065, -1), 20_000_000
_NAMED = 3


class Replan(NamedTuple):
    """`model` is the measured one, with the new plan's triggers and flush times."""

    model: Model
    roles: Roles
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
        self._refused: tuple[Model, Roles] | None = None

    def consider(self, measured: Model, planned_for: Model, roles: Roles) -> Replan | None:
        """A plan for the measured speeds, if it clearly beats the one in force.

        That one has `roles`, and the tuning of `measured`. A new plan must keep the tree.
        """
        if self._refused and self._refused[1] == roles and not _changes(self._refused[0], measured):
            return None
        fresh = schedule(measured, self._keys)
        plans, objective = [Schedule(measured, roles), fresh], objective_of(measured, self._keys)
        old, new = _costs(plans, objective)
        before, after = statistics.fmean(old), statistics.fmean(new)
        saved = [a - b for a, b in zip(old, new, strict=True)]
        doubt = 2 * statistics.stdev(saved) / math.sqrt(len(saved))
        if before - after <= max(LEAST_GAIN * before, doubt):
            self._refused = measured, roles
            return None
        self._refused = None
        gain = f"cuts the expected latency by {1 - after / before:.0%},"
        if objective != LATENCY:
            before, after = map(statistics.fmean, _costs(plans, LATENCY))
            gain = f"suits the objective `{objective.name}` better. The expected latency goes"
        span = f"{before:,.0f} to {after:,.0f} timesteps"
        if hardware := measured.hardware:
            span = f"{before * hardware.step_s:.3g} to {after * hardware.step_s:.3g} s"
        reason = f"{describe_changes(planned_for, measured)}, so a new plan {gain} from {span}"
        return Replan(*fresh, reason, before, after)


class Question(NamedTuple):
    """A call of `consider` that another process can make."""

    replanner: Replanner
    measured: Model
    planned_for: Model
    roles: Roles

    def answer(self) -> tuple[Replanner, Replan | None]:
        """The replanner comes back too, since it remembers what it has refused."""
        return self.replanner, self.replanner.consider(self.measured, self.planned_for, self.roles)


def _costs(plans: list[Schedule], objective: Objective) -> list[list[float]]:
    from basestation.planning.evaluate import KernelModel
    from basestation.planning.schedulers.ranking import with_least_jitter

    judged = [(KernelModel(with_least_jitter(model), objective), roles) for model, roles in plans]
    draws = max(4, _EFFORT // sum(arrays.packets(roles) for arrays, roles in judged))
    return [arrays.costs([roles], _ROUNDS[:draws])[0].tolist() for arrays, roles in judged]


def _changes(old: Model, new: Model) -> list[_Change]:
    changes = []
    for i, (node, was, now) in enumerate(
        zip(new.network.ids, old.node_params, new.node_params, strict=True)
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
