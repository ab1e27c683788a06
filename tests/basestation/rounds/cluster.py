"""The basestation and lone agents, each a process of its own, as on real hosts."""

import sys

import msgpack
import paho.mqtt.client as mqtt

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
    """The last slot in a spool."""
    if not path.exists():
        return 0
    with path.open("rb") as file:
        return max((slot for series, slot, _ in msgpack.Unpacker(file) if series), default=0)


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
