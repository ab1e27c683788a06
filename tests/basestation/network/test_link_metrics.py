"""A link's quality is read the right way round and at its scale, or the file is refused."""

import pytest

from node_agent.errors import BadInput
from tests.basestation.network.conftest import uplinks

# The detour over `mid` is better than the direct link from `far`.
ENDS = [("mid", "sink"), ("far", "mid"), ("far", "sink")]
RIGHT = {"mid": ("sink", 1), "far": ("mid", 1.25)}


def table(name, values):
    rows = [f"{a},{b},{value}\n" for (a, b), value in zip(ENDS, values, strict=True)]
    return f"src,dst,{name}\n" + "".join(rows), "n.csv"


def graph(name, values, **more):
    links = [{"source": a, "target": b, name: v} for (a, b), v in zip(ENDS, values, strict=True)]
    return {"nodes": [{"id": n} for n in ("sink", "mid", "far")], "links": links, **more}, "g.json"


def netjson(metric, values):
    return graph("cost", values, type="NetworkGraph", metric=metric)


@pytest.mark.parametrize("form", [table, graph])
@pytest.mark.parametrize(
    ("name", "values", "metric"),
    [
        ("weight", (1, 0.8, 0.2), "pdr"),
        ("weight", (100, 80, 2), "pdr/100"),
        ("cost", (255, 204, 0), "tq"),
        ("cost", (256, 320, "inf"), "etx/256"),
        ("ETX", (128, 160, 640), "ETX/128"),
        ("etx", (10, 12.5, 50), "etx/10"),
        ("etx", (1, 0.8, 0.2), "pdr"),
        ("pdr", (100, 80, 20), "pdr/100"),
        ("pdr", (1, 1.25, 5), "etx"),
        ("pdr %", (1, 0.8, 0.2), "pdr"),
        ("lqi", (255, 204, 51), "lqi"),
        ("Link Quality", (110, 88, 22), "pdr/110"),
    ],
)
def test_values_that_belie_their_name_need_the_metric(load, form, name, values, metric):
    with pytest.raises(BadInput, match=r"set \[network\] metric"):
        load(*form(name, values))
    assert uplinks(load(*form(name, values), metric=metric)) == RIGHT


@pytest.mark.parametrize("form", [table, netjson])
@pytest.mark.parametrize("values", [(255, 204, 51), (1, 0.8, 0.2), (1, 1.25, 5)])
def test_batmans_three_ways_to_write_tq(load, form, values):
    assert uplinks(load(*form("TQ", values))) == RIGHT
    with pytest.raises(BadInput, match="metric"):
        load(*form("TQ", (1, 2, 255)))


def test_netjson_with_another_metric(load):
    with pytest.raises(BadInput, match=r"'rtt' from 1 to 5, whose scale is not known.*metric"):
        load(*netjson("rtt", (1, 1.25, 5)))
    assert uplinks(load(*netjson("rtt", (1, 1.25, 5)), metric="etx")) == RIGHT
    assert uplinks(load(*netjson("etx_ff", (1, 1.25, 4096)))) == RIGHT
    assert uplinks(load(*netjson("hop_count", (1, 1, 1))))["far"] == ("sink", 1)


def test_a_stated_metric_is_believed_within_its_range(load):
    assert load(*table("cost", (0.5, 1, 9)), metric="etx").t_n[1] == 0.5
    assert load(*table("rssi", (-50, -60, -90)), metric="hops").parent == (-1, 0, 0)
    assert uplinks(load(*table("success", ("100%", 0.8, "20%")), metric="pdr")) == RIGHT
    with pytest.raises(BadInput, match="line 3: cost cannot be '256'; give 0 to 255"):
        load(*table("cost", (255, 256, 1)), metric="tq")
    with pytest.raises(BadInput, match="no pdr or cost"):
        load(*graph("colour", (1, 2, 3)), metric="pdr")
    with pytest.raises(BadInput, match="give etx, pdr"):
        load(*table("cost", (1, 1, 1)), metric="etx/0")


def test_two_measures_of_quality_must_agree(load):
    assert uplinks(load(*table("prr,etx", ("1,1", "0.8,1.25", "0.33,3")))) == RIGHT
    differing = ("1,1", "0.8,2", "0.2,1.5")
    with pytest.raises(BadInput, match=r"'prr' and 'etx' disagree.*metric"):
        load(*table("prr,etx", differing))
    assert uplinks(load(*table("prr,etx", differing), metric="pdr")) == RIGHT
    assert uplinks(load(*table("prr,etx", differing), metric="etx"))["far"] == ("sink", 1.5)
    assert uplinks(load(*table("pdr,etx", differing))) == RIGHT
    assert uplinks(load(*table("prr,weight", differing))) == RIGHT
