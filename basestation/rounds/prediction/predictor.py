"""The plan in force, and what the basestation expects of the next round."""

import statistics
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from basestation.planning.joint.prepared import HANGS_A_ROUND
from basestation.planning.model import Model, Roles
from basestation.planning.physical.prediction import expected_s
from basestation.planning.prepared import PreparedRun, with_units
from basestation.planning.replanning import Question, Replan, Replanner, describe_changes
from basestation.planning.simulator import simulate_round
from basestation.protocol.round import RoundRequest, RoundResult
from basestation.rounds.prediction.speeds import Speeds
from basestation.runlog.schema import Replanned
from node_agent.protocol.messages import NodeTrace

# How far past its prediction a sound round may run, before the basestation starts to probe.
_MARGIN = {"paced": 1.25, "free": 2.0, "real": 3.0}


class Predictor:
    def __init__(self, prepared: PreparedRun) -> None:
        self.roles = prepared.roles
        self._prepared = prepared
        keys, run = prepared.scenario.schedule, prepared.scenario.run
        # With no step, real seconds cannot be compared with the scenario's c_n and t_n.
        comparable = run.timing != "real" or run.step_ms is not None
        adapts = keys.replan and keys.scheduler == "optimized" and comparable
        self._replanner = Replanner(keys) if adapts else None
        self._speeds = Speeds(prepared.model, run.timing)
        self._planned_for = self._considered = prepared.model
        # The agents get the scenario's speeds, not the measured ones, since they sleep by them.
        self._assigned = prepared.model
        if prepared.negotiated_by:
            self._assigned = prepared.model.tuned_as(None)
        self._recent: deque[float] = deque(maxlen=5)
        self._predicted: tuple[Model, Roles, float] | None = None
        self._news: tuple[str, ...] = ()

    @property
    def model(self) -> Model:
        return self._speeds.model

    def predict(self, number: int, absent: list[str]) -> float:
        """The round's timesteps on the simulator, without the nodes that are known to be away."""
        model = with_units(self.model, self._prepared.counts(number))
        whole, tree = model.network, model.network.without(set(absent))
        roles = tuple(self.roles[whole.index[node]] for node in tree.ids)
        if tree is not whole:
            model = replace(model, network=tree)
        if model.hardware is None:
            return simulate_round(model, roles, number).steps
        return self._expected_steps(model, roles)

    def _expected_steps(self, model: Model, roles: Roles) -> float:
        """Real rounds follow no draws, so a model and its roles always have one prediction."""
        assert model.hardware is not None
        if self._predicted is None or self._predicted[:2] != (model, roles):
            self._predicted = model, roles, expected_s(model, roles) / model.hardware.step_s
        return self._predicted[2]

    def request(self, number: int, predicted_steps: float, step_ms: float) -> RoundRequest:
        scenario = self._prepared.scenario
        run, step_s = scenario.run, step_ms / 1000
        if run.timing == "real":
            first = self._prepared.config.progress_s
            if self.model.hardware:
                first = max(first, predicted_steps * step_s)
            expected, floor = statistics.median(self._recent or [first]), 600.0
        else:
            expected, floor = predicted_steps * step_s, 60.0
        timeout = run.timeout or max(floor, 12 * run.patience, 30 * expected)
        if run.timeout is None:
            timeout += HANGS_A_ROUND * sum(job.limit_s or 0 for job in self._prepared.config.jobs)
        roles = None if self._prepared.negotiated_by else self.roles
        counts = self._prepared.counts_by_job(number)
        due_s = expected * _MARGIN[run.timing]
        return RoundRequest(
            number, roles, counts, step_s, due_s, timeout, run.timeout is None, self._assigned
        )

    def learn(
        self, number: int, round_result: RoundResult, reports: Mapping[str, NodeTrace]
    ) -> None:
        if round_result.disturbed:
            return
        if round_result.root_result:
            self._recent.append(round_result.latency_s)
        if self._replanner:
            before = self.model
            self._speeds.observe(number, round_result.network, self.roles, reports)
            if self.model is not before:
                changes = describe_changes(before, self.model)
                self._news = (f"the prediction now follows measured speeds: {changes}",)

    def take_hints(self) -> tuple[str, ...]:
        """For the record of the first round that is predicted from other speeds."""
        news, self._news = self._news, ()
        return news

    def question(self) -> Question | None:
        """What to ask the planner, if speeds have changed. Its answer goes to `adopt`."""
        if self._replanner is None or self.model is self._considered:
            return None
        self._considered = self.model
        return Question(self._replanner, self.model, self._planned_for, self.roles)

    def adopt(self, replanner: Replanner, plan: Replan | None) -> Replanned | None:
        """Change the roles, if there is a new plan. Returns why, for the log."""
        self._replanner = replanner
        if plan is None:
            return None
        moved = sum(old != new for old, new in zip(self.roles, plan.roles, strict=True))
        is_current = self.model is self._considered
        self._speeds.retune(plan.model.network)
        self._assigned = self._assigned.tuned_as(plan.model.network)
        self.roles, self._planned_for = plan.roles, plan.model
        if is_current:
            self._considered = self.model
        return Replanned(plan.reason, moved, plan.before_steps, plan.after_steps)

    def replan(self) -> Replanned | None:
        """Ask and adopt at once, where planning takes no time."""
        question = self.question()
        return self.adopt(*question.answer()) if question else None
