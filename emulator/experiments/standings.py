"""A scheduler's place in a comparison."""

from typing import NamedTuple

from basestation.display.notebook import tabular
from emulator.experiments.intervals import Interval
from emulator.experiments.points import Row


@tabular
class Standing(NamedTuple):
    """`by_tree` has each tree's mean latency. `ratio` and `wins` are against the first.

    `usage` has the means of the bytes and the energy, where the rounds have them. With a deadline,
    `on_time` is the share of rounds that met it. With `max_children`, `over_max_children` counts
    the trees on which the plan exceeds it.
    """

    scheduler: str
    reducers: float
    latency: Interval
    ratio: Interval
    wins: int
    by_tree: list[float]
    usage: dict[str, float]
    on_time: float | None = None
    over_max_children: int | None = None

    def as_row(self) -> Row:
        row: Row = {"scheduler": self.scheduler, "trees": len(self.by_tree)}
        for name, (mean, low, high) in (("latency", self.latency), ("ratio", self.ratio)):
            row |= {name: mean, f"{name}_low": low, f"{name}_high": high}
        limits = {"on_time": self.on_time, "over_max_children": self.over_max_children}
        row |= {"wins": self.wins, "reducers": self.reducers} | self.usage
        return row | {name: value for name, value in limits.items() if value is not None}

    def _parts_(self) -> Row:
        return self.as_row()
