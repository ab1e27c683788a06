"""One HTML file with its data, styles and scripts. Users' text is in it only as JSON."""

import base64
import hashlib
from importlib import resources
from string import Template
from typing import Any

from basestation.reports import summary_text
from basestation.reports.comparison import HEADER, comparison
from basestation.reports.formatting import amount
from basestation.reports.page import charts
from basestation.reports.page.accuracy import accuracy
from basestation.reports.page.events import events
from basestation.reports.page.job_results import job_results
from basestation.reports.page.timelines import timelines, to_script
from basestation.reports.page.trees import places_of, tree_data
from basestation.reports.summary import Summary
from basestation.runlog.history import History
from basestation.runlog.traces import choose_round, why_untraced
from node_agent.errors import BadInput

OPENING = '<!doctype html>\n<html lang="en" data-generator="rootward">'
_MAX_RUNS = 24
# Of the page's 10 MB, what its data may take.
_ROOM = 9_500_000
_SCRIPTS = (
    *("drawing", "axes", "legend", "settings", "choice", "saving", "cursor", "figure"),
    *("latency", "spread", "comparison", "accuracy", "lists", "results", "events"),
    *("layout", "tree-picture", "tree", "rows", "timeline-picture", "timeline", "main"),
)


def render(histories: list[History], summaries: list[Summary], label: str | None) -> str:
    if len(histories) > _MAX_RUNS:
        raise BadInput(f"a page holds up to {_MAX_RUNS} runs; give fewer, or use --summary-csv")
    runs = [
        _run(history, summary, histories)
        for history, summary in zip(histories, summaries, strict=True)
    ]
    room = (_ROOM - len(to_script(runs))) // len(runs)
    for run, history in zip(runs, histories, strict=True):
        run |= _rounds(history, label, room)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_asset("page.css"),
        data=to_script(
            {"runs": runs, "comparison": {"header": HEADER, "rows": comparison(summaries)}}
        ),
        script=script,
    )


def _asset(name: str) -> str:
    return (resources.files(__package__) / "web" / name).read_text(encoding="utf-8")


def _run(history: History, summary: Summary, peers: list[History]) -> dict[str, Any]:
    return {
        "name": summary.run,
        "about": summary_text.about(summary),
        "facts": [fact for fact in summary_text.facts(summary) if fact[0] != "latency"],
        "figures": [
            [p, value, amount(value, summary.unit)] for p, value in summary.known_latency().items()
        ],
        "unit": summary.unit,
        "measured": history.measured,
        "rounds": summary.rounds,
        "columns": charts.over_time(history, len(peers)),
        "distribution": charts.distribution(history, peers),
        "doneBy": charts.done_by(history),
        "failed": summary.statuses["failed"],
        "slowest": charts.slowest(history),
        "accuracy": accuracy(history),
        "results": job_results(history, len(peers)),
        "events": events(history, len(peers)),
    }


def _rounds(history: History, label: str | None, room: int) -> dict[str, Any]:
    """The timelines, or else the planned tree and the reason that there are none."""
    why = why_untraced(history)
    if history.traces or label is not None:
        chosen = choose_round(history, label)
        if traces := timelines(history, chosen, room):
            return {"traces": traces, "chosen": chosen, "traced": len(history.traces)}
        why = "the trace is too large for the page; `rootward explain --trace` exports it"
    network = history.plan
    plan = tree_data(network, places_of(network), network) if network else None
    return {"traces": [], "untraced": why, "plan": plan if len(to_script(plan)) < room else None}
