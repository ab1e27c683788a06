"""The least that aiomqtt could do for a tree: every node forwards each payload to its parent."""

import asyncio
import multiprocessing
import socket
import time

import aiomqtt

from node_agent.runtime.event_loop import run

NO_DELAY = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]


def _client(broker):
    login = {"username": broker.username, "password": broker.password}
    return aiomqtt.Client(broker.host, broker.port, socket_options=NO_DELAY, **login)


async def _relay(broker, node, parent, payload, packets, connecting, ready):
    client = _client(broker)
    async with connecting:
        await client.__aenter__()
        await client.subscribe([(f"bare/{node}", 0), ("bare/go", 0)])
    ready.release()
    async for message in client.messages:
        go = message.topic.value == "bare/go"
        for each in [payload] * packets if go else [message.payload]:
            await client.publish(f"bare/{parent}", each)


def _worker(broker, parents, payload, packets, ready):
    async def relays():
        connecting = asyncio.Semaphore(8)
        await asyncio.gather(
            *(_relay(broker, *link, payload, packets, connecting, ready) for link in parents)
        )

    run(relays())


async def _root(broker, expected, rounds):
    times = []
    async with _client(broker) as client:
        await client.subscribe("bare/0")
        for _ in range(rounds):
            began = time.monotonic()
            await client.publish("bare/go")
            async with asyncio.timeout(120):
                for _ in range(expected):
                    await anext(client.messages)
            times.append(time.monotonic() - began)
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
