"""Rounds and summaries as CSV, and the care that every output file gets."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from basestation.common.files import check_output
from basestation.reports.ranks import PERCENTILES
from basestation.reports.summary import Summary
from basestation.runlog.history import History
from basestation.runlog.schema import SECONDS, STEPS
from basestation.scenario.faults import fault_text
from node_agent.errors import BadInput

ROUNDS = (
    *("run", "round", "number", "status", "started_at", "latency_s", "latency_steps"),
    *("predicted_s", "predicted_steps", "failed_after_s", "attempts", "messages", "bytes"),
    *("missing_count", "missing", "faults", "replanned", "error", "incomplete"),
)
SUMMARIES = (
    *("run", "kind", "nodes", "scheduler", "timing", "rounds", "complete", "partial", "failed"),
    *(f"{name}_{unit}" for unit in (SECONDS, STEPS) for name in PERCENTILES),
    *("median_error", "worst_error", "missing", "incomplete"),
)


def check_targets(
    targets: Mapping[str, tuple[Path | None, str | Sequence[str]]],
    histories: Iterable[History],
    force: bool,
) -> None:
    """Each option's file, and how our own such files begin: those may be written again."""
    inputs = [file for history in histories for file in history.files()]
    taken = {file.resolve(): "a run" for file in inputs}
    for option, (path, opening) in targets.items():
        if path is None:
            continue
        if path.resolve() in taken:
            raise BadInput(f"{path} belongs to {taken[path.resolve()]}; give {option} another file")
        taken[path.resolve()] = option
        check_output(path, inputs, force or _begins(path, opening))


def csv_opening(header: Sequence[str]) -> tuple[str, ...]:
    """Version 0.1.0 wrote no `incomplete` column."""
    earlier = [name for name in header if name != "incomplete"]
    return tuple(",".join(names) + "\r\n" for names in (header, earlier))


def _begins(path: Path, opening: str | Sequence[str]) -> bool:
    if not path.is_file():
        return False
    openings = tuple(map(str.encode, (opening,) if isinstance(opening, str) else opening))
    with path.open("rb") as file:
        return file.read(max(map(len, openings))).startswith(openings)


def _as_json(nodes: Collection[str]) -> str | None:
    return json.dumps(nodes, ensure_ascii=False) if nodes else None


def round_rows(history: History) -> Iterator[list[Any]]:
    for record in history.rounds:
        failed = record.status == "failed"
        yield [
            *(history.name, record.round, record.number, record.status, record.started_at),
            *((None, None) if failed else (record.latency_s, record.latency_steps)),
            *(record.predicted_s, record.predicted_steps, record.latency_s if failed else None),
            *(record.attempts, record.messages, record.bytes, len(record.missing)),
            _as_json(record.missing),
            "; ".join(map(fault_text, record.faults)) if record.faults else None,
            record.replanned and record.replanned.reason,
            record.error,
            _as_json(record.incomplete),
        ]


def summary_row(summary: Summary) -> list[Any]:
    accuracy = summary.accuracy
    return [
        *(summary.run, summary.kind, summary.nodes, summary.scheduler, summary.timing),
        *(summary.rounds, *summary.statuses.values()),
        *(
            summary.latency.get(name) if unit == summary.unit else None
            for unit in (SECONDS, STEPS)
            for name in PERCENTILES
        ),
        *((accuracy.median_error, accuracy.worst_error) if accuracy else (None, None)),
        *map(_as_json, (summary.missing, summary.incomplete)),
    ]
