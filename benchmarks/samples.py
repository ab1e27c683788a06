"""How much `rootward samples` delays live rounds on a tree of 250 kbit/s links."""

import asyncio
import contextlib
import tempfile
import time
from pathlib import Path
from statistics import fmean

import rootward
from basestation.rounds.observer import Observer
from basestation.samples.agents import Way
from basestation.samples.fetching import Fetcher
from basestation.samples.order import Request, order_for
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import skip_without_namespaces
from emulator import emulation
from node_agent.protocol.topics import Topics

READINGS = 2000
SENSOR = (
    f"import random\ndef read(node):\n    return [random.random() for _ in range({READINGS})]\n"
)
KEYS = {
    "links": "shaped",
    "link_rate": "250kbit/s",
    "nodes": 7,
    "shape": "balanced",
    "units": READINGS,
    "scheduler": "hold-all",
    "input": READINGS,
    "output": 1,
    "reducer": "top-k",
    "k": 200,
    "replan": False,
    "period": 2,
}
WARM_UP, STRETCH = 3, 6


class Fetching(Observer):
    """Fetches from the agents throughout every other stretch of rounds, from the root's place."""

    def __init__(self):
        self.broker = self.task = None
        self.latencies = {False: [], True: []}
        self.samples, self.seconds = 0, 0.0

    def began(self, prepared, folder):
        self.folder, self.config = folder, prepared.config

    def logged(self, record):
        done = record["number"] - WARM_UP
        if done > 0:
            self.latencies[self.task is not None].append(record["latency_s"])
        if done > 0 and done % STRETCH == 0:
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


def beside_rounds(targets):
    fetching, start_brokers = Fetching(), emulation.start_brokers

    async def noting_the_broker(*args):
        # Nothing outside the emulator can reach into its namespaces.
        brokers = await start_brokers(*args)
        fetching.broker = brokers[0].address
        return brokers

    emulation.start_brokers = noting_the_broker
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sensor.py").write_text(SENSOR)
        keys = KEYS | {"sensor": f"{scratch}/sensor.py:read", "rounds": WARM_UP + 5 * STRETCH - 1}
        rootward.emulate(rootward.load_scenario(**keys), Path(scratch, "run"), [fetching])
    quiet, busy = fmean(fetching.latencies[False]), fmean(fetching.latencies[True])
    targets.note("mean latency of live rounds", quiet * 1e3, "ms")
    targets.note("  while samples are fetched", busy * 1e3, "ms")
    targets.at_most("  the delay", 100 * (busy / quiet - 1), 10, "%")
    targets.at_least("samples fetched", fetching.samples / fetching.seconds, 500, "/s")


if __name__ == "__main__":
    skip_without_namespaces()
    targets = Targets("Raw samples")
    targets.run_parts(beside_rounds)
    targets.exit()
