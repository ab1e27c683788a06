"""Trees and meshes made from a seed."""

import random
from collections import Counter
from dataclasses import replace

from basestation.network.tree import Network, NodeRow, build_network
from basestation.scenario.keys import NetworkKeys


def generate(keys: NetworkKeys, seed: int) -> Network:
    """Nodes are named by the order in which they were made; the root is "0"."""
    rng = random.Random(f"tree {seed}")
    if keys.shape != "mesh":
        return _with_speeds(_parents(keys, rng), keys, seed)
    # NetworkX and SciPy load only for a mesh.
    from basestation.network.geometric import scatter
    from basestation.network.routing import route

    routed = route(scatter(keys.nodes, keys.degree, rng), replace(keys, root="0"))
    above = [routed.parent[routed.index[str(node)]] for node in range(1, keys.nodes)]
    tree = _with_speeds([int(routed.ids[parent]) for parent in above], keys, seed)
    return replace(tree, mesh=routed.mesh, positions=routed.positions)


def _with_speeds(parents: list[int], keys: NetworkKeys, seed: int) -> Network:
    rng = random.Random(f"speeds {seed}")
    family = Counter(parents)
    rows = [NodeRow("0", None, keys.root_c_n, keys.t_n, keys.units)]
    for node, parent in enumerate(parents, start=1):
        c_n = keys.c_n * keys.c_spread ** rng.uniform(-1, 1)
        t_n = keys.t_n * keys.t_spread ** rng.uniform(-1, 1)
        t_n *= 1 + keys.lossy * (family[parent] - 1)
        rows.append(NodeRow(str(node), str(parent), c_n, t_n, keys.units))
    return build_network(rows)


def _parents(keys: NetworkKeys, rng: random.Random) -> list[int]:
    """The parent of node 1, of node 2, and so on."""
    if keys.shape != "random":
        arity = {"balanced": keys.arity, "chain": 1, "star": keys.nodes}[keys.shape]
        return [joined // arity for joined in range(keys.nodes - 1)]
    parents, children, has_room = [], [0] * keys.nodes, [0]
    for node in range(1, keys.nodes):
        slot = rng.randrange(len(has_room))
        parent = has_room[slot]
        parents.append(parent)
        children[parent] += 1
        if children[parent] == keys.arity:
            has_room[slot] = node
        else:
            has_room.append(node)
    return parents
