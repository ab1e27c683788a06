"""What to expect of a plan over many rounds."""

import math
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from basestation.display.notebook import tabular
from basestation.planning.evaluate import KernelModel
from basestation.planning.inputs import Inputs
from basestation.planning.model import Roles
from basestation.planning.physical.prediction import Prediction
from basestation.planning.prepared import with_units
from basestation.planning.sizing.usage import Usage, usage_of
from basestation.readings.table import ReadingsTable
from basestation.scenario.keys import Scenario

# A plan meets a deadline if this share of its rounds do.
ON_TIME = 0.99
_ROUNDS = 200
# The work for one plan, as `KernelModel.packets` counts it: a second or two.
_EFFORT = 50_000_000


@tabular
class Forecast(NamedTuple):
    """`on_time` is the share of the `rounds` that meet the deadline, if there is one.

    `usage` is None in the paper's model.
    """

    p50_s: float
    p99_s: float
    on_time: float | None
    rounds: int
    usage: Usage | None

    @classmethod
    def of(
        cls, seconds: Sequence[float], deadline: float | None, usage: Usage | None
    ) -> "Forecast":
        """Percentiles are by rank, so p99 is in time exactly if ON_TIME of the rounds are."""
        ranked = sorted(seconds)
        p50, p99 = (ranked[math.ceil(share * len(ranked)) - 1] for share in (0.5, ON_TIME))
        on_time = deadline and sum(each <= deadline for each in ranked) / len(ranked)
        return cls(p50, p99, on_time, len(ranked), usage)

    def as_json(self) -> dict[str, Any]:
        fields = self._asdict()
        usage = fields.pop("usage")
        return fields | (usage._asdict() if usage else {})


def forecast(scenario: Scenario, inputs: Inputs, rounds: Sequence[Prediction]) -> Forecast:
    usage = usage_of(scenario, inputs.model, rounds)
    return Forecast.of([each.latency_s for each in rounds], scenario.schedule.deadline_s, usage)


def affordable_rounds(packets: int, most: int = _ROUNDS) -> int:
    return max(2, min(most, _EFFORT // packets))


def representative_rounds(tables: Sequence[ReadingsTable], count: int) -> list[int]:
    """The numbers of that many rounds, from small to large. The tables have the same rounds.

    Even steps through time could miss a daily peak. The last is large enough to decide a deadline.
    """
    numbers = range(1, len(tables[0].labels) + 1)
    by_size = sorted(numbers, key=lambda number: sum(table.sizes[number] for table in tables))
    shares = [(n + 0.5) / count for n in range(count)]
    shares[-1] = max(shares[-1], ON_TIME)
    return [by_size[int(share * len(by_size))] for share in shares]


def predict_rounds(inputs: Inputs, roles: Roles) -> list[Prediction]:
    return predict_plans(inputs, [roles], _ROUNDS)


def predict_plans(inputs: Inputs, plans: Sequence[Roles], most: int) -> list[Prediction]:
    """A run's first rounds for each plan, or fewer if they are large. Plans share out a table's."""
    model, table = inputs.model, inputs.table
    arrays = KernelModel(model)
    count = affordable_rounds(max(map(arrays.packets, plans)), most)
    if table is None:
        return [each for roles in plans for each in arrays.predict(roles, range(1, count + 1))]
    rounds = []
    for n, number in enumerate(representative_rounds([table], count * len(plans))):
        held = dict(zip(model.network.ids, table.counts(model.network.ids, number), strict=True))
        rounds += KernelModel(with_units(model, held)).predict(plans[n % len(plans)], [n + 1])
    return rounds


def latencies_of_plans(
    arrays: KernelModel, table: ReadingsTable | None, plans: Sequence[Roles], count: int
) -> list[float]:
    """The same in the paper's model, as the timesteps of `count` rounds for each plan."""
    if table is None:
        return list(arrays.latencies(plans, range(1, count + 1)).ravel().tolist())
    steps = list[float]()
    numbers = enumerate(representative_rounds([table], count * len(plans)))
    for number, draws in groupby(numbers, key=itemgetter(1)):
        loaded = arrays.with_units(table.counts(arrays.model.network.ids, number))
        steps += (loaded.latencies([plans[n % len(plans)]], [n + 1]).item() for n, _ in draws)
    return steps
