"""Nodes near the root turn ten times slower in a real run: how soon does the plan catch up?

The basestation learns only from the times of what nodes did. A slow relay shows that it also
computes slowly only once a plan lets it reduce, so the plan may change more than once.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean

from basestation.planning.prepared import prepare
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.loading import load_scenario
from benchmarks.running import emulate
from benchmarks.targets import Targets

SLOW_FROM, ROUNDS, STEP_MS = 2, 12, 0.2
# Each change of plan takes two rounds of evidence, and three changes are allowed.
JUDGED = range(SLOW_FROM + 6, ROUNDS + 1)


def measure(seed):
    """The latency and the old plan's, both over a fresh plan's; and the number of changes."""
    keys = {"nodes": 250, "seed": seed, "c_r": 0.8, "step_ms": STEP_MS, "rounds": ROUNDS}
    prepared = prepare(load_scenario(**keys))
    network = prepared.model.network
    near = [node for node, depth in enumerate(network.depth) if depth in (1, 2)]
    slowed = {
        name: tuple(x * 10 if i in near else x for i, x in enumerate(getattr(network, name)))
        for name in ("c_n", "t_n")
    }
    model = replace(prepared.model, network=replace(network, **slowed))
    fault = f"factor=10 round={SLOW_FROM}"
    log = emulate(*(f"--fault=slow node={network.ids[i]} {fault}" for i in near), **keys).records

    def simulated_s(model, roles):
        return fmean(model.trace(roles, n).steps for n in JUDGED) * STEP_MS / 1000

    fresh = simulated_s(*schedule(model, prepared.scenario.schedule))
    measured = fmean(log[n - 1]["latency_s"] for n in JUDGED)
    stale = simulated_s(model, prepared.plan)
    return measured / fresh, stale / fresh, sum("replanned" in record for record in log)


if __name__ == "__main__":
    targets, seeds = Targets("Replanning"), (101, 102, 103)
    # Paced agents mostly sleep, and another run's load could only lengthen a measured round.
    with ThreadPoolExecutor(len(seeds)) as runs:
        for seed, (latency, stale, changes) in zip(seeds, runs.map(measure, seeds), strict=True):
            targets.at_most(f"tree {seed}: latency over a fresh plan's", latency, 1.15)
            targets.note("  the old plan's would be", stale)
            targets.at_most("  changes of plan", changes, 3)
    targets.exit()
