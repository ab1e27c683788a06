"""Lets a stored log go on as it began, so that its rounds stay comparable.

Its scheduler may now find a better plan, and a live sensor may now default to another timing.
"""

import csv
import io
import logging
import tomllib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from basestation.planning.joint.prepared import JointRun
from basestation.planning.model import Roles
from basestation.planning.prepared import PreparedRun
from basestation.planning.schedulers.registry import COMPILED
from basestation.scenario.keys import ScheduleKeys
from basestation.scenario.loading import from_tables
from node_agent.errors import BadInput
from node_agent.model.rule import ROLE_NAMES, ROOT

log = logging.getLogger("rootward")

# The text of a file of the log with that fingerprint, or "" if it has none.
ReadFile = Callable[[str, str], str]

# Any other scheduler gives another plan only if its user has changed it.
_SEARCHING = (*COMPILED, "local")


def resuming(prepared: PreparedRun, logs: Collection[str], read: ReadFile) -> PreparedRun:
    """The run with which to go on, given the fingerprints of the logs that exist."""
    if prepared.fingerprint in logs:
        return prepared
    for fingerprint in logs:
        for begun in _timings(_with_stored_plan(prepared, fingerprint, read)):
            if begun.fingerprint != fingerprint:
                continue
            if begun.scenario.run.timing != prepared.scenario.run.timing:
                old, new = "paced timing", "real timing, without the model's sleeps"
            else:
                old, new = "the plan in its plan.csv", "the one that its scheduler finds now"
            log.warning(f"the log goes on as it began, with {old}; a new log would have {new}")
            return begun
    return prepared


def _timings(prepared: PreparedRun) -> Iterator[PreparedRun]:
    yield prepared
    scenario, model = prepared.scenario, prepared.model
    is_default = scenario.readings.sensor and "timing" not in scenario.explicit
    if is_default and not (model.hardware or scenario.jobs):
        scenario = replace(scenario, run=replace(scenario.run, timing="paced"))
        yield replace(prepared, scenario=scenario, model=replace(model, message_steps=0.0))


def _with_stored_plan(prepared: PreparedRun, fingerprint: str, read: ReadFile) -> PreparedRun:
    """If the log was scheduled by the same keys. Its fingerprint must still vouch for the rest."""
    keys, model = prepared.scenario.schedule, prepared.model
    if keys.scheduler not in _SEARCHING:
        return prepared
    try:
        table = tomllib.loads(read(fingerprint, "scenario.toml")).get("schedule", {})
        if _deciding(from_tables({"schedule": table}, "", Path()).schedule) != _deciding(keys):
            return prepared
        rows = list(csv.DictReader(io.StringIO(read(fingerprint, "plan.csv"), newline="")))
        if len(rows) != len(model.network):
            return prepared
        if isinstance(prepared, JointRun):
            plans = [_roles(rows, f"role:{job.name}") for job in prepared.scenario.jobs]
            return replace(prepared.with_roles(plans), stored_plan=True)
        roles = _roles(rows, "role")
        triggers = (int(cell) if (cell := row.get("trigger")) else None for row in rows)
        flushes = (float(cell) if (cell := row.get("flush")) else None for row in rows)
        model = model.on(model.network.tuned(triggers, flushes))
    except (ValueError, KeyError, csv.Error, BadInput):
        return prepared
    return replace(prepared, model=model, roles=roles, stored_plan=True)


def _roles(rows: list[dict[str, str]], column: str) -> Roles:
    return (ROOT, *(ROLE_NAMES.index(row[column]) for row in rows[1:]))


def _deciding(keys: ScheduleKeys) -> ScheduleKeys:
    """Without those that have no part in the first plan."""
    deadline = None if keys.objective == "latency" or not keys.deadline else f"{keys.deadline_s}s"
    return replace(keys, replan=True, coverage=None, deadline=deadline)
