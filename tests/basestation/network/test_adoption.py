import random
from dataclasses import replace

import networkx as nx
import pytest

from basestation.network.tree import NodeRow, build_network
from tests.models import model_of


def meshed(parents, spare, **more):
    """Links of the tree cost 1, and all links work both ways."""
    rows = [NodeRow("r", None, 1, 1, 1), *(NodeRow(n, up, 1, 3, 1) for n, up in parents.items())]
    costs = {f"{node}{up}": 1 for node, up in parents.items()} | spare
    mesh = tuple((*ends, cost) for link, cost in costs.items() for ends in (link, link[::-1]))
    return replace(build_network(rows), mesh=mesh, **more)


def parents_of(tree):
    return {row.id: row.parent for row in map(tree.row, range(1, len(tree)))}


FORK = {"a": "r", "b": "r", "c": "r", "x": "a", "y": "x"}


def test_an_orphan_takes_its_subtree_to_the_cheapest_neighbour():
    tree = meshed(FORK, {"xb": 4, "xc": 2, "yb": 1}).without({"a"})
    assert parents_of(tree) == {"b": "r", "c": "r", "x": "c", "y": "x"}
    assert dict(zip(tree.ids[1:], tree.t_n[1:], strict=True)) == {"b": 3, "c": 3, "x": 6, "y": 3}


def test_a_child_leads_the_way_for_an_orphan_without_a_neighbour():
    tree = meshed(FORK, {"yb": 1}).without({"a"})
    assert parents_of(tree) == {"b": "r", "c": "r", "y": "b", "x": "y"}


def test_nodes_without_a_way_are_left_out():
    assert parents_of(meshed(FORK, {}).without({"a"})) == {"b": "r", "c": "r"}


@pytest.mark.parametrize(("spare", "adopter"), [({"xb": 1, "xc": 5}, "c"), ({"xb": 1}, "b")])
def test_a_full_parent_adopts_only_if_no_other_can(spare, adopter):
    tree = meshed(FORK | {"z": "b"}, spare).without({"a"}, max_children=1)
    assert parents_of(tree)["x"] == adopter


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_nodes_with_a_live_path_stay_and_use_real_links(seed):
    network = model_of(shape="mesh", nodes=40, degree=6, lossy=0.5, seed=seed).network
    dead = set(random.Random(seed).sample(network.ids[1:], 8))
    tree, live = network.without(dead), nx.Graph([link[:2] for link in network.mesh])
    live.remove_nodes_from(dead)
    assert set(tree.ids) == nx.node_connected_component(live, "0")
    assert all(live.has_edge(*link) for link in parents_of(tree).items())
    siblings = [len(tree.children[parent]) - 1 for parent in tree.parent[1:]]
    assert tree.t_n[1:] == pytest.approx([1 + 0.5 * count for count in siblings])
    # A trace's tree is rebuilt from who took part.
    assert network.without(set(network.ids) - set(tree.ids)) == tree
