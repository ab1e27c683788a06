"""The `local` scheduler's two sweeps for a physical scenario, in seconds and bytes.

A node cannot simulate links that it does not know, so it reckons with flows. Its data has crossed
its link once the link has had time for all of it, and the last of it has been ready and crossed.
Where links are shared, a subtree also needs the sum of the times for which it keeps them busy.
"""

import math
from collections import deque
from typing import NamedTuple

from node_agent.model import rule
from node_agent.model.config import Costs, NodeParams
from node_agent.model.partials import partial_of
from node_agent.scheduler.pareto import Merit, best_few, combinations


class _Flow(NamedTuple):
    """What a node would send: by `finish_s`, `raw` readings and `partials` of `folded` more."""

    finish_s: float
    busy_s: float
    messages: float
    raw: float
    partials: float
    folded: float
    partial_bytes: float


class _Option(NamedTuple):
    role: int
    picks: tuple[int, ...]
    flow: _Flow


_OPTIONS = 6
_SIZE = len(_Flow._fields)
# No sum of the numbers that come over the network can then overflow.
_MOST = 1e30


def summarize(params: NodeParams, costs: Costs, below: list[list[float]]) -> list[float]:
    offered = _offer(params, costs, below)
    return [float(x) for n in range(_OPTIONS) for x in offered[min(n, len(offered) - 1)].flow]


def choose(
    params: NodeParams, costs: Costs, pick: float | None, below: list[list[float]]
) -> tuple[int, tuple[int, ...]]:
    """The node's role, and the option of each child. `pick` is its own, or None at the root."""
    if pick is None:
        tried = _try_all(params, costs, below, (rule.ROOT,))
        taken = min(tried, key=lambda option: _merit(costs, option.flow))
    else:
        offered = _offer(params, costs, below)
        taken = offered[min(max(int(pick), 0), len(offered) - 1)]
    return taken.role, taken.picks


def _offer(params: NodeParams, costs: Costs, below: list[list[float]]) -> list[_Option]:
    tried = _try_all(params, costs, below, (rule.RELAY, rule.HOLD))
    merits = [_merit(costs, option.flow) for option in tried]
    return [tried[i] for i in best_few(merits, range(len(tried)), _OPTIONS, 1)]


def _try_all(
    params: NodeParams, costs: Costs, below: list[list[float]], roles: tuple[int, ...]
) -> list[_Option]:
    offers = [_read_summary(summary) for summary in below]
    merits = [[_merit(costs, flow) for flow in offer] for offer in offers]
    return [
        _Option(role, picks, _try(params, costs, role, [*map(list.__getitem__, offers, picks)]))
        for picks in combinations(merits, _OPTIONS**2)
        for role in roles
    ]


def _try(params: NodeParams, costs: Costs, role: int, below: list[_Flow]) -> _Flow:
    own = _Flow(0, 0, math.ceil(params.units / params.job.packet), params.units, 0, 0, 0)
    totals = map(math.fsum, zip(own, *below, strict=True))
    _, busy_s, messages, raw, partials, folded, size = totals
    ready_s = max((flow.finish_s for flow in below), default=0.0)
    if role != rule.RELAY and raw + folded:
        size, merge_s = partial_of(costs.partials, raw + folded)
        ready_s = _reduced_at(params, costs, merge_s, below)
        messages, raw, partials, folded = 1, 0, 1, raw + folded
    messages = max(messages, 1)
    link_s = (raw * costs.reading_bytes + size) * costs.byte_s + messages * costs.message_s
    link_s *= role != rule.ROOT
    finish_s = max(link_s, ready_s + link_s / messages) + costs.delay_s
    return _Flow(finish_s, busy_s + link_s, messages, raw, partials, folded, size)


def _reduced_at(params: NodeParams, costs: Costs, merge_s: float, below: list[_Flow]) -> float:
    """What has come is reduced while the rest is on its way. A reduce takes all that has come."""
    ready_s = merge_s
    if params.units:
        ready_s += params.units * costs.reading_s + costs.lift_s
    waiting = deque(sorted(below))
    while waiting:
        begin_s = max(ready_s, waiting[0].finish_s)
        # The node's own partial is one input, and all raw readings make another.
        inputs, has_raw = 1.0, False
        while waiting and waiting[0].finish_s <= begin_s:
            flow = waiting.popleft()
            work_s = _work_s(costs, flow)
            ready_s = max(ready_s + work_s, flow.finish_s + work_s / max(flow.messages, 1))
            inputs += flow.partials
            has_raw |= flow.raw > 0
        if has_raw:
            inputs += 1
            ready_s += costs.lift_s
        ready_s += 2 * merge_s + costs.fan_in_s * max(inputs - 2, 0)
    return ready_s


def _work_s(costs: Costs, flow: _Flow) -> float:
    """The time to take in its readings and partials, at the speed of the node that gets them."""
    _, merge_s = partial_of(costs.partials, flow.folded / max(flow.partials, 1))
    return flow.raw * costs.reading_s + flow.partials * merge_s


def _merit(costs: Costs, flow: _Flow) -> Merit:
    lateness = flow.finish_s + flow.busy_s * costs.shared
    return Merit(lateness, flow.raw * costs.reading_bytes + flow.partial_bytes)


def _read_summary(summary: list[float]) -> list[_Flow]:
    """A short offer is padded with its last option, so dropping repeats keeps the numbering."""
    numbers = [min(max(number, 0.0), _MOST) for number in summary[: _OPTIONS * _SIZE]]
    flows = [_Flow(*numbers[at : at + _SIZE]) for at in range(0, len(numbers), _SIZE)]
    while len(flows) > 1 and flows[-1] == flows[-2]:
        flows.pop()
    return flows
