"""100 agents on loopback under faults, with one broker and with brokers at parents.

`python -m benchmarks.soak [SEED]`.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

from basestation.network.loader import load_network
from basestation.network.node_table import write_node_table
from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario
from benchmarks.running import emulate
from benchmarks.targets import Targets
from node_agent.model.buffer import Chunk
from node_agent.readings.synthetic import synthetic_readings
from node_agent.reducers.aggregator import Aggregator

ROUNDS, FAULTS, NODES = 1000, 150, 101
KEYS = {"scheduler": "random", "step_ms": 0.004, "patience": 1, "timeout": 60}
# Worker 2 is never killed, so that a leak in the agents cannot hide behind restarts.
KINDS = [
    "restart worker=1",
    "pause worker=2",
    "restart-broker",
    "pause-broker",
    "kill node={node}",
    "pause node={node}",
    "cut node={node}",
    "drop node={node} share=0.5",
]
HOP_KINDS = ["restart-broker node={parent}", "pause-broker node={parent}"] * 2
# The last outlasts the basestation's patience.
DURATIONS = 0.05, 0.05, 0.2, 0.5, 2.5


def faults(rng, parents):
    for number in rng.sample(range(1, ROUNDS - 10), FAULTS):
        kind = rng.choice(KINDS + HOP_KINDS * bool(parents))
        kind = kind.format(node=rng.randrange(1, NODES), parent=parents and rng.choice(parents))
        when = f"round={number} at={rng.uniform(0, 0.02):.4f} duration={rng.choice(DURATIONS)}"
        yield f"--fault={kind} {when}"


def is_wrong(prepared, record):
    """`stats` is exact, so any reading that is lost or repeated changes the result."""
    readings = [
        reading
        for node, params in zip(prepared.model.network.ids, prepared.model.params[0], strict=True)
        if node not in record["missing"]
        for reading in synthetic_readings(params, record["number"], prepared.reducer)
    ]
    aggregator = Aggregator(prepared.reducer)
    direct = aggregator.finish(aggregator.reduce([Chunk.raw(readings)]))
    return record["result"] != direct or (record["status"] == "complete") == bool(record["missing"])


def write_tree(path, with_brokers):
    """Returns the nodes with a broker: every other parent, so that both kinds of link meet."""
    tree = load_network(load_scenario(nodes=NODES))
    parents = [node for node, below in zip(tree.ids, tree.children, strict=True) if below][1::2]
    parents = parents if with_brokers else []
    brokers = tuple(f"mqtt://host{node}.invalid" if node in parents else None for node in tree.ids)
    write_node_table(path, replace(tree, brokers=brokers if parents else None))
    return parents


def soak(targets, rng, network, with_brokers):
    targets.note(
        "parents with a broker of their own", len(parents := write_tree(network, with_brokers))
    )
    began, keys = time.monotonic(), KEYS | {"network": network}
    run = emulate(*faults(rng, parents), **keys, rounds=ROUNDS, watch_memory=True)
    targets.note("duration", time.monotonic() - began, "s")
    statuses = Counter(record["status"] for record in run.records)
    met = {tuple(fault.items()) for record in run.records for fault in record.get("faults", ())}
    targets.at_least("faults that met a round", len(met), 100)
    signals = [f for f in map(dict, met) if "node" not in f or f["kind"].endswith("broker")]
    targets.note("  that killed or stopped a process", len(signals))
    detours = sum("stood in" in str(record.get("hints")) for record in run.records)
    if with_brokers:
        targets.at_least("rounds in which a parent's broker was replaced", detours, 10)
    targets.note("complete rounds", statuses["complete"])
    targets.note("partial rounds", statuses["partial"])
    targets.note("rounds that took several attempts", sum(r["attempts"] > 1 for r in run.records))
    targets.at_most("rounds that failed or timed out", statuses["failed"], 0)
    logged = Counter(record["round"] for record in run.records)
    targets.at_most("rounds lost or repeated", sum(logged[n + 1] != 1 for n in range(ROUNDS)), 0)
    prepared = prepare(load_scenario(**keys))
    answered = (record for record in run.records if record["status"] != "failed")
    targets.at_most("wrong rounds", sum(is_wrong(prepared, record) for record in answered), 0)
    warm, last = median(run.memory[200:400]), median(run.memory[-200:])
    targets.note("memory of all processes, rounds 200 to 400", warm, "MB")
    targets.at_most("  growth by the last 200 rounds", 100 * (last / warm - 1), 10, "%")


def main(seed="1"):
    targets, rng = Targets("Soak"), random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        for with_brokers in (False, True):
            soak(targets, rng, Path(folder, f"tree-{with_brokers}.csv"), with_brokers)
    targets.exit()


if __name__ == "__main__":
    main(*sys.argv[1:])
