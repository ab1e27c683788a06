"""A worker process: many agents, each on its own connection.

Standard input is a MessagePack stream, as for a reducer's process: first the worker's
configuration, then [node, faults] whenever the faults that a node is under change.
"""

import asyncio
import contextlib
import gc
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import msgpack

from basestation.scenario.faults import Fault
from emulator.agents.faulty import FaultyAgent
from node_agent.mqtt.broker import Broker
from node_agent.protocol.clock import BasestationClock
from node_agent.protocol.topics import Topics
from node_agent.readings.source import LocalFiles
from node_agent.reducers.executor import ReduceExecutor
from node_agent.runtime import console
from node_agent.runtime.event_loop import run

# Connections under way, in all workers together. Both brokers queue 100, and one that finds the
# queue full waits a second to try again.
_HANDSHAKES = 64


class Worker:
    def __init__(
        self, config: dict[str, Any], executor: ReduceExecutor, tasks: asyncio.TaskGroup
    ) -> None:
        self._broker, self._topics = Broker(**config["broker"]), Topics(config["name"])
        self._files = {
            node: LocalFiles(readings and Path(readings), sensor, Path(spool))
            for node, (readings, sensor, spool) in config["nodes"].items()
        }
        self._clock, self._executor, self._tasks = BasestationClock(), executor, tasks
        self._turns = asyncio.Semaphore(max(1, _HANDSHAKES // config["workers"]))
        self._alive: dict[str, tuple[FaultyAgent, asyncio.Task[None]]] = {}

    def set_faults(self, node: str, faults: list[Fault]) -> None:
        """A kill drops the agent and its connection; when that ends, a new boot begins."""
        if any(fault.kind in ("kill", "restart") for fault in faults):
            if node in self._alive:
                self._alive.pop(node)[1].cancel()
            return
        if node not in self._alive:
            agent = FaultyAgent(node, self._topics, self._files[node], self._clock, self._executor)
            self._alive[node] = (
                agent,
                self._tasks.create_task(agent.serve(self._broker, turns=self._turns)),
            )
        self._alive[node][0].suffer(faults)

    def stop(self) -> None:
        for _, task in self._alive.values():
            task.cancel()


async def _messages() -> AsyncIterator[Any]:
    loop, pipe = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(pipe), sys.stdin)
    unpacker = msgpack.Unpacker(max_buffer_size=0, unicode_errors="surrogatepass")
    while data := await pipe.read(1 << 16):
        unpacker.feed(data)
        for message in unpacker:
            yield message


async def serve() -> None:
    messages = _messages()
    if (config := await anext(messages, None)) is None:
        return
    async with ReduceExecutor(config["reducer"]) as executor, asyncio.TaskGroup() as tasks:
        worker = Worker(config, executor, tasks)
        for node in config["nodes"]:
            worker.set_faults(node, [Fault(*each) for each in config["faults"].get(node, ())])
        async for node, faults in messages:
            worker.set_faults(node, [Fault(*each) for each in faults])
        worker.stop()


if __name__ == "__main__":
    console.guard_streams()
    # A full collection walks every agent, and would stall them all in mid-round.
    gc.set_threshold(20_000, 20, 50)
    with contextlib.suppress(KeyboardInterrupt):
        run(serve())
