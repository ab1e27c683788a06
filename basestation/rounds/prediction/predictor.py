"""The plan in force, and what the basestation expects of the next round."""

import math
import statistics
from collections import deque
from collections.abc import Callable, Collection
from functools import partial

from basestation.network.tree import Network
from basestation.planning.model import Reports, Schedule
from basestation.planning.prepared import HANGS_A_ROUND, PreparedRun
from basestation.planning.replanning import Replan, Replanner, ask, describe_changes
from basestation.protocol.round import RoundRequest, RoundResult
from basestation.rounds.prediction.speeds import Speeds
from basestation.runlog.schema import Replanned

# How far past its prediction a sound round may run, before the basestation starts to probe.
_MARGIN = {"paced": 1.25, "free": 2.0, "real": 3.0}
# A round that ends within this share of its prediction bears it out.
_AS_PREDICTED = 0.05


class Predictor:
    def __init__(self, prepared: PreparedRun) -> None:
        self.plan = prepared.plan
        # Whether the round at hand begins from the timetable. With None, the scenario decides.
        self.is_booked: bool | None = None
        self._prepared = prepared
        keys, run = prepared.scenario.schedule, prepared.scenario.run
        # With no step, real seconds cannot be compared with the scenario's c_n and t_n.
        self._learns = run.timing != "real" or prepared.model.step_ms is not None
        replans = keys.replan and keys.scheduler == "optimized"
        self._replanner = Replanner(keys) if replans else None
        self._speeds = Speeds(prepared.model, run.timing)
        self._planned_for = self._considered = prepared.model
        self._recent: deque[float] = deque(maxlen=5)
        self._predicted_s = math.inf
        self._news: tuple[str, ...] = ()

    @property
    def schedule(self) -> Schedule:
        """The plan in force, at the speeds that the nodes have shown."""
        model = self._speeds.model
        if self.is_booked is not None:
            model = model.with_booking(self.is_booked)
        return Schedule(model, self.plan)

    @property
    def follows_speeds(self) -> bool:
        """Whether measured speeds have taken the place of the scenario's."""
        return self._speeds.model is not self._prepared.model

    def believed(self, tree: Network) -> Schedule:
        """The same, for the part of the network that took a round."""
        return self.schedule.without(self._prepared.model.network.index.keys() - tree.index.keys())

    def predict(self, number: int, absent: Collection[str]) -> float:
        """The round's timesteps on the simulator, without the nodes that are known to be away."""
        model, plan = self._prepared.in_round(number, self.schedule).without(set(absent))
        return model.predict(plan, number)

    def predicted_range_s(self, number: int, absent: Collection[str]) -> tuple[float, float] | None:
        model, plan = self._prepared.in_round(number, self.schedule).without(set(absent))
        span = model.predicted_range(plan)
        return span and (round(span[0] * model.scale, 6), round(span[1] * model.scale, 6))

    def request(self, number: int, predicted_steps: float, step_ms: float) -> RoundRequest:
        prepared = self._prepared
        run, step_s = prepared.scenario.run, step_ms / 1000
        self._predicted_s = predicted_steps * step_s
        if run.timing == "real":
            first = prepared.config.progress_s
            if prepared.model.timing == run.timing:
                first = max(first, self._predicted_s)
            expected, floor = statistics.median(self._recent or [first]), 600.0
        else:
            expected, floor = self._predicted_s, 60.0
        hangs_s = HANGS_A_ROUND * sum(job.limit_s or 0 for job in prepared.config.jobs)
        timeout = run.timeout or max(floor, 12 * run.patience, 30 * expected) + hangs_s
        # The agents get the scenario's speeds, not the measured ones, since they sleep by them.
        plan = self.plan.untuned() if prepared.negotiated_by else self.plan
        assigned, counts = Schedule(prepared.model, plan), prepared.counts_by_job(number)
        due_s = expected * _MARGIN[run.timing]
        return RoundRequest(number, assigned, counts, step_s, due_s, timeout, run.timeout is None)

    def learn(self, number: int, round_result: RoundResult, reports: Reports) -> None:
        if round_result.disturbed:
            return
        if round_result.root_result:
            self._recent.append(round_result.latency_s)
        tree, before = round_result.network, self._speeds.model
        # Agents that settle their own roles have settled other ones for a smaller tree.
        unknown_plan = self._prepared.negotiated_by and len(tree) < len(before.network)
        if not self._learns or unknown_plan or round_result.failures:
            return
        # Reading traces can take a simulation. Without replanning, only an error is worth that.
        as_predicted = math.isclose(
            round_result.latency_s, self._predicted_s, rel_tol=_AS_PREDICTED
        )
        if as_predicted and self._replanner is None:
            self._speeds.confirm()
            return
        self._speeds.observe(self.believed(tree), number, reports)
        if self._speeds.model is not before:
            changes = describe_changes(before, self._speeds.model)
            self._news = (f"the prediction now follows measured speeds: {changes}",)

    def take_hints(self) -> tuple[str, ...]:
        """For the record of the first round that is predicted from other speeds."""
        news, self._news = self._news, ()
        return news

    def question(self) -> Callable[[], tuple[Replanner, Replan | None]] | None:
        """What to ask the planner, if speeds have changed. Its answer goes to `adopt`."""
        if self._replanner is None or self._speeds.model is self._considered:
            return None
        self._considered = self._speeds.model
        return partial(ask, self._replanner, self._considered, self._planned_for, self.plan)

    def adopt(self, replanner: Replanner, new: Replan | None) -> Replanned | None:
        """Put the new plan in force, if there is one. Returns why, for the log."""
        self._replanner = replanner
        if new is None:
            return None
        jobs = list(zip(self.plan.jobs, new.plan.jobs, strict=True))
        nodes = range(len(new.model.network))
        moved = sum(any(old.roles[i] != now.roles[i] for old, now in jobs) for i in nodes)
        self.plan, self._planned_for = new.plan, new.model
        return Replanned(new.reason, moved, new.before_steps, new.after_steps)

    def replan(self) -> Replanned | None:
        """Ask and adopt at once, where planning takes no time."""
        question = self.question()
        return self.adopt(*question()) if question else None
