"""The model of a traced round, with the speeds that its nodes showed rather than were given."""

import math
import statistics
from dataclasses import replace

from basestation.network.tree import Network, build_network
from basestation.planning.model import Model, build_model
from basestation.planning.physical.hardware import is_physical
from basestation.rounds.prediction.physical_speeds import observed_factors
from basestation.rounds.prediction.speeds import CLEAR, slowdowns
from basestation.runlog.schema import ticks
from basestation.runlog.traces import Trace
from basestation.scenario.keys import Scenario
from node_agent.model import rule
from node_agent.protocol.messages import NodeTrace

# Time taken over time predicted, by node; a node that never did the thing has no entry.
Factors = dict[int, float]
KINDS = ("compute", "send")


def replay_model(
    trace: Trace, scenario: Scenario, plan: Network | None, disturbed: bool = False
) -> tuple[Model, dict[str, Factors]]:
    """Also the factors by which the trace's speeds were seen to be off.

    In a `disturbed` round, a packet's time on a real link says nothing of that link's speed.
    """
    if is_physical(scenario):
        return _on_hardware(trace, scenario, plan, disturbed)
    tree = trace.tree
    seen = _factors(trace, build_model(scenario, tree))
    if trace.timing == "real":
        if disturbed:
            seen["send"] = {}
        c_n = _like_the_others(tree.c_n, seen["compute"])
        t_n = _like_the_others(tree.t_n, seen["send"])
    else:
        t_n = tuple(t * seen["send"].get(node, 1) for node, t in enumerate(tree.t_n))
        c_n = tuple(_compute_time(trace, node, seen, plan) for node in range(len(tree)))
    return build_model(scenario, replace(tree, c_n=c_n, t_n=t_n)), seen


def _on_hardware(
    trace: Trace, scenario: Scenario, plan: Network | None, disturbed: bool
) -> tuple[Model, dict[str, Factors]]:
    tree, seen = trace.tree, {kind: Factors() for kind in KINDS}
    if plan and plan.index.keys() >= tree.index.keys():
        # A trace does not say what the links are.
        rows = (
            plan.row(plan.index[row.id])._replace(
                parent=row.parent, c_n=row.c_n, t_n=row.t_n, units=row.units, role=row.role
            )
            for row in map(tree.row, range(len(tree)))
        )
        tree = replace(build_network(rows), mesh=plan.mesh)
        if trace.record.latency_s is not None:
            tree = _as_calibrated(tree, trace, plan)
    assert tree.roles is not None
    model, number = build_model(scenario, tree), trace.record.number
    for (node, kind), factor in observed_factors(
        model, tree.roles, number, _reports(trace)
    ).items():
        if not (1 / CLEAR <= factor <= CLEAR or (disturbed and kind == rule.SEND)):
            seen[KINDS[kind]][tree.index[node]] = factor
    c_n = tuple(c * seen["compute"].get(node, 1) for node, c in enumerate(tree.c_n))
    t_n = tuple(t * seen["send"].get(node, 1) for node, t in enumerate(tree.t_n))
    return replace(model, network=replace(tree, c_n=c_n, t_n=t_n)), seen


def _as_calibrated(tree: Network, trace: Trace, plan: Network) -> Network:
    """Without what the basestation had come to believe, wherever this trace can speak for itself.

    It cannot for a node that did not compute, and the plan does not know an adopted node's link.
    """
    c_n, t_n = list(tree.c_n), list(tree.t_n)
    for i, node in enumerate(tree.ids):
        planned, entry = plan.index[node], trace.nodes[trace.tree.index[node]]
        if any(action.kind == "compute" for action in entry.actions or ()):
            c_n[i] = plan.c_n[planned]
        if entry.parent == plan.row(planned).parent:
            t_n[i] = plan.t_n[planned]
    return replace(tree, c_n=tuple(c_n), t_n=tuple(t_n))


def _reports(trace: Trace) -> dict[str, NodeTrace]:
    tree, reports = trace.tree, {}
    rank = {tree.ids[child]: n for children in tree.children for n, child in enumerate(children)}
    for node, entry in zip(tree.ids, trace.nodes, strict=True):
        if entry.actions is not None:
            actions = [action.in_ticks() for action in entry.actions]
            arrivals = [(rank[each.child], 0, 0, ticks(each.at)) for each in entry.arrivals]
            reports[node] = NodeTrace(0, 0, entry.units, actions, arrivals, 0)
    return reports


def _factors(trace: Trace, model: Model) -> dict[str, Factors]:
    factors: dict[str, Factors] = {kind: {} for kind in KINDS}
    arrivals: list[list[int]] = [[] for _ in trace.nodes]
    for entry in trace.nodes:
        for arrival in entry.arrivals:
            arrivals[trace.tree.index[arrival.child]].append(ticks(arrival.at))
    for node, (params, entry) in enumerate(zip(model.node_params, trace.nodes, strict=True)):
        actions = (action.in_ticks() for action in entry.actions or ())
        ends = arrivals[node] if trace.timing == "real" else None
        for kind, factor in slowdowns(params, trace.record.number, actions, ends).items():
            factors[KINDS[kind]][node] = factor
    return factors


def _like_the_others(speeds: tuple[float, ...], factors: Factors) -> tuple[float, ...]:
    usual = statistics.median(factors.values() or [1.0])
    return tuple(speed * factors.get(node, usual) for node, speed in enumerate(speeds))


def _compute_time(trace: Trace, node: int, seen: dict[str, Factors], plan: Network | None) -> float:
    """A relay shows none, yet a new role would meet it. A fault may say what it is; failing
    that, a node that sends slowly is taken to be slow."""
    name, c_n = trace.tree.ids[node], trace.tree.c_n[node]
    if node in seen["compute"]:
        return c_n * seen["compute"][node]
    faults = (fault for fault in trace.record.faults if fault.get("node") == name)
    slowing = [fault for fault in faults if isinstance(fault.get("factor"), int | float)]
    if slowing and plan and name in plan.index:
        factor = math.prod(f["factor"] for f in slowing if f.get("only") != "send")
        return float(plan.c_n[plan.index[name]] * factor)
    return c_n * seen["send"].get(node, 1)
