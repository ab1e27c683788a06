"""Runs a user's scheduler."""

import contextlib
import inspect
import sys
import traceback
from typing import Any

from basestation.network.plan import Plan
from basestation.planning.model import Model, Schedule
from basestation.planning.negotiation import negotiate
from basestation.planning.schedulers.by_node import followed, plan_from
from basestation.scenario.job_list import naming
from basestation.scenario.keys import ScheduleKeys
from basestation.scenario.scheduler_spec import FunctionName, is_own
from node_agent.errors import BadInput
from node_agent.model.config import SchedulerSpec
from node_agent.model.names import node_key
from node_agent.runtime import usercode
from node_agent.scheduler import own


def run_scheduler(reference: str, model: Model, parameters: dict[str, Any]) -> Schedule:
    # What the user's code prints must not end up in the output of --json.
    with contextlib.redirect_stdout(sys.stderr):
        function = _load(reference)
        _check_parameters(function, parameters, reference)
        if own.is_distributed(function):
            return model.follow(_negotiate(function, model, parameters, reference))
        plans = []
        for job in map(model.alone, range(len(model.jobs))):
            with naming(job.name):
                plans.append(plan_from(_call(function, job, parameters, reference), job, reference))
    trees = {plan.parents for plan in plans if plan.parents}
    if len(trees) > 1:
        raise BadInput(
            f"{reference} gave the jobs different parents, but they share one tree; "
            "choose the parents for one job, which you can tell by model.name"
        )
    return followed(Plan(tuple(plan.jobs[0] for plan in plans), *trees), model, reference)


def distributed_spec(keys: ScheduleKeys, on_agents: bool) -> SchedulerSpec | None:
    """What agents are told of a user's distributed scheduler. None for any other."""
    if keys.scheduler is None or not is_own(reference := keys.scheduler):
        return None
    with contextlib.redirect_stdout(sys.stderr):
        if not own.is_distributed(_load(reference)):
            return None
    in_file = not isinstance(reference, FunctionName)
    if on_agents and not in_file:
        raise BadInput(
            f"[schedule] each agent needs its own copy of {reference!r}, and code is never sent; "
            "save the class in a file, and name it as file.py:Name"
        )
    digest = usercode.digest(reference) if in_file else ""
    return SchedulerSpec(reference.rpartition(":")[2], dict(keys.parameters or ()), digest)


def _negotiate(scheduler: type, model: Model, parameters: dict[str, Any], reference: str) -> Plan:
    try:
        return negotiate(model, own.sweeps_of(scheduler, parameters))
    except own.SchedulerFailed as failure:
        node = next(node for node in model.network.ids if node_key(node) == failure.key)
        raise BadInput(f"{reference}: on node {node!r}, {failure}") from None


def _load(reference: str) -> Any:
    if isinstance(reference, FunctionName):
        return reference.function
    if not usercode.is_reference(reference):
        raise BadInput(
            f"[schedule] {reference!r} was a function in a Python program; save it in a file and "
            "name it as file.py:name, or give the run's plan.csv as --network with `given`"
        )
    if not callable(function := usercode.load(reference)):
        raise BadInput(f"{reference} is not a function; define it as `def name(model):`")
    return function


def _check_parameters(function: Any, parameters: dict[str, Any], reference: str) -> None:
    model = () if own.is_distributed(function) else (None,)
    try:
        inspect.signature(function).bind(*model, **parameters)
    except TypeError as error:
        takes = list(inspect.signature(function).parameters)
        raise BadInput(
            f"{reference}: {error}; it is defined with ({', '.join(takes)}), and [schedule] "
            f"parameters give the arguments{' after the first' * len(model)}"
        ) from None
    except ValueError:
        # A compiled function need not tell its signature.
        return


def _call(function: Any, model: Model, parameters: dict[str, Any], reference: str) -> Any:
    try:
        return function(model, **parameters)
    except usercode.FAILURES as error:
        frames, file = traceback.extract_tb(error.__traceback__), reference.rpartition(":")[0]
        lines = [f" on line {frame.lineno}" for frame in frames if frame.filename == file]
        raised = usercode.describe(error) + "".join(lines[-1:])
        raise BadInput(f"{reference}: the scheduler raised {raised}") from error
