"""What Rootward costs on real links, beside the least that MQTT needs on the same links."""

import math
import sys
from statistics import fmean

import rootward
from basestation.planning.inputs import load_inputs
from basestation.rounds.sampling import rounds_between_traces
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import (
    WARM_UP,
    figures,
    host_was_the_limit,
    run_rootward,
    skip_without_namespaces,
    typical,
    why_no_ns3,
)
from benchmarks.testbed.reference import run_reference
from node_agent.model.buffer import Chunk
from node_agent.protocol.booking import ROUNDS_A_CHECK
from node_agent.protocol.packing import pack_readings
from node_agent.readings.synthetic import synthetic_readings
from node_agent.reducers.process import perform

READINGS = 1000
TREE = {"links": "shaped", "nodes": 15, "shape": "balanced", "units": READINGS, "replan": False}
SHAPED, WIFI = {"link_rate": "250kbit/s"}, {"link_rate": "1Mbit/s", "links": "ns3"}
ONE_PARTIAL = {"scheduler": "hold-all", "input": READINGS, "output": 1, "min_input": 2}
RAW = {"scheduler": "root-only", "rounds": WARM_UP + 3}
LARGE = ONE_PARTIAL | {"reducer": "histogram", "bins": 9000, "rounds": WARM_UP + 3}
SMALL = ONE_PARTIAL | {"rounds": WARM_UP + 15, "period": 0.2}
# The rounds that have the first traces, the booking and the first checks of the clocks.
SETTLING = 6


def calibrated(keys):
    scenario = rootward.calibrate(rootward.load_scenario(**TREE | keys)).scenario
    return rootward.override(scenario, **keys)


def payloads(scenario) -> list[int]:
    """The sizes of a leaf's packets, without anything that Rootward's protocol adds to them."""
    inputs = load_inputs(scenario)
    readings = synthetic_readings(inputs.model.params[0][-1], 1, inputs.reducer)
    if scenario.schedule.scheduler != "root-only":
        return [len(perform((), inputs.reducer, "reduce", [Chunk.raw(readings)]))]
    packet = scenario.job.packet
    return [len(pack_readings(readings[i : i + packet])) for i in range(0, READINGS, packet)]


def beside_rivals(targets, title, keys, reference=(None, None), one_broker=(None, None)):
    """Each rival's pair has the limits on our latency and our bytes over its own, if any."""
    scenario = calibrated(keys)
    own, holds = payloads(scenario), scenario.schedule.scheduler != "root-only"
    records = run_rootward(scenario)
    ours = typical(figures(records))
    rivals = {
        "the reference": (typical(run_reference(scenario, own, holds)), reference),
        "one broker": (typical(run_reference(scenario, own, direct=True)), one_broker),
    }
    print(f"{title}, {sum(own):,} bytes a node")
    targets.note("  Rootward: predicted latency", records[-1]["predicted_s"] * 1e3, "ms")
    note_figures(targets, "Rootward", ours)
    for who, (theirs, limits) in rivals.items():
        note_figures(targets, who, theirs)
        for what, our, their, limit in zip(("latency", "bytes"), ours, theirs, limits, strict=True):
            if limit:
                targets.at_most(f"    our {what} over that", our / their, limit)
            else:
                targets.note(f"    our {what} over that", our / their)


def note_figures(targets, who, measured):
    targets.note(f"  {who}: latency", measured.latency_s * 1e3, "ms")
    targets.note(f"  {who}: on the links", measured.link_bytes / 1e3, "kB")


def on_shaped_links(targets):
    beside_rivals(targets, "Shaped, raw forwarding", SHAPED | RAW, (1.07, 1.07))
    beside_rivals(targets, "Shaped, large partials", SHAPED | LARGE, (1.15, 1.15))
    beside_rivals(targets, "Shaped, small partials", SHAPED | SMALL, (1.4, None), (1, 1))


def on_wifi(targets):
    if reason := why_no_ns3():
        print(f"ns-3's Wi-Fi is skipped: {reason}")
        return
    beside_rivals(targets, "ns-3's Wi-Fi, raw forwarding", WIFI | RAW)
    beside_rivals(targets, "ns-3's Wi-Fi, small partials", WIFI | SMALL, (1.2, None), (1, 1))


def steady_rounds(targets):
    """The mean is over whole gaps between traces, with at least one check of the clocks."""
    for nodes, shape, period in ((3, "star", 0.05), (15, "chain", 0.08), (100, "balanced", 0.15)):
        keys = {"nodes": nodes, "shape": shape, "period": period, "units": 20}
        scenario = calibrated(ONE_PARTIAL | keys | {"link_rate": "2Mbit/s"})
        gap = rounds_between_traces(load_inputs(scenario).model.network)
        rounds = gap * math.ceil(ROUNDS_A_CHECK / gap)
        records = run_rootward(rootward.override(scenario, rounds=SETTLING + rounds))[SETTLING:]
        a_link = fmean(record["link_bytes"] for record in records) / (nodes - 1)
        print(f"Steady rounds, {nodes} nodes, {shape}")
        targets.at_most("  on a link in a round, with traces and clock checks", a_link, 280, "B")
        targets.note("  latency", typical(figures(records)).latency_s * 1e3, "ms")


def hundred_nodes(targets):
    keys = {"nodes": 100, "shape": "random", "units": 100} | SHAPED | RAW
    records = run_rootward(calibrated(keys))
    held_up = list(map(host_was_the_limit, records))
    print("Shaped, 100 nodes forwarding 100 raw readings each")
    targets.note("  latency", typical(figures(records)).latency_s * 1e3, "ms")
    targets.at_most("  rounds in which the host was the limit", sum(held_up[WARM_UP:]), 1)


PARTS = {
    "shaped": on_shaped_links,
    "wifi": on_wifi,
    "steady": steady_rounds,
    "hundred": hundred_nodes,
}

if __name__ == "__main__":
    targets = Targets("Real links")
    skip_without_namespaces()
    for name in sys.argv[1:] or PARTS:
        PARTS[name](targets)
    targets.exit()
