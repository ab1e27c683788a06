"""Sites that differ from what their scenario says, and runs of them that do not give that away."""

import itertools
import json
import math
import random
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import tomli_w

import rootward
from basestation.network.node_table import write_node_table
from basestation.planning.prepared import prepare
from basestation.scenario.keys import NetworkKeys, Scenario
from basestation.scenario.loading import to_tables

JOBS = (
    {"reducer": "top-k", "k": 150},
    {"reducer": "quantiles", "accuracy": 0.002},
    {"reducer": "top-k", "k": 400},
    {"reducer": "distinct", "accuracy": 0.03},
)
# About how long the busiest link, or the channel, takes for all raw readings.
_RAW_S = 0.2
# About how long a usual node takes for its own readings.
_REDUCE_S = 0.012
# The told rate of a radio, by its true one, in Mbit/s.
_TOLD_RADIO = {2: 6, 5.5: 24}


class Site(NamedTuple):
    """The run of `fitted_plan` is what is fitted. `slow` has ("link" or "node", id) of each."""

    true: Scenario
    told: Scenario
    fitted_plan: str
    other_plan: str
    slow: list[tuple[str, str]]
    about: str


def draw_site(links: str, number: int, seed: int, folder: Path) -> Site:
    """Every other site is told a wrong rate, and the others a wrong slowdown.

    Only a run in which nodes reduce can show their speed. ns-3's radios all have one rate, so
    slow links are hidden only among shaped ones.
    """
    rng = random.Random(f"{links} {number} {seed}")
    wrong_rate, raw_run = number % 2 == 0, links == "shaped" and number % 4 == 0
    keys = _radios(rng, folder) if links == "ns3" else _wires(rng)
    keys |= JOBS[(number + number // 4 + seed) % len(JOBS)]
    keys |= {"links": links, "replan": False, "seed": rng.randrange(1, 10**6)}
    told = _calibrated(rootward.load_scenario(**keys), folder)
    network, bits_s = rootward.load_network(told), told.network.link_bits_s

    slow, rates, c_n = [], [None] * len(network), list(network.c_n)
    for node in rng.sample(range(1, len(network)), rng.choice((1, 2))):
        if links == "shaped" and (raw_run or rng.random() < 0.5):
            rates[node] = round(bits_s / rng.uniform(3, 5))
            slow.append(("link", network.ids[node]))
        else:
            c_n[node] *= rng.uniform(3, 5)
            slow.append(("node", network.ids[node]))
    table = folder / "true.csv"
    write_node_table(table, replace(network, rate=tuple(rates), c_n=tuple(c_n)), ["units"])
    true = rootward.override(told, network=table)

    factor = rng.uniform(3, 5) ** rng.choice((1, -1))
    if not wrong_rate:
        told = rootward.override(told, slowdown=told.network.slowdown * factor)
    elif links == "ns3":
        factor = _TOLD_RADIO[bits_s / 1e6] * 1e6 / bits_s
    if wrong_rate:
        told = rootward.override(told, link_rate=f"{bits_s * factor:.0f}bit/s")
    plans = ("root-only", "hold-all") if raw_run else ("hold-all", "root-only")
    about = (
        f"{links}, {len(network)} nodes, {bits_s / 1e3:g} kbit/s, {keys['reducer']}, "
        f"told {factor:.2g} times the {'rate' if wrong_rate else 'slowdown'}"
    )
    return Site(true, told, *plans, slow, about)


def _wires(rng: random.Random) -> dict:
    rate, delay = rng.choice((500, 1000, 2000)), rng.randint(2, 8)
    return {"nodes": rng.randint(7, 12), "link_rate": f"{rate}kbit/s", "link_delay": f"{delay}ms"}


def _radios(rng: random.Random, folder: Path) -> dict:
    """A grid in which neighbours hear most frames, and nodes two apart hear few."""
    places = [
        [axis + rng.uniform(-0.12, 0.12) for axis in divmod(node, 3)]
        for node in range(rng.randint(7, 10))
    ]
    rows = ["src,dst,pdr"]
    for (a, here), (b, there) in itertools.permutations(enumerate(places), 2):
        pdr = 1 / (1 + (math.dist(here, there) / 1.45) ** 8)
        if pdr > 0.01:
            rows.append(f"{a},{b},{pdr:.3f}")
    (folder / "links.csv").write_text("\n".join(rows) + "\n")
    rate = f"{rng.choice(list(_TOLD_RADIO))}Mbit/s"
    return {"network": folder / "links.csv", "root": "0", "medium": "wifi", "link_rate": rate}


def _calibrated(scenario: Scenario, folder: Path) -> Scenario:
    """On a node table, with readings and a slowdown at which both links and nodes matter."""
    network, keys = rootward.load_network(scenario), scenario.network
    below = [load // keys.units for load in network.load[1:]]
    carried = 2 * sum(below) if keys.medium == "wifi" else max(below)
    units = max(40, min(400, round(_RAW_S * keys.link_bits_s / 64 / carried)))
    scenario = rootward.calibrate(rootward.override(scenario, units=units)).scenario
    job, table = scenario.job, folder / "told.csv"
    write_node_table(table, rootward.load_network(scenario), ["units"])
    unrouted = {name: getattr(NetworkKeys, name) for name in ("nodes", "root")}
    scenario = replace(scenario, network=replace(scenario.network, **unrouted))
    slowdown = _REDUCE_S / (job.reduce_s + job.lift_s + units * job.reading_s)
    return rootward.override(scenario, network=table, slowdown=round(slowdown, 1))


def hide_truth(run: Path, told: Scenario) -> None:
    """Leave the folder as a basestation would that knew only the told scenario."""
    shutil.rmtree(run / "inputs", ignore_errors=True)
    prepared = prepare(told)
    network = prepared.model.network
    (run / "scenario.toml").write_text(tomli_w.dumps(to_tables(prepared.scenario)))
    prepared.write_plan(run / "plan.csv")
    records, traces = (
        list(map(json.loads, (run / name).read_text().splitlines()))
        for name in ("latency.jsonl", "traces.jsonl")
    )
    for record in records:
        record |= {"predicted_s": None, "predicted_steps": None, "hints": []}
        for name in [name for name in record if "link" in name or name.startswith("predicted_")]:
            del record[name]
    for trace in traces:
        for node, entry in trace["nodes"].items():
            row = network.row(network.index[node])
            entry |= {"c_n": row.c_n, "t_n": row.t_n}
            entry.pop("link_bytes", None)
    for name, lines in ("latency.jsonl", records), ("traces.jsonl", traces):
        (run / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
