"""A run's faults, failures, retries, resends, changes and new plans, as a searchable list."""

from collections.abc import Iterator
from typing import Any

from basestation.common.text import counted, listed
from basestation.reports.formatting import MAX_TEXT
from basestation.runlog.history import History
from basestation.runlog.schema import Round
from basestation.scenario.faults import fault_text

_MOST_OF_A_KIND = 300


def events(history: History, runs: int) -> dict[str, Any]:
    """An event that goes on from one round to the next is listed once, with its last round.

    Each kind keeps its latest events, so that a crowd of one kind cannot push out another."""
    rounds = history.rounds
    spans: dict[str, list[list[Any]]] = {}
    lasting: dict[tuple[str, str], list[Any]] = {}
    for at, record in enumerate(rounds):
        if not (record.disturbed or record.recovered or record.replanned or record.changes):
            continue
        for kind, text in _happenings(record):
            span = lasting.get((kind, text))
            if span and span[1] >= at - 1:
                span[1] = at
            else:
                lasting[kind, text] = span = [at, at, text]
                spans.setdefault(kind, []).append(span)
    most = _MOST_OF_A_KIND if runs <= 4 else _MOST_OF_A_KIND // 6
    kept = [
        {
            "at": first,
            "last": last,
            "rounds": [str(rounds[at].round)[:MAX_TEXT] for at in dict.fromkeys((first, last))],
            "kind": kind,
            "text": text[:MAX_TEXT],
        }
        for kind, alike in spans.items()
        for first, last, text in alike[-most:]
    ]
    return {
        "list": sorted(kept, key=lambda event: event["at"]),
        "omitted": sum(map(len, spans.values())) - len(kept),
    }


def _happenings(record: Round) -> Iterator[tuple[str, str]]:
    for fault in record.faults:
        yield "fault", fault_text(fault)
    if record.status == "failed":
        yield "failed", record.error or "no result"
    else:
        for name, job in (record.jobs or {}).items():
            if job.status == "failed":
                yield "failed", f"job {name}: {job.error}"
        if record.missing:
            yield "partial", f"missing {listed(record.missing, 5)}"
        if record.incomplete:
            yield "partial", f"incomplete {listed(record.incomplete, 5)}"
    if record.attempts > 1:
        yield "retried", f"{record.attempts} attempts"
    if record.recovered:
        yield "resent", f"{counted(record.recovered, 'packet')} sent again"
    if record.changes:
        yield "change", "; ".join(record.changes)
    if record.replanned:
        yield "new plan", record.replanned.reason
