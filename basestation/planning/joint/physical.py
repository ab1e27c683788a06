"""Several jobs on the physical model, compiled: many rounds of a plan, and a search for one."""

import operator
import statistics
from collections.abc import Iterable, Sequence

from basestation.planning.evaluate import KernelModel
from basestation.planning.model import Model, Roles
from basestation.planning.physical.compiled import CompiledSimulation
from basestation.planning.physical.prediction import Prediction, read_prediction

# The work of a search, as `KernelModel.packets` counts it for one round of each trial.
_EFFORT = 12_000_000
# On a shared channel, any change reshuffles the turns, so a few rounds would mistake luck for gain.
_DRAWS = 10


def predict_jobs(model: Model, roles: Roles, numbers: Iterable[int]) -> list[Prediction]:
    simulation = CompiledSimulation(model)
    return [read_prediction(simulation, done) for done in simulation.rounds(roles, numbers)]


class PhysicalSearch:
    """Links are shared in both directions, so each trial simulates the whole network."""

    def __init__(self, model: Model, plans: Sequence[Roles], first_draw: int) -> None:
        self._simulation, self._jobs = CompiledSimulation(model), [*map(KernelModel, model.jobs)]
        self.roles, self._spent = [list(each) for each in plans], 0
        self._draws = range(first_draw, first_draw + _DRAWS)
        self._seconds = self._latencies(self.roles)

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
        seconds = self._latencies(roles)
        gains = list(map(operator.sub, self._seconds, seconds))
        # Single roles are tried by the hundred, so one must gain three standard errors.
        luck = 3 * statistics.stdev(gains) / _DRAWS**0.5 if len(changes) == 1 else 0.0
        if better := statistics.fmean(gains) > luck:
            self.roles, self._seconds = roles, seconds
        return better

    def _latencies(self, roles: list[list[int]]) -> list[float]:
        rounds = self._simulation.rounds([role for own in roles for role in own], self._draws)
        return [float(done.world["latency_s"][0]) for done in rounds]
