"""What is logged of a round: its record, and its trace. See docs/logs.md."""

import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import cast

from basestation.common.text import counted, listed
from basestation.network.tree import Network
from basestation.planning.prepared import PreparedRun
from basestation.protocol.round import RoundResult
from basestation.runlog.schema import (
    RoleName,
    Round,
    RoundStatus,
    RoundTrace,
    Timing,
    TracedAction,
    TracedArrival,
    TracedNode,
    steps,
)
from basestation.scenario.planned import SOURCES
from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.protocol.messages import NodeTrace

_MAX_REASONS = 10


def timestamp(wall: float) -> str:
    moment = datetime.fromtimestamp(wall, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def make_record(
    prepared: PreparedRun,
    number: int,
    round_result: RoundResult,
    predicted_steps: float,
    step_ms: float | None,
) -> Round:
    root_result, network, counts = (
        round_result.root_result,
        prepared.model.network,
        prepared.counts(number),
    )
    included = set(round_result.network.ids) - set(round_result.left_out) if root_result else set()
    everyone = (*network.ids, *network.outside)
    holders = [node for node in everyone if counts is None or counts[node]]
    missing = [node for node in holders if node not in included]
    started_at = timestamp(time.time() - round_result.latency_s)
    timed = root_result and prepared.config.timing != "real"
    incomplete = [node for node in everyone if node in round_result.incomplete]
    reasons = *round_result.left_out.items(), *round_result.incomplete.items()
    hints = [f"node {node!r}: {why}" for node, why in reasons[:_MAX_REASONS]]
    hints += round_result.hints
    if prepared.lacking_source:
        hints.append(
            "this result is from synthetic readings, though the plan was made for "
            f"{SOURCES[prepared.lacking_source]}; give --readings or --sensor"
        )
    unreachable = set(network.unreachable)
    if cut_off := [node for node in missing if node in unreachable]:
        hints.append(f"no path to the root: {listed(cut_off)}")
    elif network.unreachable and prepared.config.source == "synthetic":
        hints.append(f"no path to the root, so no readings made: {listed(network.unreachable)}")
    hints += _tree_hints(network, round_result.network, missing)
    unknown = prepared.table.unknown if prepared.table else None
    unknown_rows, unknown_nodes = (unknown.by_round if unknown else {}).get(number, (0, []))
    skipped = root_result.tally.skipped if root_result else 0
    if recovered := root_result.tally.recovered if root_result else 0:
        hints.append(
            f"{counted(recovered, 'packet')} had to be sent again; unless a "
            "link or the broker failed, the broker drops messages "
            "(Mosquitto: set max_queued_messages 0)"
        )
    status: RoundStatus = "partial" if missing or incomplete else "complete"
    return Round(
        round=prepared.label(number),
        number=number,
        slot=round_result.slot or number,
        slot_at=started_at,
        status=status if root_result else "failed",
        latency_s=round(round_result.latency_s, 6),
        latency_steps=root_result.ticks / rule.TICKS if root_result and timed else None,
        predicted_s=None if step_ms is None else round(predicted_steps * step_ms / 1000, 9),
        predicted_steps=predicted_steps,
        step_ms=step_ms,
        result=root_result.result if root_result else None,
        missing=tuple(missing),
        incomplete=tuple(incomplete),
        attempts=round_result.attempts,
        messages=root_result.tally.messages if root_result else 0,
        bytes=root_result.tally.size if root_result else 0,
        started_at=started_at,
        skipped_readings=prepared.table.skipped.get(number, 0) if prepared.table else skipped,
        unknown_rows=unknown_rows,
        unknown_nodes=tuple(unknown_nodes),
        recovered=recovered,
        error=round_result.error or "",
        hints=tuple(hints),
    )


def is_on_time(prepared: PreparedRun, record: Round, held_s: float = 0.0) -> bool | None:
    """Whether the round, begun `held_s` late, had a result by the deadline. None without one."""
    if (deadline_s := prepared.scenario.schedule.deadline_s) is None:
        return None
    if record.latency_s is not None:
        return record.status != "failed" and held_s + record.latency_s <= deadline_s
    check_timed(prepared)
    hardware = prepared.model.hardware
    step_s = hardware.step_s if hardware else (record.step_ms or 0) / 1000
    seconds = (record.latency_steps or record.predicted_steps or 0) * step_s
    # A simulated latency is the last attempt's alone, so it cannot show a retried round in time.
    return record.status != "failed" and record.attempts == 1 and seconds <= deadline_s


def check_timed(prepared: PreparedRun) -> None:
    """A simulation in bare timesteps cannot be held against a deadline."""
    scenario = prepared.scenario
    if scenario.schedule.deadline and not (prepared.model.hardware or scenario.run.step_ms):
        raise BadInput(
            "a deadline needs a scenario in seconds; set step_ms, or run `rootward calibrate`"
        )


def _tree_hints(planned: Network, tree: Network, missing: list[str]) -> Iterator[str]:
    if pruned := [node for node in missing if node in planned.pruned]:
        yield f"pruned by a plan in which they had no readings: {listed(pruned)}; plan again"
    if planned.mesh and not planned.spare_links and len(tree) < len(planned):
        rows = map(tree.row, range(len(tree)))
        moved = [row.id for row in rows if row.parent != planned.row(planned.index[row.id]).parent]
        if moved:
            yield f"only the tree's links are built, so an ancestor adopted {listed(moved)}"


def make_trace(
    record: Round,
    timing: str,
    tree: Network,
    roles: Mapping[str, int],
    reports: Mapping[str, NodeTrace],
) -> RoundTrace:
    """`tree` has the parameters that the prediction used. Times are in timesteps."""
    nodes = {}
    for i, node in enumerate(tree.ids):
        parent = tree.ids[tree.parent[i]] if i else None
        role = cast(RoleName, rule.ROLE_NAMES[roles[node]])
        nodes[node] = entry = TracedNode(parent, role, tree.c_n[i], tree.t_n[i], tree.units[i])
        entry.trigger = tree.trigger[i] if tree.trigger else None
        entry.flush = tree.flush[i] if tree.flush else None
        if report := reports.get(node):
            children = [tree.ids[child] for child in tree.children[i]]
            entry.units = report.units
            entry.trigger = report.trigger or entry.trigger
            entry.flush = entry.flush if report.flush is None else report.flush / rule.TICKS
            entry.actions = list(map(TracedAction.of, report.actions))
            entry.arrivals = [
                TracedArrival(children[rank], seq, steps(at), steps(seen))
                for rank, seq, at, seen in report.arrivals
                if rank < len(children)
            ]
    return RoundTrace(
        round=record.round,
        number=record.number,
        latency_s=record.latency_s,
        timing=cast(Timing, timing),
        step_ms=record.step_ms,
        nodes=nodes,
    )
