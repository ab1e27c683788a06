"""The paper's claims, each with a test on the simulated curves.

Latencies are shares of the mean at coverage 0 unless a test says otherwise. Users know a claim by
its number, so a new one goes last.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from basestation.display.formats import DEFAULT_FORMAT
from basestation.display.notebook import Rows
from basestation.planning.paper.kernel import Floats
from emulator.experiments.paper.curves import (
    EQUAL,
    FAST,
    FIGURE_1,
    FIGURE_2,
    FIGURE_2_COVERAGES,
    FIGURE_3,
    INSTANT,
    ROOT_LABELS,
    SLOW_COMPUTE,
    SLOW_RADIO,
    Axes,
    Curves,
    Setting,
    column,
    relative,
    speed_label,
)
from emulator.experiments.paper.verdicts import Case, Claim, Test, above, below

CLAIMS: list[Claim] = []
_FASTER_ROOTS = FAST, INSTANT
# The paper gives no number for "very little".
_LITTLE = 0.05


def judge(curves: Curves, figure_format: str = DEFAULT_FORMAT) -> list[dict[str, Any]]:
    judged = (
        {"claim": number, **claim.judge(curves, figure_format)}
        for number, claim in enumerate(CLAIMS, 1)
    )
    return Rows(judged, columns=("claim", "verdict", "statement", "figure"))


def _claim(
    figure: int, statement: str, test: str, others: dict[str, dict[str, Any]] | None = None
) -> Callable[[Test], Test]:
    """A test's defaults are the paper's words. `others` has the arguments of other readings."""

    def add(run: Test) -> Test:
        readings = tuple((name, partial(run, **given)) for name, given in (others or {}).items())
        CLAIMS.append(Claim(statement, test, figure, run, readings))
        return run

    return add


def _each(curves: Curves, *axes: Any) -> Iterator[tuple[Setting, Floats]]:
    return ((setting, relative(curves[setting])) for setting in Axes(*axes).settings)


def _highest(steps: Floats, low: float = 0, high: float = 1) -> Floats:
    """By tree, at the coverage from `low` to `high` whose mean is highest."""
    among = steps[:, column(low) : column(high) + 1]
    return among[:, among.mean(axis=0).argmax()]


def _lowest(steps: Floats, low: float = 0, high: float = 1) -> Floats:
    return -_highest(-steps, low, high)


def _early_rise(curves: Curves, setting: Setting) -> Floats:
    steps = relative(curves[setting])
    return _highest(steps, 0.1, 0.3) - steps[:, 0]


def _fading(curves: Curves, larger: Axes, smaller: int) -> Iterator[Case]:
    """Where the smaller network shows no rise, there is nothing that could fade."""
    for setting in larger.settings:
        rise = _early_rise(curves, setting._replace(nodes=smaller))
        if above(setting, rise).passed:
            yield below(setting, _early_rise(curves, setting) - rise)


def _hump(steps: Floats) -> Floats:
    return _highest(steps, 0.1, 0.9) - _highest(steps[:, [0, -1]])


def _gap(curves: Curves, nodes: int, c_n: float) -> Floats:
    return np.log(curves[Setting(nodes, c_n, EQUAL)] / curves[Setting(nodes, c_n, INSTANT)])


@_claim(
    1,
    "With c_n > t_n, aggregation in the network can cut latency by half or more",
    "Equal root: latency at the best coverage is clearly below 0.5",
    {"with a root 5 times faster": {"root": FAST}},
)
def _halves(curves: Curves, root: float = EQUAL) -> Iterator[Case]:
    for setting, steps in _each(curves, FIGURE_1.sizes, SLOW_COMPUTE, (root,)):
        yield below(setting, _lowest(steps), 0.5)


@_claim(
    1,
    "With c_n < t_n and an equal root, more coverage always helps",
    "The worst step of 0.1 in coverage does not clearly raise latency, and latency at coverage 1 "
    "is clearly below that at 0.5",
)
def _always_helps(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, FIGURE_1.sizes, SLOW_RADIO, (EQUAL,)):
        rise = above(setting, _highest(np.diff(steps), 0, 0.9))
        falls = below(setting, steps[:, -1] - steps[:, column(0.5)])
        passed = falls.passed and not rise.passed
        yield rise._replace(passed=passed, refuted=falls.refuted or rise.passed)


@_claim(
    1,
    "With c_n > t_n at 250 and 1000 nodes, latency rises again past 50 to 70% coverage",
    "Equal root: the highest latency at coverage 0.8 to 1, less the lowest at 0.5 to 0.7, is "
    "clearly above 0",
)
def _turns_up(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, (250, 1000), SLOW_COMPUTE, (EQUAL,)):
        yield above(setting, _highest(steps, 0.8, 1) - _lowest(steps, 0.5, 0.7))


@_claim(
    2,
    "Below coverage 0.5, larger networks gain more",
    "Equal root: latency of the larger network, less that of the smaller, is clearly below 0 at "
    "the least favourable coverage from 0.1 to 0.4",
)
def _size_helps(curves: Curves) -> Iterator[Case]:
    for c_n, sizes in itertools.product(FIGURE_1.speeds, itertools.pairwise(FIGURE_1.sizes)):
        small, large = (relative(curves[Setting(n, c_n, EQUAL)]) for n in sizes)
        setting = f"{sizes[1]} against {sizes[0]} nodes, {speed_label(c_n)}"
        yield below(setting, _highest(large - small, 0.1, 0.4))


@_claim(
    1,
    "With a root 5 times faster, 50 nodes and c_n < t_n, coverage 0.1 to 0.3 can raise latency",
    "The highest latency at coverage 0.1 to 0.3, less that at 0, is clearly above 0",
    {"with c_n > t_n": {"speeds": SLOW_COMPUTE}},
)
def _can_hurt(curves: Curves, speeds: tuple[float, ...] = SLOW_RADIO) -> Iterator[Case]:
    for setting in Axes((50,), speeds, (FAST,)).settings:
        yield above(setting, _early_rise(curves, setting))


@_claim(
    1,
    "That effect fades at 250 and 1000 nodes",
    "Where claim 5 finds a clear rise, the rise in the larger network, less that one, is clearly "
    "below 0",
    {"with c_n > t_n": {"speeds": SLOW_COMPUTE}},
)
def _fades(curves: Curves, speeds: tuple[float, ...] = SLOW_RADIO) -> Iterator[Case]:
    return _fading(curves, Axes((250, 1000), speeds, (FAST,)), 50)


@_claim(
    1,
    "With a root 5 times faster, the slower the computation, the more coverage helps",
    "Mean latency over coverage 0.1 to 1 with c_n = 4 t_n, less that with t_n = 3 c_n, is "
    "clearly below 0",
    {"with an equal root": {"root": EQUAL}},
)
def _slower_gains_more(curves: Curves, root: float = FAST) -> Iterator[Case]:
    for nodes in FIGURE_1.sizes:
        slow, quick = (relative(curves[Setting(nodes, c_n, root)]) for c_n in (4.0, 1 / 3))
        yield below(f"{nodes} nodes, {ROOT_LABELS[root]}", (slow - quick)[:, 1:].mean(axis=1))


@_claim(
    3,
    "With 25 nodes and a fast root, latency rises with coverage and then falls",
    "The highest latency at coverage 0.1 to 0.9, less the higher of those at 0 and 1, is clearly "
    "above 0",
)
def _rises_then_falls(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, (25,), FIGURE_3.speeds, _FASTER_ROOTS):
        yield above(setting, _hump(steps))


@_claim(
    3,
    "With 25 nodes and c_n = 20 t_n, coverage 0 is best unless c_r = c_n",
    "The lowest latency at coverage 0.1 to 1, less that at 0, is clearly above 0 with a faster "
    "root, and clearly below 0 with an equal one",
)
def _root_only_wins(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, (25,), (20.0,), FIGURE_3.roots):
        expect = below if setting.root == EQUAL else above
        yield expect(setting, _lowest(steps, 0.1, 1) - steps[:, 0])


@_claim(
    3,
    "With 100 nodes, any coverage helps at once, except at c_n = 20 t_n",
    "Latency at coverage 0.1, less that at 0, is clearly below 0 for c_n up to 10 t_n, and is "
    "not for c_n = 20 t_n with c_r = 0",
    {"with 250 nodes, as in the figure's caption": {"nodes": 250}},
)
def _helps_at_once(curves: Curves, nodes: int = 100) -> Iterator[Case]:
    for setting, steps in _each(curves, (nodes,), FIGURE_3.speeds[:-1], FIGURE_3.roots):
        yield below(setting, steps[:, 1] - steps[:, 0])
    for setting, steps in _each(curves, (nodes,), (20.0,), (INSTANT,)):
        helps = below(setting, steps[:, 1] - steps[:, 0])
        yield helps._replace(passed=not helps.passed, refuted=helps.passed)


@_claim(
    3,
    "Curves for different c_r converge as coverage grows",
    "The gap is the logarithm of latency with c_r = c_n over latency with c_r = 0. The gap at "
    "coverage 1, less that at 0, is clearly below 0",
)
def _converge(curves: Curves) -> Iterator[Case]:
    for nodes, c_n in itertools.product(FIGURE_3.sizes, FIGURE_3.speeds):
        gap = _gap(curves, nodes, c_n)
        yield below(f"{nodes} nodes, {speed_label(c_n)}", gap[:, -1] - gap[:, 0])


@_claim(
    3,
    "They converge sooner in larger networks",
    "The mean gap of claim 11 over coverage 0.1 to 0.9, less that of the next smaller network, is "
    "clearly below 0",
    {"with each gap as a share of that at coverage 0": {"as_share": True}},
)
def _converge_sooner(curves: Curves, as_share: bool = False) -> Iterator[Case]:
    for c_n, sizes in itertools.product(FIGURE_3.speeds, itertools.pairwise(FIGURE_3.sizes)):
        gaps = [_gap(curves, nodes, c_n) for nodes in sizes]
        small, large = (
            gap[:, 1:-1].mean(axis=1) / ((gap[:, 0].mean() or 1) if as_share else 1) for gap in gaps
        )
        yield below(f"{sizes[1]} against {sizes[0]} nodes, {speed_label(c_n)}", large - small)


@_claim(
    3,
    "With 25 nodes and a fast root, the rise grows with c_n",
    "The rise of claim 8, less that at the next smaller c_n, is clearly above 0",
)
def _hump_grows(curves: Curves) -> Iterator[Case]:
    for root, speeds in itertools.product(_FASTER_ROOTS, itertools.pairwise(FIGURE_3.speeds)):
        quick, slow = (Setting(25, c_n, root) for c_n in speeds)
        yield above(slow, _hump(relative(curves[slow])) - _hump(relative(curves[quick])))


@_claim(
    3,
    "With c_n = 2 t_n, 50 nodes gain more than 25",
    "Mean latency over coverage 0.1 to 1 with 50 nodes, less that with 25, is clearly below 0",
)
def _fifty_gain_more(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, (50,), (2.0,), FIGURE_3.roots):
        smaller = relative(curves[setting._replace(nodes=25)])
        yield below(setting, (steps - smaller)[:, 1:].mean(axis=1))


@_claim(
    3,
    "With 50 nodes, a fast root and c_n above 2 t_n, low coverage raises latency",
    "The highest latency at coverage 0.1 to 0.3, less that at 0, is clearly above 0",
)
def _fifty_rise(curves: Curves) -> Iterator[Case]:
    for setting in Axes((50,), FIGURE_3.speeds[1:], _FASTER_ROOTS).settings:
        yield above(setting, _early_rise(curves, setting))


@_claim(
    3,
    "That rise is smaller than with 25 nodes",
    "Where 25 nodes show a clear rise, the rise of claim 15, less that one, is clearly below 0",
)
def _fifty_rise_less(curves: Curves) -> Iterator[Case]:
    return _fading(curves, Axes((50,), FIGURE_3.speeds[1:], _FASTER_ROOTS), 25)


@_claim(
    2,
    "The benefit of a given coverage grows quickly with size, and then tapers off",
    "Equal root: the benefit clearly grows from 25 to 100 nodes, and that growth, less the growth "
    "from 250 to 1000, is clearly above 0",
)
def _tapers_off(curves: Curves) -> Iterator[Case]:
    for c_n, coverage in itertools.product(FIGURE_2.speeds, FIGURE_2_COVERAGES):
        at = {
            setting.nodes: steps[:, column(coverage)]
            for setting, steps in _each(curves, FIGURE_2.sizes, (c_n,), (EQUAL,))
        }
        early, late = at[25] - at[100], at[250] - at[1000]
        slows = above(f"{speed_label(c_n)}, coverage {coverage}", early - late)
        grows = above(slows.setting, early)
        passed, refuted = slows.passed and grows.passed, slows.refuted or grows.refuted
        yield slows._replace(passed=passed, refuted=refuted)


@_claim(
    2,
    "With 500 nodes, latency changes very little with coverage",
    "Equal root: of the figure's coverages, 0.2, 0.5 and 0.8, the highest latency less the lowest "
    f"is clearly below {_LITTLE}",
    {"from coverage 0.5 on": {"coverages": (0.5, 0.6, 0.7, 0.8, 0.9, 1.0)}},
)
def _plateau(curves: Curves, coverages: tuple[float, ...] = FIGURE_2_COVERAGES) -> Iterator[Case]:
    for setting, steps in _each(curves, (500,), FIGURE_2.speeds, (EQUAL,)):
        among = steps[:, [column(coverage) for coverage in coverages]]
        yield below(setting, _highest(among) - _lowest(among), _LITTLE)
