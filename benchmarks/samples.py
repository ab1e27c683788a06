"""How much `rootward samples` delays live rounds on a tree of 250 kbit/s links."""

import asyncio
import contextlib
import tempfile
import time
from pathlib import Path
from statistics import fmean
from unittest import mock

import rootward
from basestation.rounds.observer import Observer
from basestation.samples.agents import Way
from basestation.samples.fetching import Fetcher
from basestation.samples.order import Request, order_for
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import skip_without_namespaces
from emulator import emulation
from node_agent.protocol.topics import Topics

SENSOR = "import random\ndef read(node):\n    return [random.random() for _ in range({})]\n"
KEYS = {
    "links": "shaped",
    "link_rate": "250kbit/s",
    "nodes": 7,
    "shape": "balanced",
    "scheduler": "hold-all",
    "output": 1,
    "reducer": "top-k",
    "k": 200,
    "replan": False,
}
WARM_UP = 3


class Fetching(Observer):
    """Fetches from the agents throughout every other stretch of rounds, from the root's place."""

    def __init__(self, stretch):
        self.stretch = stretch
        self.broker = self.task = None
        self.latencies = {False: [], True: []}
        self.samples, self.seconds = 0, 0.0

    def began(self, prepared, folder):
        self.folder, self.config = folder, prepared.config

    def logged(self, record):
        done = record["number"] - WARM_UP
        if done > 0:
            self.latencies[self.task is not None].append(record["latency_s"])
        if done > 0 and done % self.stretch == 0:
            if self.task:
                self.task.cancel()
            self.task = None if self.task else asyncio.create_task(self.fetch(record["slot"]))

    async def fetch(self, last):
        # The root's samples would cross no link.
        nodes = [str(node) for node in range(1, KEYS["nodes"])]
        order = order_for(self.folder.path, Request(f"2-{last}", nodes=nodes))
        topics = Topics(self.folder.state["name"])
        way = Way(self.broker, topics, self.config.patience, self.config.max_message)
        fetcher, began = Fetcher(order, lambda rows: None, lambda *_: None), time.monotonic()
        with contextlib.suppress(asyncio.CancelledError):
            await fetcher.gather([], way)
            raise SystemExit("the fetch ended before its stretch of rounds did")
        assert not fetcher.got.lacking, fetcher.got.lacking
        self.samples += fetcher.got.count
        self.seconds += time.monotonic() - began


def measure(targets, readings, period, stretch, stretches, least_rate):
    fetching, start_brokers = Fetching(stretch), emulation.start_brokers

    async def noting_the_broker(*args):
        # Nothing outside the emulator can reach into its namespaces.
        brokers = await start_brokers(*args)
        fetching.broker = brokers[0].address
        return brokers

    noting = mock.patch.object(emulation, "start_brokers", noting_the_broker)
    with noting, tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sensor.py").write_text(SENSOR.format(readings))
        keys = KEYS | {"sensor": f"{scratch}/sensor.py:read", "units": readings, "input": readings}
        keys |= {"period": period, "rounds": WARM_UP + stretches * stretch - 1}
        rootward.emulate(rootward.load_scenario(**keys), Path(scratch, "run"), [fetching])
    quiet, busy = fmean(fetching.latencies[False]), fmean(fetching.latencies[True])
    targets.note(f"mean latency of live rounds, with a period of {period} s", quiet * 1e3, "ms")
    targets.note("  while samples are fetched", busy * 1e3, "ms")
    targets.at_most("  the delay", 100 * (busy / quiet - 1), 10, "%")
    targets.at_least("  samples fetched", fetching.samples / fetching.seconds, least_rate, "/s")


def between_rounds(targets):
    measure(targets, readings=2000, period=2, stretch=5, stretches=5, least_rate=500)


def without_idle_time(targets):
    measure(targets, readings=200, period=0, stretch=30, stretches=3, least_rate=10)


if __name__ == "__main__":
    skip_without_namespaces()
    targets = Targets("Raw samples")
    targets.run_parts(between_rounds, without_idle_time)
    targets.exit()
