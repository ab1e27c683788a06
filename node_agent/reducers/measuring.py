"""Times a reducer as an agent runs it, and sizes its partials, on the machine that runs this."""

import asyncio
import math
import statistics
import time
from typing import Any

from node_agent.model.buffer import Chunk
from node_agent.model.config import ReducerSpec
from node_agent.model.work import Reduce
from node_agent.reducers.executor import ReduceExecutor

# For readings that a round holds, and for those beyond, which only a larger round would need.
_GROWTH_S, _SPARE_S = 10.0, 1.0
_READING_S, _MERGE_S, _PASSES = 0.06, 0.006, 5
_PLACES = 8


class _Timer:
    """A built-in reducer only computes, so it runs here, by a clock that other work cannot move.

    A user's may also wait for a device, or end its process. It runs apart, as on an agent.
    """

    def __init__(self, executor: ReduceExecutor, spec: ReducerSpec) -> None:
        self._executor, self._spec = executor, spec
        self._clock = time.perf_counter if spec.digest else time.thread_time

    async def reduce(self, chunks: list[Chunk]) -> bytes:
        executor, work = self._executor, Reduce(self._spec, chunks)
        apart = self._spec.digest
        partial: bytes = await executor.elsewhere(work) if apart else executor.at_once(work)
        return partial

    async def seconds(self, chunks: list[Chunk], within_s: float) -> float:
        times: list[float] = []
        began = time.perf_counter()
        # A few samples are worth more time, since one wait for the processor can fill `within_s`.
        while not times or time.perf_counter() - began < within_s * (5 if len(times) < 7 else 1):
            start = self._clock()
            await self.reduce(chunks)
            times.append(self._clock() - start)
        # A Ctrl-C arrives as a cancellation, which needs a turn of the loop.
        await asyncio.sleep(0)
        return statistics.median_low(times)


async def measure_reducer(
    spec: ReducerSpec, own: str | None, sample: list[Any], batch: int, in_round: int
) -> dict[str, Any]:
    """The scenario's keys `reading_s`, `partial_readings`, `partial_bytes` and `merge_s`.

    A node reduces about `batch` readings at a time, and a round holds `in_round`. Neighbours in
    `sample` come from one node, as those in a subtree's partial do. Raises WorkFailed.
    """
    batch = min(batch, len(sample))
    counts, sizes, reduces = list[int](), list[float](), list[tuple[list[Chunk], float]]()
    async with ReduceExecutor(own) as executor:
        timer = _Timer(executor, spec)
        # The first reduce starts the process and imports the reducer, as no round has to.
        await timer.reduce([Chunk.raw(sample[:1])])
        began = time.monotonic()
        for count in _ladder(batch, len(sample)):
            allowed = _GROWTH_S if counts and counts[-1] < in_round else _SPARE_S
            if count > batch and time.monotonic() - began > allowed:
                break
            # Nodes' partials differ in size with their readings, so several are averaged.
            places = range(0, len(sample) - count + 1, max(count, batch))
            most = _PLACES if time.monotonic() - began < _SPARE_S else 2
            starts = places[:: math.ceil(len(places) / most)]
            made = [await timer.reduce([Chunk.raw(sample[at : at + count])]) for at in starts]
            counts.append(count)
            sizes.append(statistics.fmean(map(len, made)))
            reduces.append(([Chunk(1, count, made[0]), Chunk(1, count, made[-1])], _MERGE_S))
        reduces += ([Chunk.raw(sample[:batch])], _READING_S), ([], _MERGE_S)
        # Other work on the machine comes in spells and only adds time, so the best pass counts.
        passes = [[await timer.seconds(*each) for each in reduces] for _ in range(_PASSES)]
    *times, empty = map(min, zip(*passes, strict=True))
    # The way to the reducer's process and back is taken once a reduce, whatever that holds.
    handover = empty if spec.digest else 0.0
    *of_pairs, whole = (max(seconds - handover, 0.0) for seconds in times)
    # Two partials go into a merge, and one comes out.
    merges = [seconds / 3 for seconds in of_pairs]
    return {
        "reading_s": max(whole - merges[counts.index(batch)], 0.0) / batch,
        "partial_readings": counts,
        "partial_bytes": sizes,
        "merge_s": merges,
    }


def _ladder(batch: int, most: int) -> list[int]:
    """From 1 to `most` by factors of about two, through `batch`."""
    below = {batch >> shift for shift in range(batch.bit_length())}
    above = {batch << shift for shift in range(most.bit_length()) if 3 * batch << shift <= 2 * most}
    return sorted({*below, *above, most})
