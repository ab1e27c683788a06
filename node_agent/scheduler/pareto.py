"""How a subtree's many plans are cut down to a few that its parent can choose from.

To a parent, a plan for the subtree below is good if its data comes early, and if there is little
of it. No plan is best at both, and which matters more is known only higher up. So each node
keeps a few *options* that span the trade-off, made from its own roles and its children's options.
Both the distributed and the central scheduler work in this way.
"""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from node_agent.model import rule
from node_agent.model.config import NodeParams
from node_agent.scheduler.sweeps import Choice

# Exact ties are a knife edge: a plan that leans on them fails on the first late packet.
LEAST_JITTER = 0.05
# Triggers to try, as shares of all that a node gets. The first need not wait for a last few units.
TRIGGER_SHARES = 0.95, 0.7


class Merit(NamedTuple):
    """Lower is better in each. `reducers` counts the subtree's nodes that are not relays."""

    lateness: float
    units: float
    reducers: int = 0


def lateness(finish: Any, mean_arrival: Any) -> Any:
    """Of numbers or arrays. A unit's arrival counts too, since a parent can work on early ones."""
    return 0.8 * finish + 0.2 * mean_arrival


def useful_roles(params: NodeParams, load: float, is_leaf: bool) -> tuple[int, ...]:
    """The roles that differ in effect at a node that `load` units pass at most."""
    if load >= params.job.min_input:
        return rule.RELAY, rule.HOLD, rule.REDUCE
    return (rule.RELAY,) if is_leaf else (rule.RELAY, rule.HOLD)


def useful_choices(params: NodeParams, load: float, is_leaf: bool) -> list[Choice]:
    """The useful roles, and `hold` with triggers that wait for most of the `load`.

    At the job's own trigger a node may reduce early, and be left with a rest that it must send raw.
    No trigger is below the job's, since that is the least that the job can work on.
    """
    choices = [Choice(role) for role in useful_roles(params, load, is_leaf)]
    least = max(params.job.min_input, params.units)
    triggers = (min(int(share * load), rule.MAX_UNITS) for share in TRIGGER_SHARES)
    return choices + [Choice(rule.HOLD, trigger) for trigger in triggers if trigger > least]


def best_few(merits: Sequence[Merit], among: Iterable[int], most: int, packet: int) -> list[int]:
    """Indices of those that no other beats at both, then of the next best; most needed first."""
    ranked = sorted(among, key=merits.__getitem__)
    left = [next(same) for _, same in itertools.groupby(ranked, lambda i: merits[i][:2])]
    kept: list[int] = []
    while left and len(kept) < most:
        front, beaten, fewest = [], [], math.inf
        for i in left:
            if merits[i].units < fewest:
                fewest = merits[i].units
                front.append(i)
            else:
                beaten.append(i)
        # A given factor of lateness costs about three times as much as that factor of units.
        places = [
            3 * math.log1p(merits[i].lateness) - math.log(merits[i].units + packet) for i in front
        ]
        kept += (front[n] for n in itertools.islice(_spread_out(places), most - len(kept)))
        left = beaten
    return kept


def _spread_out(places: list[float]) -> Iterator[int]:
    """Indices into a rising list: its ends, and then always one that halves the widest gap."""
    last = len(places) - 1
    yield from dict.fromkeys((last, 0))
    gaps = [(0.0, 0, last)]
    while gaps:
        _, low, high = heapq.heappop(gaps)
        if high - low > 1:
            centre = (places[low] + places[high]) / 2
            middle = min((abs(places[n] - centre), n) for n in range(low + 1, high))[1]
            yield middle
            for a, b in ((low, middle), (middle, high)):
                heapq.heappush(gaps, (places[a] - places[b], a, b))


def combinations(children: Sequence[Sequence[Merit]], most: int) -> list[tuple[int, ...]]:
    """About `most` ways at most to pick one option of each child: all, if they are that few."""
    sizes = [len(options) for options in children]
    if _ways(sizes, most) <= most:
        return list(itertools.product(*map(range, sizes)))
    picks = _by_deadline(children, max(2, most // 2))
    depth = 1
    while _ways([min(size, depth + 1) for size in sizes], most) + len(picks) <= most:
        depth += 1
    picks += itertools.product(*(range(min(size, depth)) for size in sizes))
    return list(dict.fromkeys(picks))


def _ways(sizes: list[int], most: int) -> int:
    ways = 1
    for size in sizes:
        ways = min(ways * size, most + 1)
    return ways


def _by_deadline(children: Sequence[Sequence[Merit]], most: int) -> list[tuple[int, ...]]:
    """As a deadline moves out, each child takes its option of fewest units that meets it."""
    start = [options.index(min(options)) for options in children]
    fewest = [min(options).units for options in children]
    switches = []
    every = ((merit, c, o) for c, options in enumerate(children) for o, merit in enumerate(options))
    for merit, child, option in sorted(every):
        if merit.units < fewest[child]:
            fewest[child] = merit.units
            switches.append((child, option))
    return snapshots(start, switches, most)


def snapshots(start: list[int], steps: list[tuple[int, int]], most: int) -> list[tuple[int, ...]]:
    """Picks at even intervals, first and last included, as each step gives a child an option."""
    stops = {round(n * len(steps) / (most - 1)) for n in range(most)}
    pick, picks = list(start), [tuple(start)]
    for done, (child, option) in enumerate(steps, 1):
        pick[child] = option
        if done in stops:
            picks.append(tuple(pick))
    return picks
