"""Measures what an agent spends on readings, partials and messages, for `rootward calibrate`.

`message_s` is the processor's time for one typical message, through the agent's transport and MQTT
client and a local socket. `wake_s` is how much longer a message's trip through that socket takes
after a pause like that between rounds, in which caches and cores go cold. It stands for the
broker's waking too. `reading_bytes` is the size of a batch as it is sent, for each reading.
"""

import asyncio
import contextlib
import socket
import statistics
import threading
import time
from collections.abc import Iterator
from typing import Any

from node_agent.model.buffer import Chunk, Packet
from node_agent.model.config import DEFAULT_MAX_MESSAGE, ReducerSpec
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.connection import Connection
from node_agent.protocol import wire
from node_agent.protocol.messages import Ack, Data, Message, Poll
from node_agent.protocol.packing import pack_readings
from node_agent.protocol.topics import Topics
from node_agent.protocol.transport import Receiver, Sender, Window
from node_agent.reducers.measuring import measure_reducer

_MESSAGES_S, _PATIENCE_S = 0.15, 30
_TRIPS, _IDLE_S = 7, 0.1
_NODES_SIZED = 50
_CONNACK = b"\x20\x02\x00\x00"


async def measure(
    spec: ReducerSpec, own: str | None, sample: list[Any], batch: int, packet: int, in_round: int
) -> dict[str, Any]:
    """The measured keys of `[job]`. A typical packet holds `packet` readings.

    The partials of a grouped job are those of one group.
    """
    starts = range(0, max(1, len(sample) - batch + 1), batch)
    runs = [sample[at : at + batch] for at in starts[:: len(starts) // _NODES_SIZED + 1]]
    reduced = _as_one_group(sample) if spec.options.get("grouped") else sample
    return {
        **await measure_reducer(spec, own, reduced, batch, in_round),
        **await _measure_messages(sample, packet),
        "reading_bytes": sum(len(pack_readings(run)) for run in runs) / sum(map(len, runs)),
    }


def _as_one_group(sample: list[Any]) -> list[Any]:
    """Each group's values stay together, so that a few neighbours are like one group's."""
    in_order = sorted(sample, key=lambda reading: str(reading[0]))
    group = in_order[len(in_order) // 2][0]
    return [[group, value] for _, value in in_order]


async def _measure_messages(sample: list[Any], units: int) -> dict[str, float]:
    """The keys `message_s` and `wake_s`, from messages through the agent's own stack."""
    topic, arrived = Topics("default").to("1", "2"), asyncio.Event()
    messages = 0

    def publish(message: Message) -> None:
        connection.post(topic, wire.encode(message), 0)

    def receive(_: str, payload: bytes) -> None:
        nonlocal messages
        messages += 1
        message = wire.decode(payload)
        if isinstance(message, Ack):
            sender.acknowledge(message, time.monotonic())
        elif isinstance(message, Data | Poll) and list(receiver.receive(message)):
            arrived.set()

    async def carry(readings: list[Any]) -> None:
        arrived.clear()
        sender.add([Packet(0, [Chunk.raw(readings)])], time.monotonic())
        await arrived.wait()

    async def trip_s() -> float:
        await asyncio.sleep(_IDLE_S)
        start = time.perf_counter()
        await carry(sample[:1])
        return time.perf_counter() - start

    sender = Sender(1, Window(), wire.max_body(DEFAULT_MAX_MESSAGE), publish, lambda: None)
    receiver, times = Receiver(1, publish), list[float]()
    connection = Connection(Broker("mirror", 1883), "costs", None, receive, _PATIENCE_S)
    with _mirror() as sock, contextlib.closing(connection):
        async with asyncio.timeout(_PATIENCE_S):
            await connection.open([], _PATIENCE_S, sock)
            deadline = time.monotonic() + _MESSAGES_S
            while len(times) < 3 or (time.monotonic() < deadline and len(times) < 500):
                at = len(times) % max(1, len(sample) // units) * units
                start, messages = time.thread_time(), 0
                await carry(sample[at : at + units])
                times.append((time.thread_time() - start) / (2 * messages))
            trips = [await trip_s() for _ in range(_TRIPS)]
    message_s = statistics.median(times)
    return {"message_s": message_s, "wake_s": max(statistics.median(trips) - 2 * message_s, 0.0)}


@contextlib.contextmanager
def _mirror() -> Iterator[socket.socket]:
    """A socket whose other end accepts an MQTT client, and sends back all that it publishes.

    It is one of a pair, so calibrating needs no network, not even loopback.
    """

    def serve() -> None:
        with contextlib.suppress(OSError), theirs:
            # The client writes its CONNECT at once, and nothing more until it has the answer.
            theirs.recv(1 << 16)
            theirs.sendall(_CONNACK)
            while data := theirs.recv(1 << 16):
                theirs.sendall(data)

    ours, theirs = socket.socketpair()
    with ours:
        ours.setblocking(False)
        threading.Thread(target=serve, daemon=True).start()
        yield ours
