"""Several jobs on the physical model, compiled: many rounds of a plan, and a search for one."""

import statistics
from collections.abc import Iterable, Sequence

from basestation.planning.evaluate import KernelModel
from basestation.planning.model import Model, Roles
from basestation.planning.physical.compiled import CompiledSimulation
from basestation.planning.physical.prediction import Prediction, read_prediction

# The work of a search, as `KernelModel.packets` counts it for one round of each trial.
_EFFORT = 25_000_000
# A smaller gain may be the luck of the draws.
_LEAST_GAIN = 0.002


def predict_jobs(model: Model, roles: Roles, numbers: Iterable[int]) -> list[Prediction]:
    simulation = CompiledSimulation(model)
    return [read_prediction(simulation, done) for done in simulation.rounds(roles, numbers)]


class PhysicalSearch:
    """Links are shared in both directions, so each trial simulates the whole network."""

    def __init__(self, model: Model, plans: Sequence[Roles], draws: Sequence[int]) -> None:
        self._simulation, self._jobs = CompiledSimulation(model), [*map(KernelModel, model.jobs)]
        self.roles, self._draws, self._spent = [list(each) for each in plans], draws, 0
        self._seconds = self._mean_s(self.roles)

    def consider(self, changes: dict[tuple[int, int], int]) -> bool:
        same = all(self.roles[job][node] == role for (job, node), role in changes.items())
        if same or self._spent > _EFFORT:
            return False
        roles = [list(each) for each in self.roles]
        for (job, node), role in changes.items():
            roles[job][node] = role
        effort = sum(job.packets(tuple(own)) for job, own in zip(self._jobs, roles, strict=True))
        if effort > _EFFORT:
            self._spent += len(roles) * len(roles[0]) * 100
            return False
        self._spent += effort
        seconds = self._mean_s(roles)
        if better := seconds < self._seconds * (1 - _LEAST_GAIN):
            self.roles, self._seconds = roles, seconds
        return better

    def _mean_s(self, roles: list[list[int]]) -> float:
        rounds = self._simulation.rounds([role for own in roles for role in own], self._draws)
        return statistics.fmean(done.world["latency_s"][0] for done in rounds)
