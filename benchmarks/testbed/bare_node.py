"""One node of the reference: paho at QoS 0, with no control traffic and no computing.

Its argument is a `Job`. It says when it is connected, and then reads each round's instant from
standard input: all nodes share the host's clock, so no message has to start a round. When it has
done its part, it prints the time since that instant.
"""

import contextlib
import json
import select
import socket
import sys
import time
from typing import NamedTuple

import paho.mqtt.client as mqtt

# A message begins with the round's number, and with whether it is its sender's last of the round.
HEADER = 5
_PATIENCE_S = 60


class Job(NamedTuple):
    """A node sends messages of the sizes in `own`. If it `holds`, it first waits for its senders.

    Otherwise it sends at once, and then forwards what they send.
    """

    topic: str
    parent_broker: str | None
    own_broker: str
    senders: int
    own: list[int]
    holds: bool


class Node:
    """It has one thread, since paho's own would add a handover to each hop."""

    def __init__(self, job: Job) -> None:
        self._job, self._inbox = job, []
        self._up = connect(job.parent_broker) if job.parent_broker else None
        if job.senders:
            self._down = connect(job.own_broker)
            self._down.on_message = lambda _client, _data, message: self._inbox.append(message)
            self._down.subscribe("readings/+")
            self._read()

    def run_round(self, number: int) -> None:
        job, unfinished = self._job, self._job.senders
        if not job.holds:
            self._send_own(number, last=not unfinished)
        while unfinished:
            while not self._inbox:
                self._read()
            message = self._inbox.pop(0)
            unfinished -= message.payload[HEADER - 1]
            if not job.holds:
                self._send(number, not unfinished, message.payload[HEADER:])
        if job.holds:
            self._send_own(number, last=True)
        while self._up and self._up.want_write():
            self._up.loop()

    def _send_own(self, number: int, last: bool) -> None:
        for count, size in enumerate(self._job.own, 1):
            self._send(number, last and count == len(self._job.own), bytes(size))

    def _send(self, number: int, last: bool, body: bytes) -> None:
        if self._up:
            self._up.publish(self._job.topic, number.to_bytes(HEADER - 1) + bytes([last]) + body)

    def _read(self) -> None:
        unsent = [self._up.socket()] if self._up and self._up.want_write() else []
        readable, writable, _ = select.select([self._down.socket()], unsent, [], _PATIENCE_S)
        if not (readable or writable):
            sys.exit("the reference has lost a message")
        if (writable and self._up.loop_write()) or self._down.loop_read():
            sys.exit("the reference lost its broker")


def connect(host: str) -> mqtt.Client:
    client, deadline = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), time.monotonic() + _PATIENCE_S
    client.connect_timeout = _PATIENCE_S
    while True:
        # The broker may still be starting.
        with contextlib.suppress(ConnectionRefusedError):
            client.connect(host, keepalive=3600)
            break
        if time.monotonic() > deadline:
            sys.exit(f"no broker has started at {host}")
        time.sleep(0.05)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while not client.is_connected():
        if client.loop():
            sys.exit(f"the broker at {host} refused the reference")
    return client


if __name__ == "__main__":
    node = Node(Job(*json.loads(sys.argv[1])))
    print("connected", flush=True)
    for number, start in enumerate(map(float, sys.stdin)):
        time.sleep(max(0, start - time.monotonic()))
        node.run_round(number)
        print(time.monotonic() - start, flush=True)
