"""Times a reducer, and sizes its readings and partials, on the machine that runs this."""

import statistics
import time
from typing import Any

from node_agent.model.buffer import Chunk
from node_agent.model.config import ReducerSpec
from node_agent.reducers.aggregator import Aggregator
from node_agent.reducers.serialization import pack, unpack

_SEARCH_SECONDS = 10


def measure(
    spec: ReducerSpec, sample: list[Any], own: str | None = None, batch: int = 100
) -> dict[str, Any]:
    """Plain data about a reduce of `batch` readings, or of more if so few do not halve in size.

    The keys: `batch`, the readings in that reduce; `seconds`, its time for each of them;
    `reading_bytes`; and `partial_bytes`, the size of its output.
    """
    aggregator = Aggregator(spec, own)
    reading_bytes = statistics.fmean(len(pack(reading)) for reading in sample)
    batch = min(max(batch, 2), len(sample))
    deadline = time.monotonic() + _SEARCH_SECONDS
    while True:
        # Spread over the sample, as a node high in the tree would see it.
        readings = sample[:: len(sample) // batch][:batch]
        partial = aggregator.reduce([Chunk.raw(readings)]) or b""
        halves = 2 * len(partial) <= batch * reading_bytes
        if halves or batch == len(sample) or time.monotonic() > deadline:
            break
        batch = min(batch + batch // 4 + 1, len(sample))
    return {
        "batch": batch,
        "seconds": _seconds(aggregator, pack(readings), partial) / batch,
        "reading_bytes": reading_bytes,
        "partial_bytes": len(partial),
    }


def _seconds(aggregator: Aggregator, readings: bytes, partial: bytes) -> float:
    """The median time to decode the readings and reduce them into an earlier partial."""
    times: list[float] = []
    deadline = time.perf_counter() + 0.3
    while len(times) < 3 or (time.perf_counter() < deadline and len(times) < 1000):
        start = time.perf_counter()
        aggregator.reduce([Chunk(1, 1, partial), Chunk.raw(unpack(readings))])
        times.append(time.perf_counter() - start)
    return statistics.median(times)
