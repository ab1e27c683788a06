"""A run's latencies, cut down to what a chart can show however long the log is."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from basestation.reports.formatting import clock_time
from basestation.reports.ranks import known, percentiles
from basestation.runlog.history import History
from basestation.runlog.schema import SECONDS
from basestation.scenario.faults import fault_text

# Of one run, and of all on a page.
_MAX_COLUMNS, _ALL_COLUMNS = 500, 4000
_QUANTILES, _COLUMN_TEXT = 200, 120
# Past this ratio of the longest latency to the typical one, a linear axis shows only the longest.
_WIDE = 20


def over_time(history: History, runs: int) -> list[dict[str, Any]]:
    """A column for each round, or for each stretch of rounds with its extremes and events."""
    count = len(history.rounds)
    size = max(1, math.ceil(count / min(_MAX_COLUMNS, _ALL_COLUMNS // runs)))
    starts = range(0, count, size)
    return [
        _column(history, start, min(count, start + size)) | deadline
        for start, deadline in zip(starts, _deadlines(history, starts), strict=True)
    ]


def _deadlines(history: History, positions: range) -> Iterator[dict[str, float]]:
    """That of each round, which a service's change may have moved."""
    by_stage: dict[int, float | None] = {}
    for at in positions:
        then = history.as_of(history.rounds[at])
        stage = then.earlier.number if then.earlier else 0
        if stage not in by_stage:
            by_stage[stage] = then.scenario.schedule.deadline_s if then.scenario else None
        deadline_s = by_stage[stage]
        yield {"deadline": deadline_s} if deadline_s and history.unit == SECONDS else {}


def _column(history: History, start: int, end: int) -> dict[str, Any]:
    rounds = history.rounds[start:end]
    statuses = [record.status for record in rounds]
    plans = [record.replanned for record in rounds if record.replanned]
    # A fault that lasts is in every record that it touched, but is marked where it began.
    struck = [
        fault_text(fault)
        for at, record in enumerate(rounds, start)
        for fault in record.faults
        if not at or fault not in history.rounds[at - 1].faults
    ]
    least, most = history.predicted_ranges[start:end].T
    column = {
        "at": start,
        "count": end - start,
        "first": str(rounds[0].round)[:_COLUMN_TEXT],
        "last": str(rounds[-1].round)[:_COLUMN_TEXT] if len(rounds) > 1 else "",
        "started": clock_time(rounds[0].started_at) if history.measured else "",
        "latency": _short(percentiles(history.latencies[start:end], [0, 0.5, 1])),
        "predicted": _short(percentiles(history.predictions[start:end], [0.5])),
        "range": _short([*percentiles(least, [0.5]), *percentiles(most, [0.5])]),
        "partial": statuses.count("partial"),
        "failed": statuses.count("failed"),
        "late": sum(record.on_time is False and record.status != "failed" for record in rounds),
        "retried": sum(record.attempts > 1 for record in rounds),
        "faulty": any(record.faults for record in rounds),
        "faults": _few(struck),
        "plans": _few([f"{new.reason}; roles changed: {new.roles_changed}" for new in plans]),
        "changes": _few([change for record in rounds for change in record.changes]),
        "errors": _few([record.error for record in rounds if record.error]),
    }
    return {name: value for name, value in column.items() if value or name in ("at", "first")}


def _few(texts: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    more = [f"and {len(distinct) - 3:,} more"] if len(distinct) > 3 else []
    return [text[:_COLUMN_TEXT] for text in distinct[:3]] + more


def _short(values: list[float]) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def distribution(history: History, peers: list[History]) -> dict[str, Any] | None:
    """Runs with the same unit share their axes and bins, so that the eye can compare them."""
    own = known(history.latencies)
    if not len(own):
        return None
    alike = [known(peer.latencies) for peer in peers if peer.unit == history.unit]
    least = min(values.min() for values in alike if len(values))
    most = max(values.max() for values in alike if len(values))
    typical = min(np.median(values) for values in alike if len(values))
    logarithmic = bool(least > 0 and most > _WIDE * typical)
    # Rounds that all take the same time still need a bin with a width.
    margin = 0.0 if most - least > 1e-4 * most else 0.01 * most or 1.0
    spaced = np.geomspace if logarithmic else np.linspace
    bins = min(60, 12 + 2 * math.isqrt(max(map(len, alike))))
    edges = spaced(max(0.0, least - margin), most + margin, bins + 1)
    return {
        "logarithmic": logarithmic,
        "edges": edges.tolist(),
        "counts": np.histogram(own, edges)[0].tolist(),
    }


def done_by(history: History) -> list[float | None]:
    """The time by which each even share of all rounds was done. None where failed rounds keep
    that share from being reached."""
    count, ranked = len(history.rounds), np.sort(known(history.latencies))
    ranks = (max(1, math.ceil(count * step / _QUANTILES)) for step in range(_QUANTILES + 1))
    return [_short([ranked[rank - 1]])[0] if rank <= len(ranked) else None for rank in ranks]


def slowest(history: History) -> dict[str, Any] | None:
    if len(known(history.latencies)) < 2:
        return None
    at = int(np.nanargmax(history.latencies))
    label = str(history.rounds[at].round)[:_COLUMN_TEXT]
    return {"at": at, "round": label, "latency": history.latencies[at]}
