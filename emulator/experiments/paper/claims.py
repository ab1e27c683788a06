"""The paper's claims, each with a test on the simulated curves.

"Clearly" means that the 95% confidence interval, paired by seed, lies wholly on that side.
Latencies are shares of the mean at coverage 0 unless a test says otherwise.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from basestation.planning.kernel import Floats
from emulator.experiments.intervals import Interval, interval
from emulator.experiments.paper.curves import (
    EQUAL,
    FAST,
    FIGURE_1,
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


class Case(NamedTuple):
    setting: str
    value: Interval
    passed: bool


Test = Callable[[Curves], Iterator[Case]]


class Claim(NamedTuple):
    statement: str
    test: str
    figure: int
    run: Test


CLAIMS: list[Claim] = []


def judge(curves: Curves) -> list[dict[str, Any]]:
    """A claim `holds` if all its cases pass, `fails` if none does, and else holds `partly`."""
    judged = []
    for number, claim in enumerate(CLAIMS, 1):
        cases = list(claim.run(curves))
        passed = sum(case.passed for case in cases)
        means = [case.value.mean for case in cases]
        judged.append(
            {
                "claim": number,
                "statement": claim.statement,
                "test": claim.test,
                "figure": f"figure{claim.figure}.png",
                "measured": {"least": min(means), "most": max(means)},
                "verdict": "holds" if passed == len(cases) else "partly" if passed else "fails",
                "trees": len(next(iter(curves.values()))),
                "passed": passed,
                "cases": [
                    {"setting": case.setting, **case.value._asdict(), "passed": case.passed}
                    for case in cases
                ],
            }
        )
    return judged


def _claim(figure: int, statement: str, test: str) -> Callable[[Test], Test]:
    def add(run: Test) -> Test:
        CLAIMS.append(Claim(statement, test, figure, run))
        return run

    return add


def _each(curves: Curves, *axes: Any) -> Iterator[tuple[str, Floats]]:
    return ((str(setting), relative(curves[setting])) for setting in Axes(*axes).settings)


def _highest(steps: Floats, low: float = 0, high: float = 1) -> Floats:
    """By tree, at the coverage from `low` to `high` whose mean is highest."""
    among = steps[:, column(low) : column(high) + 1]
    return among[:, among.mean(axis=0).argmax()]


def _lowest(steps: Floats, low: float = 0, high: float = 1) -> Floats:
    return -_highest(-steps, low, high)


def _below(setting: object, sample: Floats, limit: float = 0) -> Case:
    value = interval(sample)
    return Case(str(setting), value, value.high < limit)


def _above(setting: object, sample: Floats) -> Case:
    value = interval(sample)
    return Case(str(setting), value, value.low > 0)


@_claim(
    1,
    "With c_n > t_n, aggregation in the network cuts latency by half or more",
    "Equal root: latency at the best coverage is clearly below 0.5",
)
def _halves(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, FIGURE_1.sizes, SLOW_COMPUTE, (EQUAL,)):
        yield _below(setting, _lowest(steps), 0.5)


@_claim(
    1,
    "With c_n < t_n and an equal root, more coverage always helps",
    "The worst step of 0.1 in coverage does not clearly raise latency, and latency at coverage 1 "
    "is clearly below that at 0.5",
)
def _always_helps(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, FIGURE_1.sizes, SLOW_RADIO, (EQUAL,)):
        rise = _above(setting, _highest(np.diff(steps), 0, 0.9))
        falls = _below(setting, steps[:, -1] - steps[:, column(0.5)]).passed
        yield rise._replace(passed=falls and not rise.passed)


@_claim(
    1,
    "With c_n > t_n at 250 and 1000 nodes, latency rises again past 50 to 70% coverage",
    "Equal root: the highest latency at coverage 0.8 to 1, less the lowest at 0.5 to 0.7, is "
    "clearly above 0",
)
def _turns_up(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, (250, 1000), SLOW_COMPUTE, (EQUAL,)):
        yield _above(setting, _highest(steps, 0.8, 1) - _lowest(steps, 0.5, 0.7))


@_claim(
    2,
    "At low coverage, larger networks gain more",
    "Equal root, coverage 0.2: latency of the larger network, less that of the smaller, is "
    "clearly below 0",
)
def _size_helps(curves: Curves) -> Iterator[Case]:
    for c_n, sizes in itertools.product(FIGURE_1.speeds, itertools.pairwise(FIGURE_1.sizes)):
        small, large = (relative(curves[Setting(n, c_n, EQUAL)])[:, column(0.2)] for n in sizes)
        yield _below(f"{sizes[1]} against {sizes[0]} nodes, {speed_label(c_n)}", large - small)


def _early_rise(curves: Curves, nodes: int, c_n: float) -> Floats:
    steps = relative(curves[Setting(nodes, c_n, FAST)])
    return _highest(steps, 0.1, 0.3) - steps[:, 0]


@_claim(
    1,
    "With a root 5 times faster and 50 nodes, coverage 0.1 to 0.3 can raise latency",
    "The highest latency at coverage 0.1 to 0.3, less that at 0, is clearly above 0; the paper "
    "says so of c_n < t_n, and c_n > t_n is tried too",
)
def _can_hurt(curves: Curves) -> Iterator[Case]:
    for c_n in FIGURE_1.speeds:
        yield _above(Setting(50, c_n, FAST), _early_rise(curves, 50, c_n))


@_claim(
    1,
    "That effect fades at 250 and 1000 nodes",
    "The rise of claim 5, less that at 50 nodes, is clearly below 0",
)
def _fades(curves: Curves) -> Iterator[Case]:
    for setting in Axes((250, 1000), FIGURE_1.speeds, (FAST,)).settings:
        large, small = (_early_rise(curves, n, setting.c_n) for n in (setting.nodes, 50))
        yield _below(setting, large - small)


@_claim(
    1,
    "The slower the computation, the more coverage helps",
    "Mean latency over coverage 0.1 to 1 with c_n = 4 t_n, less that with t_n = 3 c_n, is "
    "clearly below 0",
)
def _slower_gains_more(curves: Curves) -> Iterator[Case]:
    for nodes, root in itertools.product(FIGURE_1.sizes, FIGURE_1.roots):
        slow, quick = (relative(curves[Setting(nodes, c_n, root)]) for c_n in (4.0, 1 / 3))
        yield _below(f"{nodes} nodes, {ROOT_LABELS[root]}", (slow - quick)[:, 1:].mean(axis=1))


@_claim(
    3,
    "With 25 nodes and a fast root, latency rises with coverage and then falls",
    "The highest latency at coverage 0.1 to 0.9, less the higher of those at 0 and 1, is clearly "
    "above 0",
)
def _hump(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, (25,), FIGURE_3.speeds, (FAST, INSTANT)):
        yield _above(setting, _highest(steps, 0.1, 0.9) - _highest(steps[:, [0, -1]]))


@_claim(
    3,
    "With 25 nodes and c_n = 20 t_n, coverage 0 is best unless c_r = c_n",
    "The lowest latency at coverage 0.1 to 1, less that at 0, is clearly above 0 with a faster "
    "root, and clearly below 0 with an equal one",
)
def _root_only_wins(curves: Curves) -> Iterator[Case]:
    for setting in Axes((25,), (20.0,), FIGURE_3.roots).settings:
        steps = relative(curves[setting])
        expect = _below if setting.root == EQUAL else _above
        yield expect(setting, _lowest(steps, 0.1, 1) - steps[:, 0])


@_claim(
    3,
    "With 250 nodes, any coverage helps at once, except at c_n = 20 t_n",
    "Latency at coverage 0.1, less that at 0, is clearly below 0 for c_n up to 10 t_n, and is "
    "not for c_n = 20 t_n with c_r = 0",
)
def _helps_at_once(curves: Curves) -> Iterator[Case]:
    for setting, steps in _each(curves, (250,), FIGURE_3.speeds[:-1], FIGURE_3.roots):
        yield _below(setting, steps[:, 1] - steps[:, 0])
    for setting, steps in _each(curves, (250,), (20.0,), (INSTANT,)):
        helps = _below(setting, steps[:, 1] - steps[:, 0])
        yield helps._replace(passed=not helps.passed)


@_claim(
    3,
    "Curves for different c_r converge as coverage grows",
    "The logarithm of latency with c_r = c_n over latency with c_r = 0, at coverage 1 less at "
    "coverage 0, is clearly below 0",
)
def _converge(curves: Curves) -> Iterator[Case]:
    for nodes, c_n in itertools.product(FIGURE_3.sizes, FIGURE_3.speeds):
        gap = np.log(curves[Setting(nodes, c_n, EQUAL)] / curves[Setting(nodes, c_n, INSTANT)])
        yield _below(f"{nodes} nodes, {speed_label(c_n)}", gap[:, -1] - gap[:, 0])
