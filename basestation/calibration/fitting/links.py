"""Fits the links' rates, so that simulated packets are as long on their way as the traced ones.

A packet leaves by its sender's clock and arrives by its parent's, and a node's clock is behind by
the way that a Start takes. Simulated traces have the same clocks, so the two compare as they are.
"""

import itertools
import math
import statistics
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from basestation.calibration.fitting.draft import Draft
from basestation.calibration.fitting.evidence import Stretch
from basestation.calibration.fitting.tcp import Counts, fit_delays
from basestation.calibration.goodput import RADIO_RATES
from basestation.network.tree import Network
from basestation.planning.physical.speeds import covered, journeys
from basestation.reports.explain.replay import traced_reports
from basestation.runlog.traces import Trace
from node_agent.model.rule import TICKS
from node_agent.protocol.messages import NodeTrace

Floats = NDArray[np.float64]

# What a host adds to a packet's way by chance. A link shows its rate in some times as much.
_NOISE_S, _SHOWING = 0.0004, 3
_SCATTERS, _MOST_NOISE_S = 5, 0.003
# Links whose times differ by less than this share have one rate.
_ALIKE = 0.04
_STEPS, _LONGEST_STEP = 6, 8.0
# Simulated rounds to a trace, on links that leave nothing to chance and on radios.
_DRAWS, _RADIO_DRAWS = 2, 15
# Where packets meet in queues: the links that may get a rate of their own, those that are tried
# for each, the factors that they are tried at, and what they must leave of the misfit.
_MOST_OWN, _SUSPECTS, _TRIED, _LEAVES = 6, 4, (1 / 3, 2.0, 3.5, 6.0), 0.7
# A misfit that the queues' chances could give, in one link's squared logarithms.
_CHANCE, _RADIO_CHANCE = 0.1, 0.6
# One of TCP's timeouts makes any radio look slow, so this many traces must agree.
_RADIO_TRACES = 5
# Radios keep their rate if the traffic takes up to this factor more or less time than it gives.
_SAME_RATE = 1.3


class LinkFit(NamedTuple):
    """`shown` are the links whose rate the traces show, and `own` those that differ from others.

    `doubts` say what else the traces could not show.
    """

    draft: Draft
    shown: set[int]
    own: set[int]
    doubts: tuple[str, ...] = ()


class _Times(NamedTuple):
    """Seconds by link: in which any packet was on its way, and that a packet took on average.

    They are NaN where a link carried nothing, or a trace was lost. `busy` is for all links at once.
    """

    covered: Floats
    journey: Floats
    busy: float


def fit_links(draft: Draft, stretches: list[Stretch], tcp: Counts) -> LinkFit:
    shares_links = draft.model().shares_links
    return (_fit_shared if shares_links else _fit_separate)(_Comparison(draft, stretches, tcp))


class _Comparison:
    """The traces of some stretches, against those of a draft with slower links."""

    def __init__(self, start: Draft, stretches: list[Stretch], tcp: Counts) -> None:
        self.start, self.stretches, self._tcp = start, stretches, tcp
        self.on_radios = start.hardware.shared
        self.seen = _sum([_middle(list(map(_traced, each.traces))) for each in stretches])

    def draft(self, common: float, own: Mapping[int, float]) -> Draft:
        return fit_delays(self.start.slower_links(common, own), self._tcp)

    def times(self, draft: Draft) -> _Times:
        model = draft.model()
        draws, scale = _RADIO_DRAWS if self.on_radios or model.loses_frames else _DRAWS, model.scale
        by_stretch = []
        for stretch in self.stretches:
            rounds = draft.traces(stretch.load, draws)
            by_stretch.append(_middle([_times(draft.network, r.reports, scale) for r in rounds]))
        return _sum(by_stretch)

    def carrying_s(self, draft: Draft) -> _Times:
        """The part of the times that follows the links' rates."""
        # A small step would be lost in the radios' chances.
        step = 2.0 if self.on_radios else 0.25
        now, slower = self.times(draft), self.times(draft.slower_links(1 + step, {}))
        return _Times(
            (slower.covered - now.covered) / step,
            (slower.journey - now.journey) / step,
            (slower.busy - now.busy) / step,
        )


def _fit_separate(comparison: _Comparison) -> LinkFit:
    """No link disturbs another, so each has Newton's method to itself."""
    links = range(1, len(comparison.start.network))
    factors, seen = np.ones(len(links) + 1), comparison.seen.covered
    for _ in range(_STEPS):
        draft = comparison.draft(1.0, {i: factors[i] for i in links})
        carrying = comparison.carrying_s(draft).covered
        lacking = seen - comparison.times(draft).covered
        steps = 1 + np.nan_to_num(lacking / np.fmax(carrying, _NOISE_S / 10))
        # A link that is too quick to show would be made ever quicker.
        steps = np.where((carrying < _NOISE_S) & (steps < 1), 1.0, steps)
        factors *= np.clip(steps, 1 / _LONGEST_STEP, _LONGEST_STEP)
    shown = {i for i in links if carrying[i] > _SHOWING * _NOISE_S and not np.isnan(seen[i])}
    common = statistics.median_low(factors[i] for i in shown) if shown else _bound(factors)
    apart_s = {i: carrying[i] * abs(1 - common / factors[i]) for i in shown}
    # Busy hosts scatter the times of equal links, and the scatter shows by how much.
    scatter_s = _SCATTERS * statistics.median(apart_s.values() or [0.0])
    noise_s = min(max(scatter_s, _NOISE_S), _MOST_NOISE_S)
    own = {i: factors[i] / common for i in shown if apart_s[i] > max(_ALIKE * carrying[i], noise_s)}
    # A link that could not show its rate has still shown that it is not slow.
    quick = [
        i for i in links if i not in shown and carrying[i] * common / factors[i] > 5 * _NOISE_S
    ]
    own |= {i: factors[i] / common for i in quick if not np.isnan(seen[i])}
    return LinkFit(comparison.draft(common, own), shown, set(own))


def _bound(factors: Floats) -> float:
    """Where no link shows its rate, the old one stays unless the packets were too quick for it."""
    return min(1.0, float(np.median(factors[1:])))


def _fit_shared(comparison: _Comparison) -> LinkFit:
    """A packet's time is mostly its place in a queue, so the links begin with one factor for all.

    One link after another then gets its own, for as long as that explains much of what is left.
    """
    own: dict[int, float] = {}
    common, misfit, off_by = _fit_common(comparison, 1.0, own, _STEPS)
    chance = _RADIO_CHANCE if comparison.on_radios else _CHANCE
    traces = sum(len(each.traces) for each in comparison.stretches)
    tells_apart = traces >= _RADIO_TRACES or not comparison.on_radios
    while tells_apart and len(own) < _MOST_OWN and misfit > chance:
        trials = [
            (*_fit_common(comparison, common, own | {link: factor}, 2), link, factor)
            for link in _suspects(comparison, off_by, own)
            for factor in _TRIED
        ]
        best = min(trials, key=lambda trial: trial[1], default=None)
        if best is None or best[1] > min(_LEAVES * misfit, misfit - chance):
            break
        common, misfit, off_by, link, own[link] = best
        for step, link in itertools.product((1.25, 0.8, 1.1, 0.9, 1.04, 0.96), list(own)):
            nearer = own | {link: own[link] * step}
            trial = _fit_common(comparison, common, nearer, 1)
            if trial[1] < misfit:
                (common, misfit, off_by), own = trial, nearer
    draft = comparison.draft(common, own)
    carrying = comparison.carrying_s(draft)
    if carrying.busy < _SHOWING * _NOISE_S:
        return LinkFit(comparison.draft(min(common, 1.0), {}), set(), set())
    shown = {int(i) for i in np.flatnonzero(comparison.seen.covered > 0)}
    doubt = f"whether one radio is slower than the others (that takes {_RADIO_TRACES} traces)"
    if tells_apart:
        doubt = "small differences between links (their packets share queues)"
    return LinkFit(draft, shown, set(own), (doubt,))


def _fit_common(
    comparison: _Comparison, common: float, own: Mapping[int, float], steps: int
) -> tuple[float, float, Floats]:
    """The factor for all links; the misfit that it leaves; and each link's, as a logarithm."""
    seen = comparison.seen
    for _ in range(steps):
        given = comparison.times(comparison.draft(common, own))
        ratio = (seen.busy + _NOISE_S) / (given.busy + _NOISE_S)
        common *= min(max(ratio, 1 / _LONGEST_STEP), _LONGEST_STEP)
    given = comparison.times(comparison.draft(common, own))
    floor = _SHOWING * _NOISE_S
    pairs = zip(seen[:2], given[:2], strict=True)
    off_by = np.nan_to_num([np.log((np.fmax(a, 0) + floor) / (b + floor)) for a, b in pairs])
    off_by[:, np.isnan(seen.covered)] = 0
    return common, float(np.mean(off_by**2, axis=0).sum()), off_by.mean(axis=0)


def _suspects(comparison: _Comparison, off_by: Floats, own: Mapping[int, float]) -> list[int]:
    """A slow link also holds up those below it, so a suspect differs from the link above."""
    network = comparison.start.network
    links = [i for i in range(1, len(network)) if i not in own]
    by_excess = sorted(links, key=lambda i: -abs(off_by[i] - off_by[network.parent[i]]))
    by_misfit = sorted(links, key=lambda i: -abs(off_by[i]))
    return list(dict.fromkeys([*by_excess[:_SUSPECTS], *by_misfit[: _SUSPECTS // 2]]))


def with_likeliest_rate(fitted: Draft, start: Draft, stretches: list[Stretch]) -> Draft:
    """Puts into the radios' rate as much as it can of the factor that they have in common."""
    if start.network.rate:
        return fitted
    comparison = _Comparison(fitted, stretches, {})
    pairs = zip(fitted.network.t_n[1:], start.network.t_n[1:], strict=True)
    common = statistics.median(now / before for now, before in pairs)
    wanted, plain = comparison.times(fitted).busy, fitted.slower_links(1 / common, {})

    def off_by(draft: Draft) -> float:
        return abs(math.log((comparison.times(draft).busy + _NOISE_S) / (wanted + _NOISE_S)))

    if off_by(plain) < math.log(_SAME_RATE):
        return fitted
    nearest = min(map(plain.with_rate, RADIO_RATES[start.hardware.medium]), key=off_by)
    return nearest.slower_links(wanted / (comparison.times(nearest).busy or 1.0), {})


def _traced(trace: Trace) -> _Times:
    reports = traced_reports(trace)
    lost = NodeTrace(0, 0, 0, [], [], 0)
    return _times(trace.tree, [reports.get(node, lost) for node in trace.tree.ids], trace.scale)


def _times(network: Network, reports: Sequence[NodeTrace], step_s: float) -> _Times:
    spans, tick_s = journeys(network, reports), step_s / TICKS
    ways = [statistics.fmean(b - a for a, b in own) if own else math.nan for own in spans]
    by_link = [covered(own) if own else math.nan for own in spans]
    busy = covered(itertools.chain(*spans))
    return _Times(np.array(by_link) * tick_s, np.array(ways) * tick_s, busy * tick_s)


def _middle(rounds: list[_Times]) -> _Times:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        by_link, ways, busy = zip(*rounds, strict=True)
        medians = np.nanmedian(by_link, axis=0), np.nanmedian(ways, axis=0)
    return _Times(*medians, statistics.median(busy))


def _sum(stretches: list[_Times]) -> _Times:
    by_link, ways, busy = zip(*stretches, strict=True)
    return _Times(np.sum(by_link, axis=0), np.sum(ways, axis=0), sum(busy))
