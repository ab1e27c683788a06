"""What Rootward costs on real links, beside the least that MQTT needs on the same links."""

import sys
from statistics import fmean

import rootward
from basestation.planning.inputs import load_inputs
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


def beside_reference(targets, title, keys, latency_limit=None, bytes_limit=None, today=None):
    scenario = calibrated(keys)
    own, holds = payloads(scenario), scenario.schedule.scheduler != "root-only"
    records = run_rootward(scenario)
    measured = {
        "Rootward": typical(figures(records)),
        "the reference": typical(run_reference(scenario, own, holds)),
    }
    if today:
        measured[today] = typical(run_reference(scenario, own, direct=True))
    print(f"{title}, {sum(own):,} bytes a node")
    targets.note("  Rootward: predicted latency", records[-1]["predicted_s"] * 1e3, "ms")
    for who, (latency_s, link_bytes) in measured.items():
        targets.note(f"  {who}: latency", latency_s * 1e3, "ms")
        targets.note(f"  {who}: on the links", link_bytes / 1e3, "kB")
    for what, ours, least, limit in zip(
        ("latency", "bytes"),
        measured["Rootward"],
        measured["the reference"],
        (latency_limit, bytes_limit),
        strict=True,
    ):
        if limit:
            targets.at_most(f"  {what} over the reference's", ours / least, limit)
        else:
            targets.note(f"  {what} over the reference's", ours / least)


def on_shaped_links(targets):
    raw, summary = "raw readings straight to one broker", "summaries straight to one broker"
    beside_reference(targets, "Shaped, raw forwarding", SHAPED | RAW, 1.15, 1.15, raw)
    beside_reference(targets, "Shaped, large partials", SHAPED | LARGE, 1.15, 1.15, summary)
    beside_reference(targets, "Shaped, small partials", SHAPED | SMALL, today=summary)


def on_wifi(targets):
    if reason := why_no_ns3():
        print(f"ns-3's Wi-Fi is skipped: {reason}")
        return
    raw, summary = "raw readings straight to one broker", "summaries straight to one broker"
    beside_reference(targets, "ns-3's Wi-Fi, raw forwarding", WIFI | RAW, today=raw)
    beside_reference(targets, "ns-3's Wi-Fi, small partials", WIFI | SMALL, 1.5, today=summary)


def steady_rounds(targets):
    """The first round is traced, and the second counts those bytes.

    No run is longer than the usual gap between traces, so their share is not understated.
    """
    for nodes, shape, rounds in ((3, "star", 21), (15, "chain", 100), (100, "balanced", 60)):
        keys = {"nodes": nodes, "shape": shape, "rounds": rounds, "units": 20}
        records = run_rootward(calibrated(ONE_PARTIAL | keys | {"link_rate": "2Mbit/s"}))
        a_link = fmean(record["link_bytes"] for record in records[1:]) / (nodes - 1)
        print(f"Steady rounds, {nodes} nodes, {shape}")
        targets.at_most("  on a link in a round, traces included", a_link, 700, "B")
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
