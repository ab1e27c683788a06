"""The Pi guide's alarm, from the series that its alert reads to the raw samples."""

import csv
import shlex
import tomllib

import pytest

from basestation.runlog.logfile import read_log
from tests.deploy.standins import until
from tests.deploy.workstation import Workstation
from tests.pages import blocks, files

pytestmark = pytest.mark.standins

GUIDE = "docs/guides/pis.md"
SCRAPE = (
    "import urllib.request as u; print(u.urlopen('http://127.0.0.1:9464/metrics').read().decode())"
)


@pytest.fixture
def workstation(lab, installed, tmp_path):
    workstation = Workstation(lab, installed, tmp_path)
    yield workstation
    workstation.rootward("deploy", "down", "--purge")


def test_an_alarm_leads_to_its_samples(workstation, lab):
    folder, shown = workstation.folder, files(GUIDE)
    for name in ("sensor.py", "tree.csv"):
        (folder / name).write_text(shown[name])
    bridge = tomllib.loads(shown["bridge.toml"])
    alarm = tomllib.loads(blocks(GUIDE, "toml")[-1])["jobs"]
    # The stand-ins have no NumPy for the spectrum, and no InfluxDB.
    bridge |= {"jobs": [bridge["jobs"][1], *alarm], "outputs": {"prometheus": 9464}}
    bridge["run"] |= {"period": 2, "patience": 2}
    workstation.write("bridge.toml", **bridge)
    workstation.write_hosts({"pi1": {}, "pi2": {"nodes": ["pi2", "pi4"]}, "pi3": {}})
    workstation.deploy("up", "bridge.toml")
    workstation.rootward("deploy", "fetch", "--out", "runs/pis")

    def alerting():
        lines = lab.hosts[0].sh(f"python3 -c {shlex.quote(SCRAPE)}").stdout.splitlines()
        words = "rootward_result_node{", 'field="nodes_above"', 'node="pi3"'
        return any(all(word in line for word in words) for line in lines)

    def rows(name):
        with (folder / name).open(newline="") as file:
            return list(csv.DictReader(file))

    until(alerting, 60, "the alert's series")
    # The fetched spools end before this slot.
    record = workstation.next_round("complete")
    *_, fetch, replay = "".join(blocks(GUIDE, "sh")).splitlines()
    # The log's first slots may have begun before the streams did.
    workstation.rootward(*shlex.split(fetch)[1:], status=None)
    hot = [row for row in rows("alarm.csv") if row["slot"] == str(record["slot"])]
    assert hot and all(row["node"] == "pi3" and float(row["value"]) > 20 for row in hot)
    workstation.rootward(*shlex.split(replay)[1:])

    everyone = "samples", "runs/pis", "--slot", record["slot"], "--csv", "slot.csv"
    workstation.rootward(*everyone)
    workstation.rootward("simulate", "bridge.toml", "--readings", "slot.csv", "--out", "again")
    (again,) = read_log(folder / "again/latency.jsonl")
    assert again["result"]["heat"] == record["result"]["heat"]
    whole = rows("slot.csv")
    with lab.hosts[2].partitioned():
        assert "node 'pi3', slot" in workstation.rootward(*everyone, status=1).stderr
    assert rows("slot.csv") == [row for row in whole if row["node"] != "pi3"]
    workstation.deploy("down")
    workstation.rootward("deploy", "fetch", "--out", "runs/pis")
    workstation.rootward(*everyone)
    assert rows("slot.csv") == whole
