"""The world with a period and live sensors, each of which keeps a ledger of what it gave.

The spools, the slots and the backlog are the product's own too, on real files.
"""

import asyncio
import math
import os
import sqlite3
from collections import Counter
from dataclasses import replace
from datetime import datetime
from functools import partial
from types import SimpleNamespace
from unittest import mock

from basestation.rounds import slots
from basestation.runlog import backlog
from basestation.runlog.folder import DROPPED, LATE
from node_agent import agent
from node_agent.readings import recorder, sensor, spool
from node_agent.readings.source import LocalFiles, Source
from node_agent.runtime import host
from tests.basestation.protocol.virtual_time import CLOCK, PROCESS
from tests.basestation.protocol.world import STORM_S, World

WALL = 1.7e9


class Log(list):
    """The basestation may be killed just before it appends."""

    def __init__(self, world):
        self.world = world

    def damage(self):
        return set()

    def append(self, line):
        world = self.world
        if world.now < world.faults_end and world.rng.random() < world.torn:
            world.fault("base", world.root, 0.1)
            raise asyncio.CancelledError
        super().append(line)


class LedgerWorld(World):
    rounds, calm_s, limit_s = 10**6, 0, math.inf
    kinds = "kill", "cut", "cut", "restart", "base", "base", "pause", "freeze", "reboot", "blackout"
    kinds += "new-period", "base-reboot"

    def __init__(
        self, seed, path, faults=True, period=1.0, size=1, spool_bytes=None, timing=None, **settings
    ):
        self.clocks, self.wall_error, self.disk = {}, 0, path
        self.wall_was_wrong = False
        path.mkdir(exist_ok=True)
        super().__init__(seed, faults=False, **settings)
        rng, scenario = self.rng, self.prepared.scenario
        keys = replace(scenario.readings, sensor="s.py:read")
        jobs = tuple(job._replace(table=None) for job in self.prepared.jobs)
        self.prepared = replace(self.prepared, scenario=replace(scenario, readings=keys), jobs=jobs)
        self.set_keys(period=period, step_ms=1.0, timing=timing or scenario.run.timing)
        self.longest_period, self.reading_size = period, size
        self.spool_bytes = spool_bytes or rng.choice([10**6, 10**6, 500 if faults else 10**6])
        self.log, self.late_log, self.dropped = Log(self), Log(self), Log(self)
        self.ledger, self.faults_end, self.torn = {}, 0, rng.choice([0, 0.1]) * faults
        self.loss, self.repeats, self.late = (rng.choice([0, 0.1]) * faults for _ in range(3))
        for _ in range(rng.randint(2, 5) * faults):
            length = rng.choice([0.1, 2, 2, 7, 7, 15, 15, 100 if seed % 8 == 0 else 4]) * period
            self.strike(rng.uniform(1, 15), rng.choice(self.kinds), rng.choice(self.others), length)

    def set_keys(self, **keys):
        scenario = self.prepared.scenario
        scenario = replace(scenario, run=replace(scenario.run, **keys))
        self.prepared = replace(self.prepared, scenario=scenario)

    def strike(self, at, kind, node, seconds):
        self.at(at, self.fault, kind, node, seconds)
        self.faults_end = max(self.faults_end, at + seconds, STORM_S)

    def fault(self, kind, node, seconds):
        if kind == "new-period":
            self.set_keys(period=(period := self.rng.choice([0.7, 2.0])))
            self.longest_period = max(self.longest_period, period)
        if kind == "blackout":
            for each in self.others:
                self.fault("reboot", each, seconds * self.rng.random())
        if kind in ("reboot", "base-reboot", "blackout"):
            self.clocks.pop(node if kind == "reboot" else self.root, None)
        if kind in ("base-reboot", "blackout"):
            self.wall_error = self.rng.choice([0, 0, -1000, 30])
            self.wall_was_wrong |= bool(self.wall_error)
        base = kind in ("new-period", "base-reboot", "blackout")
        super().fault("base" if base else "kill" if kind == "reboot" else kind, node, seconds)

    def is_over(self):
        """Some time after the faults, all that was read until then should be accounted for."""
        self.settled_at = self.faults_end + 6
        return self.now > self.settled_at + 8 + self.faults_end / 3

    def spawn(self, node, main, *args):
        process = super().spawn(node, main, *args)
        process.offset = self.clocks.setdefault(node, process.offset)
        process.wall_offset = WALL + self.wall_error
        return process

    def folder(self, *args):
        folder = super().folder(*args)
        folder.path = self.disk
        folder.late_logs = lambda: {LATE: self.late_log, DROPPED: self.dropped}
        return folder

    async def pause_before(self, request, log):
        pass

    def read(self, node):
        readings = [f"{node}/{len(self.ledger) + k}" for k in range(self.reading_size)]
        self.ledger |= dict.fromkeys(readings, self.now)
        return readings

    def standing_in(self):
        def source(node, files):
            spooled = self.disk / node, self.spool_bytes // 2
            return Source(node, LocalFiles(None, "s.py:read", *spooled, spool_files=4))

        def thread(target, args, daemon):
            process = PROCESS.get()

            def run():
                if self.alive.get(process.node) is process:
                    target(*args)

            return SimpleNamespace(start=partial(self.loop.call_later, self.rng.random() / 50, run))

        def connect(path):
            database = sqlite3.connect(path)
            database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
            return database

        clocks = {"time": CLOCK, "clock_id": lambda: str(PROCESS.get().offset)}
        patches = super().standing_in()
        for module, stand_ins in {
            agent: {"Source": source},
            recorder: clocks,
            slots: clocks,
            spool: {"time": CLOCK, "_RESERVE_BYTES": 0},
            sensor: {"time": CLOCK, "threading": SimpleNamespace(Thread=thread)},
            host: {"uptime": CLOCK.monotonic},
            backlog: {"sqlite3": SimpleNamespace(connect=connect, Error=sqlite3.Error)},
            os: {"fsync": lambda file: None},
        }.items():
            for name, stand_in in stand_ins.items():
                patches.enter_context(mock.patch.object(module, name, stand_in))
        loaded = lambda sensor, digest: setattr(sensor, "_function", self.read)  # noqa: E731
        patches.enter_context(mock.patch.object(sensor.Sensor, "load", loaded))
        return patches


def check_ledger(world):
    """Every reading is counted once, in its slot, or is reported as dropped."""
    numbers, live = [r["number"] for r in world.log], [r["slot"] for r in world.log]
    assert numbers == list(range(1, len(numbers) + 1)) and live == sorted(set(live))
    final = {}
    for record in (*world.log, *world.late_log):
        if before := final.get(record["slot"]):
            assert set(before["result"] or ()) < set(record["result"]), "a record holds less"
            assert before["slot_at"] == record["slot_at"]
        final[record["slot"]] = record
        givers = Counter(reading.partition("/")[0] for reading in record["result"] or ())
        assert givers == {
            n: world.reading_size for n in world.readings if n not in record["missing"]
        }
    counted = Counter(reading for record in final.values() for reading in record["result"] or ())
    assert max(counted.values()) == 1, "a reading is counted twice"
    for record in final.values():
        times = [world.ledger[reading] for reading in record["result"] or ()]
        if not world.wall_was_wrong:
            times.append(datetime.fromisoformat(record["slot_at"]).timestamp() - WALL)
        # A round may ask for up to `patience` after its period, and an agent's clock may lag.
        allowed = world.longest_period + 1.2 + 3 * bool(world.late)
        assert max(times, default=0) - min(times, default=0) <= allowed, f"wrong slot: {record}"
    lost = Counter(
        reading.partition("/")[0]
        for reading, at in world.ledger.items()
        if at < world.settled_at and reading not in counted
    )
    reported = Counter()
    for line in world.dropped:
        reported[line["node"]] += line["periods"] * world.reading_size
        for slot in (slot for first, last in line["slots"] for slot in range(first, last + 1)):
            assert slot not in final or line["node"] in final[slot]["missing"]
    assert lost == reported, f"neither counted nor reported: {lost}, of which {reported}"
