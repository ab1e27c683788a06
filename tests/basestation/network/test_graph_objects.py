"""NetworkX graphs that are given to the API."""

import networkx as nx
import numpy as np
import pytest

import rootward
from node_agent.errors import BadInput
from node_agent.model.rule import HOLD, RELAY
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


@pytest.mark.parametrize("kind", [None, "graphml", "gml"])
def test_the_nodes_attributes_count_as_in_a_node_table(tmp_path, kind):
    def given():
        if kind is None:
            return graph
        getattr(nx, f"write_{kind}")(graph, path := tmp_path / f"g.{kind}")
        return path

    graph = nx.path_graph(3)
    graph.nodes[0].update(c_n=0.25)
    graph.nodes[1].update(units="hPa", role="sensor")
    graph.nodes[2].update(units=5, c_n=0.5, t_n=3, role="hold")
    graph.edges[1, 2]["weight"] = 2
    network = routed(given(), root=0, c_n=7, t_n=1, units=9)
    assert (network.c_n, network.t_n[1:], network.units) == ((0.25, 7, 0.5), (1, 6), (9, 9, 5))
    assert network.given_roles[1:] == (RELAY, HOLD)
    graph.nodes[2]["units"] = -1
    with pytest.raises(BadInput, match="node '2' cannot have units"):
        routed(given(), root=0)
    graph.edges[1, 2]["t_n"] = 2
    with pytest.raises(BadInput, match="a link's t_n would have no effect"):
        routed(given(), root=0)


def test_a_graph_in_the_place_of_the_path():
    with pytest.raises(BadInput, match="network=graph"):
        rootward.load_scenario(nx.path_graph(2))
