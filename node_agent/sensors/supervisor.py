"""Keeps one version of a sensor's code running, in one worker after another.

A worker is started, imports the code, and then answers calls or runs the stream. A call or a stream
that raises is tried again in the same worker. A worker that ends, overflows, or is silent for
longer than its allowance is stopped and replaced. Only a first import that fails is not repeated.

A restart waits a fifth of `patience`, and up to twice `patience` if failures follow one another.
Each restart for silence doubles the time allowed, up to a day, and the time shrinks again while it
is not needed.
"""

import asyncio
import os
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from node_agent.model.config import RunConfig
from node_agent.model.work import WorkFailed
from node_agent.runtime import host
from node_agent.sensors import driver
from node_agent.sensors.allowance import Allowance
from node_agent.sensors.batch import Batch
from node_agent.sensors.stream import SampleBuffer
from node_agent.sensors.workers import OnReply, Worker

# The wait before a restart begins at the first share of `patience`, and doubles up to the second.
_FIRST_DELAY, _LAST_DELAY = 0.2, 2.0
# Silence is counted in steps, so a time in which the agent stood still too counts as only one.
_STEPS = 10
# Wakes the supervisor as a reply does.
_CALLED = -1


class Code(NamedTuple):
    """The file's content is kept, so that a restart runs what was compared with the digest."""

    reference: str
    content: bytes
    digest: str


class _Reply(NamedTuple):
    kind: int
    time: float
    value: Any


class _Call(NamedTuple):
    node: str
    answer: asyncio.Future[Batch | str]


class Supervisor:
    """`loaded` gets the reason why the first import failed, or "". A stream then has `samples`."""

    def __init__(
        self,
        node: str,
        code: Code,
        config: RunConfig,
        max_bytes: int,
        new_worker: Callable[[OnReply], Worker],
        importing: Allowance,
    ) -> None:
        self.code, self.config = code, config
        self.loaded: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.samples: SampleBuffer | None = None
        self.is_frozen = False
        self._node, self._max_bytes, self._new_worker = node, max_bytes, new_worker
        self._importing, self._running = importing, Allowance(patiences=3)
        # For Python itself, which takes seconds on a small host that is busy.
        self._starting = Allowance(patiences=100)
        self._worker: Worker | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._replies: asyncio.Queue[_Reply] = asyncio.Queue()
        self._wanted: _Call | None = None
        # Why a call would be in vain now, and what to say of one that gets no answer in time.
        self._obstacle = self._excuse = ""
        self._has_new_samples = False
        self._delay = _FIRST_DELAY
        self._task = asyncio.create_task(self._supervise())

    async def call(self, node: str) -> Batch:
        if self._obstacle:
            raise WorkFailed(self._obstacle)
        answer: asyncio.Future[Batch | str] = asyncio.get_running_loop().create_future()
        self._wanted = _Call(node, answer)
        self._replies.put_nowait(_Reply(_CALLED, 0.0, None))
        try:
            await asyncio.wait([answer], timeout=self.config.patience)
            if not answer.done():
                # The answer may be waiting, if it was the agent that was held up.
                self.fetch()
                await asyncio.sleep(0)
        finally:
            self._wanted = None
        if not answer.done():
            self._obstacle = self._obstacle or "its sensor has still not answered an earlier call"
            raise WorkFailed(self._excuse)
        outcome = answer.result()
        if isinstance(outcome, str):
            raise WorkFailed(outcome)
        return outcome

    def fetch(self) -> None:
        """Takes in all that the worker has sent so far."""
        if self._task.done():
            # Only a bug ends it.
            self._task.result()
        if self._worker:
            self._worker.fetch()

    async def freeze(self) -> None:
        self.is_frozen = True
        if self._worker:
            await self._worker.freeze()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        if self._stopping:
            await asyncio.wait([self._stopping])
        _settle(self.loaded, "its sensor was closed")

    async def _supervise(self) -> None:
        while True:
            try:
                await self._use_worker()
            except WorkFailed as error:
                self._obstacle = str(error)
            if self._wanted:
                _settle(self._wanted.answer, self._obstacle)
            if self.samples:
                self.samples.fail(host.uptime(), self._obstacle)
            if not self.loaded.done():
                self.loaded.set_result(self._obstacle)
                return
            if self._stopping:
                await asyncio.wait([self._stopping])
            await self._back_off()

    async def _use_worker(self) -> NoReturn:
        """Raises WorkFailed when the worker is of no more use."""
        self._replies = asyncio.Queue()
        self._obstacle, self._excuse = "", "its sensor is still being started again"
        worker = self._worker = self._new_worker(self._on_reply)
        try:
            await self._import(worker)
            if self.samples:
                await self._run_stream(worker)
            await self._answer_calls(worker)
        finally:
            self._worker = None
            worker.hang_up()
            # In a task of its own, so that closing does not cut the sensor's clean-up short.
            self._stopping = asyncio.create_task(worker.stop())

    async def _import(self, worker: Worker) -> None:
        await self._outcome(self._starting, "its sensor's process did not start in")
        worker.send(driver.LOAD, os.fsencode(self.code.reference), self.code.content)
        reply = await self._outcome(self._importing, "loading its sensor did not end in")
        if reply.kind == driver.FAILED:
            raise WorkFailed(reply.value)
        if not self.loaded.done():
            is_stream = reply.value
            self.samples = SampleBuffer(reply.time, self._max_bytes) if is_stream else None
            self.loaded.set_result("")

    async def _run_stream(self, worker: Worker) -> NoReturn:
        while True:
            worker.send(driver.STREAM, self._node)
            await self._outcome(self._running, "its stream gave nothing for")
            await self._back_off()

    async def _answer_calls(self, worker: Worker) -> NoReturn:
        while True:
            self._obstacle = ""
            call, patience = self._wanted, self.config.patience
            if call is None or call.answer.done():
                await self._next_reply(None)
                continue
            self._excuse = (
                f"its sensor gave no answer in {patience:g} s; "
                "if that is normal, raise [run] patience"
            )
            worker.send(driver.CALL, call.node, self.config.jobs, self._max_bytes, patience)
            reply = await self._outcome(self._running, "its sensor gave no answer in")
            self._delay = _FIRST_DELAY
            if reply.kind == driver.FAILED:
                call.answer.set_result(reply.value)
            else:
                call.answer.set_result(Batch(reply.time, reply.time, reply.value))

    async def _outcome(self, allowance: Allowance, complaint: str) -> _Reply:
        """The reply that ends the last request."""
        silent_s = 0.0
        while silent_s < allowance.seconds(self.config.patience):
            step_s = allowance.seconds(self.config.patience) / _STEPS
            reply = await self._next_reply(step_s)
            if reply and reply.kind == _CALLED:
                continue
            if reply or self._has_new_samples:
                allowance.kept(silent_s, silent_s + step_s)
                silent_s, self._has_new_samples = 0.0, False
            else:
                silent_s += step_s
            if reply:
                return reply
        seconds = allowance.seconds(self.config.patience)
        allowance.ran_out(self.config.patience)
        raise WorkFailed(f"{complaint} {seconds:,.4g} s, so it is started again")

    async def _next_reply(self, seconds: float | None) -> _Reply | None:
        try:
            async with asyncio.timeout(seconds):
                reply = await self._replies.get()
        except TimeoutError:
            self.fetch()
            if self._replies.empty():
                return None
            reply = self._replies.get_nowait()
        if reply.kind == driver.ENDED:
            raise WorkFailed(reply.value)
        return reply

    async def _back_off(self) -> None:
        await asyncio.sleep(self._delay * self.config.patience)
        self._delay = min(2 * self._delay, _LAST_DELAY)

    def _on_reply(self, kind: int, time: float, value: Any) -> None:
        """What concerns a stream's samples takes effect at once, since they may be taken next."""
        if kind == driver.SAMPLE:
            self._on_sample(time, value)
        elif kind == driver.YIELDING:
            self._excuse = driver.never_ended(self.config.patience)
        else:
            if self.samples and kind in (driver.FAILED, driver.ENDED):
                self.samples.fail(time, value)
            self._replies.put_nowait(_Reply(kind, time, value))

    def _on_sample(self, time: float, sample: bytes) -> None:
        assert self.samples and self._worker
        try:
            self.samples.add(time, sample)
            self._has_new_samples, self._delay = True, _FIRST_DELAY
        except WorkFailed as overflow:
            self._worker.hang_up()
            self._replies.put_nowait(_Reply(driver.ENDED, time, str(overflow)))


def _settle(future: asyncio.Future[Any], result: Any) -> None:
    if not future.done():
        future.set_result(result)
