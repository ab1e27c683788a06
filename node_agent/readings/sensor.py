"""A live sensor: the user's function or stream, called on a thread and spooled."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future
from functools import partial
from typing import Any

from node_agent.errors import BadInput
from node_agent.model.config import RunConfig
from node_agent.model.work import Incomplete, WorkFailed
from node_agent.readings.channels import Channels
from node_agent.readings.records import Sensed, as_record
from node_agent.readings.spool import Spool
from node_agent.readings.stream import SampleStream, Windows
from node_agent.readings.values import as_readings, checked
from node_agent.reducers.catalog import options_of
from node_agent.runtime import usercode

# A series and a slot.
Key = tuple[int, int]
_STOPPED = "its agent stopped during the period"
_FLOAT_BYTES = 9


class Call(Future[Sensed]):
    """One reading of the sensor. It is `yielding` while an iterable of unknown length is read.

    Its readings are spooled under `key`, if it still has one by then. Of a stream, it takes the
    samples that came before `until`. The period began at `since`, if there is one. The call that
    `is_last` takes all that is left, since the agent is stopping before that period ends.
    """

    def __init__(
        self, config: RunConfig, key: Key, since: float | None, until: float, is_last: bool
    ) -> None:
        super().__init__()
        self.is_last = is_last
        self.key: Key | None = key
        self.config, self.since, self.until, self.yielding = config, since, until, False
        self.deadline = time.monotonic() + config.patience
        self.set_running_or_notify_cancel()

    async def readings(self) -> Sensed:
        try:
            # In Python 3.11, `wait_for` drops a cancellation that comes together with the result.
            async with asyncio.timeout(self.config.patience):
                return await asyncio.wrap_future(self)
        except TimeoutError:
            raise self.too_slow() from None

    def too_slow(self) -> WorkFailed:
        patience = self.config.patience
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
    """Calls the user's function when told to, on a thread that cannot hold the agent up."""

    def __init__(self, node: str, reference: str, spool: Spool) -> None:
        self._spool = spool
        self._node, self._reference = node, reference
        self._function: Callable[[str], Any] | None = None
        self._digest = ""
        self._call: Call | None = None
        self._stream: SampleStream | None = None
        self._windows: Windows | None = None
        self._channels: Channels | None = None
        # The slot of the last call that failed, and why.
        self._broken: tuple[Key | None, str] | None = None

    @property
    def is_stream(self) -> bool:
        return getattr(self._function, "stream", False) is True

    @property
    def pending(self) -> Call | None:
        return self._call if self._call and not self._call.done() else None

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
            self.close()
        if self.is_stream and self._stream is None:
            self._open_stream()

    def call(
        self,
        config: RunConfig,
        key: Key,
        until: float,
        since: float | None = None,
        is_last: bool = False,
    ) -> Call:
        """Only while no call is pending."""
        call = self._call = Call(config, key, since, until, is_last)
        threading.Thread(target=self._sense, args=(call,), daemon=True).start()
        return call

    def began_after(self, instant: float) -> bool:
        return self._stream is not None and self._stream.began > instant

    def stop_sampling(self) -> None:
        """The samples so far can still be taken."""
        if self._stream:
            self._stream.close()

    def close(self) -> None:
        self.stop_sampling()
        self._stream = self._windows = self._channels = None

    def _open_stream(self) -> None:
        assert self._function is not None
        self.close()
        self._stream = SampleStream(partial(self._function, self._node), self._spool.max_bytes)

    def _sense(self, call: Call) -> None:
        doing = "reading its sensor"
        try:
            if self.is_stream:
                readings: Sensed = self._streamed(call)
            else:
                readings = self._readings(call.config, self._returned(call))
            doing = "writing its spool"
            with self._spool.lock:
                if call is self._call and call.key:
                    self._spool.keep(*call.key, as_record(readings, call.is_last))
            call.set_result(readings)
        except BaseException as error:
            # A new one, since the traceback would keep the user's generator open.
            ours = isinstance(error, WorkFailed)
            reason = str(error) if ours else f"{doing} gave {usercode.describe(error)}"
            self._broken = call.key, reason
            call.set_exception(WorkFailed(reason))

    def _readings(self, config: RunConfig, given: Iterable[Any]) -> list[Any]:
        job = config.jobs[0]
        if job.channel:
            return self._by_job(config, given)
        return checked(job.reducer, as_readings(given, job, self._spool.max_bytes))

    def _by_job(self, config: RunConfig, given: Iterable[Any]) -> list[Any]:
        if self._channels is None or self._channels.config.jobs != config.jobs:
            self._channels = Channels(config, self._spool.max_bytes)
        channels = self._channels
        return channels.of_stream(list(given)) if self.is_stream else channels.of_call(given)

    def _returned(self, call: Call) -> Iterable[Any]:
        assert self._function is not None
        given = self._function(self._node)
        single = isinstance(given, str | bytes | dict) or getattr(given, "shape", None) == ()
        if single or not isinstance(given, Iterable):
            return [given]
        return given if isinstance(given, Sized) else call.in_time(given)

    def _streamed(self, call: Call) -> Sensed:
        assert self._stream is not None
        stream, config = self._stream, call.config
        if self._broken and self._broken[0] == call.key:
            # Its samples are gone, and a second try must not pass for an empty period.
            raise WorkFailed(self._broken[1])
        try:
            is_first = call.key and call.key[1] == 1
            if is_first and call.since is not None and call.since > stream.taken_until:
                # What came before a log's first period is not of that log.
                stream.take(call.since, config.patience)
            if call.is_last:
                samples, gap = stream.take_rest(config.patience).samples, _STOPPED
            else:
                samples, gap = stream.take(call.until, config.patience)
            if not gap and call.since is not None and stream.began > call.since:
                gap = "its stream began after the period did"
            if gap and all(each is None for each in samples):
                if not call.is_last:
                    raise WorkFailed(gap)
                # Nothing was lost, and nothing is to be kept.
                call.key = None
            readings = self._readings(config, self._windowed(config, samples))
        finally:
            if stream.is_spent and not call.is_last:
                self._open_stream()
        return Incomplete(readings, gap) if gap else readings

    def _windowed(self, config: RunConfig, samples: list[Any]) -> list[Any]:
        job = config.jobs[0]
        options = options_of(job.reducer)
        if job.channel or "segment" not in options:
            return samples
        shape = options["segment"], options["grouped"], self._spool.max_bytes // _FLOAT_BYTES
        if self._windows is None or self._windows.shape != shape:
            self._windows = Windows(*shape)
        return self._windows.screen_and_cut(samples, job)
