"""The model of a traced round, with the speeds that its nodes showed rather than were given."""

import math
import statistics
from dataclasses import replace

from basestation.network.tree import Network
from basestation.planning.model import Model, build_model
from basestation.rounds.speeds import slowdowns
from basestation.runlog.schema import ticks
from basestation.runlog.traces import Trace
from basestation.scenario.keys import Scenario

# Time taken over time predicted, by node; a node that never did the thing has no entry.
Factors = dict[int, float]
KINDS = ("compute", "send")


def replay_model(
    trace: Trace, scenario: Scenario, plan: Network | None
) -> tuple[Model, dict[str, Factors]]:
    """Also the factors by which the trace's speeds were seen to be off."""
    tree = trace.tree
    seen = _factors(trace, build_model(scenario, tree))
    if trace.timing == "real":
        c_n = _like_the_others(tree.c_n, seen["compute"])
        t_n = _like_the_others(tree.t_n, seen["send"])
    else:
        t_n = tuple(t * seen["send"].get(node, 1) for node, t in enumerate(tree.t_n))
        c_n = tuple(_compute_time(trace, node, seen, plan) for node in range(len(tree)))
    return build_model(scenario, replace(tree, c_n=c_n, t_n=t_n)), seen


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
