"""A record's result as rows of single values, from which every output is made."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from basestation.runlog.logfile import Record
from basestation.scenario.keys import Scenario

# Whether the job of that name has a result for each group. A result alone does not show it.
Grouped = Callable[[str], bool]


class TidyRow(NamedTuple):
    """`job` and `group` are empty where there are none. No two rows share all three names."""

    job: str
    group: str
    field: str
    value: int | float | str | None


def grouping(scenario: Scenario | None) -> Grouped:
    own = {job.name for job in scenario.jobs if job.get("group")} if scenario else set()
    return lambda job: job in own or bool(scenario and scenario.readings.group)


def statuses(record: Record) -> dict[str, str]:
    """Each job's status, by its name."""
    jobs = record.get("jobs") or {"": record}
    return {name: job["status"] for name, job in jobs.items()}


def rows(record: Record, grouped: Grouped, longest_list: float = math.inf) -> Iterator[TidyRow]:
    """A job without a result has no rows. Lists that are over `longest_list` are left out."""
    results = (record["result"] or {}) if record.get("jobs") else {"": record["result"]}
    for job, result in results.items():
        if result is None:
            continue
        groups = result if grouped(job) and isinstance(result, dict) else {"": result}
        for group, tree in groups.items():
            for path, value in _leaves(tree, (), longest_list):
                yield TidyRow(job, group, "/".join(path) if path else "value", value)


def _leaves(
    tree: Any, path: tuple[str, ...], longest_list: float
) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(tree, dict):
        for key, branch in tree.items():
            # As in a JSON Pointer, so that a key with a slash cannot pass for a path.
            step = str(key).replace("~", "~0").replace("/", "~1")
            yield from _leaves(branch, (*path, step), longest_list)
    elif isinstance(tree, list):
        for index, branch in enumerate(tree if len(tree) <= longest_list else ()):
            yield from _leaves(branch, (*path, str(index)), longest_list)
    else:
        yield path, int(tree) if isinstance(tree, bool) else tree
