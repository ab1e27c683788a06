"""Fits the nodes' speeds to the times of their reduces, which each node took on its own clock."""

import statistics
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from basestation.calibration.fitting.contents import contents_of
from basestation.calibration.fitting.draft import Draft, short
from basestation.calibration.fitting.sizes import made_by_node
from basestation.reports.explain.replay import traced_units
from basestation.runlog.traces import Trace
from node_agent.model.partials import partial_of

# A node has a speed of its own if it differs from the others by this factor and these seconds.
# One reduce can take twice as long as the next, so few traces must show more.
_CLEAR_IN_FEW, _CLEAR_IN_MANY, _MANY_TRACES, _CLEAR_S = 1.7, 1.25, 5, 0.002
# The measured proportions between a job's costs count as much as this many reduces.
_TRUST = 0.3
_PASSES = 3
_OF_READINGS, _OF_PARTIALS = ("reading_s", "lift_s"), ("reduce_s", "fan_in_s", "finish_s")


class _Timed(NamedTuple):
    """A reduce: its real seconds, and the model's for its raw readings and for its partials."""

    node: int
    job: int
    seconds: float
    reading_s: float
    merging_s: float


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
        reading_s = held.raw * costs.reading_s + lifts * costs.lift_s
        merging_s = costs.reduce_s + costs.fan_in_s * max(len(held.partials) + lifts - 2, 0)
        merging_s += sum(partial_of(points, n)[1] for n in (*held.partials, held.readings))
        handover_s = (2 * costs.handling_s(node) + costs.waking_s(node)) * costs.reduces_apart
        # The handover is a guess too, and must not explain all of the time.
        seconds = max(seconds - handover_s, seconds / 4)
        slowness = costs.slowness(draft.network, node)
        if seconds and slowness * (reading_s + merging_s):
            timed.append(
                _Timed(node, held.job, seconds, reading_s * slowness, merging_s * slowness)
            )
    return timed


def _ratios(timed: list[_Timed]) -> dict[int, float]:
    """Each node's real time over the model's."""
    real, given = defaultdict[int, float](float), defaultdict[int, float](float)
    for each in timed:
        real[each.node] += each.seconds
        given[each.node] += each.reading_s + each.merging_s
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
    """How the time divides between the jobs, and between their readings and their partials.

    The root is another machine, and must not change the costs of nodes that did not reduce.
    """
    for job in {each.job for each in timed if each.node}:
        rows = np.array([each[2:] for each in timed if each.node and each.job == job])
        given = rows[:, 1:].sum(axis=1)
        # A reduce that was held up must not decide, nor many that take no time.
        usual = rows[:, 0].sum() / given.sum() if draft.scenario.jobs else 1.0
        ratios = np.clip(rows[:, 0] / given / usual, 1 / _CLEAR_IN_FEW, _CLEAR_IN_FEW)
        weights = np.sqrt(given / given.mean())
        shares = rows[:, 1:] / given[:, None] * weights[:, None]
        normal = shares.T @ shares + _TRUST * np.eye(2)
        changes = np.linalg.solve(normal, shares.T @ (weights * (ratios - 1)))
        split = np.clip(1 + changes, 0.5, 2)
        of_readings, of_partials = usual * split * given.sum() / (rows[:, 1:] @ split).sum()
        keys = vars(draft.job(job))
        factors = dict.fromkeys(_OF_READINGS, of_readings) | dict.fromkeys(
            _OF_PARTIALS, of_partials
        )
        costs = {name: short(keys[name] * factor) for name, factor in factors.items() if keys[name]}
        merge_s = tuple(short(each * of_partials) for each in keys["merge_s"])
        draft = draft.with_job(job, merge_s=merge_s, **costs)
    return draft
