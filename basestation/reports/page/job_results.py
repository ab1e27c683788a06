"""Each job's results over time, cut down to what a chart can show however long the log is."""

import math
from typing import Any

from basestation.outputs.tidy import grouping, rows, statuses, through_stages
from basestation.reports.formatting import MAX_TEXT, clock_time
from basestation.reports.page.result_lists import LONGEST_SERIES, is_drawable, origin, result_lists
from basestation.reports.page.sampling import sample_slots
from basestation.reports.result_lines import ResultLine
from basestation.runlog.history import History
from basestation.runlog.stages import job_of

_MAX_COLUMNS = 200
# Of all runs on a page.
_ALL_SERIES, _ALL_LIST_BYTES = 240, 3_000_000

# A value, and where and when it was read, if the result says so.
Point = tuple[float, str]
Series = dict[tuple[str, str], dict[int, list[Point]]]


def job_results(history: History, runs: int) -> dict[str, Any] | None:
    """A column for each slot or stretch of slots. Of a long log, every `stride`th slot is read."""
    read, stride = sample_slots(history, runs)
    width = math.ceil(len(read) / _MAX_COLUMNS)
    grouped = through_stages(grouping(history.scenario), history.stages)
    jobs: dict[str, Series] = {}
    lacking: dict[str, set[int]] = {}
    for position, line in enumerate(read):
        column = position // width
        record = line.as_record()
        for job, status in statuses(record).items():
            jobs.setdefault(job, {})
            if status != "complete":
                lacking.setdefault(job, set()).add(column)
        for row in rows(record, grouped, LONGEST_SERIES):
            if is_drawable(row.value):
                series = jobs.setdefault(row.job, {}).setdefault((row.group, row.title), {})
                series.setdefault(column, []).append((row.value, origin(row)))
    lists, all_fit = result_lists(read, grouped, _ALL_LIST_BYTES // runs)
    if not (lists or any(jobs.values())):
        return None
    starts, most = read[::width], max(2, _ALL_SERIES // runs // len(jobs))

    def placed(position: int) -> dict[str, Any]:
        return {"round": _label(read[position], history), "column": position // width}

    return {
        "stride": stride,
        "width": width,
        "allListed": all_fit and stride == 1,
        "columns": [
            {
                "first": _label(line, history),
                "started": clock_time(line.slot_at or line.started_at) if history.measured else "",
            }
            for line in starts
        ],
        "jobs": [
            {"name": _title(job)[:MAX_TEXT], "lacking": sorted(lacking.get(job, ()))}
            | _drawn(series, len(starts), most)
            | {"listed": [each | placed(at) for at, each in sorted(lists.get(job, {}).items())]}
            for job, series in jobs.items()
        ],
    }


def _title(label: str) -> str:
    name, version = job_of(label)
    return name if version == 1 else f"{name or 'the job'}, version {version}"


def _label(line: ResultLine, history: History) -> str:
    """A slot that had no live round has the round 0."""
    only_late = history.late and not line.round
    return f"slot {line.slot}" if only_late else str(line.round)[:MAX_TEXT]


def _drawn(series: Series, columns: int, most: int) -> dict[str, Any]:
    drawn = []
    for (group, field), points in list(series.items())[:most]:
        shown = [_extremes(points.get(column, [])) for column in range(columns)]
        origins = [[where for _, where in column] for column in shown]
        drawn.append(
            {
                "name": ": ".join(filter(None, (group[-MAX_TEXT:], field[-MAX_TEXT:]))),
                "field": field[-MAX_TEXT:],
                "values": [[value for value, _ in column] for column in shown],
                "origins": origins if any(map(any, origins)) else None,
            }
        )
    return {"series": drawn, "omitted": len(series) - len(drawn)}


def _extremes(points: list[Point]) -> list[Point]:
    """The median, and for several values also the least and the greatest."""
    ranked = sorted(points)
    return [ranked[(len(ranked) - 1) // 2], ranked[0], ranked[-1]] if points[1:] else points
