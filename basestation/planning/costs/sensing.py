"""Calls a live sensor on this machine, to learn what a round of its readings is like."""

import asyncio
import logging
import math
import random
import statistics
import time
from typing import Any

from basestation.planning.inputs import Inputs, screening
from basestation.scenario.keys import Scenario
from node_agent.model.config import JobSpec, RunConfig
from node_agent.model.work import WorkFailed
from node_agent.runtime import event_loop, host
from node_agent.sensors.batch import Batch
from node_agent.sensors.sensor import Sensor
from node_agent.sensors.stream import NOT_YET
from node_agent.spool.stamps import Stamps

log = logging.getLogger("rootward")

_SECONDS = 10
# How long a stream's first sample is waited for, and how often it is looked for.
_OPENING_S, _POLL_S = 30, 0.05
# For their groups, at least so many nodes' streams are heard, each for at least this long.
_FEWEST_STREAMS, _BRIEFLY_S = 4, 0.2
_MAX_BYTES = 16 * 2**20
# The share by which a node's readings may differ from its units without a warning.
_CLOSE = 0.25


class SensorFailed(Exception):
    """It may well work on the nodes, which have the hardware."""


class LocalSensor:
    """One call for each node, in a seeded order, for as many nodes as there is time for.

    `counts` is by a node's position in the network. `readings` is a fair choice of about `most`.
    A stream takes a period to give its readings, so it is counted on one node only. `groups` has
    those of a grouped job, for which other nodes' streams are heard briefly too. With a `channel`,
    the sensor is that of several jobs.
    """

    def __init__(self, scenario: Scenario, inputs: Inputs, most: int, channel: str) -> None:
        keys, run = scenario.readings, scenario.run
        self._period = run.stream_period_s
        self.is_stream = False
        self.counts: dict[int, int] = {}
        self.readings: list[Any] = []
        self.groups: dict[int, set[str]] = {}
        self._is_grouped = bool(inputs.reducer.options.get("grouped"))
        job = screening(
            JobSpec("", inputs.reducer, channel, node_groups=inputs.jobs[0].node_groups), keys
        )
        config = RunConfig("real", [job], "sensor", "", run.patience)
        event_loop.run(self._call(str(keys.sensor), inputs, config, most))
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

    async def _call(self, reference: str, inputs: Inputs, config: RunConfig, most: int) -> None:
        ids, rng = inputs.model.network.ids, random.Random(inputs.model.seed)
        order = [*rng.sample(range(1, len(ids)), len(ids) - 1), 0]
        sensor = Sensor(ids[order[0]], reference, _MAX_BYTES, own_process=True)
        try:
            await sensor.load(config)
            self.is_stream = sensor.is_stream
            deadline = time.monotonic() + _SECONDS
            for i in order:
                sensor.node = ids[i]
                if sensor.is_stream:
                    listened = min(self._period, _SECONDS)
                    readings = await _listen(sensor, listened, config)
                    self.counts[i] = round(len(readings) * self._period / listened)
                else:
                    readings = _readings(await sensor.read(host.uptime()), sensor.node, config)
                    self.counts[i] = len(readings)
                self._note_groups(i, readings)
                # Each node's shard, in proportion to what it gave, going by the nodes so far.
                expected = sum(self.counts.values()) * len(ids) / len(self.counts)
                if expected > most:
                    readings = readings[: math.ceil(len(readings) * most / expected)]
                self.readings += readings
                if sensor.is_stream or time.monotonic() > deadline:
                    break
            if self.is_stream and self.groups and not inputs.jobs[0].node_groups:
                await self._hear_groups(sensor, config, {i: ids[i] for i in order[1:]})
        except WorkFailed as error:
            raise SensorFailed(f"node {sensor.node!r}: {error}") from None
        finally:
            await sensor.close()

    async def _hear_groups(self, sensor: Sensor, config: RunConfig, others: dict[int, str]) -> None:
        """One stream at a time, for a few times as long as the first took to show its groups."""
        firsts = {str(group): at for at, (group, _) in reversed(list(enumerate(self.readings)))}
        share = min(1.0, 3 * (max(firsts.values()) + 1) / len(self.readings))
        seconds = max(share * min(self._period, _SECONDS), min(self._period, _BRIEFLY_S))
        deadline = time.monotonic() + _SECONDS
        for i, node in others.items():
            if time.monotonic() > deadline and len(self.groups) >= _FEWEST_STREAMS:
                return
            # The root comes last, and often has nothing to read.
            if i == 0 and len(self.groups) > 1:
                return
            await sensor.close()
            sensor.node = node
            try:
                await sensor.load(config)
                self._note_groups(i, await _listen(sensor, seconds, config))
            except WorkFailed as error:
                log.warning(f"[readings] the groups of node {node!r} are unknown: {error}")
                if time.monotonic() > deadline:
                    return

    def _note_groups(self, node: int, readings: list[Any]) -> None:
        if self._is_grouped and readings:
            self.groups[node] = {str(group) for group, _ in readings}


async def _listen(sensor: Sensor, seconds: float, config: RunConfig) -> list[Any]:
    """The readings of so many seconds from the stream's first sample, which may be slow to come."""
    deadline = host.uptime() + _OPENING_S
    first = await sensor.read(host.uptime())
    while not first.times:
        failures = [gap.reason for gap in first.gaps if not gap.reason.startswith(NOT_YET)]
        if failures or host.uptime() > deadline:
            raise WorkFailed(failures[0] if failures else f"{NOT_YET} {_OPENING_S} s")
        await asyncio.sleep(_POLL_S)
        first = await sensor.read(host.uptime())
    until = first.times[0] + seconds
    await asyncio.sleep(until - host.uptime())
    rest = await sensor.read(min(until, host.uptime()))
    readings = _readings(first, sensor.node, config) + _readings(rest, sensor.node, config)
    if rest.lost or (rest.gaps and not readings):
        raise WorkFailed(rest.lost or rest.gaps[0].reason)
    if rest.gaps:
        reason = rest.gaps[0].reason
        log.warning(f"[readings] node {sensor.node!r}: {reason}, so its count may be too low")
    return readings


def _readings(batch: Batch, node: str, config: RunConfig) -> list[Any]:
    """As they would travel, with their node and time if the job keeps those."""
    uptimes = [batch.since] if batch.times is None else batch.times
    batch = Stamps(node, time.time() - host.uptime(), config.jobs).applied(batch, uptimes)
    (readings,) = batch.readings
    if isinstance(readings, str):
        raise WorkFailed(readings)
    return [each for each in readings if each is not None]
