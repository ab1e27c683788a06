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

from basestation.network.node_table import plan_columns
from basestation.network.plan import JobPlan, Plan
from basestation.planning.inputs import build_model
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
    """The run with which to go on, given the fingerprints of the logs, or their beginnings."""
    if prepared.fingerprint in logs:
        return prepared
    for fingerprint in logs:
        for begun in _timings(_with_stored_plan(prepared, fingerprint, read)):
            if not begun.fingerprint.startswith(fingerprint):
                continue
            if begun.fingerprint == prepared.fingerprint:
                return prepared
            if begun.scenario.run.timing != prepared.scenario.run.timing:
                old, new = "paced timing", "real timing, without the model's sleeps"
            else:
                old, new = "the plan in its plan.csv", "the one that its scheduler finds now"
            log.warning(f"the log goes on as it began, with {old}; a new log would have {new}")
            return begun
    return prepared


def _timings(prepared: PreparedRun) -> Iterator[PreparedRun]:
    yield prepared
    scenario, network = prepared.scenario, prepared.model.network
    is_default = scenario.readings.sensor and "timing" not in scenario.explicit
    if is_default and not scenario.is_measured:
        scenario = replace(scenario, run=replace(scenario.run, timing="paced"))
        model = build_model(scenario, network, [job.units for job in prepared.model.jobs])
        yield replace(prepared, scenario=scenario, model=model)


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
        plan = Plan(tuple(_job_plan(rows, job.name) for job in model.jobs))
        model.check(plan)
    except (ValueError, KeyError, csv.Error, BadInput):
        return prepared
    return replace(prepared, plan=plan, stored_plan=True)


def _job_plan(rows: list[dict[str, str]], job: str) -> JobPlan:
    role, trigger, flush = plan_columns(job)
    return JobPlan.of(
        (ROOT, *(ROLE_NAMES.index(row[role]) for row in rows[1:])),
        (int(row[trigger]) if row.get(trigger) else None for row in rows),
        (float(row[flush]) if row.get(flush) else None for row in rows),
    )


def _deciding(keys: ScheduleKeys) -> ScheduleKeys:
    """Without those that have no part in the first plan."""
    deadline = None if keys.objective == "latency" or not keys.deadline else f"{keys.deadline_s}s"
    return replace(keys, replan=True, coverage=None, deadline=deadline)
