import statistics
from pathlib import Path

import pytest

from basestation.calibration import saving
from basestation.calibration.calibrate import MeasuredJob
from basestation.network.loader import load_network
from basestation.network.plan import Plan
from basestation.planning.inputs import build_model, load_inputs
from basestation.scenario.loading import load_scenario, override
from deploy.calibrate import calibrate as calibration
from deploy.calibrate.measure import Measurements
from deploy.hosts.placement import Placement
from emulator.broker import free_port
from node_agent.errors import BadInput
from node_agent.model.rule import RELAY, ROOT, TICKS
from tests.support import rootward

SIZES = {"batch": 100, "reading_bytes": 9.0, "partial_bytes": 50}
COSTS = {"reading_bytes": 9.0, "partial_readings": [100], "partial_bytes": [50.0]}
COSTS |= {"merge_s": [1e-5], "message_s": 1e-4}
LINKS = {("slow", "fast"): (72 / 2e-5, 1e-3), ("fast", "slow"): (72 / 5e-5, 3e-3)}


def converted(scenario, *fast_s):
    """Each job takes those seconds a reading on the fast host, and 40 times that on the slow."""
    hosts = {
        host: [
            MeasuredJob(COSTS | {"reading_s": s * factor}, SIZES | {"seconds": s * factor}, {})
            for s in fast_s
        ]
        for host, factor in (("fast", 1), ("slow", 40))
    }
    placement = Placement("fast", "fast", {"1": "slow", "2": "fast"})
    given = load_inputs(scenario), load_network(scenario), placement, Measurements(hosts, LINKS)
    return calibration.convert(scenario, *given)


@pytest.fixture
def done():
    return converted(load_scenario(nodes=3, shape="chain"), 1e-6)


def test_each_job_gets_its_own_costs_on_each_host(tmp_path):
    jobs = 'jobs = [{name = "a", units = 7}, {name = "b"}]'
    (tmp_path / "s.toml").write_text(f'network = {{nodes = 3, shape = "chain"}}\n{jobs}')
    done = converted(load_scenario(tmp_path / "s.toml"), 1e-6, 3e-6)
    calibration.save(done, tmp_path / "c.toml", tmp_path / "c.csv")
    physical = load_inputs(load_scenario(tmp_path / "c.toml")).model
    paper = load_inputs(load_scenario(tmp_path / "c.toml", timing="paced")).model
    assert [job.units for job in physical.jobs] == [(7, 7, 7), (100, 100, 100)]
    for job, fast_s in enumerate([1e-6, 3e-6]):
        expected = pytest.approx([fast_s, 40 * fast_s, fast_s], rel=1e-3)
        assert [each.costs.reading_s for each in physical.params[job]] == expected
        assert [
            each.compute / TICKS * paper.step_ms / 1000 for each in paper.params[job]
        ] == expected
    assert set(calibration.as_json(done)["measured"]["slow"]) == {"a", "b"}
    assert "slow: 120.000 us to reduce a unit of 'b'" in calibration.describe(done)


def test_the_table_holds_each_hosts_and_links_seconds(done, tmp_path):
    calibration.save(done, tmp_path / "c.toml", tmp_path / "c.csv")
    scenario = load_scenario(tmp_path / "c.toml")
    network, step_s = load_inputs(scenario).model.network, scenario.run.step_ms / 1000
    assert [c * step_s for c in network.c_n] == pytest.approx([1e-6, 4e-5, 1e-6], rel=1e-3)
    assert [t * step_s for t in network.t_n[1:]] == pytest.approx([2e-5, 5e-5], rel=1e-3)
    # Of 1 ms a link, the frame takes a part.
    assert 1e-3 > network.delay[1] > network.delay[2] >= 0
    params = load_inputs(scenario).model.params[0]
    costs = [each.costs for each in params]
    assert [each.reading_s for each in costs] == pytest.approx([1e-6, 4e-5, 1e-6], rel=1e-3)
    assert costs[1].byte_s == pytest.approx(2e-5 / 9 * 1448 / 1514, rel=0.1)


@pytest.mark.parametrize(
    ("medium", "bits_s"),
    [("separate", 2e5), ("802.15.4", 6e4), ("wifi", 4e5), ("wifi", 1.5e6), ("wifi", 2e7)],
)
def test_the_model_carries_what_was_measured(medium, bits_s):
    scenario = load_scenario(nodes=2, medium=medium)
    job = MeasuredJob(COSTS | {"reading_s": 0.0}, SIZES | {"seconds": 1e-9}, {})
    measured = Measurements({"a": [job], "b": [job]}, {("b", "a"): (bits_s, 0.002)})
    given = load_inputs(scenario), load_network(scenario), Placement("a", "a", {"1": "b"})
    done = calibration.convert(scenario, *given, measured)
    whole_packets = override(done.scenario, packet=2000)
    models = (build_model(whole_packets, done.network, [(0, n)]) for n in (4000, 24_000))
    few, many = (
        statistics.fmean(model.scorer().predict(Plan.of([ROOT, RELAY]), range(101, 201))[0])
        for model in models
    )
    seconds = (many - few) * done.scenario.run.step_ms / 1000
    assert 20_000 * 72 / seconds == pytest.approx(bits_s, rel=0.05)


def test_only_untouched_files_of_ours_are_replaced(done, tmp_path):
    def targets(out, sources=()):
        return saving.targets(tmp_path / out, load_scenario(), sources, force=False)

    file, table = targets("c.csv")
    calibration.save(done, file, table)
    assert targets("c.toml") == (file, table)
    with pytest.raises(BadInput, match="is an input"):
        targets("c.toml", [Path(file)])
    table.write_text(table.read_text() + "3,2,1,1,1\n")
    with pytest.raises(BadInput, match="--force"):
        targets("c.toml")


def test_hosts_take_the_place_of_guesses(tmp_path):
    assert "--hosts" in rootward("calibrate", cwd=tmp_path, status=2).stderr
    both = rootward("calibrate", "--hosts=hosts.toml", "--slowdown=4", cwd=tmp_path, status=2)
    assert "leave out --slowdown" in both.stderr


def test_a_live_sensor_needs_its_units(tmp_path):
    (tmp_path / "sensor.py").write_text("def read(node): return [1] * 700")
    (tmp_path / "config").touch()
    host = f'{{ssh = "127.0.0.1", port = {free_port()}}}'
    (tmp_path / "hosts.toml").write_text(f'ssh_config = "config"\n[hosts]\na = {host}')
    (tmp_path / "s.toml").write_text('[network]\nnodes = 3\n[readings]\nsensor = "sensor.py:read"')
    command = "calibrate", "s.toml", "--hosts=hosts.toml"
    how = {"cwd": tmp_path, "env": {"XDG_STATE_HOME": str(tmp_path)}}
    assert "--units" in rootward(*command, status=2, **how).stderr
    assert "enable SSH" in rootward(*command, "--units=100", status=1, **how).stderr
