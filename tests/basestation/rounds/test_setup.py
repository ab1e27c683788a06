"""Defaults of a service, and what a record says of readings that were left out."""

from pathlib import Path

import pytest

from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.prepared import prepare
from basestation.scenario.keys import KEYS
from node_agent.sensors.sensor import sensor_digest
from rootward import BadInput, emulate, load_scenario, simulate
from tests.support import rootward

CUT_OFF = {"network": "links.csv", "root": "r", "scheduler": "all", "rounds": 1}
SMALL = {"nodes": 2, "scheduler": "all"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.py").write_text("def read(node):\n    return [1]\n")
    Path("links.csv").write_text("src,dst\na,r\nb,r\nr,far\n")


@pytest.mark.parametrize(
    ("keys", "service", "timing"),
    [
        ({"sensor": "s.py:read"}, True, "real"),
        ({"sensor": "s.py:read", "timing": "paced"}, True, "paced"),
        ({"sensor": "s.py:read"}, False, "paced"),
        ({}, True, "paced"),
    ],
)
def test_a_service_adds_no_sleeps_to_a_live_sensor(keys, service, timing):
    assert prepare(load_scenario(**SMALL, **keys), service=service).config.timing == timing


def test_the_sensors_code_is_in_the_terms_but_starts_no_new_log():
    scenario = load_scenario(**SMALL, sensor="s.py:read")
    old = prepare(scenario)
    Path("s.py").write_text("def read(node):\n    return [2]\n")
    new = prepare(scenario)
    assert old.config.dataset != new.config.dataset == sensor_digest("s.py:read")
    assert old.fingerprint == new.fingerprint
    Path("packed").write_bytes(pack_run(new))
    Path("s.py").unlink()
    assert unpack_run(Path("packed")).config == new.config


def test_the_sensors_name_is_in_the_terms_but_starts_no_new_log():
    temp, hum = (prepare(load_scenario(**SMALL, sensor=f"s.py:{n}")) for n in ("temp", "hum"))
    assert temp.config != hum.config and temp.fingerprint == hum.fingerprint


def test_a_live_node_with_no_path_is_missing():
    (record,) = emulate(load_scenario(**CUT_OFF, sensor="s.py:read", timing="real")).records
    assert (record["status"], record["missing"], record["result"]["count"]) == (
        "partial",
        ["far"],
        3,
    )
    assert record["hints"] == ["no path to the root: 'far'"]


def test_a_node_with_no_path_makes_no_synthetic_readings_and_is_named():
    (record,) = simulate(load_scenario(**CUT_OFF, units=5)).records
    assert (record["status"], record["result"]["count"]) == ("complete", 15)
    assert record["hints"] == ["no path to the root, so no readings made: 'far'"]


@pytest.mark.parametrize(
    ("known", "unknown", "window"),
    [
        (("1", "2"), ("2", "2.0", "7"), None),
        (("a", "b"), ("b", "b", "c"), None),
        (("10", "20"), ("21", "29", "junk"), 10),
        (("13/01/2024 10:00", "01/02/2024 10:00"), ("01/02/2024 10:05",) * 2 + ("",), "1h"),
    ],
)
def test_rows_of_unknown_nodes_are_counted_in_their_round(known, unknown, window):
    rows = [f"0,{at},1" for at in known] + [f"=x,{at},oops" for at in unknown]
    Path("r.csv").write_text("\n".join(["node,round,value", *rows]))
    scenario = load_scenario(**SMALL, readings="r.csv", window=window)
    first, second = simulate(scenario, "run").records
    assert "unknown_rows" not in first
    assert (second["unknown_rows"], second["unknown_nodes"]) == (2, ["=x"])
    assert Path("run/unknown_nodes.csv").read_text() == "node,rows\n'=x,3\n"
    Path("packed").write_bytes(pack_run(prepare(scenario)))
    assert unpack_run(Path("packed")).table.unknown.by_round == {2: [2, ["=x"]]}


def test_many_unknown_nodes_leave_a_record_small():
    Path("r.csv").write_text("node,value\n0,1\n" + "".join(f"{n:x>300},1\n" for n in range(500)))
    (record,) = simulate(load_scenario(**SMALL, readings="r.csv"), "run").records
    assert record["unknown_rows"] == 500
    assert Path("run/latency.jsonl").stat().st_size < 2000
    assert len(Path("run/unknown_nodes.csv").read_text().splitlines()) == 501


@pytest.mark.parametrize(("rounds", "told"), [(1000, True), (2, False), (None, False)])
def test_more_rounds_than_a_table_has_get_a_notice(caplog, rounds, told):
    Path("r.csv").write_text("round,value\n1,1\n2,1\n")
    prepare(load_scenario(**SMALL, readings="r.csv", rounds=rounds))
    assert ("has only 2 rounds" in caplog.text) == told


def is_numeric(key):
    try:
        key.check("nonsense")
    except ValueError as error:
        return "number" in str(error)
    return False


@pytest.mark.parametrize("key", [key.flags[0] for key in KEYS if is_numeric(key)])
def test_no_number_is_endless(key):
    for value in ("nan", "inf", "-inf", "1e999", "1e305", 10**400):
        with pytest.raises(BadInput, match="cannot be"):
            load_scenario(**{key: value})


def test_the_wait_for_agents_is_a_finite_number():
    assert "--wait" in rootward("basestation", "--wait", "nan", status=2).stderr


def test_a_period_is_0_or_long_enough_to_divide_by():
    assert load_scenario(period=0).run.period == 0
    with pytest.raises(BadInput, match="give 0, or"):
        load_scenario(period="1e-320")
