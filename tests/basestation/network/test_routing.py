import gzip
import itertools
import json
import math
import random

import pytest

from basestation.network.formats import positions
from basestation.network.loader import load_network
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput
from tests.basestation.network.conftest import uplinks
from tests.support import REPOSITORY, rootward

EXAMPLES = REPOSITORY / "examples/networks"


@pytest.mark.parametrize("seed", range(10))
def test_every_path_has_the_least_expected_transmissions(load, seed):
    rng = random.Random(seed)
    pairs = rng.sample(list(itertools.permutations(map(str, range(12)), 2)), 35)
    pdr = {pair: rng.choice([0, 0.25, 0.5, 1, rng.random()]) for pair in [*pairs, ("1", "0")]}
    least = {"0": 0.0}
    for _ in range(12):
        for (a, b), share in pdr.items():
            if share and b in least:
                least[a] = min(least.get(a, math.inf), least[b] + 1 / share)
    rows = [f"{a},{b},{share}\n" for (a, b), share in pdr.items()]
    network = load("src,dst,pdr\n" + "".join(rows), root="0", t_n=2)
    found = {"0": 0.0}
    for node, (parent, t_n) in uplinks(network).items():
        assert t_n == pytest.approx(2 / pdr[node, parent])
        found[node] = found[parent] + t_n / 2
    assert found == pytest.approx(least)
    assert set(network.unreachable) == {node for pair in pdr for node in pair} - least.keys()
    assert load("src,dst,pdr\n" + "".join(reversed(rows)), root="0", t_n=2) == network


@pytest.mark.parametrize(
    "text",
    [
        "src,dst,pdr\na,r,0.5\na,r,0\na,r,\nr,a,1\na,a,1\n",
        "Source;Target;PRR\na;r;25%\n",
        "from,to,pdr (%)\na,r,25\n",
        "src,dst,cost\na,r,3\na,r,5\nr,a,inf\n",
    ],
)
def test_measurements_of_a_direction_are_averaged(load, text):
    assert uplinks(load(text, root="r")) == {"a": ("r", 4)}


def test_direction(load, caplog):
    assert load("src,dst\nr,a\nb,r\n", root="r").unreachable == ("a",)
    assert "1 node with no path to the root: 'a'" in caplog.text and "both_ways" in caplog.text
    assert load("src,dst\nr,a\n", root="r", both_ways=True).ids == ("r", "a")


def test_the_root_is_evident_or_suggested(load):
    assert load("src,dst\n1,2\n2,1\n2,9\n").ids[0] == "9"
    assert load("src,dst\n1,Sink\nSink,1\n").ids[0] == "Sink"
    with pytest.raises(BadInput, match=r"which node is the root.*'c' is central"):
        load("src,dst\na,b\nb,c\nc,d\nd,e\n", both_ways=True)


def test_positions(load, monkeypatch):
    text = "id,x,y,z\nr,0.1,0,0\na,0.4,0,0\nb,0.1,0.3,0\nc,0.35,0.29,0\nup,0.1,0,9\n"
    network = load(text, root="r", range=0.3)
    assert uplinks(network) == {"a": ("r", 1), "b": ("r", 1), "c": ("b", 1)}
    assert network.unreachable == ("up",)
    globe = "node,lat,lon\nr,60,10\nnear,60,10.001\nfar,60.001,10\n"
    assert load(globe, root="r", range=60).unreachable == ("far",)
    monkeypatch.setattr(positions, "MAX_LINKS", 10)
    with pytest.raises(BadInput, match="links; lower it"):
        load(text, root="r", range=100)


def test_all_graph_formats_agree_gzipped_or_not(tmp_path):
    networks = set()
    for name in ("mesh.graphml", "mesh.gml", "netjson.json", "node-link.json"):
        packed = tmp_path / f"{name}.gz"
        packed.write_bytes(gzip.compress(b"\xef\xbb\xbf" + (EXAMPLES / name).read_bytes()))
        networks |= {load_network(load_scenario(network=p)) for p in (packed, EXAMPLES / name)}
    (network,) = networks
    assert len(network) == 12 and uplinks(network)["m1"] == ("gateway", 1.22)


def test_directions_in_graph_files(load):
    links = [{"source": 0, "target": 1, "cost": 2}, {"source": 1, "target": 0, "cost": 6}]
    graph = {"nodes": [{"id": 0}, {"id": 1}], "links": links}
    assert load(graph, "g.json", root=0).t_n[1] == 4
    assert load(graph | {"nodes": [{}, {}], "directed": True}, "g.json", root=0).t_n[1] == 6
    assert load(graph | {"type": "NetworkGraph"}, "g.json", root=0).t_n[1] == 6
    gml = 'graph [ directed 1 node [ id 0 label "x" ] node [ id 1 label "x" ]'
    gml += " edge [ source 1 target 0 pdr 1 ] edge [ source 1 target 0 pdr 0 ] ]"
    assert uplinks(load(gml, "g.gml")) == {"1": ("0", 2)}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("n.csv", "src,dst,pdr\na,r,75\n", "line 2: pdr cannot be '75'; give 0 to 1"),
        ("n.csv", "src,dst,cost\na,r,-1\n", "line 2: cost cannot be '-1'"),
        ("n.csv", "src,dst,rssi\na,r,-70\n", "no pdr or cost column among 'rssi'"),
        ("n.csv", "src,dst\na,rr\n", "did you mean 'rr'"),
        ("n.csv", "node,x,y\nr,0,0\na,3,4\n", "need a radio range.*about 5"),
        ("n.csv", "node,x,y\nr,0,0\nr,3,4\n", "line 3: node 'r' is already listed on line 2"),
        ("n.csv", "node,x,y\nr,0,0\na,,4\n", "line 3: x cannot be ''"),
        ("n.csv", "a,b\n1,2\n", "a network needs node,parent or"),
        ("g.json", "[1]", "not node-link JSON"),
        ("g.json", '{"nodes": [], "links": []}', "0 nodes"),
        ("g.json", '{"nodes": ["r", "r"], "links": []}', "listed twice"),
        ("g.json", '{"nodes": ["r"], "links": [{"source": "r", "target": 1}]}', "unknown node '1'"),
        ("g.json", "[" * 100_000, "not a valid graph"),
        ("g.graphml", "<html/>", "not a valid graph"),
        ("g.gml", "graph [ node 3 ]", "not a valid graph"),
        ("g.gml", "graph [", "not a valid graph"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_networks(load, name, text, message):
    with pytest.raises(BadInput, match=message):
        load(text, name, root="r")


def test_tree_writes_a_table_and_a_picture_and_spares_other_files(tmp_path):
    (tmp_path / "n.csv").write_text(text := "src,dst,pdr\n$\\x$,r,0.5\n=b,$\\x$,1\nr,far,1\n")
    args = "tree", "--network", "n.csv", "--root", "r", "--out"
    done = rootward(*args, "t.csv", "--picture", "t.svg", "--json", cwd=tmp_path)
    summary = json.loads(done.stdout)
    assert (summary["nodes"], summary["depth"], summary["unreachable"]) == (3, 2, ["far"])
    assert "<svg" in (tmp_path / "t.svg").read_text()
    written, built = (
        load_network(load_scenario(network=tmp_path / name, root="r", c_n=9))
        for name in ("t.csv", "n.csv")
    )
    assert written == built
    assert "--force" in rootward(*args, "t.csv", cwd=tmp_path, status=2).stderr
    assert "is an input" in rootward(*args, "n.csv", "--force", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "n.csv").read_text() == text


def test_radios_do_not_use_a_link_whose_way_back_delivers_nothing(tmp_path):
    table = tmp_path / "links.csv"
    table.write_text("src,dst,pdr\na,r,0.9\nr,a,0\na,b,0.8\nb,r,0.6\nr,b,0.9\n")
    radios, paper = (
        load_network(load_scenario(network=table, root="r", medium=medium))
        for medium in ("wifi", "separate")
    )
    assert radios.row(radios.index["a"]).parent == "b"
    assert radios.link_pdr[0] == {radios.index["b"]: 0.9}
    assert paper.row(paper.index["a"]).parent == "r"
