"""The prediction for rounds of several jobs."""

from basestation.planning.joint.prepared import JointRun
from basestation.protocol.round import RoundRequest
from basestation.rounds.prediction.predictor import Predictor


class JointPredictor(Predictor):
    """The plan stands, since a trace does not say which job an action was for."""

    def __init__(self, run: JointRun) -> None:
        super().__init__(run)
        self._run, self._replanner = run, None

    def predict(self, number: int, absent: list[str]) -> float:
        if self._run.model.hardware:
            return self._expected_steps(*self._run.on_hardware(number, set(absent)))
        return self._run.simulated(number, set(absent)).steps

    def request(self, number: int, predicted_steps: float, step_ms: float) -> RoundRequest:
        return super().request(number, predicted_steps, step_ms)._replace(jobs=self._run.job_roles)
