"""Which hosts get a broker for their parents, and what its key is good for."""

import functools
import threading
import urllib.error
import urllib.request
from dataclasses import replace
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from cryptography import x509

from basestation.planning.packing import unpack_run
from basestation.planning.prepared import prepare
from basestation.rounds.basestation import hop_brokers
from basestation.scenario.loading import load_scenario
from deploy.hosts.hosts_file import Host, read_hosts
from deploy.hosts.inventory import from_listing
from deploy.hosts.placement import place
from deploy.install.changes import to_run
from deploy.install.lifecycle import _planned_for, _tree_to_deploy
from deploy.install.preflight import hop_host_problem, hop_path_problem
from deploy.packages.apt_proxy import apt_proxy
from deploy.services.access import Route
from deploy.services.hops import plan_hops
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker, parse_broker
from tests.deploy.samples import CLUSTER, FRESH, PATHS, running, services

PARENTS = {"r": "", "p": "r", "q": "p", "s": "r", "x": "q", "y": "s"}
HOSTS = Host("a", "a", nodes=("r", "s")), Host("b", "b", nodes=("p", "q")), Host("c", "c")
ON = replace(CLUSTER, hosts=HOSTS, hop_brokers=True)
OURS = Route(Broker("a.invalid", 18883, tls=True), "a")
AT_A, AT_B = "mqtts://a.invalid:18883", "mqtts://b.invalid:18883"


def table(folder, **brokers):
    rows = (f"{node},{parent},{brokers.get(node, '')}\n" for node, parent in PARENTS.items())
    (folder / "tree.csv").write_text("node,parent,broker\n" + "".join(rows))
    return str(folder / "tree.csv")


def planned(file, cluster=ON, route=OURS, address="b.invalid"):
    network = prepare(load_scenario(network=file, scheduler="all")).model.network
    return plan_hops(cluster, network, place(cluster, network), route, lambda host: address)


def as_the_basestation_reads(folder, wanted):
    (folder / "setup").write_bytes(wanted["a"][-1].files["setup"])
    run = unpack_run(folder / "setup")
    return run, hop_brokers(run.model.network, parse_broker(run.scenario.run.broker))


@pytest.mark.parametrize(
    ("central", "hosts", "urls"),
    [
        ("a", "ab", {"r": None, "s": None, "p": AT_B, "q": AT_B}),
        ("c", "abc", {"r": AT_A, "s": AT_A, "p": AT_B, "q": AT_B}),
        ("b", "ab", {"r": AT_A, "s": AT_A, "p": None, "q": None}),
    ],
)
def test_parents_share_their_hosts_one_broker(tmp_path, central, hosts, urls):
    wanted = services(tmp_path, replace(ON, broker=central), network=table(tmp_path))
    assert [host for host in wanted for s in wanted[host] if s.name == "broker"] == list(hosts)
    assert as_the_basestation_reads(tmp_path, wanted)[1] == urls


def test_adding_brokers_keeps_the_log_and_restarts_no_agent(tmp_path):
    off, on, again = (
        services(tmp_path, replace(ON, hop_brokers=each), network=table(tmp_path))
        for each in (False, True, True)
    )
    (before, none), (after, _) = (as_the_basestation_reads(tmp_path, each) for each in (off, on))
    assert (before.fingerprint, none) == (after.fingerprint, {})
    abouts = [step.about for host in on for step in to_run(PATHS, on[host], running(off[host]))]
    assert [a for a in abouts if "start " in a] == ["restart the basestation", "start the broker"]
    assert not any(to_run(PATHS, again[host], running(on[host])) for host in on)


def test_roles_are_planned_for_the_brokers_that_the_hosts_file_allows():
    costs = {"reading_s": 1e-6, "merge_s": 1e-5, "message_s": 1e-5, "reading_bytes": 8}
    costs |= {"partial_readings": "1,1000", "partial_bytes": "50,50", "link_rate": "80kbit/s"}
    keys = costs | {"nodes": 4, "shape": "chain", "units": 100, "scheduler": "all"}
    for allowed in (True, False):
        cluster = replace(ON, hop_brokers=allowed)
        run = _planned_for(cluster, load_scenario(**keys, hop_brokers=not allowed))
        assert run.model.hardware.hop_brokers is allowed


def test_a_hop_brokers_certificate_names_only_its_own_host(tmp_path):
    broker, *_ = services(tmp_path, ON, network=table(tmp_path))["b"]
    certificate = x509.load_pem_x509_certificate(broker.secrets["identity.pem"])
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [name.value for name in names] == ["b.invalid"]
    assert " " in certificate.subject.rfc4514_string()


@pytest.mark.parametrize("address", ["A.invalid", "127.0.0.1", "::1", "localhost", "no good"])
def test_an_address_that_is_not_the_hosts_own_gets_no_broker(tmp_path, address):
    hops = planned(table(tmp_path), address=address)
    assert (hops.ours, {*hops.urls}) == ({}, {None, "mqtts://127.0.0.1:18883"})
    assert "`address`" in hops.problems["b"].fix


def test_a_broker_column_must_be_ours_beside_our_broker(tmp_path):
    assert planned(table(tmp_path, p=AT_B)) == planned(table(tmp_path))
    for cluster in (ON, replace(ON, hop_brokers=False)):
        with pytest.raises(BadInput, match=r"gives 'p' the broker .*remove the `broker` column"):
            planned(table(tmp_path, p=AT_A), cluster)


def test_a_broker_column_is_respected_beside_the_users_broker(tmp_path):
    theirs = Route(Broker("theirs.invalid", 8883, tls=True, username="sam"), None)
    assert planned(table(tmp_path), route=theirs).urls is None
    hops = planned(table(tmp_path, q=AT_B), route=theirs)
    assert (hops.ours, {*hops.urls}) == ({}, {None, AT_B})
    assert hops.used == {host: [theirs.broker.at(AT_B)] for host in "bc"}
    with pytest.raises(BadInput, match="no TLS"):
        planned(table(tmp_path, q="mqtt://b.invalid"), route=theirs)


def test_both_kinds_of_hosts_file_turn_it_off(tmp_path):
    (file := tmp_path / "hosts.toml").write_text('hop_brokers = false\n[hosts]\na = "a"')
    variables = {"hostvars": {"a": {"rootward_hop_brokers": "no"}}}
    assert read_hosts(file).hop_brokers is False
    assert from_listing(file, {"all": {"hosts": ["a"]}, "_meta": variables}).hop_brokers is False


def test_a_taken_port_and_a_closed_way_are_problems():
    free, taken = (replace(FRESH, hop_paths={AT_B: path}) for path in ("refused", "open"))
    assert hop_host_problem(free, AT_B) is None
    assert "broker_port" in hop_host_problem(taken, AT_B).fix
    assert "install Mosquitto" in hop_host_problem(replace(free, has_apt=False), AT_B).fix
    assert hop_path_problem(AT_B, "refused", running=False, ours=True) is None
    assert "port" in hop_path_problem(AT_B, "refused", running=True, ours=True).fix


def test_the_proxy_gets_apts_files_and_no_others(tmp_path):
    given = ["InRelease", "Packages.xz", "by-hash/SHA256/0a", "m_2.0-1%2bdeb12%7e1_armhf.deb"]
    refused = ["notes.txt", "", "notes.txt?/InRelease", "notes.txt%3f/InRelease"]
    (tmp_path / "by-hash/SHA256").mkdir(parents=True)
    for name in (*given, "notes.txt"):
        (tmp_path / urllib.request.url2pathname(name)).write_text(name)
    files = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), files) as mirror, apt_proxy() as port:

        def get(name):
            request = urllib.request.Request(f"http://127.0.0.1:{mirror.server_port}/{name}")
            request.set_proxy(f"127.0.0.1:{port}", "http")
            try:
                with urllib.request.urlopen(request) as answer:
                    return answer.read().decode()
            except urllib.error.HTTPError as error:
                return error.code

        threading.Thread(target=mirror.serve_forever, args=(0.05,)).start()
        try:
            assert list(map(get, given)) == given
            assert list(map(get, [*refused, "Release"])) == [403] * len(refused) + [404]
        finally:
            mirror.shutdown()


def test_brokers_go_to_the_parents_of_a_restructured_tree(tmp_path):
    (tmp_path / "mesh.csv").write_text(
        "node,parent,units,t_n,link_costs\nr,,0,,\nidle,r,0,1,\nnear,r,300,1,\n"
        'far,r,300,50,"{""r"":50,""near"":1}"\n'
    )
    scenario = load_scenario(network=tmp_path / "mesh.csv", restructure=True)
    cluster = replace(ON, hosts=tuple(Host(name, name) for name in ("idle", "a", "near", "far")))
    network = _tree_to_deploy(ON, scenario)
    placement = place(cluster, network)
    assert (placement.basestation, placement.agents) == ("a", {"far": "far", "near": "near"})
    hops = plan_hops(cluster, network, placement, OURS, lambda host: f"{host.name}.invalid")
    assert (list(hops.ours), hops.used["far"]) == (["near"], [hops.ours["near"]])
