"""A Cooja simulation (`.csc`): its motes' positions, and the links that its radio medium gives.

Cooja does not record the root. It is taken to be the only mote whose program is called a root,
sink, border router or UDP server. Failing that, it is mote 1, if that is the only mote with a
program of its own, or if there are only two motes.

At distance d, UDGM delivers `success_ratio_tx` * (1 - (d / range)^2 * (1 - `success_ratio_rx`)) of
the frames, or with constant loss `success_ratio_tx` * `success_ratio_rx`.
"""

import logging
import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from basestation.common.text import shown
from basestation.network.formats.graph import Graph, as_mesh, unique_ids
from basestation.network.formats.positions import mesh_of_positions
from basestation.network.routing import Mesh
from basestation.network.tree import MAX_COST
from basestation.scenario.keys import NetworkKeys
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

_DISKS = ("UDGM", "UDGMConstantLoss")
_PROGRAM = ("description", "source", "firmware")
_SINK = re.compile(r"(?<![a-z])(root|sink|border.router|udp.server)(?![a-z])", re.IGNORECASE)
_COOJAS_DEFAULT_RANGE = "50"


def read_cooja(path: Path, simconf: Element, keys: NetworkKeys) -> tuple[Mesh, tuple[str, ...]]:
    """The mesh, and which keys its medium has a use for."""
    # Newer files list motes under their type. A plugin's <mote> only refers to one.
    types = simconf.findall("simulation/motetype")
    named = {each.findtext("identifier"): each for each in types}
    motes: dict[Element, Element | None] = {
        mote: named.get(mote.findtext("motetype_identifier"))
        for mote in simconf.iterfind("simulation/mote")
    }
    motes |= {mote: each for each in types for mote in each.iterfind("mote")}
    if not motes:
        raise BadInput(f"{path}: the simulation has no motes; add some in Cooja")
    ids = unique_ids(path, [_id(path, mote, n) for n, mote in enumerate(motes, 1)])
    points = [_position(path, mote, node) for mote, node in zip(motes, ids, strict=True)]
    mesh, uses = _linked(path, simconf, ids, points, keys)
    root = None if keys.root else _root(path, dict(zip(ids, motes.values(), strict=True)))
    return replace(mesh, root=root), uses


def _root(path: Path, types: dict[str, Element | None]) -> str | None:
    """The firmware decides. Where all motes run one program, nothing in the file shows the root."""
    programs = {
        each: [each.findtext(tag, "").rpartition("/")[2] for tag in _PROGRAM]
        for each in set(types.values())
        if each is not None
    }
    sinks = {each for each, names in programs.items() if _SINK.search(" ".join(names))}
    found, why = [node for node, each in types.items() if each in sinks], "by its program's name"
    motes = Counter(types.values())
    if not found and [node for node, each in types.items() if motes[each] == 1] == ["1"]:
        found, why = ["1"], "since it alone has a program of its own"
    elif not found and len(types) == 2 and "1" in types:
        found, why = ["1"], "since two motes make the same tree either way"
    if len(found) != 1:
        return None
    log.info(f"{path}: taking mote {shown(found[0])} as the root, {why}; `root` names another")
    return found[0]


def _linked(
    path: Path, simconf: Element, ids: list[str], points: list[list[float]], keys: NetworkKeys
) -> tuple[Mesh, tuple[str, ...]]:
    if (medium := simconf.find("simulation/radiomedium")) is None:
        medium = Element("radiomedium")
    kind = (medium.text or "").strip().rpartition(".")[2]
    if kind == "DirectedGraphMedium" and keys.range is None:
        edges = [
            (e.findtext("source"), e.findtext("dest/radio"), {"pdr": e.findtext("dest/ratio", "1")})
            for e in medium.iterfind("edge")
        ]
        graph = Graph(ids, [{"pos": point} for point in points], edges, directed=True)
        return as_mesh(path, graph, keys), ("root", "both_ways", "metric")
    reach = keys.range
    if reach is None and kind in _DISKS:
        text = medium.findtext("transmitting_range", _COOJAS_DEFAULT_RANGE)
        reach = _number(path, "transmitting_range", text, 1e-9, 1e15)
    elif kind and kind not in _DISKS:
        log.warning(f"{path}: not using its radio medium {shown(kind)}; links go by range alone")
    flat = not any(z for _, _, z in points)
    mesh = mesh_of_positions(path, ids, np.array(points)[:, : 2 if flat else 3], reach)
    if reach and kind in _DISKS:
        mesh = _with_losses(path, mesh, medium, reach, constant=kind != "UDGM")
    return mesh, ("root", "range")


def _with_losses(path: Path, mesh: Mesh, medium: Element, reach: float, constant: bool) -> Mesh:
    """In UDGM, loss grows with the square of the distance, and is 1 - rx at the range."""
    sent = medium.findtext("success_ratio_tx", medium.findtext("success_ratio", "1"))
    tx = _number(path, "success_ratio_tx", sent, 0, 1)
    rx = _number(path, "success_ratio_rx", medium.findtext("success_ratio_rx", "1"), 0, 1)
    shares = {
        link: tx * (rx if constant else 1 - (length / reach) ** 2 * (1 - rx))
        for link, length in mesh.length.items()
    }
    cost = {link: 1 / share for link, share in shares.items() if share * MAX_COST >= 1}
    return replace(mesh, cost=cost)


def _id(path: Path, mote: Element, n: int) -> str:
    if (node := mote.findtext("interface_config/id")) is None:
        raise BadInput(f"{path}: mote {n} of the file has no <id>; give it one")
    return node


def _position(path: Path, mote: Element, node: str) -> list[float]:
    pos = mote.find("interface_config/pos")
    x, y, z = (mote.findtext(f"interface_config/{a}") if pos is None else pos.get(a) for a in "xyz")
    texts = zip("xyz", (x, y, z or "0"), strict=True)
    return [_number(path, f"{axis} of mote {shown(node)}", t, -1e15, 1e15) for axis, t in texts]


def _number(path: Path, name: str, text: str | None, low: float, high: float) -> float:
    try:
        number = float(text or "")
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise BadInput(f"{path}: {name} cannot be {shown(text or '')}; give {low:g} to {high:g}")
    return number
