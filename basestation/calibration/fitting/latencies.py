"""Holds a draft against the latencies of all rounds, of which few may have a trace."""

import math
import statistics
from collections.abc import Callable

from basestation.calibration.fitting.draft import Draft, short
from basestation.calibration.fitting.evidence import Stretch
from basestation.calibration.fitting.sizes import made_by_node

_Slower = Callable[[Draft, float], Draft]

_DRAWS, _RADIO_DRAWS = 9, 61
_STEPS, _NEAR, _PROBE = 6, 0.005, 1.4
# Times that account for less of the latency than this share are not changed to fit it.
_LEAST_PART = 0.15
# How far a traced round may have been from the usual one: in its reduces, on radios, in queues.
_OF_REDUCES, _OF_RADIOS, _OF_QUEUES = 1.3, 10.0, 1.15
_MOST_LEFT, _BY_CHANCE = 0.1, 0.08
# The standard deviation of a normal distribution, in mean absolute deviations.
_DEVIATIONS = math.sqrt(math.pi / 2)


def _simulated(draft: Draft, stretch: Stretch) -> list[float]:
    by_chance = draft.hardware.shared or draft.model().loses_frames
    return draft.latencies_s(stretch.load, _RADIO_DRAWS if by_chance else _DRAWS)


def _off_by(draft: Draft, stretches: list[Stretch], held_back: bool = False) -> list[float]:
    """The logarithm of each round's latency over the predicted median."""
    logs = []
    for stretch in stretches:
        predicted = statistics.median(_simulated(draft, stretch))
        measured = stretch.held_back_s if held_back else stretch.fitted_s
        logs += [math.log(max(seconds, 1e-6) / predicted) for seconds in measured]
    return logs


def match_latencies(draft: Draft, stretches: list[Stretch], links_shown: bool) -> Draft:
    """The reduces and the radios vary between rounds. Whichever takes more of a round goes first.

    A link that has nothing left to chance shows its rate in one trace, and keeps it.
    """
    model, to_correct = draft.model(), [(_slower_reduces, _OF_REDUCES)]
    if links_shown and (draft.hardware.shared or model.loses_frames):
        to_correct.append((_slower_links, _OF_RADIOS))
        to_correct.sort(key=lambda each: -_part(draft, stretches, each[0]))
    elif links_shown and model.shares_links:
        to_correct.append((_slower_links, _OF_QUEUES))
    for slower, most in to_correct:
        draft = _matched(draft, stretches, slower, most)
    return _with_remainder(draft, stretches)


def _slower_reduces(draft: Draft, factor: float) -> Draft:
    return draft.slower_nodes(factor, factor, {})


def _slower_links(draft: Draft, factor: float) -> Draft:
    return draft.slower_links(factor, {})


def _part(draft: Draft, stretches: list[Stretch], slower: _Slower) -> float:
    """The share of the latency that follows those times."""
    quick, slow = (_off_by(slower(draft, factor), stretches) for factor in (1 / _PROBE, _PROBE))
    return (statistics.median(quick) - statistics.median(slow)) / (2 * math.log(_PROBE))


def _with_remainder(draft: Draft, stretches: list[Stretch]) -> Draft:
    """A little time that nothing explains is taken to be the same in every round, at its end."""
    pairs = [(statistics.median(_simulated(draft, each)), each.fitted_s) for each in stretches]
    left_s = statistics.median(x - predicted for predicted, measured in pairs for x in measured)
    left_s = min(left_s, _MOST_LEFT * min(predicted for predicted, _ in pairs))
    if left_s <= 0 or draft.hardware.shared:
        return draft
    groups = made_by_node(draft, stretches[-1].load.units)[0][0].groups
    further_s = left_s / draft.hardware.slowness(draft.network, 0) / groups
    return draft.with_job(0, finish_s=short((draft.job(0).finish_s or 0.0) + further_s))


def _matched(start: Draft, stretches: list[Stretch], slower: _Slower, most: float) -> Draft:
    def off_by(factor: float) -> float:
        return statistics.median(_off_by(slower(start, factor), stretches))

    part = _part(start, stretches, slower)
    tried = {1.0: off_by(1.0)}
    factor = 1.0
    for _ in range(_STEPS if part > _LEAST_PART else 0):
        if abs(tried[factor]) < _NEAR:
            break
        factor = min(max(factor * math.exp(tried[factor] / part), 1 / most), most)
        tried[factor] = off_by(factor)
    best = min(tried, key=lambda each: abs(tried[each]))
    return start if best == 1 else slower(start, best)


def are_alike(one: Draft, other: Draft, stretches: list[Stretch]) -> bool:
    """Whether rounds on radios could not tell the two apart."""
    first, second = (statistics.median(_off_by(each, stretches)) for each in (one, other))
    return abs(first - second) < _BY_CHANCE


def round_spread(draft: Draft, stretches: list[Stretch]) -> float:
    """The spread of the latencies' logarithms, beyond that of the simulated ones."""
    variances, weights = [], []
    for stretch in stretches:
        measured, simulated = _spread(stretch.fitted_s), _spread(_simulated(draft, stretch))
        variances.append(measured**2 - simulated**2)
        weights.append(len(stretch.fitted_s))
    return round(min(math.sqrt(max(0.0, statistics.fmean(variances, weights))), 1.0), 3)


def _spread(latencies: list[float]) -> float:
    """One round that was held up moves this less than it would a standard deviation."""
    logs = [math.log(max(seconds, 1e-6)) for seconds in latencies]
    middle = statistics.median(logs)
    return _DEVIATIONS * statistics.fmean(abs(each - middle) for each in logs)


def held_back_error(draft: Draft, stretches: list[Stretch]) -> float | None:
    """The median error of the prediction, as a share of the round's latency."""
    errors = [abs(math.exp(-each) - 1) for each in _off_by(draft, stretches, held_back=True)]
    return statistics.median(errors) if errors else None
