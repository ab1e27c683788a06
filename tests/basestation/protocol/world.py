"""The real Coordinator and Peers in virtual time, under a random schedule of faults.

Only the broker, the clocks and the reducer are stand-ins. The reducer collects every reading,
and each reading is unique, so a result shows exactly which readings went into it.

The broker is beside the root. A message crosses the tree's links up to it, and then down to its
recipient. A link may have a rate, and then has a queue of limited size in each direction.
"""

import heapq
import itertools
import math
import random
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import msgpack

from basestation.network.tree import NodeRow, build_network
from basestation.planning.inputs import ReadingsTable
from basestation.planning.model import Model
from basestation.planning.prepared import PreparedRun
from basestation.planning.schedulers.registry import schedule
from basestation.protocol.coordinator import Coordinator
from basestation.rounds.predictor import Predictor
from basestation.runlog.records import make_record
from basestation.scenario.loading import load_scenario
from node_agent.model.config import ReducerSpec
from node_agent.model.names import token
from node_agent.model.rule import Job
from node_agent.model.work import Finish, Read, Reduce
from node_agent.protocol.clock import BasestationClock, SameClock
from node_agent.protocol.peer import Peer
from node_agent.protocol.topics import Topics, sender_of

TOPICS = Topics("world")
ROUNDS = 5
STEP_MS = 10.0
STORM_S = 4.0
LONGEST_DELAY_S = 3.0
# Faults begin within the storm, and what they set off is over by this time.
CALM_S = 16.0


def random_setup(rng, nodes=None, scheduler=None):
    rows = [
        NodeRow(
            f"n{i}",
            f"n{rng.randrange(i)}" if i else None,
            rng.choice([0, 1, 4]),
            rng.choice([0.5, 1, 2]),
            4,
            rng.randrange(3),
        )
        for i in range(nodes or rng.randint(2, 7))
    ]
    job = Job(rng.randint(3, 6), rng.randint(1, 2), rng.randint(4, 8), rng.randint(1, 5))
    model = Model(build_network(rows), job, jitter=rng.choice([0, 0.1]))
    scenario = load_scenario(
        timing=rng.choice(["paced", "free", "real"]),
        scheduler=scheduler or rng.choice(["given", "given", "local"]),
        patience=1,
    )
    readings = {
        row.id: {
            n: [f"{row.id}/{n}/{k}" for k in range(rng.choice([0, 2, 4, 4, 7]))]
            for n in range(1, ROUNDS + 1)
        }
        for row in rows
    }
    table = ReadingsTable(list(range(1, ROUNDS + 1)), readings)
    if rng.random() < 0.4:
        # With a live sensor, the basestation does not know how many readings to expect.
        scenario = replace(scenario, readings=replace(scenario.readings, sensor="s.py:read"))
        table = None
    roles = schedule(model, scenario.schedule)
    return PreparedRun(scenario, model, roles, ReducerSpec("collect", {}), table), readings


class Links:
    """`rate` is in bits a second. `carried` has the bytes of each (node, upward) link."""

    def __init__(self, world, network, rate, queue_bytes):
        self.world, self.bytes_a_second, self.queue_bytes = world, rate / 8, queue_bytes
        self.free_at, self.carried = defaultdict(float), Counter()
        self.longest_queue = self.overflows = 0
        self.way_up = {network.ids[0]: []}
        for node, parent in zip(network.ids[1:], network.parent[1:], strict=True):
            self.way_up[node] = [node, *self.way_up[network.ids[parent]]]

    def carry(self, node, upward, message, arrive):
        """Between a node and the broker. MQTT adds its header, and TCP/IP one a segment."""
        if self.bytes_a_second == math.inf:
            return arrive()
        size = 4 + len(message[0]) + len(message[1])
        size += 66 * math.ceil(size / 1448)
        way = self.way_up[node][:: 1 if upward else -1]
        self.hop([(each, upward) for each in way], size, arrive)

    def hop(self, way, size, arrive):
        if not way:
            return arrive()
        link, now = way[0], self.world.now
        waiting = max(0, self.free_at[link] - now) * self.bytes_a_second
        if waiting > self.queue_bytes:
            self.overflows += 1
            return
        self.longest_queue = max(self.longest_queue, waiting + size)
        self.carried[link] += size
        self.free_at[link] = now + (waiting + size) / self.bytes_a_second
        self.world.at(self.free_at[link], self.hop, way[1:], size, arrive)


class Process:
    """One boot of a node; for the root, of the basestation too."""

    def __init__(self, world, node):
        self.node, self.coordinator = node, None
        self.offset = world.rng.uniform(0, 1e5)
        clock = SameClock() if node == world.root else BasestationClock()
        self.peer = Peer(token(node), TOPICS, next(world.boots), clock)
        self.connected, self.paused_until, self.cut_until = False, 0, 0
        self.working = self.timer = None


class World:
    rounds, calm_s, limit_s = ROUNDS, CALM_S, 300

    def __init__(self, seed, faults=True, rate=None, queue_bytes=None, given=None, **prepared):
        self.rng = rng = random.Random(seed)
        self.prepared, self.readings = given or random_setup(rng, **prepared)
        rate = rate or (rng.choice([math.inf, math.inf, 1e6, 1e5]) if faults else math.inf)
        queue_bytes = queue_bytes or rng.choice([4000, 200_000])
        self.links = Links(self, self.prepared.model.network, rate, queue_bytes)
        self.predictor = Predictor(self.prepared)
        self.root, *self.others = self.prepared.model.network.ids
        self.now, self.events, self.request = 0.0, [], itertools.count()
        self.boots, self.rivals = itertools.count(1), []
        self.alive, self.log, self.published, self.struck = {}, [], [], []
        self.dead_for_good, self.broker_down_until, self.frozen_until = set(), 0, 0
        self.loss, self.repeats, self.delays = (
            rng.choice([0, 0.03, 0.2]) * faults for _ in range(3)
        )
        self.by_token = {token(node): node for node in self.readings}
        for node in self.readings:
            self.boot(node)
        for _ in range(rng.randint(1, 6) * faults):
            kind = rng.choice(
                ["kill", "kill", "die", "pause", "cut", "restart", "freeze", "base", "rival"]
            )
            self.at(rng.uniform(0, STORM_S), self.fault, kind, rng.choice(self.others))

    def at(self, time, action, *args):
        heapq.heappush(self.events, (time, next(self.request), action, args))

    def run(self):
        while len(self.log) < self.rounds:
            self.now, _, action, args = heapq.heappop(self.events)
            assert self.now < self.limit_s, "the run hangs"
            action(*args)
        return self.log

    def fault(self, kind, node):
        self.struck.append(kind)
        until = self.now + self.rng.choice([0.01, 0.3, 0.8, 2.5])
        if kind in ("kill", "die", "base"):
            node = self.root if kind == "base" else node
            if process := self.alive.pop(node, None):
                if process.connected and node != self.root:
                    self.route(*process.peer.will())
                self.at(until, self.boot, node)
            if kind == "die":
                self.dead_for_good.add(node)
        elif kind == "rival":
            self.rivals.append(rival := self.new_coordinator(next(self.boots)))
            rival.begin(self.predictor.request(ROUNDS, 0, STEP_MS), self.now)
            self.drive_rival(rival, until)
        elif kind == "freeze":
            self.frozen_until = until
        elif kind == "restart":
            self.broker_down_until = max(until, self.broker_down_until)
            for process in self.alive.values():
                process.connected = False
                self.at(until + self.rng.uniform(0, 0.5), self.connect, process)
        elif node in self.alive:
            setattr(self.alive[node], "paused_until" if kind == "pause" else "cut_until", until)

    def boot(self, node):
        if node in self.dead_for_good:
            return
        process = self.alive[node] = Process(self, node)
        if node == self.root:
            process.coordinator = self.new_coordinator(process.peer.boot)
            self.at(self.now + 0.6, self.act, process, self.begin_round, process)
        self.connect(process)

    def new_coordinator(self, boot):
        return Coordinator(self.prepared.model, self.prepared.config, TOPICS, boot, 1)

    def drive_rival(self, rival, until):
        """A second basestation of the same name, which wants another round."""
        rival.advance(self.now)
        while rival.outbox:
            self.publish(*rival.outbox.pop(0))
        if self.now < until:
            self.at(self.now + 0.01, self.drive_rival, rival, until)
        else:
            self.rivals.remove(rival)

    def connect(self, process):
        if self.now < self.broker_down_until:
            return self.at(self.now + 0.2, self.connect, process)
        process.connected = True
        if process.coordinator:
            self.act(process, lambda: process.coordinator.connected(self.now + process.offset))
        else:
            self.act(process, lambda: process.peer.connected(self.now + process.offset))

    def begin_round(self, base):
        number = len(self.log) + 1
        if not self.log and self.now - base.coordinator.detector.last_word_at + base.offset < 0.5:
            return self.at(self.now + 0.5, self.act, base, self.begin_round, base)
        # The last two rounds come after the faults, and show that the network has healed.
        if number > ROUNDS - 2 and self.now < self.calm_s:
            return self.at(self.calm_s, self.act, base, self.begin_round, base)
        self.predicted = self.predictor.predict(number, base.coordinator.roster.absent()).steps
        request = self.predictor.request(number, self.predicted, STEP_MS)
        base.coordinator.begin(request, self.now + base.offset)

    def publish(self, topic, payload):
        self.published.append(payload)
        sender = self.by_token.get(sender_of(topic), self.root)
        self.links.carry(sender, True, (topic, payload), lambda: self.route(topic, payload))

    def route(self, topic, payload):
        """What the broker does with a message."""
        rng, stormy = self.rng, self.now < STORM_S
        to = topic.split("/")[3]
        for node in (
            self.readings if topic == TOPICS.everyone else [self.by_token.get(to, self.root)]
        ):
            if stormy and rng.random() < self.loss:
                continue
            for _ in range(1 + (stormy and rng.random() < self.repeats)):
                late = stormy and rng.random() < self.delays
                delay = rng.uniform(0, LONGEST_DELAY_S) if late else 0.001
                arrive = partial(self.deliver, node, topic, payload)
                when = max(self.now, self.frozen_until) + delay
                self.at(when, self.links.carry, node, False, (topic, payload), arrive)

    def deliver(self, node, topic, payload):
        process, to_base = self.alive.get(node), topic.split("/")[2:4] == ["to", "base"]
        for rival in self.rivals if to_base else ():
            rival.receive(topic, payload, self.now)
        if process and process.connected and self.now >= process.cut_until:
            receive = (process.coordinator if to_base else process.peer).receive
            self.act(process, lambda: receive(topic, payload, self.now + process.offset))

    def act(self, process, action=None, *args):
        """What the asyncio drivers do, around one event."""
        if self.alive.get(process.node) is not process:
            return
        if self.now < process.paused_until:
            return self.at(process.paused_until, self.act, process, action, *args)
        if action:
            action(*args)
        peer, coordinator, now = process.peer, process.coordinator, self.now + process.offset
        peer.advance(now)
        if peer.work is not None and peer.work is not process.working:
            process.working = peer.work
            self.at(
                self.now + self.rng.uniform(0, 0.01),
                self.act,
                process,
                self.work,
                process,
                peer.work,
            )
        parts = [peer]
        if coordinator:
            parts.append(coordinator)
            if peer.attempt and peer.attempt.root_result:
                coordinator.root_finished(peer.attempt.root_result, now)
            coordinator.advance(now)
            self.commit(process)
        for part in parts:
            outbox, part.outbox = part.outbox, []
            for message in outbox if process.connected and self.now >= process.cut_until else ():
                self.publish(*message)
        wake = min((part.wake_at for part in parts if part.wake_at is not None), default=None)
        if wake is not None and wake != process.timer:
            process.timer = wake
            self.at(wake - process.offset + 1e-6, self.act, process)

    def commit(self, base):
        if round_result := base.coordinator.round_result:
            base.coordinator.round_result = None
            number = len(self.log) + 1
            self.log.append(
                make_record(self.prepared, number, round_result, self.predicted, STEP_MS)
            )
            self.roles = {
                node: base.coordinator.roster[node].role for node in round_result.network.ids
            }
            if number < self.rounds:
                self.at(self.now + self.rng.uniform(0, 0.3), self.act, base, self.begin_round, base)

    def work(self, process, work):
        if process.peer.work is not work:
            return
        result = None
        if isinstance(work, Read):
            result = self.readings[process.node][work.round]
        elif isinstance(work, Reduce):
            bodies = [chunk.body for chunk in work.chunks if chunk.body is not None]
            lists = [msgpack.unpackb(b) if isinstance(b, bytes) else b for b in bodies]
            result = msgpack.packb([x for each in lists for x in each]) if lists else None
        elif isinstance(work, Finish):
            result = msgpack.unpackb(work.state) if work.state else []
        process.peer.done(result, self.now + process.offset)
