"""The child process of a `ProcessWorker`. Its main thread belongs to the user's sensor.

Its arguments are three pipes: requests, replies, and a lifeline on which nothing is ever written.
The agent's `sys.path` follows, so the sensor can import all that it could in the agent.
The standard streams are the agent's, and are left to the sensor.
"""

import fcntl
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import msgpack

from node_agent.runtime import console
from node_agent.sensors.driver import Driver


class _Pipes:
    def __init__(self, requests: int, replies: int) -> None:
        self._requests, self._replies = requests, replies
        self._unpacker = msgpack.Unpacker(strict_map_key=False, read_size=1 << 12)
        self._is_torn = False

    def receive(self) -> list[Any] | None:
        while True:
            request: list[Any] | None = next(self._unpacker, None)
            if request is not None:
                return request
            data = os.read(self._requests, 1 << 16)
            if not data:
                return None
            self._unpacker.feed(data)

    def send(self, reply: bytes) -> None:
        if self._is_torn:
            raise BrokenPipeError
        # If a signal's handler raises in the middle of a reply, no other can follow it.
        self._is_torn = True
        while reply:
            reply = reply[os.write(self._replies, reply) :]
        self._is_torn = False


class _Once:
    """A handler of SIGTERM that runs only for the first signal.

    One may come from systemd and another from the agent, which would break into the clean-up.
    """

    def __init__(self, handler: Callable[[int, FrameType | None], Any]) -> None:
        self._handler, self._has_run = handler, False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if not self._has_run:
            self._has_run = True
            self._handler(number, frame)


def _handle_sigterm_once() -> None:
    handler = signal.getsignal(signal.SIGTERM)
    if callable(handler) and not isinstance(handler, _Once):
        signal.signal(signal.SIGTERM, _Once(handler))


def _end_with_agent(lifeline: int) -> None:
    """Kills this process, and those that the sensor started, when the lifeline closes."""
    if sys.platform == "linux":
        # The kernel does it, so it works even if a driver hangs with the interpreter's lock held.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        return

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def main(arguments: list[str]) -> None:
    requests, replies, lifeline = map(int, arguments[:3])
    sys.path[:] = arguments[3:]
    # A sensor's file may parse its command line, in case it is run as a script.
    del sys.argv[1:]
    for pipe in (requests, replies, lifeline):
        os.set_inheritable(pipe, False)
    _end_with_agent(lifeline)
    console.guard_streams()
    signal.signal(signal.SIGTERM, _Once(lambda *_: sys.exit()))
    Driver(_Pipes(requests, replies), _handle_sigterm_once).serve()


if __name__ == "__main__":
    main(sys.argv[1:])
