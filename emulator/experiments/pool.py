"""Measures many points at once, in child processes."""

import contextlib
import functools
import logging
import os
import queue
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from basestation.common.child import Child
from basestation.common.notices import notices_once
from emulator.children import how_it_ended
from emulator.experiments.points import Point, PointResult, measure

Measured = Generator[tuple[int, PointResult], None, None]


def measure_all(points: Sequence[Point], jobs: int | None = None) -> Measured:
    """Each point's index and result, as they come. Close it to end the workers.

    By default simulations take all cores. Emulations take turns, as they would slow each other.
    """
    if jobs is None:
        jobs = 1 if any(point.runs for point in points) else _cores()
    if (jobs := min(jobs, len(points))) <= 1 or any(point.has_function for point in points):
        with notices_once(logging.WARNING):
            yield from enumerate(map(measure, points))
        return
    idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Child(_explain)) for _ in range(jobs)]
        for worker in workers:
            idle.put(worker)
        threads = stack.enter_context(ThreadPoolExecutor(jobs))
        try:
            futures = {threads.submit(_delegate, idle, point): n for n, point in enumerate(points)}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        finally:
            # A thread that waits for a reply can be joined only once its worker has ended.
            threads.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.kill()


def _delegate(idle: queue.SimpleQueue[Child], point: Point) -> PointResult:
    worker = idle.get()
    try:
        return worker.call(_measure_in_worker, point)
    finally:
        idle.put(worker)


def _measure_in_worker(point: Point) -> PointResult:
    _quiet_for_life()
    return measure(point)


@functools.cache
def _quiet_for_life() -> contextlib.ExitStack:
    """The cache keeps the filter in force, so a worker gives each warning once in all."""
    stack = contextlib.ExitStack()
    stack.enter_context(notices_once(logging.WARNING))
    return stack


def _explain(worker: Child) -> str:
    return f"a worker {how_it_ended(worker)}; if memory ran out, use fewer --jobs"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
