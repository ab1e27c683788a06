import os
import shutil
from pathlib import Path

import pytest

from basestation.network.loader import load_network
from basestation.scenario.loading import load_scenario
from emulator.emulation import emulate
from emulator.ns3 import program
from emulator.ns3.air import air_of
from emulator.ns3.survey import survey
from node_agent.errors import BadInput
from tests.support import needs

NS3 = {"links": "ns3", "link_rate": "1Mbit/s", "scheduler": "root-only"}


@pytest.fixture
def ns3():
    needs(shutil.which("g++") and Path("/usr/include/ns3").exists(), "ns-3 with g++")


@pytest.fixture
def radios(ns3, namespaces):
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("this user may not open /dev/net/tun")


def surveyed(tmp_path, table, mbit=2, **keys):
    (tmp_path / "network.csv").write_text(table)
    network = load_network(load_scenario(network=tmp_path / "network.csv", root="r", **keys))
    return survey(air_of(network, mbit * 1e6, keys.get("range")), network.ids, 1000, seed=1)


@pytest.mark.parametrize(
    "mbit",
    [
        5.5,
        54,
        *(pytest.param(n, marks=pytest.mark.soak) for n in (1, 2, 11, 6, 9, 12, 18, 24, 36, 48)),
    ],
)
def test_a_survey_of_ns3_gives_back_the_link_table(tmp_path, ns3, mbit):
    found = surveyed(tmp_path, "src,dst,pdr\na,r,0.9\nr,a,0.5\nb,a,0.2\n", mbit)
    table = {("a", "r"): 0.9, ("r", "a"): 0.5, ("b", "a"): 0.2, ("a", "b"): 0.2}
    assert found == pytest.approx(table, abs=0.05)


def test_positions_in_any_unit_fade_with_distance(tmp_path, ns3):
    found = surveyed(tmp_path, "node,x,y\nr,0,0\na,0.5,0\nb,1.5,0\n", range=1)
    assert found["a", "r"] > 0.99
    assert found["b", "a"] == pytest.approx(0.9, abs=0.04)
    assert 0.1 < found["b", "r"] < 0.5


def test_perfect_links_lose_nothing_and_others_are_hidden(tmp_path, ns3):
    found = surveyed(tmp_path, "src,dst\na,r\nb,r\n")
    assert found == dict.fromkeys([("a", "r"), ("r", "a"), ("b", "r"), ("r", "b")], 1)


def test_the_radios_of_a_plain_tree_all_hear_each_other(ns3):
    network = load_network(load_scenario(nodes=20, shape="chain"))
    found = survey(air_of(network, 54e6, None), network.ids, 5, seed=1)
    assert list(found.values()) == [1] * 20 * 19


def test_agents_share_the_channel_and_a_cut_silences_a_link(tmp_path, radios):
    keys = {"nodes": 3, "shape": "star", "units": 1000, "link_delay": "20ms", "patience": 0.5}
    scenario = load_scenario(**NS3, **keys, rounds=3, faults=["cut node=2 round=2"])
    first, _, last = emulate(scenario, tmp_path / "run").records
    assert first["result"]["count"] == 3000
    assert first["latency_s"] > 16_000 * 8 / 1e6 + 0.02
    assert last["missing"] == ["2"]


@pytest.mark.soak
def test_a_mesh_routes_around_a_host_without_power_until_it_is_back(tmp_path, radios):
    table = tmp_path / "mesh.csv"
    table.write_text("src,dst,etx\na,r,1\nb,r,1\nx,a,1\nx,b,1.1\n")
    keys = {"network": table, "root": "r", "both_ways": True, "patience": 1, "reroute_after": 0}
    faults = ["power-off node=a round=2 duration=6"]
    scenario = load_scenario(**NS3, **keys, rounds=16, period=1, faults=faults)
    records = emulate(scenario, tmp_path / "run").records
    assert [records[n]["missing"] for n in (0, 2, -1)] == [[], ["a"], []]
    assert [records[n]["result"]["count"] for n in (2, -1)] == [300, 400]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"link_rate": "250kbit/s"}, "one of Wi-Fi's rates"),
        ({"link_rate": None}, "one of Wi-Fi's rates"),
        ({"medium": "separate"}, "give --medium wifi"),
        ({"faults": ["slow node=2 factor=2"]}, "only=compute"),
    ],
)
def test_what_wifi_cannot_do_is_refused(tmp_path, namespaces, keys, said):
    with pytest.raises(BadInput, match=said):
        emulate(load_scenario(**NS3 | keys, nodes=3), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_host_is_told_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match=r"C\+\+ compiler.*apt install"):
        program.check_host()
    compiler = tmp_path / "g++"
    compiler.write_text("#!/bin/sh\necho libns3-wifi.so\n")
    compiler.chmod(0o755)
    with pytest.raises(BadInput, match=r"ns-3 is not installed.*libns3-dev"):
        program.check_host()
    compiler.write_text("#!/bin/sh\necho /lib/libns3-wifi.so\n")
    monkeypatch.setattr(program, "_TUN", str(tmp_path / "tun"))
    with pytest.raises(BadInput, match="chmod 666"):
        program.check_host()
