"""Where a node's own readings come from: a seed, its shard of a table, or a live sensor."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgpack

from node_agent.model.work import Prepare, Read, WorkFailed
from node_agent.readings.synthetic import synthetic_readings
from node_agent.sensors.batch import ByJob
from node_agent.sensors.values import checked, or_reason

if TYPE_CHECKING:
    from node_agent.readings.recorder import Recorder

SPOOL_BYTES, SPOOL_FILES = 4 * 2**20, 64


class LocalFiles(NamedTuple):
    """What a node has on its own disk. Nothing that comes over the network names a file."""

    readings: Path | None = None
    sensor: str | None = None
    spool: Path | None = None
    spool_bytes: int = SPOOL_BYTES
    scheduler: str | None = None
    spool_files: int = SPOOL_FILES
    # Whether the sensor gets a process of its own, as it does outside the emulator.
    sensor_process: bool = False


def pack_shard(node: str, dataset: str, rounds: Mapping[int, list[Any]]) -> bytes:
    """The file that `--readings` takes: one node's readings, by round."""
    shard: bytes = msgpack.packb([node, dataset, {n: msgpack.packb(r) for n, r in rounds.items()}])
    return shard


def stored_by_job(node: str, read: Read, shard: list[Any] | None) -> ByJob:
    """`shard` is what the node holds of a table in this round."""
    jobs = read.config.jobs
    if read.config.source == "synthetic":
        each = zip(read.params, jobs, strict=True)
        return [
            synthetic_readings(params, read.round, job.reducer, node, job.node_groups)
            for params, job in each
        ]
    if shard is None:
        return [[] for _ in jobs]
    # A scenario without `[[jobs]]` has that job's readings alone.
    held = zip(jobs, shard if jobs[0].name else [shard], strict=True)
    return [
        or_reason(partial(checked, job.reducer, readings, stamped=True)) for job, readings in held
    ]


class Source:
    """`on_mended` is called when a sensor that could not be loaded has been loaded after all."""

    def __init__(self, node: str, files: LocalFiles, on_mended: Callable[[], None]) -> None:
        self._node, self._files = node, files
        self._dataset = ""
        self._rounds: dict[int, bytes] = {}
        self.recorder: Recorder | None = None
        if files.sensor and files.spool:
            # An agent with no sensor does not spend memory on this code.
            from node_agent.readings import recorder
            from node_agent.sensors.sensor import Sensor
            from node_agent.spool.spool import Spool

            sensor = Sensor(node, files.sensor, files.spool_bytes, files.sensor_process)
            spool = Spool(files.spool, files.spool_bytes, files.spool_files)
            self.recorder = recorder.Recorder(sensor, spool, on_mended)

    async def prepare(self, prepare: Prepare) -> None:
        """Raises WorkFailed."""
        config, files = prepare.config, self._files
        if config.source == "table" and config.dataset != self._dataset:
            self._load_shard(config.dataset)
        elif config.source == "sensor":
            if self.recorder is None:
                raise WorkFailed("it has no sensor; start it with --sensor file.py:name")
            await self.recorder.prepare(config, prepare.timetable)
        elif config.source == "synthetic" and (files.sensor or files.readings):
            raise WorkFailed(
                "it has readings of its own, but the scenario asks for synthetic ones; "
                "give the basestation's scenario a [readings] table"
            )

    def stored(self, read: Read) -> ByJob:
        """The readings of a source that is not live."""
        packed = self._rounds.get(read.round)
        return stored_by_job(self._node, read, msgpack.unpackb(packed) if packed else None)

    def _load_shard(self, wanted: str) -> None:
        path, fix = (
            self._files.readings,
            "start it with --readings and its file from the run folder",
        )
        if path is None:
            raise WorkFailed(f"it has no readings; {fix}")
        try:
            node, dataset, rounds = msgpack.unpackb(path.read_bytes(), strict_map_key=False)
        except OSError as error:
            raise WorkFailed(str(error)) from None
        except (ValueError, TypeError, msgpack.UnpackException):
            raise WorkFailed(f"{path} is not a node's share of the readings; {fix}") from None
        if (node, dataset) != (self._node, wanted):
            raise WorkFailed(f"{path} is of another node or another table; {fix}")
        self._dataset, self._rounds = dataset, rounds
