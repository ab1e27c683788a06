"""Copies of users' reducers, with which slots are completed after the file has been edited.

They are not in the run folder, since folders are handed on, and no code of theirs must be run.
"""

import logging
import os
from pathlib import Path

from basestation.common.writing import write_bytes
from basestation.planning.prepared import PreparedRun
from basestation.runlog.stages import Stages
from basestation.scenario.job_list import own_reducers
from node_agent.errors import RootwardError
from node_agent.model.config import ReducerSpec
from node_agent.runtime import usercode

log = logging.getLogger("rootward")


def keep_reducers(prepared: PreparedRun) -> None:
    for reference in own_reducers(prepared.scenario):
        code = usercode.read(reference)
        try:
            copy = _copy_of(usercode.digest_of(code))
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                write_bytes(copy, code)
        except (OSError, RuntimeError, RootwardError) as error:
            log.warning("%s; editing %s would lose the readings that it is owed", error, reference)


def kept_reducers(stages: Stages) -> tuple[str, ...]:
    """The `file.py:Name` of those that any stage has used."""
    used = (spec.reducer for stage in stages for spec in stage.specs)
    found = (f"{_copy_of(each.digest)}:{each.name}" for each in used if is_kept(each))
    return tuple(dict.fromkeys(found))


def is_kept(reducer: ReducerSpec) -> bool:
    try:
        return reducer.digest.isalnum() and os.access(_copy_of(reducer.digest), os.R_OK)
    except RuntimeError:
        # The user has no home folder.
        return False


def _copy_of(digest: str) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    # No deployment's or agent's name has a dot.
    return Path(state, "rootward", "reducers.kept", f"{digest}.py")
