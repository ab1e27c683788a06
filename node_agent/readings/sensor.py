"""A live sensor: the user's function, and how what it returns becomes readings."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future
from typing import Any

import msgpack

from node_agent.errors import BadInput
from node_agent.model.config import ReducerSpec
from node_agent.model.work import Read, WorkFailed
from node_agent.readings.spool import Spool
from node_agent.reducers.catalog import options_of
from node_agent.reducers.limits import check_readings
from node_agent.runtime import usercode


class _Call(Future[list[Any]]):
    """One call of the function. It is `yielding` while an iterable of unknown length is read."""

    def __init__(self, read: Read) -> None:
        super().__init__()
        self.read, self.yielding = read, False
        self.deadline = time.monotonic() + read.config.patience
        self.set_running_or_notify_cancel()

    def too_slow(self) -> WorkFailed:
        patience = self.read.config.patience
        if self.yielding:
            return WorkFailed(
                f"its sensor's readings had not ended after {patience:g} s; "
                "yield only those of one round, or raise [run] patience"
            )
        return WorkFailed(f"its sensor gave no answer in {patience:g} s; raise [run] patience")

    def in_time(self, given: Iterable[Any]) -> Iterator[Any]:
        self.yielding = True
        for each in given:
            if time.monotonic() > self.deadline:
                raise self.too_slow()
            yield each
        self.yielding = False


def sensor_digest(reference: str) -> str:
    """Tells sensors apart: the digest of the file, and the function's name."""
    return f"{usercode.digest(reference)}:{usercode.split(reference)[1]}"


class Sensor:
    """Calls the user's function once a round, on a thread that cannot hold the agent up."""

    def __init__(self, node: str, reference: str, spool: Spool) -> None:
        self.spool = spool
        self._node, self._reference = node, reference
        self._function: Callable[[str], Any] | None = None
        self._digest = ""
        self._call: _Call | None = None
        self._keeping = threading.Lock()

    def load(self, digest: str) -> None:
        """Load the sensor with this `sensor_digest`, or any if it is empty. Raises BadInput."""
        if self._function is None or digest not in ("", self._digest):
            digest = digest or sensor_digest(self._reference)
            code, _, wanted = digest.partition(":")
            if wanted != (name := usercode.split(self._reference)[1]):
                raise BadInput(
                    f"its sensor is {name!r}, but the scenario's is {wanted!r:.100}; "
                    "start its agent with the same --sensor"
                )
            self._function, self._digest = usercode.load(self._reference, code), digest
            # A call that hangs in the old code must not keep the new code from running.
            self._call = None

    async def read(self, read: Read) -> list[Any]:
        call, key = self._call, (read.series, read.round)
        # Asked before the spool, or a call that ends in between would be made twice.
        idle = call is None or call.done()
        if (replayed := self.spool.replay(*key)) is not None:
            return checked(read.config.reducer, replayed)
        if read.replay_only:
            raise WorkFailed("it had not read its sensor when the basestation stopped")
        if call is None or idle:
            call = self._call = _Call(read)
            threading.Thread(target=self._sense, args=(call,), daemon=True).start()
        elif (call.read.series, call.read.round) != key:
            raise WorkFailed("its sensor has still not answered for an earlier round")
        try:
            # In Python 3.11, `wait_for` drops a cancellation that comes together with the result.
            async with asyncio.timeout(read.config.patience):
                return await asyncio.wrap_future(call)
        except TimeoutError:
            raise call.too_slow() from None

    def _sense(self, call: _Call) -> None:
        doing, read = "reading its sensor", call.read
        try:
            readings = checked(read.config.reducer, self._take(call))
            doing = "writing its spool"
            with self._keeping:
                if call is self._call:
                    self.spool.keep(read.series, read.round, readings)
            call.set_result(readings)
        except WorkFailed as error:
            # A new one, since the traceback would keep the user's generator open.
            call.set_exception(WorkFailed(str(error)))
        except BaseException as error:
            call.set_exception(WorkFailed(f"{doing} gave {usercode.describe(error)}"))

    def _take(self, call: _Call) -> list[Any]:
        assert self._function is not None
        given = self._function(self._node)
        single = isinstance(given, str | bytes | dict) or getattr(given, "shape", None) == ()
        if single or not isinstance(given, Iterable):
            given = [given]
        elif not isinstance(given, Sized):
            given = call.in_time(given)
        return _as_readings(given, call.read.config.reducer, self.spool.max_bytes)


def checked(spec: ReducerSpec, readings: list[Any]) -> list[Any]:
    try:
        check_readings(spec, readings)
    except ValueError as error:
        raise _refused(error) from None
    return readings


def _refused(why: Exception) -> WorkFailed:
    return WorkFailed(f"its readings were refused: {why}")


def _as_readings(given: Iterable[Any], spec: ReducerSpec, max_bytes: int) -> list[Any]:
    """As they will be after a replay or a hop: plain data, with lists for tuples.

    They are packed one by one, so an endless iterable takes no more memory than `max_bytes`.
    """
    options, packer = options_of(spec), msgpack.Packer(default=_plain)
    grouped, windows = options["grouped"], "segment" in options
    packed, count, gaps = bytearray(), 0, 0
    for reading in given:
        if _is_gap(reading, grouped, windows):
            gaps += 1
        else:
            try:
                packed += packer.pack(reading)
            except (TypeError, ValueError) as error:
                raise _refused(error) from None
            count += 1
        if len(packed) + gaps > max_bytes:
            raise WorkFailed(
                f"its sensor gave more in one round than the {max_bytes:,} bytes of its spool, "
                f"and was stopped after {count + gaps:,} readings; give fewer, or raise --spool-mb"
            )
    packed[:0] = packer.pack_array_header(count)
    try:
        readings: list[Any] = msgpack.unpackb(packed, strict_map_key=False)
    except (TypeError, ValueError) as error:
        raise _refused(error) from None
    return readings


def _is_gap(reading: Any, grouped: bool = False, windows: bool = False) -> bool:
    """None or NaN, or a pair or a window that has one."""
    if hasattr(reading, "tolist"):
        reading = reading.tolist()
    if reading is None or isinstance(reading, float):
        return reading is None or reading != reading
    if not isinstance(reading, list | tuple):
        return False
    if grouped:
        return len(reading) == 2 and (_is_gap(reading[0]) or _is_gap(reading[1], windows=windows))
    return windows and any(map(_is_gap, reading))


def _plain(value: Any) -> Any:
    if isinstance(value, int):
        raise ValueError("a reading cannot be a whole number of over 64 bits; give it as a float")
    if not hasattr(value, "tolist"):
        raise TypeError(f"a reading cannot be a {type(value).__name__}; give numbers or lists")
    return value.tolist()
