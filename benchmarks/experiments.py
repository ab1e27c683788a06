"""How long `reproduce` takes, and what a plan is worth on real agents with free timing."""

import tempfile
import time
from pathlib import Path

from basestation.scenario.loading import load_scenario
from benchmarks.grid import FIRST_SEED
from benchmarks.targets import Targets
from emulator.experiments.compare.compare import compare
from emulator.experiments.paper.reproduce import reproduce


def paper(targets: Targets) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        reproduce(Path(scratch, "paper"), trees=100)
        targets.at_most("reproduce, 100 trees a point", time.perf_counter() - start, 60, "s")


def free_timing(targets: Targets) -> None:
    # One step for both, so that the ratio is of seconds on the clock.
    flags = {"nodes": 250, "c_n": 4, "c_r": 0.8, "timing": "free", "step_ms": 0.5, "rounds": 3}
    scenario = load_scenario(seed=FIRST_SEED, **flags)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "free")
        result = compare(scenario, ["all", "optimized"], folder, trees=3, emulate=True)
    unsound = sum(row["status"] != "complete" for row in result.rounds)
    targets.at_most("rounds that were not complete", unsound, 0)
    for each in result.standings:
        seconds = each.latency.mean * flags["step_ms"] / 1000
        targets.note(f"{each.scheduler}, 250 real agents, free timing, a round", seconds, "s")
    targets.at_most("optimized against all, measured", result.standings[1].ratio.mean, 0.6)


if __name__ == "__main__":
    targets = Targets("Experiments")
    targets.run_parts(paper, free_timing)
    targets.exit()
