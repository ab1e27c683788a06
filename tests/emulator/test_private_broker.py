"""Only those who have the run's password can use its private broker."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from emulator.broker import PrivateBroker
from emulator.children import own_children
from node_agent.errors import BadInput
from node_agent.mqtt.broker import parse_broker
from node_agent.mqtt.session import MqttSession, check_broker
from tests.support import ROOTWARD, needs_mosquitto, wait_for


@pytest.mark.parametrize("program", ["mosquitto", "amqtt"])
async def test_a_wrong_password_is_refused_and_disturbs_nobody(program):
    if program != "amqtt":
        needs_mosquitto()
    with own_children() as children:
        private, events = PrivateBroker(children, program), asyncio.Queue()
        await private.start()
        ours, note = private.address, events.put_nowait
        session = MqttSession(
            ours, "me", ["echo"], lambda _, payload: note(payload), lambda: note("up")
        )
        async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(session.run(must_connect=True))
            assert await events.get() == "up"
            for wrong in (
                replace(ours, username=None, password=None),
                replace(ours, password=None),
                replace(ours, password="é"),
            ):
                with pytest.raises(BadInput, match="Not authorized"):
                    await check_broker(wrong, "me")
            session.publish("echo", b"hello")
            assert await events.get() == b"hello"
            running.cancel()


@pytest.mark.parametrize("program", ["mosquitto", "amqtt"])
def test_only_the_owner_of_a_run_can_find_its_password(tmp_path, start, program):
    if program != "amqtt":
        needs_mosquitto()
    flags = "--nodes", 3, "--rounds", 10**6, "--scheduler", "hold-all", "--broker", program
    emulation = start(*ROOTWARD, "emulate", *flags, "--out", "run")
    wait_for(lambda: "connected to" in emulation.said())
    state = json.loads((tmp_path / "run/run.json").read_text())
    file = Path(state["password_file"])
    broker = parse_broker(state["broker"], state["username"], file)
    asyncio.run(check_broker(broker, "owner"))
    assert not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077
    for child in psutil.Process(emulation.pid).children(recursive=True):
        assert broker.password not in str((child.cmdline(), child.environ()))
    emulation.terminate()
    emulation.wait()
    assert not file.exists()
    texts = emulation.said(), *(path.read_text() for path in (tmp_path / "run").iterdir())
    assert not any(broker.password in text for text in texts)


@pytest.mark.parametrize("program", ["mosquitto", "amqtt"])
async def test_a_packet_over_the_limit_ends_the_connection(program):
    if program != "amqtt":
        needs_mosquitto()
    with own_children() as children:
        private, events = PrivateBroker(children, program, 2000), asyncio.Queue()
        await private.start()
        note = events.put_nowait
        session = MqttSession(
            private.address, "me", ["echo"], lambda _, p: note(len(p)), lambda: note("up")
        )
        async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(session.run(must_connect=True))
            assert await events.get() == "up"
            # The header and the topic take 9 bytes.
            for size, outcome in ((1991, 1991), (2001, "up")):
                session.publish("echo", bytes(size))
                assert await events.get() == outcome
            running.cancel()
