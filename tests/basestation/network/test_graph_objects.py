"""NetworkX graphs that are given to the API."""

import networkx as nx
import numpy as np
import pytest

import rootward
from node_agent.errors import BadInput
from tests.basestation.network.conftest import uplinks


def routed(graph, **keys):
    return rootward.load_network(rootward.load_scenario(network=graph, **keys))


def test_a_graph_is_routed_by_its_edges():
    graph = nx.grid_2d_graph(2, 2)
    nx.set_edge_attributes(graph, np.float32(1), "etx")
    graph.edges[(0, 1), (1, 1)]["etx"] = 5
    scenario = rootward.load_scenario(network=graph, root="(0, 0)")
    graph.clear()
    assert uplinks(rootward.load_network(scenario))["(1, 1)"] == ("(1, 0)", 1)


@pytest.mark.parametrize("root", [(0, 1), np.int64(3), 2.5, frozenset([1])])
def test_the_root_is_any_node_of_the_graph(root):
    assert routed(nx.Graph([("a", root)]), root=root).ids == (str(root), "a")


def test_an_edge_without_a_weight_has_one_of_1():
    graph = nx.path_graph(3)
    graph.edges[0, 1]["weight"] = 2
    assert uplinks(routed(graph, root=0)) == {"1": ("0", 2), "2": ("1", 1)}


def test_an_edge_without_the_quality_that_others_have_is_not_dropped():
    graph = nx.path_graph(3)
    graph.edges[0, 1]["pdr"] = 0.5
    with pytest.raises(BadInput, match=r"^the graph: the link from '1' to '2' has no pdr"):
        routed(graph, root=0)
    assert len(routed(graph, root=0, metric="hops")) == 3


def test_edges_that_lead_away_from_the_root_are_refused():
    graph = nx.bfs_tree(nx.star_graph(2), 0)
    with pytest.raises(BadInput, match=r"no node can send to the root '0'.*both_ways"):
        routed(graph, root=0)
    assert routed(graph, root=0, both_ways=True).parent == (-1, 0, 0)
    assert routed(graph.reverse(), root=0).parent == (-1, 0, 0)
    best = rootward.load_scenario(network=graph.reverse(), root="best", scheduler="all")
    assert [place.root for place in rootward.plan(best).roots] == ["0"]


@pytest.mark.parametrize(("name", "value"), [("units", 5), ("c_n", 0.5), ("role", "hold")])
def test_attributes_that_would_have_no_effect_are_refused(name, value):
    graph = nx.path_graph(2)
    graph.nodes[1].update(units="hPa", role="sensor")
    assert len(routed(graph, root=0)) == 2
    graph.nodes[1][name] = value
    with pytest.raises(BadInput, match=f"its {name} would have no effect"):
        routed(graph, root=0)


def test_a_graph_in_the_place_of_the_path():
    with pytest.raises(BadInput, match="network=graph"):
        rootward.load_scenario(nx.path_graph(2))
