"""Schedulers against the paper's random schedule and the best simple rule.

Trees and draws are ones that no tuning has met. Each plan uses one core, and is timed in processor
seconds. With a file name as its argument, it also draws the result there.
"""

import itertools
import multiprocessing
import statistics
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from basestation.network.plan import Plan
from basestation.planning.advice.bound import LOWEST_TRIGGER, lower_bound
from basestation.planning.baselines import COVERAGES, at_random
from basestation.planning.model import Model
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from benchmarks.grid import FIRST_SEED, SIZES, SPEEDS, UNITS, model_of
from benchmarks.targets import Targets
from node_agent.model.rule import ROOT

TREES = {25: 2, 50: 2, 250: 1, 1000: 1}
ROUNDS = range(1, 41)
SIMPLE = ("root-only", "all", "heuristic", "hold-all", "threshold")
SEARCHING = ("local", "optimized")
RANDOM_PLANS, RANDOM_ROUNDS = 12, range(1, 4)
RIVALS = {"random": "the paper's random schedule", "simple": "the best simple rule"}


class Cell(NamedTuple):
    """A setting's mean latencies, with both rivals and the bounds, and its longest plannings."""

    units: int
    nodes: int
    steps: dict[str, float]
    seconds: dict[str, float]


def measure(number: int, units: int, nodes: int, speeds: tuple[float, float]) -> Cell:
    """Each setting has trees of its own."""
    c_n, root = speeds
    steps, seconds = dict.fromkeys(SIMPLE + SEARCHING, 0.0), dict[str, float]()
    randoms, bounds = np.zeros(len(COVERAGES)), np.zeros(2)
    for tree in range(TREES[nodes]):
        seed = FIRST_SEED + 10 * number + tree
        model = model_of(nodes=nodes, units=units, c_n=c_n, c_r=c_n * root, seed=seed)
        for name in steps:
            start = time.process_time()
            planned, roles = schedule(model, ScheduleKeys(name))
            seconds[name] = max(seconds.get(name, 0), time.process_time() - start)
            steps[name] += planned.scorer().latencies([roles], ROUNDS).mean()
        randoms += _at_each_coverage(model)
        bounds += [lower_bound(model, [least]) for least in (model.job.min_input, LOWEST_TRIGGER)]
    steps["random"] = randoms.min()
    steps["bound"], steps["bound, any trigger"] = bounds
    steps["simple"] = min(steps[name] for name in (*SIMPLE, "random"))
    return Cell(units, nodes, steps, seconds)


def _at_each_coverage(model: Model) -> list[float]:
    others = [replace(model, seed=model.seed * RANDOM_PLANS + n) for n in range(RANDOM_PLANS)]
    arrays, means = model.scorer(), []
    for coverage in COVERAGES:
        count = round(coverage * (len(model.network) - 1))
        plans = list(dict.fromkeys(at_random(other, count) for other in others))
        means.append(arrays.latencies(plans, RANDOM_ROUNDS if plans[1:] else ROUNDS).mean())
    return means


def ratio(cells: Iterable[Cell], name: str, rival: str) -> float:
    return statistics.geometric_mean(cell.steps[name] / cell.steps[rival] for cell in cells)


def with_units(cells: list[Cell], units: int) -> list[Cell]:
    return [cell for cell in cells if cell.units == units]


def judge(targets: Targets, cells: list[Cell]) -> None:
    def worst(name: str, *rivals: str) -> float:
        return max(cell.steps[name] / min(map(cell.steps.get, rivals)) for cell in cells)

    for rival, title in RIVALS.items():
        print(f"against {title}, at {', '.join(map(str, UNITS))} units and at all:")
        for name in SIMPLE + SEARCHING:
            parts = (*(with_units(cells, units) for units in UNITS), cells)
            print(f"  {name:<10}", *(f"{ratio(part, name, rival):6.2f}" for part in parts))
    for name, limit in (("optimized", 0.5), ("local", 0.7)):
        mean = ratio(with_units(cells, 100), name, "random")
        targets.at_most(f"{name} against random, at 100 units", mean, limit)
    targets.at_most("optimized against threshold", ratio(cells, "optimized", "threshold"), 0.75)
    targets.at_most("local against optimized", ratio(cells, "local", "optimized"), 1.10)
    for name, rivals, limit in (
        ("optimized", ("simple",), 1.02),
        ("local", ("random",), 1.10),
        ("local", ("all", "hold-all"), 1.05),
    ):
        what = f"{name} against {' or '.join(rivals)}, worst setting"
        targets.at_most(what, worst(name, *rivals), limit)
    for bound in "bound", "bound, any trigger":
        targets.note(f"optimized against the lower {bound}", ratio(cells, "optimized", bound))
        targets.note("  worst setting", worst("optimized", bound))
    closest = min(
        cell.steps[name] / cell.steps["bound"] for cell in cells for name in (*SEARCHING, "simple")
    )
    targets.at_least("any scheduler against the lower bound, closest", closest, 1)
    for name, nodes in itertools.product(SEARCHING, (250, 1000)):
        longest = max(cell.seconds[name] for cell in cells if cell.nodes == nodes)
        what = f"{name}, longest planning of {nodes} nodes"
        if (name, nodes) == ("optimized", 1000):
            targets.at_most(what, longest, 10, "s")
        else:
            targets.note(what, longest, "s")


def against_every_plan(number: int, nodes: int, speeds: tuple[float, float], units: int) -> float:
    """The rival has every choice of roles, and sees the very draws that both are judged on."""
    c_n, root = speeds
    model = model_of(nodes=nodes, c_n=c_n, c_r=c_n * root, units=units, seed=FIRST_SEED + number)
    plans, rounds = (
        list(map(Plan.of, itertools.product([ROOT], *[range(ROOT)] * (nodes - 1)))),
        range(1, 101),
    )
    least = model.scorer().latencies(plans, rounds).mean(axis=1).min()
    planned, roles = schedule(model, ScheduleKeys("optimized"))
    return planned.scorer().latencies([roles], rounds).mean() / least


def planning_seconds(nodes: int) -> float:
    model, start = model_of(nodes=nodes, seed=FIRST_SEED), time.process_time()
    schedule(model, ScheduleKeys("optimized"))
    return time.process_time() - start


def draw(cells: list[Cell], path: str) -> None:
    colours = {"hold-all": "0.75", "threshold": "0.45", "local": "#56B4E9", "optimized": "#0072B2"}
    figure = Figure((8, 3.3), layout="constrained")
    panel = figure.subplots()
    parts = {f"{units} units a node": with_units(cells, units) for units in UNITS} | {
        "overall": cells
    }
    for n, (name, colour) in enumerate(colours.items()):
        means = [ratio(part, name, "random") for part in parts.values()]
        places = np.arange(len(parts)) + (n - 1.5) * 0.21
        bars = panel.bar(places, means, 0.2, color=colour, label=name)
        panel.bar_label(bars, fmt="%.2f", fontsize=8, padding=1, backgroundcolor="none")
    panel.axhline(1, color="0.2", linewidth=1, linestyle="--", label="the paper's random schedule")
    panel.set_xticks(range(len(parts)), parts)
    panel.set(title="Latency by scheduler (lower is better)", ylabel="latency over the paper's")
    panel.set_xlabel(f"simulated, geometric means of {len(cells)} settings, 25 to 1000 nodes")
    panel.set_ylim(0, 1.2 * panel.get_ylim()[1])
    panel.legend(ncols=5, loc="upper center", frameon=False, fontsize=9)
    panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _numbered(*axes: Iterable[object]) -> list[tuple[object, ...]]:
    return [(n, *setting) for n, setting in enumerate(itertools.product(*axes))]


if __name__ == "__main__":
    targets = Targets("Schedulers")
    # The workers inherit the compiled kernel.
    planning_seconds(25)
    with multiprocessing.get_context("fork").Pool() as pool:
        large = {nodes: pool.apply_async(planning_seconds, [nodes]) for nodes in (5000, 100_000)}
        measured = pool.starmap(measure, _numbered(UNITS, SIZES, SPEEDS), 1)
        judge(targets, measured)
        for path in sys.argv[1:]:
            draw(measured, path)
        gaps = pool.starmap(against_every_plan, _numbered((5, 8, 10), SPEEDS, (100, 250)), 1)
        what = f"optimized against all roles, worst of {len(gaps)} trees of 5 to 10 nodes"
        targets.at_most(what, max(gaps), 1.02)
        for nodes, seconds in large.items():
            targets.note(f"optimized, planning {nodes:,} nodes", seconds.get(), "s")
    targets.exit()
