"""One deployment on three stand-in hosts, from `check` to `down`. The tests run in order."""

import csv
import json
import statistics
import tomllib

import pytest

from node_agent.model.names import token
from node_agent.protocol.topics import Topics
from tests.deploy.standins import until
from tests.deploy.workstation import Workstation
from tests.support import records

pytestmark = pytest.mark.standins

HOSTS = {"pi1": "pi1", "pi2": "pi2", "pi3": {"pure_python": True}}
NODES, PORT, TOPICS = 13, 18883, Topics("default")
# All of a host but for what a running system changes by itself.
INVENTORY = """
find / -xdev '(' -path /var/log -o -path /tmp -o -path /var/tmp -o -path /var/lib/systemd \
    -o -name __pycache__ ')' -prune -o -print | sort
cat /etc/passwd /etc/group; dpkg-query -W
systemctl list-units --all --plain --no-legend 'rootward*'
grep -lsE '[m]osquitto|[r]ootward/' /proc/[0-9]*/cmdline; true
"""


@pytest.fixture(scope="module")
def workstation(lab, installed, tmp_path_factory):
    workstation = Workstation(lab, installed, tmp_path_factory.mktemp("user"))
    workstation.write_hosts(HOSTS, readers=["dashboard"])
    run = {"step_ms": 2, "period": 3, "patience": 2}
    workstation.write("scenario.toml", network={"nodes": NODES}, run=run)
    workstation.before = [host.sh(INVENTORY).stdout for host in lab.hosts]
    yield workstation
    workstation.rootward("deploy", "down", "--purge", status=None)


def invocations(lab):
    """For each host's units, what systemd changes whenever it starts it."""
    script = "systemctl show -p Id,InvocationID --value 'rootward-*'"
    words = [(host.name, word) for host in lab.hosts for word in host.sh(script).stdout.split()]
    return dict(zip(words[::2], words[1::2], strict=True))


def unit(service):
    return f"rootward-default.{service}.service"


def assert_whole(record):
    assert record["missing"] == []
    assert record["result"]["count"] == 100 * NODES


def test_check_passes_and_a_dry_run_changes_nothing(workstation, lab):
    assert workstation.deploy("check", "scenario.toml") == {"pi1": [], "pi2": [], "pi3": []}
    shown = workstation.rootward("deploy", "up", "scenario.toml", "--dry-run").stdout
    assert "pi1: would start the broker" in shown
    assert "pi3: would install rootward-node-agent" in shown
    assert [host.sh(INVENTORY).stdout for host in lab.hosts] == workstation.before
    assert not (workstation.folder / "state").exists()


def test_a_failed_host_leaves_the_others_served_and_a_rerun_completes(workstation, lab):
    lab.hosts[2].sh("touch /opt/rootward")
    first = workstation.deploy("up", "scenario.toml", status=1)
    assert list(first["failures"]) == ["pi3"]
    assert "Not a directory" in first["failures"]["pi3"]
    services = workstation.deploy("status", status=None)["services"]
    assert set(services["pi1"].values()) == set(services["pi2"].values()) == {"running"}
    lab.hosts[2].sh("rm /opt/rootward")
    second = workstation.deploy("up", "scenario.toml")
    assert list(second["changes"]) == ["pi3"]
    assert_whole(second["record"])


def test_the_aggregate_is_the_emulators_and_the_latency_the_predicted(workstation, lab):
    clock = "python3 -c 'import time; print(time.monotonic())'"
    clocks = sorted(float(host.sh(clock).stdout) for host in lab.hosts)
    assert clocks[1] - clocks[0] > 86_400 < clocks[2] - clocks[1]
    for _ in range(3):
        workstation.next_round("complete")
    logged = records((workstation.fetch() / "latency.jsonl").read_text())
    real = [record for record in logged if record["status"] == "complete"][-3:]
    flags = "--rounds", real[-1]["number"], "--period", 0, "--step-ms", 0.2, "--json"
    emulated = records(workstation.rootward("emulate", "scenario.toml", *flags).stdout)
    for record in real:
        twin = emulated[record["number"] - 1]
        assert record["result"] == twin["result"]
        assert record["latency_steps"] == twin["latency_steps"]
    errors = [record["latency_s"] / record["predicted_s"] - 1 for record in real]
    print(f"paced latency against the prediction: {', '.join(f'{e:+.2%}' for e in errors)}")
    assert abs(statistics.median(errors)) < 0.05


def test_a_second_up_changes_nothing(workstation, lab):
    before = invocations(lab)
    assert len(before) == NODES + len(lab.hosts)
    again = workstation.deploy("up", "scenario.toml")
    assert again["changes"] == {}
    assert_whole(again["record"])
    assert invocations(lab) == before


def test_check_logs_in_to_the_running_broker_from_each_host(workstation, lab):
    assert workstation.deploy("check", "scenario.toml") == {"pi1": [], "pi2": [], "pi3": []}
    assert lab.hosts[0].sh(f"journalctl -q -u {unit('broker')}").stdout.count("as check.") == 3


def test_the_acl_is_private_to_the_brokers_user(lab):
    pid = lab.hosts[0].sh(f"systemctl show -p MainPID --value {unit('broker')}").stdout.strip()
    owner = lab.hosts[0].sh(f"stat -c '%u %g' /proc/{pid}").stdout.strip()
    acl = "$(sed -n 's/^acl_file //p' /etc/rootward/default/broker/mosquitto.conf)"
    assert lab.hosts[0].sh(f"stat -c '%u %g %a' {acl}").stdout == f"{owner} 600\n"


def test_hosts_get_only_what_they_need(lab):
    def packages(host, kind):
        listing = host.sh(f"ls /opt/rootward/default/{kind}-*/lib/*/site-packages").stdout
        return {name for name in listing.split() if not name.endswith("-info")}

    agent = {"node_agent", "aiomqtt", "paho", "msgpack"}
    assert packages(lab.hosts[2], "agent") == agent
    assert lab.hosts[2].sh("find /opt/rootward -name '*.so'").stdout == ""
    assert packages(lab.hosts[1], "agent") == agent | {"uvloop"}
    assert packages(lab.hosts[0], "base") == agent | {"uvloop", "basestation", "tomli_w"}


def test_services_are_unprivileged_and_keys_private(workstation, lab):
    host = lab.hosts[0]
    pids = host.sh("systemctl show -p MainPID --value 'rootward-*'").stdout.split()
    users = host.sh(f"cd /proc; stat -c %u {' '.join(pids)}").stdout.split()
    assert "0" not in users
    assert len(set(users)) == len(pids) > 2
    holders = "grep -rl 'PRIVATE KEY' /etc/rootward /var/lib/private /etc/systemd/system"
    modes = host.sh(f"{holders} | xargs stat -c '%U %a'").stdout.splitlines()
    assert modes == ["root 600"] * len(pids)
    assert "PRIVATE KEY" not in host.sh("journalctl -q").stdout
    files = [path for path in workstation.folder.rglob("*") if path.is_file()]
    keys = [path for path in files if b"PRIVATE KEY" in path.read_bytes()]
    assert {
        (p.relative_to(workstation.folder).parts[0], p.stat().st_mode & 0o777) for p in keys
    } == {("state", 0o600)}


def test_the_broker_refuses_anonymous_clients_and_false_names(workstation, lab):
    host, (me, listener, other) = lab.hosts[1], map(token, ("1", "4", "2"))
    host.sh(f"systemctl stop {unit(me)} {unit(listener)}")
    folder = host.root / "etc/rootward/default"
    mine, theirs = (folder / name / "identity.pem" for name in (me, listener))
    broker = lab.hosts[0].address, PORT, folder / me / "ca.crt"
    assert workstation.client("admits", *broker, mine)
    assert not workstation.client("admits", *broker, None)
    assert not workstation.client("admits", *broker[:2], None, None)
    topics = [TOPICS.to(listener, other), TOPICS.to(listener, "base"), TOPICS.everyone]
    own = TOPICS.to(listener, me)
    assert workstation.client("delivered", *broker, theirs, mine, [*topics, own]) == [own]
    mended = workstation.deploy("up", "scenario.toml")
    assert mended["changes"] == {"pi2": ["restart node '1', node '4'"]}
    assert_whole(mended["record"])


def test_readers_and_watchers_get_the_results(workstation, lab):
    way = json.loads(workstation.rootward("deploy", "reader", "dashboard").stdout)
    broker = lab.hosts[0].address, PORT, way["ca_file"], way["cert_file"]
    assert (
        workstation.client("status", *broker, way["topics"][1], way["watch_topic"])["nodes"]
        == NODES
    )
    with workstation.start("deploy", "watch") as one, workstation.start("deploy", "watch") as two:
        try:
            journal = f"journalctl -q -u {unit('broker')} | grep -o 'as watch...' | sort"
            until(lambda: len(lab.hosts[0].sh(journal).stdout.splitlines()) > 1, 60, "watchers")
            workstation.next_round("complete")
            assert lab.hosts[0].sh(journal).stdout.split() == ["as", "watch.1", "as", "watch.2"]
        finally:
            one.terminate()
            two.terminate()
        assert "complete" in one.communicate()[0]


def test_an_agent_comes_back_after_kill_9(workstation, lab):
    host, victim = lab.hosts[1], unit(token("1"))
    pid = f"systemctl show -p MainPID --value {victim}"
    killed = host.sh(pid).stdout
    host.sh(f"kill -9 {killed}")
    until(lambda: host.sh(pid).stdout not in (killed, "0\n"), 60, "restart")
    assert_whole(workstation.next_round("complete"))
    assert "status=9/KILL" in workstation.rootward("deploy", "logs", "--node", "1").stdout


def test_children_are_adopted_during_a_partition_and_all_return_after_it(workstation, lab):
    on_pi2 = workstation.deploy("status", status=None)["services"]["pi2"]
    cut_off = {title.split("'")[1] for title in on_pi2 if title != "broker"}
    with (workstation.fetch() / "plan.csv").open() as plan:
        assert any(
            r["parent"] in cut_off and r["node"] not in cut_off for r in csv.DictReader(plan)
        )
    log = lab.hosts[0].root / "var/lib/private/rootward/default/base/current/latency.jsonl"

    def partial():
        last = json.loads(log.read_text().rpartition("\n")[0].rpartition("\n")[2])
        return set(last["missing"]) == cut_off and last

    with lab.hosts[1].partitioned():
        record = until(partial, 120, "round without pi2")
    assert record["result"]["count"] == 100 * (NODES - len(cut_off))
    assert_whole(workstation.next_round("complete"))


def test_hosts_come_back_from_a_power_cut_in_any_order(workstation, lab):
    base, agents, _ = lab.hosts
    before = workstation.next_round("complete")["number"]
    for host in (base, agents):
        host.pull_plug()
    for host in (agents, base):
        host.power_on()
        host.wait_for_boot()
    assert_whole(workstation.next_round("complete"))
    numbers = [r["number"] for r in records((workstation.fetch() / "latency.jsonl").read_text())]
    assert numbers == list(range(1, len(numbers) + 1))
    assert numbers[-1] > before


def test_real_timing_restarts_only_the_basestation(workstation, lab):
    before = invocations(lab)
    record = workstation.deploy("up", "scenario.toml", "--timing", "real")["record"]
    assert {name for name, _ in invocations(lab).items() - before.items()} == {
        ("pi1", unit("base"))
    }
    assert record["latency_steps"] is None
    flags = "--timing", "real", "--rounds", record["number"], "--period", 0, "--json"
    *_, emulated = records(workstation.rootward("emulate", "scenario.toml", *flags).stdout)
    assert record["result"] == pytest.approx(emulated["result"])


def test_calibration_gives_a_table_that_plan_takes_and_disturbs_nothing(workstation, lab):
    before = invocations(lab)
    workstation.rootward("calibrate", "scenario.toml", "--hosts", "hosts.toml")
    with (workstation.folder / "calibrated.csv").open() as table:
        rows = {row["node"]: row for row in csv.DictReader(table)}
    assert len(rows) == NODES
    assert all(float(row["t_n"]) > 0 for row in rows.values())
    # Node 2 is on the host that decodes its readings in pure Python.
    assert float(rows["2"]["c_n"]) > float(rows["1"]["c_n"]) > 0
    workstation.rootward("plan", "calibrated.toml")
    assert invocations(lab) == before
    assert {host.sh("ls /opt/rootward").stdout for host in lab.hosts} == {"default\n"}


def test_down_keeps_the_logs_and_purge_leaves_nothing(workstation, lab):
    workstation.rootward("deploy", "down")
    for host, before in zip(lab.hosts, workstation.before, strict=True):
        left = set(host.sh(INVENTORY).stdout.splitlines()) - set(before.splitlines())
        assert all(path.startswith(("/var/lib/rootward", "/var/lib/private/")) for path in left)
        assert bool(left) == (host.name == "pi1")
    folder = workstation.fetch()
    assert tomllib.loads((folder / "scenario.toml").read_text())["run"]["timing"] == "real"
    workstation.rootward("simulate", folder / "scenario.toml", "--rounds", 1)
    workstation.rootward("deploy", "fetch", "--all", "--out", "all")
    assert len(list(workstation.folder.glob("all/*/latency.jsonl"))) == 1
    assert "real timing, in place of paced" in workstation.rootward("report", folder).stdout
    workstation.rootward("deploy", "down", "--purge")
    assert [host.sh(INVENTORY).stdout for host in lab.hosts] == workstation.before
    assert workstation.deploy("down")["changes"] == {}
    assert not list(workstation.folder.glob("state/**/*.pem"))
