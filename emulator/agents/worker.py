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

from basestation.scenario.faults import Fault, slowdown
from emulator.agents.faulty import FaultyAgent
from emulator.shaped.holdups import Holdups
from emulator.shaped.sockets import BrokerFromNode
from emulator.shaped.stretching import StretchingExecutor, TimingExecutor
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
# A full collection walks every agent, and would stall them all in mid-round.
GC_THRESHOLDS = 20_000, 20, 50


class Worker:
    def __init__(
        self, config: dict[str, Any], executor: ReduceExecutor, tasks: asyncio.TaskGroup
    ) -> None:
        self._topics = Topics(config["name"])
        self._files = {
            node: LocalFiles(
                readings and Path(readings), sensor, Path(spool), scheduler=config["scheduler"]
            )
            for node, (readings, sensor, spool) in config["nodes"].items()
        }
        self._clock, self._executor, self._tasks = BasestationClock(), executor, tasks
        self._turns = asyncio.Semaphore(max(1, _HANDSHAKES // config["workers"]))
        self._alive: dict[str, tuple[FaultyAgent, asyncio.Task[None]]] = {}
        self._stretching: dict[str, StretchingExecutor] = {}
        self._watching: asyncio.Task[None] | None = None
        self._brokers: dict[str, Broker] = {}
        if isinstance(executor, TimingExecutor):
            holdups = Holdups(Path(config["broker"]["scratch"]))
            self._watching = tasks.create_task(holdups.watch_loop())
            for node, (index, factor) in config["shaped"].items():
                self._brokers[node] = BrokerFromNode(**config["broker"] | {"node": index})
                self._stretching[node] = StretchingExecutor(executor, factor, holdups)
        else:
            self._brokers = dict.fromkeys(config["nodes"], Broker(**config["broker"]))

    def set_faults(self, node: str, faults: list[Fault]) -> None:
        """A kill drops the agent and its connection; when that ends, a new boot begins."""
        if any(fault.kills for fault in faults):
            if node in self._alive:
                agent, task = self._alive.pop(node)
                agent.lose_memory()
                task.cancel()
            return
        if stretching := self._stretching.get(node):
            stretching.factor = slowdown(faults)[0]
        if node not in self._alive:
            executor = stretching or self._executor
            # On shaped links, a shared clock would spare a deep node the delay of its Starts.
            clock = BasestationClock() if stretching else self._clock
            agent = FaultyAgent(node, self._topics, self._files[node], clock, executor)
            self._alive[node] = (
                agent,
                self._tasks.create_task(agent.serve(self._brokers[node], turns=self._turns)),
            )
        self._alive[node][0].suffer(faults)

    def stop(self) -> None:
        if self._watching:
            self._watching.cancel()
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
    kind = TimingExecutor if "shaped" in config else ReduceExecutor
    async with kind(tuple(config["reducers"])) as executor, asyncio.TaskGroup() as tasks:
        worker = Worker(config, executor, tasks)
        for node in config["nodes"]:
            worker.set_faults(node, [Fault(*each) for each in config["faults"].get(node, ())])
        async for node, faults in messages:
            worker.set_faults(node, [Fault(*each) for each in faults])
        worker.stop()


if __name__ == "__main__":
    console.guard_streams()
    gc.set_threshold(*GC_THRESHOLDS)
    with contextlib.suppress(KeyboardInterrupt):
        run(serve())
