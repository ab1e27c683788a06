"""The latency kernel against SimPy, and as networks grow."""

import os
import subprocess
import sys
import tempfile
import time

from basestation.planning.evaluate import KernelModel
from basestation.planning.schedulers.baselines import at_random, everywhere
from basestation.planning.simulator import simulate_round
from benchmarks.grid import FIRST_SEED, least_seconds, model_of
from benchmarks.simpy_model import simpy_latency
from benchmarks.targets import Targets
from node_agent.model.rule import HOLD


def against_simpy(targets: Targets) -> None:
    model = model_of(nodes=1000, seed=FIRST_SEED)
    tree, roles, rounds = KernelModel(model), at_random(model, 500), range(1, 101)
    ours = tree.latencies([roles], rounds)[0]
    differ = sum(simpy_latency(model, roles, n) != ours[n - 1] for n in rounds[:10])
    targets.at_most("rounds of 10 in which SimPy and the kernel differ", differ, 0)
    theirs = least_seconds(lambda: simpy_latency(model, roles), 10)
    kernel = least_seconds(lambda: tree.latencies([roles], rounds), 10) / len(rounds)
    targets.note("SimPy, 1000 nodes, coverage 0.5, a round", theirs * 1000, "ms")
    targets.note("kernel, the same, a round of 100 in one call", kernel * 1000, "ms")
    targets.at_least("kernel against SimPy", theirs / kernel, 200, "x")


def growth(targets: Targets) -> None:
    costs = []
    for nodes in (1000, 10_000, 100_000):
        model = model_of(nodes=nodes, seed=FIRST_SEED)
        tree, roles = KernelModel(model), at_random(model, nodes // 2)
        packets = simulate_round(model, roles).tally.messages
        rounds = range(1, 1 + 2_000_000 // nodes)
        seconds = least_seconds(lambda t=tree, p=roles, r=rounds: t.latencies([p], r), 3)
        costs.append(seconds / len(rounds) / packets)
        targets.note(f"a packet, at {nodes:,} nodes", costs[-1] * 1e9, "ns")
    targets.at_most("a packet at 100,000 nodes against one at 1000", costs[-1] / costs[0], 2, "x")
    chain = model_of(nodes=100_000, shape="chain", t_n=0.01, c_n=0.04)
    tree, roles = KernelModel(chain), everywhere(chain, HOLD)
    seconds = least_seconds(lambda: tree.latencies([roles], [1]), 3)
    targets.note("a round on a chain of 100,000 nodes", seconds * 1000, "ms")


def compiling(targets: Targets) -> None:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", "import rootward; rootward.main()", "plan", "--nodes=25"]
        for state in ("empty", "filled"):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run(command, env=environment, check=True, capture_output=True)
            targets.note(f"`plan --nodes 25`, cache {state}", time.perf_counter() - start, "s")


if __name__ == "__main__":
    targets = Targets("Latency kernel")
    against_simpy(targets)
    growth(targets)
    compiling(targets)
    targets.exit()
