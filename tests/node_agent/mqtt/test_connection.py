"""The link to a real Mosquitto that is slow, frozen or strict. Timers are scaled down."""

import asyncio
import contextlib
import inspect
import logging
import signal
import socket
import struct
import sys

import aiomqtt
import paho.mqtt.client as paho
import pytest

from node_agent.errors import BadInput
from node_agent.mqtt import session as linking
from node_agent.mqtt.broker import Broker, parse_broker
from node_agent.mqtt.connection import MAX_BACKLOG, Connection
from node_agent.mqtt.session import MqttSession, check_broker
from node_agent.runtime.event_loop import run

LOG = logging.getLogger("rootward")


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def linked(port):
    """A link that hears itself on the topic `echo`."""
    heard, connects = [], []
    session = MqttSession(
        Broker("127.0.0.1", port),
        "me",
        ["echo"],
        lambda topic, payload: heard.append(payload),
        lambda: connects.append(1),
    )
    session.heard, session.connects = heard, connects
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(session.run(must_connect=True, log=LOG))
        await until(lambda: connects)
        yield session
        running.cancel()


@contextlib.asynccontextmanager
async def slow_answers(port, delay):
    """A port that leads to the broker, whose answers each take `delay()` seconds."""

    async def carry(reader, writer, delay):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                await asyncio.sleep(delay())
                writer.write(data)

    async def serve(reader, writer):
        back, forth = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, forth, lambda: 0), carry(back, writer, delay))

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield server.sockets[0].getsockname()[1]


async def test_late_answers_to_pings_end_nothing(mosquitto, monkeypatch):
    monkeypatch.setattr(linking, "_KEEPALIVES_S", (2,))
    delays = []
    async with (
        slow_answers(mosquitto().port, lambda: delays.pop() if delays else 0) as port,
        linked(port) as session,
    ):
        delays.append(5)
        await until(lambda: not delays)
        session.publish("echo", b"still here")
        await until(lambda: session.heard or len(session.connects) > 1)
        assert (session.heard, len(session.connects)) == ([b"still here"], 1)


async def test_the_timeout_grows_until_a_connection_fits(mosquitto, monkeypatch, caplog):
    monkeypatch.setattr(linking, "_TIMEOUTS_S", (0.05, 30))
    async with slow_answers(mosquitto().port, lambda: 0.5) as port, linked(port):
        assert "timed out" in caplog.text


async def test_a_server_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(linking, "_TIMEOUTS_S", (0.05, 0.1))
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(BadInput, match="timed out"):
        await check_broker(Broker(*mute.getsockname()), "me")


async def test_a_broker_with_a_low_max_keepalive_is_used(mosquitto):
    """Mosquitto applies the limit to MQTT 3.1.1 from version 2.0.12."""
    async with linked(mosquitto("max_keepalive 10").port) as session:
        session.publish("echo", b"hello")
        await until(lambda: session.heard == [b"hello"])


async def test_a_rejected_identifier_names_max_keepalive():
    keepalives = []

    async def reject(reader, writer):
        keepalives.append(int.from_bytes((await reader.read(100))[10:12]))
        writer.write(b"\x20\x02\x00\x02")
        writer.close()

    async with await asyncio.start_server(reject, "127.0.0.1", 0) as server:
        with pytest.raises(BadInput, match="max_keepalive"):
            await check_broker(Broker(*server.sockets[0].getsockname()), "me")
    assert keepalives == [65_535, 300, 120, 60, 30, 10]


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of segments")
async def test_messages_of_one_turn_share_a_segment(mosquitto):
    async with linked(mosquitto().port) as session:

        def data_segments():
            sock = session._connection._stream._sock
            return struct.unpack("156xI", sock.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 160))[0]

        before, sent = data_segments(), [bytes([n]) for n in range(50)]
        for payload in sent:
            session.publish("echo", payload)
        await until(lambda: session.heard == sent)
        assert data_segments() - before == 1


@pytest.mark.parametrize("qos", [0, 1])
async def test_the_backlog_for_a_frozen_broker_is_bounded(mosquitto, caplog, qos):
    broker, part = mosquitto(), bytes(2**17)
    async with linked(broker.port) as session:
        for _ in range(3):
            for _ in range(128):
                session.publish("nobody", part, qos)
            session.publish("echo", b"16 MiB at once", qos)
            await until(lambda: session.heard)
            session.heard.clear()
        assert not caplog.text
        broker.send_signal(signal.SIGSTOP)
        for _ in range(2 * MAX_BACKLOG // len(part)):
            session.publish("nobody", part, qos)
            await asyncio.sleep(0)
        await until(lambda: "fell 32 MiB behind" in caplog.text)
        broker.send_signal(signal.SIGCONT)
        await until(lambda: len(session.connects) == 2)


@pytest.mark.parametrize("scheme", ["mqtt", "mqtts"])
def test_a_stop_before_the_broker_answers_is_quiet(start, scheme):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"{scheme}://127.0.0.1:{mute.getsockname()[1]}"
        agent = start(sys.executable, "-m", "node_agent", "--node", "1", "--broker", url)
        mute.settimeout(60)
        with mute.accept()[0] as client:
            client.recv(1)
            agent.terminate()
            assert agent.wait(60) == 0
    assert len(agent.said().splitlines()) == 1


@pytest.mark.parametrize("password", ["12#34", "12?34", "12/34", "a@b", "a:b", "[x]", "#?/@://"])
def test_a_password_in_a_url_may_hold_anything(password):
    broker = parse_broker(f"mqtt://me:{password}@host:99")
    assert (broker.url, broker.username, broker.password) == ("mqtt://host:99", "me", password)


async def test_the_protected_members_that_we_lean_on_are_unchanged():
    """If this fails, read connection.py against the new release before you move the pin."""
    for owner, name, parameters in (
        (aiomqtt.Client, "_client_connect", ""),
        (aiomqtt.Client, "_on_socket_open", "client userdata sock"),
        (aiomqtt.Client, "_on_socket_register_write", "client userdata sock"),
        (aiomqtt.Client, "_on_message", "client userdata message"),
        (aiomqtt.Client, "_on_disconnect", "client userdata flags reason_code properties"),
        (paho.Client, "_create_socket", ""),
        (paho.Client, "_send_pingreq", ""),
    ):
        assert list(inspect.signature(getattr(owner, name)).parameters)[1:] == parameters.split()
    theirs, ours = aiomqtt.Client("host"), Connection(Broker("host", 1), "me", None, print, 10)
    state = {"_client", "_loop", "_connected", "_disconnected", "_keepalive", "_misc_task"}
    assert state <= vars(theirs).keys()
    hooks = {"_on_socket_open", "_on_socket_register_write", "_on_message", "_on_disconnect"}
    for hook in hooks:
        assert getattr(ours._client, hook[1:]) == getattr(ours, hook)
    assert {name for name in vars(Connection) if "__" not in name} & set(dir(theirs)) == hooks


def test_a_reset_behind_unread_messages_is_noticed():
    async def reset(server, heard):
        loop, broker = asyncio.get_running_loop(), Broker(*server.getsockname())
        with contextlib.closing(
            Connection(broker, "me", None, lambda _, p: heard.append(p), 60)
        ) as c:
            opening = loop.create_task(c.open([], 20))
            with (await loop.sock_accept(server))[0] as peer:
                await loop.sock_recv(peer, 1000)
                peer.send(b"\x20\x02\0\0")  # CONNACK
                await opening
                peer.send(b"\x30\x04\0\x01t1" + b"\x30\x04\0\x01t2")  # Two of PUBLISH
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return await c.lost(10)

    heard = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert run(reset(server, heard))
    if sys.platform == "linux":
        assert heard == [b"1", b"2"]
