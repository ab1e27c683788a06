"""Sensors from a few lines of code, and streams from a list of times."""

import asyncio
import contextlib
import textwrap

import msgpack

from node_agent.model.config import JobSpec, ReducerSpec, RunConfig
from node_agent.runtime import host
from node_agent.sensors.channels import Channels
from node_agent.sensors.sensor import Sensor
from node_agent.sensors.stream import SampleBuffer

IMPORTS = "import asyncio, itertools, math, os, signal, sys, threading, time\n"
# `note` appends a line to the file that `notes` reads, and gives how often it has been noted.
NOTE = """
def note(text):
    with open(__file__ + ".notes", "a+") as file:
        print(text, file=file)
        file.seek(0)
        return file.read().split().count(str(text))
"""


def job(reducer="stats", channel="", **options):
    return JobSpec(channel, ReducerSpec(reducer, options), channel)


def config(*jobs, patience=30.0, dataset=""):
    return RunConfig("real", list(jobs or [job()]), "sensor", dataset, patience)


def write(folder, code):
    (folder / "s.py").write_text(IMPORTS + NOTE + textwrap.dedent(code))
    return f"{folder}/s.py:read"


def notes(folder):
    path = folder / "s.py.notes"
    return path.read_text().split() if path.exists() else []


@contextlib.asynccontextmanager
async def loaded(folder, code, *jobs, own_process=False, patience=30.0, max_bytes=2**22):
    sensor = Sensor("n", write(folder, code), max_bytes, own_process)
    try:
        await sensor.load(config(*jobs, patience=patience))
        yield sensor
    finally:
        await sensor.close()


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def batches_until(sensor, condition):
    """Reads a stream until the condition holds for the samples of its first job."""
    batches = []
    async with asyncio.timeout(90):
        while not condition(samples_of(batches)):
            await asyncio.sleep(0.01)
            batches.append(await sensor.read(host.uptime()))
    return batches


def samples_of(batches):
    return [sample for batch in batches for sample in batch.readings[0]]


class Stream:
    """A stream that began at 0 s, and yields what it is given at the given times."""

    def __init__(self, *jobs, max_bytes=2**24):
        self.buffer = SampleBuffer(0.0, max_bytes)
        self._channels = Channels(list(jobs or [job()]), max_bytes)

    def give(self, times, samples=None):
        times = list(times)
        for time, sample in zip(times, times if samples is None else samples, strict=False):
            self.buffer.add(time, msgpack.packb(sample))
        return self

    def read(self, until, now=None):
        return self._channels.deal(
            self.buffer.take(until, now or until, patience=5.0), patience=5.0
        )
