"""The rule over a whole round, in units and times only, for the kernel and the schedulers.

A *stream* is what one node sends in one round: rows of (arrival, units) in order of time. Its
last row is the instant at which the node finishes, and may carry no units. Data only flows up,
so a node's stream follows from its children's. Numba compiles this file too.
"""

from typing import Any

from node_agent.model.config import NodeParams
from node_agent.model.rule import COMPUTE, FINISH, WAIT, decide, duration, reduced_units, role_at


def room_needed(arrivals: int, units: int, packet: int) -> int:
    """A packet that is not full empties the buffer, and only an arrival fills it again."""
    return arrivals + units // packet + 2


def write_stream(
    params: NodeParams, role: int, key: int, times: Any, sizes: Any, start: int, end: int
) -> int:
    """Write the node's stream from row `end` on, and give the row after its last.

    The columns are lists or arrays. Rows `start` to `end` are the children's streams, merged.
    """
    (job_input, job_output, min_input, packet), buffered = params.job, params.units
    unreduced, just_reduced = buffered > 0, False
    clock, actions, taken, sent = 0, 0, start, end
    while True:
        while taken < end and times[taken] <= clock:
            buffered += sizes[taken]
            unreduced |= sizes[taken] > 0
            taken += 1
        flushed = clock >= params.flush
        acting = role_at(role, flushed)
        action = decide(acting, buffered, min_input, just_reduced, unreduced, taken == end)
        if action == WAIT:
            clock = times[taken] if flushed else min(times[taken], params.flush)
            continue
        if action == FINISH:
            break
        if action == COMPUTE:
            clock += duration(params, action, buffered, key, actions)
            buffered, unreduced = reduced_units(buffered, job_input, job_output), False
        else:
            units = min(buffered, packet)
            clock += duration(params, action, units, key, actions)
            buffered -= units
            times[sent], sizes[sent] = clock, units
            sent += 1
        just_reduced, actions = action == COMPUTE, actions + 1
    if sent == end or times[sent - 1] < clock:
        times[sent], sizes[sent] = clock, 0
        sent += 1
    return sent
