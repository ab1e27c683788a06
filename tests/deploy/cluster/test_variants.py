"""Other brokers, readings and hosts, on the stand-ins."""

import csv
import json
import shlex
import shutil
import sys
import tomllib
from urllib.parse import urlencode

import pytest

from deploy.hosts.pki import CertificateAuthority
from node_agent.model.names import token
from node_agent.spool.entries import Entry
from node_agent.spool.frames import frames
from tests.deploy.standins import until
from tests.deploy.workstation import Workstation
from tests.support import REPOSITORY, needs, records

pytestmark = pytest.mark.standins

QUICK = {"timing": "real", "period": 0.5}
ODD = ["r o'ot", "$(touch /odd)", 'a"b\\%n', "two\nlines", "-rf", "+/#", "Küche"]
PASSWORD = "correct horse #1"
THEIR_BROKER = """\
per_listener_settings true
listener 8883
certfile /etc/mosquitto/certs/server.pem
keyfile /etc/mosquitto/certs/server.pem
password_file /etc/mosquitto/passwords
listener 8884
certfile /etc/mosquitto/certs/server.pem
keyfile /etc/mosquitto/certs/server.pem
cafile /etc/mosquitto/certs/ca.crt
require_certificate true
use_identity_as_username true
"""


@pytest.fixture
def workstation(lab, installed, tmp_path):
    workstation = Workstation(lab, installed, tmp_path)
    workstation.write_hosts({"pi1": "pi1", "pi2": "pi2"})
    yield workstation
    workstation.write_hosts({host.name: host.name for host in lab.hosts})
    workstation.rootward("deploy", "down", "--purge")


@pytest.fixture
def theirs(lab, tmp_path):
    """The user's own system-wide Mosquitto, on the third host."""
    host, authority = lab.hosts[2], CertificateAuthority(tmp_path / "theirs")
    host.sh("apt-get -qq update; apt-get -qq install --no-install-recommends mosquitto")
    folder = host.root / "etc/mosquitto"
    (folder / "conf.d/theirs.conf").write_text(THEIR_BROKER)
    (folder / "certs/server.pem").write_bytes(authority.server([host.address]).read_bytes())
    (folder / "certs/ca.crt").write_bytes(authority.ca_file.read_bytes())
    host.sh(f"mosquitto_passwd -c -b /etc/mosquitto/passwords sam '{PASSWORD}'")
    host.sh("systemctl restart mosquitto")
    yield authority
    host.sh("apt-get -qq purge mosquitto; rm -rf /etc/mosquitto")


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def test_a_table_and_an_own_reducer_with_odd_names(workstation, lab):
    parents = ["", *ODD[:3], *ODD[:3]]
    write_rows(
        workstation.folder / "tree.csv", [("node", "parent"), *zip(ODD, parents, strict=True)]
    )
    rows = [(node, n, i - 2.5 * n) for i, node in enumerate(ODD) for n in (1, 2, 3)]
    write_rows(workstation.folder / "data.csv", [("node", "round", "value"), *rows])
    shutil.copy(REPOSITORY / "examples/reducer.py", workstation.folder / "my $reducer.py")
    workstation.write_hosts(
        {"`touch /odd`; '": "pi1", "-x %H\n": {"ssh": "pi2", "nodes": ODD[1:5]}}
    )
    workstation.write(
        "odd.toml",
        network={"file": "tree.csv"},
        job={"reducer": "my $reducer.py:Frost"},
        readings={"file": "data.csv", "node": "node", "round": "round", "value": "value"},
        run=QUICK | {"name": "odd"},
    )
    workstation.deploy("up", "odd.toml")
    until(
        lambda: "basestation finished" in workstation.rootward("deploy", "status").stdout, 60, "end"
    )
    folder = workstation.fetch()
    emulated = records(workstation.rootward("emulate", folder / "scenario.toml", "--json").stdout)
    real = records((folder / "latency.jsonl").read_text())
    assert [record["result"] for record in real] == [record["result"] for record in emulated]
    assert [record["result"]["count"] for record in real] == [len(ODD)] * 3
    assert not any((host.root / "odd").exists() for host in lab.hosts)
    assert workstation.deploy("up", "odd.toml")["changes"] == {}
    workstation.deploy("up", "odd.toml", "--new-log")
    assert workstation.fetch() != folder


def test_a_sensor_with_a_library_and_a_host_that_leaves(workstation, lab):
    (workstation.folder / "sensor.py").write_text(
        "def read(node):\n    import gadget\n    return [gadget.READING]\n"
    )
    # A library as apt would install it, of which there is no wheel.
    for host in lab.hosts:
        (info := host.root / "usr/lib/python3/dist-packages/gadget-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: gadget\nVersion: 1\n")
        (info.parent / "gadget.py").write_text(f"READING = {host.number}")
    libraries = {"requires": ["gadget"], "system_packages": True}
    workstation.write_hosts({"pi1": {"nodes": [0, 2]}, "pi2": {"nodes": [1, 3]}}, **libraries)
    workstation.write(
        "live.toml",
        network={"nodes": 4, "units": 1},
        job={"reducer": "quantiles", "quantiles": [0, 1]},
        readings={"sensor": "sensor.py:read"},
        run=QUICK,
    )

    def extremes():
        result = workstation.deploy("up", "live.toml")["record"]["result"]
        return [round(value) for value in result["quantiles"].values()]

    assert extremes() == [1, 2]
    first = {"ssh": lab.hosts[0].address, "nodes": [0, 2]}
    workstation.write_hosts({"pi1": first, "pi3": {"nodes": [1, 3]}}, **libraries)
    assert extremes() == [1, 3]
    assert not (lab.hosts[1].root / "opt/rootward").exists()


def test_spools_outlast_every_change_but_a_purge(workstation, lab):
    def spooled(folder):
        """The nodes whose readings are there, by the folder of their host."""
        found = {}
        for path in folder.rglob("*.spool"):
            with path.open("rb") as file:
                _, first = next(frames(file.fileno()))
            [readings] = Entry.unpacked(first).batch().readings
            found.setdefault(path.parent.name, set()).update(readings)
        return found

    (workstation.folder / "sensor.py").write_text("def read(node): return int(node)")
    sensor = {"sensor": "sensor.py:read"}
    workstation.write("s.toml", network={"units": 1}, readings=sensor, run={"period": 0.5})
    workstation.write_hosts({"pi1": {"nodes": [0, 1]}, "pi2": {"nodes": [2, 3]}})
    assert workstation.deploy("up", "s.toml", "--nodes", 4)["record"]["latency_steps"] is None
    # What an agent leaves in memory is there for the next.
    pi2 = lab.hosts[1]
    unit = pi2.sh("ls /run/private").stdout.split()[0]
    mark = f"/run/{unit}/mark"
    assert pi2.sh(f"touch {mark}; systemctl restart {unit}; ls {mark}").stdout.strip() == mark
    # Node 1 and node 2 move, node 3 is removed, and a host leaves.
    workstation.write_hosts({"pi1": {"nodes": [0]}, "pi3": {"nodes": [1, 2]}})
    workstation.deploy("up", "s.toml", "--nodes", 3)
    workstation.rootward("deploy", "down")
    assert "rootward" not in pi2.sh("ls /run /run/private").stdout
    expected = {token("pi1"): {1}, token("pi2"): {2, 3}, token("pi3"): {1, 2}}
    assert spooled(workstation.fetch()) == expected | {"spool": {0}}
    workstation.rootward("deploy", "fetch", "--all", "--out", "all")
    assert spooled(workstation.folder / "all/default-spool") == expected
    workstation.rootward("deploy", "down", "--purge")
    assert not any((host.root / "var/lib/private/rootward").exists() for host in lab.hosts)


def test_a_sensors_paced_log_goes_on_until_a_new_one_is_asked_for(workstation):
    (workstation.folder / "sensor.py").write_text("def read(node): return 1")
    network, sensor = {"nodes": 3, "units": 1}, {"sensor": "sensor.py:read"}
    workstation.write("s.toml", network=network, readings=sensor, run={"period": 0.5})
    workstation.write_hosts({f"pi{node + 1}": {"nodes": [node]} for node in range(3)})
    first = workstation.deploy("up", "s.toml", "--timing", "paced")["record"]
    paced = workstation.fetch()
    assert workstation.deploy("up", "s.toml")["record"]["number"] > first["number"]
    assert workstation.fetch() == paced
    assert workstation.deploy("up", "s.toml", "--new-log")["record"]["latency_steps"] is None
    workstation.rootward("deploy", "fetch", "--all", "--out", "all")
    assert len(list(workstation.folder.glob("all/*/latency.jsonl"))) == 2


def test_a_run_that_ended_without_a_host_is_run_again(workstation, lab):
    workstation.write(
        "s.toml", network={"nodes": 4}, run=QUICK | {"period": 10, "rounds": 2, "patience": 1}
    )
    workstation.deploy("up", "s.toml")
    lab.hosts[1].sh("systemctl stop 'rootward-*'")
    log = lab.hosts[0].root / "var/lib/private/rootward/default/base/current/latency.jsonl"
    until(lambda: log.read_text().count("\n") == 2, 60, "end")
    assert workstation.deploy("status", status=1)["record"]["status"] == "partial"
    assert workstation.deploy("up", "s.toml")["record"]["result"]["count"] == 400
    workstation.rootward("deploy", "fetch", "--all")
    assert len(list(workstation.folder.glob("runs/*/latency.jsonl"))) == 2


def test_our_broker_runs_beside_the_users(workstation, lab, theirs):
    pid = "systemctl show -p MainPID mosquitto"
    before = lab.hosts[2].sh(pid).stdout
    workstation.write_hosts({"pi1": "pi1", "pi3": "pi3"}, broker="pi3", broker_port=8883)
    (problem,) = workstation.deploy("check", status=1)["pi3"]
    assert "choose another broker_port" in problem["fix"]
    workstation.write_hosts({"pi1": "pi1", "pi3": "pi3"}, broker="pi3")
    done = workstation.deploy("up", "--nodes", 4, "--timing", "real")
    assert done["record"]["result"]["count"] == 400
    workstation.rootward("deploy", "down")
    assert lab.hosts[2].sh(pid).stdout == before != "MainPID=0\n"


def test_the_users_broker_by_password_and_by_certificate(workstation, lab, theirs, tmp_path):
    url = f"mqtts://{lab.hosts[2].address}"
    (tmp_path / "password").write_text(PASSWORD + "\n")
    (tmp_path / "wrong").write_text("wrong")
    workstation.write("s.toml", network={"nodes": 4}, run=QUICK | {"ca_file": str(theirs.ca_file)})
    by_password = "s.toml", "--broker", url, "--username", "sam", "--password-file"
    assert (
        "username" in workstation.rootward("deploy", "up", *by_password, "wrong", status=2).stderr
    )
    stranger = "--ca-file", CertificateAuthority(tmp_path / "stranger").ca_file
    refused = workstation.rootward("deploy", "up", *by_password, "password", *stranger, status=2)
    assert "ca_file" in refused.stderr
    assert workstation.deploy("up", *by_password, "password")["record"]["result"]["count"] == 400
    folder = workstation.fetch()
    assert not any(PASSWORD in path.read_text() for path in folder.iterdir())
    assert "password_file" not in tomllib.loads((folder / "scenario.toml").read_text())["run"]
    for host in lab.hosts[:2]:
        assert PASSWORD not in host.sh("journalctl -q; cat /proc/[0-9]*/cmdline; true").stdout
        found = host.sh(f"grep -rl '{PASSWORD}' /etc /opt /var/lib | xargs stat -c %a").stdout
        assert set(found.split()) == {"600"}
    by_certificate = "s.toml", "--broker", f"{url}:8884", "--cert-file", theirs.client("sam")
    assert workstation.deploy("up", *by_certificate)["record"]["result"]["count"] == 400
    assert lab.hosts[1].sh("find /etc/rootward -name password").stdout == ""


def test_check_names_each_failure_with_its_fix(workstation, lab):
    config = workstation.folder / "config"
    config.write_text(
        f"Host new\n HostName {lab.hosts[2].address}\n HostKeyAlias new\n"
        f"Host locked\n HostName {lab.hosts[2].address}\n User nobody\n{lab.ssh_config.read_text()}"
    )
    hosts = {"pi1": {"address": "localhost"}, "pi2": {}, "twin": {"ssh": "pi2"}}
    hosts |= {"new": {}, "locked": {}}
    workstation.write("hosts.toml", ssh_config="config", hosts=hosts)
    found = workstation.deploy("check", status=1)
    assert found["pi1"] == []
    assert "`address`" in found["pi2"][0]["fix"]
    assert "same machine as 'pi2'" in found["twin"][-1]["cause"]
    assert "accept its key" in found["new"][0]["fix"]
    assert "ssh-copy-id" in found["locked"][0]["fix"]


def test_sudo_may_want_a_password(workstation, lab):
    host, flags = lab.hosts[1], ("--nodes", 3, "--timing", "real", "--ask-sudo-password")
    sudoers = host.root / "etc/sudoers.d/pi"
    before = sudoers.read_text()
    host.sh(f"echo 'pi:{PASSWORD}' | chpasswd")
    sudoers.write_text("pi ALL=(ALL) ALL\n")
    try:
        (problem,) = workstation.deploy("check", status=1)["pi2"]
        assert "--ask-sudo-password" in problem["fix"]
        done = workstation.deploy("up", *flags, typed=PASSWORD + "\n")
    finally:
        sudoers.write_text(before)
    assert done["record"]["result"]["count"] == 300
    assert not any(PASSWORD in each.sh("journalctl -q").stdout for each in lab.hosts)


def test_hosts_may_come_from_an_ansible_inventory(workstation, lab):
    needs(shutil.which("ansible-inventory"), "Ansible")
    (workstation.folder / "inventory.ini").write_text(
        f"[rootward]\nhall ansible_host={lab.hosts[0].address} rootward_nodes=1,2\n"
        "pi2 ansible_port=22 rootward_pure_python=true\n"
        "[rootward_basestation]\npi2\n[others]\npi3\n"
        f"[all:vars]\nansible_ssh_common_args=-F {lab.ssh_config}\n"
    )
    inventory = "--hosts", "inventory.ini"
    workstation.deploy("up", "--nodes", 4, "--timing", "real", *inventory)
    services = workstation.deploy("status", *inventory)["services"]
    assert {host: set(each) for host, each in services.items()} == {
        "hall": {"broker", "node '1'", "node '2'"},
        "pi2": {"basestation", "broker", "node '3'"},
    }


def test_outputs(workstation, lab, theirs):
    base, hub, folder = lab.hosts[0], lab.hosts[2], workstation.folder
    shutil.copy(needs(shutil.which("influxd"), "InfluxDB"), hub.root / "opt/influxd")
    settings = "-E INFLUXDB_REPORTING_DISABLED=true -E INFLUXDB_HTTP_AUTH_ENABLED=true -E HOME=/tmp"
    hub.sh(f"systemd-run --unit influx {settings} /opt/influxd")

    def get(host, url, data=None):
        code = f"import urllib.request as r; print(r.urlopen({url!r}, {data!r}).read().decode())"
        return host.sh(f"python3 -c {shlex.quote(code)}", check=False).stdout

    def ask(query):
        asked = urlencode({"q": query, "db": "site", "u": "sam", "p": PASSWORD})
        return get(hub, f"http://127.0.0.1:8086/query?{asked}", b"")

    try:
        until(
            lambda: ask(f"CREATE USER sam WITH PASSWORD '{PASSWORD}' WITH ALL PRIVILEGES"),
            60,
            "InfluxDB",
        )
        ask("CREATE DATABASE site")
        (folder / "token").write_text(f"sam:{PASSWORD}\n")
        (folder / "password").write_text(f"{PASSWORD}\n")
        outputs = {
            "prometheus": 9464,
            "influxdb": f"http://{hub.address}:8086/write?db=site",
            "influxdb_token_file": "token",
            "home_assistant": f"mqtts://{hub.address}:8883",
            "home_assistant_username": "sam",
            "home_assistant_password_file": "password",
            "home_assistant_ca_file": str(theirs.ca_file),
        }
        workstation.write("s.toml", network={"nodes": 2, "units": 21}, run=QUICK, outputs=outputs)
        workstation.deploy("up", "s.toml", "--scheduler", "all")
        assert 'field="count",group="",job_name="",network="default"} 42.0' in get(
            base, "http://127.0.0.1:9464/metrics"
        )
        until(lambda: ",42]" in ask("SELECT value FROM rootward_result"), 60, "a point")
        state = subscribed(
            lab, hub.address, theirs.ca_file, "rootward/default/home-assistant/state"
        )
        assert 42 in json.loads(state).values()
        kept = [path.read_bytes() for path in workstation.fetch().rglob("*") if path.is_file()]
        assert PASSWORD not in f"{kept} {workstation.rootward('deploy', 'logs').stdout}"
    finally:
        hub.sh("systemctl stop influx; rm -rf /opt/influxd /tmp/.influxdb")


def subscribed(lab, address, ca_file, topic):
    """The first message on that topic of the user's broker."""
    login = {"auth": {"username": "sam", "password": PASSWORD}, "tls": {"ca_certs": str(ca_file)}}
    call = f"simple({topic!r}, hostname={address!r}, port=8883, **{login!r})"
    code = f"from paho.mqtt.subscribe import simple; print({call}.payload.decode())"
    return lab.run(sys.executable, "-c", code, timeout=60).stdout


def test_two_reducers_of_ones_own_are_calibrated_and_deployed(workstation):
    for name, function in (("least", "min"), ("most", "max")):
        (workstation.folder / f"{name}.py").write_text(
            f"class Own:\n    lift = finish = staticmethod(float)\n    merge = {function}\n"
        )
    workstation.write_hosts({"pi1": "pi1", "pi2": "pi2"})
    jobs = [{"name": name, "reducer": f"{name}.py:Own"} for name in ("least", "most")]
    workstation.write("two.toml", network={"nodes": 3}, jobs=jobs, run=QUICK | {"rounds": 2})
    workstation.rootward("calibrate", "two.toml", "--hosts", "hosts.toml")
    calibrated = tomllib.loads((workstation.folder / "calibrated.toml").read_text())
    assert len({job["calibrated_for"] for job in calibrated["jobs"]}) == 2
    workstation.deploy("up", "calibrated.toml")
    until(
        lambda: "basestation finished" in workstation.rootward("deploy", "status").stdout, 60, "end"
    )
    *_, last = records((workstation.fetch() / "latency.jsonl").read_text())
    assert last["status"] == "complete"
    assert last["result"]["least"] < last["result"]["most"]
