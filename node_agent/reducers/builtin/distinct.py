"""The number of different readings, estimated by a HyperLogLog."""

import math
import zlib
from typing import Any

import numpy as np
from hyperloglog import HyperLogLog


class Distinct:
    """The state is [count, the registers], deflated, so that few readings make a small one."""

    def __init__(self, accuracy: float) -> None:
        self._accuracy = accuracy
        self._size: int = HyperLogLog(accuracy).m

    def empty(self) -> dict[str, Any]:
        return self._result(0, 0)

    def lift_many(self, readings: list[Any]) -> list[Any]:
        sketch = HyperLogLog(self._accuracy)
        sketch.add_bulk(map(_canonical, readings))
        return [len(readings), self._deflate(sketch)]

    def merge(self, a: list[Any], b: list[Any]) -> list[Any]:
        sketch = self._inflate(a[1])
        sketch.update(self._inflate(b[1]))
        return [a[0] + b[0], self._deflate(sketch)]

    def finish(self, state: list[Any]) -> dict[str, Any]:
        return self._result(state[0], min(len(self._inflate(state[1])), state[0]))

    def _result(self, count: int, distinct: int) -> dict[str, Any]:
        error = 1.04 / math.sqrt(self._size)
        return {"count": count, "distinct": distinct, "standard_error": error}

    def _deflate(self, sketch: Any) -> bytes:
        packer = zlib.compressobj(strategy=zlib.Z_RLE)
        return packer.compress(sketch.M.astype(np.int8).tobytes()) + packer.flush()

    def _inflate(self, packed: bytes) -> Any:
        sketch = HyperLogLog(self._accuracy)
        registers = np.frombuffer(zlib.decompressobj().decompress(packed, self._size), np.int8)
        sketch.M[:] = registers.reshape(self._size)
        return sketch


def _canonical(x: Any) -> Any:
    """The sketch hashes encodings, and those of 1, 1.0 and True differ."""
    return int(x) if not isinstance(x, str) and -(2**63) <= x < 2**64 and x == int(x) else x
