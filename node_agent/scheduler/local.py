"""The `local` scheduler: one sweep up the tree and one down, two messages a link.

Going up, a node tries its choices on what its children offer, and offers its parent a few options
in turn: for each, when its data would arrive. The root takes the combination that it would finish
first. Going down, each node learns which of its options was taken, which fixes its choice and the
option of each child. A node knows only its own parameters and its neighbours' messages.

A node offers eight options, as well as `hold-all` and `all` for its subtree, in at most about 2 kB.
"""

import math
from collections.abc import Iterator

from node_agent.model import rule
from node_agent.model.config import NodeParams
from node_agent.model.stream import room_needed, write_stream
from node_agent.scheduler import physical
from node_agent.scheduler.offers import (
    DRAWS,
    MOST_PACKETS,
    OPTION_SIZE,
    Messages,
    Option,
    Stream,
    read_offer,
    whole,
    write_offer,
)
from node_agent.scheduler.pareto import (
    LEAST_JITTER,
    Merit,
    best_few,
    combinations,
    lateness,
    useful_choices,
)
from node_agent.scheduler.sweeps import Choice, Sweeps, Values

_OPTIONS, _COMBINATIONS, _ROOT_COMBINATIONS = 8, 64, 200
# A combination takes longer to try the more children it has, so beyond these a node tries fewer.
_FEW = 4
# Every offer begins with the plans in which the whole subtree has one of these roles. So the root
# can always fall back on `hold-all` or `all`, whatever was dropped on the way up.
_UNIFORM = rule.HOLD, rule.REDUCE
_MOST_CHOICES = 8


def summarize(params: NodeParams, below: list[Values]) -> Values:
    """What a node tells its parent, given what its children told it."""
    if params.costs:
        # Zeros take a byte each, and give it the length of the shortest offer.
        summary = physical.summarize(params, params.costs, below)
        return summary + [0] * ((len(_UNIFORM) + 1) * OPTION_SIZE - len(summary))
    trials = _Trials(params, below, is_root=False)
    uniform = [trials.run(n * _MOST_CHOICES, DRAWS) for n in range(len(_UNIFORM))]
    # One draw picks those that are worth the others.
    glimpsed = [trials.run(recipe, 1) for recipe in trials.recipes()]
    tried = [trials.run(each.recipe, DRAWS) for each in _best(params, glimpsed, 2 * _OPTIONS)]
    return write_offer(uniform + _best(params, tried, _OPTIONS))


def choose(
    params: NodeParams, above: Values | None, below: list[Values]
) -> tuple[Choice, list[Values]]:
    """A node's choice, and its advice to each child. `above` is None at the root."""
    if params.costs:
        role, taken = physical.choose(params, params.costs, above[0] if above else None, below)
        return Choice(role), [[pick] for pick in taken]
    trials = _Trials(params, below, is_root=above is None)
    if above is None:
        uniform = range(0, len(_UNIFORM) * _MOST_CHOICES, _MOST_CHOICES)
        tried = (trials.run(recipe, DRAWS) for recipe in (*trials.recipes(), *uniform))
        recipe = min(tried, key=lambda option: _cost(params, option)).recipe
    else:
        recipe = whole(above[0], len(trials.picks) * _MOST_CHOICES - 1)
    choice, picked = trials.follow(recipe)
    return choice, [[option.recipe] for option in picked]


def _is_summary(told: Values) -> bool:
    options, odd = divmod(len(told), OPTION_SIZE)
    return not odd and 0 < options - len(_UNIFORM) <= _OPTIONS


SWEEPS = Sweeps(summarize, choose, _is_summary, lambda told: len(told) == 1)


class _Trials:
    """A recipe numbers a choice of the node together with a pick of its children's options."""

    def __init__(self, params: NodeParams, below: list[Values], is_root: bool) -> None:
        jitter = max(params.jitter, round(LEAST_JITTER * rule.JITTER_ONE))
        self._params, self._is_root = params._replace(jitter=jitter), is_root
        self._offers = [read_offer(summary) for summary in below]
        fixed = len(_UNIFORM)
        merits = [[_merit(params, option) for option in offer[fixed:]] for offer in self._offers]
        most = _ROOT_COMBINATIONS if is_root else _COMBINATIONS
        mixed = combinations(merits, max(_OPTIONS, most * _FEW // max(_FEW, len(below))))
        self.picks = [(n,) * len(below) for n in range(fixed)]
        self.picks += (tuple(fixed + option for option in pick) for pick in mixed)

    def recipes(self) -> Iterator[int]:
        """All but those of the uniform plans."""
        for pick in range(len(_UNIFORM), len(self.picks)):
            first = pick * _MOST_CHOICES
            yield from range(first, first + len(self._choices(pick)))

    def follow(self, recipe: int) -> tuple[Choice, list[Option]]:
        pick, number = divmod(recipe, _MOST_CHOICES)
        choices = self._choices(pick)
        return choices[min(number, len(choices) - 1)], self._picked(pick)

    def _choices(self, pick: int) -> list[Choice]:
        if self._is_root:
            return [Choice(rule.ROOT)]
        if pick < len(_UNIFORM):
            return [Choice(_UNIFORM[pick])]
        load = sum(units for each in self._picked(pick) for _, units in each.streams[0])
        return useful_choices(self._params, self._params.units + load, not self._offers)

    def run(self, recipe: int, draws: int) -> Option:
        choice, picked = self.follow(recipe)
        params = choice.applied_to(self._params)
        streams = [
            _try(params, choice.role, sorted(row for each in picked for row in each.streams[n]), n)
            for n in range(draws)
        ]
        return Option(recipe, _count(params, choice.role, streams[0], picked), streams)

    def _picked(self, n: int) -> list[Option]:
        return list(map(list.__getitem__, self._offers, self.picks[n]))


def _best(params: NodeParams, options: list[Option], most: int) -> list[Option]:
    merits = [_merit(params, option) for option in options]
    return [options[i] for i in best_few(merits, range(len(options)), most, params.job.packet)]


def _count(params: NodeParams, role: int, sent: Stream, picked: list[Option]) -> Messages:
    if not params.message:
        return Messages(0, 0)
    below = [option.messages for option in picked]
    # A long stream was tried in larger packets than it would be sent in.
    own = sum(max(1, math.ceil(units / params.job.packet)) for _, units in sent)
    if role == rule.RELAY:
        # Bursts hide small packets, which a relay passes on one by one.
        own = max(own, sum(each.own for each in below) + (params.units > 0))
    return Messages(own, min(own + sum(each.subtree for each in below), 2**53))


def _try(params: NodeParams, role: int, arrivals: Stream, draw: int) -> Stream:
    """What the node would send on the jitter of round -draw, which no run has."""
    load = params.units + sum(units for _, units in arrivals)
    if (packet := math.ceil(load / MOST_PACKETS)) > params.job.packet:
        params = params._replace(job=params.job._replace(packet=packet))
    end, room = len(arrivals), [0] * room_needed(len(arrivals), load, params.job.packet)
    times, sizes = [at for at, _ in arrivals] + room, [units for _, units in arrivals] + room
    last = write_stream(params, role, rule.jitter_key(params, -draw), times, sizes, 0, end)
    return list(zip(times[end:last], sizes[end:last], strict=True))


def _cost(params: NodeParams, option: Option) -> float:
    finish = sum(stream[-1][0] for stream in option.streams) / len(option.streams)
    return finish + params.message * option.messages.subtree


def _merit(params: NodeParams, option: Option) -> Merit:
    finish = units = moment = 0
    for stream in option.streams:
        finish += stream[-1][0]
        for at, size in stream:
            units, moment = units + size, moment + at * size
    draws = len(option.streams)
    # A parent waits for its slowest child, so an option that is sometimes late counts as later.
    latest = max(stream[-1][0] for stream in option.streams)
    late = lateness((finish / draws + latest) / 2, moment / max(units, 1))
    return Merit(late + params.message * option.messages.subtree, units / draws)
