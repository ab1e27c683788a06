"""The tree that a collection protocol builds: least expected transmissions toward the root.

Ties between paths go to the better first link, the nearer parent, and then the lower id.
"""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import networkx as nx

from basestation.common.text import counted, listed, natural, shown
from basestation.network.trace import LinkTrace
from basestation.network.tree import ByLink, Network, NodeRow, Positions, build_network
from basestation.scenario.keys import BEST_ROOT, MAX_NODES, NetworkKeys
from basestation.scenario.values import nearest
from basestation.tables.cells import as_id, lookalikes
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

MAX_LINKS = 2_000_000
_ROOT_NAMES = ("root", "sink", "base", "basestation", "gateway")
_CANDIDATES = 10
_BOTH_WAYS = "; links go from src to dst only, unless you set both_ways = true"

Link = tuple[str, str]


@dataclass(frozen=True)
class Mesh:
    """`cost[sender, receiver]` is the expected transmissions of a link that works.

    `silent` nodes were never measured as senders. `length` decides between equally good parents.
    `one_way` links were not measured in the other direction. `unplaced` nodes have no position, and
    so no links. `root` is the one that the file itself names. `own` has the `c_n`, `t_n`, `units`
    and `role` of the nodes that the file gives any. `round_trip` costs also count the frames that
    are repeated because their acknowledgement was lost, as ETX does. The other direction of
    an `unanswered` link was measured, and delivers nothing.
    """

    path: Path | str
    nodes: list[str]
    cost: dict[Link, float]
    silent: list[str] = field(default_factory=list)
    length: dict[Link, float] = field(default_factory=dict)
    advice: str = ""
    positions: Positions = ()
    one_way: list[Link] = field(default_factory=list)
    unplaced: frozenset[str] = frozenset()
    root: str | None = None
    own: dict[str, dict[str, Any]] = field(default_factory=dict)
    round_trip: bool = False
    trace: LinkTrace | None = None
    unanswered: frozenset[Link] = frozenset()

    def delivery(self, tree: Network) -> ByLink:
        """The share of frames that each link delivers. If none loses any, the tree's say so."""
        if all(cost <= 1 for cost in self.cost.values()):
            return tuple((tree.ids[i], tree.ids[tree.parent[i]], 1.0) for i in range(1, len(tree)))
        power = -0.5 if self.round_trip else -1
        shares = ((link, round(cost**power, 9)) for link, cost in self.cost.items())
        return tuple((*link, min(share, 1.0)) for link, share in shares)

    def downward(self) -> nx.DiGraph:
        """With its links reversed, so that one search from a root finds every node's way to it."""
        down = nx.DiGraph()
        down.add_nodes_from(sorted(self.nodes, key=natural))
        down.add_weighted_edges_from((to, sender, cost) for (sender, to), cost in self.cost.items())
        return down


class RootUnchosen(BadInput):
    """The root is to be the best place in `mesh`, which only a planner can tell."""

    mesh: Mesh


def route(mesh: Mesh, keys: NetworkKeys) -> Network:
    """The order of the file's rows has no effect on the tree."""
    if not 0 < len(mesh.nodes) <= MAX_NODES:
        raise BadInput(f"{mesh.path}: {len(mesh.nodes):,} nodes; give 1 to {MAX_NODES:,}")
    if keys.medium != "separate":
        mesh = _for_radios(mesh)
    down = mesh.downward()
    nodes = list(down)
    if alike := lookalikes(nodes):
        log.warning(
            f"{mesh.path}: {listed(alike)} are two nodes; if they are one, spell it one way"
        )
    rank = {node: i for i, node in enumerate(nodes)}
    name = keys.root or mesh.root
    root = _named_root(mesh, name, down) if name else _evident_root(mesh, down)
    if root in mesh.unplaced:
        raise BadInput(f"{mesh.path}: the root {shown(root)} has no position; give it one")
    ways, _ = nx.dijkstra_predecessor_and_distance(down, root)
    if len(ways) == 1 and any(sender == root for sender, _ in mesh.one_way):
        raise BadInput(
            f"{mesh.path}: no node can send to the root {shown(root)}, whose links all lead away "
            "from it; reverse the links, or set [network] both_ways = true"
        )
    at_root = NodeRow(root, None, keys.root_c_n, keys.t_n, keys.units)
    rows = [at_root._replace(**mesh.own.get(root, {}))._replace(role=None)]
    if keys.c_r not in (None, rows[0].c_n):
        log.warning(f"{mesh.path}: the root's c_n attribute overrides c_r; remove it to use c_r")
    for node in nodes:
        if ways.get(node):
            *_, parent = min(
                (mesh.cost[node, to], mesh.length.get((node, to), 0), rank[to], to)
                for to in ways[node]
            )
            own = mesh.own.get(node, {})
            t_n = own.get("t_n", keys.t_n) * mesh.cost[node, parent]
            row = NodeRow(node, parent, keys.c_n, t_n, keys.units)
            rows.append(row._replace(**own | {"t_n": t_n}) if own else row)
    cut_off = [node for node in nodes if node not in ways]
    _note_cut_off(mesh, cut_off)
    heard = tuple((*link, cost) for link, cost in mesh.cost.items())
    tree = build_network(rows, cut_off)
    return replace(
        tree, mesh=heard, delivery=mesh.delivery(tree), trace=mesh.trace, positions=mesh.positions
    )


def _for_radios(mesh: Mesh) -> Mesh:
    """A radio needs its frames acknowledged."""
    if mesh.unanswered:
        links = counted(len(mesh.unanswered), "link")
        log.warning(f"{mesh.path}: not using {links} on which no acknowledgement would get back")
    cost = {link: cost for link, cost in mesh.cost.items() if link not in mesh.unanswered}
    return replace(mesh, cost=cost)


def _note_cut_off(mesh: Mesh, cut_off: list[str]) -> None:
    unplaced = [node for node in cut_off if node in mesh.unplaced]
    far = [node for node in cut_off if node not in mesh.unplaced]
    advice, left_out = mesh.advice, set(far)
    if any(to in left_out and sender not in left_out for sender, to in mesh.one_way):
        advice = _BOTH_WAYS
    for nodes, lack, hint in ((unplaced, "position", ""), (far, "path to the root", advice)):
        if nodes:
            log.warning(
                f"{mesh.path}: going on without {counted(len(nodes), 'node')} with no {lack}: "
                f"{listed(nodes, 30)}{hint}"
            )


def _named_root(mesh: Mesh, name: str, down: nx.DiGraph) -> str:
    for root in (name, as_id(name)):
        if root in down:
            return root
    if name == BEST_ROOT:
        unchosen = RootUnchosen(
            f"[network] only `plan` looks for the best root; run `rootward plan --root {name}`, "
            "and give the root that it finds, or the table that it writes"
        )
        unchosen.mesh = mesh
        raise unchosen
    hint = f"the best connected is {shown(_suggest(down))}"
    if len(mesh.nodes) <= 10_000 and (close := nearest(name, mesh.nodes)).startswith("did"):
        hint = close
    raise BadInput(f"{mesh.path}: the root {shown(name)} is not one of its nodes; {hint}")


def _evident_root(mesh: Mesh, down: nx.DiGraph) -> str:
    named = [node for node in down if node.lower() in _ROOT_NAMES]
    for candidates, why in ((named, "by its name"), (mesh.silent, "since it alone only receives")):
        if len(candidates) == 1 and 2 * (len(nx.descendants(down, candidates[0])) + 1) > len(down):
            log.info(f"{mesh.path}: taking {shown(candidates[0])} as the root, {why}")
            return str(candidates[0])
    if len(down) == 1:
        return mesh.nodes[0]
    best = _suggest(down)
    reaching = len(nx.descendants(down, best))
    hint = _BOTH_WAYS if mesh.one_way and reaching < len(down) - 1 else ""
    raise BadInput(
        f"{mesh.path}: which node is the root? Set [network] root, or --root; "
        f"{shown(best)} is central, and {reaching:,} of the other "
        f"{len(down) - 1:,} nodes reach it{hint}"
    )


def _suggest(down: nx.DiGraph) -> str:
    """Of a few likely nodes, the one that most others reach, and at the least cost."""
    part = max(nx.weakly_connected_components(down), key=len)
    nodes = [node for node in down if node in part]
    # The middle of a long shortest path is near the centre.
    plain = down.to_undirected(as_view=True)
    end = list(nx.single_source_shortest_path_length(plain, nodes[0]))[-1]
    other = list(nx.single_source_shortest_path_length(plain, end))[-1]
    across = nx.shortest_path(plain, end, other)
    likely = sorted(nodes, key=lambda node: (down.in_degree(node) > 0, -down.out_degree(node)))

    def merit(node: str) -> tuple[int, float]:
        costs = nx.single_source_dijkstra_path_length(down, node)
        return len(costs), -sum(costs.values())

    few = _CANDIDATES if down.number_of_edges() < 100_000 else 1
    return str(max([across[len(across) // 2], *likely[:few]], key=merit))
