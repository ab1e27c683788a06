"""Simulated annealing over parents, roles and triggers, as machine code.

A move changes the plan at a few nodes. Only those and the nodes above them can send anything else
than before, so only they are run again. Their new streams go on top of `rows`, and are dropped if
the move is refused. A subtree without units counts as pruned: it sends nothing, and is no child.
"""

import math
from typing import NamedTuple

from basestation.planning.compiling import called, entry
from basestation.planning.paper import kernel
from basestation.planning.paper.kernel import AT, OWN_UNITS, Floats, Ints, copy_rows, run_node
from node_agent.model import rule

# Columns of a plan, and of the links. A plan names a parent by the link that leads to it.
LINK, ROLE, TRIGGER = range(3)
SENDER, RECEIVER, TICKS = range(3)
# Columns of what is known of each node. Its stream on draw d is rows[known[SPANS + 2 * d] :].
LOAD, FAMILY, SPANS = range(3)
# Columns of the marks that a move leaves on a node.
STAMP, WAITING = range(2)

# A move that is this much too slow on its first draw is not run on the others.
_HOPELESS = 0.02
# What a reducer or a trigger must save, in temperatures, so that idle ones drop out.
_FEE = 0.5


class Annealing(NamedTuple):
    """The links from node i are links[outgoing[i] : outgoing[i + 1]].

    Those to it are listed in the same way by `incoming`, in `heard`. `tried` is `known` as it would
    be after the move, for the nodes in `changed`. `counters` has the rows in use, the moves made,
    and the work done. `charge` is in ticks for each message, and `earliness` is the weight of the
    nodes' mean finish. A search that `tunes` tries triggers above the job's `min_input`.
    """

    job: Ints
    nodes: Ints
    links: Ints
    outgoing: Ints
    incoming: Ints
    heard: Ints
    lossy: float
    max_children: int
    budget: int
    charge: float
    earliness: float
    min_input: int
    tunes: bool
    plan: Ints
    before: Ints
    known: Ints
    tried: Ints
    marks: Ints
    changed: Ints
    path: Ints
    rows: Ints
    counters: Ints


TOP, MOVES, WORK = range(3)


@called
def _parent(s: Annealing, node: int) -> int:
    return int(s.links[s.plan[node, LINK], RECEIVER]) if node else -1


@called
def _copy_row(source: Ints, target: Ints, row: int) -> None:
    for column in range(source.shape[1]):
        target[row, column] = source[row, column]


@called
def _is_below(s: Annealing, node: int, other: int) -> bool:
    while node > 0 and node != other:
        node = _parent(s, node)
    return node == other


@called
def _mark(s: Annealing, node: int, marked: int) -> int:
    """Add the node and those above it to `path`, which has `marked` nodes. Gives the new count."""
    while node >= 0 and s.marks[node, STAMP] != s.counters[MOVES]:
        s.marks[node, STAMP], s.marks[node, WAITING] = s.counters[MOVES], 0
        _copy_row(s.plan, s.before, node)
        s.path[marked] = node
        marked, node = marked + 1, _parent(s, node)
    return marked


@called
def _relink(s: Annealing, link: int, marked: int) -> int:
    """Let the link's sender use it, unless that would close a loop."""
    node, to = s.links[link, SENDER], s.links[link, RECEIVER]
    if link == s.plan[node, LINK] or _is_below(s, to, node):
        return marked
    marked = _mark(s, to, _mark(s, node, marked))
    s.plan[node, LINK] = link
    return marked


@called
def _recast(s: Annealing, node: int, drawn: int, marked: int) -> int:
    """Give the node a role at random, and perhaps a trigger that waits for much of its load."""
    if node > 0:
        marked, role = _mark(s, node, marked), drawn % rule.ROOT
        waits = s.tunes and role != rule.RELAY and rule.draw(drawn, 0) % 2 == 0
        trigger = s.known[node, LOAD] * (50 + rule.draw(drawn, 1) % 51) // 100 if waits else 0
        s.plan[node, ROLE], s.plan[node, TRIGGER] = role, max(trigger, s.min_input)
    return marked


@called
def _any_link(s: Annealing, node: int, drawn: int) -> int:
    return int(s.outgoing[node] + drawn % (s.outgoing[node + 1] - s.outgoing[node]))


@called
def _any_child(s: Annealing, node: int, drawn: int) -> int:
    """-1 for a leaf."""
    child, seen = -1, 0
    for at in range(s.incoming[node], s.incoming[node + 1]):
        if s.plan[s.links[s.heard[at], SENDER], LINK] == s.heard[at]:
            seen += 1
            if rule.draw(drawn, seen) % seen == 0:
                child = s.links[s.heard[at], SENDER]
    return child


@called
def _move(s: Annealing, key: int) -> int:
    """Change the plan at random. Gives the number of nodes in `path`."""
    node, kind = 1 + rule.draw(key, 0) % (len(s.plan) - 1), rule.draw(key, 1) % 16
    if kind < 3:
        return _recast(s, node, rule.draw(key, 2), 0)
    old, link = _parent(s, node), _any_link(s, node, rule.draw(key, 3))
    new = s.links[link, RECEIVER]
    other = _any_child(s, new, rule.draw(key, 4)) if kind >= 12 else -1
    marked = 0
    if _is_below(s, new, node):
        # The new parent must first get out from under the node.
        marked = _relink(s, _any_link(s, new, rule.draw(key, 5)), marked)
    marked = _relink(s, link, marked)
    if marked and other > 0 and other != node:
        # One of its children makes room, by a swap if it can.
        link = _any_link(s, other, rule.draw(key, 6))
        for each in range(s.outgoing[other], s.outgoing[other + 1]):
            if kind >= 14 and s.links[each, RECEIVER] == old:
                link = each
        marked = _relink(s, link, marked)
    if marked and 9 <= kind < 12:
        which = node if kind == 9 else old if kind == 10 else new
        marked = _recast(s, which, rule.draw(key, 2), marked)
    return marked


@called
def _order(s: Annealing, marked: int) -> int:
    """List in `changed` the nodes to run again, children first, and give their number."""
    for i in range(marked):
        if s.path[i]:
            s.marks[_parent(s, s.path[i]), WAITING] += 1
    listed = 0
    for i in range(marked):
        node = s.path[i]
        while node >= 0 and s.marks[node, WAITING] == 0:
            listed = _enlist(s, node, listed)
            s.marks[node, WAITING], node = -1, _parent(s, node)
            if node >= 0:
                s.marks[node, WAITING] -= 1
    return listed


@called
def _enlist(s: Annealing, node: int, listed: int) -> int:
    load, family = s.nodes[node, OWN_UNITS], 0
    for at in range(s.incoming[node], s.incoming[node + 1]):
        child = s.links[s.heard[at], SENDER]
        if s.plan[child, LINK] == s.heard[at]:
            below = _now(s, child, LOAD)
            load, family = load + below, family + (below > 0)
    s.tried[node, LOAD], s.tried[node, FAMILY] = load, family
    if s.lossy and family != s.known[node, FAMILY]:
        for at in range(s.incoming[node], s.incoming[node + 1]):
            child = s.links[s.heard[at], SENDER]
            if s.plan[child, LINK] == s.heard[at] and s.marks[child, STAMP] != s.counters[MOVES]:
                s.marks[child, STAMP] = s.counters[MOVES]
                s.tried[child, LOAD] = s.known[child, LOAD]
                s.tried[child, FAMILY] = s.known[child, FAMILY]
                s.changed[listed] = child
                listed += 1
    s.changed[listed] = node
    return listed + 1


@called
def _now(s: Annealing, node: int, column: int) -> int:
    moved = s.marks[node, STAMP] == s.counters[MOVES]
    return int(s.tried[node, column] if moved else s.known[node, column])


@called
def _run(s: Annealing, node: int, seed: int, span: int) -> bool:
    """Put the node's stream on top of `rows`. False if there is no room."""
    start = end = s.counters[TOP]
    if s.tried[node, LOAD]:
        for at in range(s.incoming[node], s.incoming[node + 1]):
            child = s.links[s.heard[at], SENDER]
            if s.plan[child, LINK] == s.heard[at]:
                first, last = _now(s, child, span), _now(s, child, span + 1)
                if end + last - first > len(s.rows):
                    return False
                end = copy_rows(s.rows, first, last, s.rows, end)
        if node:
            crowding = 1 + s.lossy * (_now(s, _parent(s, node), FAMILY) - 1)
            ticks = int(s.links[s.plan[node, LINK], TICKS] * crowding)
            s.nodes[node, kernel.SEND_TICKS] = max(1, ticks)
            s.nodes[node, kernel.TRIGGER] = s.plan[node, TRIGGER]
        taken = end - start
        end = run_node(s.job, s.nodes[node], s.plan[node, ROLE], seed, s.rows, start, end)
        if end < 0:
            return False
        s.counters[WORK] += taken + end - start
    s.counters[WORK] += 2 + (s.incoming[node + 1] - s.incoming[node]) // 8
    s.tried[node, span], s.tried[node, span + 1], s.counters[TOP] = start, end, end
    return True


@called
def _share(s: Annealing, node: int, start: int, end: int) -> float:
    """What a node's stream adds to the cost of a plan."""
    if start == end:
        return 0.0
    finish = float(s.rows[end - 1, AT])
    return finish * s.earliness / len(s.plan) + s.charge * (end - start) if node else finish


@called
def _excess(s: Annealing, listed: int) -> int:
    """By how much the move adds to the children that are over the limit."""
    excess = 0
    for i in range(listed):
        excess += max(0, s.tried[s.changed[i], FAMILY] - s.max_children)
        excess -= max(0, s.known[s.changed[i], FAMILY] - s.max_children)
    return excess


@called
def _choices(s: Annealing, plan: Ints, marked: int) -> tuple[int, int]:
    """The reducers in `path`, and how many have a trigger of their own."""
    reducers = tuned = 0
    for i in range(marked):
        node = s.path[i]
        if node:
            reducers += int(plan[node, ROLE] != rule.RELAY)
            tuned += int(plan[node, TRIGGER] != s.min_input)
    return reducers, tuned


@called
def _rise(s: Annealing, listed: int, seeds: Ints, hopeless: float) -> float:
    """In the mean cost. Infinite if the move is hopeless, or finds no room."""
    rise = 0.0
    for d in range(len(seeds)):
        span = SPANS + 2 * d
        for i in range(listed):
            node = s.changed[i]
            if not _run(s, node, seeds[d], span):
                return math.inf
            rise += _share(s, node, s.tried[node, span], s.tried[node, span + 1])
            rise -= _share(s, node, s.known[node, span], s.known[node, span + 1])
        if rise > hopeless * (d + 1):
            return math.inf
    return rise / len(seeds)


@called
def _keep(s: Annealing, listed: int, draws: int) -> None:
    for i in range(listed):
        for column in range(SPANS + 2 * draws):
            s.known[s.changed[i], column] = s.tried[s.changed[i], column]


@entry
def anneal(s: Annealing, seeds: Ints, key: int, heat: float, quota: int, figures: Floats) -> bool:
    """Make moves on those draws until `quota` work is done. False if `rows` is too small.

    `heat` is a share of the cost. `figures` gets the last cost, and the children over the limit.
    """
    s.counters[TOP], s.counters[MOVES], s.counters[WORK] = 0, s.counters[MOVES] + 1, 0
    marked = 0
    for node in range(len(s.plan)):
        marked = _mark(s, node, marked)
        for column in range(s.known.shape[1]):
            s.known[node, column] = 0
    listed, reducers = _order(s, marked), _choices(s, s.plan, marked)[0]
    cost, excess = _rise(s, listed, seeds, math.inf), _excess(s, listed)
    if cost == math.inf or 8 * s.counters[TOP] > len(s.rows):
        return False
    _keep(s, listed, len(seeds))
    while s.counters[WORK] < quota and 4 * s.counters[TOP] < 3 * len(s.rows):
        s.counters[MOVES], s.counters[WORK] = s.counters[MOVES] + 1, s.counters[WORK] + 4
        drawn, top = rule.draw(key, s.counters[MOVES]), s.counters[TOP]
        marked = _move(s, drawn)
        if not marked:
            continue
        listed = _order(s, marked)
        now, was = _choices(s, s.plan, marked), _choices(s, s.before, marked)
        over, more = _excess(s, listed), now[0] - was[0]
        luck = -math.log((rule.draw(drawn, 7) + 1) / 2**32)
        allowed = heat * cost * (luck - _FEE * (more + now[1] - was[1]))
        # Until the limit on children is met, nothing else counts.
        allowed, rise = math.inf if over < 0 or excess else allowed, math.inf
        if over <= 0 and reducers + more <= s.budget:
            rise = _rise(s, listed, seeds, allowed + _HOPELESS * cost)
        if rise < math.inf and rise <= allowed:
            _keep(s, listed, len(seeds))
            cost, excess, reducers = cost + rise, excess + over, reducers + more
        else:
            s.counters[TOP] = top
            for i in range(marked):
                _copy_row(s.before, s.plan, s.path[i])
    figures[0], figures[1] = cost, excess
    return True
