"""run.json, which has a check of its own, and for a service a second copy. See docs/logs.md."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from basestation.common.writing import write_text
from node_agent.errors import BadInput

FORMAT = 2
STATE, STATE_COPY = "run.json", "run-copy.json"

State = dict[str, Any]


def write_state(folder: Path, state: State) -> None:
    """Raises the `revision` of `state`, by which the later of two copies is known."""
    state |= {"format": FORMAT, "revision": state.get("revision", 0) + 1}
    text = json.dumps(state | {"check": _check(state)}, indent=2) + "\n"
    write_text(folder / STATE, text)
    if state["kind"] == "basestation":
        write_text(folder / STATE_COPY, text)


def stored_state(folder: Path) -> State:
    """The later of the copies that are whole. Empty if neither is."""
    copies = _read(folder / STATE), _read(folder / STATE_COPY)
    return max(copies, key=lambda state: state.get("revision", 0))


def _read(path: Path) -> State:
    state = None
    with contextlib.suppress(OSError, ValueError, RecursionError):
        state = json.loads(path.read_text(encoding="utf-8-sig"))
    if not isinstance(state, dict):
        return {}
    # Format 1 has no check.
    if state.get("format", 1) == 1 and not state.keys() & {"check", "revision"}:
        return state
    if state.pop("check", None) != _check(state):
        return {}
    if state["format"] > FORMAT:
        raise BadInput(
            f"{path}: format {state['format']} is newer than this Rootward's, {FORMAT}; "
            "upgrade Rootward"
        )
    return state


def _check(state: State) -> str:
    """Of the state as it is once it has been read again. Later formats must keep this."""
    text = json.dumps(json.loads(json.dumps(state)), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
