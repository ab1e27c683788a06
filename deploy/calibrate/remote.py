"""Runs on a host beside node_agent, for `calibrate --hosts`: `python benchmark.py TASK_FILE`.

Each line of input asks for a measurement, as JSON, and a line of output answers it.
"""

import asyncio
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import msgpack

from node_agent.costs import measure
from node_agent.model.config import ReducerSpec
from node_agent.model.work import WorkFailed
from node_agent.mqtt.broker import parse_broker
from node_agent.mqtt.session import MqttSession
from node_agent.protocol.topics import Topics, sender_of
from node_agent.runtime.event_loop import run

_PATIENCE_S = 30
# A payload grows until its time stands out from the noise, and from a shaper's burst.
_FIRST_BYTES, _MOST_BYTES, _CLEAR_S = 2**12, 2**20, 0.2
_PART, _ASK, _ANSWER = b".", b"?", b"!"
# What a PUBLISH takes beside its topic and payload: a header of up to 5 bytes, and 2 of length.
_FRAMING = 7


class HostBenchmark:
    def __init__(self, task: dict[str, Any]) -> None:
        self._task, self._topics, self._address = task, Topics(task["name"]), task["address"]
        keys = task["access"]
        files = ("password_file", "ca_file", "cert_file", "key_file")
        given = (Path(keys[name]) if name in keys else None for name in files)
        broker = parse_broker(keys["broker"], keys.get("username"), *given)
        self._connected, self._answered = asyncio.Event(), asyncio.Event()
        client_id, inbox = (
            self._topics.client_id(self._address),
            self._topics.to(self._address, "+"),
        )
        self.session = MqttSession(broker, client_id, [inbox], self._receive, self._connected.set)

    async def connect(self) -> None:
        await asyncio.wait_for(self._connected.wait(), _PATIENCE_S)

    async def reduce(self, job: int) -> dict[str, Any]:
        reducer, arguments = self._task["jobs"][job]
        return await measure(ReducerSpec(*reducer), self._task["own"][job], **arguments)

    async def link(self, peer: str) -> tuple[float, float]:
        """The payload's bits a second on the way to the peer, and an empty message's seconds.

        One clock times both, so none need agree.
        """
        empty, size = await self._median_trip(peer, 0), _FIRST_BYTES
        while (longer := await self._median_trip(peer, size) - empty) < _CLEAR_S:
            if size >= _MOST_BYTES:
                break
            size *= 4
        return size * 8 / max(longer, 1e-4), empty / 2

    async def _median_trip(self, peer: str, size: int) -> float:
        topic, times = self._topics.to(peer, self._address), list[float]()
        room = self._task["max_message"] - _FRAMING - len(topic) - len(_ASK)
        full, rest = divmod(size, room)
        payloads = [*[_PART + os.urandom(room)] * full, _ASK + os.urandom(rest)]
        while len(times) < 5 or (sum(times) < 0.3 and len(times) < 100):
            self._answered.clear()
            start = time.perf_counter()
            for payload in payloads:
                self.session.publish(topic, payload)
            await asyncio.wait_for(self._answered.wait(), _PATIENCE_S)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def _receive(self, topic: str, payload: bytes) -> None:
        if payload == _ANSWER:
            self._answered.set()
        elif payload.startswith(_ASK):
            self.session.publish(self._topics.to(sender_of(topic), self._address), _ANSWER)


async def _serve(task: dict[str, Any]) -> None:
    benchmark = HostBenchmark(task)
    answer: tuple[Any, str | None]
    session = asyncio.create_task(benchmark.session.run())
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(line)
        ask: Any = {
            "connect": benchmark.connect,
            "reduce": benchmark.reduce,
            "link": benchmark.link,
        }[name]
        try:
            answer = await ask(*arguments), None
        except TimeoutError:
            answer = None, f"no answer through the broker in {_PATIENCE_S} s; see `deploy check`"
        except WorkFailed as error:
            answer = None, str(error)
        # The user's reducer may have printed half a line.
        print("\n" + json.dumps({"answer": answer}), flush=True)
    session.cancel()


if __name__ == "__main__":
    run(_serve(msgpack.unpackb(Path(sys.argv[1]).read_bytes(), strict_map_key=False)))
