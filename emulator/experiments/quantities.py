"""What figures show of a round besides its latency, and how their axes are labelled."""

from collections.abc import Iterable
from typing import NamedTuple


class Quantity(NamedTuple):
    """`column` is its name in a row, and `figure` that of its figure in a sweep."""

    column: str
    figure: str
    name: str
    unit: str

    def axis(self, values: Iterable[float]) -> tuple[str, float]:
        """The axis's label, and the factor that brings values into its unit."""
        if self.unit != "B":
            return f"{self.name} ({self.unit})", 100 if self.unit == "%" else 1
        most = max(values, default=0)
        power = sum(most >= 2 * 1000**n for n in (1, 2, 3))
        return f"{self.name} ({('B', 'kB', 'MB', 'GB')[power]} per round)", 1000.0**-power


ON_TIME = Quantity("on_time", "on-time", "Slots on time", "%")
COMPLETE_ON_TIME = Quantity("on_time_complete", "on-time-complete", "Complete and on time", "%")
MESSAGE_BYTES = Quantity("bytes", "message-bytes", "MQTT messages", "B")
USAGE = (
    Quantity("link_bytes", "link-bytes", "All links", "B"),
    Quantity("busiest_link_bytes", "busiest-link", "Busiest link", "B"),
    Quantity("energy_j", "energy", "Computed energy", "J per period"),
    Quantity("battery_days", "battery", "Shortest battery life", "days"),
)
