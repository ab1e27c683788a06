import csv
import math
from dataclasses import replace

import networkx as nx
import pytest

from basestation.network import geometric, mesh_columns, picture
from basestation.network.loader import load_network
from basestation.network.node_table import write_node_table
from basestation.network.tree import NodeRow, build_network
from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput

LINKS = "src,dst,pdr\na,root,0.5\nb,root,0.25\nb,a,1\na,b,0.8\n"


def network(**flags):
    return load_network(load_scenario(**flags))


def from_text(folder, text, name="net.csv", **flags):
    (folder / name).write_text(text)
    return network(network=str(folder / name), **flags)


def costs(tree):
    return {(sender, to): cost for sender, to, cost in tree.mesh}


@pytest.mark.parametrize(
    ("nodes", "degree", "links"),
    [(1, 10, 0), (2, 10, 1), (8, 10, 28), (60, 10, 300), (200, 5, 500)],
)
def test_a_mesh_is_connected_and_has_its_degree(nodes, degree, links):
    mesh = network(shape="mesh", nodes=nodes, degree=degree)
    assert (len(mesh), len(mesh.mesh), mesh.unreachable) == (nodes, 2 * links, ())
    assert (mesh.ids[0], mesh.points[0]) == ("0", (0, 0))
    near = {
        (a, b) for a, p in mesh.positions for b, q in mesh.positions if 0 < math.dist(p, q) <= 1
    }
    assert set(costs(mesh)) == near


def test_a_mesh_follows_its_seed_and_is_routed_like_its_positions(tmp_path):
    mesh = network(shape="mesh", nodes=60)
    assert mesh == network(shape="mesh", nodes=60) != network(shape="mesh", nodes=60, seed=2)
    rows = "".join(f"{node},{x},{y}\n" for node, (x, y) in mesh.positions)
    read = from_text(tmp_path, "node,x,y\n" + rows, range=1, root="0")
    assert (read, read.points, read.link_costs) == (mesh, mesh.points, mesh.link_costs)
    uneven = network(shape="mesh", nodes=60, t_spread=2)
    assert uneven.parent == mesh.parent
    assert len(set(uneven.t_n)) == 60


def test_a_mesh_of_too_many_links_is_refused_and_an_idle_degree_is_noted(caplog):
    with pytest.raises(BadInput, match="1,000,000 links"):
        network(shape="mesh", nodes=1_000_000)
    network(nodes=5, degree=6)
    assert "degree has no effect" in caplog.text


def test_a_mesh_that_stays_in_pieces_is_refused(monkeypatch):
    monkeypatch.setattr(geometric, "_MOST_TRIES", 1)
    with pytest.raises(BadInput, match="no connected mesh"):
        network(shape="mesh", nodes=1000, degree=5)


def test_links_keep_their_direction_and_cost(tmp_path):
    tree = from_text(tmp_path, LINKS)
    assert tree.ids == ("root", "a", "b")
    assert tree.link_costs == [{}, {0: 2, 2: 1.25}, {0: 4, 1: 1}]
    assert tree.without(["a"]).link_costs == [{}, {0: 4}]
    assert tree.points is None


def test_latitudes_become_metres_east_and_north(tmp_path):
    text = "node,lat,lon\nroot,60,179.9995\neast,60,-179.9995\nnorth,60.001,179.9995\n"
    at = dict(from_text(tmp_path, text, range=200).positions)
    away = {node: [a - b for a, b in zip(at[node], at["root"], strict=True)] for node in at}
    assert away["east"] == pytest.approx([55.6, 0], abs=0.1)
    assert away["north"] == pytest.approx([0, 111.2], abs=0.1)


@pytest.mark.parametrize(
    ("name", "write", "place"),
    [
        ("g.graphml", nx.write_graphml, lambda x: {"x": x, "y": 2.0}),
        ("g.gml", nx.write_gml, lambda x: {"X": x, "Y": 2.0}),
        ("g.gml", nx.write_gml, lambda x: {"pos": [x, 2.0]}),
    ],
)
def test_a_graph_file_gives_positions_if_every_node_has_one(tmp_path, name, write, place):
    graph = nx.Graph([("a", "root", {"cost": 3})])
    graph.add_node("a", **place(5.0))
    for points in (None, [(1, 2), (5, 2)]):
        write(graph, tmp_path / name)
        tree = network(network=str(tmp_path / name))
        assert (tree.points, tree.link_costs) == (points, [{1: 3}, {0: 3}])
        graph.add_node("root", **place(1.0))


def test_a_node_table_keeps_links_and_positions(tmp_path):
    odd = 'node,x,y,z\nroot,0,0,1\n"=a,""b",1.234,-1,2\n007,2.345,0,3\n'
    for tree in (
        network(shape="mesh", nodes=40),
        from_text(tmp_path, LINKS),
        from_text(tmp_path, odd, range=2.5),
    ):
        write_node_table(tmp_path / "tree.csv", tree)
        read = network(network=str(tmp_path / "tree.csv"))
        assert (read, read.points, costs(read)) == (tree, tree.points, costs(tree))


def test_a_dense_mesh_keeps_all_its_links(tmp_path):
    ids = [f"{n:03}-{'x' * 70}" for n in range(450)]
    rows = [NodeRow(node, None if node == ids[0] else ids[0], 1, 1, 1) for node in ids]
    mesh = tuple((a, b, 1.0) for a in ids for b in ids if a != b)
    write_node_table(tmp_path / "tree.csv", replace(build_network(rows), mesh=mesh))
    assert set(network(network=tmp_path / "tree.csv").mesh) == set(mesh)


def test_links_that_no_row_can_hold_are_left_out_with_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(mesh_columns, "_MOST_BYTES", 10)
    write_node_table(tmp_path / "tree.csv", network(shape="mesh", nodes=20))
    with (tmp_path / "tree.csv").open() as file:
        assert next(csv.reader(file))[-2:] == ["x", "y"]
    assert "too many links" in caplog.text


@pytest.mark.parametrize("cell", ["7", "a", '{"r": 0}', '{"r": true}', '{"r": NaN}'])
def test_a_bad_cell_of_links_is_refused(tmp_path, cell):
    quoted = cell.replace('"', '""')
    with pytest.raises(BadInput, match=r"3.*expected transmissions"):
        from_text(tmp_path, f'node,parent,link_costs\nr,,\na,r,"{quoted}"\n')


@pytest.mark.parametrize("cells", ["left,top", "1,", ","])
def test_other_uses_of_x_and_y_do_not_stop_a_node_table(tmp_path, cells):
    tree = from_text(tmp_path, f"node,parent,x,y\nr,,0,0\na,r,{cells}\n")
    assert (tree.ids, tree.points) == (("r", "a"), None)


def test_they_survive_packing_and_absence_and_stay_out_of_the_fingerprint(tmp_path):
    prepared = prepare(load_scenario(shape="mesh", nodes=20, scheduler="all"))
    mesh = prepared.model.network
    (tmp_path / "packed").write_bytes(pack_run(prepared))
    unpacked = unpack_run(tmp_path / "packed").model.network
    assert (unpacked.mesh, unpacked.positions) == (mesh.mesh, mesh.positions)
    assert set(mesh.without(mesh.ids[1:2]).points) == {mesh.points[0], *mesh.points[2:]}
    write_node_table(tmp_path / "bare.csv", mesh, mesh_columns.NAMES)
    bare = prepare(load_scenario(network=str(tmp_path / "bare.csv"), scheduler="all"))
    assert (bare.model.network.mesh, bare.fingerprint) == ((), prepared.fingerprint)


def test_the_map_puts_nodes_and_links_where_they_are(tmp_path):
    text = "node,x,y\nroot,0,0\na,1,0\nb,0,1\nfar,9,9\n"
    figure = picture.tree_figure(from_text(tmp_path, text, range=1.5), "title")
    parts = {each.get_label(): each for each in figure.axes[0].collections}
    links = [line.tolist() for line in parts["tree link"].get_segments()]
    assert links == [[[0, 0], [1, 0]], [[0, 0], [0, 1]]]
    assert [[1, 0], [0, 1]] in [line.tolist() for line in parts["other link"].get_segments()]
    assert parts["unreachable"].get_offsets().tolist() == [[9, 9]]


def test_delivery_ratios_are_kept_apart_from_t_n_and_survive_a_node_table(tmp_path):
    tree = from_text(tmp_path, "src,dst,pdr\na,root,0.5\nroot,a,0.8\nb,a,0.25\n")
    write_node_table(tmp_path / "tree.csv", tree)
    for each in (tree, from_text(tmp_path, (tmp_path / "tree.csv").read_text())):
        assert each.link_pdr == [{1: 0.8}, {0: 0.5, 2: 0.25}, {1: 0.25}]
        assert (each.t_n, each.lossless_t_n) == ((1, 2, 4), [1, 1, 1])


def test_an_etx_is_lost_in_equal_parts_on_the_way_there_and_back(tmp_path):
    assert from_text(tmp_path, "src,dst,etx\na,root,4\n").link_pdr == [{1: 0.5}, {0: 0.5}]


def test_a_table_without_delivery_ratios_keeps_its_t_n(tmp_path):
    tree = from_text(tmp_path, 'node,parent,t_n,link_costs\nr,,,\na,r,2,"{""r"":2}"\n')
    assert (tree.delivery, tree.lossless_t_n) == ((), [1, 2])
