"""A connection to the broker that comes back by itself.

A slow link and a dead broker look alike for a long time, and to give up on a slow link makes it
slower. So timeouts grow, and silence alone ends a connection only after `DEAD_S`. It is made for
links whose queues hold a packet for over a minute.

Connecting  Each step gets the next of `_TIMEOUTS_S` after a timeout. A command gives up after the
            last, and an agent starts over. Linux at the broker forgets a half-open connection
            after about a minute, so a new connection has to wait until a longer queue shortens.
Keepalive   It is as long as MQTT allows, since the protocol finds vanished agents by itself. If the
            broker refuses it, shorter ones are tried, and the broker then tolerates shorter queues.
            A late answer to a ping ends nothing.
Silence     Any byte or acknowledgement is a sign of life. After `_SUSPECT_S` without one, a warning
            is logged, and the connection is replaced as soon as a new one gets through. Only Linux
            reports silence; elsewhere, TCP's own limits apply.
"""

import asyncio
import contextlib
import logging
import random
from collections.abc import Callable

import aiomqtt

from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.connection import MAX_BACKLOG, Connection, OnMessage
from node_agent.mqtt.diagnosis import explain, may_want_shorter_keepalive
from node_agent.mqtt.stream import DEAD_S, PROBE_S, dial

_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 2.0
_TIMEOUTS_S = (8.0, 32.0, 128.0)
# A broker drops a client after 1.5 keepalives without a packet. Some refuse a long keepalive.
_KEEPALIVES_S = (65_535, DEAD_S, 120, 60, 30, 10)
# Two probes have gone unanswered by then.
_SUSPECT_S = 2.5 * PROBE_S
_CHECK_S = 5.0
_DRAIN_S = 0.005

_FAILURES = (OSError, aiomqtt.MqttError)


class MqttSession:
    """What is published while it is down is lost; the protocol asks again for what it needs.

    `on_down` hears of each lost connection and each failure to connect. While `quiet_s` gives a
    number, an idle connection is checked only that often.
    """

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        filters: list[str],
        on_message: OnMessage,
        on_connect: Callable[[], None] = lambda: None,
        will: tuple[str, bytes] | None = None,
        on_down: Callable[[], None] = lambda: None,
        quiet_s: Callable[[], float | None] = lambda: None,
    ) -> None:
        self._on_down, self._quiet_s = on_down, quiet_s
        self._broker, self._client_id, self._filters = broker, client_id, filters
        self._on_message, self._on_connect, self._will = on_message, on_connect, will
        self._connection: Connection | None = None

    def publish(self, topic: str, payload: bytes, qos: int = 0) -> None:
        if self._connection:
            self._connection.post(topic, payload, qos)

    def tcp_counts(self) -> tuple[int, ...]:
        return self._connection.tcp_counts() if self._connection else ()

    async def drain(self, patience: float) -> None:
        """Wait for what was published at QoS 1, as long as the broker goes on confirming it."""
        left, waited = 0, 0.0
        while self._connection and self._connection.unacknowledged() and waited < patience:
            before, left = left, self._connection.unacknowledged()
            waited = waited + _DRAIN_S if left == before else 0.0
            await asyncio.sleep(_DRAIN_S)

    async def run(
        self,
        *,
        must_connect: bool = False,
        log: logging.Logger | None = None,
        turns: asyncio.Semaphore | None = None,
    ) -> None:
        """Runs until cancelled. With `must_connect`, failing to connect at first is a BadInput.

        Links that share `turns` take turns to connect.
        """
        delay, complaint = _FIRST_RETRY_S, ""
        loop = asyncio.get_running_loop()

        def complain(problem: str) -> None:
            nonlocal complaint
            if log and problem != complaint:
                log.warning("%s; trying again", problem)
            complaint = problem

        while True:
            try:
                async with turns or contextlib.nullcontext():
                    connection = await self._connect(complain)
            except _FAILURES as error:
                problem = explain(self._broker, error)
                if must_connect:
                    raise BadInput(problem) from None
            else:
                self._connection, must_connect, since = connection, False, loop.time()
                try:
                    if log and complaint:
                        log.info("connected to %s", self._broker.url)
                    self._on_connect()
                    problem = await self._watch(connection, log)
                finally:
                    self._connection = None
                    connection.close()
                # Two clients with one id throw each other out: that must not become a storm.
                if loop.time() - since > _LAST_RETRY_S / 4:
                    delay = _FIRST_RETRY_S
                elif complaint.startswith(problem) and not connection.overflowed:
                    problem += " again; does it limit the size of packets, or is this id in use?"
            complain(problem)
            self._on_down()
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _LAST_RETRY_S)

    async def _connect(self, on_timeout: Callable[[str], None]) -> Connection:
        """Tries again at once while a longer timeout or a shorter keepalive may help."""
        timeouts, keepalives = list(_TIMEOUTS_S), list(_KEEPALIVES_S)
        while True:
            connection = Connection(
                self._broker, self._client_id, self._will, self._on_message, keepalives[0]
            )
            try:
                await connection.open(self._filters, timeouts[0])
            except BaseException as error:
                connection.close()
                if isinstance(error, TimeoutError) and timeouts[1:]:
                    del timeouts[0]
                    on_timeout(explain(self._broker, error))
                elif may_want_shorter_keepalive(error) and keepalives[1:]:
                    del keepalives[0]
                else:
                    raise
            else:
                return connection

    async def _watch(self, connection: Connection, log: logging.Logger | None) -> str:
        """Returns when the connection is of no more use, with the reason."""
        url, suspected = self._broker.url, False
        while not await connection.lost(PROBE_S if suspected else _CHECK_S):
            connection.keep_quiet(self._quiet_s())
            silent = connection.silence() > _SUSPECT_S
            if log and silent and not suspected:
                log.warning("the broker at %s is silent; it is gone, or the link is full", url)
            elif log and suspected and not silent:
                log.info("the broker at %s answers again", url)
            suspected = silent
            # A new connection's packets queue behind the old one's. If they get through first,
            # the old one is dead: an address has changed, or a router has forgotten it.
            overtaken = silent and await self._reachable()
            if connection.silence() > (_SUSPECT_S if overtaken else DEAD_S):
                break
        if connection.overflowed:
            return f"left the broker at {url}, which fell {MAX_BACKLOG >> 20} MiB behind"
        return f"lost the broker at {url}"

    async def _reachable(self) -> bool:
        try:
            # Too short for the kernel to send its SYN again into a full link.
            (await dial(self._broker, 0.9)).close()
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
        return True


def _warn(problem: str) -> None:
    logging.getLogger("rootward").warning("%s; trying again", problem)


async def check_broker(broker: Broker, client_id: str) -> None:
    session = MqttSession(broker, client_id, [], lambda topic, payload: None)
    try:
        (await session._connect(_warn)).close()
    except _FAILURES as error:
        raise BadInput(explain(broker, error)) from None
