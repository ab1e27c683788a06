"""What `plan` says to improve: how well it predicts its rival, and how long the advice takes."""

import itertools
import math
import random
import tempfile
import time
from pathlib import Path
from statistics import median

import rootward
from basestation.planning.baselines import everywhere
from basestation.planning.inputs import load_inputs
from basestation.planning.outlook import Outlook
from benchmarks.links import calibrated, payloads
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import WARM_UP, skip_without_namespaces, typical, why_no_ns3
from benchmarks.testbed.reference import run_reference
from node_agent.model.rule import HOLD

SMALL, MEDIUM, LARGE = (
    {"reducer": "stats"},
    {"reducer": "histogram", "bins": 1000},
    {"reducer": "histogram", "bins": 5000},
)
WIFI = {"links": "ns3", "link_rate": "1Mbit/s"}
# The nodes, the shape, the summary and the links.
SHAPED_SITES = (
    (15, "balanced", SMALL, {"link_rate": "250kbit/s"}),
    (8, "chain", SMALL, {"link_rate": "100kbit/s", "link_delay": "10ms"}),
    (10, "star", LARGE, {"link_rate": "250kbit/s", "link_delay": "5ms"}),
    (18, "random", MEDIUM, {"link_rate": "500kbit/s", "link_delay": "5ms"}),
    (8, "chain", LARGE, {"link_rate": "1Mbit/s", "link_delay": "20ms"}),
    (12, "random", LARGE, {"link_rate": "250kbit/s"}),
)
WIFI_SITES = (
    (15, "balanced", SMALL, WIFI),
    (10, "random", MEDIUM, WIFI),
    (6, "chain", LARGE, WIFI),
)

COSTS = {
    **{"reading_s": 5e-7, "merge_s": 1e-5, "message_s": 5e-5, "reading_bytes": 8},
    **{"partial_readings": [1, 10**6], "partial_bytes": [900, 900], "slowdown": 20},
    **{"idle_watts": 0.1, "compute_watts": 1, "send_watts": 1.5, "receive_watts": 0.8},
    **{"battery_wh": 37, "link_rate": "6Mbit/s"},
}


def against_bare_nodes(targets, title, sites, median_limit, worst_limit):
    """The bare nodes compute nothing, so the summaries are ones that take little time."""
    errors = []
    for nodes, shape, job, links in sites:
        keys = {"nodes": nodes, "shape": shape, "scheduler": "hold-all", "rounds": WARM_UP + 5}
        scenario = calibrated(keys | job | links)
        predicted = rootward.plan(scenario).direct
        measured = typical(run_reference(scenario, payloads(scenario), direct=True))
        latency = 100 * (predicted.p50_s / measured.latency_s - 1)
        traffic = 100 * (predicted.usage.link_bytes / measured.link_bytes - 1)
        errors.append((abs(latency), abs(traffic)))
        print(
            f"  {nodes} nodes, {shape}, {links['link_rate']}: {measured.latency_s * 1e3:.0f} ms "
            f"({latency:+.1f}%), {measured.link_bytes / 1e3:.1f} kB ({traffic:+.1f}%)"
        )
    latencies, traffics = zip(*errors, strict=True)
    targets.at_most(
        f"direct on {title}: latency, median error", median(latencies), median_limit, "%"
    )
    targets.at_most("  latency, worst error", max(latencies), worst_limit, "%")
    targets.at_most("  bytes, worst error", max(traffics), 10, "%")


def shaped(targets):
    skip_without_namespaces()
    against_bare_nodes(targets, "shaped links", SHAPED_SITES, 5, 15)


def wifi(targets):
    if reason := why_no_ns3():
        print(f"ns-3's Wi-Fi is skipped: {reason}")
        return
    against_bare_nodes(targets, "ns-3's Wi-Fi", WIFI_SITES, 15, 30)


def write_lossy_links(path: Path, nodes: int) -> None:
    """A rough grid, in which neighbours hear most frames and nodes two apart hear few."""
    rng, width = random.Random(1), math.isqrt(nodes)
    places = [[at + rng.uniform(-0.2, 0.2) for at in divmod(n, width)] for n in range(nodes)]
    rows = ["src,dst,pdr"]
    for (a, here), (b, there) in itertools.permutations(enumerate(places), 2):
        pdr = 1 / (1 + (math.dist(here, there) / 1.6) ** 8)
        if pdr > 0.02:
            rows.append(f"{a},{b},{pdr:.3f}")
    path.write_text("\n".join(rows) + "\n")


def bare_outlook(scenario) -> Outlook:
    """Of `hold-all`, without the baselines, which take minutes on a very large network."""
    inputs = load_inputs(scenario)
    plan = everywhere(inputs.model, HOLD)
    return Outlook(inputs.model, plan, None, [], None, None, scenario=scenario, inputs=inputs)


def added_seconds(keys, planner=rootward.plan) -> float:
    """Of processor time. The deadline is met, so deaths are held against it too."""
    made = planner(rootward.load_scenario(**keys))
    assert made.meets_deadline is not False
    start = time.process_time()
    advice = made.advice
    seconds = time.process_time() - start
    print(
        f"  upgrades tried on {advice.nodes_tried:,} nodes, "
        f"and {advice.adoptions_tried:,} of {advice.adoptions:,} adoptions"
    )
    return seconds


def duration(targets):
    paper, physical = {"step_ms": 1, "deadline": "10000s"}, COSTS | {"deadline": "10000s"}
    mesh = {"nodes": 250, "shape": "mesh"}
    with tempfile.TemporaryDirectory() as scratch:
        write_lossy_links(links := Path(scratch, "links.csv"), 250)
        lossy = physical | {"network": links, "root": "127", "medium": "wifi"}
        for title, keys in {
            "the paper's model": paper | mesh,
            "separate links": physical | mesh,
            "separate links, for lifetime": physical | mesh | {"objective": "lifetime"},
            "lossy Wi-Fi": lossy,
            "lossy Wi-Fi, all raw": lossy | {"scheduler": "root-only"},
        }.items():
            targets.at_most(f"advice for 250 nodes, {title}", added_seconds(keys), 10, "s")
    for title, keys in {"the paper's model": paper, "separate links": physical}.items():
        seconds = added_seconds(keys | {"nodes": 100_000}, bare_outlook)
        targets.at_most(f"advice for 100,000 nodes, {title}", seconds, 60, "s")


if __name__ == "__main__":
    targets = Targets("Advice")
    targets.run_parts(duration, shaped, wifi)
    targets.exit()
