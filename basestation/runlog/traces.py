"""One round's trace, joined with its record."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import msgspec
import numpy as np

from basestation.common.text import shown
from basestation.network.tree import Network, NodeRow, build_network
from basestation.planning.hardware import has_hop_brokers
from basestation.runlog.folder import TRACES
from basestation.runlog.history import History
from basestation.runlog.schema import SECONDS, STEPS, Round, Timing, TracedNode
from basestation.runlog.since import find_round
from node_agent.errors import BadInput
from node_agent.model.rule import ROLE_NAMES


@dataclass(frozen=True)
class Trace:
    """`nodes` are in the order of `tree`, whose speeds are those that the prediction used.

    Times are timesteps from the last attempt's start, each on its own node's clock.
    """

    record: Round
    timing: Timing
    step_ms: float | None
    tree: Network
    nodes: list[TracedNode]
    booked: bool = False

    @property
    def unit(self) -> str:
        return STEPS if self.step_ms is None else SECONDS

    @property
    def scale(self) -> float:
        """A timestep, in `unit`."""
        return 1.0 if self.step_ms is None else self.step_ms / 1000

    @cached_property
    def latency(self) -> float:
        """In timesteps: as measured, or else as simulated."""
        if self.record.latency_s is None or self.step_ms is None:
            return self.finish(0)
        return self.record.latency_s / self.scale

    def role_text(self, node: int) -> str:
        return self.nodes[node].role_text if node else "root"

    def finish(self, node: int) -> float:
        entry = self.nodes[node]
        ends = [action.end for action in entry.actions or ()]
        return max([0.0, *ends, *(arrival.at for arrival in entry.arrivals)])

    def idle(self, node: int) -> float:
        """Timesteps that the node waited before it finished."""
        waited = free = 0.0
        for action in self.nodes[node].actions or ():
            waited += max(0.0, action.start - free)
            free = max(free, action.end)
        return round(waited + self.finish(node) - free, 4)


def load_trace(history: History, position: int) -> Trace:
    line, record = history.traces[position], history.rounds[position]
    where = f"{history.log.with_name(TRACES)}, round {record.round!r}"
    try:
        nodes = msgspec.json.decode(cast(msgspec.Raw, line.nodes), type=dict[str, TracedNode])
    except msgspec.DecodeError as error:
        raise BadInput(f"{where}: not a trace ({error}); remove the line") from None
    tree = build_network(
        NodeRow(node, n.parent, n.c_n, n.t_n, n.units, ROLE_NAMES.index(n.role), where)
        for node, n in nodes.items()
    )
    for node, entry in nodes.items():
        for child in {arrival.child for arrival in entry.arrivals}:
            if child not in nodes or nodes[child].parent != node:
                raise BadInput(f"{where}: {child!r} is no child of {node!r}; remove the line")
    in_order = [nodes[node] for node in tree.ids]
    return Trace(record, line.timing, line.step_ms, tree, in_order, line.booked)


def choose_round(history: History, label: str | None = None, slowest: bool = False) -> int:
    """The position of a traced round: that one, the slowest, or else the latest steady one."""
    traced = list(history.traces)
    if label is None:
        if not traced:
            raise BadInput(f"{history.name}: {why_untraced(history)}")
        if slowest:
            return traced[np.argmax(history.latencies[traced])]
        return next((at for at in traced[::-1] if not extra_traffic(history, at)), traced[-1])
    if (at := find_round(history.rounds, label)) is None:
        ends = [record.round for record in history.rounds[:1] + history.rounds[-1:]]
        fix = "its rounds go from {!r} to {!r}".format(*ends) if ends else "it has none yet"
        raise BadInput(f"{history.name} has no round {shown(label)}; {fix}")
    if at in history.traces:
        return at
    record, fix = history.rounds[at], why_untraced(history)
    if traced:
        nearest = history.rounds[min(traced, key=lambda each: abs(each - at))]
        fix = f"the nearest that has one is {nearest.round!r}"
    why = f"failed ({record.error}), so it has" if record.status == "failed" else "has"
    raise BadInput(f"{history.name}: round {record.round!r} {why} no trace; {fix}")


def extra_traffic(history: History, position: int) -> str | None:
    """What a round's measured bytes include that those of a steady round do not."""
    record, before = history.rounds[position], history.rounds[max(0, position - 1)]
    if not history.measured or record.link_bytes is None:
        return None
    new_tree = record.attempts > 1 or record.missing != before.missing
    if record.number == 1 or record.replanned or new_tree:
        return "the set-up traffic that gave nodes their places"
    # With one broker, traces are part of every round.
    if (
        position - 1 in history.traces
        and history.scenario
        and has_hop_brokers(history.scenario, history.plan)
    ):
        return "the traces of the round before"
    return None


def why_untraced(history: History) -> str:
    if not history.rounds:
        return "no round is logged yet; try again after the first"
    if all(record.status == "failed" for record in history.rounds):
        return "every round failed, and those leave no trace; see `rootward report` for the errors"
    if history.folder is None:
        return f"a bare log has no traces; give the run's folder, with its {TRACES}"
    return f"no {TRACES} holds these rounds; it may have rotated away, or not been copied"
