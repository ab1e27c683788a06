"""`[[jobs]]`: named jobs, each of which is the scenario's `[job]` with keys of its own."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from basestation.scenario import values as v
from basestation.scenario.keys import KEYS, NamedJob, Scenario
from node_agent.errors import BadInput
from node_agent.model.config import MAX_JOBS
from node_agent.model.rule import MAX_UNITS
from node_agent.runtime import usercode

_OF_JOB = {key.name: key for key in KEYS if key.table == "job"}
_OF_READINGS = {
    key.name: key
    for key in KEYS
    if key.table == "readings" and key.name in ("value", "group", "missing_values", "valid_range")
}


def _name(value: Any) -> str:
    """It heads a column of a node table, and a line of output."""
    if not re.fullmatch(r"\w[\w-]{0,39}", v.text(value)):
        raise ValueError("give up to 40 letters, digits, _ and -")
    return str(value)


_CHECKS: dict[str, v.Check] = {
    "name": _name,
    "channel": v.text,
    "units": v.whole(0, MAX_UNITS),
    "t_d": v.number(above=True),
    **{name: key.check for name, key in (_OF_JOB | _OF_READINGS).items()},
}


def parse_jobs(listed: Any, source: str, folder: Path) -> tuple[NamedJob, ...]:
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise BadInput(f"{source}: write each job as a [[jobs]] table, in double brackets")
    if len(listed) > MAX_JOBS:
        raise BadInput(f"{source}: {len(listed):,} jobs are over the limit of {MAX_JOBS}")
    jobs: dict[str, NamedJob] = {}
    for n, table in enumerate(listed, 1):
        job = _parse(table, f"{source}, job {n}", folder)
        if jobs.setdefault(job.name.casefold(), job) is not job:
            raise BadInput(f"{source}: two jobs are named {job.name!r}; give each its own name")
    return tuple(jobs.values())


def _parse(table: dict[str, Any], place: str, folder: Path) -> NamedJob:
    keys = {}
    for name, given in table.items():
        if name not in _CHECKS:
            raise BadInput(f"{place}: {name} is an unknown key; {v.nearest(name, _CHECKS)}")
        try:
            keys[name] = _CHECKS[name](given)
        except ValueError as error:
            raise BadInput(f"{place}: {name} cannot be {given!r}; {error}") from None
    if "name" not in keys:
        raise BadInput(f'{place} has no name; add one, as name = "temperature"')
    if usercode.is_reference(keys.get("reducer", "")):
        keys["reducer"] = str((folder / keys["reducer"]).absolute())
    return NamedJob(keys.pop("name"), tuple(keys.items()))


def each_job(scenario: Scenario) -> tuple[NamedJob, ...]:
    """A scenario without `[[jobs]]` has one job, which has no name."""
    return scenario.jobs or (NamedJob(""),)


@contextlib.contextmanager
def naming(job: str) -> Iterator[None]:
    """Errors say which job they are about, if it has a name."""
    try:
        yield
    except BadInput as error:
        if not job:
            raise
        raise BadInput(f"job {job!r}: {error}") from None


def alone(scenario: Scenario, job: NamedJob) -> Scenario:
    """The scenario with only that job. It lacks the keys that only one of `[[jobs]]` has."""
    return replace(
        scenario,
        jobs=(),
        all_groups=groupings(scenario),
        job=replace(scenario.job, **{k: x for k, x in job.keys if k in _OF_JOB}),
        readings=replace(scenario.readings, **{k: x for k, x in job.keys if k in _OF_READINGS}),
    )


def groupings(scenario: Scenario) -> frozenset[str]:
    """What any job is grouped by."""
    own = (job.get("group") or scenario.readings.group for job in each_job(scenario))
    return scenario.all_groups.union(filter(None, own))


def all_have_units(scenario: Scenario) -> bool:
    """Whether every job sets its own, so that the network's count for nothing."""
    return all(job.get("units") is not None for job in each_job(scenario))


def with_units(scenario: Scenario, name: str, units: int | None) -> Scenario:
    jobs = (job.changed(units=units) if job.name == name else job for job in scenario.jobs)
    return replace(scenario, jobs=tuple(jobs))


def reducers(scenario: Scenario) -> list[str]:
    return [alone(scenario, job).job.reducer for job in each_job(scenario)]


def own_reducers(scenario: Scenario) -> tuple[str, ...]:
    """The `file.py:Name` of each reducer that the user wrote."""
    return tuple(dict.fromkeys(filter(usercode.is_reference, reducers(scenario))))


def check_jobs(scenario: Scenario) -> None:
    """Refuse keys that would be passed over."""
    readings = scenario.readings
    for name in "message_s", "wake_s":
        if any(job.get(name) is not None for job in scenario.jobs):
            raise BadInput(f"[[jobs]] all jobs share one {name}, which belongs in [job]; move it")
    for key in (_OF_JOB | _OF_READINGS).values():
        unused = all(job.get(key.name) is not None for job in each_job(scenario))
        if unused and key.value_in(scenario) != key.default and key.name not in scenario.inherited:
            raise BadInput(
                f"[{key.table}] {key.name} would not be used, since each of [[jobs]] has its own; "
                "change it there"
            )
    for job in each_job(scenario):
        keys, timeout = alone(scenario, job).job, scenario.run.timeout
        if scenario.is_measured and keys.reading_s is None:
            raise BadInput(
                f"job {job.name!r} has no measured costs; run `rootward calibrate` again"
            )
        if timeout and (keys.reduce_timeout or 0) >= timeout:
            with naming(job.name):
                raise BadInput("reduce_timeout must be less than [run] timeout")
        if job.get("channel") and not readings.sensor:
            raise BadInput(f"job {job.name!r} has a channel, but [readings] names no sensor")
        if job.get("units") is not None and readings.file:
            raise BadInput(f"job {job.name!r}: the table gives its units; remove units")
