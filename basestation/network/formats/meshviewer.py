"""Freifunk's Meshviewer maps: node-link JSON whose links have a quality from each end.

Of several links between two nodes, the best counts. A `vpn` link with no quality is perfect.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from basestation.common.text import counted
from basestation.network.formats.graph import Edge

log = logging.getLogger("rootward")

_FROM_SOURCE, _FROM_TARGET = "source_tq", "target_tq"


def has_both_qualities(edges: Sequence[Edge]) -> bool:
    return any(_FROM_SOURCE in link or _FROM_TARGET in link for _, _, link in edges)


def with_location(node: dict[str, Any]) -> dict[str, Any]:
    """A `location` that holds no coordinates, such as the name of a place, is passed over."""
    location = node.get("location")
    return node | location if isinstance(location, dict) else node


def directions(path: Path, edges: Sequence[Edge]) -> list[Edge]:
    """Each direction with its `tq`. Of two routers' several links, as of two radios, the best."""
    best: dict[tuple[str, str], Edge] = {}
    tunnels = 0
    for source, target, link in edges:
        there, back = link.get(_FROM_SOURCE), link.get(_FROM_TARGET)
        there = back if there is None else there
        back = there if back is None else back
        if there is None and back is None and link.get("type") == "vpn":
            tunnels += 1
            there = back = 1
        for sender, receiver, quality in ((source, target, there), (target, source, back)):
            edge: Edge = sender, receiver, {} if quality is None else {"tq": quality}
            ends = str(sender), str(receiver)
            best[ends] = max(best.get(ends, edge), edge, key=_rank)
    if tunnels:
        log.info(f"{path}: taking {counted(tunnels, 'VPN link')} with no quality as perfect")
    return list(best.values())


def _rank(edge: Edge) -> float:
    """Whatever is no number ranks first, so that it gets its message."""
    quality: Any = edge[2].get("tq", -1)
    return quality if isinstance(quality, int | float) else float("inf")
