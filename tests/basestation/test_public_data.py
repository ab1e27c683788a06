"""Published files, unedited, against values worked out apart from Rootward."""

import pytest

from basestation.network import loader, routing
from basestation.planning.inputs import load_inputs
from basestation.scenario.loading import load_scenario
from node_agent.model.buffer import Chunk
from node_agent.reducers.aggregator import Aggregator
from tests.support import DATA, needs_data

pytestmark = needs_data

LINKS = {"network": DATA / "intel-lab/connectivity.txt", "columns": "src,dst,pdr"}
POSITIONS = {"network": DATA / "intel-lab/mote_locs.txt", "columns": "node,x,y", "root": 1}
TRACE = LINKS | {
    "readings": DATA / "intel-lab/data_2004-03-08_18-24h.txt",
    "readings_columns": "date,time,epoch,moteid,temperature,humidity,light,voltage",
    "node": "moteid",
}
GRENOBLE = {"network": DATA / "topologies/iotlab-grenoble.csv", "root": "14-15-92-00-12-91-b2-ce"}
NINUX = {"network": DATA / "topologies/ninux-netjson.json", "root": "172.16.159.25"}


def answer(label=1, **flags):
    inputs = load_inputs(load_scenario(**flags))
    number, folder = inputs.table.labels.index(label) + 1, Aggregator(inputs.reducer)
    chunks = [Chunk.raw(rounds.get(number, [])) for rounds in inputs.table.by_node.values()]
    return folder.finish(folder.reduce(chunks))


@pytest.mark.parametrize(
    ("flags", "nodes", "unreachable", "directions"),
    [
        (LINKS, 54, 1, 2458),
        (POSITIONS | {"range": 6}, 54, 0, 2 * 91),
        # In exact arithmetic. Plain floats give 2359: they put one pair 2.5000000000000004 apart.
        (GRENOBLE | {"range": 2.5}, 250, 0, 2 * 2360),
        (NINUX, 141, 6, 2 * 191),
    ],
)
def test_networks(monkeypatch, flags, nodes, unreachable, directions):
    meshes, route = [], routing.route
    monkeypatch.setattr(routing, "route", lambda m, keys: meshes.append(m) or route(m, keys))
    network = loader.load_network(load_scenario(**flags))
    assert (len(network), len(network.unreachable)) == (nodes, unreachable)
    assert len(meshes[0].cost) == directions


@pytest.mark.parametrize(
    ("flags", "count", "total"),
    [
        (TRACE, 23551, 581206.9302),
        (TRACE | {"value": "light"}, 23254, 2615837.38),
        (TRACE | {"round": "epoch", "label": 28254}, 43, 1070.9558),
        ({"readings": DATA / "readings/multihop.csv", "node": "mote_id"}, 18760, 518911.25),
        ({"readings": DATA / "readings/sensor-community.csv"}, 515, 7238.6),
    ],
)
def test_readings(flags, count, total):
    result = answer(**{"value": "temperature"} | flags)
    assert (result["count"], result["sum"]) == (count, pytest.approx(total, rel=1e-12))


def test_the_corrupt_line_is_reported_and_left_out(tmp_path, caplog):
    corrupt = (DATA / "intel-lab/data_corrupt_line.txt").read_bytes()
    (tmp_path / "data.txt").write_bytes(corrupt + TRACE["readings"].read_bytes())
    result = answer(**TRACE | {"readings": tmp_path / "data.txt", "value": "temperature"})
    assert (result["count"], result["max"]) == (23551, 62.6772)
    assert "line 1: '65407'" in caplog.text


@pytest.mark.parametrize(("axis", "hertz"), [("x", 118), ("y", 59)])
def test_vibration(axis, hertz):
    file = DATA / "readings/vibration.csv"
    result = answer(readings=file, value=axis, reducer="spectrum", sample_rate=1524.5)
    assert result["peak_hz"] == pytest.approx(hertz, abs=1)
