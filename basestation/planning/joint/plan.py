"""A plan for several jobs with the latency to expect of it, beside the baselines'."""

import logging
import statistics
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from basestation.display.notebook import Rows
from basestation.planning.joint.forecast import packets, predict_rounds, round_numbers
from basestation.planning.joint.inputs import with_sensed_units
from basestation.planning.joint.prepared import JointRun, prepare_jobs
from basestation.planning.joint.simulator import simulate_jobs
from basestation.planning.model import Model, Roles
from basestation.planning.plan import Estimate, Plan
from basestation.planning.schedulers import baselines
from basestation.planning.sizing.forecast import Forecast
from basestation.planning.sizing.usage import usage_of
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_service
from node_agent.errors import BadInput
from node_agent.model.rule import RELAY, ROLE_NAMES

log = logging.getLogger("rootward")

_ROUNDS = 200
# Packets to simulate for one estimate, and the most in one round of a baseline.
_EFFORT, _MOST_PACKETS = 60_000, 500_000
# The physical model is compiled, so its baselines may be larger.
_MOST_ON_HARDWARE = 100_000_000


@dataclass(frozen=True, kw_only=True, repr=False)
class JointPlan(Plan):
    """`jobs` has each job's roles. A node counts in `reducers` if it reduces for any job."""

    jobs: dict[str, Roles]
    _run: JointRun

    @property
    def _whole_round(self) -> tuple[Model, Roles]:
        """`model` and `roles` have only the first job's work."""
        return self._run.on_hardware(1)

    @property
    def by_job(self) -> dict[str, dict[str, str]]:
        ids = self.model.network.ids
        return {
            job: {node: ROLE_NAMES[role] for node, role in zip(ids, roles, strict=True)}
            for job, roles in self.jobs.items()
        }

    @property
    def by_node(self) -> dict[str, str]:
        raise BadInput("a plan of several jobs has a role for each job; use by_job")

    def as_json(self, step_ms: float | None) -> dict[str, Any]:
        shared = Plan(
            self.model, self.roles, self.expected, self.baselines, self.forecast, self.raw
        )
        return shared.as_json(step_ms) | {"roles": self.by_job}


def plan_jobs(scenario: Scenario, out: Path | None) -> JointPlan:
    if scenario.schedule.deadline_s and not (scenario.run.step_ms or scenario.is_measured):
        raise BadInput("a deadline needs a scenario in seconds, which `rootward calibrate` writes")
    run = prepare_jobs(as_service(with_sensed_units(scenario)), float("inf"), apart=False)
    if run.scenario.jobs != scenario.jobs:
        sensed = (f"{job.get('units'):,} for {job.name!r}" for job in run.scenario.jobs)
        log.info(f"[readings] a node's readings in a round are about {', '.join(sensed)}")
    if out is not None:
        run.write_plan(out)
    plans = [job.roles for job in run.jobs]
    expected, forecast = _estimate(run, run.scenario.schedule.scheduler or "", plans)
    uniform = {
        name: _estimate(run, name, same)
        for name, role in baselines.UNIFORM.items()
        if packets(run, same := [baselines.everywhere(run.model, role)] * len(plans))
        <= (_MOST_ON_HARDWARE if run.model.hardware else _MOST_PACKETS)
    }
    return JointPlan(
        replace(run.model, message_steps=0.0),
        run.roles,
        expected,
        Rows(estimate for estimate, _ in uniform.values()),
        forecast,
        uniform["root-only"][1] if "root-only" in uniform else None,
        jobs={job.name: roles for job, roles in zip(scenario.jobs, plans, strict=True)},
        _run=run,
    )


def _estimate(run: JointRun, name: str, plans: list[Roles]) -> tuple[Estimate, Forecast | None]:
    """On the draws of a run's first rounds, which the search is not tuned on."""
    usage = None
    if hardware := run.model.hardware:
        rounds = predict_rounds(run.with_roles(plans))
        steps = [each.latency_s / hardware.step_s for each in rounds]
        usage = usage_of(run.scenario, run.model, rounds)
    else:
        planned, network = run.with_roles(plans), run.model.network
        count = max(2, min(_ROUNDS, _EFFORT // packets(run, plans)))
        numbers = enumerate(round_numbers(run, count), 1)
        steps = [simulate_jobs(network, planned.roles_in(n), draw).steps for draw, n in numbers]
    low, high = np.quantile(steps, [0.05, 0.95]).tolist()
    reducers = sum(set(each) != {RELAY} for each in zip(*plans, strict=True)) - 1
    estimate = Estimate(name, reducers, statistics.fmean(steps), low, high, len(steps))
    if not (step_ms := run.scenario.run.step_ms):
        return estimate, None
    seconds = [each * step_ms / 1000 for each in steps]
    return estimate, Forecast.of(seconds, run.scenario.schedule.deadline_s, usage)
