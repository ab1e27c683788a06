"""Makes a reduce take as long as it would on a slower device.

The reducer really runs, and its node then sleeps for the rest. Only the reduce's own time is
multiplied, and not what it spent waiting for other nodes' reduces or for a core.
"""

import asyncio
import sys
import time
from pathlib import Path
from typing import Any

from emulator.shaped.holdups import Holdups
from node_agent.model.work import Load
from node_agent.reducers import process
from node_agent.reducers.executor import ReduceExecutor, ReducerWork

# Reduces in one process take turns this often, so that a short one does not wait for a long one.
# Each turn costs the waiting threads some time, which a slowdown would multiply.
_TURN_S = 0.002


class TimingExecutor(ReduceExecutor):
    """`elsewhere` gives the result, and the seconds that the work itself took."""

    program = "emulator.shaped.stretching"


class StretchingExecutor(ReduceExecutor):
    """One node's share of its process's executor. A fault sets `factor`, on top of `slowdown`."""

    def __init__(self, shared: TimingExecutor, slowdown: float, holdups: Holdups) -> None:
        self._shared, self._slowdown, self._holdups = shared, slowdown, holdups
        self.factor = 1.0

    async def __aexit__(self, *_: object) -> None:
        """The shared executor is closed by its owner."""

    def is_light(self, work: ReducerWork) -> bool:
        return self._slowdown * self.factor <= 1 and self._shared.is_light(work)

    def at_once(self, work: ReducerWork) -> Any:
        return self._shared.at_once(work)

    async def elsewhere(self, work: ReducerWork) -> Any:
        began, cpu = time.monotonic(), time.thread_time()
        if self._shared.is_light(work):
            result, seconds = self._shared.at_once(work), time.thread_time() - cpu
        else:
            result, seconds = await self._shared.elsewhere(work)
        if not isinstance(work, Load):
            left = began + seconds * self._slowdown * self.factor - time.monotonic()
            self._holdups.note("a reduce", -left)
            await asyncio.sleep(max(0.0, left))
        return result


def _queued_s() -> float:
    """How long this thread has waited for a core, if the kernel counts that."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except FileNotFoundError:
        return 0.0


def _timed(*request: Any) -> tuple[Any, float]:
    queued, everyones = _queued_s(), time.process_time()
    began, cpu = time.monotonic(), time.thread_time()
    result = process.perform(*request)
    cpu, elapsed = time.thread_time() - cpu, time.monotonic() - began
    others = time.process_time() - everyones - cpu
    # A reducer may wait for a device, which counts. That cannot be told from waiting for the
    # interpreter's lock, so it counts only while other reduces leave the interpreter free.
    waited = elapsed - cpu - (_queued_s() - queued)
    return result, cpu + (waited if waited > 10 * max(others, cpu / 100) else 0.0)


if __name__ == "__main__":
    sys.setswitchinterval(_TURN_S)
    process.main(tuple(sys.argv[1:]), _timed)
