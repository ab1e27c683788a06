"""Runs a user's scheduler, and checks what it returns."""

import contextlib
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from basestation.planning.model import Model, Roles
from basestation.scenario.values import nearest
from node_agent.errors import BadInput
from node_agent.model.rule import RELAY, ROLE_NAMES, ROOT
from node_agent.runtime import usercode

_NAMES = ROLE_NAMES[:ROOT]


def run_scheduler(reference: str, model: Model) -> Roles:
    # What the user's code prints must not end up in the output of --json.
    with contextlib.redirect_stdout(sys.stderr):
        return roles_from(_call(usercode.load(reference), model, reference), model, reference)


def _call(function: Any, model: Model, reference: str) -> Any:
    if not callable(function):
        raise BadInput(f"{reference} is not a function; define it as `def name(model):`")
    try:
        return function(model)
    except usercode.FAILURES as error:
        frames, file = traceback.extract_tb(error.__traceback__), usercode.split(reference)[0]
        lines = [f" on line {frame.lineno}" for frame in frames if frame.filename == str(file)]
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
