"""Graph files, as a mesh: GraphML, GML, node-link JSON and NetJSON."""

import io
import json
import logging
import math
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np

from basestation.common import files
from basestation.common.text import shown
from basestation.network.links import COST, PDR, build_mesh
from basestation.network.positions import in_metres, placed
from basestation.network.routing import MAX_LINKS, Link, Mesh
from basestation.network.tree import MIN_COST, Positions
from basestation.scenario.network_file import AXES, GLOBE
from basestation.tables.cells import as_id, folded, is_missing
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

MAX_BYTES = 128 * 2**20
# NetworkX's readers check little, so a file of the wrong structure raises any of these.
_BROKEN = (
    nx.NetworkXError,
    ParseError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)


class _Graph(NamedTuple):
    """An undirected edge is one link. `mirrored` edges are directions, which stand in for the
    opposite direction only where that is not listed."""

    nodes: list[Any]
    attributes: list[dict[str, Any]]
    edges: list[tuple[Any, Any, dict[str, Any]]]
    directed: bool
    mirrored: bool = False


def read_graph(path: Path, both_ways: bool, encoding: str | None = None) -> Mesh:
    files.check_size(path, MAX_BYTES)
    kind = files.suffix(path)
    try:
        read = _gml if kind == ".gml" else _json if "json" in kind else None
        graph = read(path, encoding) if read else _graphml(path)
    except _BROKEN as error:
        cause = " ".join(str(error).split())[:200]
        raise BadInput(
            f"{path}: not a valid graph ({cause!r}); correct or export it again"
        ) from None
    if len(graph.edges) > MAX_LINKS:
        raise BadInput(f"{path}: over the limit of {MAX_LINKS:,} links; use a part of it")
    nodes: dict[str, None] = {}
    for node in (_id(path, each) for each in graph.nodes):
        if node in nodes:
            raise BadInput(f"{path}: node {shown(node)} is listed twice; give each its own id")
        nodes[node] = None
    edges = [({folded(str(k)): v for k, v in data.items()}) for _, _, data in graph.edges]
    names = {name for data in edges for name in data}
    quality = next((name for name in map(folded, (*PDR, *COST)) if name in names), None)
    if quality is None and edges:
        log.info(f"{path}: its links have no pdr or cost, so all count as perfect")
    elif quality == "weight":
        log.info(f"{path}: taking each link's weight as its expected transmissions")
    measured = []
    for (source, target, _), data in zip(graph.edges, edges, strict=True):
        link = _id(path, source), _id(path, target)
        if unknown := [end for end in link if end not in nodes]:
            raise BadInput(f"{path}: a link names the unknown node {shown(unknown[0])}; list it")
        value = _value(path, link, quality, data.get(quality)) if quality else 1.0
        measured.append((link, value))
        if not graph.directed and value is not None:
            measured.append(((link[1], link[0]), value))
    is_pdr = quality is not None and quality not in COST
    mesh = build_mesh(path, list(nodes), measured, is_pdr, both_ways or graph.mirrored)
    return replace(mesh, positions=_positions(mesh.nodes, graph.attributes))


def _positions(ids: list[str], attributes: list[dict[str, Any]]) -> Positions:
    """Only the picture needs them, so a file in which some node has none is read without."""
    named = [{folded(str(name)): value for name, value in each.items()} for each in attributes]
    for axes in (GLOBE, AXES, AXES[:2], [("pos",)]):
        spellings = [[folded(name) for name in names] for names in axes]
        try:
            rows = [[next(n[s] for s in names if s in n) for names in spellings] for n in named]
            points = np.array(rows, float).reshape(len(ids), -1)
        except (StopIteration, ValueError, TypeError, OverflowError):
            continue
        if points.shape[1] in (2, 3) and (abs(points) <= 1e15).all():
            return placed(ids, in_metres(points[:, :2]) if axes is GLOBE else points)
    return ()


def _id(path: Path, node: Any) -> str:
    if type(node) not in (str, int, float) or not (text := as_id(str(node))):
        raise BadInput(f"{path}: {node!r:.60} cannot be a node's id; give text or a number")
    if any("\ud800" <= letter <= "\udfff" for letter in text):
        raise BadInput(f"{path}: the id {shown(text)} is not valid Unicode; correct it")
    return text


def _value(path: Path, link: Link, name: str, given: Any) -> float | None:
    if given is None or is_missing(str(given)):
        return None
    low, high = (MIN_COST, math.inf) if name in COST else (0, 1)
    try:
        if low <= (value := float(str(given))) <= high:
            return value
    except ValueError:
        pass
    wanted = "its expected transmissions, 1 if it is perfect" if name in COST else "0 to 1"
    raise BadInput(
        f"{path}: the link from {shown(link[0])} to {shown(link[1])} cannot have "
        f"{name} {given!r:.60}; give {wanted}"
    )


def _graphml(path: Path) -> _Graph:
    """XML declares its own encoding."""
    with files.opened(path, binary=True) as file, warnings.catch_warnings(action="ignore"):
        graph = nx.read_graphml(io.BytesIO(file.read().lstrip()), force_multigraph=True)
    default = graph.graph.get("edge_default", {})
    edges = [(a, b, default | data) for a, b, data in graph.edges(data=True)]
    return _Graph(list(graph), list(graph.nodes.values()), edges, graph.is_directed())


def _gml(path: Path, encoding: str | None) -> _Graph:
    with files.opened(path, encoding) as file:
        # Without this, NetworkX refuses a link that was measured twice.
        text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", file.read(), count=1)
    graph = nx.parse_gml(text, label=None)
    labels = dict(graph.nodes(data="label"))
    if None in labels.values() or len(set(labels.values())) < len(labels):
        labels = {node: node for node in graph}
    edges = [(labels[a], labels[b], data) for a, b, data in graph.edges(data=True)]
    return _Graph(list(labels.values()), list(graph.nodes.values()), edges, graph.is_directed())


def _json(path: Path, encoding: str | None) -> _Graph:
    with files.opened(path, encoding) as file:
        data = json.load(file)
    if isinstance(data, dict) and data.get("type") == "NetworkCollection":
        graphs = [each for each in data["collection"] if "links" in each]
        data = graphs[0] if len(graphs) == 1 else None
    links = data.get("links", data.get("edges")) if isinstance(data, dict) else None
    if not isinstance(links, list) or not isinstance(data.get("nodes"), list):
        raise BadInput(
            f"{path}: not node-link JSON or NetJSON; give one graph with `nodes` and `links` lists"
        )
    for i, link in enumerate(links, 1):
        if not isinstance(link, dict) or not {"source", "target"} <= link.keys():
            raise BadInput(f"{path}: link {i} needs a source and a target; add them")
    listed = data["nodes"]
    if any(isinstance(node, dict) and "id" in node for node in listed):
        nodes = [node.get("id") if isinstance(node, dict) else node for node in listed]
    else:
        nodes = [i if isinstance(node, dict) else node for i, node in enumerate(listed)]
    edges = [(link["source"], link["target"], link) for link in links]
    attributes = [node if isinstance(node, dict) else {} for node in listed]
    if data.get("type") != "NetworkGraph":
        directed = data.get("directed") or False
        if directed not in (True, False):
            raise BadInput(f"{path}: directed cannot be {directed!r:.60}; give true or false")
        return _Graph(nodes, attributes, edges, directed)
    if (metric := str(data.get("metric") or "etx")).lower() != "etx":
        log.warning(f"{path}: taking its {shown(metric)} costs as expected transmissions")
    return _Graph(nodes, attributes, edges, directed=True, mirrored=True)
