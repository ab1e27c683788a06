"""The unit in which an experiment states latency, and a row's latency in that unit."""

from collections.abc import Sequence
from typing import NamedTuple

from basestation.planning.inputs import model_kind
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_emulation
from emulator.experiments.points import Row, measured_steps


class LatencyUnit(NamedTuple):
    measured: bool
    in_seconds: bool

    @classmethod
    def for_scenarios(cls, scenarios: Sequence[Scenario], emulate: bool) -> "LatencyUnit":
        """Timesteps, unless the scenarios are in seconds or set timesteps of different lengths."""
        steps = {each.run.step_ms for each in scenarios}
        if len(steps) > 1 and (emulate or None not in steps):
            return cls(emulate, True)
        if emulate:
            return cls(True, any(as_emulation(each).run.timing == "real" for each in scenarios))
        return cls(False, all(model_kind(each).unit == "seconds" for each in scenarios))

    @property
    def unit(self) -> str:
        return "seconds" if self.in_seconds else "timesteps"

    @property
    def title(self) -> str:
        kind = "Measured" if self.measured else "Simulated"
        return f"{kind} latency ({'s' if self.in_seconds else 'timesteps'})"

    def of(self, row: Row) -> float | None:
        """None without a result: a failed round's time says only when it was given up."""
        time: float | None = row["latency_s" if self.measured else "latency_steps"]
        if time is None or row["status"] == "failed":
            return None
        if self.measured:
            return time if self.in_seconds else measured_steps(row)
        return time * row["step_ms"] / 1000 if self.in_seconds else time
