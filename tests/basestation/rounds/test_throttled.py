"""Real agents and a real broker, with one slow link between them that all the agents share."""

import asyncio
import contextlib
import threading

import pytest

from tests.support import logged

BYTES_A_SECOND = 5000


class Throttle:
    """A TCP relay with one first-in, first-out queue in each direction."""

    def __init__(self, target_port):
        self.target_port, self.free_at, self.carried = target_port, [0, 0], [0, 0]

    async def relay(self, reader, writer):
        onward = await asyncio.open_connection("127.0.0.1", self.target_port)
        with contextlib.closing(writer), contextlib.closing(onward[1]):
            await asyncio.gather(self.pump(reader, onward[1], 0), self.pump(onward[0], writer, 1))

    async def pump(self, reader, writer, way):
        loop = asyncio.get_running_loop()
        while data := await reader.read(1448):
            self.carried[way] += len(data)
            self.free_at[way] = max(self.free_at[way], loop.time()) + len(data) / BYTES_A_SECOND
            loop.call_at(self.free_at[way], writer.write, data)


@pytest.fixture
def throttle(cluster):
    link, loop = Throttle(cluster.broker.port), asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(link.relay, "127.0.0.1"))
    link.url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield link
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    for task in (tasks := asyncio.all_tasks(loop)):
        task.cancel()
    loop.run_until_complete(asyncio.wait([*tasks, loop.create_task(asyncio.sleep(0))]))
    loop.close()


def test_a_round_that_outlasts_patience_completes_at_once(cluster, throttle, tmp_path):
    for node in "12":
        cluster.agent(node, "--broker", throttle.url)
    plan = "--scheduler", "root-only", "--timing", "real", "--rounds", 1
    assert cluster.base("--units", 2500, "--packet", 2500, *plan).wait(120) == 0
    (record,) = logged(tmp_path / "run")
    assert (record["attempts"], record["result"]["count"], "recovered" in record) == (
        1,
        7500,
        False,
    )
    # Each node's readings take 20,000 bytes, and those of the leaf go up the link twice.
    assert record["latency_s"] > 3 * 20_000 / BYTES_A_SECOND
    assert throttle.carried[0] < 1.2 * 3 * 20_000
