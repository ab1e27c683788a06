"""Node-link JSON, as NetworkX, D3 and Meshviewer write it, and NetJSON's NetworkGraph.

A NetJSON link may name a node's `local_addresses`, and the best link between two nodes counts.
"""

from pathlib import Path
from typing import Any

from basestation.common.text import listed, shown
from basestation.network.formats import meshviewer
from basestation.network.formats.graph import Edge, Graph, node_id
from node_agent.errors import BadInput


def read_node_link(path: Path, data: Any, link_ends: str | None) -> Graph:
    if isinstance(data, dict) and data.get("type") == "NetworkCollection":
        graphs = [each for each in data["collection"] if "links" in each]
        data = graphs[0] if len(graphs) == 1 else None
    links = data.get("links", data.get("edges")) if isinstance(data, dict) else None
    if not isinstance(links, list) or not isinstance(data.get("nodes"), list):
        raise BadInput(
            f"{path}: not node-link JSON, NetJSON or a Zigbee2MQTT map; "
            "give one graph with `nodes` and `links` lists"
        )
    for i, link in enumerate(links, 1):
        if not isinstance(link, dict) or not {"source", "target"} <= link.keys():
            raise BadInput(f"{path}: link {i} needs a source and a target; add them")
    given = data["nodes"]
    fields = {name for node in given if isinstance(node, dict) for name in node}
    if id_field := next(filter(fields.__contains__, ("id", "node_id")), None):
        nodes = [node.get(id_field) if isinstance(node, dict) else node for node in given]
    else:
        nodes = [i if isinstance(node, dict) else node for i, node in enumerate(given)]
    ids = [node_id(path, node) for node in nodes]
    edges = [(link["source"], link["target"], link) for link in links]
    attributes = [node if isinstance(node, dict) else {} for node in given]
    is_netjson = data.get("type") == "NetworkGraph"
    if link_ends == "index" or not (link_ends or is_netjson or _go_by_id(path, ids, edges)):
        edges = [(_at(path, nodes, a), _at(path, nodes, b), link) for a, b, link in edges]
    if is_netjson:
        metric = str(data.get("metric") or "") or None
        # OLSR's variants, such as etx_ff, differ in how they measure and not in their unit.
        metric = "ETX" if metric and "etx" in metric.lower().split("_") else metric
        owners = _owners(path, ids, attributes, edges)
        return Graph(nodes, attributes, edges, True, mirrored=True, metric=metric, owners=owners)
    if meshviewer.has_both_qualities(edges):
        located = list(map(meshviewer.with_location, attributes))
        return Graph(nodes, located, meshviewer.directions(path, edges), True)
    directed = data.get("directed") or False
    if directed not in (True, False):
        raise BadInput(f"{path}: directed cannot be {directed!r:.60}; give true or false")
    return Graph(nodes, attributes, edges, directed)


def _go_by_id(path: Path, ids: list[str], edges: list[Edge]) -> bool:
    """NetworkX 1 and D3 3 give a link's ends as indices of `nodes`, and later versions as ids."""
    ends = [node_id(path, end) for edge in edges for end in edge[:2]]
    slots = {str(i): node for i, node in enumerate(ids)}
    if not slots.keys() >= set(ends) or all(slots[end] == end for end in ends):
        return True
    index = {node: i for i, node in enumerate(ids)}
    are_ids = [end in index for end in ends]
    if not any(are_ids):
        return False
    if all(are_ids):
        # Every version of NetworkX writes the links in the order of their sources in `nodes`.
        as_indices, as_ids = [int(end) for end in ends[::2]], [index[end] for end in ends[::2]]
        if as_ids == sorted(as_ids) or as_indices != sorted(as_indices):
            return True
    raise BadInput(
        f"{path}: its links may name nodes by id or by their index in `nodes`; "
        'set [network] link_ends, or --link-ends, to "id" or "index"'
    )


def _at(path: Path, nodes: list[Any], end: Any) -> Any:
    if not ((text := node_id(path, end)).isdecimal() and int(text) < len(nodes)):
        raise BadInput(
            f"{path}: a link's end {end!r:.60} is no index of its {len(nodes):,} nodes; "
            'correct it, or set link_ends = "id"'
        )
    return nodes[int(text)]


def _owners(
    path: Path, ids: list[str], attributes: list[dict[str, Any]], edges: list[Edge]
) -> dict[str, str]:
    """The node of each local address that a link names. Routers may share one that none names."""
    used = {node_id(path, end) for edge in edges for end in edge[:2]}.difference(ids)
    owners: dict[str, str] = {}
    for node, each in zip(ids, attributes, strict=True):
        for address in used.intersection(map(str, each.get("local_addresses") or ())):
            if owners.setdefault(address, node) != node:
                raise BadInput(
                    f"{path}: a link names {shown(address)}, a local address of both "
                    f"{listed([owners[address], node])}; name the node by its id"
                )
    return owners
