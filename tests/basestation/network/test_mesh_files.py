"""Networks as routers, testbeds and simulators write them."""

import pytest

from node_agent.errors import BadInput
from tests.basestation.network.conftest import uplinks

CHAIN = {"5": ("4", 1), "6": ("5", 2)}


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("node,neighbour,tx,rx,pdr", "5,4,40,40,1\n6,5,40,20,0.5"),
        ("src,peer,TX,RX,pdr", "5,4,40,40,1\n6,5,40,20,0.5"),
        ("me,other,tx,rx,pdr", "5,4,40,40,1\n6,5,40,20,0.5"),
        ("me,other,tx,rx,pdr", "5,4,40,40,1\n6,5,40,33,0.5"),
        ("me,other,tx,rx,pdr", "5,4,17,903,1\n6,5,40,21,0.5"),
    ],
)
def test_counters_are_not_taken_for_ids(load, header, rows):
    with pytest.raises(BadInput, match=r"ids or counts of packets.*`columns`"):
        load(f"{header}\n{rows}\n", root=4)
    assert uplinks(load(f"{header}\n{rows}\n", root=4, columns="src,dst,,,pdr")) == CHAIN


@pytest.mark.parametrize(
    "text",
    [
        "tx,rx,pdr\n5,4,1\n6,5,0.5\n",
        "id,channel,tx,rx,pdr\n1,26,5,4,1\n2,26,6,5,0.5\n3,26,4,5,1\n",
        "tx,rx,channel,note,pdr\n5,4,26,wet,1\n6,5,26,dry,0.5\n",
        "from,to,tx,rx,pdr\n5,4,40,40,1\n6,5,40,20,0.5\n",
        "source,src_id,target,dst_id,pdr\n5,e,4,d,1\n6,f,5,e,0.5\n",
        "id,mote,parent,t_n\n1,4,,\n2,5,4,1\n3,6,5,2\n",
        "device_id,parent,t_n\n4,,\n5,4,1\n6,5,2\n",
        "node,parent,t_n\n4,0,\n5,4,1\n6,5,2\n",
        "node,parent,t_n\n6,5,2\n4,65535,\n5,4,1\n",
        "node,parent,t_n\n4,4,\n5,4,1\n6,5,2\n",
    ],
)
def test_tables_that_leave_no_doubt(load, text):
    assert uplinks(load(text, root=4)) == CHAIN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,sender,receiver,pdr\nlab,5,4,1\nlab,6,5,1\n", "both 'source' and 'sender'"),
        ("id,mote,x,y\n7,8,0,0\n8,7,0,1\n", "both 'id' and 'mote'.*`columns`"),
        ("id,device_id,x,y\n1,a7,0,0\n2,b3,0,1\n", "both 'id' and 'device_id'"),
        ("id,mote,parent\n1,2,\n2,1,2\n", "both 'id' and 'mote'"),
        ("node,parent\n4,0\n5,4\n", "line 2: unknown parent '0' of node '4'; set .* root"),
        ("src,dst,pdr\n-,-,-\n5,4,1\n", "line 2.*row of units"),
        ("src,dst,etx\n,,count\n5,4,1\n", "line 2.*row of units"),
        ("node,x,y\n[-],[m],[m]\n4,0,0\n", "line 2.*row of units"),
        ("node,x,y\nid,m,m\n4,0,0\n5,0,1\n", "line 2.*row of units"),
        ("node,parent\n-,-\n4,\n5,4\n", "line 2.*row of units"),
        ("node,x,y\nsink,,\n", "no node has a position"),
    ],
)
def test_tables_that_do(load, text, message):
    with pytest.raises(BadInput, match=message):
        load(text, range=2)


def test_the_root_key_settles_whether_the_top_parent_is_a_node(load):
    assert load("node,parent\n4,0\n5,4\n", root=0).ids == ("0", "4", "5")
    with pytest.raises(BadInput, match="unknown parent '0' of node '4'"):
        load("node,parent\n4,0\n5,0\n", root=4)


def test_a_node_without_a_position_is_left_out(load, caplog):
    text = "Device ID,lat,lng,tx,rx\nlost,,,0,0\nr,60,10,3,9\na,60,10.001,9,3\nb,NaN,null,1,0\n"
    network = load(text, root="r", range=60)
    assert (network.ids, network.unreachable) == (("r", "a"), ("b", "lost"))
    assert "2 nodes with no position: 'b', 'lost'" in caplog.text and network.points
    with pytest.raises(BadInput, match="the root 'lost' has no position"):
        load(text, root="lost", range=60)


def test_both_ways_is_suggested_just_where_it_would_help(load, caplog):
    load("src,dst\nr,a\na,r\nx,y\n", root="r")
    assert "no path" in caplog.text and "both_ways = true" not in caplog.text
    load("src,dst\nr,a\na,r\na,b\n", root="r")
    assert "both_ways = true" in caplog.text


def node_link(ids, ends):
    links = [{"source": a, "target": b} for a, b in ends]
    return {"nodes": [{"id": node} for node in ids], "links": links}, "g.json"


def test_links_by_index(load):
    ends = [(0, 1), (1, 2)]
    assert load(*node_link("rab", ends), root="r").parent == (-1, 0, 1)
    assert load(*node_link("rab", [("0", "1"), (1.0, 2.0)]), root="r").parent == (-1, 0, 1)
    assert load(*node_link([70, 50, 60], ends), root=70).ids == ("70", "50", "60")
    for ids in ([1, 0, 2], [1, 2, 3]):
        with pytest.raises(BadInput, match="link_ends"):
            load(*node_link(ids, ends), root=1)
    assert load(*node_link([1, 0, 2], ends), root=1, link_ends="index").parent == (-1, 0, 1)
    assert load(*node_link([1, 0, 2], ends), root=1, link_ends="id").parent == (-1, 0, 0)
    # In the order in which NetworkX 3 writes them.
    assert load(*node_link([1, 0, 2], [(1, 0), (0, 2)]), root=1).ids == ("1", "0", "2")
    with pytest.raises(BadInput, match="3 is no index"):
        load(*node_link("rab", [(0, 3)]), link_ends="index")


def test_netjson_links_between_interfaces(load):
    nodes = [{"id": "r", "local_addresses": ["r5", "lan"]}, {"id": "a", "local_addresses": ["a5"]}]
    nodes.append({"id": "b", "local_addresses": ["lan"]})
    ends = [("a", "r", 6), ("r5", "a5", 1.5), ("b", "a5", 2), ("r", "r5", 1)]
    links = [{"source": a, "target": b, "cost": cost} for a, b, cost in ends]
    graph = {"type": "NetworkGraph", "metric": "ETX", "nodes": nodes, "links": links}
    assert uplinks(load(graph, "g.json", root="r")) == {"a": ("r", 1.5), "b": ("a", 2)}
    links[0]["target"] = "lan"
    with pytest.raises(BadInput, match="'lan', a local address of both"):
        load(graph, "g.json", root="r")


def zigbee_map():
    types = {"0xa": "Router", "0xc": "Coordinator", "0xb": "Router", "0xe": "EndDevice"}
    # The neighbour, the device that lists it, the LQI and their relationship. 0xb did not answer.
    entries = [("0xa", "0xc", 204, 2), ("0xc", "0xa", 255, 2), ("0xb", "0xa", 51, 2)]
    entries += [("0xe", "0xa", 102, 1), ("0xe", "0xc", 255, 3), ("0xgone", "0xc", 9, 3)]
    return {
        "nodes": [{"ieeeAddr": a, "friendlyName": "x", "type": kind} for a, kind in types.items()],
        "links": [
            {"source": {"ieeeAddr": a}, "target": {"ieeeAddr": b}, "lqi": lqi, "relationship": r}
            for a, b, lqi, r in entries
        ],
    }


@pytest.mark.parametrize("wrapped", [False, True])
def test_zigbee2mqtt(load, caplog, wrapped):
    data = zigbee_map()
    data = {"data": {"type": "raw", "value": data}, "status": "ok"} if wrapped else data
    with pytest.raises(BadInput, match=r"LQI from 51 to 255.*metric"):
        load(data, "m.json")
    network = load(data, "m.json", metric="lqi")
    assert uplinks(network) == {"0xa": ("0xc", 1.25), "0xb": ("0xa", 5), "0xe": ("0xa", 2.5)}
    assert "links of '0xgone'" in caplog.text
    assert all(to != "0xe" for _, to, _ in load(data, "m.json", metric="lqi", both_ways=True).mesh)
    assert set(load(data, "m.json", metric="hops").t_n) == {1}


def test_zigbee2mqtt_when_the_coordinator_did_not_answer(load):
    data = zigbee_map()
    data["links"] = [link for link in data["links"] if link["target"]["ieeeAddr"] != "0xc"]
    assert uplinks(load(data, "m.json", metric="lqi"))["0xa"] == ("0xc", 1)


def test_zigbee_links_that_are_all_alike_need_no_scale(load):
    data = zigbee_map()
    for link in data["links"]:
        link["lqi"] = 0 if link["source"]["ieeeAddr"] == "0xb" else 120
    assert uplinks(load(data, "m.json")) == {"0xa": ("0xc", 1), "0xe": ("0xa", 1)}


def cooja(medium, settings="", nested=False):
    motes = ""
    for node, x in ((1, 0), (2, 20), (3, 60)):
        at = f'<pos x="{x}" y="7"/>' if nested else f"<x>{x}</x><y>7</y><z>0.0</z>"
        motes += f"<mote><interface_config>Position {at}</interface_config>"
        motes += f"<interface_config>MoteID <id>{node}</id></interface_config></mote>"
    motes = f"<motetype>{motes}</motetype>" if nested else motes
    radio = f"<radiomedium>\n org.contikios.cooja.radiomediums.{medium}\n{settings}</radiomedium>"
    plugin = "<plugin><plugin_config><mote>0</mote></plugin_config></plugin>"
    return f"<simconf><simulation>{radio}{motes}</simulation>{plugin}</simconf>", "s.csc"


@pytest.mark.parametrize("nested", [False, True])
def test_cooja_disks(load, nested):
    reach = "<transmitting_range>40.0</transmitting_range>"
    network = load(*cooja("UDGM", reach, nested), root=1)
    assert uplinks(network) == {"2": ("1", 1), "3": ("2", 1)}
    assert network.points == [(0, 7), (20, 7), (60, 7)]
    assert load(*cooja("UDGM", reach, nested), root=1, range=60).parent == (-1, 0, 0)
    reach += "<success_ratio_tx>0.5</success_ratio_tx><success_ratio_rx>0.2</success_ratio_rx>"
    assert load(*cooja("UDGM", reach, nested), root=1).t_n == pytest.approx((1, 2.5, 10))
    assert load(*cooja("UDGMConstantLoss", reach), root=1).t_n == pytest.approx((1, 10, 10))


def test_coojas_root(load):
    text, name = cooja("UDGM", nested=True)
    with pytest.raises(BadInput, match="which node is the root"):
        load(text, name)
    assert load(text.replace("</mote>", "</mote></motetype><motetype>", 1), name).ids[0] == "1"
    before, _, last = text.rpartition("<mote><interface_config>")
    apart = before + "</motetype><motetype><source>a/{}.c</source><mote><interface_config>" + last
    assert load(apart.format("udp-server"), name).ids[0] == "3"
    with pytest.raises(BadInput, match="which node is the root"):
        load(apart.format("sink/other"), name)


def test_coojas_other_media(load):
    edge = "<edge><source>{}</source><dest>Radio<radio>{}</radio><ratio>{}</ratio></dest></edge>"
    edges = edge.format(3, 1, 0.5) + edge.format(2, 3, 0.25) + edge.format(1, 2, 1)
    network = load(*cooja("DirectedGraphMedium", edges), root=1)
    assert uplinks(network) == {"3": ("1", 2), "2": ("3", 4)}
    with pytest.raises(BadInput, match="need a radio range"):
        load(*cooja("LogisticLoss", "<transmitting_range>99</transmitting_range>"), root=1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.csc", '<!DOCTYPE s [<!ENTITY a "b">]><simconf>&a;</simconf>', "XML entity 'a'"),
        ("g.xml", '<!DOCTYPE s [<!ENTITY a SYSTEM "n.csv">]><graphml/>', "XML entity 'a'"),
        ("s.csc", "<simconf><simulation>", "not a valid graph"),
        ("s.csc", "", "not a valid graph"),
        ("s.xml", "<simconf/>", "no motes"),
        ("s.csc", cooja("UDGM")[0].replace("<x>20", "<x>NaN"), "x of mote '2' cannot be 'NaN'"),
        ("s.csc", cooja("UDGM")[0].replace("<id>3", "<id>2"), "'2' is listed twice"),
        ("g.xml", "<gexf/>", "its XML is a 'gexf'"),
        ("m.json", '{"data": {"type": "graphviz", "value": "digraph"}}', 'the type "raw"'),
        ("m.json", '{"data": {}, "status": "error", "error": "busy"}', "the error 'busy'"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(load, name, text, message):
    with pytest.raises(BadInput, match=message):
        load(text, name, root=1)
