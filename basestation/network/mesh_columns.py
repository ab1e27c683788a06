"""The columns in which a node table keeps its nodes' positions, and the links beside the tree."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from basestation.common.files import MAX_LINE_BYTES
from basestation.common.text import listed
from basestation.network.tree import MAX_COST, MIN_COST, Network
from basestation.tables.cells import is_missing
from basestation.tables.columns import Column
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

LINKS, AXES = "link_costs", ("x", "y", "z")
NAMES = (*AXES, LINKS)
# A longer row could not be read again.
_MOST_BYTES = MAX_LINE_BYTES // 2


def with_mesh(network: Network, ids: list[str], columns: dict[str, Column]) -> Network:
    """`ids` are in the order of the columns' cells."""
    mesh = _read_links(columns[LINKS], ids, network) if LINKS in columns else ()
    axes = [columns[axis] for axis in AXES if axis in columns]
    if "x" in columns and "y" in columns:
        network = replace(network, positions=tuple(zip(ids, _read_points(axes), strict=False)))
    elif axes:
        log.info(f"{axes[0].path}: not using {listed([axis.name for axis in axes])}")
    return replace(network, mesh=mesh)


def _read_points(axes: list[Column]) -> list[tuple[float, ...]]:
    """Positions change no result, so columns that hold something else do not stop a run."""
    try:
        values = [axis.numbers() for axis in axes]
    except BadInput:
        values = [[None]]
    known = [[value for value in axis if value is not None] for axis in values]
    if known[:2] != values[:2]:
        log.info(f"{axes[0].path}: not using x and y, which are not numbers for every node")
        return []
    return list(zip(*(known if known == values else known[:2]), strict=True))


def _read_links(
    column: Column, ids: list[str], network: Network
) -> tuple[tuple[str, str, float], ...]:
    links = []
    for sender, cell in zip(ids, column.cells, strict=True):
        try:
            costs = {} if is_missing(cell) else json.loads(cell)
        except (ValueError, RecursionError):
            costs = None
        if not isinstance(costs, dict) or not all(map(_is_cost, costs.values())):
            raise column.refuse(cell, 'give the expected transmissions, as {"5": 1, "9": 1.25}')
        links += [(sender, to, float(cost)) for to, cost in costs.items() if to != sender]
    if gone := sorted({to for _, to, _ in links} - {*network.ids, *network.outside}):
        log.warning(f"{column.path}: not using the links to {listed(gone)}, for lack of a row")
    return tuple(link for link in links if link[1] in network.index)


def _is_cost(value: Any) -> bool:
    return type(value) in (int, float) and MIN_COST <= value <= MAX_COST


def mesh_cells(path: Path, network: Network) -> dict[str, Sequence[Any]]:
    """Unreachable nodes have no row, so their positions and links are not kept."""
    points = network.points or []
    columns: dict[str, Sequence[Any]] = dict(zip(AXES, zip(*points, strict=True), strict=False))
    cells = [_as_cell(network, costs) for costs in network.link_costs] if network.mesh else []
    if any(len(cell.encode()) > _MOST_BYTES for cell in cells):
        log.warning(
            f"{path}: a node has too many links for one row, so the table keeps only the tree's; "
            "use the network's own file for a shared medium, restructuring or adoption"
        )
    elif cells:
        columns[LINKS] = cells
    return columns


def _as_cell(network: Network, costs: dict[int, float]) -> str:
    short = {
        network.ids[to]: int(cost) if cost.is_integer() else cost for to, cost in costs.items()
    }
    return json.dumps(short, separators=(",", ":"), ensure_ascii=False)
