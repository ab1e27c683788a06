"""Our settings and certificates, on a real Mosquitto on loopback."""

import asyncio
import contextlib
import socket
import ssl
from types import SimpleNamespace

import pytest

from deploy.calibrate.remote import HostBenchmark
from deploy.hosts.pki import CertificateAuthority
from deploy.services import mosquitto
from emulator.broker import free_port
from node_agent.model.names import token
from node_agent.protocol.topics import SAMPLES, Topics
from tests.deploy.broker import mosquitto_on
from tests.deploy.clients import admits, connected, delivered

TOPICS = Topics("default")
LIMIT = 2000
A, B, C = map(token, "abc")
NODES = TOPICS, "root", "pi", dict.fromkeys("abc", "pi")


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    rights = mosquitto.round_rights(*NODES, ["chart"])
    with serving(tmp_path_factory.mktemp("broker"), rights) as started:
        yield started


@pytest.fixture(scope="module")
def hop(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("hop"), mosquitto.hop_rights(*NODES)) as started:
        yield started


@contextlib.contextmanager
def serving(folder, rights):
    authority, port = CertificateAuthority(folder), free_port()
    paths = SimpleNamespace(
        folder=lambda _: folder,
        secret=lambda *_: authority.server(["127.0.0.1"]),
        broker_runtime=folder,
    )
    (folder / "acl").write_text(mosquitto.acl(rights))
    with mosquitto_on(port, folder, mosquitto.settings(paths, f"{port} 127.0.0.1", LIMIT)):
        yield SimpleNamespace(
            at=("127.0.0.1", port, str(authority.ca_file)),
            node=lambda name, host="pi": str(authority.client(mosquitto.user_of(name, host))),
            other_broker=str(authority.server(["other.invalid"])),
            sampler=str(authority.client(SAMPLES)),
            reader=str(authority.client(mosquitto.reader_user("chart"))),
        )


def test_only_our_certificates_get_in(broker, tmp_path):
    assert admits(*broker.at, broker.node(A))
    assert not admits(*broker.at, None)
    assert not admits(
        *broker.at, str(CertificateAuthority(tmp_path).client(mosquitto.user_of(A, "pi")))
    )


def test_a_node_writes_to_any_other_but_only_as_itself(broker):
    false = [TOPICS.to(B, C), TOPICS.to(B, "base"), TOPICS.everyone]
    own = TOPICS.to(B, A)
    assert delivered(*broker.at, broker.node(B), broker.node(A), [*false, own]) == [own]


def test_a_brokers_key_is_no_clients(broker):
    assert not admits(*broker.at, broker.other_broker)


@pytest.mark.parametrize(("user", "me"), [(A, A), ("base", token("root"))])
def test_a_hop_broker_carries_only_a_nodes_own_hops(hop, user, me):
    false = [TOPICS.hop(B, C), TOPICS.hop(B, "base"), TOPICS.hop(C, me), TOPICS.to(B, me)]
    own = TOPICS.hop(B, me)
    assert delivered(*hop.at, hop.node(B), hop.node(user), [*false, TOPICS.everyone, own]) == [own]


def test_a_node_hears_only_what_is_for_it(broker):
    topics = [TOPICS.to(C, "base"), TOPICS.results, TOPICS.to(B, token("root")), TOPICS.everyone]
    assert delivered(*broker.at, broker.node(B), broker.node("base"), topics) == topics[2:]


@pytest.mark.parametrize("client_id", [TOPICS.client_id(B), mosquitto.user_of(B, "pi")])
def test_a_node_cannot_throw_another_out(broker, client_id):
    own = [TOPICS.to(B, A)]
    assert delivered(*broker.at, broker.node(B), broker.node(A), own, client_id) == own


def test_a_reader_hears_only_results_and_status(broker):
    topics = [TOPICS.everyone, TOPICS.to(A, "base"), TOPICS.results, TOPICS.status]
    assert delivered(*broker.at, broker.reader, broker.node("base"), topics) == topics[2:]


def test_a_reader_may_ask_for_the_status_and_write_nothing_else(broker):
    topics = [TOPICS.status, TOPICS.results, TOPICS.to("base", A), TOPICS.watch]
    assert delivered(*broker.at, broker.node("base"), broker.reader, topics) == topics[3:]


def test_only_the_workstation_asks_for_samples(broker):
    ask, last = TOPICS.to(B, SAMPLES), TOPICS.to(B, A)
    with connected(*broker.at, broker.node(B)) as (ear, events):
        assert events.get(timeout=20) == "in"
        ear.subscribe("#")
        assert events.get(timeout=20) == "subscribed"
        others = broker.reader, broker.node(A), broker.node("base")
        for sender, topic in (
            *((each, ask) for each in (*others, broker.sampler)),
            (others[1], last),
        ):
            with connected(*broker.at, sender) as (mouth, verdict):
                assert verdict.get(timeout=20) == "in"
                mouth.publish(topic, sender, qos=1)
                assert verdict.get(timeout=20) in ("acknowledged", "out")
        heard = [events.get(timeout=20) for _ in range(2)]
    assert heard == [(ask, broker.sampler.encode()), (last, others[1].encode())]


def test_only_the_workstation_hears_samples_and_only_from_their_node(broker):
    own, other = TOPICS.to(SAMPLES, A), TOPICS.to(SAMPLES, B)
    assert delivered(*broker.at, broker.sampler, broker.node(A), [other, own]) == [own]
    to_b = TOPICS.to(B, A)
    assert delivered(*broker.at, broker.node(B), broker.node(A), [own, to_b]) == [to_b]
    # The basestation has the root's rights, and something to say that a reader hears.
    topics = [TOPICS.to(SAMPLES, token("root")), TOPICS.results]
    assert delivered(*broker.at, broker.reader, broker.node("base"), topics) == topics[1:]


def test_the_basestation_hears_its_own_request_and_status(broker):
    with connected(*broker.at, broker.node("base")) as (client, events):
        assert events.get(timeout=20) == "in"
        client.on_publish = None
        client.subscribe("#")
        assert events.get(timeout=20) == "subscribed"
        for topic in (TOPICS.watch, TOPICS.status):
            client.publish(topic)
            assert events.get(timeout=20) == (topic, b"")


@pytest.mark.parametrize(("size", "verdict"), [(LIMIT - 100, "acknowledged"), (LIMIT, "out")])
def test_a_packet_over_the_limit_is_refused(broker, size, verdict):
    with connected(*broker.at, broker.node(A)) as (client, events):
        assert events.get(timeout=20) == "in"
        client.publish(TOPICS.to(B, A), bytes(size), qos=1)
        assert events.get(timeout=20) == verdict


async def test_the_benchmark_times_a_packet_over_the_limit_in_parts(broker):
    def benchmark(address):
        keys = {"broker": f"mqtts://127.0.0.1:{broker.at[1]}", "ca_file": broker.at[2]}
        keys["cert_file"] = broker.node(address)
        return HostBenchmark(
            {"name": "default", "address": address, "access": keys, "max_message": LIMIT}
        )

    benchmarks = benchmark(A), benchmark(B)
    async with asyncio.TaskGroup() as group:
        sessions = [group.create_task(each.session.run()) for each in benchmarks]
        for each in benchmarks:
            await each.connect()
        assert min(await benchmarks[0].link(B)) > 0
        for session in sessions:
            session.cancel()


def test_the_certificates_pass_the_strict_check_of_newer_pythons(broker):
    context = ssl.create_default_context(cafile=broker.at[2])
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.load_cert_chain(broker.node(A))
    with context.wrap_socket(
        socket.create_connection(broker.at[:2]), server_hostname="127.0.0.1"
    ) as tls:
        certificate = tls.getpeercert()
    assert ("1970" in certificate["notBefore"], "9999" in certificate["notAfter"]) == (True, True)
