"""Runs a user's scheduler."""

import contextlib
import inspect
import sys
import traceback
from typing import Any

from basestation.planning.model import Model, Schedule
from basestation.planning.schedulers.by_node import schedule_from
from basestation.scenario.scheduler_spec import FunctionName
from node_agent.errors import BadInput
from node_agent.runtime import usercode


def run_scheduler(reference: str, model: Model, parameters: dict[str, Any]) -> Schedule:
    # What the user's code prints must not end up in the output of --json.
    with contextlib.redirect_stdout(sys.stderr):
        function = _load(reference)
        _check_parameters(function, parameters, reference)
        return schedule_from(_call(function, model, parameters, reference), model, reference)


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
    try:
        inspect.signature(function).bind(None, **parameters)
    except TypeError as error:
        takes = list(inspect.signature(function).parameters)
        raise BadInput(
            f"{reference}: {error}; it is defined with ({', '.join(takes)}), and [schedule] "
            "parameters give the arguments after the first"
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
