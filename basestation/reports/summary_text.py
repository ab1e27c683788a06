"""Summaries in words, for the terminal and for the page."""

import itertools
from collections.abc import Iterator

from basestation.common.text import counted, listed, short_name, shown
from basestation.reports.changes import compared
from basestation.reports.formatting import amount, clock_time, percent
from basestation.reports.ranks import FEWEST_ROUNDS
from basestation.reports.summary import Accuracy, Summary

_MOST_CHANGES = 5


def about(summary: Summary) -> str:
    kind = "basestation's log" if summary.kind == "basestation" else summary.kind
    words = [
        kind,
        summary.nodes and counted(summary.nodes, "node"),
        summary.scheduler and f"scheduler {short_name(summary.scheduler)}",
        summary.timing and f"{summary.timing} timing",
    ]
    return ", ".join(word for word in words if isinstance(word, str))


def facts(summary: Summary) -> Iterator[tuple[str, str]]:
    """Headings and their texts."""
    yield "rounds", _rounds(summary)
    for name, job in (summary.jobs or {}).items():
        counts = ", ".join(f"{n:,} {status}" for status, n in job.statuses.items() if n)
        yield "job", f"{name}: {counts}"
        for error, count in job.errors.items():
            yield "", f"{error[:300]} ({counted(count, 'round')})"
    if summary.first_started_at and summary.last_started_at and summary.kind != "simulated":
        first, last = (_time(at) for at in (summary.first_started_at, summary.last_started_at))
        yield "started", first if first == last else f"{first.removesuffix(' UTC')} to {last}"
    if summary.rounds:
        yield "latency", _latency(summary)
    if summary.on_time:
        yield "deadline", str(summary.on_time)
    if summary.latency and summary.kind != "simulated":
        yield "predicted", _prediction(summary)
    if summary.accuracy and summary.undisturbed and summary.undisturbed != summary.accuracy:
        calm = summary.undisturbed
        rounds = counted(calm.rounds, "complete round")
        yield "", f"{_errors(calm)} in the {rounds} with no fault or retry"
    if summary.accuracy and summary.accuracy.predicted_range_s:
        least, most = (amount(end, summary.unit) for end in summary.accuracy.predicted_range_s)
        within = percent(summary.accuracy.within_range or 0)
        yield "range", f"predicted {least} to {most}; {within} of the rounds lay within theirs"
    changes = summary.changes or []
    if earlier := changes[:-_MOST_CHANGES]:
        yield "change", f"{len(earlier):,} earlier ones are in changes.jsonl"
    for change in changes[-_MOST_CHANGES:]:
        yield "change", f"slot {change.slot:,}, round {change.round:,}: {'; '.join(change.what)}"
        yield "", compared(change, summary.unit)
    if summary.missing:
        yield "missing", _nodes(summary.missing, summary.nodes_ever_missing)
    if summary.incomplete:
        yield "incomplete", _nodes(summary.incomplete, summary.nodes_ever_incomplete)
    if slots := summary.slots:
        counts = f"{slots.complete:,} complete, {slots.partial:,} partial, {slots.empty:,} empty"
        yield "slots", f"{counts}, with the late records of {counted(slots.late, 'slot')}"
        if slots.dropped:
            yield "dropped", f"readings of {_by_node(slots.dropped)}; see dropped.jsonl"
    if summary.unknown_rows:
        rows = counted(summary.unknown_rows, "row")
        yield "left out", f"{rows} of unknown nodes, such as {listed(summary.unknown_nodes)}"
    if events := _events(summary):
        yield "events", events
    for error, count in summary.errors.items():
        yield "error", f"{error[:300]} ({counted(count, 'round')})"


def summary_lines(summary: Summary) -> list[str]:
    return [
        f"{summary.run}: {about(summary)}",
        *(f"  {heading:<10} {text}" for heading, text in facts(summary)),
    ]


def _rounds(summary: Summary) -> str:
    if not summary.logged:
        return "none logged yet"
    total = f"{summary.rounds:,}"
    total += f" of {summary.logged:,}, {summary.since}" if summary.since else ""
    statuses = ", ".join(f"{count:,} {status}" for status, count in summary.statuses.items())
    return f"{total}: {statuses}" if summary.rounds else total


def _time(stamp: str) -> str:
    return f"{clock_time(stamp)} UTC" if stamp.endswith("Z") else stamp


def _latency(summary: Summary) -> str:
    if not summary.latency:
        return "no round has a result"
    known = summary.known_latency()
    figures = (f"{name} {amount(value, summary.unit)}" for name, value in known.items())
    text = f"{', '.join(figures)} (round {summary.slowest_round})"
    if unknown := [name for name in FEWEST_ROUNDS if name not in known]:
        text += f"; too few rounds for {' or '.join(unknown)}"
    return text + "; failed rounds left out" * bool(summary.statuses["failed"])


def _prediction(summary: Summary) -> str:
    if (accuracy := summary.accuracy) is None:
        return "not in seconds: the run has no step_ms"
    return f"p50 {amount(accuracy.predicted_p50_s, summary.unit)}; {_errors(accuracy)}"


def _errors(accuracy: Accuracy) -> str:
    return f"measured {accuracy.median_error:+.2%} (median), {accuracy.worst_error:+.2%} (worst)"


def _nodes(rounds: dict[str, int], ever: int) -> str:
    most = list(rounds.items())
    text = "; ".join(
        f"{listed(node for node, _ in alike)} in {counted(count, 'round')}"
        for count, alike in itertools.groupby(most, lambda each: each[1])
    )
    others = ever - len(most)
    return f"{text}; and {counted(others, 'other node')}" if others else text


def _events(summary: Summary) -> str:
    events = [
        (summary.with_faults, "round", " with faults"),
        (summary.retried, "round", " retried"),
        (summary.new_plans, "new plan", ""),
        (summary.skipped, "period", " skipped"),
    ]
    return ", ".join(counted(count, thing) + rest for count, thing, rest in events if count)


def _by_node(dropped: dict[str, int], most: int = 10) -> str:
    """The nodes come with those first that lost most."""
    nodes = list(dropped)
    parts = [f"{counted(dropped[node], 'period')} on {shown(node)}" for node in nodes[:most]]
    if nodes[most:]:
        periods = counted(sum(dropped[node] for node in nodes[most:]), "period")
        parts.append(f"{periods} on {counted(len(nodes) - most, 'other node')}")
    return ", ".join(parts)
