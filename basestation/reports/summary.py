"""A run in a few figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from basestation.common.text import natural
from basestation.display.notebook import tabular
from basestation.reports.changes import Change, changes_of
from basestation.reports.ranks import FEWEST_ROUNDS, PERCENTILES, known, percentiles
from basestation.runlog.history import History
from basestation.runlog.punctuality import Punctuality, SlotCounter
from basestation.runlog.schema import Label, RoundStatus
from basestation.runlog.stages import job_label

_MOST_NAMED = 10


@dataclass(frozen=True)
class Accuracy:
    """Errors are measured over predicted, less 1. `worst_error` is the farthest from 0.

    `within_range` is the share of the rounds with a predicted range that lay in it, and
    `predicted_range_s` is the usual such range.
    """

    rounds: int
    predicted_p50_s: float
    median_error: float
    worst_error: float
    predicted_range_s: tuple[float, float] | None = None
    within_range: float | None = None


@dataclass(frozen=True)
class Slots:
    """Each slot counts by its last record, and is `empty` if that has no result or there is none.

    `late` of them have a late record. `dropped` has the periods that each node's spool lost."""

    complete: int
    partial: int
    empty: int
    late: int
    dropped: dict[str, int]


@dataclass(frozen=True)
class JobSummary:
    """Of one of several jobs: its rounds by status, and its most frequent errors."""

    statuses: dict[str, int]
    errors: dict[str, int]


@tabular
@dataclass(frozen=True)
class Summary:
    """`latency` is in `unit`, over the rounds with a result. A percentile is None where they are
    too few. `missing` counts those rounds too, since a failed round misses every node.
    `incomplete` counts the rounds in which a node's stream ran for only a part of the period.
    `undisturbed` rounds are complete, and met no fault and no retry. `unknown_nodes` are the
    ids that the most rounds name for their `unknown_rows`."""

    run: str
    kind: str
    nodes: int | None
    scheduler: str | None
    timing: str | None
    since: str | None
    logged: int
    rounds: int
    first_started_at: str | None
    last_started_at: str | None
    statuses: dict[str, int]
    unit: str
    latency: dict[str, float | None]
    slowest_round: Label | None
    accuracy: Accuracy | None
    undisturbed: Accuracy | None
    missing: dict[str, int]
    nodes_ever_missing: int
    incomplete: dict[str, int]
    nodes_ever_incomplete: int
    errors: dict[str, int]
    retried: int
    with_faults: int
    new_plans: int
    skipped: int
    unknown_rows: int
    unknown_nodes: list[str]
    slots: Slots | None = None
    jobs: dict[str, JobSummary] | None = None
    on_time: Punctuality | None = None
    changes: list[Change] | None = None

    def known_latency(self) -> dict[str, float]:
        return {name: value for name, value in self.latency.items() if value is not None}

    def _parts_(self) -> dict[str, object]:
        names = "run", "kind", "nodes", "scheduler", "statuses", "unit", "latency", "on_time"
        error = self.accuracy and self.accuracy.median_error
        missing = list(self.missing)
        return {name: getattr(self, name) for name in names} | {
            "median_error": error,
            "missing": missing,
            **({"incomplete": list(self.incomplete)} if self.incomplete else {}),
        }


def summarize(history: History) -> Summary:
    rounds, latencies, scenario = history.rounds, history.latencies, history.scenario
    statuses = Counter(record.status for record in rounds)
    ranked = percentiles(latencies, list(PERCENTILES.values()))
    results = len(known(latencies))
    calm = np.array([not record.disturbed for record in rounds], bool)
    missing = _by_node(record.missing for record in rounds if record.status != "failed")
    incomplete = _by_node(record.incomplete for record in rounds if record.status != "failed")
    unknown = Counter(node for record in rounds for node in record.unknown_nodes)
    return Summary(
        run=history.name,
        kind=history.kind,
        nodes=len(history.plan) if history.plan else None,
        scheduler=scenario.schedule.scheduler if scenario else None,
        timing=scenario.run.timing if scenario and history.measured else None,
        since=history.since or None,
        logged=history.logged,
        rounds=len(rounds),
        first_started_at=rounds[0].started_at or None if rounds else None,
        last_started_at=rounds[-1].started_at or None if rounds else None,
        statuses={status: statuses[status] for status in get_args(RoundStatus)},
        unit=history.unit,
        latency={
            name: value if results >= FEWEST_ROUNDS.get(name, 1) else None
            for name, value in zip(PERCENTILES, ranked, strict=False)
        },
        slowest_round=rounds[np.nanargmax(latencies)].round if ranked else None,
        accuracy=_accuracy(history, history.paired),
        undisturbed=_accuracy(history, history.paired & calm),
        missing=dict(missing[:_MOST_NAMED]),
        nodes_ever_missing=len(missing),
        incomplete=dict(incomplete[:_MOST_NAMED]),
        nodes_ever_incomplete=len(incomplete),
        errors=dict(Counter(record.error for record in rounds if record.error).most_common(3)),
        retried=sum(record.attempts > 1 for record in rounds),
        with_faults=sum(bool(record.faults) for record in rounds),
        new_plans=sum(record.replanned is not None for record in rounds),
        skipped=sum(record.skipped for record in rounds),
        unknown_rows=sum(record.unknown_rows for record in rounds),
        unknown_nodes=[node for node, _ in unknown.most_common(_MOST_NAMED)],
        slots=_slots(history),
        jobs=_jobs(history),
        on_time=_punctuality(history),
        changes=changes_of(history) or None,
    )


def _punctuality(history: History) -> Punctuality | None:
    counter, fields = SlotCounter(), ("on_time", "slot", "skipped", "status")
    if any(record.on_time is not None for record in history.rounds):
        for record in history.rounds:
            counter.add({name: getattr(record, name) for name in fields})
    return counter.counts if counter.counts.slots else None


def _accuracy(history: History, chosen: NDArray[np.bool_]) -> Accuracy | None:
    predicted = history.predictions[chosen]
    errors = history.latencies[chosen] / predicted - 1
    if not len(errors):
        return None
    typical, worst = percentiles(predicted, [0.5])[0], errors[np.argmax(abs(errors))]
    accuracy = Accuracy(len(errors), typical, float(np.median(errors)), float(worst))
    ranged = chosen & ~np.isnan(history.predicted_ranges[:, 0])
    if not ranged.any():
        return accuracy
    measured, (least, most) = history.latencies[ranged], history.predicted_ranges[ranged].T
    within = float(np.mean((least <= measured) & (measured <= most)))
    span = float(np.median(least)), float(np.median(most))
    return replace(accuracy, predicted_range_s=span, within_range=within)


def _jobs(history: History) -> dict[str, JobSummary] | None:
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    errors: dict[str, Counter[str]] = defaultdict(Counter)
    for record in history.rounds:
        for name, job in (record.jobs or {}).items():
            label = job_label(name, job.version)
            statuses[label][job.status] += 1
            if job.error not in ("", record.error):
                errors[label][job.error] += 1
    jobs = {
        name: JobSummary(
            {status: counts[status] for status in get_args(RoundStatus)},
            dict(errors[name].most_common(3)),
        )
        for name, counts in statuses.items()
    }
    return jobs or None


def _slots(history: History) -> Slots | None:
    """None where the slots say no more than the rounds do."""
    if not (history.late or history.dropped):
        return None
    final = {each.slot or each.number: each.status for each in (*history.rounds, *history.late)}
    statuses, dropped = Counter(final.values()), Counter[str]()
    for line in history.dropped:
        dropped[line.node] += line.periods
    complete, partial = statuses["complete"], statuses["partial"]
    empty = max(final, default=0) - min(final, default=1) + 1 - complete - partial
    return Slots(complete, partial, empty, len(history.late), dict(dropped.most_common()))


def _by_node(lists: Iterable[tuple[str, ...]]) -> list[tuple[str, int]]:
    """How many of the lists name each node, the most named first."""
    counts: Counter[str] = Counter()
    for nodes, rounds in Counter(lists).items():
        for node in nodes:
            counts[node] += rounds
    return sorted(counts.items(), key=lambda each: (-each[1], natural(each[0])))
