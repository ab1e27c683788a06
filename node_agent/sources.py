"""Where a node's own readings come from: a seed, its share of a table, or a live sensor."""

import asyncio
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from node_agent import usercode
from node_agent.errors import BadInput
from node_agent.messages import Terms
from node_agent.reducers.catalog import check_readings
from node_agent.spool import DEFAULT_BYTES, Spool
from node_agent.synthetic import synthetic_readings
from node_agent.work import Read, WorkFailed


class LocalFiles(NamedTuple):
    """What a node has on its own disk. Nothing that comes over the network names a file."""

    readings: Path | None = None
    sensor: str | None = None
    spool: Path | None = None
    spool_bytes: int = DEFAULT_BYTES


def pack_share(node: str, dataset: str, rounds: Mapping[int, list[Any]]) -> bytes:
    """The file that `--readings` takes: one node's readings, by round."""
    share: bytes = msgpack.packb([node, dataset, {n: msgpack.packb(r) for n, r in rounds.items()}])
    return share


class Source:
    def __init__(self, node: str, files: LocalFiles) -> None:
        self._node, self._files = node, files
        self._dataset = ""
        self._rounds: dict[int, bytes] = {}
        self._sensor: Sensor | None = None

    def prepare(self, terms: Terms) -> None:
        files = self._files
        try:
            if terms.source == "table" and terms.dataset != self._dataset:
                self._load_share(terms.dataset)
            elif terms.source == "sensor" and self._sensor is None:
                if files.sensor is None or files.spool is None:
                    raise WorkFailed("it has no sensor; start it with --sensor file.py:name")
                kept = Spool(files.spool, files.spool_bytes)
                self._sensor = Sensor(self._node, files.sensor, kept)
            elif terms.source == "synthetic" and (files.sensor or files.readings):
                raise WorkFailed(
                    "it has readings of its own, but the scenario asks for synthetic ones; "
                    "give the basestation's scenario a [readings] table"
                )
        except (BadInput, OSError) as error:
            raise WorkFailed(str(error)) from None

    def stored(self, read: Read) -> list[Any]:
        """The readings of a source that is not live."""
        if read.terms.source == "synthetic":
            return synthetic_readings(read.duty, read.round, read.terms.reducer)
        packed = self._rounds.get(read.round)
        return msgpack.unpackb(packed) if packed else []

    async def sensed(self, read: Read) -> list[Any]:
        assert self._sensor is not None
        return await self._sensor.read(read)

    def spooled(self) -> tuple[int, int, float] | None:
        """The series, round and age in seconds of the sensor's last readings, after `prepare`."""
        return self._sensor.spool.latest() if self._sensor else None

    def _load_share(self, wanted: str) -> None:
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


class Sensor:
    """Calls the user's function once a round, on a thread that cannot hold the agent up."""

    def __init__(self, node: str, reference: str, kept: Spool) -> None:
        self._node, self._function, self.spool = node, usercode.load(reference), kept
        self._call: Future[list[Any]] | None = None
        self._call_for = (0, 0)

    async def read(self, read: Read) -> list[Any]:
        key = read.series, read.round
        idle = self._call is None or self._call.done()
        if (replayed := self.spool.replay(*key)) is not None:
            return replayed
        if read.replay_only:
            raise WorkFailed("it had not read its sensor when the basestation stopped")
        if self._call is None or idle:
            self._call, self._call_for = Future(), key
            self._call.set_running_or_notify_cancel()
            threading.Thread(target=self._sense, args=(self._call, read), daemon=True).start()
        elif self._call_for != key:
            raise WorkFailed("its sensor has still not answered for an earlier round")
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._call), read.terms.patience)
        except TimeoutError:
            raise WorkFailed(
                f"its sensor gave no answer in {read.terms.patience:g} s; raise [run] patience"
            ) from None

    def _sense(self, call: Future[list[Any]], read: Read) -> None:
        doing = "reading its sensor"
        try:
            readings = _as_readings(self._function(self._node))
            check_readings(read.terms.reducer, readings)
            doing = "writing its spool"
            self.spool.keep(read.series, read.round, readings)
            call.set_result(readings)
        except BaseException as error:
            call.set_exception(WorkFailed(f"{doing} gave {usercode.describe(error)}"))


def _as_readings(given: Any) -> list[Any]:
    """As they will be after a replay or a hop: plain data, with lists for tuples."""
    if isinstance(given, str | bytes | dict) or not isinstance(given, Iterable):
        given = [given]
    plain = msgpack.unpackb(msgpack.packb(list(given), default=_plain), strict_map_key=False)
    return [x for x in plain if x is not None and x == x]


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a reading cannot be a {type(value).__name__}; give numbers or lists")
    return value.tolist()
