"""Runs a user's scheduler, and checks what it returns."""

import contextlib
import inspect
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from basestation.planning.model import Model, Roles
from basestation.scenario.scheduler_spec import FunctionName
from basestation.scenario.values import nearest
from node_agent.errors import BadInput
from node_agent.model.rule import RELAY, ROLE_NAMES, ROOT
from node_agent.runtime import usercode

_NAMES = ROLE_NAMES[:ROOT]


def run_scheduler(reference: str, model: Model, parameters: dict[str, Any]) -> Roles:
    # What the user's code prints must not end up in the output of --json.
    with contextlib.redirect_stdout(sys.stderr):
        function = _load(reference)
        _check_parameters(function, parameters, reference)
        return roles_from(_call(function, model, parameters, reference), model, reference)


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


def roles_from(named: Any, model: Model, source: str = "roles") -> Roles:
    """From a dict of node ids and role names. A node left out relays; the root always reduces."""
    if not isinstance(named, Mapping):
        kind = "None" if named is None else f"a {type(named).__name__}"
        raise BadInput(
            f"{source} returned {kind}; return a dict from node ids to roles, such as "
            "{'7': 'hold'}"
        )
    index = model.network.index
    roles = [RELAY] * len(index)
    for node, role in named.items():
        if node not in index:
            raise BadInput(
                f"{source} gave a role to {node!r:.80}, which is not a node; use the ids in "
                "model.network.ids, which are text"
            )
        if not isinstance(role, str) or role not in _NAMES:
            hint = nearest(str(role)[:80], _NAMES)
            raise BadInput(f"{source} gave node {node!r} the unknown role {role!r:.80}; {hint}")
        roles[index[node]] = _NAMES.index(role)
    return (ROOT, *roles[1:])
