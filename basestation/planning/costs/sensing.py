"""Calls a live sensor on this machine, to learn what a round of its readings is like."""

import asyncio
import logging
import math
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from basestation.planning.inputs import Inputs, screening
from basestation.scenario.keys import SERVICE_PERIOD_S, ReadingsKeys
from node_agent.errors import BadInput
from node_agent.model.config import JobSpec, RunConfig
from node_agent.model.work import Incomplete, WorkFailed
from node_agent.readings.sensor import Sensor
from node_agent.readings.spool import Spool
from node_agent.runtime import event_loop

log = logging.getLogger("rootward")

_SECONDS = 10
# What stands for the period of a stream whose rounds follow each other at once.
_UNPACED_S = 1.0
_SPOOL_BYTES = 16 * 2**20
# The share by which a node's readings may differ from its units without a warning.
_CLOSE = 0.25


class SensorFailed(Exception):
    """It may well work on the nodes, which have the hardware."""


class LocalSensor:
    """One call for each node, in a seeded order, for as many nodes as there is time for.

    `counts` is by a node's position in the network. `readings` is a fair choice of about `most`.
    A stream takes a period to give its readings, so it is tried on one node only. With a `channel`,
    the sensor is that of several jobs.
    """

    def __init__(
        self,
        keys: ReadingsKeys,
        inputs: Inputs,
        patience: float,
        most: int,
        period: float | None,
        channel: str | None = None,
    ) -> None:
        self._period = SERVICE_PERIOD_S if period is None else period or _UNPACED_S
        self.counts: dict[int, int] = {}
        self.readings: list[Any] = []
        job = screening(JobSpec("", inputs.reducer, channel or ""), keys)
        config, reference = RunConfig("real", [job], "sensor", "", patience), str(keys.sensor)
        with tempfile.TemporaryDirectory() as folder:
            spool = Spool(Path(folder, "spool"), _SPOOL_BYTES)
            if failure := event_loop.run(self._call(reference, inputs, config, spool, most)):
                raise SensorFailed(failure)
        if not self.readings:
            raise SensorFailed("it gave no readings")

    @property
    def units(self) -> int:
        """The mean of the nodes that send. A root often has nothing to read."""
        senders = [count for node, count in self.counts.items() if node]
        return max(1, round(statistics.fmean(senders if any(senders) else self.counts.values())))

    def compare(self, inputs: Inputs) -> None:
        network = inputs.model.network
        gaps = {i: abs(count - network.units[i]) for i, count in self.counts.items() if i}
        if off := [i for i, gap in gaps.items() if gap > _CLOSE * network.units[i]]:
            worst = max(off, key=gaps.__getitem__)
            log.warning(
                f"[network] node {network.ids[worst]!r} counts as {network.units[worst]:,} units, "
                f"but its sensor gave {self.counts[worst]:,} readings here; if it does so on the "
                "node too, correct units, or the units column of a node table"
            )

    async def _call(
        self, reference: str, inputs: Inputs, config: RunConfig, spool: Spool, most: int
    ) -> str | None:
        model, rng = inputs.model, random.Random(inputs.model.seed)
        ids, deadline = model.network.ids, time.monotonic() + _SECONDS
        for i in (*rng.sample(range(1, len(ids)), len(ids) - 1), 0):
            sensor = Sensor(ids[i], reference, spool)
            try:
                sensor.load("")
                listened = min(self._period, _SECONDS) if sensor.is_stream else 0
                await asyncio.sleep(listened)
                readings = await sensor.call(config, (1, i), time.monotonic()).readings()
                if isinstance(readings, Incomplete):
                    raise WorkFailed(readings.reason)
                if config.jobs[0].channel and isinstance(readings := readings[0], str):
                    raise WorkFailed(readings)
            except (BadInput, WorkFailed) as error:
                return f"node {ids[i]!r}: {error}"
            finally:
                sensor.close()
            readings = [each for each in readings if each is not None]
            self.counts[i] = round(len(readings) * (self._period / listened if listened else 1))
            # Each node's shard, in proportion to what it gave, going by the nodes so far.
            expected = sum(self.counts.values()) * len(ids) / len(self.counts)
            if expected > most:
                readings = readings[: math.ceil(len(readings) * most / expected)]
            self.readings += readings
            if listened or time.monotonic() > deadline:
                break
        return None
