"""`simulate` and `sweep` on the file that will be deployed: two jobs, a live sensor and faults."""

import pytest

import rootward

SCENARIO = """
network = {nodes = 5, shape = "chain"}
schedule = {scheduler = "hold-all"}
readings = {sensor = "sensor.py:read", valid_range = [100, 200]}
run = {step_ms = 1, period = 60}
jobs = [{name = "a", units = 3, channel = "x"}, {name = "b", units = 50}]
"""


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "sensor.py").write_text("import a_driver_that_only_the_nodes_have")
    (tmp_path / "s.toml").write_text(SCENARIO)
    return rootward.load_scenario(tmp_path / "s.toml")


def test_a_live_sensor_gives_way_to_synthetic_readings_and_a_node_can_die(scenario, tmp_path):
    dying = rootward.override(scenario, faults="kill node=2 round=2 duration=30")
    records = rootward.simulate(dying, tmp_path / "run").records
    assert [record["missing"] for record in records] == [[], ["2"], []]
    assert [record["result"]["a"]["count"] for record in records] == [15, 12, 15]
    assert [record["result"]["b"]["count"] for record in records] == [250, 200, 250]
    assert all("synthetic" in record["hints"][-1] for record in records)


@pytest.mark.parametrize(
    "faults", [[], ["kill node=2 round=2 duration=30", "slow node=1 round=1 factor=3"]]
)
def test_a_sweep_has_the_rounds_that_simulate_has(scenario, faults, tmp_path, caplog):
    scenario = rootward.override(scenario, faults=faults)
    rows = rootward.sweep(scenario, {"c_n": [4]}, out=tmp_path / "sweep.csv", jobs=1)
    assert "its results are synthetic" in caplog.text
    records = rootward.simulate(scenario, tmp_path / "run").records
    for column in "status", "predicted_s", "latency_steps" if faults else "predicted_steps":
        assert [row[column] for row in rows] == pytest.approx([each[column] for each in records])


def test_both_refuse_a_fault_that_cannot_strike(scenario, tmp_path):
    scenario = rootward.override(scenario, faults="kill node=9 round=1")
    with pytest.raises(rootward.BadInput, match="fault 1"):
        rootward.simulate(scenario, tmp_path / "run")
    with pytest.raises(rootward.BadInput, match="fault 1"):
        rootward.sweep(scenario, {"c_n": [4]}, out=tmp_path / "sweep.csv", jobs=1)
    assert not (tmp_path / "run").exists()
