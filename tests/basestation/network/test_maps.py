"""Freifunk's maps, and positions as a GIS exports them."""

import pytest

from node_agent.errors import BadInput
from tests.basestation.network.conftest import uplinks


def link(source, target, there, back):
    return {"source": source, "target": target, "source_tq": there, "target_tq": back}


@pytest.mark.parametrize("field", ["id", "node_id"])
@pytest.mark.parametrize("flags", [{}, {"metric": "tq"}, {"metric": "pdr"}])
def test_each_end_of_a_meshviewer_link_gives_its_own_direction(load, field, flags):
    links = [
        link("gw", "a", 0.25, 0.5),
        link("b", "gw", 0.05, 1),
        link("b", "a", 0.1, 0.1),
        link("a", "b", 0.2, 1),
        {"source": "gw", "target": "c", "type": "vpn"},
    ]
    nodes = [{field: node} for node in ("gw", "a", "b", "c")]
    network = load({"nodes": nodes, "links": links}, "m.json", root="gw", **flags)
    assert uplinks(network) == {"a": ("gw", 2), "b": ("a", 1), "c": ("gw", 1)}


def test_one_end_of_a_link_may_have_no_quality(load):
    links = [link("gw", "a", 0.5, None)]
    assert uplinks(load({"nodes": ["gw", "a"], "links": links}, "m.json", root="gw"))["a"][1] == 2


def test_a_radio_link_with_no_quality_is_not_taken_as_perfect(load):
    links = [link("a", "gw", 1, 1), {"source": "b", "target": "gw", "type": "wifi"}]
    with pytest.raises(BadInput, match="has no tq"):
        load({"nodes": ["gw", "a", "b"], "links": links}, "m.json", root="gw")


ROWS = [("a", 8.54, 47.370), ("b", 8.54, 47.374), ("c", 8.54, 47.378)]


def test_x_and_y_that_repeat_the_degrees_are_not_metres(load):
    text = "X,Y,node,latitude,longitude\n" + "".join(f"{x},{y},{n},{y},{x}\n" for n, x, y in ROWS)
    assert list(load(text, range=600, root="a").depth) == [0, 1, 2]


def test_degrees_in_words_leave_x_and_y_alone(load):
    text = "node,x,y,lat,lon\na,0,0,52°30'N,13°E\nb,5,0,52°30'N,13°E\n"
    assert list(load(text, range=6, root="a").depth) == [0, 1]


@pytest.mark.parametrize("reach", [600, 0.005])
def test_x_and_y_that_look_like_degrees_are_refused(load, reach):
    text = "node,X,Y\n" + "".join(f"{n},{x},{y}\n" for n, x, y in ROWS)
    with pytest.raises(BadInput, match="look like degrees"):
        load(text, range=reach, root="a")
    assert list(load(text, range=600, root="a", columns=["node", "lon", "lat"]).depth) == [0, 1, 2]
    assert max(load(text, range=600, root="a", columns=["node", "x (m)", "y (m)"]).depth) == 1


def test_metres_beside_degrees_and_a_unit_square_stay_lengths(load):
    text = "node,x,y,lat,lon\na,0,0,47.1,8.1\nb,0,10,47.2,8.1\n"
    assert len(load(text, range=10, root="a")) == 2
    assert len(load("node,x,y\na,0.1,0.2\nb,0.9,0.7\n", range=100, root="a")) == 2


def test_a_last_row_is_a_summary_only_if_it_adds_up(load):
    text = "node,x,y\na,0,0\nb,4,2\n{}\n"
    assert list(load(text.format("Average,2,1"), range=9, root="a").ids) == ["a", "b"]
    with pytest.raises(BadInput, match="looks like a summary"):
        load(text.format("mean,3,3"), range=9, root="a")
    assert "mean" in load(text.format("'mean,3,3"), range=9, root="a").ids
