"""The results of runs as one tidy table, with the last record of each slot."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from basestation.common.writing import write_csv
from basestation.outputs.tidy import TidyRow, grouping, rows, statuses
from basestation.runlog.folder import LATE
from basestation.runlog.history import History
from basestation.runlog.reader import Line, read_lines
from basestation.runlog.schema import Label, RoundStatus

RESULTS = ("run", "slot", "slot_at", "round", "status", *TidyRow._fields)


class _Job(msgspec.Struct):
    status: RoundStatus


class _Result(Line, kw_only=True):
    """`result` stays JSON until its rows are written, which takes far less memory."""

    round: Label
    status: RoundStatus
    number: int = 0
    slot: int = 0
    slot_at: str = ""
    started_at: str = ""
    result: msgspec.Raw = msgspec.Raw(b"null")
    jobs: dict[str, _Job] | None = None


def write_results(path: Path, histories: Iterable[History]) -> None:
    write_csv(path, RESULTS, (row for history in histories for row in _table(history)))


def _table(history: History) -> Iterator[tuple[Any, ...]]:
    grouped = grouping(history.scenario)
    for line in _last_records(history):
        record = {
            "status": line.status,
            "jobs": msgspec.to_builtins(line.jobs),
            "result": json.loads(bytes(line.result)),
        }
        slot = history.name, line.slot, line.slot_at or line.started_at, line.round
        by_job, values = statuses(record), list(rows(record, grouped))
        # A job without a result gets an empty row, so that its gap shows.
        answered = {row.job for row in values}
        values += [TidyRow(job, "", "", None) for job in by_job if job not in answered]
        yield from ((*slot, by_job[row.job], *row) for row in values)


def _last_records(history: History) -> list[_Result]:
    live = _read(history.log)
    for position, line in enumerate(live, 1):
        line.number = line.number or position
        line.slot = line.slot or line.number
    late = _read(history.folder / LATE) if history.folder else []
    if history.since:
        numbers = {record.number for record in history.rounds}
        live = [line for line in live if line.number in numbers]
        late = [line for line in late if live and line.slot >= live[0].slot]
    # Logs that were joined by hand repeat their slots, and none of those rounds may be lost.
    replacing = {line.slot: line for line in late}
    kept = [line for line in live if line.slot not in replacing]
    return sorted([*kept, *replacing.values()], key=lambda line: line.slot)


def _read(log: Path) -> list[_Result]:
    return read_lines(log, _Result)  # type: ignore[type-var]
