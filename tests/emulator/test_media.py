"""Shaped links' media and routes, in virtual time."""

import itertools
import random
from dataclasses import replace

import networkx as nx
import pytest

from basestation.network.tree import NodeRow, build_network
from basestation.planning.physical import standards
from basestation.scenario.keys import NetworkKeys
from emulator.shaped.hub import new_medium
from emulator.shaped.medium import Disturbance, Frame, Wire
from emulator.shaped.routes import next_hops
from emulator.shaped.veth import delivery_ratios, wire_of

FULL = standards.MSS + standards.FRAME_HEADERS


def medium_of(kind, wire, delivery=None, nodes=4):
    medium = new_medium(kind, wire.bits_s, nodes, seed=1)
    for a, b in itertools.combinations(range(nodes), 2):
        medium.join(a, b, wire)
    medium.set_delivery(delivery or {})
    return medium


def hearing(*pairs):
    return {way: 1.0 for pair in pairs for way in itertools.permutations(pair)}


def arrivals(medium):
    times = []
    while (at := medium.next_event) is not None:
        times += [(at, frame) for frame in medium.arrivals(at)]
    return times


def flood(medium, ways, frames=300, size=FULL):
    """When the last frame arrives, and the share that do."""
    for number, way in itertools.product(range(frames), ways):
        medium.send(Frame(*way, size, b"%d" % number), now=0)
    arrived = arrivals(medium)
    assert len({frame for _, frame in arrived}) == len(arrived)
    return arrived[-1][0], len(arrived) / frames / len(ways)


def test_a_frame_takes_its_time_on_an_idle_link_and_directions_are_apart():
    medium = medium_of("separate", Wire(8000, 0.5))
    for frame in Frame(1, 0, 100), Frame(1, 0, 200), Frame(0, 1, 150):
        medium.send(frame, now=10)
    assert [at for at, _ in arrivals(medium)] == pytest.approx([10.6, 10.65, 10.8])


@pytest.mark.parametrize("kind", ["separate", "wifi", "802.15.4"])
def test_faults_and_new_ratios_take_effect_while_it_runs(kind):
    def after(state=None, delivery=None):
        medium = medium_of(kind, Wire(250e3), hearing((0, 1)))
        medium.send(Frame(1, 0, 1000), now=0)
        medium.state = state or Disturbance()
        medium.set_delivery(delivery or {})
        medium.send(Frame(1, 0, 1000), now=1)
        return [at for at, _ in arrivals(medium)]

    _, usual = after()
    assert after(Disturbance(cut=frozenset({(0, 1)}))) == []
    assert after(Disturbance(off=frozenset({0}))) == []
    assert max(after(delivery={(1, 0): 0.0}), default=0) < 1
    assert after(Disturbance(slow={(0, 1): 3}))[1] - 1 == pytest.approx(3 * (usual - 1), rel=0.1)


@pytest.mark.parametrize(("kind", "tries"), [("separate", 7), ("wifi", 7), ("802.15.4", 4)])
def test_a_frame_is_lost_only_when_all_its_tries_are(kind, tries):
    medium = medium_of(kind, Wire(1e6), {(1, 0): 0.2, (0, 1): 0.5})
    _, share = flood(medium, [(1, 0)], frames=1000, size=80)
    assert share == pytest.approx(1 - 0.8**tries, abs=0.04)


@pytest.mark.parametrize("kind", ["separate", "wifi"])
def test_lost_acknowledgements_cost_time_but_no_frame(kind):
    clean_s, _ = flood(medium_of(kind, Wire(1e6)), [(1, 0)])
    seconds, share = flood(medium_of(kind, Wire(1e6), {(1, 0): 1.0, (0, 1): 0.5}), [(1, 0)])
    assert (seconds, share) == (pytest.approx(2 * clean_s, rel=0.15), 1)


@pytest.mark.parametrize(("kind", "bits_s"), [("wifi", 2e6), ("wifi", 54e6), ("802.15.4", 250e3)])
def test_one_radio_takes_the_standards_time(kind, bits_s):
    radio = standards.radio(bits_s, kind)
    size = radio.mss + standards.FRAME_HEADERS
    seconds, _ = flood(medium_of(kind, Wire(bits_s)), [(1, 0)], frames=100, size=size)
    assert seconds == pytest.approx(100 * radio.segment_s(radio.mss, bits_s), rel=0.03)


def test_neighbours_take_turns_distant_nodes_send_at_once_and_hidden_ones_collide():
    def wifi(ways, delivery=None):
        return flood(medium_of("wifi", Wire(2e6), delivery), ways)

    alone_s, _ = wifi([(1, 0)])
    assert wifi([(1, 0), (2, 0)]) == (pytest.approx(2 * alone_s, rel=0.06), 1)
    assert wifi([(1, 0), (3, 2)], hearing((0, 1), (2, 3))) == (pytest.approx(alone_s, rel=0.02), 1)
    hidden_s, share = wifi([(1, 0), (2, 0)], hearing((0, 1), (0, 2)))
    assert hidden_s > 2.5 * alone_s
    assert share < 1


def mesh_of(parents, spare=()):
    """Node ids are their indices. A spare link costs 3."""
    rows = [NodeRow(str(i), None if i == 0 else str(up), 1, 1, 1) for i, up in enumerate(parents)]
    links = [(*pair, 1.0) for pair in list(enumerate(parents))[1:]] + [(*s, 3.0) for s in spare]
    mesh = tuple((str(x), str(y), cost) for a, b, cost in links for x, y in ((a, b), (b, a)))
    network = replace(build_network(rows), mesh=mesh)
    assert list(network.ids) == [row.id for row in rows]
    return network


def path(tables, source, target):
    hops = [source]
    while hops[-1] != target:
        table = tables[hops[-1]]
        hops.append(table[target] if target in table else table[0])
        assert len(hops) <= len(tables), "a loop"
    return hops


def test_routes_keep_to_the_tree_until_it_fails():
    network = mesh_of([-1, 0, 0, 1, 3], [(3, 2), (2, 1)])
    assert path(next_hops(network, network, Disturbance()), 4, 0) == [4, 3, 1, 0]
    tables = next_hops(network, network, Disturbance(cut=frozenset({(1, 3)})))
    assert path(tables, 0, 4) == [0, 2, 3, 4]
    assert path(tables, 3, 1) in ([3, 2, 1], [3, 2, 0, 1])


def test_an_adopted_child_uses_its_own_link_if_it_has_one():
    network = mesh_of([-1, 0, 1, 2], [(3, 1)])
    tables = next_hops(network, network.without({"2"}), Disturbance())
    assert (path(tables, 3, 1), path(tables, 0, 3), path(tables, 0, 2)[1]) == ([3, 1], [0, 1, 3], 1)
    chain = replace(network, mesh=())
    assert path(next_hops(chain, chain.without({"2"}), Disturbance()), 3, 1) == [3, 2, 1]


@pytest.mark.parametrize("seed", range(40))
def test_whoever_has_a_way_reaches_the_root_and_its_parent(seed):
    rng = random.Random(seed)
    parents = [-1, *sorted(rng.randrange(i) for i in range(1, 12))]
    pairs = list(itertools.combinations(range(12), 2))
    network = mesh_of(parents, rng.sample([(a, b) for a, b in pairs if parents[b] != a], 6))
    cut = frozenset((parents[node], node) for node in rng.sample(range(1, 12), 2))
    failed = Disturbance(frozenset(rng.sample(range(1, 12), 1)), cut)
    tree = network.without({str(rng.randrange(1, 12))})
    tables = next_hops(network, tree, failed)
    links = [(a, b) for a, b in pairs if b in network.link_costs[a] and not failed.parts(a, b)]
    graph = nx.Graph([(0, 0), *links])
    connected = nx.node_connected_component(graph, 0)
    family = [(int(row.id), int(row.parent)) for row in map(tree.row, range(1, len(tree)))]
    for a, b in [*family, *((node, 0) for node in connected)]:
        if {a, b} <= connected:
            assert nx.is_path(graph, path(tables, a, b))
            assert nx.is_path(graph, path(tables, b, a))


def test_a_links_cost_slows_it_unless_its_frames_are_really_lost():
    network, keys = mesh_of([-1, 0, 0], [(2, 1)]), NetworkKeys(link_rate="1Mbit/s")
    assert wire_of(network, keys, 2, 1).stretch == 3
    lossy = replace(network, delivery=(("2", "1", 1 / 3),))
    assert wire_of(lossy, keys, 2, 1).stretch == 1
    assert delivery_ratios(lossy) == hearing((0, 1), (0, 2)) | {(1, 2): 1 / 3, (2, 1): 1 / 3}
