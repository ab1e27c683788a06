"""The world with a period and live sensors, each of which keeps a ledger of what it gave.

The spools, the slots and the backlog are the product's own too, on real files. Hosts have clocks
that drift, stand still and wake wrong, and disks that fill up and tear.

The schedules add reboots, suspends, changed periods and hung drivers to those of world.py.
"""

import asyncio
import bisect
import errno
import json
import math
import os
import sqlite3
from collections import Counter
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace
from unittest import mock

from basestation.runlog import backlog
from basestation.runlog.folder import DROPPED, LATE
from node_agent import agent
from node_agent.model.work import WorkFailed
from node_agent.readings import journal
from node_agent.readings.source import LocalFiles, Source
from node_agent.sensors import sensor
from node_agent.sensors.batch import Batch, Gap
from node_agent.spool import files, spool
from node_agent.spool.losses import KILLED
from tests.basestation.protocol.virtual_time import CLOCK, PROCESS, WALL, Host, uptime
from tests.basestation.protocol.world import STORM_S, World

# The time from one sample of a stream to the next.
SAMPLE_S = 0.11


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


class LedgerSensor:
    """Stands in for a `Sensor`. Each reading is unique, and the ledger has its true time."""

    def __init__(self, world, node):
        self.world, self.node, self.process = world, node, PROCESS.get()
        self.is_stream, self.sampling, self.samples = False, None, []

    @property
    def hangs(self):
        return self.world.now < self.world.hung_until.get(self.node, 0)

    async def load(self, config):
        self.patience, self.jobs = config.patience, len(config.jobs)
        if self.world.streams and not self.sampling:
            self.is_stream, self.sampling = True, asyncio.create_task(self.sample())
            self.since = self.previous = uptime()

    async def sample(self):
        while self.world.alive.get(self.node) is self.process:
            if not self.hangs:
                self.samples += ((uptime(), each) for each in self.world.read(self.node))
            await asyncio.sleep(SAMPLE_S)

    async def read(self, until):
        if self.is_stream:
            return self.take(max(until, self.since))
        if self.hangs:
            await asyncio.sleep(self.patience)
            raise WorkFailed("its sensor hangs")
        began, true = uptime(), self.world.now
        await asyncio.sleep(self.world.rng.random() / 50)
        if self.world.alive.get(self.node) is not self.process:
            raise WorkFailed("it is dead")
        readings = self.world.read(self.node)
        self.world.ledger |= dict.fromkeys(filter(None, readings), true)
        return Batch(began, began, [readings] * self.jobs)

    def take(self, until):
        count = bisect.bisect_left(self.samples, until, key=lambda sample: sample[0])
        taken, self.samples = self.samples[:count], self.samples[count:]
        times = [self.previous, *(time for time, _ in taken)]
        pauses = zip(times, [*times[1:], until], strict=True)
        gaps = [Gap(a, b, "its stream stalled") for a, b in pauses if b - a > 2 * SAMPLE_S]
        readings = [[each for _, each in taken]] * self.jobs
        batch = Batch(self.since, until, readings, times[1:], [None] * self.jobs, gaps)
        self.since, self.previous = until, times[-1]
        return batch

    async def close(self):
        if self.sampling:
            self.sampling.cancel()

    freeze = close


class LedgerWorld(World):
    rounds, calm_s, limit_s = 10**6, 0, math.inf
    kinds = "kill", "cut", "cut", "restart", "base", "base", "pause", "freeze", "reboot", "blackout"
    kinds += "new-period", "base-reboot", "stop", "suspend", "hang", "set-clock"
    kinds += "torn", "zeroed", "full"

    def __init__(
        self,
        seed,
        path,
        faults=True,
        period=1.0,
        size=1,
        spool_bytes=None,
        timing=None,
        streams=False,
        **settings,
    ):
        self.hosts, self.disk, self.streams = {}, path, streams
        self.hung_until, self.full_until, self.drift = {}, {}, 1e-4 * faults
        # By node, how wrong its wall clock will be at its next boot.
        self.wakes_wrong, self.followed_at, self.killed = {}, {}, Counter()
        path.mkdir(exist_ok=True)
        super().__init__(seed, faults=False, **settings)
        rng, scenario = self.rng, self.prepared.scenario
        keys = replace(scenario.readings, sensor="s.py:read")
        jobs = tuple(job._replace(table=None) for job in self.prepared.jobs)
        self.prepared = replace(self.prepared, scenario=replace(scenario, readings=keys), jobs=jobs)
        self.set_keys(period=period, step_ms=1.0, timing=timing or scenario.run.timing)
        self.periods, self.reading_size = {period}, size
        self.spool_bytes = spool_bytes or rng.choice([10**6, 10**6, 2000 if faults else 10**6])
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

    def set_deadline(self, seconds):
        scenario = self.prepared.scenario
        keys = replace(scenario.schedule, deadline=seconds and f"{seconds}s")
        self.prepared = replace(self.prepared, scenario=replace(scenario, schedule=keys))

    def strike(self, at, kind, node, seconds, *more):
        self.at(at, self.fault, kind, node, seconds, *more)
        self.faults_end = max(self.faults_end, at + seconds, STORM_S)

    def fault(self, kind, node, seconds, *more):
        if own := getattr(self, f"fault_{kind.replace('-', '_')}", None):
            self.struck.append((round(self.now, 2), kind, node, seconds))
            return own(node, seconds, *more)
        victim = self.root if kind == "base" else node
        if kind in ("kill", "base") and hasattr(self.alive.get(victim), "agent"):
            self.killed[victim] += 1
            self.alive[victim].agent._recorder.is_killed = True
        super().fault(kind, node, seconds)
        self.struck[-1] = round(self.now, 2), kind, node, seconds

    def fault_stop(self, node, seconds):
        """As by SIGTERM."""
        self.killed[node] += 1
        super().fault("kill", node, seconds)

    def fault_suspend(self, node, seconds):
        super().fault("pause", self.root, seconds)

    def fault_still(self, node, seconds):
        """A paused virtual machine's clocks stand still, until its wall clock is set again."""
        process = self.alive.get(node)
        if process and process.paused_until <= self.now and seconds > 1.5:
            process.paused_until = self.now + seconds
            process.host.offset -= seconds

    def fault_hang(self, node, seconds):
        self.hung_until[node] = self.now + seconds

    def fault_full(self, node, seconds):
        self.full_until[node] = self.now + seconds

    def fault_new_period(self, node, seconds, period=None):
        period = period or self.rng.choice([0.7, 2.0])
        self.set_keys(period=period)
        self.periods.add(period)
        self.fault("base", node, seconds)

    def fault_reboot(self, node, seconds):
        if node in self.alive:
            self.hosts.pop(node)
            self.wakes_wrong[node] = self.rng.choice([0, -seconds, -3600, -WALL])
            self.fault("base" if node == self.root else "kill", node, seconds)

    def fault_base_reboot(self, node, seconds, wall_error=None):
        self.fault_reboot(self.root, seconds)
        if wall_error is not None:
            self.wakes_wrong[self.root] = wall_error

    def fault_blackout(self, node, seconds):
        for each in self.others:
            self.fault_reboot(each, seconds * self.rng.random())
        self.fault_reboot(self.root, seconds)

    def fault_set_clock(self, node, seconds):
        """As by NTP."""
        for host in self.hosts.values():
            host.wall_error = 0

    def fault_torn(self, node, seconds):
        """A power cut, in which the end of the spool does not reach the disk, or does as zeros."""
        path = self.disk / node
        if node in self.alive and path.exists():
            self.fault_reboot(node, seconds)
            data = path.read_bytes()
            kept = max(0, len(data) - self.rng.randint(1, 300))
            path.write_bytes(data[:kept].ljust(self.rng.choice([0, len(data)]), b"\0"))

    def fault_zeroed(self, node, seconds):
        """Of the two copies of the notes, a block can take only one."""
        paths = [path for path in sorted(self.disk.glob(f"{node}*")) if "notes-2" not in path.name]
        if paths:
            data = bytearray((path := self.rng.choice(paths)).read_bytes())
            start = self.rng.randrange(len(data) + 1)
            data[start : start + 256] = bytes(len(data[start : start + 256]))
            path.write_bytes(data)

    def is_over(self):
        """Some time after the faults, all that was read until then should be accounted for."""
        self.settled_at = self.faults_end + 6
        return self.now > self.settled_at + 10 + self.faults_end / 3

    def host(self, node):
        if node not in self.hosts:
            rate = 1 + self.rng.uniform(-1, 1) * self.drift
            self.hosts[node] = Host(self.rng.uniform(0, 1e5), rate, self.wakes_wrong.get(node, 0))
        return self.hosts[node]

    def folder(self, *args):
        folder = super().folder(*args)
        folder.path = self.disk

        def note(**facts):
            if "clock" in facts and "clock" not in folder.state:
                self.began_wrong = bool(PROCESS.get().host.wall_error)
            folder.state.update(json.loads(json.dumps(facts)))

        folder.note = note
        folder.late_logs = lambda: {LATE: self.late_log, DROPPED: self.dropped}
        return folder

    async def pause_before(self, request, log):
        pass

    def read(self, node):
        readings = [f"{node}/{len(self.ledger) + k}" for k in range(self.reading_size)]
        self.ledger |= dict.fromkeys(readings, self.now)
        return readings

    def standing_in(self):
        def source(node, _, on_mended):
            spooled = self.disk / node, self.spool_bytes // 2
            return Source(node, LocalFiles(None, "s.py:read", *spooled, spool_files=4), on_mended)

        def unless_full(write):
            def checked(*args):
                if self.now < self.full_until.get(PROCESS.get().node, 0):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                return write(*args)

            return checked

        def take_up(*args, original=journal.Journal._take_up):
            # A stream runs for a moment before its agent hears of the log.
            self.followed_at.setdefault(PROCESS.get().node, self.now + 0.2 * self.streams)
            return original(*args)

        def connect(path):
            database = sqlite3.connect(path)
            database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
            return database

        patches = super().standing_in()
        for module, stand_ins in {
            agent: {"Source": source},
            sensor: {"Sensor": lambda node, *_: LedgerSensor(self, node)},
            journal: {"time": CLOCK},
            journal.Journal: {"_take_up": take_up},
            files: {"_RESERVE_BYTES": 0, "_append": unless_full(files._append)},
            spool: {"write_notes": unless_full(spool.write_notes)},
            backlog: {"sqlite3": SimpleNamespace(connect=connect, Error=sqlite3.Error)},
            os: {"fsync": lambda file: None},
        }.items():
            for name, stand_in in stand_ins.items():
                patches.enter_context(mock.patch.object(module, name, stand_in))
        return patches


def date(record):
    """In true time."""
    return datetime.fromisoformat(record["slot_at"]).timestamp() - WALL


def final_records(world):
    numbers, live = [r["number"] for r in world.log], [r["slot"] for r in world.log]
    assert numbers == list(range(1, len(numbers) + 1)) and live == sorted(set(live))
    final = {}
    for record in (*world.log, *world.late_log):
        if before := final.get(record["slot"]):
            assert set(before["result"] or ()) <= set(record["result"]), "a record holds less"
            assert before["slot_at"] == record["slot_at"]
        final[record["slot"]] = record
    return dict(sorted(final.items()))


def check_ledger(world):
    """Every reading is counted once, in its slot and with its date, or is reported as dropped."""
    final = final_records(world)
    dates = [date(record) for record in final.values()]
    assert dates == sorted(set(dates)), "slot_at goes back"
    counted = Counter(reading for record in final.values() for reading in record["result"] or ())
    assert max(counted.values()) == 1, "a reading is counted twice"
    guessed = [r["slot"] for r in world.log if "no node had kept" in str(r.get("hints"))]
    # A node's first timing after a reboot lags by as much as its messages did.
    slack_s = 0.3 + 3 * bool(world.late)
    for record in final.values():
        check_slot(world, record, slack_s)
        if not (guessed or world.began_wrong):
            check_date(world, record, slack_s)
    check_losses(world, final, counted, is_exact=not guessed)


def check_slot(world, record, slack_s):
    times = {node: [] for node in world.readings}
    for reading in record["result"] or ():
        times[reading.partition("/")[0]].append(world.ledger[reading])
    every = [time for own in times.values() for time in own]
    spread_s = max(every, default=0) - min(every, default=0)
    assert spread_s <= max(world.periods) + slack_s, f"wrong slot: {record}"
    for node, own in times.items():
        assert bool(own) == (node not in record["missing"]), f"{node} in {record}"
        if own and not world.streams:
            assert len(own) == world.reading_size
        elif own and node not in record.get("incomplete", ()):
            covered_s = len(own) / world.reading_size * SAMPLE_S
            off_s = min(abs(covered_s - period) for period in world.periods)
            assert off_s < 2.5 * SAMPLE_S, f"{node} is not complete in {record}"


def check_date(world, record, slack_s):
    start = date(record) - max(world.periods) * world.streams
    for reading in record["result"] or ():
        after_s = world.ledger[reading] - start
        assert -0.1 <= after_s <= max(world.periods) + slack_s, f"{reading} is misdated in {record}"


def check_losses(world, final, counted, is_exact):
    """Each dropped period accounts for one call, or for one period of a stream's samples.

    Where log time was guessed, nobody can know how many periods a loss had.
    """
    period = max(world.periods)
    counted_at = {node: [] for node in world.readings}
    for reading in counted:
        counted_at[reading.partition("/")[0]].append(world.ledger[reading])
    lost = Counter()
    for reading, at in world.ledger.items():
        node = reading.partition("/")[0]
        if reading in counted or not world.followed_at.get(node, math.inf) <= at < world.settled_at:
            continue
        # An agent that has lost a call reads again if its slot is not over.
        read_again = any(0 < later - at < period * 0.99 for later in counted_at[node])
        if world.streams or not (read_again and world.killed[node]):
            lost[node] += 1
    each = world.reading_size * (math.ceil(period / SAMPLE_S) if world.streams else 1)
    reported = Counter()
    for line in world.dropped:
        # A stream's samples wait in memory for up to half a period after their own.
        periods = 1.5 * line["periods"] if line["reason"] == KILLED else line["periods"]
        reported[line["node"]] += periods * each if is_exact else math.inf
        for slot in (slot for first, last in line["slots"] for slot in range(first, last + 1)):
            assert slot not in final or line["node"] in final[slot]["missing"]
    assert not lost - reported, f"neither counted nor reported: {lost}, of which {reported}"
