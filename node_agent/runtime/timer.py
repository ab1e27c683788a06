"""Sleeps to absolute deadlines, so that overhead does not add up."""

import asyncio
import time
from collections.abc import Callable


class Timer:
    """Calls back once `time.monotonic()` has passed the deadline, and never before."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._deadline: float | None = None
        self._handle: asyncio.TimerHandle | None = None

    def set(self, deadline: float | None) -> None:
        if deadline == self._deadline:
            return
        if self._handle:
            self._handle.cancel()
        self._deadline, self._handle = deadline, None
        if deadline is not None:
            self._sleep(deadline)

    def _sleep(self, deadline: float) -> None:
        # uvloop counts whole milliseconds: it wakes early, and spins on a shorter sleep.
        left = deadline - time.monotonic()
        delay = max(left, 0.001) if left > 0 else 0
        self._handle = asyncio.get_running_loop().call_later(delay, self._wake, deadline)

    def _wake(self, deadline: float) -> None:
        if time.monotonic() < deadline:
            self._sleep(deadline)
        else:
            self._deadline = self._handle = None
            self._callback()
