"""The paper's figures, their numbers and the verdicts on its claims, into one folder."""

import contextlib
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from basestation.common.writing import write_text
from basestation.display.formats import (
    DEFAULT_FORMAT,
    FigureFormat,
    check_formats,
    file_names,
    remove_figures,
)
from basestation.display.notebook import Rows, tabular
from basestation.planning.baselines import COVERAGES
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import load_scenario, override
from emulator.experiments.intervals import check_trees, interval
from emulator.experiments.outputs import claim_folder, write_rows
from emulator.experiments.paper.claims import judge
from emulator.experiments.paper.curves import (
    EQUAL,
    FAST,
    FIGURE_1,
    FIGURE_2,
    FIGURE_2_COVERAGES,
    FIGURE_3,
    Curves,
    Setting,
    column,
    relative,
    run_trial,
)
from emulator.experiments.paper.figures import FIGURES, draw_paper
from emulator.experiments.points import Row, make_points, measured_steps
from emulator.experiments.pool import measure_all
from emulator.experiments.printing import Meter, silent
from emulator.experiments.repeating import store_experiment
from node_agent.errors import BadInput, RootwardError

# Other readings of what the paper leaves open. The largest packet is the whole buffer.
VARIATIONS = (
    *(("units", units) for units in (25, 50, 75, 200)),
    *(("jitter", jitter) for jitter in (0.05, 0.2)),
    *(("packet", packet) for packet in (25, 1_000_000)),
)
_EMULATED = (
    *(Setting(25, 20.0, FAST), Setting(50, 2.0, FAST), Setting(50, 4.0, EQUAL)),
    *(Setting(250, 4.0, EQUAL), Setting(1000, 4.0, EQUAL)),
)
_ENOUGH_TREES = 100
_EMULATED_COVERAGES = (0.0, *FIGURE_2_COVERAGES, 1.0)
_TABLES = (*(f"{name}.csv" for name in FIGURES), "claims.json", "sensitivity.csv", "emulated.csv")


@tabular
@dataclass(frozen=True)
class Reproduction:
    """`variations` has the claims as judged under each other reading of the paper."""

    folder: Path
    curves: Curves
    claims: list[dict[str, Any]]
    variations: dict[str, list[dict[str, Any]]]
    emulated: list[Row]

    def _parts_(self) -> Row:
        return {"folder": self.folder, "claims": self.claims, "emulated": self.emulated}


def reproduce(
    out: Path | str | None = None,
    *,
    trees: int = _ENOUGH_TREES,
    seed: int = 1,
    units: int = 100,
    jitter: float = 0.0,
    packet: int = 100,
    sensitivity: bool = False,
    emulate: bool = False,
    most_agents: int = 250,
    figure_format: FigureFormat = None,
    force: bool = False,
    meter: Meter = silent,
) -> Reproduction:
    """Run the experiments of the paper's section III, with `trees` random trees a point."""
    base = load_scenario(seed=seed, units=units, jitter=jitter, packet=packet, scheduler="random")
    check_trees(trees)
    if base.network.units == 0:
        raise BadInput("--units cannot be 0 here, as rounds would take no time; give 1 or more")
    formats = check_formats(figure_format)
    folder = claim_folder(out, "reproduce", [*_TABLES, *file_names(FIGURES, formats)], (), force)
    if trees < _ENOUGH_TREES:
        logging.getLogger("rootward").warning(
            f"with {trees} trees the intervals are wide, and a case may not pass for that alone; "
            f"use {_ENOUGH_TREES} or more to judge the paper"
        )
    others = {f"{key}={value}": override(base, **{key: value}) for key, value in VARIATIONS}
    # The paper also calls t_n the time of a whole packet, and the model's is that of one unit.
    others["t_n per packet"] = override(base, t_n=1 / packet)
    others = {name: each for name, each in others.items() if sensitivity and each != base}
    real = [setting for setting in _EMULATED if emulate and setting.nodes <= most_agents]
    total = trees * (1 + len(others)) + len(real) * len(_EMULATED_COVERAGES)
    count = iter(range(1, total + 1))

    def tick() -> None:
        meter(next(count), total)

    curves = _simulate(base, trees, tick)
    kind = formats[0] if formats else DEFAULT_FORMAT
    variations = {name: judge(_simulate(each, trees, tick), kind) for name, each in others.items()}
    emulated = _emulate(base, real, folder / "runs", tick)
    claims = judge(curves, kind)
    result = Reproduction(folder, curves, claims, variations, Rows(emulated))
    _write(result)
    settings = {"trees": trees, "seed": seed, "units": units, "jitter": jitter, "packet": packet}
    words = ["reproduce", *(f"--{name}={value}" for name, value in settings.items())]
    words += ["--sensitivity"] if sensitivity else []
    words += ["--emulate", f"--most-agents={most_agents}"] if emulate else []
    store_experiment(folder, words)
    draw_paper(curves, emulated, folder, formats)
    return result


def _simulate(base: Scenario, trees: int, tick: Callable[[], None]) -> Curves:
    trials = []
    for tree in range(trees):
        trials.append(run_trial(replace(base, seed=(base.seed + tree) % 2**32)))
        tick()
    return {setting: np.array([trial[setting] for trial in trials]) for setting in trials[0]}


def _emulate(
    base: Scenario, settings: list[Setting], runs: Path, tick: Callable[[], None]
) -> list[Row]:
    """One round a point, on the first of the simulated trees."""
    places = [(setting, coverage) for setting in settings for coverage in _EMULATED_COVERAGES]
    scenarios = [override(each.applied_to(base), coverage=c, rounds=1) for each, c in places]
    rows = []
    with contextlib.closing(measure_all(make_points(scenarios, runs))) as results:
        for (setting, coverage), (_, result) in zip(places, results, strict=True):
            (row,) = result.checked()
            if row["status"] != "complete":
                raise RootwardError(f"a round was {row['status']}; see {row['run_folder']}")
            kept = {name: row[name] for name in ("predicted_steps", "latency_s", "step_ms")}
            rows.append(_place(setting, coverage) | {"measured_steps": measured_steps(row)} | kept)
            tick()
    return rows


def _write(result: Reproduction) -> None:
    folder = result.folder
    remove_figures(folder, FIGURES)
    for name in _TABLES:
        (folder / name).unlink(missing_ok=True)
    for number, axes, coverages in (
        (1, FIGURE_1, COVERAGES),
        (2, FIGURE_2, FIGURE_2_COVERAGES),
        (3, FIGURE_3, COVERAGES),
    ):
        rows = [_numbers(result.curves, each, c) for each in axes.settings for c in coverages]
        write_rows(folder / f"figure{number}.csv", rows)
    write_text(folder / "claims.json", json.dumps(result.claims, indent=2) + "\n")
    if result.emulated:
        write_rows(folder / "emulated.csv", result.emulated)
    if result.variations:
        rows = [
            {"variation": name, "claim": claim["claim"], "verdict": claim["verdict"]}
            | {"passed": claim["passed"], "cases": len(claim["cases"]), **claim["measured"]}
            for name, claims in {"base": result.claims, **result.variations}.items()
            for claim in claims
        ]
        write_rows(folder / "sensitivity.csv", rows)


def _place(setting: Setting, coverage: float) -> Row:
    nodes, c_n, root = setting
    return {"nodes": nodes, "c_n": c_n, "t_n": 1, "c_r_over_c_n": root, "coverage": coverage}


def _numbers(curves: Curves, setting: Setting, coverage: float) -> Row:
    steps, row = curves[setting], _place(setting, coverage)
    shares = relative(steps)
    for name, sample in (("latency", steps), ("relative", shares), ("benefit", 1 - shares)):
        mean, low, high = interval(sample[:, column(coverage)])
        row |= {name: mean, f"{name}_low": low, f"{name}_high": high}
    return row | {"trees": len(steps)}
