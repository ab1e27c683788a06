"""Times a reducer as an agent runs it, and sizes its partials, on the machine that runs this.

A node waits between reduces, and each then finds the processor's caches cold. A small merge then
takes several times longer than in a loop. Loops therefore only show how a merge grows with its
partials, and the least that a reading takes. The other times are taken after a pause.

The pause is 8 ms, and a time is the median of up to 15. The keys are found as follows:

- `partial_bytes`: partials are made from 1 reading, and then from about twice as many each time.
  Each size is a mean over up to eight partials. Larger ones are left out after 10 seconds.
- `merge_s`: a third of the time to merge two partials of each size, in a loop.
- `reduce_s`: how much longer a merge takes after a pause.
- `fan_in_s`: how much longer a merge of eight partials takes than `merge_s` accounts for, for each
  of the last six.
- `reading_s`: the extra time for each reading in a reduce of up to 16 batches, against a reduce of
  one. If that is under half of a reading's time in a loop, noise has hidden it, and the loop's time
  counts.
- `lift_s`: the part of a batch's time that `reading_s`, `reduce_s` and `merge_s` do not account
  for.
- `finish_s`: the time to finish a whole round's partial, less `reduce_s` and one `merge_s`.
"""

import asyncio
import itertools
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from node_agent.model.buffer import Chunk
from node_agent.model.config import ReducerSpec
from node_agent.model.work import Finish, Reduce
from node_agent.reducers.executor import ReduceExecutor

# For readings that a round holds, and for those beyond, which only a larger round would need.
_GROWTH_S, _SPARE_S = 10.0, 1.0
_LOOP_S, _PASSES = 0.004, 5
_PAUSE_S = 0.008
_AFTER_PAUSES_S, _FEWEST_TURNS, _MOST_TURNS = 3.0, 3, 15
_PLACES = _FAN_IN = 8
_LARGE_BATCHES = 16
_MOST_READINGS = 100_000

_Work = Reduce | Finish


class _Timer:
    """A built-in reducer only computes, so it runs here, by a clock that other work cannot move.

    A user's may also wait for a device, or end its process. It runs apart, as on an agent.
    """

    def __init__(self, executor: ReduceExecutor, spec: ReducerSpec) -> None:
        self._executor, self._spec = executor, spec

    async def reduce(self, chunks: list[Chunk]) -> bytes:
        executor, work = self._executor, Reduce(self._spec, chunks)
        apart = self._spec.digest
        partial: bytes = await executor.elsewhere(work) if apart else executor.at_once(work)
        return partial

    async def in_loop(self, work: _Work) -> float:
        times: list[float] = []
        began = time.perf_counter()
        # A few samples are worth more time, since one wait for the processor can fill the loop's.
        while not times or time.perf_counter() - began < _LOOP_S * (5 if len(times) < 7 else 1):
            times.append(await self._apart(work) if self._spec.digest else self._here(work))
        # A Ctrl-C arrives as a cancellation, which needs a turn of the loop.
        await asyncio.sleep(0)
        return statistics.median_low(times)

    async def after_pause(self, work: _Work) -> float:
        await asyncio.sleep(_PAUSE_S)
        if self._spec.digest:
            return await self._apart(work)
        # On an agent too, the code that hands the work over has run just before it.
        with ThreadPoolExecutor(1) as thread:
            return await asyncio.wrap_future(thread.submit(self._here, work))

    def _here(self, work: _Work) -> float:
        start = time.thread_time()
        self._executor.at_once(work)
        return time.thread_time() - start

    async def _apart(self, work: _Work) -> float:
        """Without the way to the reducer's process and back, which the model counts itself."""
        return await self._executor.seconds_elsewhere(work)


async def measure_reducer(
    spec: ReducerSpec, own: str | None, sample: list[Any], batch: int, in_round: int
) -> dict[str, Any]:
    """The measured keys of `[job]` that depend on the reducer.

    A node reduces about `batch` readings at a time, and a round holds `in_round`. Neighbours in
    `sample` come from one node, as those in a subtree's partial do. Raises WorkFailed.
    """
    batch = min(batch, len(sample))
    async with ReduceExecutor((own,) if own else ()) as executor:
        timer = _Timer(executor, spec)
        partials = await _make_partials(timer, sample, batch, in_round)
        merges = {
            count: Reduce(spec, [Chunk(1, count, made[0]), Chunk(1, count, made[-1])])
            for count, made in partials.items()
        }
        of_many = Reduce(spec, merges[batch].chunks * (_FAN_IN // 2))
        works = [*merges.values(), of_many]
        # Other work on the machine comes in spells and only adds time, so the best pass counts.
        passes = [[await timer.in_loop(work) for work in works] for _ in range(_PASSES)]
        *of_pairs, many = map(min, zip(*passes, strict=True))
        last = min(partials, key=lambda count: abs(count - in_round))
        large = max(count for count in partials if count <= _LARGE_BATCHES * batch)
        of_large = Reduce(spec, [Chunk.raw(sample[:large])])
        others = of_large, merges[batch], Finish(spec, partials[last][0])
        times = await _time_after_pauses(timer, spec, sample, batch, others)
        looped_s = await _reading_s_in_loop(timer, spec, sample, batch)
    whole, larger, pair, finishing = times
    # Two partials go into a merge, and one comes out.
    merge_s = {count: seconds / 3 for count, seconds in zip(partials, of_pairs, strict=True)}
    reduce_s = max(min(pair - 3 * merge_s[batch], whole - merge_s[batch]), 0.0)
    lifting = max(whole - reduce_s - merge_s[batch], 0.0)
    reading_s = lifting / batch
    if large > batch:
        # A root may reduce a whole round at once, so what does not grow must be told apart.
        growth = (larger - merge_s[large]) - (whole - merge_s[batch])
        reading_s = min(reading_s, max(growth, 0.0) / (large - batch))
    if reading_s < looped_s / 2:
        # No reading is quicker after a pause, so the difference was lost in the noise.
        reading_s = looped_s
    return {
        "reading_s": reading_s,
        "lift_s": max(lifting - batch * reading_s, 0.0),
        "partial_readings": list(partials),
        "partial_bytes": [statistics.fmean(map(len, made)) for made in partials.values()],
        "merge_s": list(merge_s.values()),
        "reduce_s": reduce_s,
        "fan_in_s": max((many - (_FAN_IN + 1) * merge_s[batch]) / (_FAN_IN - 2), 0.0),
        "finish_s": max(finishing - reduce_s - merge_s[last], 0.0),
    }


async def _make_partials(
    timer: _Timer, sample: list[Any], batch: int, in_round: int
) -> dict[int, list[bytes]]:
    """By their counts of readings. Nodes' partials differ in size, so each count has several."""
    # The first reduce starts the process and imports the reducer, as no round has to.
    await timer.reduce([Chunk.raw(sample[:1])])
    partials, began = dict[int, list[bytes]](), time.monotonic()
    for count in _ladder(batch, len(sample)):
        allowed = _GROWTH_S if max(partials, default=0) < in_round else _SPARE_S
        if count > batch and time.monotonic() - began > allowed:
            break
        places = range(0, len(sample) - count + 1, max(count, batch))
        most = _PLACES if time.monotonic() - began < _SPARE_S else 2
        starts = places[:: math.ceil(len(places) / most)]
        partials[count] = [await timer.reduce([Chunk.raw(sample[n : n + count])]) for n in starts]
    return partials


async def _time_after_pauses(
    timer: _Timer, spec: ReducerSpec, sample: list[Any], batch: int, others: tuple[_Work, ...]
) -> list[float]:
    """The median times of reducing a batch, and of each of the others. They take turns."""
    turns: list[list[float]] = []
    until = time.monotonic() + _AFTER_PAUSES_S
    while len(turns) < (_MOST_TURNS if time.monotonic() < until else _FEWEST_TURNS):
        at = len(turns) % (len(sample) // batch) * batch
        works = Reduce(spec, [Chunk.raw(sample[at : at + batch])]), *others
        turns.append([await timer.after_pause(work) for work in works])
    return list(map(statistics.median, zip(*turns, strict=True)))


async def _reading_s_in_loop(
    timer: _Timer, spec: ReducerSpec, sample: list[Any], batch: int
) -> float:
    """From a reduce of so many readings that their time stands out. It is never zero."""

    async def seconds(count: int) -> float:
        readings = list(itertools.islice(itertools.cycle(sample), count))
        return min([await timer.in_loop(Reduce(spec, [Chunk.raw(readings)])) for _ in range(3)])

    count, of_batch = batch, await seconds(batch)
    while True:
        count *= 4
        took = await seconds(count)
        if took > 2 * of_batch:
            return (took - of_batch) / (count - batch)
        if count > _MOST_READINGS:
            return took / count


def _ladder(batch: int, most: int) -> list[int]:
    """From 1 to `most` by factors of about two, through `batch`."""
    below = {batch >> shift for shift in range(batch.bit_length())}
    above = {batch << shift for shift in range(most.bit_length()) if 3 * batch << shift <= 2 * most}
    return sorted({*below, *above, most})
