"""The stages of a service's log: the stretches of slots between changes of its scenario.

A slot belongs to one stage for good. That stage says which nodes owe it, and to which jobs.
"""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from basestation.common.text import listed, shown
from basestation.planning.prepared import PreparedRun, digest_of
from basestation.runlog.logfile import Record
from basestation.scenario.job_list import alone, each_job
from basestation.scenario.keys import ReadingsKeys
from node_agent.model.config import JobSpec
from node_agent.model.spans import Span
from node_agent.reducers.catalog import options_of

_FORMAT = 1
_DIGEST_CHARS = 8


class StageNode(NamedTuple):
    """`link` and `plan` are digests of its link to the parent and of its roles, if known."""

    parent: str | None
    link: str = ""
    plan: str = ""


class StageJob(NamedTuple):
    """Results of one name are comparable while `version` stays.

    `columns` say which values it takes, and by what it groups them.
    """

    spec: JobSpec
    columns: str
    version: int = 1

    @classmethod
    def of(cls, spec: JobSpec, keys: ReadingsKeys) -> "StageJob":
        return cls(spec, repr((keys.value, keys.group)))

    @property
    def meaning(self) -> list[Any]:
        """All that decides what its values stand for."""
        reducer = self.spec.reducer
        options = {key: x for key, x in options_of(reducer).items() if key != "requires"}
        return [reducer.name, reducer.digest, options, self.spec.channel, self.columns]


@dataclass(frozen=True)
class Stage:
    """Stage `number` begins with `slot`, and with the live round numbered `round`.

    `changes` say in words how it differs from the stage before. `source` is the kind of readings.
    `dataset` is the digest of a sensor's code with its name, or of a table's rounds.
    """

    fingerprint: str
    nodes: dict[str, StageNode]
    jobs: Sequence[StageJob]
    source: str
    dataset: str
    timing: str
    period: float
    outside: Sequence[str] = ()
    number: int = 1
    slot: int = 1
    round: int = 1
    changes: Sequence[str] = field(default=())

    @classmethod
    def of(cls, prepared: PreparedRun) -> "Stage":
        scenario, config, table = prepared.scenario, prepared.config, prepared.table
        jobs = []
        for spec, job in zip(config.jobs, each_job(scenario), strict=True):
            jobs.append(StageJob.of(spec, alone(scenario, job).readings))
        return cls(
            prepared.fingerprint,
            dict(_nodes_of(prepared)),
            jobs,
            config.source,
            digest_of(table.labels) if table else config.dataset,
            config.timing,
            scenario.run.service_period,
            prepared.model.network.outside,
        )

    @classmethod
    def from_json(cls, line: Record) -> "Stage":
        known = {name: value for name, value in line.items() if name != "format"}
        known["nodes"] = {node: StageNode(*each) for node, each in line["nodes"].items()}
        known["jobs"] = [
            StageJob(**job | {"spec": JobSpec.of(job["spec"])}) for job in line["jobs"]
        ]
        return cls(**known)

    def as_json(self) -> Record:
        names = ["number", "slot", "round", "changes", "fingerprint"]
        names += ["source", "dataset", "timing", "period"]
        return {
            "format": _FORMAT,
            **{name: getattr(self, name) for name in names},
            "jobs": [job._asdict() | {"spec": job.spec._asdict()} for job in self.jobs],
            "nodes": self.nodes,
            "outside": self.outside,
        }

    @cached_property
    def specs(self) -> list[JobSpec]:
        return [job.spec for job in self.jobs]

    @cached_property
    def job_names(self) -> list[str]:
        return [spec.name for spec in self.specs]

    @cached_property
    def everyone(self) -> list[str]:
        return [*self.nodes, *self.outside]

    @cached_property
    def owing_all(self) -> dict[str, tuple[int, ...]]:
        """What is owed to a slot that has no record."""
        return dict.fromkeys(self.nodes, tuple(range(len(self.jobs))))

    def reads_like(self, other: "Stage") -> bool:
        """Whether the same nodes owe the same readings in both."""
        return self.nodes.keys() == other.nodes.keys() and self.specs == other.specs

    def is_related_to(self, other: "Stage") -> bool:
        """Whether one could be an edit of the other, and not just another scenario."""
        if self.source != other.source:
            return False
        if self.source == "table" and self.dataset != other.dataset:
            return False
        ours, theirs = set(self.everyone), set(other.everyone)
        if 2 * len(ours & theirs) < min(len(ours), len(theirs)):
            return False
        meanings = [job.meaning for job in other.jobs]
        keeps_a_job = any(job.meaning in meanings for job in self.jobs)
        keeps_the_readings = bool(self.dataset) and self.dataset == other.dataset
        return ours == theirs or keeps_a_job or keeps_the_readings


class Stages(list[Stage]):
    """Oldest first. One that was replaced at once has no slot."""

    @classmethod
    def from_json(cls, lines: Sequence[Record]) -> "Stages":
        return cls(map(Stage.from_json, lines))

    def as_json(self) -> list[Record]:
        return [stage.as_json() for stage in self]

    def at(self, slot: int) -> Stage:
        return self[max(1, bisect.bisect(self, slot, key=lambda stage: stage.slot)) - 1]

    def of_round(self, number: int) -> Stage:
        return self[max(1, bisect.bisect(self, number, key=lambda stage: stage.round)) - 1]

    def split(self, first: int, last: int) -> Iterator[tuple[Stage, Span]]:
        """Those slots, by their stages."""
        ends = [*(stage.slot - 1 for stage in self[1:]), last]
        for stage, end in zip(self, ends, strict=True):
            span = max(first, stage.slot), min(last, end)
            if span[0] <= span[1]:
                yield stage, span

    def leavers(self, present: Sequence[str]) -> list[str]:
        """The nodes that some stage had, and that are not among these."""
        ever, staying = {node: None for stage in self for node in stage.nodes}, set(present)
        return [node for node in ever if node not in staying]

    def successor(self, new: Stage) -> Stage | None:
        """`new` with its number, versions and changes. None if it is the same as the last stage."""
        last = self[-1]
        new = replace(new, number=last.number + 1, jobs=list(map(self._versioned, new.jobs)))
        changes = [*_node_changes(last, new), *_job_changes(last, new)]
        if new.timing != last.timing:
            changes.append(f"{new.timing} timing, in place of {last.timing}")
        if not changes and new.fingerprint != last.fingerprint:
            changes.append("other settings of the model or the plan")
        if new.period != last.period:
            changes.append(f"a period of {new.period:g} s, in place of {last.period:g} s")
        return replace(new, changes=changes) if changes else None

    def _versioned(self, job: StageJob) -> StageJob:
        """A job that goes back to what it once was continues that version."""
        namesakes = [
            each for stage in self for each in stage.jobs if each.spec.name == job.spec.name
        ]
        for each in namesakes:
            if each.meaning == job.meaning:
                return job._replace(version=each.version)
        return job._replace(version=1 + max((each.version for each in namesakes), default=0))


def job_label(name: str, version: int) -> str:
    """Under which a job's values are shown and stored. No job's name has a #."""
    return name if version == 1 else f"{name}#{version}"


def job_of(label: str) -> tuple[str, int]:
    name, _, version = label.partition("#")
    return name, int(version or 1)


def _nodes_of(prepared: PreparedRun) -> Iterator[tuple[str, StageNode]]:
    network, keys = prepared.model.network, prepared.scenario.network
    for i, node in enumerate(network.ids):
        row = network.row(i)
        link = [row.t_n, row.rate, row.delay, row.broker]
        link += [keys.medium, keys.link_rate, keys.link_delay]
        plan = [(job.roles[i], job.trigger(i), job.flush(i)) for job in prepared.plan.jobs]
        yield node, StageNode(row.parent, _short(link if i else []), _short(plan))


def _short(data: Any) -> str:
    return digest_of(data)[:_DIGEST_CHARS]


def _node_changes(old: Stage, new: Stage) -> Iterator[str]:
    added = [node for node in new.nodes if node not in old.nodes]
    removed = [node for node in old.nodes if node not in new.nodes]
    moved, relinked, replanned = [], [], []
    for node, now in new.nodes.items():
        before = old.nodes.get(node, now)
        if before.parent != now.parent:
            moved.append(node)
        elif before.link not in ("", now.link):
            relinked.append(node)
        if before.plan not in ("", now.plan) and old.job_names == new.job_names:
            replanned.append(node)
    for words, nodes in (
        ("added node", added),
        ("removed node", removed),
        ("moved node", moved),
        ("another link for node", relinked),
        ("another plan for node", replanned),
    ):
        if nodes:
            yield f"{words} {listed(nodes)}"


def _job_changes(old: Stage, new: Stage) -> Iterator[str]:
    earlier = dict(zip(old.job_names, old.jobs, strict=True))
    for name in old.job_names:
        if name not in new.job_names:
            yield f"removed {_title(name)}"
    for name, job in zip(new.job_names, new.jobs, strict=True):
        before, label = earlier.get(name), shown(job_label(name, job.version))
        if before is None:
            yield f"added {_title(name)}" + (f", as {label}" if job.version > 1 else "")
        elif before.version != job.version:
            yield f"{_title(name)} has {_difference(before, job)}, and is now version {job.version}"
        elif _screening(before.spec, new, old) != _screening(job.spec, new, old):
            yield f"{_title(name)} has other error codes, limits or groups"
    if old.job_names != new.job_names and sorted(old.job_names) == sorted(new.job_names):
        yield "the jobs have another order"


def _screening(spec: JobSpec, *stages: Stage) -> list[Any]:
    common = [node for node in stages[0].nodes if node in stages[1].nodes]
    return [spec.missing_values, spec.valid_range, list(map(spec.group_of, common))]


def _difference(old: StageJob, new: StageJob) -> str:
    before, now = old.spec.reducer, new.spec.reducer
    if before.name != now.name:
        return f"the reducer {now.name}, in place of {before.name}"
    if before.digest != now.digest:
        return "other code in its reducer"
    options = options_of(before)
    other = [f"{key} = {x}" for key, x in options_of(now).items() if options.get(key) != x]
    return ", ".join(other)[:200] or "another channel, column or grouping"


def _title(job: str) -> str:
    return f"job {shown(job)}" if job else "the job"
