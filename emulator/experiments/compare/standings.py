"""A scheduler's place in a comparison."""

import statistics
from typing import NamedTuple

from basestation.common.text import short_name
from basestation.display.notebook import Rows, tabular
from basestation.planning.usage import Usage
from basestation.scenario.keys import Scenario
from basestation.scenario.scheduler_spec import BEST_RANDOM
from emulator.experiments.intervals import Interval, interval, paired_ratio
from emulator.experiments.points import Row, by_slot
from node_agent.errors import BadInput

_USAGE = [name for name in Usage._fields if name not in ("busiest_link", "worst_node")]
_SHARES = "on_time", "on_time_complete"


@tabular
class Standing(NamedTuple):
    """`by_tree` has each tree's mean latency. `ratio` and `wins` are against the first.

    `usage` has the means of the bytes and the energy, where the rounds have them. With a deadline,
    `on_time` is the share of slots that met it, and `on_time_complete` the share that did so
    with a complete result. With `max_children`, `over_max_children` counts the
    trees on which the plan exceeds it.
    """

    scheduler: str
    reducers: float
    latency: Interval
    ratio: Interval
    wins: int
    by_tree: list[float]
    usage: dict[str, float]
    on_time: float | None = None
    on_time_complete: float | None = None
    over_max_children: int | None = None

    def as_row(self) -> Row:
        row: Row = {"scheduler": self.scheduler, "trees": len(self.by_tree)}
        for name, (mean, low, high) in (("latency", self.latency), ("ratio", self.ratio)):
            row |= {name: mean, f"{name}_low": low, f"{name}_high": high}
        limits = {name: getattr(self, name) for name in (*_SHARES, "over_max_children")}
        row |= {"wins": self.wins, "reducers": self.reducers} | self.usage
        return row | {name: value for name, value in limits.items() if value is not None}

    def _parts_(self) -> Row:
        return self.as_row()


def _share(rows: list[Row], column: str) -> float | None:
    judged = [row[column] for row in by_slot(rows) if row.get(column) is not None]
    return statistics.fmean(judged) if judged else None


def standings_of(
    variants: dict[str, Scenario], rounds: list[Row], crowded: dict[str, int]
) -> list[Standing]:
    standings = Rows[Standing]()
    unique = len(set(map(short_name, variants))) == len(variants)
    for name, variant in variants.items():
        own = [row for row in rounds if row["scheduler"] == name]
        by_seed: dict[int, list[float]] = {}
        for row in own:
            by_seed.setdefault(row["seed"], []).append(row["latency"])
        by_tree = [statistics.fmean(latencies) for latencies in by_seed.values()]
        if min(by_tree) <= 0:
            raise BadInput("[network] rounds take no time, so there is no ratio; give nodes units")
        first = standings[0].by_tree if standings else by_tree
        label = short_name(name) if unique else name
        label += f" ({variant.schedule.coverage:g})" if name == BEST_RANDOM else ""
        reducers = statistics.fmean(row["reducers"] for row in own)
        wins = sum(ours < theirs for ours, theirs in zip(by_tree, first, strict=True))
        ratio = paired_ratio(by_tree, first)
        known = [field for field in _USAGE if all(row[field] is not None for row in own)]
        usage = {field: statistics.fmean(row[field] for row in own) for field in known}
        limits = _share(own, "on_time"), _share(own, "on_time_complete"), crowded.get(name)
        latency = interval(by_tree)
        standings.append(Standing(label, reducers, latency, ratio, wins, by_tree, usage, *limits))
    return standings
