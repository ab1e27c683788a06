"""Chooses the log on the basestation's host with which a scenario goes on.

A log's folder is named after the fingerprint with which it began, and keeps that through changes.
"""

import json
import shlex
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from basestation.planning.prepared import PreparedRun
from basestation.planning.resuming import resuming
from basestation.runlog.folder import LATENCY, refusal, stored_text
from basestation.runlog.state import stored_state
from basestation.runlog.stored_stages import stored_stages
from deploy.hosts.download import download
from deploy.hosts.facts import Facts
from deploy.hosts.paths import CURRENT
from deploy.hosts.ssh import Shell
from deploy.services.blueprint import required_by
from node_agent.model.config import JobSpec

_DESCRIBING = r"run(-copy)?\.json|scenario\.toml|plan\.csv|changes\.jsonl"


class LogChoice(NamedTuple):
    """The `folder` of the run's log. If that `is_new`, any folder of that name is set aside.

    `jobs` are all that the log has had, latest first.
    """

    prepared: PreparedRun
    folder: str
    is_new: bool
    jobs: Sequence[JobSpec] = ()

    def earlier_requirements(self, deployed: Collection[str]) -> list[str]:
        """Those of the log's jobs that the run lacks, if their slots can be completed later.

        The log comes from a host, and pip may run a library's code on this machine. So a user's
        reducer gets only what this workstation has `deployed` before.
        """
        if self.prepared.config.source != "sensor":
            return []
        built_in = required_by(job for job in self.jobs if not job.reducer.digest)
        allowed = {*built_in, *deployed}.difference(required_by(self.prepared.config.jobs))
        return [each for each in required_by(self.jobs) if each in allowed]


def new_log(prepared: PreparedRun) -> LogChoice:
    return LogChoice(prepared, prepared.fingerprint, True)


def choose_log(shell: Shell, logs: str, facts: Facts, prepared: PreparedRun) -> LogChoice:
    """The current log if it can go on, or else one that began with this very scenario."""
    current = shell.output(f"readlink {shlex.quote(logs)}/{CURRENT} || :").strip()
    for folder in dict.fromkeys((current, prepared.fingerprint)):
        last = facts.last_rounds.get(folder)
        if last is None:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch)
            for name, data in download(shell, f"{logs}/{folder}", _DESCRIBING):
                (copy / name).write_bytes(data)
            (copy / LATENCY).write_text(json.dumps(last) + "\n")
            going_on = _going_on(copy, folder, prepared)
            stages = stored_stages(copy, stored_state(copy), going_on)
        if going_on is None:
            continue
        # A run that used up its rounds while a host was away can only be completed by a new one.
        if last["number"] >= going_on.rounds(service=True) and last["status"] != "complete":
            return new_log(going_on)
        jobs = [spec for stage in reversed(stages) for spec in stage.specs]
        return LogChoice(going_on, folder, False, jobs)
    return new_log(prepared)


def _going_on(copy: Path, folder: str, prepared: PreparedRun) -> PreparedRun | None:
    # Without its state, a log is known by its name.
    state = stored_state(copy) or {"fingerprint": folder}
    resumed = resuming(prepared, [state["fingerprint"]], lambda _, name: stored_text(copy / name))
    return None if refusal(copy, state, resumed) else resumed
