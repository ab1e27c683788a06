"""What to expect of a plan over many rounds."""

import math
from collections.abc import Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

from basestation.display.notebook import tabular
from basestation.network.plan import Plan
from basestation.planning.model import Model, at_best, at_worst
from basestation.planning.scoring import Scorer
from basestation.planning.usage import Prediction, Usage, usage_of
from basestation.readings.table import ReadingsTable
from basestation.scenario.keys import Scenario

# A plan meets a deadline if this share of its rounds do.
ON_TIME = 0.99

MEETS, TOO_CLOSE, MISSES = "meets", "too close to call", "misses"


def verdict(p99_s: float, deadline_s: float, error: float) -> str:
    if at_worst(p99_s, error) <= deadline_s:
        return MEETS
    return TOO_CLOSE if at_best(p99_s, error) <= deadline_s else MISSES


def rounded_up(seconds: float) -> float:
    """To the four digits that are printed, so that a limit still holds when it is typed in."""
    scale = 10.0 ** (3 - math.floor(math.log10(max(seconds, 0.001))))
    return (math.floor(seconds * scale) + 1) / scale


@tabular
class Forecast(NamedTuple):
    """`on_time` is the share of the `rounds` that meet the deadline, if there is one.

    `usage` is None in the paper's model. The `verdict` on the deadline allows for `model_error`,
    and for `wait_s`, by which announced rounds begin after their slot.
    """

    p50_s: float
    p99_s: float
    on_time: float | None
    rounds: int
    usage: Usage | None
    verdict: str | None = None
    model_error: float = 0.0
    wait_s: float = 0.0

    @property
    def needed_s(self) -> float:
        """The shortest deadline that the rounds meet, if the model is exact."""
        return self.wait_s + self.p99_s

    @classmethod
    def of(
        cls,
        seconds: Sequence[float],
        deadline: float | None,
        usage: Usage | None,
        model: Model | None = None,
    ) -> "Forecast":
        """Percentiles are by rank, so p99 is in time exactly if ON_TIME of the rounds are."""
        ranked = sorted(seconds)
        p50, p99 = (ranked[math.ceil(share * len(ranked)) - 1] for share in (0.5, ON_TIME))
        error, wait_s = (model.error, model.wait_s(p99)) if model else (0.0, 0.0)
        on_time = deadline and sum(wait_s + each <= deadline for each in ranked) / len(ranked)
        judged = verdict(wait_s + p99, deadline, error) if deadline else None
        return cls(p50, p99, on_time, len(ranked), usage, judged, error, wait_s)

    def as_json(self) -> dict[str, Any]:
        fields = self._asdict()
        usage = fields.pop("usage")
        return fields | (usage._asdict() if usage else {})


def simulate_plans(
    scorer: Scorer, tables: Sequence[ReadingsTable], plans: Sequence[Plan], most: int | None = None
) -> tuple[list[float], list[Prediction]]:
    """As `Scorer.predict`, on the draws of a run's first rounds, which no scheduler is tuned on.

    The plans share `most` rounds, or fewer if they are large. A table's are spread over all of it.
    """
    affordable = scorer.effort.estimate // scorer.packets(plans[0])
    count = max(2, min(most or scorer.forecast_rounds, affordable) // len(plans))
    if not tables:
        runs = [scorer.predict(plan, range(1, count + 1)) for plan in plans]
    else:
        runs, numbers = [], enumerate(representative_rounds(tables, count * len(plans)))
        for number, draws in groupby(numbers, key=itemgetter(1)):
            loaded = scorer.with_units(
                [table.counts(scorer.network.ids, number) for table in tables]
            )
            runs += (loaded.predict(plans[n % len(plans)], [n + 1]) for n, _ in draws)
    steps, predictions = zip(*runs, strict=True)
    return list(chain(*steps)), list(chain(*predictions))


def forecast(
    scenario: Scenario, model: Model, steps: Sequence[float], rounds: Sequence[Prediction]
) -> Forecast | None:
    """None for a model that cannot tell how long a timestep is."""
    if model.step_ms is None:
        return None
    seconds = [each * model.step_ms / 1000 for each in steps]
    usage = usage_of(scenario, model.network, rounds)
    return Forecast.of(seconds, scenario.schedule.deadline_s, usage, model)


def representative_rounds(tables: Sequence[ReadingsTable], count: int) -> list[int]:
    """The numbers of that many rounds, from small to large. The tables have the same rounds.

    Even steps through time could miss a daily peak. The last is large enough to decide a deadline.
    """
    numbers = range(1, len(tables[0].labels) + 1)
    by_size = sorted(numbers, key=lambda number: sum(table.sizes[number] for table in tables))
    shares = [(n + 0.5) / count for n in range(count)]
    shares[-1] = max(shares[-1], ON_TIME)
    return [by_size[int(share * len(by_size))] for share in shares]
