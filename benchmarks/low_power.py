"""The physical model of 802.15.4 against ns-3's, with 6LoWPAN and TCP, in virtual time."""

import subprocess
import tempfile
from pathlib import Path
from statistics import median

import rootward
from basestation.planning.baselines import everywhere
from basestation.planning.inputs import load_inputs
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import WARM_UP, why_no_ns3
from node_agent.model.rule import RELAY

SOURCE = Path(__file__).with_name("testbed") / "sixlowpan.cc"
MODULES = [
    "core",
    "network",
    "internet",
    "applications",
    "mobility",
    "spectrum",
    "lr-wpan",
    "sixlowpan",
]
RUNS, ROUNDS, READING_BYTES = 7, 10, 8
# The nodes of a chain, and the bytes of each but the root.
CHAINS = ((2, 1000), (2, 100_000), (3, 5000), (3, 10_000), (3, 50_000), (4, 10_000), (5, 5000))
# Nodes take no time and begin by the timetable, so that only the radios count.
KEYS = {
    "shape": "chain",
    "medium": "802.15.4",
    "link_rate": "250kbit/s",
    "reading_s": 0,
    "merge_s": 0,
    "message_s": 0,
    "reading_bytes": READING_BYTES,
    "partial_readings": [1],
    "partial_bytes": [50],
    "packet": 1000,
    "period": 3600,
}


def measured_s(program, nodes, size):
    """Of steady rounds. At first, TCP does not know the round trip, and times out often."""
    steady = []
    for run in range(1, RUNS + 1):
        command = [program, *map(str, (nodes, size, run, ROUNDS))]
        steady += map(float, subprocess.check_output(command).split()[WARM_UP:])
    return median(steady)


def predicted_s(nodes, size):
    scenario = rootward.load_scenario(**KEYS, nodes=nodes, units=size // READING_BYTES)
    model = load_inputs(scenario).model
    return median(rootward.latencies(model, everywhere(model, RELAY), range(1, 501))) * model.scale


def compare(targets):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "sixlowpan")
        libraries = [f"-lns3-{name}" for name in MODULES]
        subprocess.run(["g++", "-O1", "-std=c++17", SOURCE, "-o", program, *libraries], check=True)
        for nodes, size in CHAINS:
            measured = measured_s(program, nodes, size)
            targets.note(f"A chain of {nodes}, {size:,} bytes a node: ns-3", measured, "s")
            error = predicted_s(nodes, size) / measured - 1
            side = "high" if error > 0 else "low"
            targets.at_most(f"  the model is too {side} by", 100 * abs(error), 20, "%")


if __name__ == "__main__":
    targets = Targets("802.15.4")
    if reason := why_no_ns3():
        print(f"This is skipped: {reason}")
    else:
        compare(targets)
    targets.exit()
