"""The basestation and lone agents, each a process of its own, as on real hosts."""

import sys

import paho.mqtt.client as mqtt

from node_agent.spool.files import SpoolFiles
from node_agent.spool.notes import read_notes
from node_agent.spool.replay import log_end
from tests.support import ROOTWARD, logged, wait_for

# Each call gives new readings, and notes them: one that is read twice or lost shows.
SENSOR = """
import os, pathlib, time

def read(node):
    if pathlib.Path(f"{node}.broken").exists():
        raise OSError("no such device")
    reading = f"{node}/{os.getpid()}/{time.monotonic_ns()}"
    with open(f"{node}.read", "a") as file:
        print(reading, file=file)
    return [reading]

class Collect:
    lift = staticmethod(lambda reading: [reading])
    merge = staticmethod(lambda a, b: a + b)
    finish = staticmethod(sorted)
"""
LIVE = "--sensor", "live.py:read", "--reducer", "live.py:Collect"
CHAIN = "--nodes", 3, "--shape", "chain", "--scheduler", "all", "--units", 1, "--out", "run"


def spooled(path):
    """The last slot that a spool has readings of."""
    log, last = read_notes(path).followed, SpoolFiles(path, 0, 0).last()
    if not (log and last):
        return 0
    ended = log_end(log.clock, last)
    return last.slot or (ended is not None and log.clock.timetable.slot(ended + 1e-6))


class Cluster:
    def __init__(self, folder, start, broker):
        self.folder, self.start, self.broker = folder, start, broker
        (folder / "live.py").write_text(SENSOR)

    def base(self, *flags, **options):
        command = *ROOTWARD, "basestation", *CHAIN, "--broker", self.broker.url
        return self.start(*command, "--period", 0.05, "--step-ms", 1, *flags, **options)

    def agent(self, node, *flags, **options):
        command = sys.executable, "-m", "node_agent", "--broker", self.broker.url
        return self.start(*command, "--node", node, "--spool", "spool", *flags, **options)

    def next_record(self, test=lambda record: True):
        count = len(logged(self.folder / "run"))
        return wait_for(lambda: [r for r in logged(self.folder / "run")[count:] if test(r)])[0]


def listener(cluster, topic):
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.heard, subscribed = [], []
    client.on_message = lambda client, data, message: client.heard.append(message)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect("127.0.0.1", cluster.broker.port)
    client.subscribe(topic)
    wait_for(lambda: client.loop(0.02) or subscribed)
    return client
