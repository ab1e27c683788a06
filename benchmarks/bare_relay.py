"""The least that our MQTT client could do for a tree: every node forwards payloads to its parent.

The relays use the agents' own `MqttSession`. They therefore share its calls to paho, its socket
options and its batched writes, and also the QoS, the topics, the event loop and the number of
processes. They make no readings, parse nothing, acknowledge nothing and reduce nothing.
"""

import asyncio
import gc
import multiprocessing
import time

from emulator.agents.worker import GC_THRESHOLDS
from node_agent.mqtt.session import MqttSession
from node_agent.protocol.topics import Topics
from node_agent.runtime.event_loop import run

# As long as an emulation's.
_TOPICS = Topics("default-0123456789")


def _session(broker, node, on_message, on_connect):
    name = str(node)
    return MqttSession(
        broker, _TOPICS.client_id(name), _TOPICS.filters(name), on_message, on_connect
    )


def _relay(broker, node, parent, payload, packets, ready):
    upward, start = _TOPICS.to(str(parent), str(node)), _TOPICS.everyone

    def forward(topic, received):
        for each in [payload] * packets if topic == start else [received]:
            session.publish(upward, each)

    session = _session(broker, node, forward, ready.release)
    return session


def _worker(broker, links, payload, packets, ready):
    async def relays():
        turns = asyncio.Semaphore(32)
        sessions = (_relay(broker, *link, payload, packets, ready) for link in links)
        await asyncio.gather(*(session.run(turns=turns) for session in sessions))

    gc.set_threshold(*GC_THRESHOLDS)
    run(relays())


async def _root(broker, expected, rounds):
    connected, complete, start = asyncio.Event(), asyncio.Event(), _TOPICS.everyone
    times, arrived = [], 0

    def count(topic, payload):
        nonlocal arrived
        arrived += topic != start
        if arrived == expected:
            complete.set()

    session = _session(broker, 0, count, connected.set)
    async with asyncio.timeout(120), asyncio.TaskGroup() as tasks:
        running = tasks.create_task(session.run(must_connect=True))
        await connected.wait()
        for _ in range(rounds):
            began, arrived = time.monotonic(), 0
            complete.clear()
            session.publish(start, b"")
            await complete.wait()
            times.append(time.monotonic() - began)
        running.cancel()
    return times


def round_times(broker, parent, payload, packets, workers, rounds):
    """Seconds until the root has `packets` payloads from every other node, for each round."""
    context, links = multiprocessing.get_context("spawn"), list(enumerate(parent))[1:]
    ready = context.Semaphore(0)
    processes = [
        context.Process(target=_worker, args=(broker, links[n::workers], payload, packets, ready))
        for n in range(workers)
    ]
    try:
        for process in processes:
            process.start()
        if not all(ready.acquire(timeout=60) for _ in links):
            raise TimeoutError("the relays did not connect")
        return run(_root(broker, packets * len(links), rounds))
    finally:
        for process in processes:
            process.kill()
            process.join()
