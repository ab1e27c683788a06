import pytest

from basestation.calibration.calibrate import calibrate
from basestation.planning.groups import count_groups, groups_among
from basestation.planning.inputs import load_inputs
from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario
from node_agent.model.partials import partial_of
from tests.support import rootward

JOB = {"reducer": "histogram", "bins": 500, "low": 0, "high": 40}
COSTS = {"reading_s": 1e-6, "merge_s": 1e-4, "message_s": 0, "reading_bytes": 9}
COSTS |= {"partial_readings": 1, "partial_bytes": 500, "link_rate": "100kbit/s"}


def largest_partials(model):
    """As the `local` scheduler knows them."""
    nodes = zip(model.network.ids, model.params[0], model.network.load, strict=True)
    return {node: partial_of(own.costs.partials, load) for node, own, load in nodes}


def test_a_partial_follows_the_groups_of_its_subtree(tmp_path):
    rows = "r,,hall", "a,r,x", "b,r,hall", "a1,a,y", "a2,a,z", "b1,b,hall", "b2,b,hall"
    (tmp_path / "n.csv").write_text("\n".join(["node,parent,room", *rows]))
    keys = {"network": tmp_path / "n.csv", "group": "room", "group_counts": [1, 2]}
    prepared = prepare(load_scenario(scheduler="hold-all", **keys, **JOB, **COSTS))
    partials = largest_partials(prepared.model)
    assert [partials[node] for node in ("a1", "a", "b", "r")] == [
        pytest.approx((500 * groups, 1e-4 * groups)) for groups in (1, 3, 1, 4)
    ]
    assert prepared.schedule.trace().tally.size == pytest.approx(8 * 500, rel=0.1)
    (tmp_path / "packed").write_bytes(pack_run(prepared))
    assert largest_partials(unpack_run(tmp_path / "packed").model) == partials


@pytest.mark.parametrize(("held", "of_twelve"), [("ab", 2), ("{}", 12), ("a{}", 13)])
def test_groups_are_extrapolated_from_a_few_nodes(held, of_twelve):
    counts = count_groups([set(held.format(node)) for node in range(5)])
    assert groups_among(counts, 12) == of_twelve


def test_each_nodes_stream_shows_its_groups(tmp_path):
    body = "import time\ndef read(node):\n    while True: time.sleep(0.002); yield node, 7.0\n"
    (tmp_path / "s.py").write_text(body + "read.stream = True\n")
    flags = [f"--{name}={value}" for name, value in JOB.items()]
    flags += "--nodes=4", "--shape=chain", "--sensor=s.py:read", "--group=g", "--period=0.1"
    rootward("calibrate", *flags, "--link-rate=100kbit/s", cwd=tmp_path)
    scenario = load_scenario(tmp_path / "calibrated.toml")
    assert scenario.run.period == scenario.job.units_period == 0.1
    sizes = [size for size, _ in largest_partials(load_inputs(scenario).model).values()]
    assert sizes == pytest.approx([4 * 508, 3 * 508, 2 * 508, 508], rel=0.02)


@pytest.mark.soak
def test_synthetic_nodes_share_their_groups():
    scenario = calibrate(load_scenario(nodes=5, group="g", **JOB), "1Mbit/s").scenario
    sizes = [size for size, _ in largest_partials(load_inputs(scenario).model).values()]
    assert sizes == pytest.approx([4 * 508] * 5, rel=0.02)
