"""The nodes and edges that a graph file lists, whatever its format, and the mesh that they make."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from basestation.common.text import shown
from basestation.network.formats import metrics
from basestation.network.formats.links import build_mesh
from basestation.network.formats.positions import in_metres, placed
from basestation.network.routing import MAX_LINKS, Link, Mesh
from basestation.network.tree import Positions
from basestation.scenario.keys import KEYS, NetworkKeys
from basestation.scenario.network_file import AXES, GLOBE
from basestation.tables.cells import as_id, folded, is_missing, is_number
from node_agent.errors import BadInput
from node_agent.model.rule import ROLE_NAMES, ROOT

log = logging.getLogger("rootward")

_PARAMETERS = {key.name: key for key in KEYS if key.name in ("c_n", "t_n", "units")}

Edge = tuple[Any, Any, dict[str, Any]]


class Graph(NamedTuple):
    """An undirected edge is one link. `mirrored` edges are directions, which stand in for the
    opposite direction only where that is not listed.

    `metric` is what the file calls its edges' `cost`. `owners` are the nodes of interfaces.
    """

    nodes: list[Any]
    attributes: list[dict[str, Any]]
    edges: list[Edge]
    directed: bool
    mirrored: bool = False
    metric: str | None = None
    owners: Mapping[str, str] | None = None


def as_mesh(path: Path, graph: Graph, keys: NetworkKeys) -> Mesh:
    if len(graph.edges) > MAX_LINKS:
        raise BadInput(f"{path}: over the limit of {MAX_LINKS:,} links; use a part of it")
    nodes = unique_ids(path, graph.nodes)
    known = {*nodes, *(graph.owners or ())}
    links = [(node_id(path, source), node_id(path, target)) for source, target, _ in graph.edges]
    if unknown := next((end for link in links for end in link if end not in known), None):
        raise BadInput(f"{path}: a link names the unknown node {shown(unknown)}; list it")
    if misplaced := next((name for _, _, data in graph.edges for name in _numeric(data)), None):
        raise BadInput(
            f"{path}: a link's {misplaced} would have no effect; give it to the node that sends, "
            "or remove it"
        )
    measured = _measured(path, graph, links, keys.metric)
    if not graph.directed:
        pairs = zip(links, measured.values, strict=True)
        back = [(link[::-1], value) for link, value in pairs if value is not None]
        links += [link for link, _ in back]
        measured = measured._replace(values=[*measured.values, *(value for _, value in back)])
    both_ways = keys.both_ways or graph.mirrored
    mesh = build_mesh(path, nodes, links, measured, both_ways, graph.owners)
    each = zip(nodes, graph.attributes, strict=True)
    own = {node: given for node, data in each if (given := _parameters(path, node, data))}
    if names := sorted({name for given in own.values() for name in given}):
        log.info(f"{path}: using its nodes' own {', '.join(names)}")
    return replace(mesh, positions=_positions(nodes, graph.attributes), own=own)


def _numeric(attributes: dict[str, Any]) -> dict[str, Any]:
    """Those of the model's parameters. Text, as in `units = "hPa"`, is about something else."""
    present = ((name, attributes[name]) for name in _PARAMETERS if name in attributes)
    return {name: x for name, x in present if isinstance(x, int | float) or is_number(str(x))}


def _parameters(path: Path, node: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """What a node table has in its columns. A role such as `router` is not one of ours."""
    given = {}
    for name, value in _numeric(attributes).items():
        try:
            given[name] = _PARAMETERS[name].check(value)
        except ValueError as error:
            raise BadInput(
                f"{path}: node {shown(node)} cannot have {name} {value!r:.60}; {error}"
            ) from None
    if (role := str(attributes.get("role")).strip().lower()) in ROLE_NAMES[:ROOT]:
        given["role"] = ROLE_NAMES.index(role)
    return given


def unique_ids(path: Path, listed: list[Any]) -> list[str]:
    nodes: dict[str, None] = {}
    for node in (node_id(path, each) for each in listed):
        if node in nodes:
            raise BadInput(f"{path}: node {shown(node)} is listed twice; give each its own id")
        nodes[node] = None
    return list(nodes)


def node_id(path: Path, node: Any) -> str:
    if type(node) not in (str, int, float) or not (text := as_id(str(node))):
        raise BadInput(f"{path}: {node!r:.60} cannot be a node's id; give text or a number")
    if any("\ud800" <= letter <= "\udfff" for letter in text):
        raise BadInput(f"{path}: the id {shown(text)} is not valid Unicode; correct it")
    return text


def _measured(path: Path, graph: Graph, links: list[Link], stated: str | None) -> metrics.Measured:
    edges = [{folded(str(k)): v for k, v in data.items()} for _, _, data in graph.edges]
    names = metrics.candidates({name for data in edges for name in data}, stated)
    if not names:
        if edges and stated not in (None, "hops"):
            raise BadInput(f"{path}: its links have no pdr or cost for the metric; rename theirs")
        if edges and not stated:
            log.info(f"{path}: its links have no pdr or cost, so all count as perfect")
        return metrics.Measured([1.0] * len(links), is_pdr=False)
    if bare := [i for i, data in enumerate(edges) if names[0] not in data and len({*links[i]}) > 1]:
        if names != ["weight"] or stated not in (None, "etx"):
            sender, to = map(shown, links[bare[0]])
            raise BadInput(
                f"{path}: the link from {sender} to {to} has no {names[0]}, as others do; give "
                'every link one, or remove the links that do not work, or set metric = "hops"'
            )
        # So it is in NetworkX and Gephi, which leave a weight of 1 out.
        edges = [{"weight": 1} | data for data in edges]
    qualities = [_quality(path, links, name, [data.get(name) for data in edges]) for name in names]
    # Costs that are all 1 count hops, whatever their metric is called.
    if names == ["cost"] and graph.metric and set(qualities[0].values) - {1, None}:
        qualities = [qualities[0]._replace(name=graph.metric)]
    measured = metrics.measure(path, qualities, stated)
    if names == ["weight"] and not stated:
        log.info(f"{path}: taking each link's weight as its expected transmissions")
    return measured


def _quality(path: Path, links: list[Link], name: str, given: list[Any]) -> metrics.Quality:
    def refuse(i: int, why: str) -> BadInput:
        return BadInput(
            f"{path}: the link from {shown(links[i][0])} to {shown(links[i][1])} cannot have "
            f"{name} {given[i]!r:.60}; {why}"
        )

    values: list[float | None] = []
    for i, text in enumerate(map(str, given)):
        try:
            values.append(None if is_missing(text) else float(text))
        except ValueError:
            raise refuse(i, "give a number") from None
    return metrics.Quality(name, values, refuse)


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
