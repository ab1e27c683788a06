"""The `local` scheduler: one sweep up the tree and one down, two messages a link.

Going up, a node tries its roles on what its children offer, and offers its parent a few options
in turn: for each, when its data would arrive. The root takes the combination that it would finish
first. Going down, each node learns which of its options was taken, which fixes its role and the
option of each child. A node knows only its own parameters and its neighbours' messages.
"""

import itertools
import math
from typing import NamedTuple

from node_agent.model import rule
from node_agent.model.config import NodeParams
from node_agent.model.stream import room_needed, write_stream
from node_agent.scheduler import physical
from node_agent.scheduler.pareto import (
    LEAST_JITTER,
    Merit,
    best_few,
    combinations,
    lateness,
    useful_roles,
)
from node_agent.scheduler.sweeps import Choice, Sweeps

_OPTIONS = 6
# An option is told as bursts, each its first arrival, its last arrival and its units; and then
# as the numbers of messages that the node and its whole subtree send.
_BURSTS = 6
_OPTION_SIZE = _BURSTS * 3 + 2
SUMMARY_SIZE = _OPTIONS * _OPTION_SIZE
ADVICE_SIZE = 1

# A longer stream is tried in larger packets, which bounds a node's work.
_MOST_PACKETS = 64

_Stream = list[tuple[int, int]]


class _Messages(NamedTuple):
    own: int
    subtree: int


class _Option(NamedTuple):
    role: int
    picks: tuple[int, ...]
    sent: _Stream
    messages: _Messages


def summarize(params: NodeParams, below: list[list[float]]) -> list[float]:
    """What a node tells its parent, given what its children told it."""
    if params.costs:
        summary = physical.summarize(params, params.costs, below)
        return summary + [0] * (SUMMARY_SIZE - len(summary))
    told = [
        [*_to_bursts(option.sent), *map(float, option.messages)] for option in _offer(params, below)
    ]
    return [number for n in range(_OPTIONS) for number in told[min(n, len(told) - 1)]]


def choose(
    params: NodeParams, above: list[float] | None, below: list[list[float]]
) -> tuple[Choice, list[list[float]]]:
    """A node's role, and its advice to each child. `above` is None at the root."""
    if params.costs:
        role, picks = physical.choose(params, params.costs, above[0] if above else None, below)
        return Choice(role), [[float(pick)] for pick in picks]
    if above is None:
        tried = _try_all(params, below, is_root=True)
        taken = min(
            tried, key=lambda each: each.sent[-1][0] + params.message * each.messages.subtree
        )
    else:
        offered = _offer(params, below)
        taken = offered[_whole(above[0], len(offered) - 1)]
    return Choice(taken.role), [[float(pick)] for pick in taken.picks]


SWEEPS = Sweeps(
    summarize, choose, lambda told: len(told) == SUMMARY_SIZE, lambda told: len(told) == ADVICE_SIZE
)


def _offer(params: NodeParams, below: list[list[float]]) -> list[_Option]:
    tried = _try_all(params, below, is_root=False)
    merits = [_merit(params, option.sent, option.messages) for option in tried]
    return [tried[i] for i in best_few(merits, range(len(tried)), _OPTIONS, params.job.packet)]


def _try_all(params: NodeParams, below: list[list[float]], is_root: bool) -> list[_Option]:
    params = params._replace(jitter=max(params.jitter, round(LEAST_JITTER * rule.JITTER_ONE)))
    offers = [_read_summary(summary, params) for summary in below]
    merits = [[_merit(params, *told) for told in offer] for offer in offers]
    tried = []
    for picks in combinations(merits, _OPTIONS**2):
        picked = [offer[n] for offer, n in zip(offers, picks, strict=True)]
        arrivals = sorted(row for stream, _ in picked for row in stream)
        load = params.units + sum(units for _, units in arrivals)
        roles = useful_roles(params, load, not below)
        if below:
            # What `reduce` does hangs on the order of near ties, which one try cannot foresee.
            roles = roles[:2]
        for role in (rule.ROOT,) if is_root else roles:
            sent = _try(params, role, arrivals, load)
            messages = _count(params, role, sent, [messages for _, messages in picked])
            tried.append(_Option(role, picks, sent, messages))
    return tried


def _count(params: NodeParams, role: int, sent: _Stream, below: list[_Messages]) -> _Messages:
    if not params.message:
        return _Messages(0, 0)
    # A long stream was tried in larger packets than it would be sent in.
    own = sum(max(1, math.ceil(units / params.job.packet)) for _, units in sent)
    if role == rule.RELAY:
        # Bursts hide small packets, which a relay passes on one by one.
        own = max(own, sum(each.own for each in below) + (params.units > 0))
    return _Messages(own, own + sum(each.subtree for each in below))


def _try(params: NodeParams, role: int, arrivals: _Stream, load: int) -> _Stream:
    """What the node would send, on the jitter of round 0, which no run has."""
    if (packet := math.ceil(load / _MOST_PACKETS)) > params.job.packet:
        params = params._replace(job=params.job._replace(packet=packet))
    end, room = len(arrivals), [0] * room_needed(len(arrivals), load, params.job.packet)
    times, sizes = [at for at, _ in arrivals] + room, [units for _, units in arrivals] + room
    last = write_stream(params, role, rule.jitter_key(params, 0), times, sizes, 0, end)
    return list(zip(times[end:last], sizes[end:last], strict=True))


def _merit(params: NodeParams, stream: _Stream, messages: _Messages) -> Merit:
    units = sum(units for _, units in stream)
    mean_arrival = sum(at * units for at, units in stream) / max(units, 1)
    return Merit(lateness(stream[-1][0], mean_arrival) + params.message * messages.subtree, units)


def _to_bursts(stream: _Stream) -> list[float]:
    """Cut at the longest pauses, so that what is left is about evenly spaced."""
    by_pause = sorted(range(1, len(stream)), key=lambda n: stream[n - 1][0] - stream[n][0])
    cuts = [0, *sorted(by_pause[: _BURSTS - 1]), len(stream)]
    told: list[float] = []
    for start, end in itertools.pairwise(cuts):
        told += stream[start][0], stream[end - 1][0], sum(units for _, units in stream[start:end])
    told += [stream[-1][0], stream[-1][0], 0] * (_BURSTS - len(told) // 3)
    return [float(number) for number in told]


def _read_summary(summary: list[float], params: NodeParams) -> list[tuple[_Stream, _Messages]]:
    """A short offer is padded with its last option, so dropping repeats keeps the numbering."""
    options = [summary[at : at + _OPTION_SIZE] for at in range(0, SUMMARY_SIZE, _OPTION_SIZE)]
    while len(options) > 1 and options[-1] == options[-2]:
        options.pop()
    return [
        (
            _from_bursts(told[:-2], params.job.packet),
            _Messages(*(_whole(n, 2**53) for n in told[-2:])),
        )
        for told in options
    ]


def _from_bursts(told: list[float], packet: int) -> _Stream:
    stream = _Stream()
    sizes = [_whole(units, rule.MAX_UNITS) for units in told[2::3]]
    packet = max(packet, math.ceil(sum(sizes) / _MOST_PACKETS))
    for start, end, units in zip(told[0::3], told[1::3], sizes, strict=True):
        first, last = _whole(start, 2**63), _whole(end, 2**63)
        count = math.ceil(units / packet) if first < last else 1
        for n in range(count - 1):
            stream.append((first + (last - first) * n // (count - 1), packet))
            units -= packet
        stream.append((last, units))
    stream.sort()
    return [*(row for row in stream[:-1] if row[1]), stream[-1]]


def _whole(number: float, most: int) -> int:
    """Any finite number that comes over the network leads to some valid plan."""
    return min(max(int(number), 0), most)
