"""`[[jobs]]`: named jobs, each of which is the scenario's `[job]` with keys of its own."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from basestation.scenario import values as v
from basestation.scenario.keys import BEST_ROOT, KEYS, NamedJob, Scenario
from node_agent.errors import BadInput
from node_agent.model.config import MAX_JOBS
from node_agent.model.rule import MAX_UNITS
from node_agent.runtime import usercode
from node_agent.scheduler.catalog import DISTRIBUTED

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
    "reduce_timeout": v.number(0.05, 1e7),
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


def alone(scenario: Scenario, job: NamedJob) -> Scenario:
    """The scenario with only that job. It lacks the keys that only one of `[[jobs]]` has."""
    return replace(
        scenario,
        jobs=(),
        job=replace(scenario.job, **{k: x for k, x in job.keys if k in _OF_JOB}),
        readings=replace(scenario.readings, **{k: x for k, x in job.keys if k in _OF_READINGS}),
    )


def reducers(scenario: Scenario) -> list[str]:
    """Those of all the scenario's jobs, whether it has one or several."""
    each = [alone(scenario, job) for job in scenario.jobs] or [scenario]
    return [one.job.reducer for one in each]


def own_reducers(scenario: Scenario) -> tuple[str, ...]:
    """The `file.py:Name` of each reducer that the user wrote."""
    return tuple(dict.fromkeys(filter(usercode.is_reference, reducers(scenario))))


def refuse_several(scenario: Scenario) -> None:
    if scenario.jobs:
        raise BadInput(
            "[[jobs]] this command takes one job only; give it a scenario with one [job]"
        )


def check_jobs(scenario: Scenario) -> None:
    """Refuse what several jobs cannot do, and keys that would be passed over."""
    readings, schedule = scenario.readings, scenario.schedule
    unsupported = {
        f'scheduler = "{schedule.scheduler}"': schedule.scheduler in DISTRIBUTED,
        # What is exact for each job alone is not for all together.
        'scheduler = "exact"': schedule.scheduler == "exact",
        "restructure": schedule.restructure,
        f'root = "{BEST_ROOT}"': scenario.network.root == BEST_ROOT,
        "a budget": schedule.budget is not None,
        f'objective = "{schedule.objective}"': schedule.objective != "latency",
        **{
            f"a {name} each, which belongs in [job]": any(
                job.get(name) is not None for job in scenario.jobs
            )
            for name in ("message_s", "wake_s")
        },
    }
    for what in (what for what, given in unsupported.items() if given):
        raise BadInput(f"[[jobs]] several jobs cannot have {what}; leave that out, or run one job")
    for key in (_OF_JOB | _OF_READINGS).values():
        unused = all(job.get(key.name) is not None for job in scenario.jobs)
        if unused and key.value_in(scenario) != key.default and key.name not in scenario.inherited:
            raise BadInput(
                f"[{key.table}] {key.name} would not be used, since each of [[jobs]] has its own; "
                "change it there"
            )
    for job in scenario.jobs:
        if scenario.is_measured and alone(scenario, job).job.reading_s is None:
            raise BadInput(
                f"job {job.name!r} has no measured costs; run `rootward calibrate` again"
            )
        if scenario.run.timeout and (job.get("reduce_timeout") or 0) >= scenario.run.timeout:
            raise BadInput(f"job {job.name!r}: reduce_timeout must be less than [run] timeout")
        if job.get("channel") and not readings.sensor:
            raise BadInput(f"job {job.name!r} has a channel, but [readings] names no sensor")
        if job.get("units") is not None and readings.file:
            raise BadInput(f"job {job.name!r}: the table gives its units; remove units")
