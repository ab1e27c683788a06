"""What is logged of a round: its record, and its trace. See docs/logs.md."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from basestation.rounds.coordinator import Verdict
from basestation.rounds.folder import FORMAT
from basestation.rounds.logfile import Record
from basestation.rounds.setup import Setup
from basestation.scenario.cells import counted, listed
from basestation.scenario.network import Network
from node_agent import rule
from node_agent.messages import Report

_MAX_REASONS = 10


def make_record(
    setup: Setup, number: int, verdict: Verdict, predicted_steps: float, step_ms: float | None
) -> Record:
    outcome, network, counts = verdict.outcome, setup.model.network, setup.counts(number)
    included = set(verdict.network.ids) - set(verdict.left_out) if outcome else set()
    everyone = (*network.ids, *network.unreachable)
    holders = [node for node in everyone if counts is None or counts[node]]
    missing = [node for node in holders if node not in included]
    started = datetime.now(UTC) - timedelta(seconds=verdict.read_s or verdict.latency_s)
    timed = outcome and setup.terms.timing != "real"
    record: Record = {
        "format": FORMAT,
        "round": setup.label(number),
        "number": number,
        "status": "failed" if outcome is None else "partial" if missing else "complete",
        "latency_s": round(verdict.latency_s, 6),
        "latency_steps": outcome.ticks / rule.TICKS if outcome and timed else None,
        "predicted_s": None if step_ms is None else round(predicted_steps * step_ms / 1000, 9),
        "predicted_steps": predicted_steps,
        "step_ms": step_ms,
        "result": outcome.result if outcome else None,
        "missing": missing,
        "attempts": verdict.attempts,
        "messages": outcome.tally.messages if outcome else 0,
        "bytes": outcome.tally.size if outcome else 0,
        "started_at": started.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    }
    hints = [f"node {node!r}: {why}" for node, why in verdict.left_out.items()][:_MAX_REASONS]
    hints += verdict.hints
    if cut_off := [node for node in missing if node not in network.index]:
        hints.append(f"no path to the root: {listed(cut_off)}")
    elif network.unreachable and setup.terms.source == "synthetic":
        hints.append(f"no path to the root, so no readings made: {listed(network.unreachable)}")
    unknown = setup.table.unknown if setup.table else None
    if unknown and number in unknown.by_round:
        record["unknown_rows"], record["unknown_nodes"] = unknown.by_round[number]
    if outcome and outcome.tally.recovered:
        record["recovered"] = outcome.tally.recovered
        hints.append(
            f"{counted(outcome.tally.recovered, 'packet')} had to be sent again; unless a link or "
            "the broker failed, the broker drops messages (Mosquitto: set max_queued_messages 0)"
        )
    optional = {"error": verdict.error, "resumed": verdict.read_s is not None, "hints": hints}
    return record | {name: value for name, value in optional.items() if value}


def make_trace(
    record: Record,
    timing: str,
    tree: Network,
    roles: Mapping[str, int],
    reports: Mapping[str, Report],
) -> Record:
    """`tree` has the parameters that the prediction used. Times are in timesteps."""

    def steps(ticks: int) -> float:
        return round(ticks / rule.TICKS, 6)

    nodes = {}
    for i, node in enumerate(tree.ids):
        entry: dict[str, Any] = {
            "parent": tree.ids[tree.parent[i]] if i else None,
            "role": rule.ROLE_NAMES[roles[node]],
            "c_n": tree.c_n[i],
            "t_n": tree.t_n[i],
            "units": tree.units[i],
        }
        if report := reports.get(node):
            children = [tree.ids[child] for child in tree.children[i]]
            entry["units"] = report.units
            entry["actions"] = [
                ["compute" if kind == rule.COMPUTE else "send", steps(start), steps(end), units]
                for kind, start, end, units in report.actions
            ]
            entry["arrivals"] = [
                [children[rank], seq, steps(at), steps(seen)]
                for rank, seq, at, seen in report.arrivals
                if rank < len(children)
            ]
        nodes[node] = entry
    shared = {name: record[name] for name in ("format", "round", "number", "latency_s")}
    return shared | {"timing": timing, "step_ms": record["step_ms"], "nodes": nodes}
