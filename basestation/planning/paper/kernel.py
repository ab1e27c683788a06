"""The timing model as machine code: units and times only, by the agents' own rule.

Each node runs `node_agent/model/stream.py`, which also says what a stream is.
Kernels allocate nothing. One that runs out of room says so, and its caller calls again with more.
"""

import numpy as np
from numpy.typing import NDArray

from basestation.planning.compiling import entry, inner
from node_agent.model import rule, stream
from node_agent.model.config import Job, NodeParams

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

# Columns of the table of nodes; entries of `job`; columns of a stream.
CHILDREN, COMPUTE_TICKS, SEND_TICKS, OWN_UNITS, KEY, TRIGGER, FLUSH = range(7)
INPUT, OUTPUT, PACKET, JITTER = range(4)
AT, UNITS = range(2)
# Columns of `turns`: the state of each job on a node that has several.
BUFFERED, UNFINISHED, UNREDUCED, JUST_REDUCED, ENDED, STATES = range(6)

DONE, PAUSED, FULL = range(3)

_RULE = rule.role_at, rule.decide, rule.duration, rule.reduced_units, rule.draw, rule.jittered
for _function in (*_RULE, stream.room_needed, stream.write_stream):
    inner(_function)


@inner
def copy_rows(source: Ints, start: int, end: int, target: Ints, to: int) -> int:
    for row in range(start, end):
        target[to, AT], target[to, UNITS] = source[row, AT], source[row, UNITS]
        to += 1
    return to


@inner
def _end_of_run(rows: Ints, start: int, end: int) -> int:
    row = start + 1
    while row < end and rows[row - 1, AT] <= rows[row, AT]:
        row += 1
    return min(row, end)


@inner
def _merge(rows: Ints, start: int, end: int) -> None:
    """Sort streams that lie end to end, by merging them in pairs in the room above `end`."""
    left = start
    while True:
        middle = _end_of_run(rows, left, end)
        if middle == end and left == start:
            return
        stop = _end_of_run(rows, middle, end)
        a, b = left, middle
        for to in range(end, end + stop - left):
            first = b == stop or (a < middle and rows[a, AT] <= rows[b, AT])
            row = a if first else b
            rows[to, AT], rows[to, UNITS] = rows[row, AT], rows[row, UNITS]
            a, b = a + first, b + (not first)
        copy_rows(rows, end, end + stop - left, rows, left)
        left = stop if stop < end else start


@inner
def run_node(job: Ints, node: Ints, role: int, seed: int, rows: Ints, start: int, end: int) -> int:
    """Replace the children's streams in rows[start:end] by the node's own, and give its end.

    Gives -1 if there is no room, with the children's streams as good as before.
    """
    most = node[OWN_UNITS]
    for row in range(start, end):
        most += rows[row, UNITS]
    if end + stream.room_needed(end - start, most, job[PACKET]) > len(rows):
        return -1
    _merge(rows, start, end)
    sizes = Job(job[INPUT], job[OUTPUT], node[TRIGGER], job[PACKET])
    compute, send, key = node[COMPUTE_TICKS], node[SEND_TICKS], rule.draw(seed, node[KEY])
    params = NodeParams(
        sizes, compute, send, node[OWN_UNITS], job[JITTER], seed, node[KEY], 0, None, node[FLUSH]
    )
    sent = stream.write_stream(params, role, key, rows[:, AT], rows[:, UNITS], start, end)
    return copy_rows(rows, end, sent, rows, start)


@inner
def _next_turn(
    nodes: Ints, roles: NDArray[np.int8], turns: Ints, last: int, clock: int
) -> tuple[int, int]:
    """The next job that would send or end, or else reduce, and its action."""
    chosen, action = last, rule.WAIT
    for turn in range(len(turns)):
        at = (last + 1 + turn) % len(turns)
        state = turns[at]
        if state[ENDED]:
            continue
        wish = rule.decide(
            rule.role_at(int(roles[at]), clock >= nodes[at, FLUSH]),
            state[BUFFERED],
            nodes[at, TRIGGER],
            state[JUST_REDUCED] > 0,
            state[UNREDUCED] > 0,
            state[UNFINISHED] == 0,
        )
        if wish == rule.SEND or wish == rule.FINISH:
            return at, wish
        if wish == rule.COMPUTE and action == rule.WAIT:
            chosen, action = at, wish
    return chosen, action


@inner
def _take_turns(
    jobs: Ints,
    nodes: Ints,
    roles: NDArray[np.int8],
    seed: int,
    rows: Ints,
    start: int,
    end: int,
    turns: Ints,
) -> int:
    """As `run_node`, for jobs that share the node as in `node_agent/model/node.py`.

    A row's second column is (units * jobs + job) * 2, plus 1 if the packet is its job's last.
    """
    count = len(jobs)
    if 2 * end - start >= len(rows):
        return -1
    _merge(rows, start, end)
    for at in range(count):
        turns[at, BUFFERED] = turns[at, UNREDUCED] = nodes[at, OWN_UNITS]
        turns[at, UNFINISHED] = nodes[at, CHILDREN]
        turns[at, JUST_REDUCED] = turns[at, ENDED] = 0
    key, job, open_jobs = rule.draw(seed, nodes[0, KEY]), -1, count
    clock, actions, taken, sent = 0, 0, start, end
    while open_jobs:
        while taken < end and rows[taken, AT] <= clock:
            packet, is_last = divmod(rows[taken, UNITS], 2)
            units, at = divmod(packet, count)
            turns[at, BUFFERED] += units
            turns[at, UNREDUCED] += units
            turns[at, UNFINISHED] -= is_last
            taken += 1
        job, action = _next_turn(nodes, roles, turns, job, clock)
        if action == rule.WAIT:
            until = rows[taken, AT]
            for at in range(count):
                if clock < nodes[at, FLUSH] < until:
                    until = nodes[at, FLUSH]
            clock = until
            continue
        if sent == len(rows):
            return -1
        state, drawn = turns[job], rule.draw(key, actions)
        state[JUST_REDUCED] = action == rule.COMPUTE
        if action == rule.COMPUTE:
            clock += rule.jittered(
                state[BUFFERED] * nodes[job, COMPUTE_TICKS], jobs[job, JITTER], drawn
            )
            state[BUFFERED] = rule.reduced_units(
                state[BUFFERED], jobs[job, INPUT], jobs[job, OUTPUT]
            )
            state[UNREDUCED] = 0
            actions += 1
        elif roles[job] == rule.ROOT:
            state[ENDED] = 1
            rows[end, AT], sent = clock, end + 1
        else:
            units = min(state[BUFFERED], jobs[job, PACKET])
            clock += max(1, rule.jittered(units * nodes[job, SEND_TICKS], jobs[job, JITTER], drawn))
            state[BUFFERED] -= units
            state[ENDED] = state[BUFFERED] == 0 and state[UNFINISHED] == 0
            rows[sent, AT], rows[sent, UNITS] = clock, (units * count + job) * 2 + state[ENDED]
            sent, actions = sent + 1, actions + 1
        open_jobs -= state[ENDED]
    return copy_rows(rows, end, sent, rows, start)


@entry
def run_rounds(
    jobs: Ints,
    nodes: Ints,
    order: Ints,
    plans: NDArray[np.int8],
    seeds: Ints,
    ticks: Ints,
    messages: Ints,
    rows: Ints,
    starts: Ints,
    turns: Ints | None,
    progress: Ints,
    quota: int,
) -> int:
    """Fill ticks[plan, draw] with latencies, and add to `messages`. Pauses after `quota` packets.

    `order` puts each subtree just before its root, so the streams that wait for a parent form a
    stack in `rows`, with their bounds in `starts`. `progress` lets the next call go on.
    One job needs no `turns`, and Numba then compiles the quicker branch alone.
    """
    done, position, depth = progress[0], progress[1], progress[2]
    while done < ticks.size:
        plan, number = done // len(seeds), done % len(seeds)
        while position < len(order):
            i = order[position]
            below = depth - nodes[0, i, CHILDREN]
            start, end = starts[below], starts[depth]
            if quota > 0:
                seed = seeds[number]
                if turns is None:
                    end = run_node(
                        jobs[0], nodes[0, i], int(plans[plan, 0, i]), seed, rows, start, end
                    )
                else:
                    end = _take_turns(
                        jobs, nodes[:, i], plans[plan, :, i], seed, rows, start, end, turns
                    )
            if quota <= 0 or end < 0:
                progress[0], progress[1], progress[2] = done, position, depth
                return FULL if end < 0 else PAUSED
            quota -= end - start
            if i > 0:
                messages[plan, number] += end - start
            depth, position = below + 1, position + 1
            starts[depth] = end
        ticks[plan, number] = rows[0, AT]
        done, position, depth = done + 1, 0, 0
    return DONE


@entry
def run_choices(
    job: Ints,
    node: Ints,
    choices: Ints,
    seeds: Ints,
    below: Ints,
    below_starts: Ints,
    rows: Ints,
    starts: Ints,
    figures: Floats,
    keep: bool,
) -> int:
    """Run one node on every draw for each choice: a role, a trigger, an option of each child.

    The stream of option o on draw d starts at below_starts[o * draws + d]. With `keep`, the
    node's own are left in `rows` and `starts` in the same way. Each choice's figures are the
    mean and spread of its finish, the mean of its units, the mean arrival of a unit, and the mean
    number of its messages. `node` is left with the last choice's trigger.
    """
    draws, top = len(seeds), starts[0]
    for c in range(len(choices)):
        total = squares = units = moment = messages = 0.0
        node[TRIGGER] = choices[c, 1]
        for d in range(draws):
            end = top
            for child in range(2, choices.shape[1]):
                at = choices[c, child] * draws + d
                if end + below_starts[at + 1] - below_starts[at] > len(rows):
                    return FULL
                end = copy_rows(below, below_starts[at], below_starts[at + 1], rows, end)
            end = run_node(job, node, choices[c, 0], seeds[d], rows, top, end)
            if end < 0:
                return FULL
            finish = float(rows[end - 1, AT])
            total, squares = total + finish, squares + finish * finish
            messages += end - top
            for row in range(top, end):
                units += rows[row, UNITS]
                moment += float(rows[row, AT]) * rows[row, UNITS]
            if keep:
                starts[c * draws + d + 1] = top = end
        figures[c, 0] = total / draws
        figures[c, 1] = max(squares / draws - (total / draws) ** 2, 0.0) ** 0.5
        figures[c, 2] = units / draws
        figures[c, 3] = moment / max(units, 1.0)
        figures[c, 4] = messages / draws
    return DONE
