"""What to expect of a plan over many rounds of the physical model."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from basestation.display.notebook import tabular
from basestation.planning.evaluate import KernelModel
from basestation.planning.inputs import Inputs
from basestation.planning.model import Roles
from basestation.planning.physical.prediction import Prediction
from basestation.planning.prepared import with_units
from basestation.planning.sizing.usage import Usage, usage_of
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


def predict_rounds(inputs: Inputs, roles: Roles, most: int = _ROUNDS) -> list[Prediction]:
    """A run's first rounds, or fewer if they are large. A table's are spread over all of it."""
    model, table = inputs.model, inputs.table
    arrays = KernelModel(model)
    count = affordable_rounds(arrays.packets(roles), most)
    if table is None:
        return arrays.predict(roles, range(1, count + 1))
    rounds = []
    for n in range(count):
        number = 1 + n * len(table.labels) // count
        held = {id_: len(table.by_node.get(id_, {}).get(number, ())) for id_ in model.network.ids}
        rounds += KernelModel(with_units(model, held)).predict(roles, [n + 1])
    return rounds
