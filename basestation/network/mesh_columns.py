"""The columns in which a node table keeps its nodes' positions, and the links beside the tree."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from basestation.common.files import MAX_LINE_BYTES
from basestation.common.text import listed
from basestation.network.tree import MAX_COST, MIN_COST, ByLink, Network
from basestation.tables.cells import is_missing
from basestation.tables.columns import Column
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

LINKS, DELIVERY, AXES = "link_costs", "link_pdr", ("x", "y", "z")
NAMES = (*AXES, LINKS, DELIVERY)
# The least and the most that a link can have in each column, and how to write it.
_NUMBERS = {
    LINKS: (MIN_COST, MAX_COST, 'give the expected transmissions, as {"5": 1, "9": 1.25}'),
    DELIVERY: (1 / MAX_COST, 1, 'give the shares delivered, above 0, as {"5": 1, "9": 0.8}'),
}
# A longer row could not be read again.
_MOST_BYTES = MAX_LINE_BYTES // 2


def with_mesh(network: Network, ids: list[str], columns: dict[str, Column]) -> Network:
    """`ids` are in the order of the columns' cells."""
    mesh, delivery = (_read_links(columns, name, ids, network) for name in (LINKS, DELIVERY))
    axes = [columns[axis] for axis in AXES if axis in columns]
    if "x" in columns and "y" in columns:
        network = replace(network, positions=tuple(zip(ids, _read_points(axes), strict=False)))
    elif axes:
        log.info(f"{axes[0].path}: not using {listed([axis.name for axis in axes])}")
    return replace(network, mesh=mesh, delivery=delivery)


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


def _read_links(columns: dict[str, Column], name: str, ids: list[str], network: Network) -> ByLink:
    if name not in columns:
        return ()
    column, links = columns[name], []
    least, most, advice = _NUMBERS[name]

    def is_valid(value: Any) -> bool:
        return type(value) in (int, float) and least <= value <= most

    for sender, cell in zip(ids, column.cells, strict=True):
        try:
            numbers = {} if is_missing(cell) else json.loads(cell)
        except (ValueError, RecursionError):
            numbers = None
        if not isinstance(numbers, dict) or not all(map(is_valid, numbers.values())):
            raise column.refuse(cell, advice)
        links += [(sender, to, float(number)) for to, number in numbers.items() if to != sender]
    if gone := sorted({to for _, to, _ in links} - {*network.ids, *network.outside}):
        log.warning(f"{column.path}: not using the links to {listed(gone)}, for lack of a row")
    return tuple(link for link in links if link[1] in network.index)


def mesh_cells(path: Path, network: Network) -> dict[str, Sequence[Any]]:
    """Unreachable nodes have no row, so their positions and links are not kept."""
    points = network.points or []
    columns: dict[str, Sequence[Any]] = dict(zip(AXES, zip(*points, strict=True), strict=False))
    of_links = {
        name: [_as_cell(network, numbers) for numbers in network.by_node(links)]
        for name, links in ((LINKS, network.mesh), (DELIVERY, network.delivery))
        if links
    }
    if any(
        sum(len(cell.encode()) for cell in row) > _MOST_BYTES
        for row in zip(*of_links.values(), strict=True)
    ):
        log.warning(
            f"{path}: a node has too many links for one row, so the table keeps only the tree's; "
            "use the network's own file for a shared medium, restructuring or adoption"
        )
        return columns
    return columns | of_links


def _as_cell(network: Network, numbers: dict[int, float]) -> str:
    short = {network.ids[to]: int(n) if n.is_integer() else n for to, n in numbers.items()}
    return json.dumps(short, separators=(",", ":"), ensure_ascii=False)
