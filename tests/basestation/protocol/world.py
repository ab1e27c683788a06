"""The real basestation and agents in virtual time, under a random schedule of faults.

All from the round loop down to the MQTT session is the product's own code. The stand-ins are the
connections and brokers, the clocks, the disks and the reducer. The reducer collects every reading,
and each reading is unique, so a result shows exactly which readings went into it.

The schedules mix kills, pauses, partitions, broker failures, a rival basestation, and lost,
repeated and delayed messages. Half use links with a limited rate and queue. On links of 20 kbit/s
to 2 Mbit/s, test_slow_links.py lets a round resend nothing, and take at most 1.3 times the busiest
link's transfer time.
"""

import asyncio
import contextlib
import itertools
import math
import random
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import msgpack

from basestation.network.tree import NodeRow, build_network
from basestation.planning.inputs import JobInputs
from basestation.planning.prepared import PreparedRun
from basestation.planning.schedulers.registry import schedule
from basestation.readings.table import ReadingsTable
from basestation.rounds import basestation, live, loop, slots
from basestation.scenario.loading import load_scenario
from node_agent import agent
from node_agent.errors import RootwardError
from node_agent.model.config import Job, ReducerSpec
from node_agent.model.slots import Standing
from node_agent.model.work import Finish, Reduce, WorkFailed
from node_agent.mqtt import session
from node_agent.mqtt.broker import Broker
from node_agent.protocol.clock import BasestationClock
from node_agent.protocol.topics import Topics
from node_agent.runtime import host
from tests.basestation.protocol.virtual_network import (
    OUTSIDE,
    Links,
    VirtualBroker,
    VirtualConnection,
)
from tests.basestation.protocol.virtual_time import CLOCK, HOST, Host, Process, VirtualLoop
from tests.models import paper_model

TOPICS = Topics("world")
ROUNDS = 5
STEP_MS = 10.0
STORM_S = 4.0
LONGEST_DELAY_S = 3.0
# Faults begin within the storm, and what they set off is over by this time.
CALM_S = 16.0


def random_run(rng, nodes=None, scheduler=None, hops=None):
    """`hops` is the share of the nodes that have a broker of their own."""
    hops = rng.choice([0, 0.5, 1]) if hops is None else hops
    rows = [
        NodeRow(
            f"n{i}",
            f"n{rng.randrange(i)}" if i else None,
            rng.choice([0, 1, 4]),
            rng.choice([0.5, 1, 2]),
            4,
            rng.randrange(3),
            broker=f"mqtt://n{i}:1883" if rng.random() < hops else None,
        )
        for i in range(nodes or rng.randint(2, 7))
    ]
    job = Job(rng.randint(3, 6), rng.randint(1, 2), rng.randint(4, 8), rng.randint(1, 5))
    model = paper_model(build_network(rows), job, jitter=rng.choice([0, 0.1]))
    scenario = load_scenario(
        timing=rng.choice(["paced", "free", "real"]),
        scheduler=scheduler or rng.choice(["given", "given", "local"]),
        patience=1,
        step_ms=STEP_MS,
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
    model, roles = schedule(model, scenario.schedule)
    job = JobInputs(ReducerSpec("collect", {}, "own"), table)
    return PreparedRun(model, (job,), scenario, roles), readings


class Collector(contextlib.nullcontext):
    """Stands in for the executor of reduces."""

    def __init__(self, rng, own=None):
        super().__init__()
        self.rng = rng

    def is_light(self, work):
        return self.rng.random() < 0.5

    async def elsewhere(self, work):
        await asyncio.sleep(self.rng.uniform(0, 0.01))
        return self.at_once(work)

    def at_once(self, work):
        if isinstance(work, Reduce):
            bodies = [chunk.body for chunk in work.chunks if chunk.body is not None]
            lists = [msgpack.unpackb(b) if isinstance(b, bytes) else b for b in bodies]
            return msgpack.packb([x for each in lists for x in each]) if lists else None
        if isinstance(work, Finish):
            return msgpack.unpackb(work.state) if work.state else []


class Readings:
    """Stands in for a node's `Source`. Its spool outlives the boot."""

    is_stream = False

    def __init__(self, world, node, files, on_mended):
        self.world, self.node = world, node
        self.recorder = self if world.prepared.config.source == "sensor" else None

    def running(self):
        return contextlib.nullcontext()

    async def prepare(self, prepare):
        pass

    async def has_stream(self, config):
        return False

    def has_news(self, read):
        return False

    def stored(self, read):
        readings = self.world.readings[self.node][read.round]
        return readings if read.config.jobs[0].name else [readings]

    async def read(self, read):
        key = read.timetable.series, read.round
        if self.world.spools.get(self.node, (None,))[:2] != key:
            if read.replay_only:
                raise WorkFailed("nothing is spooled")
            await asyncio.sleep(self.world.rng.uniform(0, 0.01))
            self.world.spools[self.node] = *key, read.timetable
        size = self.world.size(self.node, read.round)
        return [[f"{self.node}/{read.round}/{k}" for k in range(size)]]

    def standing(self, now):
        _, slot, timetable = self.world.spools.get(self.node, (0, 0, None))
        return Standing(CLOCK.time(), "", timetable, slot)


class World:
    rounds, calm_s, limit_s = ROUNDS, CALM_S, 300
    kinds = "kill", "kill", "die", "pause", "cut", "restart", "freeze", "base", "rival"
    hop_kinds = "restart-hop", "freeze-hop", "lose-hop", "hang-hop"

    def __init__(self, seed, faults=True, rate=None, queue_bytes=None, given=None, **settings):
        self.rng = rng = random.Random(seed)
        self.prepared, self.readings = given or random_run(rng, **settings)
        self.root, *self.others = (network := self.prepared.model.network).ids
        rate = rate or (rng.choice([math.inf, math.inf, 1e6, 1e5]) if faults else math.inf)
        self.loop = VirtualLoop()
        self.links = Links(self.loop, network, rate, queue_bytes or rng.choice([4000, 200_000]))
        self.brokers = {node: VirtualBroker(self.links, node, self.delays) for node in network.ids}
        self.alive, self.processes, self.spools = {}, [], {}
        self.log, self.traces, self.published, self.struck = [], [], [], []
        self.state = {"series": 1, "kind": "emulated"}
        self.dead_for_good, self.over = set(), False
        self.loss, self.repeats, self.late = (rng.choice([0, 0.03, 0.2]) * faults for _ in range(3))
        for node in self.readings:
            self.at(0, self.boot, node)
        kinds = self.kinds + self.hop_kinds * bool(network.brokers)
        for _ in range(rng.randint(1, 6) * faults):
            self.at(rng.uniform(0, STORM_S), self.fault, rng.choice(kinds), rng.choice(self.others))

    @property
    def now(self):
        return self.loop.now

    def size(self, node, slot):
        """How many readings a live sensor gives. A restart may leave a slot without a round."""
        return len(self.readings[node][(slot - 1) % len(self.readings[node]) + 1])

    def at(self, time, action, *args):
        self.loop.call_at(time, lambda: self.over or action(*args), context=OUTSIDE)

    def is_over(self):
        return len(self.log) >= self.rounds

    def run(self):
        with self.standing_in(), self.loop.running():
            try:
                while not self.is_over():
                    self.loop.step()
                    assert self.now < self.limit_s, "the run hangs"
            finally:
                self.over = True
                for process in self.processes:
                    process.kill()
                while asyncio.all_tasks(self.loop):
                    self.loop.step()
        return self.log

    def standing_in(self):
        boots, patches = partial(next, itertools.count(1 << 62)), contextlib.ExitStack()
        for module, stand_ins in {
            agent: {"new_boot_id": boots, "Source": partial(Readings, self)},
            basestation: {
                "new_boot_id": boots,
                "ReduceExecutor": partial(Collector, self.rng),
            },
            live: {"time": CLOCK},
            slots: {"time": CLOCK},
            host: HOST,
            session: {"random": self.rng, "Connection": partial(VirtualConnection, self)},
        }.items():
            patches.enter_context(mock.patch.dict(vars(module), stand_ins))
        return patches

    def fault(self, kind, node, seconds=None):
        self.struck.append(kind)
        until = self.now + (seconds or self.rng.choice([0.01, 0.3, 0.8, 2.5]))
        if kind in ("kill", "die", "base"):
            node = self.root if kind == "base" else node
            if process := self.alive.pop(node, None):
                process.kill()
                self.at(until, self.boot, node)
            if kind == "die":
                self.dead_for_good.add(node)
        elif kind == "rival":
            # A second basestation of the same name, with a log of its own.
            self.at(until, self.spawn(self.root, self.basestation, 2, [], []).kill)
        elif kind in ("freeze", "restart", *self.hop_kinds):
            # The last two kinds of a hop broker's faults never end.
            broker = self.brokers[node if kind in self.hop_kinds else self.root]
            until = 1e9 if kind in self.hop_kinds[2:] else until
            if kind.startswith(("freeze", "hang")):
                broker.frozen_until = max(until, broker.frozen_until)
            else:
                broker.restart(until)
        elif node in self.alive:
            setattr(self.alive[node], "paused_until" if kind == "pause" else "cut_until", until)

    def boot(self, node):
        if node == self.root:
            self.alive[node] = self.spawn(node, self.basestation, 1, self.log, self.traces)
        elif node not in self.dead_for_good:
            self.alive[node] = self.spawn(node, self.agent)

    def host(self, node):
        return Host(self.rng.uniform(0, 1e5))

    def spawn(self, node, main, *args):
        self.processes.append(process := Process(self.loop, node, self.host(node)))
        process.start(main(process, *args))
        return process

    async def agent(self, process):
        executor = Collector(self.rng)
        process.agent = agent.Agent(process.node, TOPICS, None, BasestationClock(), executor)
        await process.agent.serve(Broker(self.root, 1883))

    def folder(self, series, log, traces):
        fresh = {"series": series, "kind": "emulated"}
        state = self.state if log is self.log else fresh
        return SimpleNamespace(
            path=Path(),
            state=state,
            note=state.update,
            rounds_logged=len(log),
            last_record=log[-1] if log else None,
            write_scenario=lambda step_ms: None,
            latency=log,
            traces=traces,
        )

    async def basestation(self, process, series, log, traces):
        folder = self.folder(series, log, traces)
        scenario = self.prepared.scenario
        scenario = replace(scenario, run=replace(scenario.run, rounds=self.rounds))
        prepared = replace(self.prepared, scenario=scenario)
        base = basestation.Basestation(prepared, folder, Broker(self.root, 1883), TOPICS, Path())
        process.agent, process.coordinator, run_round = base.root, base.coordinator, base.run_round

        async def after_a_pause(request, on_start):
            await self.pause_before(request, log)
            return await run_round(request, on_start)

        base.run_round = after_a_pause
        try:
            async with base.connected():
                await base.wait_for_agents(0.5)
                await loop.RoundLoop(prepared, folder, base, []).run()
        except* RootwardError:
            # A basestation that finds no broker at its start ends, and systemd starts it again.
            if self.alive.get(self.root) is process:
                del self.alive[self.root]
                self.at(self.now + 0.1, self.boot, self.root)

    async def pause_before(self, request, log):
        # The last two rounds come after the faults, and show that the network has healed.
        calm = request.number > ROUNDS - 2 and log is self.log
        await asyncio.sleep(max(self.rng.uniform(0, 0.3), calm * self.calm_s - self.now))

    def publish(self, node, broker, topic, payload):
        if "/results" not in topic and "/late" not in topic:
            self.published.append(payload)
            self.links.carry(
                node, broker.node, topic, payload, partial(broker.route, topic, payload)
            )

    def delays(self):
        """In the storm, a broker loses, repeats and holds back messages."""
        rng = self.rng
        if self.now >= STORM_S:
            return [0.001]
        copies = (rng.random() >= self.loss) * (1 + (rng.random() < self.repeats))
        return [
            rng.uniform(0, LONGEST_DELAY_S) if rng.random() < self.late else 0.001
            for _ in range(copies)
        ]
