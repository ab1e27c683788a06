"""`--restructure` against `optimized` on the routing tree, on meshes that no tuning has met.

Planning uses one core, and is timed in processor seconds. `simulated` or `shaped` as an argument
runs only that half.
"""

import itertools
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import rootward
from basestation.planning.outlook import latencies
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from benchmarks.grid import FIRST_SEED, model_of
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import (
    WARM_UP,
    figures,
    host_was_the_limit,
    run_rootward,
    skip_without_namespaces,
    typical,
)

SIZES = (30, 60, 120)
# c_n / t_n, and c_r / c_n.
SPEEDS = ((1 / 3, 1), (2, 1), (4, 1), (4, 0.2), (20, 0.2))
MESHES, ROUNDS = 2, range(1, 201)
ROUTED = ScheduleKeys("optimized")

SHAPED = {"links": "shaped", "shape": "mesh", "nodes": 30, "seed": FIRST_SEED, "replan": False}
SHAPED |= {"link_rate": "250kbit/s", "rounds": WARM_UP + 3}
# A measured ratio confirms the predicted one if it is at most this many times that.
CONFIRMED = 1.15
HISTOGRAM = {"reducer": "histogram"}
CASES = {
    "800 bytes a node, partials of 9 kB": HISTOGRAM | {"bins": 9000, "units": 100},
    "8 kB a node, partials of 4 kB, lossy 0.2": HISTOGRAM
    | {"bins": 4000, "units": 1000, "lossy": 0.2},
    "4 kB a node, at most one reducer": {"units": 500, "budget": 1},
}


def on_one_mesh(nodes: int, c_n: float, root: float, seed: int) -> tuple[float, float]:
    """The ratio of the mean latencies, and the seconds that restructuring took."""
    model = model_of(shape="mesh", degree=10, nodes=nodes, c_n=c_n, c_r=c_n * root, seed=seed)
    routed, start = schedule(model, ROUTED), time.process_time()
    restructured = schedule(model, replace(ROUTED, restructure=True))
    seconds = time.process_time() - start
    return sum(latencies(*restructured, ROUNDS)) / sum(latencies(*routed, ROUNDS)), seconds


def simulated(targets: Targets) -> None:
    # So that no timed plan includes compiling.
    on_one_mesh(12, 4, 1, FIRST_SEED)
    settings = [(nodes, *speeds) for nodes in SIZES for speeds in SPEEDS]
    seeds, results = itertools.count(FIRST_SEED), []
    with ProcessPoolExecutor(2) as pool:
        cells = [
            [pool.submit(on_one_mesh, *setting, next(seeds)) for _ in range(MESHES)]
            for setting in settings
        ]
        for (nodes, c_n, root), cell in zip(settings, cells, strict=True):
            results += (own := [future.result() for future in cell])
            mean = statistics.geometric_mean(ratio for ratio, _ in own)
            targets.note(f"{nodes} nodes, c_n/t_n {c_n:.2g}, c_r/c_n {root:g}", mean)
    ratios, seconds = zip(*results, strict=True)
    what = "against optimized on the routing tree"
    targets.at_most(f"{what}, geometric mean", statistics.geometric_mean(ratios), 0.60)
    targets.at_most(f"{what}, worst of {len(ratios)} meshes", max(ratios), 1.02)
    targets.at_most("longest planning", max(seconds), 30, "s")


def shaped(targets: Targets) -> None:
    skip_without_namespaces()
    for title, keys in CASES.items():
        scenario = rootward.calibrate(rootward.load_scenario(**SHAPED | keys)).scenario
        print(f"Shaped links, {title}")
        measured, predicted = [], []
        for tree, restructure in (("routing tree", False), ("restructured", True)):
            records = run_rootward(
                rootward.override(scenario, **SHAPED | keys, restructure=restructure)
            )
            measured.append(typical(figures(records)).latency_s)
            predicted.append(records[-1]["predicted_s"])
            limited = " (the host was the limit)" * any(map(host_was_the_limit, records[WARM_UP:]))
            targets.note(f"  {tree}: predicted", predicted[-1], "s")
            targets.note(f"  {tree}: measured{limited}", measured[-1], "s")
        targets.note("  ratio: predicted", predicted[1] / predicted[0])
        limit = round(CONFIRMED * predicted[1] / predicted[0], 2)
        targets.at_most("  ratio: measured", measured[1] / measured[0], limit)


if __name__ == "__main__":
    targets = Targets("Restructuring")
    for half in (simulated, shaped):
        if half.__name__ in (sys.argv[1:] or [half.__name__]):
            half(targets)
    targets.exit()
