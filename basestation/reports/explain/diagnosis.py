"""What held a round up. `explain` and the page both take their answer from `diagnose`.

Nothing stands out if the largest cause has under 5%, or is `overhead`, `untraced` or `links` with
under 25%.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from basestation.common.text import counted, listed, shown
from basestation.reports.explain.attribution import Attribution, Cause, Charge, total_time
from basestation.reports.explain.critical_path import CriticalPath, Piece, time_by
from basestation.reports.explain.link_times import with_link_times
from basestation.reports.formatting import amount, percent
from basestation.runlog.history import History
from basestation.runlog.traces import Trace

DISTURBANCES = ("fault", "retries", "resends")
# The least share of a round that makes a bottleneck of one node or disturbance, and of what is
# pooled from all along the path.
_NODE_STANDS_OUT, _CAUSE_STANDS_OUT = 0.05, 0.25


@dataclass(frozen=True)
class Diagnosis:
    """`share` is the part of the round that went to the `cause`. `node` is set only if the cause
    is a node. `faults` are the injected faults that have a part in it."""

    cause: Cause
    node: str | None
    share: float
    faults: list[str]
    text: str


def diagnose(history: History, trace: Trace, path: CriticalPath) -> tuple[Diagnosis, list[Piece]]:
    """Also the pieces of the path that went to the cause."""
    attribution = Attribution(history, trace, path)
    charge = _heaviest(attribution)
    node = None if charge.node is None else trace.tree.ids[charge.node]
    text = " ".join([*_sentences(trace, attribution, charge), *_jobs(path)])
    diagnosis = Diagnosis(
        charge.cause, node, attribution.share(charge), attribution.faults(charge), text
    )
    return diagnosis, attribution.pieces.get(charge, [])


def _heaviest(attribution: Attribution) -> Charge:
    ranked = sorted(attribution.pieces, key=attribution.share, reverse=True)
    for charge in ranked:
        # An unusual delay matters even beside a node that is slower in every round.
        if charge.cause in DISTURBANCES and attribution.share(charge) >= _CAUSE_STANDS_OUT:
            return charge
    for charge in ranked[:1]:
        pooled = charge.cause not in ("node", *DISTURBANCES)
        if attribution.share(charge) >= (_CAUSE_STANDS_OUT if pooled else _NODE_STANDS_OUT):
            return charge
    return Charge("none")


def _sentences(trace: Trace, attribution: Attribution, charge: Charge) -> Iterator[str]:
    if charge.cause == "none":
        yield "Bottleneck: none stands out. The time is spread along the critical path."
    else:
        subject, share = _subject(trace, attribution, charge), percent(attribution.share(charge))
        headline = f"Bottleneck: {subject}, {share} of the round"
        pieces = attribution.pieces[charge]
        if charge.node is None:
            yield f"{headline}. {_reason(trace, charge.cause, pieces)}"
        else:
            yield f"{headline}: {_node_times(trace, charge.node, pieces)}"
    if charge.cause != "fault" and (faults := attribution.faults(charge)):
        yield f"The round was slowed by {_named(faults)}."
    for other in attribution.pieces:
        notable = other != charge and attribution.share(other) >= _NODE_STANDS_OUT
        if notable and other.cause in DISTURBANCES:
            subject = _subject(trace, attribution, other)
            yield f"Another {percent(attribution.share(other))} went to {subject}."


def _jobs(path: CriticalPath) -> Iterator[str]:
    shares = [f"{job} {percent(time / path.length)}" for job, time in time_by("job", path.pieces)]
    if shares:
        yield f"The critical path by job: {', '.join(shares)}."


def _subject(trace: Trace, attribution: Attribution, charge: Charge) -> str:
    if charge.node is not None:
        return f"node {shown(trace.tree.ids[charge.node])} ({trace.role_text(charge.node)})"
    if charge.cause == "fault":
        return _named(attribution.faults(charge))
    return {"links": "the shared links", "untraced": "unknown"}.get(charge.cause, charge.cause)


def _named(faults: list[str]) -> str:
    return f"the fault{'s' * (len(faults) > 1)} {listed(faults, 3)}"


def _node_times(trace: Trace, node: int, pieces: list[Piece]) -> str:
    times = sorted(CriticalPath(pieces, [node]).by_kind().items(), key=lambda each: -each[1])
    parts = [f"{kind} {amount(time * trace.scale, trace.unit)}" for kind, time in times if time]
    idle = with_link_times(trace).idle(node) * trace.scale if node else 0
    waited = amount(idle, trace.unit)
    if not idle or f"waiting {waited}" in parts:
        return f"{', '.join(parts)}."
    return f"{', '.join(parts)}; in the whole round it waited {waited}."


def _reason(trace: Trace, cause: Cause, pieces: list[Piece]) -> str:
    match cause:
        case "fault":
            *others, last = dict.fromkeys(piece.kind for piece in pieces)
            kinds = f"{', '.join(others)} and {last}" if others else last
            return f"On the critical path, that time counts as {kinds}."
        case "retries":
            return f"The round took {trace.record.attempts} attempts."
        case "resends":
            return f"The round waited for {counted(trace.record.recovered, 'lost packet')}."
        case "links":
            return "Packets hold up one another there, so no one sender is the cause."
        case "untraced":
            return "That part of the path has no trace."
    return "That time went to the network, the brokers or the hosts." + _worst_hop(trace, pieces)


def _worst_hop(trace: Trace, pieces: list[Piece]) -> str:
    tree, hops = trace.tree, time_by("node", pieces)
    node, time = hops[0] if hops else (None, 0.0)
    if not node or time <= total_time(pieces) / 2:
        return ""
    sender, receiver = shown(tree.ids[node]), shown(tree.ids[tree.parent[node]])
    return f" Most of it was on the way from node {sender} to node {receiver}."
