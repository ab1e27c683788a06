"""Late rounds on real logs and a real backlog, in virtual time, with the network played by hand.

Each reading is `job/node/slot`, and a partial is the list of its readings.
"""

import asyncio
import math
from collections import Counter, UserDict
from types import SimpleNamespace
from unittest import mock

import msgpack

from basestation.planning.prepared import prepare
from basestation.protocol.round import RoundResult
from basestation.rounds.late import LateRounds
from basestation.runlog.books import Books
from basestation.runlog.folder import DROPPED, LATE, LATENCY
from basestation.runlog.logfile import LogFile
from basestation.runlog.records import make_record, timestamp
from basestation.runlog.stages import Stage, Stages
from basestation.scenario.loading import load_scenario
from node_agent.model.buffer import Account, Tally
from node_agent.model.node import JobResult
from node_agent.model.slots import Holdings
from node_agent.model.spans import merged
from node_agent.protocol.attempt import RootResult
from node_agent.protocol.messages import SpoolReport
from node_agent.runtime import host
from tests.basestation.protocol.virtual_time import VirtualLoop

PERIOD, ROUND_S = 10.0, 0.1
SCENARIO = """
network = {{nodes = {}, shape = "star", units = 1}}
schedule = {{scheduler = "all"}}
readings = {{sensor = "sensor.py:read"}}
"""


def prepared_run(folder, nodes, jobs, **keys):
    (folder / "sensor.py").write_text("def read(node):\n    return [1]\n")
    named = "".join(f'[[jobs]]\nname = "{name}"\n' for name in jobs if name)
    (folder / "s.toml").write_text(SCENARIO.format(nodes) + named)
    return prepare(load_scenario(folder / "s.toml", timing="real", **keys))


class Service:
    """Stands in for the `Basestation`. Every node reads in every slot, but for those in `unread`.

    `fault(slot, givers, job)` gives an error with which that job fails, or "hang".
    """

    def __init__(self, folder, nodes=3, jobs=("",)):
        self.folder, self.jobs, self.prepared = folder, jobs, prepared_run(folder, nodes, jobs)
        self.network = self.prepared.model.network
        self.loop, self.slot, self.late_rounds = VirtualLoop(), 0, 0
        self.unread, self.overwritten, self.report_s = set(), set(), {}
        self.began, self.lost = Counter(), {}
        self.fault = lambda slot, givers, job: None
        self.roster = UserDict()
        for node in self.network.ids:
            self.roster[node] = SimpleNamespace(status=None, usable=True, ready=True, since=1)
        detector = SimpleNamespace(delay_s=0, is_moving=lambda now: False)
        self.roster.root = SimpleNamespace(refusal=None)
        self.coordinator = SimpleNamespace(roster=self.roster, spool_reports={}, detector=detector)
        self.start()

    def start(self):
        names = LATENCY, LATE, DROPPED
        self.logs = {name: LogFile(self.folder / name, math.inf, None, False) for name in names}
        self.books = Books(self.folder, Stages([Stage.of(self.prepared)]), self.logs, self.write)
        self.books.backlog.query("PRAGMA synchronous = OFF")
        self.number = (self.books.last_line(LATENCY) or {}).get("number", 0)
        clock = SimpleNamespace(timetable=SimpleNamespace(period=PERIOD), began_at=self.began_at)
        self.late = LateRounds(self.prepared, self, self.books, clock)

    def restart(self, meanwhile=lambda: None):
        self.books.close()
        meanwhile()
        self.start()

    def write(self, name, line):
        self.logs[name].append(line)

    def began_at(self, slot):
        return timestamp(slot * PERIOD)

    def rounds(self, count=1, away="", skipping=0):
        """Each live round comes after `skipping` slots without one, and before its idle time."""
        for _ in range(count):
            self.late.log_live(*self.live(away, skipping))
            self.idle()

    def live(self, away="", skipping=0):
        self.slot, self.number = self.slot + skipping + 1, self.number + 1
        for node, member in self.roster.items():
            member.usable = node not in away
        result = self.result(self.slot, self.present())
        record = make_record(self.prepared, self.number, result, 0, None)
        record.slot_at = self.began_at(self.slot)
        return record.as_json(), result

    def idle(self, seconds=PERIOD - ROUND_S):
        like = SimpleNamespace(cutoff=None, _replace=SimpleNamespace)
        deadline = self.loop.now + seconds
        with self.loop.running(), mock.patch.object(host, "uptime", self.loop.time):
            task = self.loop.create_task(self.late.catch_up(like, ROUND_S, deadline))
            while not task.done():
                self.loop.step()
            assert not task.result() and self.loop.now <= deadline, "a live round is held up"
            rest_s = deadline - self.loop.now if seconds < math.inf else 0
            rest = self.loop.create_task(asyncio.sleep(rest_s))
            while not rest.done():
                self.loop.step()

    def present(self):
        return [node for node, member in self.roster.items() if member.usable]

    def result(self, slot, givers, only_jobs=None):
        """None for a round that hangs."""
        jobs = []
        for at, name in enumerate(self.jobs):
            own = givers if only_jobs is None or at in only_jobs else []
            readings = [f"{name}/{node}/{slot}" for node in own]
            job = JobResult(Account(len(own), {}, {}), len(own), msgpack.packb(readings))
            error = own and self.fault(slot, own, name)
            if error == "hang":
                return None
            jobs.append(job.failed({"base": error}) if error else job._replace(result=readings))
        tree = self.network.without(set(self.network.ids) - set(self.present()))
        root = RootResult(1, jobs, Tally(0, 0, 0, {}, len(givers)), 0)
        return RoundResult.of(root, tree, 1, {})._replace(slot=slot)

    async def run_until(self, request, deadline):
        self.late_rounds += 1
        result = self.result(request.slot, sorted(request.replay), request.only_jobs)
        left_s = deadline - self.loop.now
        await asyncio.sleep(min(ROUND_S, left_s) if result else left_s)
        return result if left_s >= ROUND_S else None

    async def merge(self, partials, reducer):
        readings = [each for _, state in partials for each in msgpack.unpackb(state)]
        return msgpack.packb(readings), readings

    async def ask_spools(self, firsts, until, deadline):
        for node, first in firsts.items():
            report = {node: SpoolReport(1, first, self.holdings(node, first, until))}
            if node in self.report_s:
                self.loop.call_later(
                    self.report_s[node], self.coordinator.spool_reports.update, report
                )
            else:
                self.coordinator.spool_reports.update(report)

    def holdings(self, node, first, until):
        gone, slots = self.unread | self.overwritten, range(max(first, self.began[node]), until)
        held = merged((slot, slot) for slot in slots if (node, slot) not in gone)
        dropped = [(slot, slot, "full") for slot in slots if (node, slot) in self.overwritten]
        until = min([until, *(start for start, _ in held[100:])])
        return Holdings(held[:100], dropped, until, self.began[node], self.lost.get(node, {}))

    def dropped(self):
        """The reason for each reading that is reported as lost."""
        reasons = {}
        for line in self.logs[DROPPED]:
            for job in line.get("jobs", self.jobs):
                for first, last in line["slots"]:
                    for slot in range(first, last + 1):
                        reading = f"{job}/{line['node']}/{slot}"
                        assert reading not in reasons, "a loss is reported twice"
                        reasons[reading] = line["reason"]
        return reasons

    def check(self):
        """Each reading is in its slot's last record once, or else dropped. Returns those."""
        final = {}
        for record in (*self.logs[LATENCY], *self.logs[LATE]):
            slot, readings = record["slot"], []
            for name in self.jobs:
                job = record["jobs"][name] if name else record
                result = (record["result"][name] if name else record["result"]) or []
                givers = [node for node in self.network.ids if node not in job["missing"]]
                assert sorted(result) == sorted(f"{name}/{node}/{slot}" for node in givers)
                assert (job["status"] == "complete") == (not job["missing"])
                readings += result
            assert final.get(slot, set()) <= set(readings), "a record holds less"
            assert record["slot_at"] == self.began_at(slot)
            assert record.get("skipped_readings", 0) == len({r.split("/")[1] for r in readings})
            final[slot] = set(readings)
        slots = [(node, slot) for node in self.network.ids for slot in range(1, self.slot + 1)]
        read = {f"{j}/{n}/{s}" for j in self.jobs for n, s in slots if (n, s) not in self.unread}
        dropped = self.dropped()
        assert read.difference(*final.values()) == dropped.keys()
        assert not self.books.backlog.debts(0)
        return dropped
