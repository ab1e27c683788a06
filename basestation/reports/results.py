"""The results of runs as one tidy table, with the last record of each slot."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from basestation.outputs.tidy import TidyRow, grouping, rows, statuses, through_stages
from basestation.reports.result_lines import ResultLine, with_late
from basestation.runlog.folder import LATE
from basestation.runlog.history import History
from basestation.runlog.reader import read_lines

RESULTS = (
    "run",
    "slot",
    "slot_at",
    "round",
    "status",
    *("job", "group", "field", "value", "node", "at", "frequency_hz"),
)


def result_rows(history: History) -> Iterator[tuple[Any, ...]]:
    grouped = through_stages(grouping(history.scenario), history.stages)
    for line in _last_records(history):
        record = line.as_record()
        slot = history.name, line.slot, line.slot_at or line.started_at, line.round
        by_job, values = statuses(record), list(rows(record, grouped))
        # A job without a result gets an empty row, so that its gap shows.
        answered = {row.job for row in values}
        values += [TidyRow(job, "", "", None) for job in by_job if job not in answered]
        for row in values:
            named = row.job, row.group, row.field, row.value
            yield *slot, by_job[row.job], *named, row.node_text, row.at, row.frequency_hz


def _last_records(history: History) -> list[ResultLine]:
    live = _read(history.log)
    for position, line in enumerate(live, 1):
        line.number = line.number or position
        line.slot = line.slot or line.number
    late = _read(history.folder / LATE) if history.folder else []
    if history.since:
        numbers = {record.number for record in history.rounds}
        live = [line for line in live if line.number in numbers]
        late = [line for line in late if live and line.slot >= live[0].slot]
    return with_late(live, late)


def _read(log: Path) -> list[ResultLine]:
    return read_lines(log, ResultLine)  # type: ignore[type-var]
