"""Many rounds of a plan for several jobs, on the physical model."""

from collections.abc import Sequence

from basestation.planning.evaluate import KernelModel
from basestation.planning.joint.physical import predict_jobs
from basestation.planning.joint.prepared import JointRun
from basestation.planning.model import Roles
from basestation.planning.physical.prediction import Prediction
from basestation.planning.sizing.forecast import affordable_rounds, representative_rounds


def packets(run: JointRun, plans: Sequence[Roles]) -> int:
    each = zip(run.jobs, plans, strict=True)
    return sum(KernelModel(job.model).packets(roles) for job, roles in each)


def predict_rounds(run: JointRun) -> list[Prediction]:
    """A run's first rounds, or fewer if they are large. A table's are spread over all of it."""
    count = affordable_rounds(packets(run, [job.roles for job in run.jobs]))
    if run.table is None:
        return predict_jobs(*run.on_hardware(1), range(1, count + 1))
    rounds = []
    for draw, number in enumerate(round_numbers(run, count), 1):
        rounds += predict_jobs(*run.on_hardware(number), [draw])
    return rounds


def round_numbers(run: JointRun, count: int) -> Sequence[int]:
    """That many rounds that stand for all."""
    tables = [job.table for job in run.jobs if job.table]
    return representative_rounds(tables, count) if tables else range(1, count + 1)
