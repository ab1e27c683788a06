"""A deployed service is changed while readings are owed, on three stand-in hosts."""

import pytest

from basestation.runlog.logfile import read_log
from node_agent.model.names import token
from tests.deploy.cluster.test_cluster import invocations, unit
from tests.deploy.workstation import Workstation

pytestmark = pytest.mark.standins


@pytest.fixture
def workstation(lab, installed, tmp_path):
    workstation = Workstation(lab, installed, tmp_path)
    yield workstation
    workstation.rootward("deploy", "down", "--purge")


@pytest.fixture
def up(workstation):
    def up(places, **job):
        rows = "".join(f"{node},{0 if node else ''}\n" for own in places.values() for node in own)
        (workstation.folder / "tree.csv").write_text(f"node,parent\n{rows}")
        workstation.write_hosts({host: {"nodes": nodes} for host, nodes in places.items()})
        tables = {"network": {"file": "tree.csv", "units": 1}, "schedule": {"scheduler": "all"}}
        tables |= {"readings": {"sensor": "sensor.py:read"}, "run": {"period": 1, "patience": 2}}
        workstation.write("s.toml", job={"reducer": "top-k", **job}, **tables)
        return workstation.deploy("up", "s.toml")

    (workstation.folder / "sensor.py").write_text("def read(node): return int(node)")
    return up


def test_a_job_is_completed_after_its_library_is_no_longer_required(workstation, lab, up):
    places = {"pi1": [0], "pi2": [1]}
    up(places, reducer="quantiles")
    with lab.hosts[1].partitioned():
        owed = workstation.next_round("partial")["slot"]
        lab.hosts[0].sh(f"systemctl stop {unit('base')}")
    up(places, reducer="stats")
    for _ in range(3):
        workstation.next_round("complete")
    folder = workstation.fetch()
    assert not list(read_log(folder / "dropped.jsonl"))
    final = {record["slot"]: record for record in read_log(folder / "late.jsonl")}
    assert final[owed]["status"] == "complete" and "quantiles" in final[owed]["result"]
    assert up(places, reducer="stats")["changes"] == {}


def test_the_log_goes_on_through_a_change_and_other_agents_run_on(workstation, lab, up):
    up({"pi1": [0], "pi2": [1], "pi3": [2]}, k=5)
    folder, before = workstation.fetch(), invocations(lab)
    with lab.hosts[2].partitioned():
        workstation.next_round("partial")
        assert workstation.fetch(status=1) == folder
        # So node 2 still owes these slots when it is removed.
        lab.hosts[0].sh(f"systemctl stop {unit('base')}")
    done = up({"pi1": [0], "pi2": [1, 3]}, k=6)
    assert (done["record"]["result"]["top"], done["record"]["version"]) == ([3, 1, 0], 2)
    after = invocations(lab)
    assert after["pi2", unit(token("1"))] == before["pi2", unit(token("1"))]
    assert not [name for host, name in after if host == "pi3"]
    assert workstation.fetch() == folder
    *_, change = read_log(folder / "changes.jsonl")
    assert change["changes"][:2] == ["added node '3'", "removed node '2'"]
    records = *read_log(folder / "latency.jsonl"), *read_log(folder / "late.jsonl")
    final = {record["slot"]: record for record in records}
    first = min(slot for slot, record in final.items() if record["status"] == "complete")
    for slot in range(first, change["slot"]):
        assert final[slot]["result"]["top"][:2] == [2, 1] and "version" not in final[slot]
    assert not list(read_log(folder / "dropped.jsonl"))
    assert "removed node '2'" in workstation.rootward("explain", folder, "--round", 1).stdout
    assert up({"pi1": [0], "pi2": [1, 3]}, k=6)["changes"] == {}
