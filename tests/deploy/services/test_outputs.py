import pytest

from basestation.planning.prepared import prepare
from basestation.scenario.loading import load_scenario
from deploy.services.access import Route
from deploy.services.outputs import check_outputs, note_local_outputs
from deploy.services.units import files_of
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker
from tests.deploy.samples import PATHS, services


def test_only_the_basestation_changes_and_only_root_reads_the_token(tmp_path):
    (tmp_path / "token").write_text("s3cret")
    keys = {"influxdb": "http://db.invalid/write?db=x", "influxdb_token_file": tmp_path / "token"}
    before, after = (
        services(tmp_path, nodes=3),
        services(tmp_path, nodes=3, prometheus=9464, **keys),
    )
    (changed,) = [each for host in after for each in after[host] if each not in before[host]]
    assert changed.name == "base"
    assert "prometheus-client" in [wheel.project for wheel in changed.environment.bundle.wheels]
    files = files_of(PATHS, changed).values()
    assert [file.mode for file in files if b"s3cret" in file.data] == [0o600]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"prometheus": 80}, "from 1024"),
        ({"home_assistant": "mqtts://a.invalid:18883"}, "own broker"),
        ({"home_assistant_username": "sam"}, "no home_assistant"),
        ({"influxdb": "http://db.invalid/write?db=x", "influxdb_token_file": "absent"}, "absent"),
    ],
)
def test_what_cannot_work_is_refused_on_the_workstation(keys, said):
    prepared = prepare(load_scenario(nodes=2, scheduler="all", **keys))
    with pytest.raises(BadInput, match=said):
        check_outputs(prepared, Route(Broker("a.invalid", 18883, tls=True), "a"))


@pytest.mark.parametrize(
    ("key", "local", "remote"),
    [
        ("prometheus", 9464, "0.0.0.0:9464"),
        ("influxdb", "http://127.0.0.1:8086/write?db=x", "http://db.invalid/write?db=x"),
        ("home_assistant", "mqtt://LocalHost", "mqtt://home.invalid"),
    ],
)
def test_a_loopback_address_is_said_to_mean_the_basestations_host(caplog, key, local, remote):
    caplog.set_level("INFO", "rootward")
    for address in (remote, local):
        note_local_outputs(load_scenario(nodes=2, **{key: address}).outputs, "pi1")
        assert len(caplog.messages) == (address == local)
    assert key in caplog.text and "on 'pi1'" in caplog.text
