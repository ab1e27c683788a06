"""Schedulers side by side, on the same trees and the same jitter."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from basestation.common.notices import notices_once
from basestation.display.formats import FigureFormat, check_formats, file_names, remove_figures
from basestation.display.notebook import Rows, tabular
from basestation.network.loader import load_network
from basestation.planning.inputs import input_files
from basestation.planning.physical.brokers import note_brokers
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import override
from basestation.scenario.scheduler_spec import BEST_RANDOM, FunctionName, is_own
from basestation.scenario.unused import note_unused
from emulator.experiments import repeating
from emulator.experiments.best_random import with_best_coverage
from emulator.experiments.compare.figures import FIGURES, draw_comparison
from emulator.experiments.compare.standings import Standing, standings_of
from emulator.experiments.intervals import check_trees
from emulator.experiments.latency import LatencyUnit
from emulator.experiments.outputs import claim_folder, write_rows
from emulator.experiments.points import COLUMNS, Row, make_points
from emulator.experiments.pool import measure_all
from emulator.experiments.printing import Meter, silent
from node_agent.errors import BadInput, RootwardError

Scheduler = str | Callable[..., Any]

# So many seeds show whether the tree depends on the seed.
_PROBED = 8
_TABLES = ("rounds.csv", "summary.csv")


@tabular
@dataclass(frozen=True)
class Comparison:
    standings: list[Standing]
    unit: str
    rounds: list[Row]
    folder: Path

    @property
    def summary(self) -> list[Row]:
        return Rows(standing.as_row() | {"unit": self.unit} for standing in self.standings)

    def _parts_(self) -> Row:
        return {"unit": self.unit, "folder": self.folder, "standings": self.standings}


def compare(
    scenario: Scenario,
    schedulers: Sequence[Scheduler],
    out: Path | str | None = None,
    *,
    trees: int | None = None,
    emulate: bool = False,
    jobs: int | None = None,
    figure_format: FigureFormat = None,
    force: bool = False,
    meter: Meter = silent,
) -> Comparison:
    """Run each scheduler with `trees` seeds, counted on from the scenario's, into a folder.

    A scheduler is a function, or a name that may carry settings: `random:0.3`, `random:best`,
    `optimized:20` (a budget) or `mine.py:f:threshold=3`.
    """
    trees = (3 if emulate else 20) if trees is None else trees
    check_trees(trees)
    formats, variants = check_formats(figure_format), _variants(scenario, schedulers)
    inputs = [path for variant in variants.values() for path in input_files(variant)]
    folder = claim_folder(out, "compare", [*_TABLES, *file_names(FIGURES, formats)], inputs, force)
    named = [repeating.as_word("scheduler", each, folder) for each in schedulers]
    words = ["compare", *named, f"--trees={trees}", *(["--emulate"] if emulate else [])]
    repeating.store_experiment(folder, words, scenario)
    note_brokers([] if emulate else [scenario])
    crowded = _lift_max_children(variants, trees)
    if BEST_RANDOM in variants:
        on_trees = [_on_tree(variants[BEST_RANDOM], tree) for tree in range(trees)]
        variants[BEST_RANDOM] = with_best_coverage(on_trees, jobs)[0]
    rounds = _rounds(variants, trees, folder / "runs" if emulate else None, jobs, meter)
    remove_figures(folder, FIGURES)
    if failed := [row for row in rounds if row["status"] == "failed"]:
        write_rows(folder / "rounds.csv", rounds)
        (folder / "summary.csv").unlink(missing_ok=True)
        raise RootwardError(
            f"{len(failed)} of {len(rounds)} rounds failed, and have no latency to compare; see "
            f"why with `rootward report {failed[0]['run_folder']}`"
        )
    latency = LatencyUnit.for_scenarios([scenario], emulate)
    for row in rounds:
        row["latency"] = latency.of(row)
    comparison = Comparison(standings_of(variants, rounds, crowded), latency.unit, rounds, folder)
    write_rows(folder / "rounds.csv", rounds)
    write_rows(folder / "summary.csv", comparison.summary)
    draw_comparison(comparison.standings, latency.title, _runs(scenario, trees), folder, formats)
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


def _runs(scenario: Scenario, trees: int) -> str:
    """What the seeds amount to, in words. On a fixed network they change only the jitter."""
    with notices_once(logging.CRITICAL):
        networks = (load_network(_on_tree(scenario, tree)) for tree in range(min(trees, _PROBED)))
        shapes = {(tuple(each.parent), tuple(each.c_n), tuple(each.t_n)) for each in networks}
    return f"{trees:,} trees" if len(shapes) > 1 else f"{trees:,} seeds on one tree"


def _on_tree(scenario: Scenario, tree: int) -> Scenario:
    return replace(scenario, seed=(scenario.seed + tree) % 2**32)


def _lift_max_children(variants: dict[str, Scenario], trees: int) -> dict[str, int]:
    """Lets the schedulers that cannot change the tree run on it as it is, as baselines.

    With a limit, it gives for each scheduler the number of trees on which it exceeds the limit.
    """
    first = next(iter(variants.values()))
    if (limit := first.schedule.max_children) is None:
        return {}
    with notices_once(logging.CRITICAL):
        networks = (load_network(_on_tree(first, tree)) for tree in range(trees))
        most = [max(map(len, network.children)) for network in networks]
    crowded = dict.fromkeys(variants, 0)
    for name, variant in variants.items():
        keys = variant.schedule
        may_rewire = is_own(keys.scheduler) or (keys.scheduler == "optimized" and keys.restructure)
        if max(most) > limit and not may_rewire:
            variants[name] = override(variant, max_children=max(most))
            crowded[name] = sum(children > limit for children in most)
    return crowded


def _rounds(
    variants: dict[str, Scenario], trees: int, runs: Path | None, jobs: int | None, meter: Meter
) -> list[Row]:
    """Schedulers take turns on each tree, so that a drift of the host meets them alike."""
    labelled = [
        (name, _on_tree(variant, tree))
        for tree in range(trees)
        for name, variant in variants.items()
    ]
    scenarios = [scenario for _, scenario in labelled]
    note_unused("simulation" if runs is None else "emulation", scenarios)
    points = make_points(scenarios, runs)
    measured: dict[int, list[Row]] = {}
    with contextlib.closing(measure_all(points, jobs)) as results:
        for n, result in results:
            measured[n] = result.checked()
            meter(len(measured), len(points))
    return Rows(
        {"scheduler": name, "seed": scenario.seed} | {column: row.get(column) for column in COLUMNS}
        for n, (name, scenario) in enumerate(labelled)
        for row in measured[n]
    )
