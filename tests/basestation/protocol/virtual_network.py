"""Links, brokers and MQTT connections in virtual time.

IP follows the tree, so a message crosses its links from the sender to the broker's node, and from
there to each subscriber. A link may have a rate, and then has a limited queue in each direction.
"""

import asyncio
import contextvars
import math
from collections import Counter, defaultdict
from functools import partial

from tests.basestation.protocol.virtual_time import PROCESS

# What happens in the network goes on while a process is paused.
OUTSIDE = contextvars.Context()


class Links:
    """`rate` is in bits a second. `carried` has the bytes of each (node, upward) link."""

    def __init__(self, loop, network, rate, queue_bytes):
        self.loop, self.bytes_a_second, self.queue_bytes = loop, rate / 8, queue_bytes
        self.free_at, self.carried = defaultdict(float), Counter()
        self.longest_queue = self.overflows = 0
        self.way_up = {network.ids[0]: []}
        for node, parent in zip(network.ids[1:], network.parent[1:], strict=True):
            self.way_up[node] = [node, *self.way_up[network.ids[parent]]]

    def way(self, source, target):
        up, down = self.way_up[source], self.way_up[target]
        return [(n, True) for n in up if n not in down] + [
            (n, False) for n in down[::-1] if n not in up
        ]

    def carry(self, source, target, topic, payload, arrive):
        """MQTT adds its header, and TCP/IP one for each segment."""
        if self.bytes_a_second == math.inf:
            return arrive()
        size = 4 + len(topic) + len(payload)
        self.hop(self.way(source, target), size + 66 * math.ceil(size / 1448), arrive)

    def hop(self, way, size, arrive):
        if not way:
            return arrive()
        link, now = way[0], self.loop.now
        waiting = max(0, self.free_at[link] - now) * self.bytes_a_second
        if waiting > self.queue_bytes:
            self.overflows += 1
            return
        self.longest_queue = max(self.longest_queue, waiting + size)
        self.carried[link] += size
        self.free_at[link] = now + (waiting + size) / self.bytes_a_second
        self.loop.call_at(self.free_at[link], self.hop, way[1:], size, arrive, context=OUTSIDE)


class VirtualBroker:
    """Runs on `node`. `delays()` says after how long each copy of a message leaves it."""

    def __init__(self, links, node, delays):
        self.links, self.loop, self.node, self.delays = links, links.loop, node, delays
        self.down_until = self.frozen_until = 0
        self.subscribers = defaultdict(dict)

    def restart(self, until):
        self.down_until = max(until, self.down_until)
        for connection in {each: None for some in self.subscribers.values() for each in some}:
            connection.will = None
            connection.close()

    def route(self, topic, payload):
        for matching in (topic, topic.rpartition("/")[0] + "/+"):
            for connection in self.subscribers[matching]:
                arrive = partial(connection.deliver, topic, payload)
                trip = self.node, connection.process.node, topic, payload, arrive
                for delay in self.delays():
                    when = max(self.loop.now, self.frozen_until) + delay
                    self.loop.call_at(when, self.links.carry, *trip, context=OUTSIDE)


class VirtualConnection:
    """Stands in for `Connection`, under the real `MqttSession`. A broker's host is a node's id."""

    overflowed = False

    def __init__(self, world, address, client_id, will, on_message, keepalive):
        self.world, self.broker, self.process = world, world.brokers[address.host], PROCESS.get()
        self.will, self.on_message, self.filters = will, on_message, None
        self.closed = asyncio.Event()

    async def open(self, filters, timeout):
        async with asyncio.timeout(timeout):
            await asyncio.sleep(0.001)
            while self.world.now < self.broker.frozen_until:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
        if self.world.now < max(self.broker.down_until, self.process.cut_until):
            raise ConnectionRefusedError
        self.filters = filters
        for each in filters:
            self.broker.subscribers[each][self] = None

    def post(self, topic, payload, qos):
        if self.is_usable():
            self.world.publish(self.process.node, self.broker, topic, payload)

    def deliver(self, topic, payload):
        def receive():
            if self.is_usable():
                self.on_message(topic, payload)

        self.world.loop.call_soon(receive, context=self.process.context)

    def is_usable(self):
        return not self.closed.is_set() and self.world.now >= self.process.cut_until

    async def lost(self, within):
        await self.closed.wait()
        return True

    def close(self):
        if self.filters is not None and not self.closed.is_set():
            for each in self.filters:
                del self.broker.subscribers[each][self]
            if self.will and self.world.now >= self.process.cut_until:
                self.broker.route(*self.will)
        self.closed.set()

    def unacknowledged(self):
        return 0

    def tcp_counts(self):
        return ()
