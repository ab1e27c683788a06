"""Zigbee2MQTT's raw network map.

The coordinator and each router are asked for their table of neighbours. An entry becomes a link
whose `source` is the neighbour, whose `target` was asked, and whose LQI the target measured.

End devices send only to their parent router, and forward nothing. A router that missed the scan is
assumed to hear the devices that hear it.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from basestation.common.text import listed
from basestation.network.formats.graph import Graph, as_mesh, node_id
from basestation.network.routing import Mesh
from basestation.scenario.keys import NetworkKeys
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

# The `relationship` of a link whose source is its target's child.
_CHILD = 1


def find_map(path: Path, data: Any) -> dict[str, Any] | None:
    """The map alone, or inside the bridge's response. None if this is some other JSON."""
    if isinstance(data, dict) and "nodes" not in data:
        if data.get("status") == "error":
            raise BadInput(f"{path}: holds the error {data.get('error')!r:.100}; ask for a new map")
        data = data.get("data", data)
        if isinstance(data, dict) and data.get("type") in ("graphviz", "plantuml"):
            raise BadInput(f'{path}: a {data["type"]} map; ask Zigbee2MQTT for the type "raw"')
        data = data.get("value", data) if isinstance(data, dict) else None
    nodes = data.get("nodes") if isinstance(data, dict) else None
    if isinstance(nodes, list) and nodes and isinstance(nodes[0], dict):
        return data if "ieeeAddr" in nodes[0] and "id" not in nodes[0] else None
    return None


def read_map(path: Path, data: dict[str, Any], keys: NetworkKeys) -> Mesh:
    nodes = [node_id(path, device["ieeeAddr"]) for device in data["nodes"]]
    devices = dict(zip(nodes, data["nodes"], strict=True))
    entries = [
        (_end(path, link, "source"), _end(path, link, "target"), link) for link in data["links"]
    ]
    answered = {to for _, to, _ in entries}
    if gone := sorted({end for entry in entries for end in entry[:2]} - devices.keys()):
        log.warning(f"{path}: not using the links of {listed(gone)}, which are not its devices")
    entries = [entry for entry in entries if entry[0] in devices and entry[1] in devices]
    heard = {entry[:2] for entry in entries}
    # A router that did not answer has no table, so its neighbours' tables speak for it.
    entries += [
        (to, sender, {"lqi": _lqi(link)})
        for sender, to, link in entries
        if (to, sender) not in heard and (keys.both_ways or sender not in answered)
    ]
    # An end device forwards nothing, and talks only to its parent.
    leaves = {node for node, device in devices.items() if device.get("type") == "EndDevice"}
    adopted = leaves & {sender for sender, _, link in entries if link.get("relationship") == _CHILD}
    edges = [
        (sender, to, {"lqi": _lqi(link)})
        for sender, to, link in entries
        if to not in leaves and (sender not in adopted or link.get("relationship") == _CHILD)
    ]
    metric = keys.metric or _evident_metric(path, [link["lqi"] for _, _, link in edges])
    stated = replace(keys, metric=metric, both_ways=False)
    mesh = as_mesh(path, Graph(nodes, data["nodes"], edges, directed=True), stated)
    one_way = [link for link in mesh.one_way if leaves.isdisjoint(link)]
    coordinators = [node for node, device in devices.items() if _is_coordinator(device)]
    return replace(mesh, one_way=one_way, root=coordinators[0] if len(coordinators) == 1 else None)


def _evident_metric(path: Path, lqis: list[Any]) -> str:
    """Links that are all alike are as good as the scenario says. Otherwise the scale matters."""
    if len(heard := sorted({float(lqi) for lqi in lqis if lqi})) > 1:
        raise BadInput(
            f"{path}: its links have an LQI from {heard[0]:g} to {heard[-1]:g}, which each maker "
            'of radios scales differently; set [network] metric, or --metric: "lqi" to take '
            'LQI / 255 as the share of packets delivered, another scale as in "pdr/200", or "hops" '
            "to take all links as perfect"
        )
    return f"pdr/{heard[0]}" if heard else "lqi"


def _end(path: Path, link: dict[str, Any], end: str) -> str:
    return node_id(path, link[end]["ieeeAddr"] if end in link else link[f"{end}IeeeAddr"])


def _lqi(link: dict[str, Any]) -> Any:
    return link.get("lqi", link.get("linkquality"))


def _is_coordinator(device: dict[str, Any]) -> bool:
    return bool(device.get("type", device.get("friendlyName")) == "Coordinator")
