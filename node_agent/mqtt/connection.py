"""One MQTT connection: aiomqtt's client, with a shorter path for each message.

aiomqtt spends a task, a future and two changes to the poll set on every message, which is most
of what an agent does. This is the only file that leans on its protected members, or on paho's.
"""

import asyncio
import math
import socket
import ssl
from collections import deque
from collections.abc import Callable
from typing import Any

import aiomqtt
from paho.mqtt.client import MQTTMessageInfo

from node_agent.mqtt.broker import Broker
from node_agent.mqtt.stream import DEAD_S, PROBE_S, Stream, dial

OnMessage = Callable[[str, bytes], None]

# Twice the largest message of the protocol. It bounds what is unsent, and what is unacknowledged.
MAX_BACKLOG = 32 * 2**20
# About what paho's own objects take, for each message that it holds.
_HELD_BYTES = 2000
# With a longer one, a broker that hangs up on a handshake has most likely tired of waiting.
_SLOW_ROUND_TRIP_S = 20


class HungUp(aiomqtt.MqttError):
    """The broker closed the connection before it had accepted us, and gave no reason."""


class Connection(aiomqtt.Client):
    """It is opened once, and closed by whoever opened it, even if that failed."""

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        will: tuple[str, bytes] | None,
        on_message: OnMessage,
        keepalive: int,
    ) -> None:
        super().__init__(
            broker.host,
            broker.port,
            identifier=client_id,
            username=broker.username,
            password=broker.password,
            will=aiomqtt.Will(*will) if will else None,
            keepalive=keepalive,
            timeout=math.inf,
        )
        self._client.disable_logger()
        # Nothing waits for a publish, and paho builds costly arguments for this callback.
        self._client.on_publish = None
        # The stream keeps its own place in the poll set.
        self._client.on_socket_close = self._client.on_socket_unregister_write = None
        self._broker, self._deliver = broker, on_message
        self._stream: Stream | None = None
        self._bug: Exception | None = None
        self._unacknowledged: deque[tuple[MQTTMessageInfo, int]] = deque()
        self._unacknowledged_bytes = self._posted_bytes = 0
        self.overflowed = self._quiet = False
        self._quiet_at = -math.inf
        self._connected.add_done_callback(lambda done: done.exception())

    async def open(
        self, filters: list[str], timeout: float, sock: socket.socket | None = None
    ) -> None:
        """Raises OSError or MqttError. Each step has the whole timeout, or more on a slow link.

        `sock` is connected already, and takes the place of one to the broker's address.
        """
        context, began = self._broker.tls_context, self._loop.time()
        self._stream = stream = Stream(sock or await dial(self._broker, timeout))
        round_trip = self._loop.time() - began
        timeout = max(timeout, 4 * round_trip)
        self._client._create_socket = lambda: stream  # type: ignore[method-assign]
        try:
            if context:
                await stream.start_tls(context, self._broker.host, timeout)
            self._client_connect()
            await self._answer(self._connected, timeout)
        except (HungUp, ConnectionError, ssl.SSLEOFError):
            if round_trip > _SLOW_ROUND_TRIP_S:
                raise TimeoutError from None
            raise
        self._misc_task = self._loop.create_task(self._ping())
        if not filters:
            return
        subscribing = self._loop.create_task(self.subscribe([(each, 0) for each in filters]))
        subscribing.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            granted = await self._answer(subscribing, timeout)
        finally:
            subscribing.cancel()
        if any(code.is_failure for code in granted):
            raise aiomqtt.MqttError(f"it refused the subscription to {', '.join(filters)}")

    def post(self, topic: str, payload: bytes, qos: int) -> None:
        """Past `MAX_BACKLOG`, the connection ends, so that both sides know of the loss."""
        if self._disconnected.done() or not self._stream:
            return
        unsent = len(self._stream.unsent) + self._posted_bytes
        if max(unsent, self.unacknowledged()) > MAX_BACKLOG:
            self.overflowed = True
            self._end()
            return
        info, size = self._client.publish(topic, payload, qos), len(topic) + len(payload)
        self._posted_bytes += size
        if qos and not info.rc:
            self._unacknowledged.append((info, size + _HELD_BYTES))
            self._unacknowledged_bytes += size + _HELD_BYTES

    def unacknowledged(self) -> int:
        """About the bytes that were posted at QoS 1, and that the broker has yet to confirm."""
        while self._unacknowledged and self._unacknowledged[0][0].is_published():
            self._unacknowledged_bytes -= self._unacknowledged.popleft()[1]
        return self._unacknowledged_bytes

    async def lost(self, within: float) -> bool:
        """Whether the connection ends in that time. An exception from `on_message` is raised."""
        await asyncio.wait([self._disconnected], timeout=within)
        if self._bug:
            raise self._bug
        return self._disconnected.done()

    def silence(self) -> float:
        """Seconds without a word from the broker, in which it should have answered a check."""
        return (
            min(self._stream.silence(), self._loop.time() - self._quiet_at) if self._stream else 0
        )

    def tcp_counts(self) -> tuple[int, ...]:
        return self._stream.tcp_counts() if self._stream else ()

    def keep_quiet(self, idle_s: float | None) -> None:
        """Check an idle connection only after that long; with None, as usual."""
        if idle_s:
            self._quiet_at = self._loop.time()
        if self._stream and (idle_s or self._quiet):
            self._stream.probe_after(idle_s or PROBE_S)
        self._quiet = bool(idle_s)

    def close(self) -> None:
        """Hang up without a goodbye: that cannot block, and the broker publishes the will."""
        if self._misc_task:
            self._misc_task.cancel()
        if self._stream:
            self._write()
            self._stream.close()
        self._end()
        # paho's callbacks point back here. Without that cycle, its queues are freed at once.
        del self._client

    async def _answer(self, answer: asyncio.Future[Any], timeout: float) -> Any:
        either = answer, self._disconnected
        await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if self._bug:
            raise self._bug
        if answer.done():
            return answer.result()
        if not self._disconnected.done():
            raise TimeoutError
        error = self._stream.error if self._stream else None
        raise error if isinstance(error, ssl.SSLError) else HungUp("it closed the connection")

    async def _ping(self) -> None:
        """Only so that the broker keeps us. Unlike paho, we set no deadline for its answer."""
        pause_s, waited_s = min(self._keepalive, DEAD_S) / 2, 0.0
        while True:
            await asyncio.sleep(pause_s)
            waited_s += pause_s
            if not self._quiet or waited_s >= self._keepalive / 2:
                self._client._send_pingreq()
                waited_s = 0.0

    def _end(self) -> None:
        if not self._disconnected.done():
            self._disconnected.set_result(None)

    def _read(self, stream: Stream) -> None:
        try:
            self._client.loop_read()
            # uvloop reports a reset only once, so all that came before it must be read now.
            while not self._disconnected.done() and (stream.pending() or stream.broken()):
                self._client.loop_read()
        except Exception:
            # Either `_on_message` has kept it, or paho could not parse what came.
            self._end()

    def _write(self) -> None:
        if self._stream and not self._disconnected.done():
            self._client.loop_write()
            self._posted_bytes = 0
            self._stream.flush()

    def _on_socket_open(self, client: Any, userdata: Any, sock: Any) -> None:
        self._loop.add_reader(sock.fileno(), self._read, sock)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        # paho calls this once for all that is published in one turn of the event loop.
        self._loop.call_soon(self._write)

    def _on_disconnect(self, *_: Any, **__: Any) -> None:
        self._end()

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        try:
            if not self._disconnected.done():
                self._deliver(message.topic, message.payload)
        except Exception as bug:
            self._bug = bug
            raise
