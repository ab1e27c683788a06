"""Where a round's time went, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from basestation.common.text import counted, shown
from basestation.display.notebook import Rows, tabular
from basestation.planning.advice.whatif import UPGRADES, Gain, objective_of, try_changes
from basestation.planning.model import CLEAR, Factors, Model, Schedule
from basestation.protocol.round import is_disturbed
from basestation.reports.changes import change_notes
from basestation.reports.explain.busiest_link import BusiestLink, busiest_link
from basestation.reports.explain.circumstances import circumstances
from basestation.reports.explain.critical_path import CriticalPath, Piece, critical_path
from basestation.reports.explain.diagnosis import DISTURBANCES, Diagnosis, diagnose
from basestation.reports.explain.link_times import busy_times, with_link_times
from basestation.reports.explain.replay import replay, tells_jobs_apart
from basestation.reports.formatting import amount
from basestation.runlog.history import History
from basestation.runlog.schema import Label
from basestation.runlog.stored_stages import SCENARIO
from basestation.runlog.traces import Trace, extra_traffic
from basestation.scenario.keys import ScheduleKeys
from node_agent.model.rule import COMPUTE, SEND


@dataclass(frozen=True)
class Bottleneck:
    """The node that the diagnosis names. `idle` is its wait in the whole round."""

    node: str
    role: str
    share: float
    times: dict[str, float]
    idle: float


@tabular
@dataclass(frozen=True)
class Explanation:
    """Times are in `unit`. `gains` hold the best change of each kind, best first, as means of
    `draws` simulated rounds; they are None if the run cannot be simulated,
    or if a fault, retries or resends took most of the round. `bottleneck` is None unless the
    `diagnosis` names a node. `links_busy` has the busy time of each link that takes real time, by
    the node that sends."""

    run: str
    round: Label
    status: str
    measured: bool
    unit: str
    latency: float
    predicted: float | None
    path: list[str]
    times: dict[str, float]
    shares: dict[str, float]
    root_idle: float
    diagnosis: Diagnosis
    bottleneck: Bottleneck | None
    busiest_link: BusiestLink | None
    links_busy: dict[str, float] | None
    gains: list[Gain] | None
    draws: int
    notes: list[str]

    def _parts_(self) -> dict[str, object]:
        return vars(self) | {"gains": Rows(self.gains or ()), "notes": Rows(self.notes)}


def explain_round(history: History, trace: Trace) -> Explanation:
    path, record, ids = critical_path(trace), trace.record, trace.tree.ids
    hints = history.hints.get(record.round, [])
    diagnosis, pieces = diagnose(history, trace, path)
    notes = [*circumstances(trace, path), *(f"Hint: {hint}" for hint in hints)]
    if extra := extra_traffic(history, history.rounds.index(record)):
        notes.append(f"The bytes include {extra}, so a steady round carries less.")
    gains, draws, made = None, 0, None
    if diagnosis.cause in DISTURBANCES and diagnosis.share > 0.5:
        notes.append("No faster node or link would save such delays: remove their cause first.")
    elif history.scenario is None:
        notes.append(f"Changes cannot be simulated without the run's {SCENARIO}.")
    elif not tells_jobs_apart(trace, history.scenario):
        notes.append("Changes cannot be simulated, since this trace does not tell the jobs apart.")
    else:
        outage = any(fault.get("kind") != "slow" for fault in record.faults)
        disturbed = outage or is_disturbed(record.attempts, record.recovered, hints)
        made, factors = replay(trace, history.scenario, history.plan, disturbed)
        if disturbed and trace.timing == "real":
            notes.append("The round was disturbed, so the simulator takes no link's speed from it.")
        gains, draws, limits = _simulate(trace, path, made, history.scenario.schedule)
        # A node that a fault held up was not slow.
        surprises = () if diagnosis.cause == "fault" else _surprises(trace, made.model, factors)
        notes = [*surprises, *notes, *limits]
    return Explanation(
        run=history.name,
        round=record.round,
        status=record.status,
        measured=history.measured,
        unit=trace.unit,
        latency=trace.latency * trace.scale,
        predicted=record.predicted_s if history.measured else None,
        path=[ids[node] for node in path.nodes],
        times=path.by_kind(trace.scale),
        shares={kind: time / (path.length or 1) for kind, time in path.by_kind().items()},
        root_idle=trace.idle(0) * trace.scale,
        diagnosis=diagnosis,
        bottleneck=_bottleneck(trace, diagnosis, pieces),
        busiest_link=busiest_link(history, trace, made),
        links_busy=busy_times(trace),
        gains=gains,
        draws=draws,
        notes=[*notes, *change_notes(history, record), *_slower_round(history, trace)],
    )


def _bottleneck(trace: Trace, diagnosis: Diagnosis, pieces: list[Piece]) -> Bottleneck | None:
    if diagnosis.node is None:
        return None
    node = trace.tree.index[diagnosis.node]
    role, idle = trace.role_text(node), with_link_times(trace).idle(node) * trace.scale
    times = CriticalPath(pieces, [node]).by_kind(trace.scale)
    return Bottleneck(diagnosis.node, role, diagnosis.share, times, idle)


def _simulate(
    trace: Trace, path: CriticalPath, made: Schedule, keys: ScheduleKeys
) -> tuple[list[Gain] | None, int, list[str]]:
    tree, model, budget, limits = trace.tree, made.model, keys.budget, []
    heaviest = [node for node, _ in path.by_node()]
    # A child that reduces relieves its parent.
    suspects = [each for node in heaviest for each in (node, *tree.children[node][:8])]
    trial = try_changes(made, objective_of(model, keys), suspects, ("role", *UPGRADES), budget)
    if trial is None:
        return None, 0, ["This round is too large to simulate changes of it."]
    if trial.nodes_tried < len(tree):
        limits.append(
            f"Changes were tried on {trial.nodes_tried:,} of {len(tree):,} nodes: those on or "
            "near the path, and those that carry most."
        )
    if budget is not None:
        limits.append(f"New roles keep to the budget of {counted(budget, 'reducing node')}.")
    if trace.timing == "real" and trace.timing != model.timing:
        limits.append("With real timing, speeds are estimated from this round: gains are rough.")
    mean = amount(trial.before * trace.scale, trace.unit)
    if not trial.before / CLEAR <= (trace.finish(0) or trace.latency) <= trial.before * CLEAR:
        limits.append(
            f"The simulator's mean for this tree is {mean}, which is far from this round."
        )
    gains = [
        replace(gain, before=gain.before * trace.scale, after=gain.after * trace.scale)
        for gain in trial.gains
        if trace.timing != "real" or _is_borne_out(gain, path)
    ]
    return gains, trial.draws, limits


def _is_borne_out(gain: Gain, path: CriticalPath) -> bool:
    """An upgrade cannot save more of the latency than the round spent on that kind of work.

    With real timing the simulator may be wrong about a speed: small packets show none of a link.
    """
    if gain.kind == "role" or gain.objective != "latency":
        return True
    spent = path.by_kind()["computing" if gain.kind == "node" else "sending"]
    return spent >= gain.share * path.length


def _surprises(trace: Trace, model: Model, factors: Factors) -> Iterator[str]:
    """Without a step of the user's, real times cannot be held against c_n and t_n."""
    if trace.timing == "real" and trace.record.predicted_s is None:
        return
    for kind, verb in ((COMPUTE, "Computing"), (SEND, "Sending")):
        slow = sorted((-f, node) for (node, of), f in factors.items() if of == kind and f > CLEAR)
        named = [f"{shown(trace.tree.ids[node])} ({-f:.3g}x)" for f, node in slow[:3]]
        others = f" and {len(slow) - 3:,} more" if len(slow) > 3 else ""
        if slow and kind == SEND and model.shares_links:
            yield (
                f"Sending took {-slow[0][0]:.3g} times as long as calibrated. The links are "
                "shared, so the trace does not show which of them is the cause."
            )
        elif slow:
            yield f"{verb} took longer than predicted on node {', '.join(named)}{others}."


def _slower_round(history: History, trace: Trace) -> Iterator[str]:
    at = int(np.nanargmax(history.latencies))
    if (latency := history.latencies[at]) > CLEAR * trace.latency * trace.scale:
        label, took = history.rounds[at].round, amount(latency, history.unit)
        hint = "; --slowest explains it" if at in history.traces else ", but has no trace"
        yield f"Round {label} was the slowest, at {took}{hint}."
