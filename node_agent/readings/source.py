"""Where a node's own readings come from: a seed, its shard of a table, or a live sensor."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from node_agent.errors import BadInput
from node_agent.model.config import RunConfig
from node_agent.model.slots import Timetable
from node_agent.model.work import Incomplete, Read, WorkFailed
from node_agent.readings.channels import stored_by_job
from node_agent.readings.recorder import Recorder
from node_agent.readings.records import Sensed
from node_agent.readings.spool import DEFAULT_BYTES, DEFAULT_FILES, Spool


class LocalFiles(NamedTuple):
    """What a node has on its own disk. Nothing that comes over the network names a file."""

    readings: Path | None = None
    sensor: str | None = None
    spool: Path | None = None
    spool_bytes: int = DEFAULT_BYTES
    scheduler: str | None = None
    spool_files: int = DEFAULT_FILES


def pack_shard(node: str, dataset: str, rounds: Mapping[int, list[Any]]) -> bytes:
    """The file that `--readings` takes: one node's readings, by round."""
    shard: bytes = msgpack.packb([node, dataset, {n: msgpack.packb(r) for n, r in rounds.items()}])
    return shard


class Source:
    def __init__(self, node: str, files: LocalFiles) -> None:
        self._node, self._files = node, files
        self._dataset = ""
        self._rounds: dict[int, bytes] = {}
        self.recorder: Recorder | None = None
        # A spool that cannot be opened is reported when the basestation assigns the node.
        with contextlib.suppress(OSError):
            if files.spool and files.spool.exists():
                self._open_recorder()

    def prepare(self, config: RunConfig, timetable: Timetable | None = None) -> None:
        files = self._files
        try:
            if config.source == "table" and config.dataset != self._dataset:
                self._load_shard(config.dataset)
            elif config.source == "sensor":
                self._open_recorder()
                if self.recorder is None:
                    raise WorkFailed("it has no sensor; start it with --sensor file.py:name")
                self.recorder.prepare(config, timetable)
            elif config.source == "synthetic" and (files.sensor or files.readings):
                raise WorkFailed(
                    "it has readings of its own, but the scenario asks for synthetic ones; "
                    "give the basestation's scenario a [readings] table"
                )
        except (BadInput, OSError) as error:
            raise WorkFailed(str(error)) from None

    def stored(self, read: Read) -> list[Any]:
        """The readings of a source that is not live."""
        packed = self._rounds.get(read.round)
        return stored_by_job(read, msgpack.unpackb(packed) if packed else None)

    async def sensed(self, read: Read) -> Sensed:
        assert self.recorder is not None
        try:
            sensed = await self.recorder.read(read)
        except (OSError, ValueError, msgpack.UnpackException) as error:
            raise WorkFailed(f"its spool cannot be used: {error}") from None
        if read.config.jobs[0].channel:
            return sensed
        if isinstance(sensed, Incomplete):
            return sensed._replace(readings=[sensed.readings])
        return [sensed]

    def _open_recorder(self) -> None:
        files = self._files
        if self.recorder is None and files.sensor and files.spool:
            spool = Spool(files.spool, files.spool_bytes, files.spool_files)
            self.recorder = Recorder(self._node, files.sensor, spool)

    def _load_shard(self, wanted: str) -> None:
        path, fix = (
            self._files.readings,
            "start it with --readings and its file from the run folder",
        )
        if path is None:
            raise WorkFailed(f"it has no readings; {fix}")
        try:
            node, dataset, rounds = msgpack.unpackb(path.read_bytes(), strict_map_key=False)
        except (ValueError, TypeError, msgpack.UnpackException):
            raise WorkFailed(f"{path} is not a node's share of the readings; {fix}") from None
        if (node, dataset) != (self._node, wanted):
            raise WorkFailed(f"{path} is of another node or another table; {fix}")
        self._dataset, self._rounds = dataset, rounds
