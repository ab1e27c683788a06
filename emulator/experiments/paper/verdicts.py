"""How a claim is judged: by cases, each of which passes if it is clearly as the claim says.

"Clearly" means that the 95% confidence interval, paired by seed, lies wholly on that side.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from basestation.planning.paper.kernel import Floats
from emulator.experiments.intervals import Interval, interval
from emulator.experiments.paper.curves import Curves


class Case(NamedTuple):
    """A case is `refuted` if it is clearly not as the claim says. It may be neither."""

    setting: str
    value: Interval
    passed: bool
    refuted: bool


Test = Callable[[Curves], Iterable[Case]]


class Claim(NamedTuple):
    """`run` tests the claim as it is written. `others` test what the paper may have meant, and
    never move the verdict."""

    statement: str
    test: str
    figure: int
    run: Test
    others: tuple[tuple[str, Test], ...] = ()

    def judge(self, curves: Curves, figure_format: str) -> dict[str, Any]:
        return {
            "statement": self.statement,
            "test": self.test,
            "figure": f"figure{self.figure}.{figure_format}",
            "trees": len(next(iter(curves.values()))),
            **_outcome(list(self.run(curves))),
            "other_readings": [
                {"reading": reading, **_outcome(list(run(curves)))} for reading, run in self.others
            ],
        }


def _outcome(cases: list[Case]) -> dict[str, Any]:
    """A claim about an effect that never shows has no case, and neither holds nor fails."""
    passed, means = sum(case.passed for case in cases), [case.value.mean for case in cases]
    if passed:
        verdict = "holds" if passed == len(cases) else "partly"
    else:
        verdict = "fails" if any(case.refuted for case in cases) else "unclear"
    return {
        "measured": {"least": min(means, default=None), "most": max(means, default=None)},
        "verdict": verdict if cases else "moot",
        "passed": passed,
        "cases": [
            {"setting": case.setting, **case.value._asdict()}
            | {"passed": case.passed, "refuted": case.refuted}
            for case in cases
        ],
    }


def below(setting: object, sample: Floats, limit: float = 0) -> Case:
    value = interval(sample)
    return Case(str(setting), value, value.high < limit, value.low >= limit)


def above(setting: object, sample: Floats) -> Case:
    value = interval(sample)
    return Case(str(setting), value, value.low > 0, value.high <= 0)
