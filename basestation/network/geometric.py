"""Random geometric meshes: nodes scattered over a square, and linked where they are in range."""

import math
import random

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from basestation.network.formats.positions import Points, mesh_in_range, pairs_in_range
from basestation.network.routing import MAX_LINKS, Mesh
from node_agent.errors import BadInput

_MOST_TRIES = 200
# Enough to tell any two distances apart, and few enough for a table.
_DECIMALS = 6


def scatter(nodes: int, degree: float, rng: random.Random) -> Mesh:
    """Node "0" is in the middle, at (0, 0), and the unit of length is the radio range.

    Drawing the whole mesh again until it is connected would never end for a large one, so only
    the nodes that are cut off are drawn again.
    """
    links = min(round(nodes * degree / 2), math.comb(nodes, 2))
    if 2 * links > MAX_LINKS:
        raise BadInput(
            f"[network] {nodes:,} nodes of degree {degree:g} have over {MAX_LINKS // 2:,} links; "
            "lower one of the two"
        )
    square, to_place = np.zeros((nodes, 2)), np.arange(1, nodes)
    for _ in range(_MOST_TRIES):
        square[to_place] = np.reshape(
            [rng.random() - 0.5 for _ in range(2 * len(to_place))], (-1, 2)
        )
        points = np.round(square / _reach(square, links), _DECIMALS)
        pairs = pairs_in_range(points, 1)
        graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(nodes, nodes))
        _, part = connected_components(graph, directed=False)
        to_place = np.flatnonzero(part != np.bincount(part).argmax())
        if not len(to_place):
            return mesh_in_range("the mesh", [str(node) for node in range(nodes)], points, 1)
        if to_place[0] == 0:
            # The root stays in the middle, so others have to come to it.
            to_place = np.arange(1, nodes)
    raise BadInput(
        f"[network] found no connected mesh of {nodes:,} nodes with degree {degree:g}; raise it"
    )


def _reach(square: Points, links: int) -> float:
    """The range at which that many pairs are linked."""
    if links == math.comb(len(square), 2):
        return 1.5
    tree, reach = KDTree(square), math.sqrt(links) / len(square)
    while len(pairs := tree.query_pairs(reach, output_type="ndarray")) <= links:
        reach *= 1.2
    apart = np.sort(np.linalg.norm(square[pairs[:, 0]] - square[pairs[:, 1]], axis=1))
    return float(apart[links - 1 : links + 1].mean())
