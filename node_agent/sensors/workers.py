"""The two places in which a sensor's `Driver` can run: a child process, or a thread."""

import abc
import asyncio
import contextlib
import fcntl
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

import msgpack

from node_agent.reducers.executor import child_environment
from node_agent.runtime import host, usercode
from node_agent.sensors.driver import ENDED, SAMPLE, Driver

# A worker's replies wait in this much room while the agent is busy. After that, it waits itself.
_ROOM = 1 << 20
# A stream's samples are fetched this often, not one by one, unless this many bytes had gathered.
_REST_S, _PLENTY = 0.05, 1 << 12
# How long a sensor has to clean up when it is stopped. A thread is then left, and a process killed.
_THREAD_GRACE_S, _PROCESS_GRACE_S = 0.5, 3.0
_POLL_S = 0.01
# A process's pipes close a moment before its status can be had. The agent waits this long for it.
_STATUS_S = 0.05

OnReply = Callable[[int, float, Any], None]


class Worker(abc.ABC):
    """Calls `on_reply` on the event loop with each of the driver's replies, and last with ENDED."""

    def __init__(self, on_reply: OnReply) -> None:
        self._on_reply = on_reply
        self._loop = asyncio.get_running_loop()
        self._replies = msgpack.Unpacker(strict_map_key=False, read_size=1 << 12, max_buffer_size=0)
        self._is_open = True
        self._rest: asyncio.TimerHandle | None = None

    @abc.abstractmethod
    def send(self, *request: Any) -> None: ...

    @abc.abstractmethod
    async def stop(self) -> None:
        """Hangs up, and lets the sensor clean up."""

    @property
    @abc.abstractmethod
    def is_alive(self) -> bool: ...

    @abc.abstractmethod
    def _read(self) -> bytes | None:
        """All the replies that wait. None if there will be no more."""

    @abc.abstractmethod
    def _listen(self, is_on: bool) -> None:
        """Once on, `_wake` is called at least once when there is something to read."""

    @abc.abstractmethod
    def _cause_of_end(self) -> str: ...

    def fetch(self) -> bool:
        """Passes on the replies that have been sent so far. True if a few samples were last."""
        if not self._is_open:
            return False
        data, kind = self._read(), None
        if data is None:
            self.hang_up()
            self._on_reply(ENDED, host.uptime(), self._cause_of_end())
            return False
        self._replies.feed(data)
        for kind, time, value in self._replies:
            if self._is_open:
                self._on_reply(kind, time, value)
        return kind == SAMPLE and len(data) < _PLENTY

    async def freeze(self) -> None:  # noqa: B027
        """Before `stop`: no more replies are sent, so that a last `fetch` gets them all."""

    def hang_up(self) -> None:
        """No more replies are passed on."""
        if self._is_open:
            self._is_open = False
            self._listen(False)
        if self._rest:
            self._rest.cancel()

    def _wake(self) -> None:
        may_rest = self.fetch()
        if not self._is_open:
            return
        self._listen(not may_rest)
        if may_rest:
            self._rest = self._loop.call_later(_REST_S, self._listen, True)

    async def _wait_for_end(self, seconds: float) -> None:
        for _ in range(round(seconds / _POLL_S)):
            if not self.is_alive:
                return
            await asyncio.sleep(_POLL_S)


class ProcessWorker(Worker):
    """The child has a session of its own, so Ctrl-C reaches only the agent, which then stops it."""

    def __init__(self, on_reply: OnReply) -> None:
        super().__init__(on_reply)
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            requests, self._requests = _pipe(theirs, ours)
            self._pipe, replies = _pipe(ours, theirs)
            lifeline, self._lifeline = _pipe(theirs, ours)
            pipes = requests, replies, lifeline
            program = sys.executable, "-P", "-m", "node_agent.sensors.process"
            self._child = subprocess.Popen(
                [*program, *map(str, pipes), *sys.path],
                env=child_environment(),
                pass_fds=pipes,
                start_new_session=True,
            )
            ours.pop_all()
        os.set_blocking(self._pipe, False)
        if sys.platform == "linux":
            with contextlib.suppress(PermissionError):
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _ROOM)
        self._listen(True)

    def send(self, *request: Any) -> None:
        data = msgpack.packb(request)
        # If the child has died, its replies are about to end.
        with contextlib.suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._requests, data) :]

    async def freeze(self) -> None:
        self._child.send_signal(signal.SIGSTOP)
        await asyncio.sleep(_POLL_S)

    async def stop(self) -> None:
        self.hang_up()
        self._child.terminate()
        os.close(self._requests)
        os.close(self._pipe)
        self._child.send_signal(signal.SIGCONT)
        try:
            await self._wait_for_end(_PROCESS_GRACE_S)
        finally:
            # A program that the sensor started may hold the device, too.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            os.close(self._lifeline)
        # A process that is stuck in the kernel does not end even now.
        await self._wait_for_end(_PROCESS_GRACE_S)

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def _read(self) -> bytes | None:
        try:
            return os.read(self._pipe, _ROOM) or None
        except BlockingIOError:
            return b""

    def _listen(self, is_on: bool) -> None:
        if is_on:
            self._loop.add_reader(self._pipe, self._wake)
        else:
            self._loop.remove_reader(self._pipe)

    def _cause_of_end(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._child.wait(_STATUS_S)
            if status < 0:
                return f"its sensor's process was ended by a signal: {signal.strsignal(-status)}"
            return f"its sensor's process ended with status {status}"
        return "its sensor's process ended"


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Each end is closed by the given stack."""
    read_end, write_end = os.pipe()
    reader.callback(os.close, read_end)
    writer.callback(os.close, write_end)
    return read_end, write_end


class ThreadWorker(Worker):
    """A thread cannot be killed. One that hangs is left, and ends if its call ever returns."""

    def __init__(self, on_reply: OnReply) -> None:
        super().__init__(on_reply)
        self._link = _ThreadLink(self._wake_from_thread)
        self._cause = "its sensor's thread ended"
        self._listen(True)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def send(self, *request: Any) -> None:
        self._link.requests.put(msgpack.unpackb(msgpack.packb(request), strict_map_key=False))

    async def stop(self) -> None:
        self.hang_up()
        self._link.close()
        await self._wait_for_end(_THREAD_GRACE_S)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def _serve(self) -> None:
        try:
            Driver(self._link).serve()
        except usercode.FAILURES as error:
            self._cause = f"its sensor gave {usercode.describe(error)}"
        finally:
            self._link.close()

    def _wake_from_thread(self) -> None:
        # The loop may have been closed since the thread was left.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._wake)

    def _read(self) -> bytes | None:
        return self._link.take()

    def _listen(self, is_on: bool) -> None:
        self._link.listen(is_on)

    def _cause_of_end(self) -> str:
        return self._cause


class _ThreadLink:
    """Behaves as a pair of pipes would, without their system calls and file descriptors."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.requests: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()
        self._wake = wake
        self._replies, self._changed = bytearray(), threading.Condition()
        self._is_closed = self._is_heard = False

    def receive(self) -> list[Any] | None:
        return self.requests.get()

    def send(self, reply: bytes) -> None:
        with self._changed:
            while len(self._replies) > _ROOM and not self._is_closed:
                self._changed.wait()
            if self._is_closed:
                raise BrokenPipeError
            self._replies += reply
            self._tell()

    def take(self) -> bytes | None:
        with self._changed:
            if self._is_closed and not self._replies:
                return None
            replies, self._replies = bytes(self._replies), bytearray()
            self._changed.notify()
            return replies

    def listen(self, is_on: bool) -> None:
        """While on, `wake` is called once, as soon as there is something to take."""
        with self._changed:
            self._is_heard = is_on
            self._tell()

    def close(self) -> None:
        self.requests.put(None)
        with self._changed:
            self._is_closed = True
            self._changed.notify()
            self._tell()

    def _tell(self) -> None:
        if self._is_heard and (self._replies or self._is_closed):
            self._is_heard = False
            self._wake()
