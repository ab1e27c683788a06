"""A basestation, its broker and its agents, with the `History` of what happens to them."""

import asyncio
import contextlib
import json
import shutil
import sys
from pathlib import Path

from basestation.runlog.backlog import Backlog, Damaged
from basestation.runlog.logfile import read_log
from benchmarks.running import ROOTWARD
from benchmarks.soak_ledger import sensor
from benchmarks.soak_ledger.history import PATIENCE, History, Interval, Reading, Scenario, Seen
from benchmarks.soak_ledger.hosts import Host, Link
from benchmarks.soak_ledger.sensor import true_time
from emulator.broker import PrivateBroker

BASE = "0"
# This node's spool holds a few periods, and so overflows in many an outage.
_SMALL_SPOOL = "5"
_POLL_S, _RESTART_S = 0.1, 2.0
_WAIT_S = 60


class Site:
    """`run` is the basestation's folder."""

    def __init__(self, design, folder, children, preload):
        self.design, self.folder, self.history = design, folder, History(design)
        self.period, self.scenario = design.periods[0], Scenario()
        self.history.periods.append((self.period, Interval(0.0)))
        self.broker = PrivateBroker(children, "mosquitto")
        folder.mkdir()
        shutil.copy(sensor.__file__, folder)
        self.hosts = {
            node: Host(node, folder, Link(self.broker), preload, self._command)
            for node in map(str, range(design.nodes))
        }
        self.base = self.hosts[BASE]
        self.run = self.base.disk / "run"
        # The times in which the basestation's disk failed, or it could not reach its broker.
        self.obstacles = []
        self._read_to = {"latency": 0, "late": 0, "dropped": 0}

    @contextlib.asynccontextmanager
    async def running(self):
        await self.broker.start()
        for host in self.hosts.values():
            await host.link.open()
            host.start()
        async with asyncio.TaskGroup() as tasks:
            watching = [tasks.create_task(self._restart(host)) for host in self.hosts.values()]
            watching.append(tasks.create_task(self._follow_logs()))
            await self.caught_up()
            self.history.judged.since = true_time()
            yield
            for task in watching:
                task.cancel()
        for host in self.hosts.values():
            await host.kill(with_children=True)
            self.history.starts[host.node] = host.starts
        self._read_logs()
        lines = (self.folder / "ledger").read_text().splitlines()
        self.history.ledger = sorted(map(Reading.of, lines))
        self.history.stages = list(read_log(self.run / "changes.jsonl"))
        self.history.said = "".join(path.read_text() for path in self.folder.glob("said-*"))

    def keeps_the_time(self, node):
        """Whether a live round has counted the node since its boot, and the basestation's."""
        since = max(self.hosts[node].booted_at, self.base.booted_at) + _POLL_S
        records = (seen.line for seen in self.history.live[-10:] if seen.at > since + PATIENCE)
        return any(text.startswith(f"{node}/") for each in records for text in each["result"] or ())

    async def next_rounds(self, count):
        self._read_logs()
        wanted = len(self.history.live) + count
        await self._until(lambda: len(self.history.live) >= wanted, "no round was logged")

    async def caught_up(self):
        """Until the readings so far have had a complete round after them, and nothing is owed."""
        live, since = self.history.live, true_time() + self.period + PATIENCE

        def is_whole():
            return live and live[-1].at > since and live[-1].line["status"] == "complete"

        await self._until(lambda: is_whole() and not self._owes(), "catching up did not end")
        self._read_logs()

    def _owes(self):
        # The basestation must not wait for a lock of ours.
        copy = shutil.copy(self.run / "backlog.sqlite", self.folder / "backlog-copy.sqlite")
        with contextlib.suppress(Damaged), contextlib.closing(Backlog(Path(copy))) as backlog:
            return any(backlog.pages())
        # Until the basestation reads the damaged block, only its logs can tell.
        lines = *self.history.late[-1:], *self.history.dropped[-1:]
        return any(seen.at > true_time() - 5 * self.period for seen in lines)

    async def _until(self, holds, mishap):
        deadline = true_time() + _WAIT_S + 3 * self.period
        while not holds():
            if true_time() > deadline:
                self.history.mishaps.append(f"{mishap} by {deadline:.1f}")
                return
            await asyncio.sleep(2 * _POLL_S)

    def _command(self, host):
        flags = [f"--sensor=sensor.py:{self.design.sensor}"]
        flags += f"--broker={host.link.url}", f"--username={self.broker.address.username}"
        flags.append(f"--password-file={self.broker.password_file}")
        if host.node == BASE:
            has_all, shape, scheduler, reducer = self.scenario
            nodes = self.design.nodes if has_all else self.design.nodes - 1
            flags += f"--nodes={nodes}", f"--shape={shape}", f"--scheduler={scheduler}"
            flags.append(f"--reducer=sensor.py:{reducer}")
            flags += "--units=1", f"--period={self.period}", f"--patience={PATIENCE}"
            return [ROOTWARD, "basestation", f"--out={self.run}", *flags]
        if host.node == _SMALL_SPOOL:
            flags += "--spool-mb=0.005", "--spool-files=2"
        flags += "--reducer=sensor.py:Collect", "--reducer=sensor.py:CollectBackwards"
        flags += f"--node={host.node}", f"--spool={host.disk}"
        return [sys.executable, "-m", "node_agent", *flags]

    async def _restart(self, host):
        """As systemd does. Only a basestation may end by itself, if it is obstructed."""
        while True:
            await asyncio.sleep(_POLL_S)
            process = host.process
            if process is None or process.poll() is None:
                continue
            if host is not self.base or not self._is_obstructed():
                self.history.mishaps.append(f"node {host.node} ended at {true_time():.1f}")
            await asyncio.sleep(_RESTART_S)
            if host.process is process:
                host.start()

    def _is_obstructed(self):
        """A basestation takes a while to end after it has met an obstacle."""
        return any(each.until > true_time() - 5 for each in self.obstacles)

    async def _follow_logs(self):
        while True:
            self._read_logs()
            await asyncio.sleep(_POLL_S)

    def _read_logs(self):
        history = self.history
        logs = {"latency": history.live, "late": history.late, "dropped": history.dropped}
        for name, seen in logs.items():
            path = self.run / f"{name}.jsonl"
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                file.seek(self._read_to[name])
                for line in file:
                    if line.endswith(b"\n"):
                        seen.append(Seen(true_time(), json.loads(line)))
                        self._read_to[name] += len(line)
