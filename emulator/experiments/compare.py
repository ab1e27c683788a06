"""Schedulers side by side, on the same trees and the same jitter."""

import contextlib
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from basestation.cli.formatting import short_name
from basestation.planning.inputs import input_files
from basestation.planning.physical.hardware import is_physical
from basestation.planning.sizing.usage import Usage
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import as_emulation, override
from basestation.scenario.scheduler_spec import BEST_RANDOM, FunctionName
from emulator.experiments.best_random import with_best_coverage
from emulator.experiments.drawing import draw_comparison
from emulator.experiments.intervals import Interval, check_trees, interval, paired_ratio
from emulator.experiments.outputs import claim_folder, write_rows
from emulator.experiments.points import COLUMNS, Row, make_points, measured_steps
from emulator.experiments.pool import measure_all
from emulator.experiments.printing import Meter, silent
from node_agent.errors import BadInput, RootwardError

Scheduler = str | Callable[..., Any]

_FILES = ("rounds.csv", "summary.csv", "compare.png")
_USAGE = [name for name in Usage._fields if name not in ("busiest_link", "worst_node")]


class Standing(NamedTuple):
    """`by_tree` has each tree's mean latency. `ratio` and `wins` are against the first.

    `usage` has the means of those `_USAGE` fields that the rounds have.
    """

    scheduler: str
    reducers: float
    latency: Interval
    ratio: Interval
    wins: int
    by_tree: list[float]
    usage: dict[str, float]

    def as_row(self) -> Row:
        row: Row = {"scheduler": self.scheduler, "trees": len(self.by_tree)}
        for name, (mean, low, high) in (("latency", self.latency), ("ratio", self.ratio)):
            row |= {name: mean, f"{name}_low": low, f"{name}_high": high}
        return row | {"wins": self.wins, "reducers": self.reducers} | self.usage


@dataclass(frozen=True)
class Comparison:
    standings: list[Standing]
    unit: str
    rounds: list[Row]
    folder: Path

    @property
    def summary(self) -> list[Row]:
        return [standing.as_row() | {"unit": self.unit} for standing in self.standings]


def compare(
    scenario: Scenario,
    schedulers: Sequence[Scheduler],
    out: Path | str | None = None,
    *,
    trees: int | None = None,
    emulate: bool = False,
    jobs: int | None = None,
    force: bool = False,
    meter: Meter = silent,
) -> Comparison:
    """Run each scheduler with `trees` seeds, counted on from the scenario's, into a folder.

    A scheduler is a function, or a name that may carry settings: `random:0.3`, `random:best`,
    `optimized:20` (a budget) or `mine.py:f:threshold=3`.
    """
    trees = (3 if emulate else 20) if trees is None else trees
    check_trees(trees)
    variants = _variants(scenario, schedulers)
    inputs = [path for variant in variants.values() for path in input_files(variant)]
    folder = claim_folder(out, "compare", _FILES, inputs, force)
    if BEST_RANDOM in variants:
        on_trees = [_on_tree(variants[BEST_RANDOM], tree) for tree in range(trees)]
        variants[BEST_RANDOM] = with_best_coverage(on_trees, jobs)[0]
    rounds = _rounds(variants, trees, folder / "runs" if emulate else None, jobs, meter)
    if failed := [row for row in rounds if row["status"] == "failed"]:
        write_rows(folder / "rounds.csv", rounds)
        raise RootwardError(
            f"{len(failed)} of {len(rounds)} rounds failed, and have no latency to compare; see "
            f"why with `rootward report {failed[0]['run_folder']}`"
        )
    in_seconds = as_emulation(scenario).run.timing == "real" if emulate else is_physical(scenario)
    for row in rounds:
        if in_seconds:
            simulated_s = None if emulate else row["latency_steps"] * row["step_ms"] / 1000
            row["latency"] = row["latency_s"] if emulate else simulated_s
        else:
            row["latency"] = measured_steps(row) if emulate else row["latency_steps"]
    unit = "seconds" if in_seconds else "timesteps"
    comparison = Comparison(_standings(variants, rounds), unit, rounds, folder)
    write_rows(folder / "rounds.csv", rounds)
    write_rows(folder / "summary.csv", comparison.summary)
    measure = f"{'measured' if emulate else 'simulated'} latency ({unit})"
    bars = [(each.scheduler, each.by_tree, each.ratio) for each in comparison.standings]
    draw_comparison(bars, measure, folder / "compare.png")
    return comparison


def _variants(scenario: Scenario, schedulers: Sequence[Scheduler]) -> dict[str, Scenario]:
    variants = {
        str(FunctionName.of(spec) if callable(spec) else spec): override(
            scenario, scheduler="random" if spec == BEST_RANDOM else spec
        )
        for spec in (() if isinstance(schedulers, str) else schedulers)
    }
    if not 2 <= len(variants) == len(schedulers):
        raise BadInput(
            "name two or more different schedulers, as in `compare all optimized`"
            + "; each function needs a __name__ of its own" * any(map(callable, schedulers))
        )
    return variants


def _on_tree(scenario: Scenario, tree: int) -> Scenario:
    return replace(scenario, seed=(scenario.seed + tree) % 2**32)


def _rounds(
    variants: dict[str, Scenario], trees: int, runs: Path | None, jobs: int | None, meter: Meter
) -> list[Row]:
    """Schedulers take turns on each tree, so that a drift of the host meets them alike."""
    labelled = [
        (name, _on_tree(variant, tree))
        for tree in range(trees)
        for name, variant in variants.items()
    ]
    points = make_points([scenario for _, scenario in labelled], runs)
    measured: dict[int, list[Row]] = {}
    with contextlib.closing(measure_all(points, jobs)) as results:
        for n, result in results:
            measured[n] = result.checked()
            meter(len(measured), len(points))
    return [
        {"scheduler": name, "seed": scenario.seed} | {column: row.get(column) for column in COLUMNS}
        for n, (name, scenario) in enumerate(labelled)
        for row in measured[n]
    ]


def _standings(variants: dict[str, Scenario], rounds: list[Row]) -> list[Standing]:
    standings: list[Standing] = []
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
        standings.append(Standing(label, reducers, interval(by_tree), ratio, wins, by_tree, usage))
    return standings
