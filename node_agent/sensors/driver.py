"""Imports the user's sensor and calls it, all on one thread. This is what a worker runs.

It takes one request at a time, and sends the replies that are listed here:

    LOAD    LOADED or FAILED
    CALL    perhaps YIELDING, then ANSWER or FAILED
    STREAM  SAMPLE for as long as the stream runs, then FAILED

A reply is its kind, the `host.uptime` of the event, and a value. Each sample is sent before the
generator goes on, so nothing that was yielded is lost if the worker then hangs or dies.
"""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sized
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Protocol

import msgpack

from node_agent.errors import BadInput
from node_agent.model.config import JobSpec, ReducerSpec
from node_agent.model.work import WorkFailed
from node_agent.runtime import host, usercode
from node_agent.sensors.channels import deal_call
from node_agent.sensors.values import plain, several

if TYPE_CHECKING:
    from node_agent.sensors.awaiting import LastingLoop

LOAD, CALL, STREAM = range(3)
STARTED, LOADED, YIELDING, ANSWER, SAMPLE, FAILED, ENDED = range(7)

_copies = itertools.count()


class Link(Protocol):
    """A worker's end of its connection to the agent."""

    def receive(self) -> list[Any] | None:
        """Waits for a request. None once the agent has hung up."""

    def send(self, reply: bytes) -> None:
        """Raises BrokenPipeError once the agent has hung up."""


def never_ended(patience: float) -> str:
    return (
        f"its sensor's readings had not ended after {patience:g} s; "
        "yield only those of one round, or raise [run] patience"
    )


class Driver:
    """`after_user_code` is called when the user's code has had a chance to set itself up."""

    def __init__(self, link: Link, after_user_code: Callable[[], None] = lambda: None) -> None:
        self._link, self._after_user_code = link, after_user_code
        self._module = f"rootward_sensor_{next(_copies)}"
        self._function: Any = None
        self._loop: LastingLoop | None = None
        self._packer = msgpack.Packer(default=plain, buf_size=1024)
        self._has_sampled = False

    def serve(self) -> None:
        """Until the agent hangs up, or the user's code calls `sys.exit`."""
        try:
            with contextlib.suppress(BrokenPipeError):
                self._send(STARTED)
                while self._answer(self._next_request()):
                    self._after_user_code()
        finally:
            if self._loop:
                self._loop.close()
            sys.modules.pop(self._module, None)

    def _next_request(self) -> list[Any] | None:
        if self._loop:
            return self._loop.run_during(self._link.receive)
        return self._link.receive()

    def _answer(self, request: list[Any] | None) -> bool:
        """Whether to go on."""
        if request is None:
            return False
        kind, *arguments = request
        steps: dict[int, Callable[..., None]] = {
            LOAD: self._load,
            CALL: self._call,
            STREAM: self._stream,
        }
        try:
            steps[kind](*arguments)
        except (BadInput, WorkFailed) as error:
            self._send(FAILED, str(error) + _advice(error.__cause__))
        except BaseException as error:
            doing = "its stream" if kind == STREAM else "reading its sensor"
            reason = f"{doing} gave {usercode.describe(error)}{_advice(error)}"
            if isinstance(error, SystemExit | KeyboardInterrupt):
                reason = reason if str(error) else "its sensor was told to stop, or exited"
                self._send(ENDED, reason)
                return False
            self._send(FAILED, reason)
        return True

    def _load(self, reference: bytes, code: bytes) -> None:
        self._function = usercode.run(os.fsdecode(reference), code, self._module)
        self._send(LOADED, getattr(self._function, "stream", False) is True)

    def _call(self, node: str, jobs: list[list[Any]], max_bytes: int, patience: float) -> None:
        specs = [JobSpec(name, ReducerSpec(*reducer), *more) for name, reducer, *more in jobs]
        began = host.uptime()
        given = self._given(node)
        if isinstance(given, AsyncIterable):
            given = self._lasting_loop().iterate(given)
        values = several(given)
        if not isinstance(values, Sized):
            self._send(YIELDING)
            values = _in_time(values, began, patience)
        with _closing(given):
            by_job = deal_call(values, specs, max_bytes, node)
        self._send(ANSWER, by_job, began)

    def _stream(self, node: str) -> None:
        self._has_sampled = False
        given = self._given(node)
        if isinstance(given, AsyncIterable):
            self._lasting_loop().for_each(given, self._send_sample)
        else:
            with _closing(given):
                for sample in given:
                    self._send_sample(sample)
        raise WorkFailed("its stream ended")

    def _given(self, node: str) -> Any:
        given = self._function(node)
        return self._lasting_loop().wait_for(given) if isinstance(given, Awaitable) else given

    def _send_sample(self, sample: Any) -> None:
        time = host.uptime()
        if not self._has_sampled:
            self._has_sampled = True
            self._after_user_code()
        self._send(SAMPLE, self._packer.pack(sample), time)

    def _send(self, kind: int, value: Any = None, time: float | None = None) -> None:
        if isinstance(value, str):
            # An exception's text may hold a file name that is not UTF-8.
            value = value.encode(errors="backslashreplace").decode()
        self._link.send(self._packer.pack((kind, host.uptime() if time is None else time, value)))

    def _lasting_loop(self) -> "LastingLoop":
        if self._loop is None:
            # Only a sensor that needs asyncio pays for its memory.
            from node_agent.sensors.awaiting import LastingLoop

            self._loop = LastingLoop()
        return self._loop


def _advice(error: BaseException | None) -> str:
    is_threads_fault = isinstance(error, ValueError | RuntimeError) and "main thread" in str(error)
    if is_threads_fault and threading.current_thread() is not threading.main_thread():
        return (
            "; an emulation runs each node's sensor on a thread, where it cannot handle signals, "
            "so skip that step off the main thread, or use real agents, on which it works"
        )
    return ""


def _in_time(values: Iterable[Any], began: float, patience: float) -> Iterator[Any]:
    for value in values:
        if host.uptime() > began + patience:
            # Not WorkFailed, which would fail one job instead of the call.
            raise BadInput(never_ended(patience))
        yield value


@contextlib.contextmanager
def _closing(given: Any) -> Iterator[None]:
    """Runs a generator's `finally` blocks. A file or a port that the sensor returned stays open."""
    try:
        yield
    finally:
        if isinstance(given, GeneratorType):
            given.close()
