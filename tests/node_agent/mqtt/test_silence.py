"""A network that goes dead under an idle link, in a namespace of its own, with short timers."""

import asyncio
import logging
import shutil
import subprocess
import sys

import pytest

from emulator.broker import PrivateBroker
from emulator.children import own_children
from node_agent.mqtt import session, stream
from tests.support import REPOSITORY, needs_mosquitto

UNSHARE = ["unshare", "--user", "--map-root-user", "--net"]


def test_silence_is_reported_first_and_ends_the_connection_later():
    needs_mosquitto()
    tools = shutil.which("unshare") and shutil.which("ip")
    if not tools or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("no network namespaces here")
    command = [*UNSHARE, sys.executable, "-m", "tests.node_agent.mqtt.test_silence"]
    said = subprocess.check_output(command, cwd=REPOSITORY, text=True, timeout=60).splitlines()
    assert said[:2] == ["connected", "cut"]
    assert "is silent" in said[2] and said[3].startswith("lost the broker")
    assert said[-1] == "connected"


async def _cut_and_mend():
    stream.PROBE_S, stream.DEAD_S, session.PROBE_S = 1, 100, 1
    session._CHECK_S, session._SUSPECT_S, session.DEAD_S = 0.1, 2.5, 3
    said, log = asyncio.Queue(), logging.getLogger("rootward")
    log.addFilter(lambda record: said.put_nowait(record.getMessage()))

    async def show_until(start):
        while not (line := await said.get()).startswith(start):
            print(line)
        print(line)

    async def set_loopback(state):
        await asyncio.to_thread(subprocess.check_call, ["ip", "link", "set", "lo", state])

    await set_loopback("up")
    with own_children() as children:
        broker = PrivateBroker(children, "mosquitto")
        await broker.start()
        idle = session.MqttSession(
            broker.address, "me", [], print, lambda: said.put_nowait("connected")
        )
        running = asyncio.create_task(idle.run(log=log))
        await show_until("connected")
        # Answered probes must count as signs of life.
        await asyncio.sleep(3)
        said.put_nowait("cut")
        await set_loopback("down")
        await show_until("lost")
        await set_loopback("up")
        await show_until("connected")
        running.cancel()


if __name__ == "__main__":
    asyncio.run(_cut_and_mend())
