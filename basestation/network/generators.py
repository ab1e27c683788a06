"""Trees and meshes made from a seed."""

import random
from collections import Counter
from dataclasses import replace

from basestation.network.tree import Network, NodeRow, build_network
from basestation.scenario.keys import NetworkKeys


def generate(keys: NetworkKeys, seed: int) -> Network:
    """Nodes are named in the order of their making. The root is "0", unless a mesh names one."""
    rng = random.Random(f"tree {seed}")
    if keys.shape != "mesh":
        return _with_speeds(dict(enumerate(_parents(keys, rng), start=1)), 0, keys, seed)
    # NetworkX and SciPy load only for a mesh.
    from basestation.network.geometric import scatter
    from basestation.network.routing import route

    routed = route(scatter(keys.nodes, keys.degree, rng), replace(keys, root=keys.root or "0"))
    ids = list(map(int, routed.ids))
    parents = {ids[i]: ids[routed.parent[i]] for i in range(1, len(ids))}
    tree = _with_speeds(parents, ids[0], keys, seed)
    tree = replace(tree, mesh=routed.mesh, delivery=routed.delivery)
    return replace(tree, positions=routed.positions, lossy=keys.lossy)


def _with_speeds(parents: dict[int, int], root: int, keys: NetworkKeys, seed: int) -> Network:
    """A node has the same draws whichever node is the root."""
    rng = random.Random(f"speeds {seed}")
    family = Counter(parents.values())
    rows = [NodeRow(str(root), None, keys.root_c_n, keys.t_n, keys.units)]
    for node in (*range(1, keys.nodes), 0):
        c_n = keys.c_n * keys.c_spread ** rng.uniform(-1, 1)
        t_n = keys.t_n * keys.t_spread ** rng.uniform(-1, 1)
        if node != root:
            t_n *= 1 + keys.lossy * (family[parents[node]] - 1)
            rows.append(NodeRow(str(node), str(parents[node]), c_n, t_n, keys.units))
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
