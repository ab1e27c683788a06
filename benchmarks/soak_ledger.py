"""Real processes under kills, partitions and outages, against their sensors' own ledgers.

`python -m benchmarks.soak_ledger [SEED]`
"""

import contextlib
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

from basestation.runlog.logfile import read_log
from benchmarks.running import ROOTWARD, mosquitto
from benchmarks.targets import Targets

PERIOD, PATIENCE, AGENTS = 0.25, 1, "1234"
SMALL_SPOOL = "4"
SENSOR = """
import os, time

def read(node):
    reading = f"{node}/{os.getpid()}/{time.time():.4f}"
    with open("ledger", "a") as file:
        file.write(reading + "\\n")
    return [reading]

class Collect:
    lift = staticmethod(lambda reading: [reading])
    merge = staticmethod(lambda a, b: a + b)
    finish = staticmethod(sorted)
"""
# What is struck, and for how many periods. Node 4 has a spool that its partition overflows.
FAULTS = [
    ("kill", "0", 100),
    ("cut", "24", 100),
    ("cut", "01234", 40),
    ("kill", "1", 8),
    ("kill", "03", 8),
    ("kill", "2", 0),
    ("kill", "0", 0),
]


class Link:
    """A way to the broker on loopback that can be cut."""

    def __init__(self, broker):
        self.is_cut, self._broker, self._sockets = False, broker, []
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_cut = True
        while self._sockets:
            with contextlib.suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while near := self._server.accept()[0]:
            if self.is_cut:
                near.close()
                continue
            far = socket.create_connection((self._broker.host, self._broker.port))
            self._sockets += near, far
            for ends in ((near, far), (far, near)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._carry, args=ends, daemon=True).start()

    @staticmethod
    def _carry(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


class Site:
    """Node 0 is the basestation."""

    def __init__(self, folder, broker, login):
        self.folder, self.processes, self.killed = folder, {}, set()
        self.links = {node: Link(broker) for node in "0" + AGENTS}
        self._flags = ["--sensor=live.py:read", "--reducer=live.py:Collect"]
        self._flags += (
            f"--username={login['username']}",
            f"--password-file={login['password_file']}",
        )
        (folder / "live.py").write_text(SENSOR)

    def start(self, node):
        command = [sys.executable, "-m", "node_agent", "--node", node, "--spool=spool"]
        command += ["--spool-mb=0.001", "--spool-files=2"] * (node == SMALL_SPOOL)
        if node == "0":
            command = [ROOTWARD, "basestation", "--nodes=5", "--shape=chain", "--scheduler=all"]
            command += "--units=1", "--out=run", f"--period={PERIOD}", f"--patience={PATIENCE}"
        command += *self._flags, f"--broker={self.links[node].url}"
        with (self.folder / "said").open("a") as said:
            self.processes[node] = subprocess.Popen(
                command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=said
            )

    def kill(self, node):
        process = self.processes.pop(node)
        process.kill()
        process.wait()
        self.killed.add(str(process.pid))

    def log(self, name):
        return list(read_log(self.folder / "run" / f"{name}.jsonl"))

    def wait_until_whole(self):
        logged, deadline = len(self.log("latency")), time.monotonic() + 20
        while time.monotonic() < deadline:
            if any(record["status"] == "complete" for record in self.log("latency")[logged:]):
                return
            time.sleep(0.05)


def strike(site, rng):
    """Returns the times in which a live round may be partial."""
    excused = []
    for kind, nodes, periods in rng.sample(FAULTS, len(FAULTS)):
        time.sleep(rng.uniform(3, 4))
        began = time.time()
        for node in nodes:
            site.kill(node) if kind == "kill" else site.links[node].cut()
        time.sleep(periods * PERIOD)
        for node in nodes:
            site.links[node].is_cut = False
            if kind == "kill":
                site.start(node)
        # An agent pauses for up to 2 s before it reconnects, and takes a while to start.
        excused.append((began - PERIOD, time.time() + 4))
        site.wait_until_whole()
        if periods == 100 and kind == "kill":
            # Once more, in the middle of catching up.
            time.sleep(rng.uniform(0.2, 0.5))
            site.kill("0")
            site.start("0")
            site.wait_until_whole()
    return excused


def began_at(record):
    return datetime.fromisoformat(record["slot_at"]).timestamp()


def judge(targets, site, excused, until):
    live, late, dropped = map(site.log, ("latency", "late", "dropped"))
    final, shrunk = {}, 0
    for record in (*live, *late):
        before = final.get(record["slot"], {}).get("result") or ()
        shrunk += not set(before) <= set(record["result"] or ())
        final[record["slot"]] = record
    counted = [(x, record) for record in final.values() for x in record["result"] or ()]
    times = Counter(reading for reading, _ in counted)
    ledger = [line.split("/") for line in (site.folder / "ledger").read_text().split()]
    # A kill between the sensor's answer and the spool loses that one reading.
    last = {pid: at for _, pid, at in ledger if pid in site.killed}
    reported = {(x["node"], n) for x in dropped for a, b in x["slots"] for n in range(a, b + 1)}
    origin = began_at(live[0]) - live[0]["slot"] * PERIOD
    uncounted = [
        (node, int((float(at) - origin) / PERIOD))
        for node, pid, at in ledger
        if float(at) < until and f"{node}/{pid}/{at}" not in times and last.get(pid) != at
    ]
    delays = [float(reading.rpartition("/")[2]) - began_at(record) for reading, record in counted]
    calm = [r for r in live if not any(a <= began_at(r) <= b for a, b in excused)]

    def partial_share(records):
        return 100 * sum(record["status"] != "complete" for record in records) / len(records)

    targets.note("readings in the ledgers", len(ledger))
    targets.at_least("slots with a late record", len({record["slot"] for record in late}), 200)
    targets.at_least("readings reported as dropped", len(reported), 1)
    targets.at_most(
        "  by a spool of the default size", sum(n != SMALL_SPOOL for n, _ in reported), 0
    )
    targets.at_most("readings neither counted nor reported", len(set(uncounted) - reported), 0)
    targets.at_most("readings counted twice", len(counted) - len(times), 0)
    targets.at_most(
        "readings counted in another slot",
        sum(not -0.002 < x < PERIOD + PATIENCE for x in delays),
        0,
    )
    targets.note(
        "  read after their period, for a round that was late", sum(x > PERIOD for x in delays)
    )
    targets.at_most("late records that hold less than the one before", shrunk, 0)
    targets.at_most("live rounds that were not complete", partial_share(live), 50, "%")
    targets.at_most("  of those that met no fault", partial_share(calm), 1, "%")
    targets.at_most("tracebacks", (site.folder / "said").read_text().count("Traceback"), 0)


def main(seed="1"):
    targets, began = Targets("Soak against the sensors' ledgers"), time.monotonic()
    with mosquitto() as (broker, login), tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder), broker, login)
        try:
            for node in site.links:
                site.start(node)
            site.wait_until_whole()
            excused = strike(site, random.Random(seed))
            until = time.time()
            time.sleep(20)
        finally:
            for node in list(site.processes):
                site.kill(node)
        judge(targets, site, excused, until)
    targets.note("duration", time.monotonic() - began, "s")
    targets.exit()


if __name__ == "__main__":
    main(*sys.argv[1:])
