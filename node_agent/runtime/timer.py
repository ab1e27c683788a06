"""Sleeps to absolute deadlines of `host.uptime`, so that overhead does not add up."""

import asyncio
from collections.abc import Callable

from node_agent.runtime import host

# The event loop's own clock stands still while the host is suspended.
_LONGEST_S = 2.0


async def sleep_until(deadline: float) -> None:
    while deadline > host.uptime():  # noqa: ASYNC110
        await asyncio.sleep(_delay(deadline))


class Timer:
    """Calls back once the deadline has passed, and never before."""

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
        self._handle = asyncio.get_running_loop().call_later(_delay(deadline), self._wake, deadline)

    def _wake(self, deadline: float) -> None:
        if host.uptime() < deadline:
            self._sleep(deadline)
        else:
            self._deadline = self._handle = None
            self._callback()


def _delay(deadline: float) -> float:
    # uvloop counts whole milliseconds: it wakes early, and spins on a shorter sleep.
    left = deadline - host.uptime()
    return min(max(left, 0.001), _LONGEST_S) if left > 0 else 0
