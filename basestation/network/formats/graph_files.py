"""Opens a graph file, and hands it to the reader of its format."""

import contextlib
import io
import json
import re
import warnings
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

import networkx as nx

from basestation.common import files
from basestation.common.text import shown
from basestation.network.formats import zigbee
from basestation.network.formats.cooja import read_cooja
from basestation.network.formats.graph import Graph, as_mesh
from basestation.network.formats.node_link import read_node_link
from basestation.network.routing import Mesh
from basestation.scenario.keys import NetworkKeys
from basestation.scenario.objects import as_named
from node_agent.errors import BadInput

MAX_BYTES = 128 * 2**20
# NetworkX's readers check little, so a file of the wrong structure raises any of these.
_BROKEN = (
    nx.NetworkXError,
    ElementTree.ParseError,
    expat.ExpatError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)
_USES = ("root", "both_ways", "metric")


def read_graph(path: Path, keys: NetworkKeys) -> tuple[Mesh, tuple[str, ...]]:
    """The mesh, and which keys its format has a use for."""
    files.check_size(path, MAX_BYTES)
    kind = files.suffix(path)
    try:
        if kind == ".gml":
            return as_mesh(path, _gml(path, keys.encoding), keys), _USES
        return _json(path, keys) if "json" in kind else _xml(path, keys)
    except _BROKEN as error:
        cause = " ".join(str(error).split())[:200]
        raise BadInput(
            f"{path}: not a valid graph ({cause!r}); correct or export it again"
        ) from None


def _json(path: Path, keys: NetworkKeys) -> tuple[Mesh, tuple[str, ...]]:
    with files.opened(path, keys.encoding) as file:
        data = json.load(file)
    path = as_named(path)
    if network_map := zigbee.find_map(path, data):
        return zigbee.read_map(path, network_map, keys), _USES
    return as_mesh(path, read_node_link(path, data, keys.link_ends), keys), (*_USES, "link_ends")


def _xml(path: Path, keys: NetworkKeys) -> tuple[Mesh, tuple[str, ...]]:
    """XML declares its own encoding, which holds unless the user names one."""
    with files.opened(path, keys.encoding, binary=not keys.encoding) as file:
        content = file.read().lstrip()
    if (tag := _outer_tag(path, content)) == "simconf":
        return read_cooja(path, ElementTree.fromstring(content), keys)
    if tag != "graphml":
        raise BadInput(
            f"{path}: not a valid graph: its XML is a {shown(tag)}; "
            "give GraphML or a Cooja simulation"
        )
    with warnings.catch_warnings(action="ignore"):
        stream = io.StringIO(content) if keys.encoding else io.BytesIO(content)
        graph = nx.read_graphml(stream, force_multigraph=True)
    default = graph.graph.get("edge_default", {})
    edges = [(a, b, default | data) for a, b, data in graph.edges(data=True)]
    attributes = [graph.graph.get("node_default", {}) | data for data in graph.nodes.values()]
    listed = Graph(list(graph), attributes, edges, graph.is_directed())
    return as_mesh(path, listed, keys), _USES


def _outer_tag(path: Path, content: str | bytes) -> str:
    """Refuses entities, which can name other files or grow without bound. They are declared before
    the first element, so the rest is not read here."""

    def refuse(name: str, *_: object) -> None:
        raise BadInput(
            f"{path}: declares the XML entity {shown(name)}; write its text in its place"
        )

    def stop(tag: str, _: object) -> None:
        tags.append(tag.rpartition(":")[2])
        raise StopIteration

    parser, tags = expat.ParserCreate(), list[str]()
    parser.EntityDeclHandler, parser.StartElementHandler = refuse, stop
    with contextlib.suppress(StopIteration):
        parser.Parse(content, True)
    return tags[0]


def _gml(path: Path, encoding: str | None) -> Graph:
    with files.opened(path, encoding) as file:
        # Without this, NetworkX refuses a link that was measured twice.
        text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", file.read(), count=1)
    graph = nx.parse_gml(text, label=None)
    labels = dict(graph.nodes(data="label"))
    if None in labels.values() or len(set(labels.values())) < len(labels):
        labels = {node: node for node in graph}
    edges = [(labels[a], labels[b], data) for a, b, data in graph.edges(data=True)]
    return Graph(list(labels.values()), list(graph.nodes.values()), edges, graph.is_directed())
