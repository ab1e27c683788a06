import csv
import subprocess
from dataclasses import replace

import pytest

from deploy.hosts.hosts_file import Host
from deploy.install.changes import Phase, to_remove, to_run
from deploy.services.units import files_of
from node_agent.model.names import token
from tests.deploy.samples import CLUSTER, FRESH, PATHS, running, services
from tests.support import REPOSITORY


def abouts(wanted, facts):
    return [step.about for step in to_run(PATHS, wanted, facts)]


def starts(before, after):
    steps = (step for host in after for step in to_run(PATHS, after[host], running(before[host])))
    return [step.about for step in steps if Phase.WRITE < step.phase < Phase.TIDY]


def test_the_same_scenario_again_changes_nothing(tmp_path):
    first, second = (services(tmp_path, nodes=6) for _ in range(2))
    for host in first:
        assert abouts(first[host], FRESH)
        assert abouts(second[host], running(first[host])) == []


@pytest.mark.parametrize(
    ("flags", "started"),
    [
        ({"scheduler": "hold-all"}, ["restart the basestation"]),
        ({"reducer": "top-k"}, ["restart the basestation"]),
        ({"max_message_kb": 16}, ["restart the broker", "restart the basestation"]),
        ({"nodes": 6}, ["restart the broker", "restart the basestation", "start node '5'"]),
    ],
)
def test_only_affected_services_restart(tmp_path, flags, started):
    assert (
        starts(services(tmp_path, nodes=5), services(tmp_path, **{"nodes": 5} | flags)) == started
    )


def test_a_run_that_broke_off_after_writing_still_restarts(tmp_path):
    wanted = services(tmp_path, nodes=2)["b"]
    assert abouts(wanted, replace(running(wanted), stamps={})) == ["start node '1'"]


def test_a_key_that_others_can_read_is_written_again(tmp_path):
    wanted = services(tmp_path, nodes=2)["b"]
    files = {path: seal.replace(" 600 ", " 644 ") for path, seal in running(wanted).files.items()}
    found = abouts(wanted, replace(running(wanted), files=files))
    assert found == ["write 1 file of node '1'", "restart node '1'"]


def test_a_node_that_moves_is_removed_and_its_old_credential_opens_nothing(tmp_path):
    before = services(tmp_path, nodes=4)
    moved = replace(CLUSTER, hosts=(Host("a", "a"), Host("b", "b", nodes=("3",))))
    after = services(tmp_path, moved, nodes=4)
    (step, *_) = to_run(PATHS, after["b"], running(before["b"]))
    assert f"disable --quiet --now {PATHS.unit(token('1'))}\n" in step.script
    old, new = (set(each["a"][0].files["acl"].splitlines()) for each in (before, after))
    (revoked,) = old - new
    assert revoked.startswith(f"user {token('1')}".encode())


def test_users_text_and_keys_reach_no_script_or_unit(tmp_path):
    odd = "$(touch x)\nExecStart=%h'"
    with (tmp_path / "tree.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("node", "parent"), ("root", ""), (odd, "root")])
    cluster = replace(CLUSTER, hosts=(Host(f"{odd}!", "a"),))
    broker = "mqtt://touch%20y:hunter2@broker.invalid"
    (wanted,) = services(
        tmp_path, cluster, network=str(tmp_path / "tree.csv"), broker=broker
    ).values()
    files = {path: file for each in wanted for path, file in files_of(PATHS, each).items()}
    steps = [*to_run(PATHS, wanted, FRESH), *to_remove(PATHS, running(wanted), purge=True)]
    units = [file.data.decode() for path, file in files.items() if path.endswith(".service")]
    for text in (*files, *units, *(step.script for step in steps)):
        assert not any(word in text for word in ("touch x", "touch y", "hunter2"))
    for step in steps:
        subprocess.run(["sh", "-n"], input=step.script.encode(), check=True)
    assert [file.mode for file in files.values() if b"hunter2" in file.data] == [0o600] * 2
    assert wanted[0].files["node"] == odd.encode()


def test_a_node_gets_only_its_own_readings(tmp_path):
    (tmp_path / "data.csv").write_text("node,value\n0,alpha\n1,beta\n2,gamma\n")
    (tmp_path / "own.py").write_text(
        "class Own:\n text = True\n def lift(s, x): return 1\n"
        " def merge(s, a, b): return a + b\n def finish(s, a): return a\n"
    )
    flags = {"readings": str(tmp_path / "data.csv"), "node": "node", "value": "value"}
    (agent,) = services(tmp_path, nodes=3, reducer=f"{tmp_path}/own.py:Own", **flags)["b"]
    held = b"".join(agent.files.values())
    assert [word for word in (b"alpha", b"beta", b"gamma") if word in held] == [b"beta"]
    assert agent.files["reducer.py"] == (tmp_path / "own.py").read_bytes()


def test_only_a_sensor_opens_the_hardware(tmp_path):
    def unit(**flags):
        (agent,) = services(tmp_path, nodes=2, **flags)["b"]
        return files_of(PATHS, agent)[f"/etc/systemd/system/{PATHS.unit(agent.name)}"].data

    (tmp_path / "sensor.py").write_text("def read(node): return 1")
    assert b"PrivateDevices=yes" in unit()
    live = unit(sensor=f"{tmp_path}/sensor.py:read")
    assert b"SupplementaryGroups=gpio\n" in live
    assert b"PrivateDevices" not in live


def test_each_agent_and_the_basestation_get_a_distributed_scheduler(tmp_path):
    example = REPOSITORY / "examples/schedulers/distributed.py"
    hosts = services(tmp_path, nodes=3, scheduler=f"{example}:ByShare").values()
    programs = [each for host in hosts for each in host if each.environment]
    assert [each.files["scheduler.py"] for each in programs] == [example.read_bytes()] * 3
    for each in programs:
        told = each.files.get("arguments") or each.files["setup"]
        assert f"/{each.name}/scheduler.py:ByShare".encode() in told
