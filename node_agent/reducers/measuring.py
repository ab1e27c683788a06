"""Times a reducer as an agent runs it, and sizes its partials, on the machine that runs this."""

import statistics
import time
from typing import Any

from node_agent.model.buffer import Chunk
from node_agent.model.config import ReducerSpec
from node_agent.model.work import Reduce
from node_agent.reducers.executor import ReduceExecutor

# For readings that a round holds, and for those beyond, which only a larger round would need.
_GROWTH_S, _SPARE_S = 10.0, 1.0
_READING_S, _MERGE_S = 0.3, 0.03


class _Timer:
    """Reduces go the agent's way: at once, or to the reducer's process and back."""

    def __init__(self, executor: ReduceExecutor, spec: ReducerSpec) -> None:
        self._executor, self._spec = executor, spec

    async def reduce(self, chunks: list[Chunk]) -> bytes:
        executor, work = self._executor, Reduce(self._spec, chunks)
        light = executor.is_light(work)
        partial: bytes = executor.at_once(work) if light else await executor.elsewhere(work)
        return partial

    async def seconds(self, chunks: list[Chunk], within_s: float) -> float:
        times: list[float] = []
        deadline = time.perf_counter() + within_s
        while len(times) < 3 or (time.perf_counter() < deadline and len(times) < 1000):
            start = time.perf_counter()
            await self.reduce(chunks)
            times.append(time.perf_counter() - start)
        return statistics.median(times)


async def measure_reducer(
    spec: ReducerSpec, own: str | None, sample: list[Any], batch: int, in_round: int
) -> dict[str, Any]:
    """The scenario's keys `reading_s`, `partial_readings`, `partial_bytes` and `merge_s`.

    A node reduces about `batch` readings at a time, and a round holds `in_round`. Neighbours in
    `sample` come from one node, as those in a subtree's partial do. Raises WorkFailed.
    """
    batch = min(batch, len(sample))
    counts, sizes, merges = list[int](), list[float](), list[float]()
    async with ReduceExecutor(own) as executor:
        timer = _Timer(executor, spec)
        # The first reduce starts the process and imports the reducer, as no round has to.
        await timer.reduce([Chunk.raw(sample[:1])])
        began = time.monotonic()
        for count in _ladder(batch, len(sample)):
            allowed = _GROWTH_S if counts and counts[-1] < in_round else _SPARE_S
            if count > batch and time.monotonic() - began > allowed:
                break
            starts = sorted({0, len(sample) - count})
            made = [await timer.reduce([Chunk.raw(sample[at : at + count])]) for at in starts]
            pair = [Chunk(1, count, made[0]), Chunk(1, count, made[-1])]
            counts.append(count)
            sizes.append(statistics.fmean(map(len, made)))
            # Two partials go in, and one comes out.
            merges.append(await timer.seconds(pair, _MERGE_S) / 3)
        whole = await timer.seconds([Chunk.raw(sample[:batch])], _READING_S)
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
