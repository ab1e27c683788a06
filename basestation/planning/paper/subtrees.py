"""Dynamic programming over the tree, which yields a few good plans.

From the leaves up, each node tries its roles and triggers on combinations of its children's
options, on every draw, and keeps the best few as its own (see node_agent/scheduler/pareto.py). The
effort is counted in packets, never in seconds, so the same model always gives the same plans.
"""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from basestation.network.plan import JobPlan, Plan
from basestation.planning.paper import kernel
from basestation.planning.paper.arrays import Arrays
from basestation.planning.paper.kernel import Floats, Ints
from node_agent.model import rule
from node_agent.scheduler.pareto import (
    TRIGGER_SHARES,
    Merit,
    best_few,
    combinations,
    lateness,
    snapshots,
    useful_roles,
)

# Packets to simulate in a whole search, and at one node.
_EFFORT, _NODE_EFFORT = 150_000_000, 4_000_000
_MOST_OPTIONS, _FEWEST_OPTIONS = 32, 3
_FINALISTS = 12
# A parent waits for the slowest child, so a finish that varies counts as a later one.
_CAUTION = 0.5


class _Offer(NamedTuple):
    """The stream of option o on draw d is rows[starts[o * draws + d] :], up to the next start.

    `messages` is the mean number that each option's whole subtree sends.
    """

    merits: list[Merit]
    messages: Floats
    rows: Ints
    starts: Ints


class Search:
    """Finds one job's plans that do best on those rounds' draws, with at most `budget` reducers."""

    def __init__(self, arrays: Arrays, rounds: Sequence[int], budget: int | None) -> None:
        self.arrays, self.seeds, self.budget = arrays, arrays.seeds(rounds), budget
        self.children, self.load = arrays.model.network.children, arrays.model.network.load
        self.rows: Ints = np.empty((1024, 2), np.int64)
        # Half of the effort is shared evenly, and half goes where most data passes.
        share = (1 / len(self.load) + np.array(self.load) / max(1, sum(self.load))) / 2
        self.effort: list[float] = np.minimum(_EFFORT * share, _NODE_EFFORT).tolist()

    def run(self) -> list[Plan]:
        offers: dict[int, _Offer] = {}
        kept: dict[int, Ints] = {}
        for node in self.arrays.order.tolist():
            offers[node], kept[node] = self._offer(node, [*map(offers.pop, self.children[node])])
        roles, triggers = np.empty((2, len(self.children), len(kept[0])), np.int64)
        taken = {0: np.arange(len(kept[0]))}
        for node, children in enumerate(self.children):
            roles[node], triggers[node], *picks = kept.pop(node)[taken.pop(node)].T
            taken.update(zip(children, picks, strict=True))
        triggers[triggers == self.arrays.model.job.min_input] = 0
        plans = zip(roles.T.tolist(), triggers.T.tolist(), strict=True)
        return [Plan((JobPlan.of(each, [x or None for x in own]),)) for each, own in plans]

    def _offer(self, node: int, below: list[_Offer]) -> tuple[_Offer, Ints]:
        """The node's options, and for each its role, its trigger and its children's options."""
        pool = _pool(below)
        firsts = np.cumsum([0, 0, 0, *(len(offer.merits) for offer in below)])[:-1]
        choices, reducers = self._choices(node, below)
        keep_all = len(choices) == 1
        figures, starts = self._run(node, choices + firsts, pool, keep_all)
        finish, spread, units, arrival, messages = figures.T
        messages = messages + pool.messages[(choices + firsts)[:, 2:]].sum(axis=1)
        charge = messages * (self.arrays.model.message_steps * rule.TICKS)
        early = lateness(finish + _CAUTION * spread, arrival)
        columns = ((early if node else finish) + charge).tolist(), units.tolist(), reducers.tolist()
        merits = list(map(Merit, *columns))
        if not keep_all:
            best = self._best(node, merits)
            choices, merits, messages = choices[best], [merits[i] for i in best], messages[best]
            _, starts = self._run(node, choices + firsts, pool, True)
        return _Offer(merits, messages, self.rows[: starts[-1]].copy(), starts), choices

    def _choices(self, node: int, below: list[_Offer]) -> tuple[Ints, Ints]:
        params, load = self.arrays.model.params[0][node], self.load[node]
        roles = useful_roles(params, load, not below) if node else (rule.ROOT,)
        if not below and len(roles) == 1:
            return np.array([[*roles, params.job.min_input]]), np.zeros(1, np.int64)
        least = max(params.job.min_input, params.units)
        shares = [share for share in TRIGGER_SHARES if node and share * load > least]
        roles += (rule.HOLD,) * len(shares)
        merits = [offer.merits for offer in below]
        packets = sum(len(offer.rows) / len(offer.merits) for offer in below)
        packets += (2 + params.units / params.job.packet) * len(self.seeds)
        most = int(min(max(self.effort[node] / packets / len(roles), 4), _MOST_OPTIONS**2))
        picks = combinations(merits, most)
        if self.budget is not None:
            for allowed in {self.budget, self._fair_share(node)}:
                picks += _by_spending(merits, allowed, max(2, most // 8))
        choices = np.empty((len(roles), len(picks), 2 + len(below)), np.int64)
        choices[:, :, 0], choices[:, :, 2:] = np.array(roles)[:, None], picks
        totals = np.zeros((len(picks), len(Merit._fields)))
        for child, each in enumerate(merits):
            totals += np.array(each)[choices[0, :, 2 + child]]
        _, arriving, counts = totals.T
        plain = len(roles) - len(shares)
        choices[:plain, :, 1] = params.job.min_input
        choices[plain:, :, 1] = np.outer(shares, params.units + arriving)
        own = [role in (rule.REDUCE, rule.HOLD) for role in roles]
        reducers = np.add.outer(own, counts.astype(np.int64))
        allowed_here = reducers <= (math.inf if self.budget is None else self.budget)
        allowed_here[plain:] &= choices[plain:, :, 1] > least
        return choices[allowed_here], reducers[allowed_here]

    def _best(self, node: int, merits: list[Merit]) -> list[int]:
        if node == 0:
            ranked = sorted(range(len(merits)), key=merits.__getitem__)
            different = {merits[i].lateness: i for i in reversed(ranked)}
            return list(different.values())[::-1][:_FINALISTS]
        packet = self.arrays.model.job.packet
        # The parent's effort sets how many options it can use, and how long their streams may be.
        affordable = self.effort[self.arrays.model.network.parent[node]] / len(self.seeds)
        most = int(min(max(math.sqrt(affordable / 24), _FEWEST_OPTIONS), _MOST_OPTIONS))
        longest = max(affordable / 8, 16) * packet
        caps = [math.inf] if self.budget is None else self._caps(node, merits)
        rankings = []
        for cap in caps:
            among = [i for i, merit in enumerate(merits) if merit.reducers <= cap]
            shortest = min((merits[i].units for i in among), default=0)
            limit = max(longest, 2 * shortest) if cap == caps[0] else longest
            among = [i for i in among if merits[i].units <= limit]
            rankings.append(best_few(merits, among, max(2, 2 * most // (len(caps) + 1)), packet))
        by_need = sorted(
            (rank, n, i) for n, each in enumerate(rankings) for rank, i in enumerate(each)
        )
        return list(dict.fromkeys(i for _, _, i in by_need))[: 2 * most]

    def _fair_share(self, node: int) -> int:
        """Children's shares add up to no more than their parent's, so one can always be met."""
        assert self.budget is not None
        return self.budget * self.load[node] // max(1, self.load[0])

    def _caps(self, node: int, merits: list[Merit]) -> list[float]:
        """Numbers of reducers to keep options for: the fair share first, and fewer further off."""
        fair, counts = self._fair_share(node), [merit.reducers for merit in merits]
        offsets = (sign * step for step in (1, 2, 3, 5, 8, 16, 64, 10**6) for sign in (1, -1))
        low, high = min(counts), max(counts)
        return list(dict.fromkeys(min(max(fair + offset, low), high) for offset in (0, *offsets)))

    def _run(self, node: int, choices: Ints, pool: _Offer, keep: bool) -> tuple[Floats, Ints]:
        figures = np.empty((len(choices), 5))
        starts = np.zeros(1 + keep * len(choices) * len(self.seeds), np.int64)
        fixed = (
            self.arrays.jobs[0],
            self.arrays.nodes[0, node].copy(),
            choices,
            self.seeds,
            pool.rows,
            pool.starts,
        )
        while kernel.run_choices(*fixed, self.rows, starts, figures, keep) == kernel.FULL:
            self.rows = np.empty((4 * len(self.rows), 2), np.int64)
        return figures, starts


def _pool(offers: list[_Offer]) -> _Offer:
    """Several children's options as one offer, numbered on from child to child."""
    starts = [np.zeros(1, np.int64)]
    for offer in offers:
        starts.append(offer.starts[1:] + starts[-1][-1])
    rows = np.concatenate([np.empty((0, 2), np.int64), *(offer.rows for offer in offers)])
    messages = np.concatenate([np.empty(0), *(offer.messages for offer in offers)])
    return _Offer([], messages, rows, np.concatenate(starts))


def _by_spending(children: list[list[Merit]], budget: int, most: int) -> list[tuple[int, ...]]:
    """Picks that start from the fewest reducers, and spend where one saves the most."""
    ladders = [
        sorted(range(len(each)), key=[(m.reducers, m.units, m.lateness) for m in each].__getitem__)
        for each in children
    ]
    start = [ladder[0] for ladder in ladders]
    picks = []
    for field in range(2):
        now, steps = [each[o] for each, o in zip(children, start, strict=True)], []
        left = budget - sum(merit.reducers for merit in now)
        worst_first = [(-merit[field], child) for child, merit in enumerate(now)]
        heapq.heapify(worst_first)
        while worst_first:
            child = heapq.heappop(worst_first)[1]
            better = (o for o in ladders[child] if children[child][o][field] < now[child][field])
            if (option := next(better, None)) is None:
                continue
            merit = children[child][option]
            if (cost := merit.reducers - now[child].reducers) <= left:
                left, now[child] = left - cost, merit
                steps.append((child, option))
                heapq.heappush(worst_first, (-merit[field], child))
        picks += snapshots(start, steps, most)
    return picks
