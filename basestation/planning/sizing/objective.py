"""What `optimized` keeps low in a physical scenario."""

from typing import NamedTuple

from basestation.planning.model import Model
from basestation.planning.physical.prediction import Prediction
from basestation.planning.sizing.energy import Power, joules
from basestation.scenario.keys import ScheduleKeys
from node_agent.errors import BadInput

# Far more than the bytes or joules of any round, so that no saving makes up for being late.
_LATE = 1e15


class Objective(NamedTuple):
    """`name` is latency, traffic or energy. The last two are subject to the deadline, if any."""

    name: str = "latency"
    deadline_s: float | None = None
    power: Power | None = None

    def cost(self, round_: Prediction) -> float:
        """Of one round, for an objective other than latency. Of two late ones, the earlier wins."""
        if self.deadline_s is not None and round_.latency_s > self.deadline_s:
            return _LATE * round_.latency_s / self.deadline_s
        if self.name == "traffic":
            return sum(round_.up_bytes) + sum(round_.down_bytes)
        assert self.power is not None
        # Idling costs every plan the same in a period, so it is left out.
        busy = round_.computing_s, round_.sending_s, round_.receiving_s
        computing, sending, receiving = map(sum, busy)
        return joules(self.power, computing, sending, receiving, 0.0)


LATENCY = Objective()


def objective_of(model: Model, keys: ScheduleKeys) -> Objective:
    if keys.objective == "latency":
        return LATENCY
    if model.hardware is None:
        raise BadInput(
            f"[schedule] the objective `{keys.objective}` needs the physical model; "
            "run `rootward calibrate`, and use the scenario that it writes, with real timing"
        )
    if keys.objective == "energy" and model.hardware.power is None:
        raise BadInput(
            "[energy] the objective `energy` needs your device's idle_watts, compute_watts, "
            "send_watts and receive_watts"
        )
    return Objective(keys.objective, keys.deadline_s, model.hardware.power)
