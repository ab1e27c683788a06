"""A plan with the latency to expect of it, beside the baselines'."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from basestation.common.files import check_output
from basestation.network.node_table import write_node_table
from basestation.planning.evaluate import KernelModel
from basestation.planning.inputs import input_files, load_inputs
from basestation.planning.model import Model, Roles
from basestation.planning.schedulers import baselines
from basestation.planning.schedulers.registry import schedule, scheduler_name
from basestation.scenario import planned
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_service
from node_agent.model.rule import ROLE_NAMES

_ROUNDS, _RANDOM_PLANS = 200, 40
# Packets to simulate for one estimate, and the most in one round of a baseline.
_EFFORT, _MOST_PACKETS = 5_000_000, 100_000_000


class Estimate(NamedTuple):
    """Timesteps. Nine rounds in ten lie between `low` and `high`."""

    scheduler: str
    reducers: int
    mean: float
    low: float
    high: float
    rounds: int


@dataclass(frozen=True)
class Plan:
    """`baselines` lacks any that is too large to simulate."""

    model: Model
    roles: Roles
    expected: Estimate
    baselines: list[Estimate]

    @property
    def by_node(self) -> dict[str, str]:
        names = (ROLE_NAMES[role] for role in self.roles)
        return dict(zip(self.model.network.ids, names, strict=True))

    def as_json(self, step_ms: float | None) -> dict[str, Any]:
        return {
            **self.expected._asdict(),
            "step_ms": step_ms,
            "baselines": [each._asdict() for each in self.baselines],
            "roles": self.by_node,
        }


def plan(scenario: Scenario, out: Path | str | None = None, force: bool = False) -> Plan:
    """Choose the roles, and write them as a node table if `out` names a file.

    A live sensor is planned for as its service would run it.
    """
    scenario = as_service(scenario)
    if out is not None:
        check_output(Path(out), input_files(scenario), force)
    model = load_inputs(scenario).model
    roles, arrays = schedule(model, scenario.schedule), KernelModel(model)
    if out is not None:
        write_node_table(Path(out), model.network, roles, (), planned.of_scenario(scenario))
    expected = _estimate(arrays, scheduler_name(scenario.schedule, model), [roles])
    return Plan(model, roles, expected, _baselines(arrays))


def _baselines(arrays: KernelModel) -> list[Estimate]:
    model = arrays.model
    plans = {name: baselines.everywhere(model, role) for name, role in baselines.UNIFORM.items()}
    found = [
        _estimate(arrays, name, [roles])
        for name, roles in plans.items()
        if arrays.packets(roles) <= _MOST_PACKETS
    ]
    others = len(model.network) - 1
    seeds = range(model.seed, model.seed + max(1, min(_RANDOM_PLANS, 100_000 // (others + 1))))
    randoms = []
    for coverage in baselines.COVERAGES[1:-1]:
        count = round(coverage * others)
        drawn = [baselines.at_random(replace(model, seed=seed), count) for seed in seeds]
        randoms.append(_estimate(arrays, f"random:{coverage:g}", drawn))
    return [*found, min(randoms, key=lambda estimate: estimate.mean)]


def _estimate(arrays: KernelModel, name: str, plans: list[Roles]) -> Estimate:
    """On the draws of a run's first rounds, which no scheduler is tuned on."""
    rounds = max(2, min(_ROUNDS, _EFFORT // arrays.packets(plans[0])) // len(plans))
    steps = arrays.latencies(plans, range(1, rounds + 1))
    low, high = np.quantile(steps, [0.05, 0.95]).tolist()
    reducers = baselines.count_reducers(plans[0])
    return Estimate(name, reducers, float(steps.mean()), low, high, steps.size)
