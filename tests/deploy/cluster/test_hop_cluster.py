"""A broker at each parent, on stand-ins whose agents' hosts cannot fetch Mosquitto themselves.

The tests run in order. The tree is root (pi1) - upper (pi2) - lower (pi2) - two leaves (pi3).
"""

import contextlib
import json
import subprocess
import sys

import pytest

from node_agent.model.names import token
from tests.deploy.standins import run, until
from tests.deploy.workstation import Workstation
from tests.support import records

pytestmark = pytest.mark.standins

TREE = """\
node,parent,units,role
root,,1,reduce
upper,root,1,hold
lower,upper,1,hold
a,lower,5000,relay
b,lower,5000,relay
"""
HOSTS = {"pi1": {"nodes": ["root"]}, "pi2": {"nodes": ["upper", "lower"]}, "pi3": {}}
READINGS, PORT = 10_003, 18883
# The leaves send their readings as they are, and the parents reduce them.
LEAF_BYTES = 10_000 * 8
BROKER = "rootward-hops.broker.service"
MIRROR = "http://127.0.0.1:8080"


@pytest.fixture(scope="module")
def workstation(lab, installed, tmp_path_factory):
    workstation = Workstation(lab, installed, tmp_path_factory.mktemp("hops"))
    workstation.write_hosts(HOSTS, hop_brokers=False)
    (workstation.folder / "tree.csv").write_text(TREE)
    keys = {"name": "hops", "timing": "real", "period": 1, "patience": 4}
    workstation.write("s.toml", network={"file": "tree.csv"}, run=keys)
    sources = {host.root / "etc/apt/sources.list" for host in lab.hosts[1:]}
    before = {path: path.read_text() for path in sources}
    for path in sources:
        path.write_text(f"deb [trusted=yes] {MIRROR} ./\n")
    yield workstation
    for path, text in before.items():
        path.write_text(text)
    workstation.rootward("deploy", "down", "--purge", status=None)


@contextlib.contextmanager
def mirror(lab):
    """On the workstation's loopback, which no host can reach."""
    shelf = lab.hosts[0].root / "srv/debs"
    command = lab.inside(sys.executable, "-um", "http.server", "-b", "127.0.0.1", "-d", shelf, 8080)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            server.stdout.readline()
            yield
        finally:
            server.kill()


@contextlib.contextmanager
def firewall(host, *rules):
    nft = "ip", "netns", "exec", host.namespace, "nft"
    chain = f"chain out {{ type filter hook output priority 0; {'; '.join(rules)}; }};"
    run(*nft, f"table inet trial {{ {chain} }}")
    try:
        yield lambda: json.loads(run(*nft, "-j", "list table inet trial").stdout)["nftables"]
    finally:
        run(*nft, "delete table inet trial")


def logged(lab):
    log = lab.hosts[0].root / "var/lib/private/rootward/hops/base/current/latency.jsonl"
    return records(log.read_text().rpartition("\n")[0])


def rounds(lab, count):
    before = len(logged(lab))
    return until(lambda: len(new := logged(lab)[before:]) >= count and new, 120, "rounds")


def assert_direct(lab, sender=2, receiver=1):
    """The leaves' readings go to their parent's host, and not to the basestation's."""
    rules = [f"ip daddr {lab.hosts[i].address} tcp dport {PORT} counter" for i in (receiver, 0)]

    def direct():
        with firewall(lab.hosts[sender], *rules) as listing:
            rounds(lab, 3)
            sent = [e["rule"]["expr"][-1]["counter"]["bytes"] for e in listing() if "rule" in e]
        print(f"bytes to the parent's host and to the basestation's: {sent}")
        return sent[0] > 2 * LEAF_BYTES and sent[1] < LEAF_BYTES / 10

    until(direct, 60, "direct data")


def detoured(record):
    return "broker" in json.dumps(record.get("hints"))


def test_a_host_that_cannot_get_mosquitto_says_so_and_still_serves(workstation, lab):
    assert workstation.deploy("up", "s.toml")["record"]["result"]["count"] == READINGS
    assert "broker" not in workstation.deploy("status")["services"]["pi2"]
    workstation.series = workstation.fetch()
    workstation.write_hosts(HOSTS)
    done = workstation.rootward("deploy", "up", "s.toml", "--json")
    assert "'pi2': could not unpack Mosquitto" in done.stderr
    assert "install mosquitto on this host" in done.stderr
    assert json.loads(done.stdout)["record"]["result"]["count"] == READINGS
    until(lambda: detoured(logged(lab)[-1]), 60, "hint")


def test_mosquitto_comes_through_the_workstation_and_the_log_goes_on(workstation, lab):
    with mirror(lab):
        assert list(workstation.deploy("up", "s.toml")["changes"]) == ["pi2"]
    services = workstation.deploy("status")["services"]
    assert [host for host in services if "broker" in services[host]] == ["pi1", "pi2"]
    assert workstation.fetch() == workstation.series
    assert workstation.deploy("up", "s.toml")["changes"] == {}
    assert workstation.deploy("check", "s.toml") == {"pi1": [], "pi2": [], "pi3": []}
    journal = workstation.rootward("deploy", "logs", "--host", "pi2", "-n", 200).stdout
    assert journal.count("as check.") == 2


def test_data_crosses_only_between_child_and_parent(workstation, lab):
    assert_direct(lab)


@pytest.mark.parametrize(
    ("harm", "mend"),
    # `stop` keeps systemd from starting it again at once.
    [(["kill -s KILL", "stop"], "start"), (["kill -s STOP"], "kill -s CONT")],
    ids=["killed", "frozen"],
)
def test_rounds_go_on_without_a_parents_broker(workstation, lab, harm, mend):
    lab.hosts[1].sh("\n".join(f"systemctl {verb} {BROKER}" for verb in harm))
    try:
        assert detoured(rounds(lab, 3)[-1])
    finally:
        lab.hosts[1].sh(f"systemctl {mend} {BROKER}")
    assert_direct(lab)


def test_rounds_go_on_behind_a_firewall_and_check_finds_it(workstation, lab):
    with firewall(lab.hosts[2], f"ip daddr {lab.hosts[1].address} tcp dport {PORT} drop"):
        assert detoured(rounds(lab, 3)[-1])
        found = workstation.deploy("check", "s.toml", status=1)
    assert found["pi1"] == found["pi2"] == []
    assert f"cannot reach mqtts://{lab.hosts[1].address}:{PORT}" in found["pi3"][0]["cause"]
    assert_direct(lab)


def test_every_round_so_far_is_complete_and_the_emulators(workstation, lab):
    real = logged(lab)
    first = next(i for i, record in enumerate(real) if record["status"] == "complete")
    flags = "--rounds", len(real), "--period", 0, "--json"
    emulated = records(workstation.rootward("emulate", "s.toml", *flags).stdout)
    assert [record["number"] for record in real] == list(range(1, len(real) + 1))
    for record, twin in zip(real[first:], emulated[first:], strict=True):
        assert record["status"] == "complete"
        assert record["result"] == pytest.approx(twin["result"])


def test_orphans_publish_at_the_broker_of_the_ancestor_that_adopts_them(workstation, lab):
    lab.hosts[1].sh(f"systemctl stop rootward-hops.{token('lower')}.service")
    until(lambda: logged(lab)[-1]["missing"] == ["lower"], 120, "adoption")
    assert_direct(lab)
    assert logged(lab)[-1]["result"]["count"] == READINGS - 1


def test_the_broker_follows_parents_that_move(workstation, lab):
    workstation.write_hosts(HOSTS | {"pi2": HOSTS["pi3"], "pi3": HOSTS["pi2"]})
    with mirror(lab):
        assert workstation.deploy("up", "s.toml")["record"]["result"]["count"] == READINGS
    assert_direct(lab, sender=1, receiver=2)
    left = lab.hosts[1].sh("ls /opt/rootward/hops /etc/rootward/hops /etc/systemd/system").stdout
    assert "broker" not in left
    assert "mosquitto" not in left
    workstation.write_hosts(HOSTS | {"pi2": HOSTS["pi3"], "pi3": HOSTS["pi2"]}, hop_brokers=False)
    assert workstation.deploy("up", "s.toml")["record"]["result"]["count"] == READINGS
    assert "broker" not in workstation.deploy("status")["services"]["pi3"]
    assert workstation.fetch() == workstation.series
