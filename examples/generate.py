"""Writes the data files in examples/networks and examples/readings. All of it is made up."""

import csv
import json
import math
import random
import sys
from datetime import datetime, timedelta
from itertools import permutations
from pathlib import Path

import networkx as nx

# An orchard: a gateway, eleven motes on a rough grid, and one in a shed that nobody hears.
MOTES = ["gateway", *(f"m{n}" for n in range(1, 12))]
SAMPLE_RATE = 1000


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def networks(folder, rng):
    places = {
        mote: (round(i % 4 * 10 + 3 * rng.random(), 1), round(i // 4 * 10 + 3 * rng.random(), 1))
        for i, mote in enumerate(MOTES)
    }
    write(folder / "positions.csv", ("node", "x", "y"), [(m, *at) for m, at in places.items()])
    links = [
        (a, b, round(min(1, 1.6 - apart / 16 - 0.15 * rng.random()), 2))
        for a, b in permutations(MOTES, 2)
        if (apart := math.dist(places[a], places[b])) < 17
    ]
    write(folder / "links.csv", ("src", "dst", "pdr"), [*links, ("m11", "shed", 0.2)])
    graph = nx.Graph()
    graph.add_edges_from((a, b, {"etx": round(1 / pdr, 2)}) for a, b, pdr in links)
    graph_files(folder, graph)
    zigbee_map(folder, links)
    cooja_simulation(folder)
    parents = {node: parent for parent, node in nx.bfs_edges(graph, "gateway")}
    rows = [("gateway", "", "reduce", 0.5, "", 0)]
    for mote, parent in parents.items():
        role = "hold" if mote in parents.values() else "relay"
        rows.append((mote, parent, role, "", graph[mote][parent]["etx"], 100))
    write(folder / "nodes.csv", ("node", "parent", "role", "c_n", "t_n", "units"), rows)


def graph_files(folder, graph):
    nx.write_graphml_xml(graph, folder / "mesh.graphml")
    nx.write_gml(graph, folder / "mesh.gml")
    netjson = {"type": "NetworkGraph", "protocol": "OLSR", "version": "0.8", "metric": "ETX"} | {
        "nodes": [{"id": mote} for mote in graph],
        "links": [{"source": a, "target": b, "cost": c} for a, b, c in graph.edges(data="etx")],
    }
    node_link = nx.node_link_data(graph, edges="links")
    for name, data in (("netjson.json", netjson), ("node-link.json", node_link)):
        (folder / name).write_text(json.dumps(data, indent=1) + "\n")


def zigbee_map(folder, links):
    address = {mote: f"0x{0xA000 + i:016x}" for i, mote in enumerate(MOTES)}
    nodes = [{"ieeeAddr": address[m], "friendlyName": m, "type": "Router"} for m in MOTES]
    nodes[0]["type"] = "Coordinator"
    ends = {mote: {"ieeeAddr": address[mote]} for mote in MOTES}
    heard = [{"source": ends[a], "target": ends[b], "lqi": round(255 * p)} for a, b, p in links]
    answer = {"data": {"type": "raw", "value": {"nodes": nodes, "links": heard}}, "status": "ok"}
    (folder / "zigbee2mqtt.json").write_text(json.dumps(answer) + "\n")


def cooja_simulation(folder):
    motes = "".join(
        f'    <mote><interface_config><pos x="{30 * (i % 4)}" y="{30 * (i // 4)}"/>'
        f"</interface_config><interface_config><id>{i + 1}</id></interface_config></mote>\n"
        for i in range(12)
    )
    (folder / "cooja.csc").write_text(
        "<simconf><simulation>\n  <radiomedium>org.contikios.cooja.radiomediums.UDGM\n"
        "    <transmitting_range>50.0</transmitting_range>\n"
        "    <success_ratio_rx>0.5</success_ratio_rx>\n  </radiomedium>\n"
        f"  <motetype>\n{motes}  </motetype>\n</simulation></simconf>\n"
    )


def readings(folder, rng):
    rows = []
    for minute in range(0, 180, 5):
        when = (datetime(2025, 4, 1, 5) + timedelta(minutes=minute)).isoformat(" ")
        for i, mote in enumerate(MOTES[1:]):
            zone, level = ("slope", 4) if i < 6 else ("valley", 0.5)
            temperature = f"{level + minute / 40 + rng.random() + rng.random() - 1.5:.2f}"
            if rng.random() < 0.9:
                rows.append((when, mote, zone, temperature if rng.random() < 0.99 else ""))
    write(folder / "temperatures.csv", ("time", "mote", "zone", "temperature"), rows)
    hum = (math.sin(math.tau * 50 * i / SAMPLE_RATE) + rng.random() - 0.5 for i in range(3200))
    write(folder / "vibration.csv", ("x",), [(f"{x:.3f}",) for x in hum])


if __name__ == "__main__":
    out = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for make in (networks, readings):
        (out / make.__name__).mkdir(exist_ok=True)
        make(out / make.__name__, random.Random(1))
