"""Nodes' positions and a radio range, as a mesh of perfect links.

`lat` and `lon` become metres east and north of the network's middle.
"""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from basestation.common.text import shown
from basestation.network.node_table import required_ids
from basestation.network.routing import MAX_LINKS, Mesh
from basestation.network.tree import Positions
from basestation.tables.cells import is_missing
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from node_agent.errors import BadInput

Points = NDArray[np.float64]

_EARTH_METRES = 6_371_008.8
# A node exactly at the range is within it, whatever rounding does to the distance.
_SLACK = 1 + 1e-9
_ROUNDED_DEGREES = 0.01


def read_position_table(
    table: Table, node_at: int, axes_at: list[int], on_globe: bool, reach: float | None
) -> Mesh:
    """`on_globe`: the axes are latitude and longitude, and the range is in metres."""
    node, *axes = table.read([node_at, *axes_at], ids=[node_at])
    ids = _unique_ids(node)
    has_position = [
        not (is_missing(a) and is_missing(b))
        for a, b in zip(axes[0].cells, axes[1].cells, strict=True)
    ]
    if not any(has_position):
        raise BadInput(f"{table.path}: no node has a position; fill them in")
    axes, known = [axis.where(has_position) for axis in axes], list(compress(ids, has_position))
    if len(axes) == 3 and all(map(is_missing, axes[2].cells)):
        axes.pop()
    limits = (90, 360) if on_globe else (1e15,) * len(axes)
    points = np.column_stack([_axis(*each) for each in zip(axes, limits, strict=True)])
    if not on_globe and not _names_metres(axes[0].name):
        _check_not_degrees(axes, points, reach)
    points = _on_globe(*np.radians(points).T) if on_globe else points
    mesh = mesh_of_positions(table.path, known, points, reach)
    positions = placed(known, _flattened(points)) if on_globe else mesh.positions
    return replace(mesh, nodes=ids, positions=positions, unplaced=frozenset(ids).difference(known))


def repeat_degrees(table: Table, flat_at: list[int], globe_at: list[int]) -> bool:
    """Whether x and y only repeat the latitude and longitude, as in the export of a GIS."""
    both = table.read([*flat_at[:2], *globe_at])
    try:
        x, y, lat, lon = (np.array(column.numbers(), dtype=float) for column in both)
    except BadInput:
        # Such as 52°30'N. A fault in x or y gets its message when they are read.
        return False
    # Comparisons with an empty cell are false.
    return any(
        not (abs(east - lon) > _ROUNDED_DEGREES).any()
        and not (abs(north - lat) > _ROUNDED_DEGREES).any()
        and not np.isnan(lat).all()
        for east, north in ((x, y), (y, x))
    )


def _names_metres(name: str) -> bool:
    return name.lower().endswith("m)")


def _check_not_degrees(axes: list[Column], points: Points, reach: float | None) -> None:
    """Degrees are a small patch far from the origin, which a range in metres covers many times."""
    flat = points[:, :2]
    size, distance = np.ptp(flat, axis=0).max(), abs(flat).min(axis=0).max()
    sides = abs(flat).max(axis=0)
    could_be = sides.min() <= 90 and sides.max() <= 180 and (flat % 1).any()
    is_patch = 0 < size < 1 and distance > 10 * size
    is_covered = reach is not None and 0 < 10 * size < reach and distance > size
    if could_be and (is_patch or is_covered):
        x, y = (shown(axis.name) for axis in axes[:2])
        raise BadInput(
            f"{axes[0].path}: {x} and {y} look like degrees; if so, name them 'lon' and 'lat', and "
            "if they are lengths, 'x (m)' and 'y (m)', in the file or in `columns`"
        )


def mesh_of_positions(path: Path, ids: list[str], points: Points, reach: float | None) -> Mesh:
    """Refuses a range that is not given, or that gives too many links."""
    tree = KDTree(points)
    if reach is None:
        lonely = tree.query(points, k=2)[0][:, 1].max() if len(ids) > 1 else 1
        raise BadInput(
            f"{path}: positions need a radio range; set [network] range, or --range "
            f"(at about {lonely:.3g}, every node has a neighbour)"
        )
    if tree.count_neighbors(tree, reach * _SLACK) - len(ids) > MAX_LINKS:
        raise BadInput(f"{path}: range {reach:g} gives over {MAX_LINKS // 2:,} links; lower it")
    return mesh_in_range(path, ids, points, reach)


def pairs_in_range(points: Points, reach: float) -> NDArray[np.intp]:
    pairs: NDArray[np.intp] = KDTree(points).query_pairs(reach * _SLACK, output_type="ndarray")
    return pairs


def mesh_in_range(source: Path | str, ids: list[str], points: Points, reach: float) -> Mesh:
    pairs = pairs_in_range(points, reach)
    apart = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    length = {}
    for (a, b), distance in zip(pairs.tolist(), apart.tolist(), strict=True):
        length[ids[a], ids[b]] = length[ids[b], ids[a]] = distance
    advice = "; a longer range may connect them"
    cost, positions = dict.fromkeys(length, 1.0), placed(ids, points)
    return Mesh(source, ids, cost, length=length, advice=advice, positions=positions)


def placed(ids: list[str], points: Points) -> Positions:
    return tuple(zip(ids, map(tuple, points.tolist()), strict=True))


def in_metres(degrees: Points) -> Points:
    """From rows of latitude and longitude to metres east and north of their middle."""
    return _flattened(_on_globe(*np.radians(degrees).T))


def _flattened(points: Points) -> Points:
    """As seen from above their middle, to the millimetre."""
    x, y, z = points.mean(axis=0)
    lat, lon = np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)
    east = [-np.sin(lon), np.cos(lon), 0]
    north = [-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)]
    flat: Points = np.round(points @ np.array([east, north]).T, 3)
    return flat


def _unique_ids(column: Column) -> list[str]:
    first: dict[str, int] = {}
    for row, node in enumerate(required_ids(column)):
        if first.setdefault(node, row) != row:
            raise BadInput(
                f"{column.place(row)}: node {shown(node)} is already listed on line "
                f"{column.lines[first[node]]}; give each node one row"
            )
    return list(first)


def _axis(column: Column, limit: float) -> NDArray[np.float64]:
    values = column.numbers()
    for cell, value in zip(column.cells, values, strict=True):
        if value is None or abs(value) > limit:
            raise column.refuse(
                cell, f"give {-limit:g} to {limit:g}, or leave the whole position empty"
            )
    return np.array(values, dtype=float)


def _on_globe(lat: NDArray[np.float64], lon: NDArray[np.float64]) -> NDArray[np.float64]:
    directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return np.column_stack([_EARTH_METRES * each for each in directions])
