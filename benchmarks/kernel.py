"""The latency kernel against SimPy, and as networks grow."""

import operator
import os
import subprocess
import sys
import tempfile
import time

from basestation.common.text import counted
from basestation.planning.baselines import at_random, everywhere
from basestation.planning.outlook import latencies
from benchmarks.grid import FIRST_SEED, least_seconds, model_of
from benchmarks.simpy_model import simpy_latency
from benchmarks.targets import Targets
from node_agent.model.rule import HOLD


def against_simpy(targets: Targets) -> None:
    """Both timers start from the model and the roles, and stop at the same rounds' latencies.

    Each side's own set-up and jitter draws are therefore inside its timer. Imports and compiling
    are outside. The kernel sets up once for all rounds, so a single round is timed as well.
    """
    model = model_of(nodes=1000, seed=FIRST_SEED)
    roles, many = at_random(model, 500), range(1, 101)

    def on_simpy(rounds: range) -> list[float]:
        return [simpy_latency(model, roles, number) for number in rounds]

    def timed(rounds: range, tries: int) -> float:
        theirs = least_seconds(lambda: on_simpy(rounds), tries)
        ours = least_seconds(lambda: latencies(model, roles, rounds), tries)
        targets.note(f"SimPy, 1000 nodes, {counted(len(rounds), 'round')}", theirs * 1000, "ms")
        targets.note("the kernel, the same", ours * 1000, "ms")
        return theirs / ours

    differ = sum(map(operator.ne, on_simpy(many), latencies(model, roles, many)))
    targets.at_most("rounds of 100 in which SimPy and the kernel differ", differ, 0)
    targets.at_least("kernel against SimPy, 100 rounds", timed(many, 3), 200, "x")
    targets.note("kernel against SimPy, a single round", timed(many[:1], 20), "x")


def growth(targets: Targets) -> None:
    costs = []
    for nodes in (1000, 10_000, 100_000):
        model = model_of(nodes=nodes, seed=FIRST_SEED)
        tree, roles = model.scorer(), at_random(model, nodes // 2)
        packets = model.trace(roles).tally.messages
        rounds = range(1, 1 + 2_000_000 // nodes)
        seconds = least_seconds(lambda t=tree, p=roles, r=rounds: t.latencies([p], r), 3)
        costs.append(seconds / len(rounds) / packets)
        targets.note(f"a packet, at {nodes:,} nodes", costs[-1] * 1e9, "ns")
    targets.at_most("a packet at 100,000 nodes against one at 1000", costs[-1] / costs[0], 2, "x")
    chain = model_of(nodes=100_000, shape="chain", t_n=0.01, c_n=0.04)
    tree, roles = chain.scorer(), everywhere(chain, HOLD)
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
    targets.run_parts(against_simpy, growth, compiling)
    targets.exit()
