"""Measures many points at once, in worker processes. Run as a module, this is one worker.

Workers are fresh interpreters that speak JSON over pipes. So a script that sweeps needs no
`__main__` guard, and a worker whose parent is killed ends at its next read or write.
"""

import contextlib
import json
import logging
import os
import queue
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from basestation.common.notices import notices_once
from emulator.children import how_it_ended
from emulator.experiments.points import Point, PointResult, measure
from node_agent.errors import RootwardError
from node_agent.reducers.executor import child_environment
from node_agent.runtime import console

Measured = Generator[tuple[int, PointResult], None, None]


def measure_all(points: Sequence[Point], jobs: int | None = None) -> Measured:
    """Each point's index and outcome, as they come. Close it to end the workers.

    By default simulations take all cores. Emulations take turns, as they would slow each other.
    """
    if jobs is None:
        jobs = 1 if any(point.runs for point in points) else _cores()
    if (jobs := min(jobs, len(points))) <= 1:
        with notices_once(logging.WARNING):
            yield from enumerate(map(measure, points))
        return
    workers = _Workers()
    threads = ThreadPoolExecutor(jobs)
    try:
        workers.start(jobs)
        futures = {threads.submit(workers.measure, point): n for n, point in enumerate(points)}
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        workers.kill()
        threads.shutdown()
        workers.close()


class _Workers:
    def __init__(self) -> None:
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()

    def start(self, count: int) -> None:
        for _ in range(count):
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "emulator.experiments.pool"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=child_environment(),
                process_group=0,
            )
            self._all.append(worker)
            self._idle.put(worker)

    def measure(self, point: Point) -> PointResult:
        worker = self._idle.get()
        assert worker.stdin and worker.stdout
        try:
            with contextlib.suppress(BrokenPipeError):
                worker.stdin.write(json.dumps(point).encode() + b"\n")
                worker.stdin.flush()
            if (line := worker.stdout.readline()).endswith(b"\n"):
                return PointResult(*json.loads(line))
            worker.wait()
            raise RootwardError(
                f"a worker {how_it_ended(worker)}; if memory ran out, use fewer --jobs"
            )
        finally:
            self._idle.put(worker)

    def kill(self) -> None:
        for worker in self._all:
            worker.kill()

    def close(self) -> None:
        for worker in self._all:
            with contextlib.suppress(BrokenPipeError), worker:
                worker.wait()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _serve() -> None:
    console.guard_streams()
    # Whatever users' code prints must stay out of the replies.
    replies = os.dup(1)
    os.dup2(2, 1)
    with (
        contextlib.suppress(BrokenPipeError),
        os.fdopen(replies, "w") as out,
        notices_once(logging.WARNING),
    ):
        for line in sys.stdin:
            print(json.dumps(measure(Point(*json.loads(line)))), file=out, flush=True)


if __name__ == "__main__":
    _serve()
