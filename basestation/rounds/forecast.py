"""The plan in force, and what the basestation expects of the next round."""

import statistics
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from basestation.planning.replanning import Replanner
from basestation.planning.simulator import Simulated, simulate_round
from basestation.rounds.coordinator import Order, Verdict
from basestation.rounds.setup import Setup, with_units
from basestation.rounds.speeds import Speeds
from basestation.scenario.model import Model
from node_agent.messages import Report

# How far past its prediction a sound round may run, before the basestation starts to probe.
_MARGIN = {"paced": 1.25, "free": 2.0, "real": 3.0}


class Forecast:
    def __init__(self, setup: Setup) -> None:
        self.roles = setup.roles
        self._setup = setup
        keys, run = setup.scenario.schedule, setup.scenario.run
        # With no step, real seconds cannot be compared with the scenario's c_n and t_n.
        comparable = run.timing != "real" or run.step_ms is not None
        adapts = keys.replan and keys.scheduler == "optimized" and comparable
        self._replanner = Replanner(keys) if adapts else None
        self._speeds = Speeds(setup.model, run.timing)
        self._planned_for = self._considered = setup.model
        self._recent: deque[float] = deque(maxlen=5)

    @property
    def model(self) -> Model:
        return self._speeds.model

    def rehearse(self, number: int, absent: list[str]) -> Simulated:
        """The round on the simulator, without the nodes that are known to be away."""
        model = with_units(self.model, self._setup.counts(number))
        whole, tree = model.network, model.network.without(set(absent))
        roles = tuple(self.roles[whole.index[node]] for node in tree.ids)
        if tree is not whole:
            model = replace(model, network=tree)
        return simulate_round(model, roles, number)

    def order(self, number: int, predicted_steps: float, step_ms: float) -> Order:
        scenario = self._setup.scenario
        run, step_s = scenario.run, step_ms / 1000
        if run.timing == "real":
            expected, floor = (
                statistics.median(self._recent or [self._setup.terms.progress_s]),
                600.0,
            )
        else:
            expected, floor = predicted_steps * step_s, 60.0
        timeout = run.timeout or max(floor, 12 * run.patience, 30 * expected)
        roles = None if scenario.schedule.scheduler == "local" else self.roles
        counts = self._setup.counts(number)
        due_s = expected * _MARGIN[run.timing]
        return Order(number, roles, counts, step_s, due_s, timeout, sliding=run.timeout is None)

    def learn(self, number: int, verdict: Verdict, reports: Mapping[str, Report]) -> None:
        if verdict.outcome and verdict.attempts == 1 and not verdict.outcome.tally.recovered:
            self._recent.append(verdict.latency_s)
        if self._replanner:
            self._speeds.observe(number, verdict.network, reports)

    def replan(self) -> dict[str, Any] | None:
        """Change the roles if speeds have changed and that pays. Returns why, for the log."""
        if self._replanner is None or self.model is self._considered:
            return None
        self._considered = self.model
        plan = self._replanner.consider(self.model, self._planned_for, self.roles)
        if plan is None:
            return None
        moved = sum(old != new for old, new in zip(self.roles, plan.roles, strict=True))
        self.roles, self._planned_for = plan.roles, self.model
        return {
            "reason": plan.reason,
            "roles_changed": moved,
            "before_steps": plan.before_steps,
            "after_steps": plan.after_steps,
        }
