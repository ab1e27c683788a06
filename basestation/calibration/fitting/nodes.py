"""Fits the nodes' speeds to the times of their reduces, which each node took on its own clock."""

import statistics
from collections import defaultdict
from typing import NamedTuple

from basestation.calibration.fitting.contents import contents_of
from basestation.calibration.fitting.draft import Draft, short
from basestation.calibration.fitting.sizes import made_by_node
from basestation.reports.explain.replay import traced_units
from basestation.runlog.traces import Trace
from node_agent.model.partials import partial_of

# A node has a speed of its own if it differs from the others by this factor and these seconds.
# One reduce can take twice as long as the next, so few traces must show more.
_CLEAR_IN_FEW, _CLEAR_IN_MANY, _MANY_TRACES, _CLEAR_S = 1.7, 1.25, 5, 0.002
_PASSES = 3
_COSTS = ("reading_s", "lift_s", "reduce_s", "fan_in_s", "finish_s")


class _Timed(NamedTuple):
    """A reduce: its real seconds, and the model's."""

    node: int
    job: int
    seconds: float
    given_s: float


class NodeFit(NamedTuple):
    """`shown` are the nodes that reduced, and `own` those that differ from the others."""

    draft: Draft
    shown: set[int]
    own: set[int]


def fit_nodes(draft: Draft, traces: list[Trace], others: list[Trace]) -> NodeFit:
    """`others`, such as a run's first round, may be slow, but can deny that a node stands out."""
    own, shown = dict[int, float](), set[int]()
    for _ in range(_PASSES):
        timed = [_timed(draft, trace) for trace in traces]
        by_trace = list(map(_ratios, timed))
        shown = {node for ratios in by_trace for node in ratios}
        ratio = {n: statistics.median(r[n] for r in by_trace if n in r) for n in shown}
        common = _usual(ratio)
        witnesses = [*by_trace, *(_ratios(_timed(draft, trace)) for trace in others)]
        new = {
            node: ratio[node] / common
            for node in shown - {0}
            if node in own or _stands_out(node, witnesses, timed)
        }
        own |= new
        draft = draft.slower_nodes(common, ratio.get(0, 1.0), new)
        if draft.scenario.jobs:
            draft = _fit_jobs(draft, [x for trace in traces for x in _timed(draft, trace)])
    return NodeFit(draft, shown, set(own))


def _timed(draft: Draft, trace: Trace) -> list[_Timed]:
    """The model's times are those of `physical/agent.py`."""
    units = traced_units(trace)
    jobs, made, timed = draft.model(units).jobs, made_by_node(draft, units), []
    for node, held, seconds in contents_of(trace).reduces:
        costs, points = jobs[held.job].hardware, made[held.job][node].points
        assert costs is not None
        lifts = min(held.raw, 1)
        work_s = costs.reduce_s + held.raw * costs.reading_s + lifts * costs.lift_s
        work_s += costs.fan_in_s * max(len(held.partials) + lifts - 2, 0)
        work_s += sum(partial_of(points, n)[1] for n in (*held.partials, held.readings))
        handover_s = (2 * costs.handling_s(node) + costs.waking_s(node)) * costs.reduces_apart
        # The handover is a guess too, and must not explain all of the time.
        seconds = max(seconds - handover_s, seconds / 4)
        given_s = work_s * costs.slowness(draft.network, node)
        if seconds > 0 and given_s > 0:
            timed.append(_Timed(node, held.job, seconds, given_s))
    return timed


def _ratios(timed: list[_Timed]) -> dict[int, float]:
    """Each node's real time over the model's."""
    real, given = defaultdict[int, float](float), defaultdict[int, float](float)
    for each in timed:
        real[each.node] += each.seconds
        given[each.node] += each.given_s
    return {node: real[node] / given[node] for node in real}


def _usual(ratios: dict[int, float]) -> float:
    """Of two nodes, the faster is taken for the usual one."""
    below_root = [ratio for node, ratio in ratios.items() if node]
    middle = statistics.median_low(below_root or [1.0])
    alike = [x for x in below_root if 1 / _CLEAR_IN_FEW < x / middle < _CLEAR_IN_FEW]
    return statistics.median(alike or [middle])


def _stands_out(node: int, witnesses: list[dict[int, float]], timed: list[list[_Timed]]) -> bool:
    """In three traces of four, against the other nodes of the same trace."""
    seen = sorted(ratios[node] / _usual(ratios) for ratios in witnesses if node in ratios)
    clear = _CLEAR_IN_MANY if len(seen) >= _MANY_TRACES else _CLEAR_IN_FEW
    low, high = seen[len(seen) // 4], seen[-1 - len(seen) // 4]
    seconds = sum(each.seconds for trace in timed for each in trace if each.node == node)
    gained_s = abs(1 - 1 / statistics.median(seen)) * seconds / len(timed)
    return (low > clear or high < 1 / clear) and gained_s > _CLEAR_S


def _fit_jobs(draft: Draft, timed: list[_Timed]) -> Draft:
    """How the time divides between several jobs.

    The root is another machine, and must not change the costs of nodes that did not reduce.
    """
    below_root = [each for each in timed if each.node]
    for job in {each.job for each in below_root}:
        own = [each for each in below_root if each.job == job]
        factor = sum(each.seconds for each in own) / sum(each.given_s for each in own)
        keys = vars(draft.job(job))
        costs = {name: short(keys[name] * factor) for name in _COSTS if keys[name]}
        merge_s = tuple(short(each * factor) for each in keys["merge_s"])
        draft = draft.with_job(job, merge_s=merge_s, **costs)
    return draft
