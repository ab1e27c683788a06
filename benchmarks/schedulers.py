"""Schedulers against the best random coverage, on trees and draws that no tuning has met.

Planning uses one core, and is timed in processor seconds. With a file name as its argument, it
also draws the result there.
"""

import itertools
import statistics
import sys
import time
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from basestation.planning.evaluate import KernelModel
from basestation.planning.schedulers.baselines import COVERAGES, at_random
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from benchmarks.grid import FIRST_SEED, SIZES, SPEEDS, model_of
from benchmarks.targets import Targets
from node_agent.model.rule import ROOT

TREES = {25: 12, 50: 12, 250: 4, 1000: 3}
ROUNDS = range(1, 41)
BASELINES = ("root-only", "all", "heuristic", "hold-all")
SEARCHING = ("local", "optimized")
RANDOM_PLANS = 20


def cell(nodes: int, c_n: float, root: float, seconds: dict[str, float]) -> dict[str, float]:
    """Mean latencies, as shares of the best random coverage's. Keeps the longest plannings."""
    totals, randoms = dict.fromkeys(BASELINES + SEARCHING, 0.0), np.zeros(len(COVERAGES))
    for seed in range(FIRST_SEED, FIRST_SEED + TREES[nodes]):
        model = model_of(nodes=nodes, c_n=c_n, c_r=c_n * root, seed=seed)
        tree = KernelModel(model)
        for name in totals:
            start = time.process_time()
            roles = schedule(model, ScheduleKeys(name)).roles
            took, place = time.process_time() - start, f"{name}, {nodes}"
            seconds[place] = max(seconds.get(place, 0), took)
            totals[name] += tree.latencies([roles], ROUNDS).mean()
        others = [replace(model, seed=seed * RANDOM_PLANS + n) for n in range(RANDOM_PLANS)]
        for n, coverage in enumerate(COVERAGES):
            plans = [at_random(other, round(coverage * (nodes - 1))) for other in others]
            randoms[n] += tree.latencies(plans, ROUNDS).mean()
    return {name: total / randoms.min() for name, total in totals.items()}


def over_the_grid(targets: Targets) -> list[dict[str, float]]:
    schedule(model_of(nodes=25), ScheduleKeys("optimized"))
    seconds: dict[str, float] = {}
    cells = [cell(nodes, *speeds, seconds) for nodes in SIZES for speeds in SPEEDS]
    limits = {"optimized": 0.5, "local": 0.7}
    for name in BASELINES + SEARCHING:
        what = f"{name} against the best random coverage, geometric mean"
        mean = statistics.geometric_mean(each[name] for each in cells)
        targets.at_most(what, mean, limits[name]) if name in limits else targets.note(what, mean)
    worst = max(each["optimized"] / min(1, *map(each.get, BASELINES)) for each in cells)
    targets.at_most("optimized against the best baseline, worst cell", worst, 1.02)
    worst = max(each["local"] for each in cells)
    targets.at_most("local against the best random coverage, worst cell", worst, 1.10)
    targets.note("optimized, longest planning of 250 nodes", seconds["optimized, 250"], "s")
    targets.at_most(
        "optimized, longest planning of 1000 nodes", seconds["optimized, 1000"], 10, "s"
    )
    return cells


def against_every_plan(targets: Targets) -> None:
    """The rival sees the very draws that both are judged on."""
    gaps = []
    for n, (nodes, (c_n, root), units) in enumerate(
        itertools.product((5, 8, 10), SPEEDS, (100, 250))
    ):
        model = model_of(nodes=nodes, c_n=c_n, c_r=c_n * root, units=units, seed=FIRST_SEED + n)
        tree, plans = (
            KernelModel(model),
            list(itertools.product([ROOT], *[range(ROOT)] * (nodes - 1))),
        )
        least = tree.latencies(plans, range(1, 101)).mean(axis=1).min()
        roles = schedule(model, ScheduleKeys("optimized")).roles
        gaps.append(tree.latencies([roles], range(1, 101)).mean() / least)
    what = f"optimized against every plan, worst of {len(gaps)} trees of 5 to 10 nodes"
    targets.at_most(what, max(gaps), 1.02)


def at_scale(targets: Targets) -> None:
    for nodes in (5000, 100_000):
        model, start = model_of(nodes=nodes, seed=FIRST_SEED), time.process_time()
        schedule(model, ScheduleKeys("optimized"))
        targets.note(f"optimized, planning {nodes:,} nodes", time.process_time() - start, "s")


def draw(cells: list[dict[str, float]], path: str) -> None:
    names = ("all", "heuristic", "hold-all", *SEARCHING)
    figure = Figure((7, 2.7), layout="constrained")
    panel = figure.subplots()
    means = [statistics.geometric_mean(each[name] for each in cells) for name in names]
    colours = ["#0072B2" if name in SEARCHING else "0.5" for name in names]
    panel.barh(names, means, 0.65, color=colours)
    for y, mean in enumerate(means):
        panel.text(0.02, y, f"{mean:.2f}", color="w", va="center", weight="bold")
    panel.axvline(1, color="0.2", linewidth=1, linestyle="--")
    panel.text(1.015, len(names) - 1, "the paper's scheduler\nat its best coverage", va="center")
    panel.invert_yaxis()
    panel.set(xlim=(0, 1.4), title="Latency by scheduler (lower is better)")
    panel.set_xlabel(f"simulated, geometric mean of {len(cells)} settings, 25 to 1000 nodes")
    panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    targets = Targets("Schedulers")
    measured = over_the_grid(targets)
    against_every_plan(targets)
    at_scale(targets)
    for path in sys.argv[1:]:
        draw(measured, path)
    targets.exit()
