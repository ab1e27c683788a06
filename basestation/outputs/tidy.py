"""A record's result as rows of single values, from which every output is made."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from basestation.runlog.logfile import Record
from basestation.runlog.stages import Stages, job_label, job_of
from basestation.scenario.keys import Scenario

# Whether the job with that label has a result for each group. A result alone does not show it.
Grouped = Callable[[str], bool]
_MOST_NAMED = 100


class TidyRow(NamedTuple):
    """No two rows share `job`, `group`, `field` and `frequency_hz`, any of which may be empty.

    `job` is a label, which tells the versions of a job apart.
    `nodes` has the node of a reading that was taken `at` that time, or the nodes that `value`
    counts. It is None for a value that names none.
    """

    job: str
    group: str
    field: str
    value: int | float | str | None
    nodes: tuple[str, ...] | None = None
    at: str | None = None
    frequency_hz: str = ""

    @property
    def title(self) -> str:
        """The field, for an output that has no other place for the frequency."""
        return f"{self.field} {self.frequency_hz} Hz" if self.frequency_hz else self.field

    @property
    def node_text(self) -> str | None:
        if self.nodes is None:
            return None
        more = len(self.nodes) - _MOST_NAMED
        return ", ".join(self.nodes[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def grouping(scenario: Scenario | None) -> Grouped:
    own = {job.name for job in scenario.jobs if job.get("group")} if scenario else set()
    return lambda job: job_of(job)[0] in own or bool(scenario and scenario.readings.group)


def through_stages(grouped: Grouped, stages: Stages) -> Grouped:
    """For a whole log, whose earlier jobs the scenario does not describe."""
    known = {
        job_label(job.spec.name, job.version): bool(job.spec.reducer.options.get("grouped"))
        for stage in stages
        for job in stage.jobs
    }
    return lambda job: known[job] if job in known else grouped(job)


def statuses(record: Record) -> dict[str, str]:
    """Each job's status, by its label."""
    jobs = record.get("jobs") or {"": record}
    return {_label(record, name): job["status"] for name, job in jobs.items()}


def _label(record: Record, name: str) -> str:
    job = record["jobs"][name] if name else record
    return job_label(name, job.get("version", 1))


def rows(record: Record, grouped: Grouped, longest_list: float = math.inf) -> Iterator[TidyRow]:
    """A job without a result has no rows. Lists over `longest_list` are left out, or cut."""
    for job, group, tree in trees(record, grouped):
        for row in leaves(tree, (), longest_list):
            yield row._replace(job=job, group=group)


def trees(record: Record, grouped: Grouped) -> Iterator[tuple[str, str, Any]]:
    """The job, the group and the result, for each that the record has."""
    results = (record["result"] or {}) if record.get("jobs") else {"": record["result"]}
    for name, result in results.items():
        if result is None:
            continue
        job = _label(record, name)
        groups = result if grouped(job) and isinstance(result, dict) else {"": result}
        for group, tree in groups.items():
            yield job, group, tree


def leaves(
    tree: Any, path: tuple[str, ...] = (), longest_list: float = math.inf
) -> Iterator[TidyRow]:
    """Values go by their shape, so a user's reducer can name nodes as `extremes` does."""
    if is_reading(tree):
        at = None if tree.get("at") is None else str(tree["at"])
        yield _row(path, tree["value"])._replace(nodes=(tree["node"],), at=at)
    elif _is_node_list(path, tree):
        yield _row(path, len(tree))._replace(nodes=tuple(tree))
    elif isinstance(tree, dict):
        has_spectrum = is_spectrum(tree)
        for key, branch in tree.items():
            # As in a JSON Pointer, so that a key with a slash cannot pass for a path.
            below = (*path, str(key).replace("~", "~0").replace("/", "~1"))
            if not has_spectrum or key not in ("frequencies", "power"):
                yield from leaves(branch, below, longest_list)
            elif key == "power" and len(branch) <= longest_list:
                for hz, power in zip(tree["frequencies"], branch, strict=True):
                    yield _row(below, power)._replace(frequency_hz=f"{hz:.12g}")
    elif isinstance(tree, list):
        if len(tree) > longest_list:
            # The first of a ranking mean something alone, unlike the first points of a curve.
            tree = tree[: int(longest_list)] if is_reading(tree[0]) else []
        for index, branch in enumerate(tree):
            yield from leaves(branch, (*path, str(index)), longest_list)
    else:
        yield _row(path, tree)


def _row(path: tuple[str, ...], value: Any) -> TidyRow:
    field = "/".join(path) if path else "value"
    return TidyRow("", "", field, int(value) if isinstance(value, bool) else value)


def is_reading(tree: Any) -> bool:
    if not isinstance(tree, dict) or tree.keys() - {"at"} != {"value", "node"}:
        return False
    return isinstance(tree["node"], str) and isinstance(tree["value"], int | float)


def _is_node_list(path: tuple[str, ...], tree: Any) -> bool:
    is_named = bool(path) and path[-1].startswith("nodes_")
    return is_named and isinstance(tree, list) and all(isinstance(each, str) for each in tree)


def is_spectrum(tree: dict[str, Any]) -> bool:
    frequencies, power = tree.get("frequencies"), tree.get("power")
    if not (isinstance(frequencies, list) and isinstance(power, list)):
        return False
    if not all(isinstance(each, int | float | None) for each in power):
        return False
    numbers = [each for each in frequencies if isinstance(each, int | float)]
    return len({f"{each:.12g}" for each in numbers}) == len(frequencies) == len(power)
