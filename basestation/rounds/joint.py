"""What rounds of several jobs need of their own: a prediction, and a slot's stored partials."""

import json
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

import msgpack

from basestation.planning.joint.prepared import JointRun
from basestation.protocol.round import RoundRequest
from basestation.rounds.prediction.predictor import Predictor
from node_agent.model.buffer import Account
from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.model.names import token
from node_agent.model.node import JobResult
from node_agent.model.work import WorkFailed

Merge = Callable[
    [Sequence[tuple[int, bytes | None]], ReducerSpec], Awaitable[tuple[bytes | None, Any]]
]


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


def pack_results(results: Sequence[JobResult]) -> bytes:
    """What the backlog keeps of a slot. The results are for a job whose reducer later fails."""
    packed: bytes = msgpack.packb([(*job[:3], json.dumps(job.result)) for job in results])
    return packed


async def add_late(
    merge: Merge,
    jobs: Sequence[JobSpec],
    stored: bytes | None,
    late: list[JobResult],
    gave: Collection[str],
) -> list[JobResult]:
    """The slot's results, with those of a late round to which these nodes `gave`.

    A job that fails now keeps what it had, and lacks those nodes for good. One that failed in the
    slot's first round has lost readings that nobody owes, and so stays failed.
    """
    if stored is None:
        return late
    earlier = (
        JobResult(Account(*account), readings, state, json.loads(result))
        for account, readings, state, result in msgpack.unpackb(stored)
    )
    return [
        old if old.account.failure else await _merged(merge, job.reducer, old, new, gave)
        for job, old, new in zip(jobs, earlier, late, strict=True)
    ]


async def _merged(
    merge: Merge, reducer: ReducerSpec, old: JobResult, new: JobResult, gave: Collection[str]
) -> JobResult:
    try:
        if new.account.failure:
            raise WorkFailed(next(iter(new.account.failure.values())))
        state, result = await merge([(old.readings, old.state), (new.readings, new.state)], reducer)
    except WorkFailed as failure:
        lost = dict.fromkeys(map(token, gave), f"its late round failed: {failure}")
        return old._replace(account=old.account._replace(lacking=old.account.lacking | lost))
    counted = old.account.readings + new.account.readings
    account = Account(counted, old.account.lacking | new.account.lacking, {})
    return JobResult(account, old.readings + new.readings, state, result)
